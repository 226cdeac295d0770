"""Show a model and its card."""

from eccrine.models.artifact import export_header
from eccrine.models.card import Score
from eccrine.models.phgp.model import GpHeader
from eccrine.options import load_models
from eccrine.output.text import escape_unprintable, print_json


def describe_score(score: Score) -> list[str]:
    """Return a summary line, and an indented line for each further result."""
    low, high = score.intervals["balanced_accuracy"]
    recall = ", ".join(f"{label} {value:.3f}" for label, value in score.recall.items())
    clock = (
        "" if score.clock_control is None else f"; the clock alone gets {score.clock_control:.3f}"
    )
    summary = (
        f"{', '.join(filter(None, (score.data, score.target, score.method)))}: "
        f"balanced accuracy {score.balanced_accuracy:.3f} "
        f"({low:.3f} to {high:.3f}{clock}), "
        f"recall {recall}, AUC {score.auc:.3f}, calibration error {score.calibration_error:.3f}, "
        f"coverage {score.coverage:.3f} of {score.windows} windows from {score.subjects} subjects"
    )
    details = []
    if fallback := score.without_optional_signals:
        details.append(
            f"without the optional signals: balanced accuracy {fallback.balanced_accuracy:.3f}, "
            f"calibration error {fallback.calibration_error:.3f}"
        )
    if score.transition_accuracy is not None:
        details.append(
            f"first minute after a change: balanced accuracy {score.transition_accuracy:.3f}"
        )
    if score.opening_false_alarms is not None:
        details.append(f"false alarms in the opening row: {score.opening_false_alarms:.3f}")
    for label, other in score.other_labels.items():
        fractions = ", ".join(f"{name} {value:.3f}" for name, value in other.predicted.items())
        details.append(
            f"{label}, not trained on: read as {fractions}, "
            f"withheld {1 - other.coverage:.3f} of {other.windows} windows"
        )
    return [escape_unprintable(line) for line in (summary, *(f"    {x}" for x in details))]


def show_model(name: str, *, as_json: bool) -> None:
    """Print the header and the card of an artifact file or a shipped model."""
    (model,) = load_models([name])
    if as_json:
        print_json(export_header(model))
        return
    header = model.header
    feature_config, card = header.feature_config, header.card
    outputs = "; ".join(f"{x.name}: {', '.join(x.labels)}" for x in model.outputs)
    electrodes = (
        f" (EEG at {', '.join(feature_config.electrodes)})" if feature_config.electrodes else ""
    )
    lines = [
        f"{outputs}. {card.description}",
        f"Reads {len(feature_config.features)} features of "
        f"{', '.join(feature_config.all_signals).upper()}{electrodes}",
        *(f"Also runs without {name.upper()}" for name in feature_config.optional_signals),
        *([f"Withheld during {', '.join(feature_config.vetoes)}"] if feature_config.vetoes else []),
        f"Window {feature_config.window_s:g} s, hop {feature_config.hop_s:g} s",
    ]
    if isinstance(header, GpHeader):
        patches = f"; φ over {header.patches} patches at γ = {header.gamma:g} µS"
        lines.append(
            f"Form {header.form}, with a {header.prior} prior mean{patches * bool(header.patches)}"
        )
    else:
        lines.append(f"AI-VAE, with an encoder for each of {', '.join(header.attributes)}")
    sections = {
        "Trained on": card.data,
        "Scores": [line for score in card.scores for line in describe_score(score)],
        "Limits": card.limits,
        "Credit": card.credit,
    }
    for title, entries in sections.items():
        if entries:
            lines += [title, *(x if x.startswith("    ") else f"  - {x}" for x in entries)]
    print(*map(escape_unprintable, lines), sep="\n")
