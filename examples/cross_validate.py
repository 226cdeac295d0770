"""PhGP in scikit-learn, on minutes of simulated EDA, split by subject."""

import numpy as np
import sklearn
from sklearn.model_selection import GroupKFold, cross_validate

from eccrine.devices.simulator import Stage, simulate
from eccrine.training.estimator import PhGPClassifier

stages = [Stage("rest", 300), Stage("stress", 300)]
windows = np.vstack([simulate(stages, 4, seed).values.reshape(10, 240) for seed in range(8)])
labels = np.tile(np.repeat(["rest", "stress"], 5), 8)
subjects = np.repeat(np.arange(8), 10)

# With routing, the model's inner cross-validation is also split by subject.
with sklearn.config_context(enable_metadata_routing=True):
    model = PhGPClassifier(rate_hz=4).set_fit_request(groups=True)
    scores = cross_validate(model, windows, labels, cv=GroupKFold(4), params={"groups": subjects})
print(f"accuracy {scores['test_score'].mean():.2f}")
