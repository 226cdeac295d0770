"""The gain from calibrating `stress` to one person, with their corpus left out of training.

Each subject is calibrated on their first rest and first task, through the functions of `eccrine
calibrate`, and scored on the windows of `evaluate` in their later stages.
A refusal counts as no gain.
"""

from dataclasses import replace

import numpy as np

from benchmarks import LABELS
from benchmarks.stress import load_study, train_without_corpus
from eccrine.core.errors import InputError
from eccrine.models.calibration.calibrator import Calibrator
from eccrine.training.calibration import iter_labelled_inputs
from eccrine.training.evaluation.metrics import compute_interval, draw_resamples

# Stress-Predict's first task is the Stroop test. Non-EEG has only one task.
TASKS = {"stress", "stroop"}
CORPORA = (1, 2)


def select_first_stages(rows):
    """Return the first rest and the first task, if a rest and a task follow both."""
    rows = sorted(rows, key=lambda row: row.start_s)
    rests = [row for row in rows if row.labels == ("rest",)]
    tasks = [row for row in rows if row.labels[0] in TASKS]
    return [rests[0], tasks[0]] if len(rests) > 1 and len(tasks) > 1 else None


def calibrate_or_refuse(model, inputs_by_label):
    calibrator = Calibrator(model, "subject")
    for label, model_inputs in zip(LABELS, inputs_by_label, strict=True):
        for model_input in model_inputs:
            calibrator.add_window(model_input, 0, label, model.header.feature_config.hop_s)
    try:
        return calibrator.update_weights(0)
    except InputError:
        return model


def compute_accuracy(model, windows):
    """Return the balanced accuracy, or NaN if a label has no estimate."""
    outcomes = {label: [] for label in LABELS}
    for index, label in enumerate(windows.label.tolist()):
        if probabilities := model.predict(windows.build_model_input(index)).probabilities:
            outcomes[label].append(LABELS[probabilities[0].argmax()] == label)
    return np.mean([np.mean(x) if x else np.nan for x in outcomes.values()])


def measure_corpus(corpus):
    study, model = load_study(), train_without_corpus(corpus)
    manifest, dataset, results, accuracies = study.manifests[corpus], study.dataset, {}, []
    config = model.header.feature_config
    for subject, sources in manifest.group_by_subject().items():
        (rows,) = sources.values()
        if not (stages := select_first_stages(rows)):
            continue
        is_later = dataset.elapsed_s - config.window_s >= max(row.end_s for row in stages) - 1e-6
        is_subject = (dataset.corpus == corpus) & (dataset.subject_name == subject)
        windows = dataset[is_subject & is_later & dataset.usable]
        if np.isnan(accuracy := compute_accuracy(model, windows)):
            continue
        accuracies.append(accuracy)
        labelled = list(iter_labelled_inputs(replace(manifest, rows=stages), config))
        rest, task = ([x for row, x in labelled if row is stage] for stage in stages)
        for name, inputs_by_label in {
            "right labels": (rest, task),
            "swapped labels": (task, rest),
            "half of the rest as stress": (rest[: len(rest) // 2], rest[len(rest) // 2 :]),
        }.items():
            personal_model = calibrate_or_refuse(model, inputs_by_label)
            gain = compute_accuracy(personal_model, windows) - accuracy
            results.setdefault(name, []).append((gain, personal_model is model))
    count = len(accuracies)
    print(f"{study.names[corpus]}: {count} subjects, uncalibrated {np.mean(accuracies):.3f}")
    for name, pairs in results.items():
        gains, is_refused = np.array(pairs).T
        low, high = compute_interval(draw_resamples(count) @ gains / count, gains.mean())
        print(
            f"  {name:27} {gains.mean():+.3f} ({low:+.3f} to {high:+.3f}), "
            f"{is_refused.sum():.0f} refused"
        )


if __name__ == "__main__":
    for corpus_index in CORPORA:
        measure_corpus(corpus_index)
