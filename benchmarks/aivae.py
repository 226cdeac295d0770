"""The AI-VAE on real recordings: on the wrist, its uncertainty, and EEG from another device."""

import re
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import DATA, LABELS, run_parts
from benchmarks.wrist_manifests import write_manifests
from eccrine.core.signals import Recording
from eccrine.devices.formats.loader import read_recording
from eccrine.models.aivae import compute_encoder_inputs
from eccrine.models.novelty import MAX_NOVELTY
from eccrine.stream.offline import RecordingPlayer
from eccrine.training.aivae.classifier import build_inputs, fit_novelty_detector
from eccrine.training.aivae.export import RESAMPLE_COUNT
from eccrine.training.aivae.fit import Trainer
from eccrine.training.options import ModelOptions
from eccrine.training.study import Study, read_manifests

WORKLOAD_ELECTRODES = "F7,F3,T7,P7,O1,O2,P8,T8,F4,F8"
MUSE_POSITIONS = {"TP9": "T7", "AF7": "F7", "AF8": "F8", "TP10": "T8"}  # the nearest in eegmat
REFIT_COUNT = 10


def read_sexes():
    """Return the sex by subject for each corpus. Stress-Predict does not publish it."""
    noneeg = {
        path.name.partition("_")[0]: re.search(r"gender: (\w)", path.read_text())[1]
        for path in DATA.glob("noneeg/*_AccTempEDA.hea")
    }
    hongn = pd.read_csv(DATA / "hongn-stress/subject-info.csv", index_col=0).Gender
    return [noneeg, {**hongn, "f14_b": hongn["f14"]}, {}]


@cache
def load_wrist_study(**options):
    with tempfile.TemporaryDirectory() as directory:
        paths = write_manifests(Path(directory))
        for path, sexes in zip(paths, read_sexes(), strict=True):
            rows = pd.read_csv(path)
            rows.assign(sex=rows.subject.map(sexes)).to_csv(path, index=False)
        manifests = read_manifests(paths)
    return Study(manifests, ModelOptions(labels=LABELS, **options), min_subjects=2)


def load_eegmat_study(**options):
    manifests = read_manifests(DATA / "tasks/eegmat-arithmetic.csv")
    return Study(manifests, ModelOptions(kind="aivae", **options), min_subjects=2)


def measure_wrist():
    """Balanced accuracy on each wrist corpus, trained on the other two"""
    # The descriptors of every second would take ten times as long, for windows 30 s apart.
    study = load_wrist_study(kind="aivae", signals="eda,heart", attributes="sex,corpus", hop_s=10)
    (comparison,) = study.build_comparisons(None, across=True)
    (gp_comparison,) = load_wrist_study().build_comparisons(None, across=True)
    rows = [(comparison, comparison.predict_family(x)) for x in ("AI-VAE", "VAE", "SVM")]
    rows += [(comparison, comparison.predict_family("AI-VAE", index)) for index in range(2)]
    for owner, predictions in [*rows, (gp_comparison, gp_comparison.main)]:
        scores = [owner.score(predictions, corpus) for corpus in range(3)]
        print(
            f"  {predictions.title:16}",
            *(f"{x.balanced_accuracy:.3f} (coverage {x.coverage:.2f})" for x in scores),
            f"mean {np.mean([x.balanced_accuracy for x in scores]):.3f}",
        )
    for corpus, name in enumerate(study.names):
        result = comparison.compare_with(comparison.predict_family("VAE"), corpus)
        low, high = result.lead_interval
        print(f"  {name}: AI-VAE minus VAE {result.lead:+.3f} ({low:+.3f} to {high:+.3f})")


def measure_uncertainty():
    """workload's uncertainty on left-out subjects, against whole refits on resampled subjects"""
    study = load_eegmat_study(electrodes=WORKLOAD_ELECTRODES)
    windows = study.trainer.usable
    is_tested = windows.subject % 5 == 0
    training_set, inputs = windows[~is_tested], build_inputs(windows[is_tested])
    subjects, generator = np.unique(training_set.subject), np.random.default_rng(0)
    (classifier,) = study.trainer.fit_classifiers("AI-VAE", [subjects], RESAMPLE_COUNT)
    uncertainty = np.median(np.linalg.norm(classifier(inputs)[2].numpy(), axis=1))
    log_odds = []
    for seed in range(REFIT_COUNT):
        # Copies of a subject keep one identity, so no inner fold tests on its training windows.
        sample = generator.choice(subjects, len(subjects))
        rows = np.concatenate([np.flatnonzero(training_set.subject == x) for x in sample])
        trainer = Trainer(training_set[rows], study.targets, study.attributes, seed)
        (refit,) = trainer.fit_classifiers("AI-VAE", [sample])
        log_odds.append(np.diff(np.log(refit(inputs)[1].numpy()))[:, 0])
    spread = np.median(np.std(log_odds, axis=0, ddof=1))
    print(f"  median {uncertainty:.2f} log odds; the refits' median deviation is {spread:.2f}")


def measure_novelty():
    """The novelty of a raw Muse recording, for a detector fitted to four electrodes of eegmat"""
    study = load_eegmat_study(signals="eeg", electrodes=list(MUSE_POSITIONS.values()))
    detector = fit_novelty_detector(study.trainer.usable)
    eeg = read_recording(DATA / "device-files/muse/data_2017-09-13-15.55.05.csv").signals["eeg"]
    eeg = replace(eeg, channel_names=tuple(MUSE_POSITIONS.get(x, x) for x in eeg.channel_names))
    model_inputs = list(RecordingPlayer(study.feature_config).play(Recording.from_signals(eeg)))
    novelty = [
        detector.compute_novelty(
            x.log_features,
            compute_encoder_inputs(x.log_features, x.baseline),
            np.ones_like(x.log_features),
        ).item()
        for x in model_inputs
        if not x.rejection
    ]
    print(
        f"  median {np.median(novelty):.2f} over {len(novelty)} of {len(model_inputs)} hops; "
        f"{np.mean(np.array(novelty) > MAX_NOVELTY):.2f} of them are withheld"
    )


if __name__ == "__main__":
    run_parts(measure_wrist, measure_uncertainty, measure_novelty)
