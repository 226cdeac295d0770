"""The AI-VAE against the paper's four reference models, for one target."""

from functools import partial

from eccrine.training.aivae.fit import Trainer
from eccrine.training.aivae.networks import Family
from eccrine.training.evaluation.comparison import Comparison
from eccrine.training.evaluation.cross_validation import CrossValidation, OutOfFoldPredictions
from eccrine.training.evaluation.reference_models import Predict

FAMILIES: tuple[Family, ...] = ("SVM", "VAE", "A-VAE", "C-VAE", "AI-VAE")


class VaeComparison(Comparison):
    """The comparisons of several targets share one `trainer`, and so their encoders."""

    def __init__(self, validation: CrossValidation, trainer: Trainer) -> None:
        super().__init__(validation)
        self.trainer, (self.target,) = trainer, validation.dataset.targets
        self.main = self.predict_family("AI-VAE")

    def predict_family(self, family: Family, encoder: int | None = None) -> OutOfFoldPredictions:
        """Cross-validate the late fusion, or else the `encoder` of one attribute."""
        subject, trainer = self.validation.dataset.subject, self.trainer
        target = list(trainer.targets).index(self.target)
        subject_sets = [subject[~test_mask] for test_mask in self.validation.folds]
        fitted: list[Predict] = [
            partial(classifier.predict_probabilities, target=target, encoder=encoder)
            for classifier in trainer.fit_classifiers(family, subject_sets)
        ]
        title = family if encoder is None else f"{family}, {trainer.attributes[encoder].name}"
        return self.validation.predict_out_of_fold(title, fitted)

    def predict_references(self) -> list[OutOfFoldPredictions]:
        return [self.predict_family(family) for family in FAMILIES[:-1]]
