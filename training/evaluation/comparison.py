"""One model against reference models on the same folds. Fits and scores are cached."""

from abc import ABC, abstractmethod
from dataclasses import replace

from eccrine.models.card import Score
from eccrine.models.feature_config import FEATURE_SUBSETS, Feature
from eccrine.models.phgp.gp import Form
from eccrine.models.phgp.priors import PriorName
from eccrine.training.evaluation.cross_validation import CrossValidation
from eccrine.training.evaluation.metrics import compute_interval
from eccrine.training.evaluation.reference_models import (
    Method,
    create_gp_method,
    create_reference_models,
)
from eccrine.training.evaluation.results import CorpusResult, ModelComparison
from eccrine.training.evaluation.validation import BootstrapScore, OutOfFoldPredictions
from eccrine.training.phgp.fit import GpConfig


class Comparison(ABC):
    """`main` holds the predictions of the model under evaluation. `corpus` is a manifest index."""

    main: OutOfFoldPredictions

    def __init__(self, validation: CrossValidation) -> None:
        self.validation = validation
        self._bootstrap_scores: dict[tuple[str, int], BootstrapScore] = {}

    @abstractmethod
    def predict_references(self) -> list[OutOfFoldPredictions]:
        """Cross-validate the reference models of the main model's paper."""

    def score(self, predictions: OutOfFoldPredictions, corpus: int) -> Score:
        """Score `predictions` on one corpus."""
        return self.get_bootstrap_score(predictions, corpus).score

    def build_result(self, corpus: int, *, with_references: bool) -> CorpusResult:
        """Collect the main model's results on one corpus."""
        return CorpusResult(
            self.score(self.main, corpus),
            self.validation.score_subjects(self.main, corpus),
            self.compare_references(corpus) if with_references else [],
        )

    def compare_references(self, corpus: int) -> list[ModelComparison]:
        """Compare the main model with each reference model, and with the clock control."""
        references = [*self.predict_references(), self.validation.clock]
        return [self.compare_with(reference, corpus) for reference in references]

    def compare_with(self, predictions: OutOfFoldPredictions, corpus: int) -> ModelComparison:
        """Compare the main model with `predictions`, on the same resamples of subjects."""
        main = self.get_bootstrap_score(self.main, corpus)
        other = self.get_bootstrap_score(predictions, corpus)
        lead = main.score.balanced_accuracy - other.score.balanced_accuracy
        return ModelComparison(other.score, lead, compute_interval(main.draws - other.draws, lead))

    def get_bootstrap_score(self, predictions: OutOfFoldPredictions, corpus: int) -> BootstrapScore:
        """Return the score of `predictions` on one corpus, with its resampled values."""
        cache = self._bootstrap_scores
        if (key := (predictions.title, corpus)) not in cache:
            cache[key] = self.validation.compute_bootstrap_score(predictions, corpus)
        return cache[key]


class GpComparison(Comparison):
    """A GP against the other forms, its prior mean alone, and classifiers that are not GPs."""

    def __init__(
        self, validation: CrossValidation, gp_config: GpConfig, features: tuple[Feature, ...]
    ) -> None:
        super().__init__(validation)
        self.gp_config, self.features = gp_config, features
        self._predictions: dict[str, OutOfFoldPredictions] = {}
        self.main = self._run_method(create_gp_method(gp_config, features))

    def predict_variant(self, form: Form, prior: PriorName) -> OutOfFoldPredictions:
        """Cross-validate the main model with another `form` and `prior`."""
        config = replace(self.gp_config, form=form, prior=prior)
        return self._run_method(create_gp_method(config, self.features))

    def predict_subset(self, name: str) -> OutOfFoldPredictions:
        """Cross-validate PhGP with one of the `FEATURE_SUBSETS` in its prior mean."""
        suffix = "" if FEATURE_SUBSETS[name] == self.features else f", {name} features"
        config = replace(self.gp_config, form="phgp")
        return self._run_method(create_gp_method(config, FEATURE_SUBSETS[name], suffix))

    def predict_references(self) -> list[OutOfFoldPredictions]:
        config = self.gp_config
        has_window = bool(self.validation.dataset.feature_config.eda_samples)
        forms: tuple[Form, ...] = ("phgp", "raw-gp", "feat-gp") if has_window else ()
        variants = [self.predict_variant(x, config.prior) for x in forms if x != config.form]
        methods = [
            create_gp_method(replace(config, kernel=False), self.features),
            *create_reference_models(self.features, has_window=has_window),
        ]
        return variants + [self._run_method(method) for method in methods]

    def _run_method(self, method: Method) -> OutOfFoldPredictions:
        if method.title not in self._predictions:
            self._predictions[method.title] = self.validation.run(method)
        return self._predictions[method.title]
