"""The arousal index: its separation of stress from rest, its noise and its delay."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import TASKS, read_task_manifest, run_parts
from eccrine.core.signals import Recording
from eccrine.stream.events import Chunk, Connected
from eccrine.stream.session import Session
from tests.helpers.support import make_eda

SKIPPED_S = 15  # of each stage


def compute_index(recording):
    """Return the times of the `arousal` messages, and their index with NaN for null."""
    eda, session = recording.signals["eda"], Session([])
    # Shedding skips cvxEDA, which the index does not use.
    events = Connected("w", "eda", eda.rate_hz), Chunk("w", "eda", eda.times_s, eda.values, True)
    messages = [x for event in events for x in session.apply(event) if x.kind == "arousal"]
    return np.array([(x.elapsed_s, x.index) for x in messages], float).T


def measure_separation():
    """Mean over subjects of the AUC of stress against rest, each second from 15 s into a stage"""
    for task in TASKS:
        aucs, all_scores = [], []
        for sources in read_task_manifest(task).group_by_subject().values():
            scores, labels = [], []
            for source, rows in sources.items():
                times_s, index = compute_index(source.read(["eda"]))
                for row in rows:
                    in_stage = (times_s >= row.start_s + SKIPPED_S) & (times_s <= row.end_s)
                    scores.extend(stage := index[in_stage & (times_s % 1 == 0)])
                    labels += [row.labels[0] == "stress"] * len(stage)
            all_scores += scores
            is_scored = ~np.isnan(scores)
            if len(set(labels := np.array(labels)[is_scored])) == 2:
                aucs.append(roc_auc_score(labels, np.array(scores)[is_scored]))
        print(
            f"  {task}: {np.mean(aucs):.3f} (median {np.median(aucs):.3f})"
            f" for {len(aucs)} subjects; coverage {np.isfinite(all_scores).mean():.3f}"
        )


def measure_noise():
    """Largest index in 10 minutes of simulated white noise; stronger noise is soon rejected"""
    for rate_hz in (4, 8, 15, 64):
        signals = [make_eda(rate_hz, 600, [], noise) for noise in (0.001, 0.003, 0.01, 0.03)]
        peaks = [np.nanmax(compute_index(Recording.from_signals(x))[1]) for x in signals]
        print(f"  {rate_hz:2} Hz, 0.001, 0.003, 0.01 and 0.03 µS: {np.round(peaks, 3)}")


def measure_delay():
    """Time from the onset of a simulated response until the index has risen by 0.1"""
    for rate_hz in (4, 15, 64):
        delays_s = []
        for amplitude in (0.1, 0.3, 1.0):
            eda = make_eda(rate_hz, 40, [(30, amplitude)])
            times_s, index = compute_index(Recording.from_signals(eda))
            has_risen = (times_s > 30) & (index > index[times_s == 30] + 0.1)
            delays_s.append(times_s[has_risen][0] - 30)
        print(f"  {rate_hz:2} Hz, 0.1, 0.3 and 1 µS: {np.round(delays_s, 2)} s")


if __name__ == "__main__":
    run_parts(measure_noise, measure_delay, measure_separation)
