"""The interface between the pipeline and any kind of model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.rejection import Rejection
from eccrine.models.baseline import Baseline
from eccrine.models.card import Card
from eccrine.models.feature_config import FeatureConfig

UNFAMILIAR_INPUT = Rejection(
    "bad_signal", "unfamiliar_input", "the features are far outside the model's training data"
)

_EMPTY = np.empty(0)


class Waveform(NamedTuple):
    """A raw window, for a model that reads one.

    `compute_features` maps perturbed copies, of shape (copy_count, sample_count), to the leading
    log features, of shape (copy_count, draw_count, leading_feature_count).
    """

    samples: FloatArray = _EMPTY
    compute_features: Callable[[FloatArray], FloatArray] | None = None


class ModelInput(NamedTuple):
    """Model input for the window that ends at `elapsed_s`.

    Inference runs only if `rejection` is None. `log_features` is also set when the status is
    "calibrating". `presence` is None if `feature_config` has no optional signal.
    """

    feature_config: FeatureConfig
    t: float
    elapsed_s: float
    rejection: Rejection | None
    log_features: FloatArray = _EMPTY  # (draw_count, feature_count)
    baseline: Baseline | None = None
    waveform: Waveform = Waveform()
    presence: FloatArray | None = None  # (feature_count,), from 0 for absent to 1 for present
    signals: tuple[str, ...] = ()  # the kinds that the features come from
    is_scheduled: bool = True  # False between two hops, to report that a signal has stopped


class OutputSpec(NamedTuple):
    """One of a model's targets, under the name that it is published as."""

    name: str
    labels: tuple[str, ...]


class Prediction(NamedTuple):
    """`probabilities` and `uncertainties` have an entry for each `OutputSpec`."""

    probabilities: list[FloatArray]  # each of shape (label_count,)
    uncertainties: list[float]
    z: Mapping[str, list[float]] | None = None  # a latent vector for each attribute
    contributions: dict[str, float] | None = None  # log odds that sum to the latent mean
    rejection: Rejection | None = None  # if set, the model withholds, and the lists are empty


class PhiResult(NamedTuple):
    """The fields of a `phi` message."""

    gamma: float  # µS
    patch_s: float
    phi: list[float]
    feature_phi: dict[str, float]


class ModelHeader(Protocol):
    """What every artifact's header contains."""

    @property
    def name(self) -> str: ...

    @property
    def feature_config(self) -> FeatureConfig: ...

    @property
    def card(self) -> Card: ...


class Model(Protocol):
    """A trained model. It has no state, so all wearers share it."""

    @property
    def header(self) -> ModelHeader: ...

    @property
    def outputs(self) -> Sequence[OutputSpec]: ...

    @property
    def has_phi(self) -> bool: ...

    def predict(self, model_input: ModelInput) -> Prediction:
        """Estimate the state for an input whose `rejection` is None."""

    def compute_phi(self, model_input: ModelInput) -> PhiResult:
        """Compute the sensitivity of that estimate, in any thread. Requires `has_phi`."""

    def export_arrays(self) -> dict[str, Any]:
        """Return the arrays that an artifact stores beside the header."""
