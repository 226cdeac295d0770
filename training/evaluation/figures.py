"""The report's figures, as SVG."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from eccrine.core.arrays import FloatArray
from eccrine.models.card import Score
from eccrine.training.dataset import WindowDataset
from eccrine.training.evaluation.metrics import Reliability

# Labels and subjects are users' text: a dollar sign in one must not start mathtext.
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
_apply_style = matplotlib.rc_context(_STYLE)  # type: ignore[arg-type]


@_apply_style
def plot_dynamics(dataset: WindowDataset, labels: Sequence[str]) -> bytes:
    """Figure 2: the median over subjects of their mean window, with its robust standard error."""
    figure = Figure((8, 3), layout="constrained")
    axes = figure.subplots()
    change = dataset.windows - dataset.windows[:, :1]
    times_s = np.arange(change.shape[1]) / dataset.feature_config.rate_hz
    present_labels = [label for label in labels if label in dataset.label]
    for label in present_labels:
        rows = dataset.label == label
        subjects = np.unique(dataset.subject[rows])
        means = np.array([change[rows & (dataset.subject == x)].mean(axis=0) for x in subjects])
        median = np.median(means, axis=0)
        error = 1.4826 * np.median(np.abs(means - median), axis=0) / np.sqrt(len(subjects))
        axes.plot(times_s, median)
        axes.fill_between(times_s, median - error, median + error, alpha=0.2)
    axes.legend(axes.lines, present_labels, frameon=False)
    axes.set(xlabel="Time in the window (s)", ylabel="Change in EDA (µS)")
    return _render_svg(figure)


@_apply_style
def plot_subsets(scores: Mapping[str, Score]) -> bytes:
    """Figure 3: each feature subset's scores, with their intervals."""
    figure = Figure((8, 3), layout="constrained")
    axes = figure.subplots()
    metrics, width = ("sensitivity", "specificity", "balanced_accuracy"), 0.8 / len(scores)
    for index, (name, score) in enumerate(scores.items()):
        positions = np.arange(len(metrics)) + (index - (len(scores) - 1) / 2) * width
        axes.bar(positions, [getattr(score, x) for x in metrics], width, label=name)
        axes.vlines(
            positions, *np.array([score.intervals[x] for x in metrics]).T, color="black", lw=1
        )
    axes.set_xticks(range(len(metrics)), [name.replace("_", " ") for name in metrics])
    axes.set_ylim(0, 1)
    figure.legend(loc="outside right center", frameon=False)
    return _render_svg(figure)


@_apply_style
def plot_activation_maps(
    maps: Mapping[str, tuple[FloatArray, Sequence[str]]], subjects: Sequence[str]
) -> bytes:
    """Figure 4, from a title → (Φ, its columns' names). Each row is scaled to its largest Φ."""
    figure = Figure((10, min(2.5 + 0.15 * len(subjects), 9)), layout="constrained")
    panels = figure.subplots(1, len(maps), sharey=True)
    for axes, (title, (phi, columns)) in zip(panels, maps.items(), strict=True):
        fractions = phi / np.maximum(phi.max(axis=1, keepdims=True), 1e-300)
        image = axes.imshow(fractions, aspect="auto", vmin=0, vmax=1, interpolation="none")
        axes.set_xticks(range(len(columns)), columns, rotation=90, fontsize=8)
        axes.set_title(f"{title}\nlargest Φ {phi.max():.2g}", fontsize=10)
    step = -(-len(subjects) // 45)
    panels[0].set_yticks(range(0, len(subjects), step), subjects[::step], fontsize=7)
    figure.colorbar(image, ax=panels, label="Φ, as a fraction of the subject's largest")
    return _render_svg(figure)


@_apply_style
def plot_reliability(bins: Reliability) -> bytes:
    """Plot the observed frequency against the predicted probability."""
    figure = Figure((4.5, 4), layout="constrained")
    axes = figure.subplots()
    weight, predicted, observed = (x[bins.weight > 0] for x in bins)
    axes.plot([0, 1], [0, 1], color="grey", ls=":")
    axes.plot(predicted / weight, observed / weight)
    axes.scatter(predicted / weight, observed / weight, 600 * weight / weight.sum())
    axes.set(xlabel="Predicted probability", ylabel="Observed frequency", aspect="equal")
    return _render_svg(figure)


def _render_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
