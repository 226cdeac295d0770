"""`stress` on real EDA with a 2 s gap every 90 s and 2% of samples lost at random."""

import sys

import numpy as np

from benchmarks import TASKS, read_task_manifest
from eccrine.core.signals import Recording
from eccrine.models.artifact import load_model
from eccrine.stream.offline import RecordingPlayer
from tests.helpers.dropouts import drop_samples

GAP_S, GAP_PERIOD_S, LOSS_FRACTION = 2.0, 90.0, 0.02


def compute_probabilities(model, eda, rows):
    """Return p(stress) at each second whose window lies in a row, with NaN where there is none."""
    config = model.header.feature_config
    inputs = {x.elapsed_s: x for x in RecordingPlayer(config).play(Recording.from_signals(eda))}
    spans_s = [(row.start_s + config.window_s, row.end_s) for row in rows]
    probabilities = []
    for end_s in np.concatenate(
        [np.arange(np.ceil(first_s), last_s) for first_s, last_s in spans_s]
    ):
        model_input = inputs.get(end_s)
        prediction = model_input and not model_input.rejection and model.predict(model_input)
        is_ok = prediction and not prediction.rejection
        probabilities.append(prediction.probabilities[0][1] if is_ok else np.nan)
    return np.array(probabilities)


def main(subject_step=1):
    model = load_model("stress")
    print(__doc__)
    for task in TASKS:
        results = {"whole": [], "absent timestamps": [], "NaN": []}
        subjects = list(read_task_manifest(task).group_by_subject().values())[::subject_step]
        for seed, (source, rows) in enumerate(x for sources in subjects for x in sources.items()):
            eda = source.read(["eda"]).signals["eda"]
            starts_s = np.arange(GAP_PERIOD_S / 2, eda.duration_s - 2 * GAP_S, GAP_PERIOD_S)
            gaps_s = [(start_s, GAP_S) for start_s in starts_s]
            signals = [eda] + [
                drop_samples(eda, gaps_s, LOSS_FRACTION, as_nan=x, seed=seed) for x in (False, True)
            ]
            for parts, signal in zip(results.values(), signals, strict=True):
                parts.append(compute_probabilities(model, signal, rows))
        whole = np.concatenate(results.pop("whole"))
        print(f"  {task}: coverage {np.isfinite(whole).mean():.3f} without loss")
        for name, parts in results.items():
            lossy = np.concatenate(parts)
            median, p95 = np.nanpercentile(np.abs(lossy - whole), [50, 95])
            print(
                f"    as {name}: coverage {np.isfinite(lossy).mean():.3f};"
                f" |Δp| median {median:.4f}, 95th percentile {p95:.3f};"
                f" mean Δp {np.nanmean(lossy - whole):+.4f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
