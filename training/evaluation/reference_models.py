"""The classifiers that are compared. Each is tuned inside the training fold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.models.feature_config import Feature
from eccrine.models.phgp.gp import PhGP, combine_one_vs_rest
from eccrine.training.dataset import WindowDataset
from eccrine.training.evaluation.tuning import BinaryDataset, ProbabilityFunction, get_tuning_groups
from eccrine.training.phgp.fit import (
    GpConfig,
    compute_window_weights,
    fit_phgp,
    fit_phgp_scaling,
    get_positive_labels,
)

_CLOCK_LEAF_COUNT = 16
_SVM_COSTS = (0.1, 1.0)
_MAX_SVM_WINDOWS = 1500  # an SVM's training time is quadratic in this
_MIN_LEAF_SIZES = (3, 10, 30)

# Maps usable windows to probabilities of shape (window_count, label_count), NaN where withheld.
Predict = Callable[[WindowDataset], FloatArray]
_InputFunction = Callable[[WindowDataset], FloatArray]


class Method(NamedTuple):
    """`fit` takes usable windows and the labels in order."""

    title: str
    fit: Callable[[WindowDataset, Sequence[str]], Predict]


@dataclass(frozen=True)
class FittedGp:
    """The `Predict` function of a GP that reads `features`."""

    gp: PhGP
    features: tuple[Feature, ...]

    def __call__(self, dataset: WindowDataset) -> FloatArray:
        inputs = dataset.select_features(self.features).inputs
        probabilities = np.empty((len(dataset), max(len(self.gp.latents), 2)))
        for presence in np.unique(dataset.presence).tolist():
            gp, mask = self.gp.blend(presence), dataset.presence == presence
            probabilities[mask] = np.where(
                gp.compute_novelty(inputs[mask])[:, None] > 1,
                np.nan,
                gp.predict(dataset.windows[mask], inputs[mask]).probabilities,
            )
        return probabilities


def create_gp_method(config: GpConfig, features: tuple[Feature, ...], suffix: str = "") -> Method:
    """Create the method that fits a GP on `features`. `suffix` is appended to its title."""

    def fit_model(train: WindowDataset, labels: Sequence[str]) -> Predict:
        return FittedGp(fit_phgp(train.select_features(features), labels, config), features)

    return Method(config.title + suffix, fit_model)


def create_reference_models(features: tuple[Feature, ...], *, has_window: bool) -> list[Method]:
    """Create the methods that are not GPs. Those that read features get PhGP's inputs."""

    def fit_standardizer(train: WindowDataset) -> _InputFunction:
        scaling = fit_phgp_scaling("feat-gp", train.select_features(features))
        is_required = True if scaling.is_required is None else scaling.is_required

        def standardize_inputs(dataset: WindowDataset) -> FloatArray:
            inputs = dataset.select_features(features).inputs
            scaled = scaling.transform(dataset.windows, inputs).regressors.mean(axis=1)
            return np.asarray(scaled * np.where(is_required, 1.0, dataset.presence[:, None]))

        return standardize_inputs

    cnn = _create_one_vs_rest("1D-CNN", _fit_cnn, lambda _: lambda dataset: dataset.windows)
    return [
        _create_one_vs_rest("SVM-RFE", _fit_svm_rfe, fit_standardizer),
        _create_one_vs_rest("Random forest", _fit_forest, fit_standardizer),
        *([cnn] if has_window else []),
    ]


def _create_one_vs_rest(
    title: str,
    fit_binary: Callable[[BinaryDataset], ProbabilityFunction],
    fit_input_function: Callable[[WindowDataset], _InputFunction],
) -> Method:
    def fit_model(train: WindowDataset, labels: Sequence[str]) -> Predict:
        compute_inputs = fit_input_function(train)
        inputs, weight = compute_inputs(train), compute_window_weights(train)
        classifiers = [
            fit_binary(BinaryDataset(inputs, train.label == x, weight, get_tuning_groups(train)))
            for x in get_positive_labels(labels)
        ]

        def predict_probabilities(test: WindowDataset) -> FloatArray:
            columns = [classify(compute_inputs(test)) for classify in classifiers]
            return combine_one_vs_rest(np.column_stack(columns).clip(1e-9))

        return predict_probabilities

    return Method(title, fit_model)


def _fit_clock_tree(train: BinaryDataset) -> ProbabilityFunction:
    tree = DecisionTreeClassifier(max_leaf_nodes=_CLOCK_LEAF_COUNT, random_state=0)
    tree.fit(train.inputs, train.positive, train.weight)
    return lambda inputs: np.asarray(tree.predict_proba(inputs)[:, 1])


def _fit_clock(train: WindowDataset, labels: Sequence[str]) -> Predict:
    """Fit to elapsed time alone, which succeeds wherever a protocol's order is fixed.

    Each corpus has its own protocol, so it gets its own tree if it is in the training set.
    """
    method = _create_one_vs_rest(
        "", _fit_clock_tree, lambda _: lambda dataset: dataset.elapsed_s[:, None]
    )

    def predict_probabilities(test: WindowDataset) -> FloatArray:
        probabilities = np.empty((len(test), len(labels)))
        for corpus in np.unique(test.corpus):
            same_corpus, mask = train[train.corpus == corpus], test.corpus == corpus
            has_all_labels = len(np.unique(same_corpus.label)) == len(labels)
            predict = method.fit(same_corpus if has_all_labels else train, labels)
            probabilities[mask] = predict(test[mask])
        return probabilities

    return predict_probabilities


CLOCK = Method("Clock only", _fit_clock)


def _fit_forest(train: BinaryDataset) -> ProbabilityFunction:
    def fit_trees(subset: BinaryDataset, leaf_size: int, tree_count: int) -> ProbabilityFunction:
        forest = RandomForestClassifier(tree_count, min_samples_leaf=leaf_size, random_state=0)
        forest.fit(subset.inputs, subset.positive, subset.weight)
        return lambda inputs: np.asarray(forest.predict_proba(inputs)[:, 1])

    leaf_size = train.select_best_setting(_MIN_LEAF_SIZES, partial(fit_trees, tree_count=30))
    return fit_trees(train, leaf_size, 200)


def _fit_svm_rfe(train: BinaryDataset) -> ProbabilityFunction:
    """Choose the cost and the feature count, and calibrate the output, on out-of-fold margins."""
    margins: dict[tuple[float, int], FloatArray] = {}
    for cost in _SVM_COSTS:
        for test_mask in train.iter_inner_folds():
            for columns, svm in eliminate_features(train.select_rows(~test_mask), cost):
                out_of_fold = margins.setdefault((cost, len(columns)), np.zeros(len(test_mask)))
                out_of_fold[test_mask] = svm.decision_function(train.inputs[test_mask][:, columns])
    default = (_SVM_COSTS[-1], train.inputs.shape[1])
    cost, count = max(margins, key=lambda key: train.compute_auc(margins[key]), default=default)
    columns, svm = next(step for step in eliminate_features(train, cost) if len(step[0]) == count)
    best_margins = margins[cost, count] if margins else svm.decision_function(train.inputs)
    platt = LogisticRegression().fit(best_margins[:, None], train.positive, train.weight)
    return lambda inputs: np.asarray(
        platt.predict_proba(svm.decision_function(inputs[:, columns])[:, None])[:, 1]
    )


def eliminate_features(train: BinaryDataset, cost: float) -> Iterator[tuple[IntArray, SVC]]:
    """Yield (columns, SVM), each time without the third that its weight norm depends on least."""
    rows = np.random.default_rng(0).permutation(len(train.inputs))[:_MAX_SVM_WINDOWS]
    inputs, positive, weight, _ = train.select_rows(rows)
    columns = np.arange(inputs.shape[1])
    while len(columns):
        gamma = 1 / len(columns)
        svm = SVC(C=cost, gamma=gamma).fit(inputs[:, columns], positive, weight)
        yield columns, svm
        vectors, dual = svm.support_vectors_, svm.dual_coef_[0]
        terms = np.outer(dual, dual) * rbf_kernel(vectors, gamma=gamma)
        # Σ terms·(xᵢ − xⱼ)² for each feature: the norm's derivative for that feature's scale.
        effect = terms.sum(axis=0) @ vectors**2 - (vectors * (terms @ vectors)).sum(axis=0)
        columns = columns[np.argsort(-np.abs(effect))[: len(columns) * 2 // 3]]


def _fit_cnn(train: BinaryDataset) -> ProbabilityFunction:
    from eccrine.training.evaluation.cnn import fit_cnn  # torch is slow to import

    validation_mask = next(train.iter_inner_folds(), np.zeros(len(train.inputs), np.bool_))
    return fit_cnn(train.inputs, train.positive, train.weight, validation_mask)
