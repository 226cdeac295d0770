"""Turn a fitted AI-VAE into an artifact's ONNX graph, and check that the two agree."""

import logging
import warnings

import numpy as np
import torch
from torch import Tensor

from eccrine.models.aivae import Target, VaeHeader, VaeModel
from eccrine.models.card import Card
from eccrine.training.aivae.classifier import VaeClassifier, build_inputs
from eccrine.training.aivae.fit import Trainer

TOLERANCE = 1e-5
RESAMPLE_COUNT = 32

_MAX_CHECKED_WINDOWS = 2000

log = logging.getLogger(__name__)


def build_model(trainer: Trainer, name: str, card: Card) -> VaeModel:
    """Fit on all subjects, and export. Raises RuntimeError if the graph differs from torch."""
    dataset = trainer.usable
    (classifier,) = trainer.fit_classifiers("AI-VAE", [dataset.subject], RESAMPLE_COUNT)
    header = VaeHeader(
        name=name,
        targets=tuple(Target(name, tuple(labels)) for name, labels in trainer.targets.items()),
        attributes=tuple(attribute.name for attribute in trainer.attributes) or ("none",),
        feature_config=dataset.feature_config,
        subject_count=len(np.unique(dataset.subject)),
        card=card,
    )
    inputs = build_inputs(dataset)[:: 1 + len(dataset) // _MAX_CHECKED_WINDOWS]
    model = VaeModel(header, _export_graph(classifier, inputs), classifier.novelty_detector)
    pairs = zip(model.run_graph(inputs.numpy()), classifier(inputs), strict=True)
    error = max(float(np.abs(actual - expected.numpy()).max()) for actual, expected in pairs)
    if not error <= TOLERANCE:
        raise RuntimeError(f"the ONNX graph differs from torch by {error:.1e}")
    log.info("ONNX agrees with torch within %.0e on %d windows", max(error, 1e-9), len(inputs))
    return model


def _export_graph(classifier: VaeClassifier, inputs: Tensor) -> bytes:
    # The exporter lists every optional package that is missing, and its own deprecations.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            classifier.eval(),
            (inputs[:2],),
            dynamic_shapes=[{0: "windows"}],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    # The metadata contains stack traces, with paths of the training machine.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    return bytes(proto.SerializeToString())
