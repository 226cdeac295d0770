import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import periodogram

from eccrine.models.baseline import BaselineEstimator
from eccrine.models.eda.analyzer import EdaAnalyzer
from eccrine.models.eda.features import FEATURES
from eccrine.models.feature_config import BaselineConfig, FeatureConfig
from tests.helpers.support import ONSETS_S, collect_messages, make_eda, solve_with_reference


def test_features_match_their_definitions():
    eda = make_eda(4, 60, [(10, 0.2), (30, 0.5), (45, 0.1)]).values + np.linspace(0, 0.1, 240)
    tonic, phasic, _ = solve_with_reference(eda, 4)
    fit = (tonic + phasic)[8:]
    steps = fit[4:] - fit[:-4]
    hz, power = periodogram(eda, 4, "hann", detrend="linear")
    features = dict(zip(FEATURES, EdaAnalyzer(FeatureConfig()).analyze(eda).features, strict=True))
    expected = {
        "nSCR": 3,
        "PhasicMean": phasic.mean(),
        "PhasicStd": phasic.std(),
        "TonicMean": tonic.mean(),
        "TonicStd": tonic.std(),
        "EDASymp": power[(hz >= 0.045) & (hz <= 0.2501)].sum() * hz[1],
        "TonicSlope": np.polyfit(np.arange(240) / 240, tonic, 1)[0],
        "TotalRise": (fit[12:] - fit[:-12]).clip(0).sum() / 12,
        "TotalFall": (-steps).clip(0).sum() / 4,
        "LateRise": steps[-120:].clip(0).sum() / 4,
        "RiseShare": np.mean(steps.clip(0) / np.hypot(steps, 0.005)),
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert features["SumAmpSCR"] == pytest.approx(0.8, rel=0.1)
    assert features["MaxAmpSCR"] == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("rate_hz", [2, 4, 15, 51.2, 1000, 2000])
def test_each_response_is_reported_once_within_4_s(stress, rate_hz):
    responses = collect_messages(make_eda(rate_hz), stress, "scr")
    assert [m.onset_s for m in responses] == pytest.approx(ONSETS_S, abs=0.5)
    assert [m.amplitude for m in responses] == pytest.approx([0.3] * 3, rel=0.15)
    assert all(m.elapsed_s - onset_s <= 4 for m, onset_s in zip(responses, ONSETS_S, strict=True))


@given(
    onset_s=st.floats(-6, -0.1),
    amplitude=st.sampled_from([0.1, 0.5, 2.0]),
    rate_hz=st.sampled_from([4, 15]),
)
def test_response_that_precedes_the_window_is_not_counted(stress, onset_s, amplitude, rate_hz):
    eda = make_eda(rate_hz, 66, [(onset_s, amplitude)])
    assert collect_messages(eda, stress, "scr") == []
    assert {m.features["nSCR"] for m in collect_messages(eda, stress, "eda")} == {0}


@given(gaps_s=st.lists(st.floats(3, 20), min_size=1, max_size=8), amplitude=st.floats(0.1, 1.5))
def test_overlapping_responses_are_separated(stress, gaps_s, amplitude):
    onsets_s = 40 + np.cumsum(gaps_s)
    eda = make_eda(15, onsets_s[-1] + 70, [(onset_s, amplitude) for onset_s in onsets_s])
    assert [m.onset_s for m in collect_messages(eda, stress, "scr")] == pytest.approx(
        onsets_s, abs=0.6
    )


def test_a_slow_response_is_one_response(stress):
    eda = make_eda(responses=[])
    age_s = np.maximum(eda.times_s - 70, 0)
    shape = np.exp(-age_s / 6) - np.exp(-age_s / 1.5)
    eda.values[:] += shape / shape.max()
    (responses,) = collect_messages(eda, stress, "scr")
    assert (responses.onset_s, responses.amplitude) == (
        pytest.approx(70, abs=0.5),
        pytest.approx(1, 0.15),
    )


def test_baseline_combines_the_resting_prior_with_past_windows():
    rows = np.random.default_rng(0).normal(3, 2, (50, 2))
    estimator = BaselineEstimator(BaselineConfig(), 1.0, np.array([0.5, np.nan]))
    for row in rows:
        estimator.add(row)
    mean, deviation, recent = estimator.get_baseline()
    past = np.vstack([[[0.5, rows[0, 1]]] * 60, rows])
    np.testing.assert_allclose([mean, recent], [past.mean(axis=0), rows.mean(axis=0)])
    np.testing.assert_allclose(deviation, np.hypot(past.std(axis=0), 0.3))
    assert estimator.missing_s == 10


def test_monte_carlo_draws_are_centred_on_the_point_estimate():
    eda = make_eda(4, 60, [(10, 0.2), (30, 0.5), (45, 0.1)]).values
    (point_estimate,) = EdaAnalyzer(FeatureConfig()).analyze(eda).log_features
    analyzer = EdaAnalyzer(FeatureConfig(draws=16))
    analysis = analyzer.analyze(eda)
    assert analysis.log_features.shape == (16, len(FEATURES))
    assert analysis.log_features[:, FEATURES.index("PhasicStd")].std() > 0
    np.testing.assert_allclose(analysis.log_features.mean(axis=0), point_estimate, atol=0.5)
    np.testing.assert_allclose(
        analyzer.compute_perturbed_features(analysis, eda[None])[0],
        analysis.log_features,
        atol=1e-6,
    )
