"""A forward filter over heart rate, with one more state for the absence of a pulse.

A small network, shared by all candidate rates, turns spectral features into each candidate's log
likelihood ratio against that state. It has one set of weights for seconds with acceleration and one
for seconds without. benchmarks/fit_pulse.py fits them.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.models.jit import kernel
from eccrine.models.pulse.spectrum import (
    BIN_BPM,
    CANDIDATE_COUNT,
    FIRST_BIN,
    LACKS_ACCELERATION,
    LOCAL_FEATURE_COUNT,
    Singles,
)

WEIGHTS_PATH = Path(__file__).with_name("weights.json")
RATE, CONFIDENCE, PRESENCE = range(3)  # the rows of a track

MAX_LOGIT = 12.0
INITIAL_PROBABILITY = 1e-3  # of a pulse
# Probabilities per second: a pulse appears, disappears, or jumps to any rate.
ONSET_PROBABILITY, LOSS_PROBABILITY, JUMP_PROBABILITY = 1e-4, 1e-3, 1e-4

_UNUSABLE_LOGIT = -0.7  # so that a long gap ends in the state without a pulse
_CONFIDENCE_BINS = 2  # on each side of the mode


class RateTracker:
    """Holds the posterior over the candidate rates. Its complement is the absence of a pulse."""

    def __init__(self) -> None:
        self._posterior = np.full(CANDIDATE_COUNT, INITIAL_PROBABILITY / CANDIDATE_COUNT)

    def update(self, local: Singles, overall: Singles, is_usable: BoolArray) -> FloatArray:
        """Advance a second for each row of features. Returns shape (3, seconds).

        The rows are the rate in bpm, the probability that the true rate is within about 9 bpm of
        it, and the probability that there is a pulse.
        """
        *network, steps = _load_weights()
        logits = _compute_logits(local, overall, *network)
        return _run_forward_filter(logits, is_usable, steps, self._posterior)


@cache
def _load_weights() -> tuple[Singles, ...]:
    weights = json.loads(WEIGHTS_PATH.read_text(encoding="utf-8"))
    names = ("local", "global", "bias", "output", "offset", "steps")
    return tuple(np.array(weights[name], np.float32) for name in names)


@kernel
def _compute_logits(
    local: Singles,
    overall: Singles,
    local_weights: Singles,
    global_weights: Singles,
    biases: Singles,
    output_weights: Singles,
    offset: Singles,
) -> Singles:
    logits = np.empty((len(local), CANDIDATE_COUNT), np.float32)
    for second in range(len(local)):
        features, row = local[second], logits[second]
        mode = int(overall[second, LACKS_ACCELERATION])
        for k in range(len(row)):
            row[k] = offset[mode]
        for unit in range(biases.shape[1]):
            bias, gain = biases[mode, unit], output_weights[mode, unit]
            for j in range(overall.shape[1]):
                bias += global_weights[mode, unit, j] * overall[second, j]
            weights = local_weights[mode, unit]
            for k in range(len(row)):
                total = bias
                for j in range(LOCAL_FEATURE_COUNT):
                    total += weights[j] * features[j, k]
                row[k] += gain * max(total, np.float32(0))
    return logits


@kernel
def _run_forward_filter(
    logits: Singles, is_usable: BoolArray, steps: Singles, posterior: FloatArray
) -> FloatArray:
    track, reach = np.empty((3, len(logits))), len(steps) // 2
    padded = np.zeros(CANDIDATE_COUNT + 2 * reach)
    for second in range(len(logits)):
        presence = 0.0
        for k in range(CANDIDATE_COUNT):
            padded[reach + k] = posterior[k]
            presence += posterior[k]
        uniform = presence * JUMP_PROBABILITY + (1 - presence) * ONSET_PROBABILITY
        for k in range(CANDIDATE_COUNT):
            posterior[k] = uniform / CANDIDATE_COUNT
        for j in range(len(steps)):
            source, step = padded[2 * reach - j :], steps[j]
            for k in range(CANDIDATE_COUNT):
                posterior[k] += step * source[k]
        absence, presence, mode = 1 - presence + presence * LOSS_PROBABILITY, 0.0, 0
        for k in range(CANDIDATE_COUNT):
            logit = logits[second, k] if is_usable[second] else _UNUSABLE_LOGIT
            posterior[k] *= np.exp(np.float32(min(max(logit, -MAX_LOGIT), MAX_LOGIT)))
            presence += posterior[k]
            if posterior[k] > posterior[mode]:
                mode = k
        scale, mass, moment = 1 / (presence + absence), 0.0, 0.0
        for k in range(CANDIDATE_COUNT):
            posterior[k] *= scale
            if abs(k - mode) <= _CONFIDENCE_BINS:
                mass, moment = mass + posterior[k], moment + k * posterior[k]
        track[RATE, second] = BIN_BPM * (FIRST_BIN + moment / mass)
        track[CONFIDENCE, second], track[PRESENCE, second] = mass, presence * scale
    return track
