"""The `stress` model on corpora that it was not trained on, through the whole pipeline."""

import tempfile
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import DATA, LABELS, activity, run_parts
from benchmarks.wrist_manifests import write_manifests
from eccrine.core.signals import Recording
from eccrine.devices.formats.loader import read_recording
from eccrine.models.activity import WEIGHTS, ActivityMonitor
from eccrine.models.card import Card
from eccrine.stream.offline import analyze_signals
from eccrine.stream.processors import acc
from eccrine.training.options import ModelOptions
from eccrine.training.phgp.export import build_model
from eccrine.training.phgp.fit import GpConfig, fit_phgp
from eccrine.training.study import Study, read_manifests

NONEEG, HONGN = 0, 1
REFIT_COUNT = 30
CYCLING_MARGIN_S = 420  # the rest at each end of a session
STANDING_S = 80  # before the treadmill, in Non-EEG's physical stage


@cache
def load_study():
    with tempfile.TemporaryDirectory() as directory:
        manifests = read_manifests(write_manifests(Path(directory)))
    return Study(manifests, ModelOptions(labels=LABELS), min_subjects=2)


def train_without_corpus(corpus):
    dataset = load_study().dataset
    return build_model(dataset[dataset.corpus != corpus], LABELS, GpConfig(), "stress", Card())


def count_outcomes(model, recording, start_s, end_s):
    """Count the seconds in a span by their likeliest label, or else by their reason code."""
    return Counter(
        max(x.probabilities, key=x.probabilities.get) if x.probabilities else x.reason_code
        for x in analyze_signals(recording, [model], "w", phi=False)
        if x.kind == "state" and start_s <= x.elapsed_s < end_s
    )


def format_outcomes(counts):
    fractions = ", ".join(f"{name} {n / counts.total():.3f}" for name, n in counts.most_common(4))
    return f"{counts['stress'] / counts.total():.3f} of {counts.total()} s as stress ({fractions})"


def iter_cycling(kind):
    for path in sorted(DATA.glob(f"e4-archives/hongn-{kind}/*.zip")):
        recording = read_recording(path)
        yield recording, CYCLING_MARGIN_S, recording.duration_s - CYCLING_MARGIN_S


def iter_treadmill():
    for row in load_study().manifests[NONEEG].rows:
        if row.labels == ("physical",):
            yield row.source.read(), row.start_s + STANDING_S, row.end_s


def measure_exercise():
    """Exercise that reads as stress. The GP lacks that corpus, and the detector that exercise."""
    seconds = activity.tabulate_seconds(list(activity.load_recordings()), WEIGHTS)
    for title, spans, corpus, fitted_groups in (
        ("aerobic cycling", iter_cycling("aerobic"), HONGN, activity.TREADMILL),
        ("sprints with pauses", iter_cycling("anaerobic"), HONGN, activity.TREADMILL),
        ("treadmill", iter_treadmill(), NONEEG, activity.CYCLING),
    ):
        model, whole, eda_only = train_without_corpus(corpus), Counter(), Counter()
        monitor = partial(ActivityMonitor, activity.fit_weights(seconds, fitted_groups))
        with patch.object(acc, "ActivityMonitor", monitor):
            for recording, start_s, end_s in spans:
                whole += count_outcomes(model, recording, start_s, end_s)
                eda = Recording.from_signals(recording.signals["eda"])
                eda_only += count_outcomes(model, eda, start_s, end_s)
        print(f"  {title}: {format_outcomes(whole)}\n    EDA alone: {format_outcomes(eda_only)}")


def measure_vetoes():
    """Windows of seated stages that a veto withholds."""
    study = load_study()
    windows = study.all_windows[~study.all_windows.is_transition]
    for corpus, name in enumerate(study.names):
        for label in sorted(set(windows.label[windows.corpus == corpus]) - {"physical"}):
            codes = windows.reason_code[(windows.corpus == corpus) & (windows.label == label)]
            print(
                f"  {name}, {label}: exercise {np.mean(codes == 'exercise'):.3f}, "
                f"off_body {np.mean(codes == 'off_body'):.3f} of {len(codes)}"
            )


def resample_subjects(dataset, rng):
    """Draw each corpus's subjects with replacement. A repeated subject gets a new index."""
    drawn = [
        np.flatnonzero(dataset.subject == subject)
        for corpus in np.unique(dataset.corpus)
        for subjects in [np.unique(dataset.subject[dataset.corpus == corpus])]
        for subject in rng.choice(subjects, len(subjects))
    ]
    subject = np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
    return replace(dataset[np.concatenate(drawn)], subject=subject)


def measure_uncertainty():
    """Median `uncertainty` against the median deviation of the latent mean over refits."""
    study, rng = load_study(), np.random.default_rng(0)
    usable = study.dataset[study.dataset.usable]
    splits = [("all three", usable, usable)] + [
        (f"{name}, unseen", usable[usable.corpus != k], usable[usable.corpus == k])
        for k, name in enumerate(study.names)
    ]
    for title, train, test in splits:
        test = test[test.presence == 1]
        trains = [train, *(resample_subjects(train, rng) for _ in range(REFIT_COUNT))]
        gps = [fit_phgp(dataset, LABELS, GpConfig()) for dataset in trains]
        for signals, presence in (("with heart rate", 1), ("EDA alone", 0)):
            fit, *refits = (gp.blend(presence).predict(test.windows, test.inputs) for gp in gps)
            uncertainty = np.median(fit.uncertainty)
            spread = np.median(np.std([refit.moments[0, 0] for refit in refits], axis=0, ddof=1))
            print(
                f"  {title}, {signals}: {uncertainty:.3f} against {spread:.3f}, "
                f"ratio {uncertainty / spread:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    run_parts(measure_exercise, measure_vetoes, measure_uncertainty)
