"""A planted attribute in simulated descriptors: what a linear probe finds of it in each latent."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eccrine.models.feature_config import FeatureConfig, list_descriptors
from eccrine.training.aivae.attributes import Attribute
from eccrine.training.aivae.classifier import build_inputs
from eccrine.training.aivae.fit import Trainer
from eccrine.training.dataset import WindowDataset

SUBJECTS, WINDOWS, FACTORS = 120, 30, 12
FOLDS = StratifiedGroupKFold(5)
LABELS = ["low", "high"]


def simulate_dataset(rng):
    """110 descriptors mix a dozen factors. The label shifts one, and the attribute another."""
    feature_config = FeatureConfig(
        features=list_descriptors("ecg") + list_descriptors("eda"), history=None
    )
    subject, count = np.repeat(np.arange(SUBJECTS), WINDOWS), SUBJECTS * WINDOWS
    label, trait = rng.integers(2, size=count), np.arange(SUBJECTS) % 2
    factors = rng.normal(size=(count, FACTORS)) + rng.normal(0, 0.3, (SUBJECTS, FACTORS))[subject]
    factors[:, :2] += 2.5 * np.column_stack([label, trait[subject]])
    values = factors @ rng.normal(size=(FACTORS, len(feature_config.features))) / FACTORS**0.5
    values += rng.normal(0, 0.5, values.shape)
    baselines = np.ones((count, 3, values.shape[1]))
    dataset = WindowDataset(
        *(feature_config, ("label",), 0 * subject, subject, subject.astype(str)),
        *(np.array(LABELS)[label, None], np.zeros(count), np.ones(count, bool)),
        *(np.zeros((count, 0)), values[:, None], baselines, baselines),
    )
    return dataset, label, trait


for seed in range(3):
    dataset, label, trait = simulate_dataset(np.random.default_rng(seed))
    trainer = Trainer(dataset, {"label": LABELS}, [Attribute("planted", 1.0 * trait)], seed)
    is_training, planted = dataset.subject < SUBJECTS // 2, trait[dataset.subject]
    test_set = dataset[~is_training]
    for family in ("VAE", "AI-VAE"):
        (classifier,) = trainer.fit_classifiers(family, [dataset.subject[is_training]])
        z = classifier(build_inputs(test_set))[0][:, 0].numpy()
        # The probe is cross-validated by subject, on subjects that the encoder was not trained on.
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        scores = cross_val_score(probe, z, planted[~is_training], groups=test_set.subject, cv=FOLDS)
        predicted = classifier.predict_probabilities(test_set, 0).argmax(axis=1)
        accuracy = np.mean(predicted == label[~is_training])
        print(f"seed {seed}, {family:6}: probe {scores.mean():.3f}, target {accuracy:.3f}")
