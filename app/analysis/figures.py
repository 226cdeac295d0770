"""The style and the figure class of every plot."""

import io
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from eccrine.core.files import write_atomically
from eccrine.output_formats import PLOT_METADATA

LEGEND_OPTIONS: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}

# A decorator. Labels come from users' files, so a dollar sign must not start mathematical text.
use_plot_style = rc_context(
    {
        "axes.spines.right": False,
        "axes.spines.top": False,
        "legend.frameon": False,
        "text.parse_math": False,
    }
)


class NotebookFigure(Figure):
    """A Matplotlib figure that a notebook displays without pyplot, which keeps global state."""

    def __init__(self, size_inches: tuple[float, float], layout: Any = "constrained") -> None:
        super().__init__(size_inches, dpi=120, layout=layout)

    @use_plot_style
    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


@use_plot_style
def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format of the suffix of `path`."""
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, metadata=PLOT_METADATA)
