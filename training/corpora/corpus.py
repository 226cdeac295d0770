"""The description of a corpus, from which its manifest is written."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from eccrine.training.corpora.download import DownloadSource

# The open corpora start at rest, so a model would learn electrode settling as a feature of rest.
SETTLED_S = 130.0
# The measured signals of an E4 export. HR.csv and IBI.csv are derived from BVP.csv.
E4_FILE_NAMES = ("EDA.csv", "BVP.csv", "ACC.csv", "TEMP.csv")


@dataclass(frozen=True)
class Span:
    """One row of a manifest. `other_paths` are files recorded simultaneously with `path`."""

    subject: str
    path: Path
    start_s: float
    end_s: float
    label: str | Mapping[str, str]  # by target, if there are several
    cells: Mapping[str, str] = field(default_factory=dict)  # its trial and its subject's attributes
    other_paths: tuple[Path, ...] = ()

    @property
    def labels(self) -> dict[str, str]:
        """The labels by manifest column."""
        if isinstance(self.label, str):
            return {"label": self.label}
        return {f"label:{target}": label for target, label in self.label.items()}


class ExcludedTrial(NamedTuple):
    """A trial that is left out of the manifest."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """`iter_spans` takes the corpus's directory, and yields in the order of playback."""

    iter_spans: Callable[[Path], Iterable[Span | ExcludedTrial]]
    subject_count: int | None = None  # in a complete copy
    manifest_name: str = "manifest.csv"
    columns: Mapping[str, str] = field(default_factory=dict)  # the same in every row
    model: str = "phgp"
    options: tuple[str, ...] = ()  # for train and evaluate
    source: DownloadSource | None = None
    check: Callable[[Sequence[Span], str | None], None] | None = None  # of the spans and `unit`
