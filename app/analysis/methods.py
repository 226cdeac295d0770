"""The methods paragraph of a study: what was done to the signals that it has."""

from collections.abc import Sequence
from importlib.metadata import version

from eccrine.analysis import heart
from eccrine.analysis.summary_job import RecordingSummary, SummarySettings
from eccrine.core.signals import SIGNAL_SPECS

_REFERENCES = {
    "Boucsein et al., 2012": "Boucsein, W., et al. (2012). Publication recommendations for "
    "electrodermal measurements. Psychophysiology, 49(8), 1017–1034.",
    "Greco et al., 2016": "Greco, A., Valenza, G., Lanata, A., Scilingo, E. P., & Citi, L. (2016). "
    "cvxEDA: A convex optimization approach to electrodermal activity processing. IEEE "
    "Transactions on Biomedical Engineering, 63(4), 797–804.",
    "Posada-Quintero et al., 2016": "Posada-Quintero, H. F., et al. (2016). Power spectral density "
    "analysis of electrodermal activity for sympathetic function assessment. Annals of Biomedical "
    "Engineering, 44(10), 3124–3135.",
    "Task Force, 1996": "Task Force of the European Society of Cardiology and the North American "
    "Society of Pacing and Electrophysiology (1996). Heart rate variability: Standards of "
    "measurement, physiological interpretation, and clinical use. Circulation, 93(5), 1043–1065.",
}


def describe_methods(
    summaries: Sequence[RecordingSummary], settings: SummarySettings, baseline: str | None
) -> tuple[str, list[str]]:
    """Return the paragraph, and the references that it cites."""
    kinds = {kind: None for summary in summaries for kind in summary.signals}
    rows = [row for summary in summaries for row in summary.span_rows]
    signals = ", ".join(_describe_signal(kind, summaries) for kind in kinds)
    sentences = [
        f"Recordings ({signals}) were analyzed with eccrine {version('eccrine')}. Gaps and signal "
        "that failed automatic checks were excluded, and a measure was left empty if less than "
        f"{settings.min_coverage:.0%} of its span was usable."
    ]
    if "eda" in kinds:
        sentences.append(
            "EDA was resampled to 8 Hz (4 Hz if recorded at up to 6 Hz), and motion artifacts were "
            "excluded with a margin of 1 s. Each continuous run was decomposed as a whole, and so "
            "non-causally, with cvxEDA (Greco et al., 2016). Skin conductance level was the mean "
            "tonic component, bounded below by the signal's minimum within 15 s. Response onsets "
            "were taken from the driver, and amplitudes were fitted jointly with a response shape "
            f"estimated from the run. Responses of at least {settings.scr_threshold_us:g} µS, or "
            "more where noise required it, were counted per usable minute (Boucsein et al., 2012). "
            "EDASymp was the power from 0.045 to 0.25 Hz (Posada-Quintero et al., 2016), averaged "
            "over half-overlapping 60 s Hann windows."
        )
    if any(summary.trial_rows for summary in summaries):
        sentences.append(
            "The event-related response was the first with an onset {:g} to {:g} s after the "
            "event. Magnitude includes trials without a response as 0, and amplitude omits them. "
            "Epochs were referenced to the second before the event.".format(*settings.latency_s)
        )
    if any("heart_rate_bpm" in row for row in rows):
        sentences.append(
            "Heart rate was that of the mean normal interval or, where normal beats covered under "
            "80% of a span, the mean of running estimates."
        )
    if any("rmssd_ms" in row for row in rows):
        sentences.append(
            "Heart rate variability (Task Force, 1996) used only normal intervals, which had to "
            f"cover {max(heart.MIN_BEAT_COVERAGE, settings.min_coverage):.0%} of the span, with no "
            "difference taken across an excluded beat. SDNN and pNN50 required "
            f"{heart.MIN_SDNN_S:g} s. "
            f"HF (0.15 to 0.4 Hz) and LF (0.04 to 0.15 Hz) required {heart.MIN_HF_S:g} and "
            f"{heart.MIN_LF_S:g} s and {heart.MIN_SPECTRUM_COVERAGE:.0%} coverage, and came from "
            "Welch's method on intervals interpolated at 4 Hz by a cubic spline."
        )
    if any("ppg" in (row.get("heart_source") or "") and "rmssd_ms" in row for row in rows):
        sentences.append("Intervals from PPG measure pulse rate variability.")
    if any(row["model_coverage"] > 0 for row in rows):
        header = settings.model.header
        sentences.append(
            f"Probabilities are means of the causal estimates of the model {header.name!r}, each "
            f"from the preceding {header.feature_config.window_s:g} s."
        )
    if baseline:
        sentences.append(f"Changes are differences from each subject's mean in {baseline!r}.")
    paragraph = " ".join(sentences)
    return paragraph, [text for citation, text in _REFERENCES.items() if citation in paragraph]


def _describe_signal(kind: str, summaries: Sequence[RecordingSummary]) -> str:
    rates_hz = [float(f"{x.signals[kind]:.4g}") for x in summaries if x.signals.get(kind)]
    title = SIGNAL_SPECS[kind].title  # type: ignore[index]
    if not rates_hz:
        return title
    return f"{title} at {' to '.join(f'{x:g}' for x in sorted({min(rates_hz), max(rates_hz)}))} Hz"
