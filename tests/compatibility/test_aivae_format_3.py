"""A personalized AI-VAE of format 3, trained on a simulated subject. Never regenerate it."""

from pathlib import Path

import pytest

from eccrine.devices.simulator import Stage, simulate
from eccrine.models.artifact import load_model
from tests.helpers.support import collect_messages

FIXTURE = Path(__file__).parent / "fixtures/format-3-aivae.npz"


def test_format_3_gives_original_estimate():
    eda = simulate([Stage("rest", 150)], rate_hz=4, seed=1)
    state = collect_messages(eda, load_model(FIXTURE), "state")[-1]
    assert state.is_personalized
    assert state.probabilities["stress"] == pytest.approx(0.400183, abs=1e-4)
    assert state.uncertainty == pytest.approx(1.113016, abs=1e-4)
