"""The AI-VAE of Yang and Lee as the daemon runs it: one ONNX graph, from descriptors to states."""

import os
import re
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.artifact_arrays import ArtifactArrays, as_array
from eccrine.models.base import UNFAMILIAR_INPUT, ModelInput, OutputSpec, PhiResult, Prediction
from eccrine.models.baseline import Baseline
from eccrine.models.calibration.record import Calibration
from eccrine.models.card import Card
from eccrine.models.feature_config import FeatureConfig
from eccrine.models.novelty import MAX_NOVELTY, NoveltyDetector

_WEIGHTS_DIRECTORY_KEY = "session.model_external_initializers_file_folder_path"
# The protobuf string "location", after the last byte of its length. It is the key under which a
# tensor names an external file. onnxruntime 1.23 follows an absolute path there, despite the above.
_EXTERNAL_DATA_KEY = re.compile(rb"[\x00\x08]location")
_MIN_PROBABILITY = 1e-6  # float32 resolves no smaller distance from 1


class Target(msgspec.Struct):
    """One label column of the training manifest."""

    name: str
    labels: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]


class VaeHeader(msgspec.Struct, kw_only=True, tag_field="kind", tag="aivae"):
    """The JSON header of an AI-VAE artifact."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    targets: Annotated[tuple[Target, ...], msgspec.Meta(min_length=1)]
    attributes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]  # one for each encoder
    feature_config: FeatureConfig = msgspec.field(name="recipe")
    card: Card
    # The number of training subjects. Without it, the artifact has no deviations and no novelty.
    subject_count: Annotated[int, msgspec.Meta(ge=1)] | None = None
    calibration: Calibration | None = None


class TargetOutput(NamedTuple):
    """One target's outputs for one window.

    With two labels there is one classifier, for the second; otherwise one for each label.
    """

    probabilities: FloatArray  # (label_count,)
    uncertainty: float
    deviations: FloatArray  # (component_count, classifier_count)

    def compute_regressors(self) -> FloatArray:
        """Return what a calibration weights: a row (1, log odds, *deviations) per classifier."""
        positive = self.probabilities[-self.deviations.shape[1] :].astype(np.float64)
        positive = positive.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        log_odds = np.log(positive / (1 - positive))
        return np.column_stack([np.ones_like(log_odds), log_odds, self.deviations.T])


def compute_encoder_inputs(log_features: FloatArray, baseline: Baseline | None) -> FloatArray:
    """Return the paper's z-scores within a subject, computed from the wearer's past only."""
    return log_features if baseline is None else (log_features - baseline.mean) / baseline.deviation


class VaeModel:
    """Implements `Model`.

    The graph's input has a row for each window: the descriptors and, if a signal is optional, its
    presence. Its outputs are z, of shape (window_count, attribute_count, latent_size), and then
    for each target the probabilities and the deviations of `TargetOutput`. The deviations are a
    square root of the log odds' covariance. In formats 1 and 2 the uncertainty replaces them.
    """

    def __init__(
        self, header: VaeHeader, graph: bytes, novelty_detector: NoveltyDetector | None = None
    ) -> None:
        import onnxruntime  # slow to import, and a PhGP never needs it

        if _EXTERNAL_DATA_KEY.search(graph):
            raise ValueError("the ONNX graph refers to external data; embed its weights")
        options = onnxruntime.SessionOptions()
        # The default is a spinning thread on every core.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # A graph may name files that contain its weights. No file can exist under this path.
        options.add_session_config_entry(_WEIGHTS_DIRECTORY_KEY, os.devnull)
        self.header, self._graph, self._novelty_detector = header, graph, novelty_detector
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._input_name = self._session.get_inputs()[0].name

    def __reduce__(self) -> tuple[type[Self], tuple[VaeHeader, bytes, NoveltyDetector | None]]:
        """A worker process must open its own ONNX session."""
        return type(self), (self.header, self._graph, self._novelty_detector)

    def replace_header(self, header: VaeHeader) -> Self:
        """Return a model that shares this one's ONNX session."""
        model = object.__new__(type(self))
        vars(model).update(vars(self), header=header)
        return model

    @property
    def outputs(self) -> list[OutputSpec]:
        name, targets = self.header.name, self.header.targets
        return [
            OutputSpec(f"{name}.{x.name}" if len(targets) > 1 else name, x.labels) for x in targets
        ]

    @property
    def has_phi(self) -> bool:
        return False

    def compute_phi(self, model_input: ModelInput) -> PhiResult:
        """Raise TypeError, since `has_phi` is false."""
        raise TypeError("an AI-VAE has no φ")

    def run_graph(self, inputs: FloatArray) -> list[Any]:
        """Return the graph's outputs for its input."""
        return list(self._session.run(None, {self._input_name: inputs.astype(np.float32)}))

    def compute_outputs(self, model_input: ModelInput) -> tuple[FloatArray, list[TargetOutput]]:
        """Return z, of shape (attribute_count, latent_size), and the uncalibrated outputs."""
        inputs = compute_encoder_inputs(model_input.log_features, model_input.baseline)
        if model_input.presence is not None:
            inputs = np.column_stack([inputs, model_input.presence.min()])
        z, *values = (output[0] for output in self.run_graph(inputs))
        outputs = []
        for probabilities, spread in zip(values[::2], values[1::2], strict=True):
            if self.header.subject_count:
                uncertainty, deviations = np.linalg.norm(spread, axis=0).max(), spread
            else:
                classifier_count = len(probabilities) if len(probabilities) > 2 else 1
                uncertainty, deviations = spread, np.empty((0, classifier_count))
            outputs.append(TargetOutput(probabilities, float(uncertainty), deviations))
        return z, outputs

    def compute_novelty(self, model_input: ModelInput) -> float:
        """Return the distance from the training data, as a multiple of the typical one, or 0."""
        if self._novelty_detector is None:
            return 0.0
        log_features, presence = model_input.log_features, model_input.presence
        inputs = compute_encoder_inputs(log_features, model_input.baseline)
        weight = np.ones_like(inputs) if presence is None else presence[None]
        return self._novelty_detector.compute_novelty(log_features, inputs, weight).item()

    def predict(self, model_input: ModelInput) -> Prediction:
        """The uncertainty grows in proportion to a novelty above 1."""
        if (novelty := self.compute_novelty(model_input)) > MAX_NOVELTY:
            return Prediction([], [], rejection=UNFAMILIAR_INPUT)
        z, outputs = self.compute_outputs(model_input)
        probabilities = [output.probabilities for output in outputs]
        if calibration := self.header.calibration:
            probabilities = _apply_weights(outputs, calibration.weights)
        return Prediction(
            probabilities,
            [output.uncertainty * max(novelty, 1.0) for output in outputs],
            dict(zip(self.header.attributes, z.tolist(), strict=True)),
        )

    def export_arrays(self) -> dict[str, Any]:
        """Return the arrays by their stored names."""
        detector = self._novelty_detector
        return {"graph": as_array(self._graph)} | (detector.export_arrays() if detector else {})

    @classmethod
    def from_arrays(cls, header: VaeHeader, stored: ArtifactArrays) -> Self:
        """Read the arrays of `export_arrays`. Raises ValueError if one does not fit `header`."""
        detector = None
        if header.subject_count:
            detector = NoveltyDetector.from_arrays(stored, len(header.feature_config.features))
        return cls(header, stored.read_bytes("graph"), detector)


def _apply_weights(outputs: list[TargetOutput], weights: list[list[float]]) -> list[FloatArray]:
    rows, probabilities = iter(weights), []
    for output in outputs:
        log_odds = np.array([np.dot(next(rows), x) for x in output.compute_regressors()])
        positive = np.exp(-np.logaddexp(0, -log_odds))
        scores = np.append(1 - positive, positive) if len(positive) == 1 else positive
        probabilities.append(scores / scores.sum())
    return probabilities
