import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score

from eccrine.devices.formats.loader import read_eda
from eccrine.devices.simulator import simulate_response
from eccrine.models.eda.analyzer import EdaAnalyzer
from eccrine.models.eda.motion import WEIGHTS, Lookahead, compute_log_odds, correct_motion_artifacts
from eccrine.models.feature_config import FeatureConfig
from eccrine.training.fit_motion_weights import fit_weights, read_epochs, resample_to_grid
from tests.helpers.support import ONSETS_S, make_eda

RATES_HZ = (4, 15, 51.2)


@pytest.fixture(scope="module")
def analyzer():
    return EdaAnalyzer(FeatureConfig())


def mask_interval(eda, start_s, end_s):
    return (eda.times_s >= start_s) & (eda.times_s < end_s)


def iter_corrected_windows(values, rate_hz, grid_hz=4, window_s=60, hop_s=1):
    """Yield (start_s, window, correction) for each window of the pipeline."""
    grid, sample_count = resample_to_grid(values, rate_hz, grid_hz), window_s * grid_hz
    for stop in range(sample_count, len(grid.eda) + 1, hop_s * grid_hz):
        window, lookahead = grid.get_window(stop, sample_count)
        yield (
            stop / grid_hz - window_s,
            window,
            correct_motion_artifacts(window, grid_hz, lookahead),
        )


def detect_responses(analyzer, values, rate_hz, hop_s=1):
    """Return (start_s, onset_s, amplitude) of every response in the corrected windows."""
    responses, analysis = [], None
    for start_s, _, correction in iter_corrected_windows(values, rate_hz, hop_s=hop_s):
        analysis = analyzer.analyze(correction.eda, previous=analysis)
        onsets_s, _, amplitudes = analyzer.detect_responses(analysis)
        responses += [(start_s, start_s + s, a) for s, a in zip(onsets_s, amplitudes, strict=True)]
    return responses


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_a_contact_shift_leaves_only_the_true_responses(analyzer, rate_hz):
    eda = make_eda(rate_hz, 155)
    responses = detect_responses(analyzer, eda.values - 1.5 * mask_interval(eda, 80, 90), rate_hz)
    assert all(np.abs(onset_s - np.array(ONSETS_S)).min() < 1 for _, onset_s, _ in responses)
    last = [(s, a) for start_s, s, a in responses if start_s == 77]
    assert [a for _, a in last] == pytest.approx([0.3, 0.3], rel=0.15)


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize(
    ("size", "length_s"), [(-0.2, 10), (-1, 0.25), (-0.5, 1), (-1.5, 99), (1, 0.25), (0.3, 99)]
)
def test_no_window_shows_an_artefact_as_a_response(analyzer, rate_hz, size, length_s):
    eda = make_eda(rate_hz, 125 + length_s % 99, responses=[])
    responses = detect_responses(
        analyzer, eda.values + size * mask_interval(eda, 62.1, 62.1 + length_s), rate_hz
    )
    # In its first second, a jump upwards is indistinguishable from a response.
    assert [x for x in responses if size < 0 or x[1] < x[0] + 59] == []


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("delay_s", [0, 6])
def test_a_slow_rebound_is_no_response(analyzer, rate_hz, delay_s):
    eda = make_eda(rate_hz, 100, responses=[])
    depth = np.exp(-np.maximum(eda.times_s - 62 - delay_s, 0) / 2) * mask_interval(eda, 62, 100)
    assert detect_responses(analyzer, eda.values - depth, rate_hz) == []


@pytest.mark.parametrize("grid_hz", [2, 4, 8, 32])
def test_permanent_shift_is_flagged_and_the_newest_level_is_preserved(grid_hz):
    eda = make_eda(64, 60, responses=[(10, 0.3), (45, 0.3)])
    clean = resample_to_grid(eda.values, 64, grid_hz).eda
    ((_, window, correction),) = iter_corrected_windows(
        eda.values - mask_interval(eda, 30, 60), 64, grid_hz
    )
    flagged_s = np.flatnonzero(correction.flagged) / grid_hz
    assert 29 <= flagged_s[0] <= 30.5
    assert flagged_s[-1] < 38
    assert correction.eda[-1] == window[-1]
    assert correction.eda == pytest.approx(clean - 1, abs=0.03)


def test_a_large_response_after_a_small_drop_is_no_rebound():
    eda = make_eda(4, 60, responses=[(38, 1.0)])
    flagged = correct_motion_artifacts(eda.values - 0.2 * mask_interval(eda, 30, 60), 4).flagged
    assert flagged[120]
    assert not flagged[140:].any()


def test_correction_never_gives_a_negative_conductance():
    eda = np.append(np.linspace(1, 5, 200), np.full(40, 0.5))
    correction = correct_motion_artifacts(eda, 4)
    assert correction.flagged[200]
    assert correction.eda.min() == 0


@settings(max_examples=60)
@given(
    st.sampled_from([4, 8, 15, 51.2]),
    st.sampled_from([2, 4, 8, 32]),
    st.floats(0.05, 30),
    st.sampled_from([0, 0.003, 0.01]),
    st.lists(st.tuples(st.floats(0, 80), st.floats(0.02, 3)), min_size=1, max_size=20),
)
def test_responses_are_never_flagged(rate_hz, grid_hz, level, noise, bursts):
    values = make_eda(rate_hz, 90, bursts, noise).values + level - 2
    for _, window, correction in iter_corrected_windows(values, rate_hz, grid_hz):
        assert not correction.flagged.any()
        assert correction.eda is window


@pytest.mark.parametrize("resolution", [0.001, 0.01, 0.024])
@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_quantised_signal_without_artefacts_is_not_flagged(resolution, rate_hz):
    eda = make_eda(rate_hz, 120, responses=[], noise=0.002)
    values = eda.values - 1.85 - 0.0008 * eda.times_s + simulate_response(eda.times_s, 70, 0.03)
    coarse = np.round(values / resolution) * resolution
    assert not any(x.flagged.any() for *_, x in iter_corrected_windows(coarse, rate_hz))


def test_lookahead_is_the_mean_of_the_last_period_in_any_chunks():
    values, lookahead = np.arange(40.0), Lookahead(16, 4)
    means = []
    for chunk in np.split(values, [1, 1, 3, 20]):
        lookahead.push(chunk)
        means += map(lookahead.get_mean_at, range(len(chunk)))
    assert means[3:] == pytest.approx(values[3:] - 1.5)


def test_lookahead_detects_a_drop_within_the_filter_delay():
    eda = make_eda(64, 60, responses=[])
    ((_, window, correction),) = iter_corrected_windows(
        eda.values - 0.5 * mask_interval(eda, 59.6, 60), 64
    )
    assert correction.flagged[-1]
    assert not correct_motion_artifacts(window, 4).flagged.any()


def test_real_finger_responses_are_not_flagged(data):
    eda = read_eda(data / "device-files/neurokit2/bio_eventrelated_100hz.csv", rate_hz=100)
    assert not any(x.flagged.any() for *_, x in iter_corrected_windows(eda.values, 100))


def test_shipped_weights_equal_a_refit_to_the_expert_labels(data):
    epochs = read_epochs(data / "noneeg", data / "noneeg-artefacts/UTDallas")
    assert fit_weights(epochs.features, epochs.artefact) == pytest.approx(WEIGHTS, abs=0.02)
    assert (
        roc_auc_score(epochs.artefact, logsumexp(compute_log_odds(epochs.features), axis=1)) > 0.98
    )
