"""A PhGP of format 3, trained on simulated subjects. Never regenerate it."""

from pathlib import Path

import numpy as np
import pytest

from eccrine.core.signals import Recording, Signal
from eccrine.models.artifact import load_model
from tests.helpers.support import collect_messages, make_eda

FIXTURE = Path(__file__).parent / "fixtures/format-3-phgp.npz"


def compute_last_state(has_heart_rate):
    rates_bpm = 70 + 3 * np.sin(np.arange(200) / 4) + 8 * (np.arange(200) > 130)
    heart_rate = Signal("HR", "hr", "bpm", 0.0, rates_bpm, np.arange(200.0))
    recording = Recording.from_signals(make_eda(duration_s=160), *[heart_rate] * has_heart_rate)
    states = collect_messages(recording, load_model(FIXTURE), "state")
    return next(state for state in states if state.elapsed_s == 150)


@pytest.mark.parametrize(
    ("has_heart_rate", "probability", "uncertainty"),
    [(True, 0.407310, 1.221118), (False, 0.390374, 0.847915)],
)
def test_format_3_gives_original_estimates(has_heart_rate, probability, uncertainty):
    state = compute_last_state(has_heart_rate)
    assert state.probabilities["stress"] == pytest.approx(probability, abs=1e-4)
    assert state.uncertainty == pytest.approx(uncertainty, abs=1e-4)
