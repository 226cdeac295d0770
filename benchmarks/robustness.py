"""The effect of the running baseline on the recall of stress from EDA, for unseen subjects."""

import numpy as np

from benchmarks import LABELS, TASKS, read_task_manifest
from benchmarks.stress import load_study
from eccrine.core.signals import Recording, Signal
from eccrine.models.feature_config import FeatureConfig
from eccrine.models.phgp.model import create_sensitivity
from eccrine.stream.offline import RecordingPlayer
from eccrine.training.phgp.fit import GpConfig, fit_phgp


def extract_inputs(values, rate_hz, repeat_count):
    """Return a model input every 30 s in the last of `repeat_count` repetitions of `values`."""
    player = RecordingPlayer(FeatureConfig())
    eda = Signal.from_regular_samples("EDA", "eda", "uS", rate_hz, values)
    for _ in range(repeat_count):
        model_inputs = [x for x in player.play(Recording.from_signals(eda)) if not x.rejection]
    return model_inputs[::30]


def predict_stress(gp, model_inputs):
    return [create_sensitivity(gp, x).predict_unperturbed()[0, 1] for x in model_inputs]


def format_recall(probabilities):
    return f"{np.mean(np.array(probabilities) > 0.5):.2f} of {len(probabilities)} windows"


dataset = load_study().dataset.select_features(FeatureConfig().features)
from_start, after_hour = [], []
for row in read_task_manifest(TASKS[0]).rows:
    if row.labels == ("stress",):
        is_tested = (dataset.corpus == 0) & (dataset.subject_name == row.subject)
        gp = fit_phgp(dataset[~is_tested], LABELS, GpConfig())
        eda = row.source.read(["eda"]).signals["eda"]
        stage = eda.values[(eda.times_s >= row.start_s) & (eda.times_s < row.end_s)]
        from_start += predict_stress(gp, extract_inputs(stage, eda.rate_hz, 1))
        after_hour += predict_stress(gp, extract_inputs(stage, eda.rate_hz, 13))
print("Recall of stress in noneeg, trained on all three corpora without that subject")
print(f"  cropped to begin at the stress stage: {format_recall(from_start)}")
print(f"  after that stage has been repeated for an hour: {format_recall(after_hour)}")
