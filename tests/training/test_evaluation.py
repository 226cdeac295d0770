import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from eccrine.core.signals import Signal
from eccrine.models.feature_config import FeatureConfig
from eccrine.training.dataset import build_dataset
from eccrine.training.evaluation.cross_validation import CrossValidation
from eccrine.training.evaluation.metrics import METRICS, Scorer
from eccrine.training.evaluation.reference_models import (
    Method,
    create_gp_method,
    eliminate_features,
)
from eccrine.training.evaluation.tuning import BinaryDataset
from eccrine.training.manifest import read_manifest
from eccrine.training.phgp import activation_maps, export
from eccrine.training.phgp.fit import GpConfig
from tests.helpers.support import parse_strict_json, write_csv

LABELS = ["rest", "stress"]


def create_fixed_method(probabilities):
    return Method("", lambda train, labels: lambda test: probabilities(test))


@pytest.mark.parametrize("labels", [2, 3])
def test_metrics_match_scikit_learn(labels):
    rng = np.random.default_rng(0)
    # Coarse, so that there are ties.
    p = rng.multinomial(7, rng.dirichlet(np.ones(labels), 300)) / 7
    truth, weight = (p + rng.normal(0, 0.4, p.shape)).argmax(axis=1), rng.integers(0, 4, 300) * 1.0
    actual = dict(zip(METRICS, Scorer(truth, p).compute_scores(weight), strict=True))
    predicted, positives = p.argmax(axis=1), [1] if labels == 2 else [0, 1, 2]

    def average_over_labels(score):
        return np.mean([score(k) for k in positives])

    options = {"sample_weight": weight}
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted, **options),
        "accuracy": metrics.accuracy_score(truth, predicted, **options),
        "sensitivity": average_over_labels(
            lambda k: metrics.recall_score(truth == k, predicted == k, **options)
        ),
        "specificity": average_over_labels(
            lambda k: metrics.recall_score(truth != k, predicted != k, **options)
        ),
        "auc": average_over_labels(lambda k: metrics.roc_auc_score(truth == k, p[:, k], **options)),
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


def test_calibration_error_weights_labels_equally():
    truth = np.array([0] * 9 + [1])
    errors = [
        Scorer(truth, np.tile([1 - p, p], (10, 1))).compute_scores(np.ones(10))[-1]
        for p in (0.5, 0.1)
    ]
    assert errors == pytest.approx([0, 0.4])


@pytest.mark.parametrize(
    ("options", "test_subjects"),
    [
        ({}, [{0}, {1}, {2}, {3}]),
        ({"folds": 2}, [{0, 2}, {1, 3}]),
        ({"across": True}, [{0, 1}, {2, 3}]),
    ],
)
def test_folds_exclude_test_subjects_from_training(dataset, options, test_subjects):
    splits = []

    def fit_model(train, labels):
        def predict_probabilities(test):
            splits.append((set(train.subject.tolist()), set(test.subject.tolist())))
            return np.full((len(test), 2), 0.5)

        return predict_probabilities

    two_corpora = replace(dataset, corpus=dataset.subject // 2)
    CrossValidation(two_corpora, LABELS, ["a", "b"], **options).run(Method("", fit_model))
    assert splits == [({0, 1, 2, 3} - test, test) for test in test_subjects]


def test_intervals_resample_subjects(dataset):
    # Always correct for two subjects, and always wrong for the others.
    def predict_by_subject(test):
        return np.eye(2)[((test.label == "stress") ^ (test.subject < 2)).astype(int)]

    validation = CrossValidation(dataset, LABELS, ["study"])
    score = validation.compute_bootstrap_score(
        validation.run(create_fixed_method(predict_by_subject)), 0
    ).score
    assert (score.balanced_accuracy, score.intervals["balanced_accuracy"]) == (0.5, (0, 1))


def test_feature_elimination_keeps_interacting_features():
    x = np.random.default_rng(0).normal(size=(400, 9))
    binary = BinaryDataset(x, x[:, 2] * x[:, 7] > 0, np.ones(400), np.arange(400))
    assert {2, 7} in [set(columns.tolist()) for columns, _ in eliminate_features(binary, 1.0)]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Clips of 10 s whose classes differ only by a bump in the seventh second."""
    directory, rng = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    rows = ["subject,file,start_s,end_s,label"]
    for k in range(4):
        clips = 1 + 0.02 * k + rng.normal(0, 0.01, (24, 40))
        clips[1::2, 24:28] += 0.1
        write_csv(
            directory / f"{k}.csv",
            Signal.from_regular_samples("EDA", "eda", "uS", 4, clips.ravel()),
        )
        names = ("rest", "$\\bump<script>$")
        rows += [f"<i>{k},{k}.csv,{10 * c},{10 * c + 10},{names[c % 2]}" for c in range(24)]
    (directory / "planted.csv").write_text("\n".join(rows))
    return directory / "planted.csv"


@pytest.mark.parametrize("config", [GpConfig("raw-gp"), GpConfig("raw-gp", "zero", per_patch=True)])
def test_raw_gp_activation_map_peaks_at_planted_patch(planted, config):
    dataset = build_dataset([read_manifest(planted)], FeatureConfig(window_s=10, history=None))
    validation = CrossValidation(dataset, np.unique(dataset.label).tolist(), ["planted"])
    predictions = validation.run(create_gp_method(config, dataset.feature_config.features))
    assert (
        activation_maps.compute_activation_map(validation, predictions, 0, 0.01)
        .argmax(axis=1)
        .tolist()
        == [6] * 4
    )


def test_report_is_self_contained_and_matches_json(cli, planted, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_GAMMA_WINDOWS", 2)
    monkeypatch.setattr(activation_maps, "WINDOWS", 1)
    options = ("--window", 10, "--history", "none", "--folds", 2, "--compare", "--json")
    status, text, _ = cli("evaluate", "phgp", planted, *options, "--report", tmp_path / "r.html")
    score, page = parse_strict_json(text), (tmp_path / "r.html").read_text("utf-8")
    accuracy = {x["score"]["model"]: x["score"]["balanced_accuracy"] for x in score["comparisons"]}
    assert status == 0 and accuracy.pop("Clock only") > 0.7  # the clips alternate in a fixed order
    assert len(accuracy) == 6 and min(score["balanced_accuracy"], *accuracy.values()) > 0.85
    for comparison in score["comparisons"]:
        actual, reference = score["balanced_accuracy"], comparison["score"]["balanced_accuracy"]
        assert comparison["lead"] == pytest.approx(actual - reference)
        assert f"<th>{comparison['score']['model']}</th><td>{reference:.3f}" in page
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 4
    assert "<script>" not in page and "&lt;i&gt;0" in page
