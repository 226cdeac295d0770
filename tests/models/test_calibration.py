"""The fit of one person's weights, and their storage."""

from pathlib import Path

import msgspec
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from eccrine.core.errors import InputError
from eccrine.devices.simulator import Stage, simulate_wearer
from eccrine.models.artifact import deserialize_model, load_model, serialize_model
from eccrine.models.calibration.calibrator import Calibrator, fit_logistic_offset
from eccrine.models.calibration.classifiers import is_calibration_of, remove_calibration
from eccrine.stream.offline import RecordingPlayer

FIXTURES = Path(__file__).parents[1] / "compatibility" / "fixtures"
MODELS = ["stress", "workload", FIXTURES / "format-2-phgp.npz", FIXTURES / "format-2-aivae.npz"]


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: Path(model).stem)
def labelled(request):
    """A model, and six inputs of each of its two labels, which stand for 10 s each."""
    model = load_model(request.param)
    config = msgspec.structs.replace(model.header.feature_config, hop_s=10.0)
    recording = simulate_wearer([Stage("rest", 200), Stage("stress", 120)])
    inputs = [x for x in RecordingPlayer(config).play(recording) if not x.rejection]
    return model, [[x for x in inputs if end_s - 60 < x.elapsed_s <= end_s] for end_s in (200, 320)]


def calibrate_with_inputs(model, inputs_by_label):
    calibrator = Calibrator(model, "ann")
    for label, inputs in zip(model.outputs[0].labels, inputs_by_label, strict=True):
        for model_input in inputs:
            calibrator.add_window(model_input, 0, label, 10.0)
    return calibrator.update_weights(0)


def compute_log_loss(model, inputs_by_label):
    return -sum(
        np.log(model.predict(model_input).probabilities[0][index])
        for index, inputs in enumerate(inputs_by_label)
        for model_input in inputs
    )


def test_offset_equals_ridge_logistic_regression():
    generator = np.random.default_rng(0)
    design, weight = 3 * generator.normal(size=(60, 4)), generator.uniform(0, 2, 60)
    is_positive = design[:, 0] + generator.normal(size=60) > 0
    reference = LogisticRegression(fit_intercept=False, tol=1e-10).fit(design, is_positive, weight)
    actual = fit_logistic_offset(np.zeros(60), design, is_positive, weight)
    np.testing.assert_allclose(actual, reference.coef_[0], atol=1e-5)


def test_calibration_lowers_loss_on_its_windows(labelled):
    model, inputs = labelled
    personal_model = calibrate_with_inputs(model, inputs)
    assert compute_log_loss(personal_model, inputs) < compute_log_loss(model, inputs)


def test_saved_calibration_restores_both_models_exactly(labelled):
    model, inputs = labelled
    personal_model = calibrate_with_inputs(model, inputs)
    loaded = deserialize_model(serialize_model(personal_model), "a file")
    assert compute_log_loss(loaded, inputs) == compute_log_loss(personal_model, inputs)
    assert compute_log_loss(remove_calibration(loaded), inputs) == compute_log_loss(model, inputs)
    assert is_calibration_of(loaded, model)


def test_swapped_labels_are_refused(labelled):
    model, inputs = labelled
    with pytest.raises(InputError, match="check that the labels are right"):
        calibrate_with_inputs(model, inputs[::-1])


def test_short_label_is_refused(labelled):
    model, (rest, task) = labelled
    with pytest.raises(InputError, match=f"needs .* s of {model.outputs[0].labels[1]},"):
        calibrate_with_inputs(model, [rest, task[:2]])
