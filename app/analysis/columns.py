"""The measures of a span: their names, titles and weights. docs/summary.md defines them."""

from typing import NamedTuple


class Measure(NamedTuple):
    """`coverage` names the column that weights it in an average over spans."""

    title: str
    coverage: str


MEASURES = {
    "scl_us": Measure("Skin conductance level (µS)", "eda_coverage"),
    "scr_per_min": Measure("Responses per minute", "eda_coverage"),
    "scr_amplitude_us": Measure("Response amplitude (µS)", "eda_coverage"),
    "edasymp_us2": Measure("EDASymp (µS²)", "eda_coverage"),
    "heart_rate_bpm": Measure("Heart rate (bpm)", "heart_coverage"),
    "mean_nn_ms": Measure("Mean NN interval (ms)", "beat_coverage"),
    "rmssd_ms": Measure("RMSSD (ms)", "beat_coverage"),
    "sdnn_ms": Measure("SDNN (ms)", "beat_coverage"),
    "pnn50_percent": Measure("pNN50 (%)", "beat_coverage"),
    "lf_ms2": Measure("LF power (ms²)", "beat_coverage"),
    "hf_ms2": Measure("HF power (ms²)", "beat_coverage"),
    "lf_hf_ratio": Measure("LF/HF", "beat_coverage"),
    "temperature_c": Measure("Skin temperature (°C)", "temp_coverage"),
    "movement_g": Measure("Movement (g)", "acc_coverage"),
    "exercise_fraction": Measure("Exercise (fraction of time)", "acc_coverage"),
}
COVERAGE_COLUMNS = tuple(f"{x}_coverage" for x in ("eda", "heart", "beat", "temp", "acc", "model"))
REASON_COLUMNS = tuple(f"{x}_reason" for x in ("eda", "heart", "hrv", "temp", "acc", "model"))
CHANGE_SUFFIX = "_change"

TRIAL_DTYPES = {
    "event": "string",
    "event_s": "float64",
    "latency_s": "float64",
    "amplitude_us": "float64",
    "magnitude_us": "float64",
    "is_ambiguous": "boolean",
    "reason": "string",
}


def get_measure(name: str) -> Measure:
    """Return the description of a measure, of a model's `p_` column, or of either's change."""
    base_name = name.removesuffix(CHANGE_SUFFIX)
    default = Measure(
        f"Probability of {base_name[2:]}" if name[:2] == "p_" else name, "model_coverage"
    )
    measure = MEASURES.get(base_name, default)
    return measure if base_name == name else measure._replace(title=f"{measure.title}, change")
