"""PhGP as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from eccrine.core.arrays import FloatArray
from eccrine.models.eda.analyzer import EdaAnalyzer
from eccrine.models.feature_config import FeatureConfig
from eccrine.models.phgp.priors import PRIORS, PriorName
from eccrine.training.phgp.fit import (
    GpConfig,
    TrainingSet,
    compute_balancing_weights,
    fit_latents,
    fit_scaling,
)
from eccrine.training.phgp.inducing_points import compute_inducing_points

_BLOCK_COUNT = 50


class PhGPClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A sparse GP around a fitted prior mean. Its probabilities assume equally likely classes.

    Parameters
    ----------
    rate_hz
        If given, each row of X is a window of EDA in µS at this rate: the kernel reads the window,
        and the prior mean its cvxEDA features. If not, both read X as a table of features.
    prior
        The prior mean's form.
    per_patch
        With `rate_hz`, fit a length scale for each tenth of the window.
    """

    def __init__(
        self, rate_hz: float | None = None, prior: PriorName = "linear", per_patch: bool = False
    ) -> None:
        self.rate_hz, self.prior, self.per_patch = rate_hz, prior, per_patch

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model. `groups` are the independent units; by default, blocks of rows."""
        rows, labels = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(labels)
        check_consistent_length(labels, groups)
        self.classes_, label = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and at least two are needed")
        if self.prior not in PRIORS:
            raise ValueError(f"prior must be one of {', '.join(PRIORS)}, not {self.prior!r}")
        blocks = np.arange(len(rows)) * _BLOCK_COUNT // len(rows)
        group = blocks if groups is None else np.unique(groups, return_inverse=True)[1]
        config = GpConfig("phgp" if self.rate_hz else "feat-gp", self.prior, self.per_patch)
        inputs = self._compute_inputs(rows)
        scaling = fit_scaling(config.form, rows, inputs)
        gp_inputs = scaling.transform(rows, inputs)
        targets = [label == k for k in range(len(self.classes_) == 2, len(self.classes_))]
        weight = compute_balancing_weights(np.zeros_like(label), label)
        centres = compute_inducing_points(gp_inputs.points, group)
        self.gp_ = fit_latents(
            scaling, TrainingSet(gp_inputs, targets, weight, group, group), centres, config
        )
        return self

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return probabilities of shape (row_count, class_count)."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return self.gp_.predict(rows, self._compute_inputs(rows)).probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the likeliest class of each row."""
        class_index = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_index])

    def _compute_inputs(self, rows: FloatArray) -> FloatArray:
        if not self.rate_hz:
            return rows[:, None]
        window_s = rows.shape[1] / self.rate_hz
        analyzer = EdaAnalyzer(
            FeatureConfig(rate_hz=self.rate_hz, window_s=window_s, hop_s=window_s)
        )
        return np.array([analyzer.analyze(row.copy()).log_features for row in rows])
