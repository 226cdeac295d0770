"""Detect QRS complexes, and distinguish them from noise.

A local maximum (peak) of the energy becomes a candidate by its height and timing. Noise has such
peaks too, so candidates are published only while a confidence score is above a threshold. Narrow
pulses of a recurring shape on a low noise floor raise that score.
"""

from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.heart.filters import EcgFilterBank
from eccrine.models.jit import kernel, reducing_kernel

DECISION_S = 1.0  # every beat is decided within this time
TIME, INTERVAL, SIMILARITY = range(3)  # a beat's columns; the interval is in samples

_LOOKBACK_S = 2.2  # holds a beat even at 30 bpm
_LOOKAHEAD_S = 0.7  # with the filters' half-width, under DECISION_S
_MAX_INTERVAL_S = 3.0  # a longer interval is a gap
_REFRACTORY_S = 0.2
_EARLY_S = 0.38  # so soon after a beat, a low peak is its T wave
_T_WAVE_S = 0.5  # after its complex, at most
_P_WAVE_S = 0.3  # before its complex, at most
_QRS_S = 0.06  # half of a complex
_FLANK_S = 0.14  # from the middle of even a wide complex to the baseline beside it
_BEFORE_S, _AFTER_S = 0.12, 0.2  # the span of a beat's shape
_MIN_ENVELOPE_MV = 0.008  # of the envelope, which is about half of the R wave

# Confidence is a running sum of evidence. Its bounds set how long ECG and noise are remembered.
_MIN_CONFIDENCE, _CONFIDENT, _MAX_CONFIDENCE = -4.0, 2.0, 6.0
_DISTORTED, _ALIKE, _SAME, _IDENTICAL = 0.6, 0.8, 0.9, 0.95  # correlations of shape

# Rows of shapes and heights: the recent candidates, the template, and the current peak.
_RECENT_COUNT = 8
_TEMPLATE_ROW, _CURRENT_ROW = _RECENT_COUNT, _RECENT_COUNT + 1

# The state's entries. Positions and periods are in points, counted along the stream.
_NEXT = 0  # where the search resumes
_LAST = 1  # the last candidate's position
_PUBLISHED = 2  # its exact position, if it was published
_COUNT = 3  # of candidates
_CONFIDENCE = 4
_LEVEL = 5  # the usual height
_PERIOD = 6
_POLARITY = 7  # from -1 if complexes point down to 1 if they point up
_SIGN = 8  # the side that beats are timed on
_SHARPNESS = 9  # the last candidate's
_VOTES = 10  # the typical shape's lead over all others


class _PeakFeatures(NamedTuple):
    """The properties of one peak of the energy."""

    height: float
    sharpness: float
    returns: bool  # to about the level where it began
    is_pulse: bool  # stands out, and is neither a step nor a slow wave
    clear: bool  # is_pulse, and far above its surroundings
    is_ideal: bool  # a narrow complex on a flat baseline
    is_rough: bool  # like muscle noise
    narrow: bool  # is_pulse, not is_rough, and with the dominant frequency of a normal complex
    is_spiky: bool  # like a spike or an electrode pop, but some complexes are too


class _PeakContext(NamedTuple):
    """How a peak compares with those before it."""

    point_count: float  # points from the last candidate
    is_on_time: bool
    match: float  # the best correlation with any remembered shape
    matches_template: bool  # has the typical beat's shape and height
    is_dissimilar: bool  # is not even roughly of that shape


class BeatDetector:
    """Detects beats in one ECG lead, in chunks of any size."""

    def __init__(self, rate_hz: float) -> None:
        self.filters = EcgFilterBank(rate_hz, _MAX_INTERVAL_S + DECISION_S)
        self._state = np.zeros(_VOTES + 1)
        self._state[[_LAST, _PUBLISHED]] = -np.inf
        self._state[_PERIOD] = 0.8 * self.filters.rate_hz
        self._shapes = np.zeros(
            (_CURRENT_ROW + 1, round((_BEFORE_S + _AFTER_S) * self.filters.rate_hz))
        )
        self._heights = np.zeros(_CURRENT_ROW + 1)

    def push(self, times_s: FloatArray, ecg_mv: FloatArray) -> FloatArray:
        """Add samples in mV, and return a row of (TIME, INTERVAL, SIMILARITY) for each new beat."""
        filters = self.filters
        traces = filters.push(times_s, ecg_mv)
        grid = (filters.first_index, filters.half_width, filters.rate_hz, filters.step)
        return _detect_beats(*traces, *grid, self._state, self._shapes, self._heights)


@kernel
def _detect_beats(
    times_s: FloatArray,
    raw: FloatArray,
    smooth: FloatArray,
    wave: FloatArray,
    energy: FloatArray,
    first_index: int,
    half_width: int,
    rate_hz: float,
    step: int,
    state: FloatArray,
    shapes: FloatArray,
    heights: FloatArray,
) -> FloatArray:
    refractory, lookahead = int(_REFRACTORY_S * rate_hz), int(_LOOKAHEAD_S * rate_hz)
    lookback, end = int(_LOOKBACK_S * rate_hz), len(energy) - half_width
    beats, count = np.empty((len(energy) // refractory + 1, 3)), 0
    start, stop = max(int(state[_NEXT]) - first_index, lookback + half_width), end - refractory - 1
    while True:
        i = _find_next_peak(energy, start, stop, refractory)
        start = i + refractory + 1
        if i >= stop:
            break
        height, point_count = (
            np.sqrt(energy[i]),
            min(first_index + i - state[_LAST], _MAX_INTERVAL_S * rate_hz),
        )
        typical_height = min(heights[int(state[_COUNT] - 1) % _RECENT_COUNT], state[_LEVEL])
        if (
            point_count < lookback
            and height < (0.5 if point_count < _EARLY_S * rate_hz else 0.12) * typical_height
        ):
            continue
        peak, shift, polarity = _locate_r_peak(wave, i, int(_QRS_S * rate_hz), state[_SIGN])
        if peak + int(_AFTER_S * rate_hz) + 3 >= end:
            break
        _extract_shape(wave, peak - int(_BEFORE_S * rate_hz), shift, shapes[_CURRENT_ROW])
        heights[_CURRENT_ROW] = height
        similarity = _compute_dot_product(shapes[_CURRENT_ROW], shapes[_TEMPLATE_ROW])
        matches_template = similarity > _SAME and _has_similar_height(heights, _TEMPLATE_ROW)
        # The usual beat at the usual time need not wait for what follows it.
        if not (
            matches_template
            and state[_CONFIDENCE] == _MAX_CONFIDENCE
            and 0.7 < point_count / state[_PERIOD] < 1.5
        ):
            if i + lookahead >= end:
                break
            confidence = (
                state[_CONFIDENCE]
                if point_count < _MAX_INTERVAL_S * rate_hz
                else min(state[_CONFIDENCE], 0.0)
            )
            level = _find_max_envelope(energy, i, -lookback, lookahead)
            if confidence >= _CONFIDENT:
                level = min(level, state[_LEVEL])
            peak_features = _measure_peak(raw, smooth, wave, energy, i, rate_hz)
            is_on_time = abs(point_count / state[_PERIOD] - 1) < 0.1
            context = _PeakContext(
                point_count,
                is_on_time,
                _find_best_match(shapes, heights),
                matches_template,
                similarity < _ALIKE,
            )
            if not _is_beat_candidate(peak_features, context, level, energy, i, rate_hz, state):
                continue
            if confidence >= _CONFIDENT and _is_noise(peak_features, context):
                state[_CONFIDENCE], state[_PUBLISHED] = confidence - 1, -np.inf
                continue
            if confidence < _CONFIDENT:
                state[_LEVEL] = height
            confidence += _score_candidate(peak_features, context, confidence, state)
            state[_CONFIDENCE] = min(max(confidence, _MIN_CONFIDENCE), _MAX_CONFIDENCE)
        _update_state(state, shapes, heights, point_count, polarity, rate_hz)
        state[_LAST], state[_SHARPNESS] = first_index + i, _measure_sharpness(wave, i, rate_hz)
        if state[_CONFIDENCE] < _CONFIDENT:
            state[_PUBLISHED] = -np.inf
            continue
        position = (first_index + peak) + shift
        interval = position - state[_PUBLISHED]
        is_gapless = interval < _MAX_INTERVAL_S * rate_hz and _has_no_gaps(
            raw[peak - int(interval) : peak]
        )
        beats[count, TIME] = times_s[peak] + shift * (times_s[peak + 1] - times_s[peak - 1]) / 2
        beats[count, INTERVAL] = interval * step if is_gapless else np.nan
        beats[count, SIMILARITY] = _update_template(state, shapes, heights, similarity)
        state[_PUBLISHED], count = position, count + 1
    state[_NEXT] = first_index + i
    return beats[:count]


@kernel
def _find_next_peak(energy: FloatArray, start: int, stop: int, refractory: int) -> int:
    """Return the first maximum over the refractory period from `start`, or else `stop`."""
    i = start
    while i < stop:
        # Unsigned indices spare the test for negative ones.
        top, k = energy[np.uint64(i)], 1
        if top > _MIN_ENVELOPE_MV**2 and energy[np.uint64(i - 1)] < top >= energy[np.uint64(i + 1)]:
            # The lower points that it passes cannot be peaks themselves.
            while k <= refractory and not energy[np.uint64(i + k)] > top:
                k += 1
            if k > refractory and _is_above(top, energy[i - refractory : i]):
                return i
        i += k
    return max(start, stop)


@kernel
def _is_above(top: float, energy: FloatArray) -> bool:
    higher_count = 0
    for k in range(len(energy)):
        higher_count += energy[k] >= top
    return higher_count == 0


@kernel
def _measure_peak(
    raw: FloatArray,
    smooth: FloatArray,
    wave: FloatArray,
    energy: FloatArray,
    i: int,
    rate_hz: float,
) -> _PeakFeatures:
    height, flank = np.sqrt(energy[i]), int(_FLANK_S * rate_hz)
    contrast = height / _estimate_noise_floor(energy, i, rate_hz)
    width = (
        _find_min_envelope(energy, i - flank, i) + _find_min_envelope(energy, i, i + flank + 1)
    ) / (2 * height)
    sharpness = _measure_sharpness(wave, i, rate_hz)
    frequency_hz = rate_hz * np.sqrt(sharpness / height) / (2 * np.pi)
    roughness = _measure_roughness(raw, smooth, wave, i, flank)
    pulse = _measure_pulse_shape(smooth[i - 2 * flank : i + 2 * flank + 1])
    # Steady noise seldom has a contrast above 3.5, and never one of 8.
    is_prominent = contrast > 8 or (contrast > 3.5 and width < 0.33)
    is_pulse = is_prominent and pulse > 0.3 and frequency_hz > 4.5
    is_rough = roughness > 0.5
    clear = is_pulse and contrast > 8 and not is_rough
    is_spiky = roughness > 0.4 or _measure_pulse_shape(smooth[i - flank : i + flank + 1]) < 0.45
    is_ideal = (
        contrast > 20 and width < 0.15 and 11 < frequency_hz < 20 and height < 2 and not is_spiky
    )
    narrow = is_pulse and 11 < frequency_hz < 20 and not is_rough
    return _PeakFeatures(
        height, sharpness, pulse > 0.45, is_pulse, clear, is_ideal, is_rough, narrow, is_spiky
    )


@kernel
def _is_beat_candidate(
    peak_features: _PeakFeatures,
    context: _PeakContext,
    level: float,
    energy: FloatArray,
    i: int,
    rate_hz: float,
    state: FloatArray,
) -> bool:
    """Whether the peak can be a beat, rather than a P wave, a T wave or noise."""
    after, lookahead, period = _REFRACTORY_S * rate_hz, _LOOKAHEAD_S * rate_hz, state[_PERIOD]
    if peak_features.height < 0.5 * min(
        level, _find_max_envelope(energy, i, after, _P_WAVE_S * rate_hz)
    ):
        return False
    # Sharpness tells a tall T wave from a complex, and a small complex from a wave.
    height, sharpness = peak_features.height / level, peak_features.sharpness / state[_SHARPNESS]
    if context.point_count < _T_WAVE_S * rate_hz and height < 0.75 and sharpness < 0.25:
        return False
    if context.matches_template or (peak_features.clear and sharpness > 0.6 and height > 0.18):
        return True
    if height < 0.4:
        # A low peak counts only where a beat is due, and no better one follows.
        next_height = _find_max_envelope(energy, i, after, min(0.6 * period, lookahead))
        is_due = context.point_count > 0.65 * period and next_height < peak_features.height
        if not (is_due and height > 0.18 and (peak_features.is_pulse or not context.is_dissimilar)):
            return False
    # If the next beat comes on time without this one, this one has to be convincing.
    next_height = _find_max_envelope(
        energy, i, after, min(1.3 * period - context.point_count, lookahead)
    )
    is_extra = context.point_count < 0.8 * period and next_height > 0.5 * level
    min_match = _ALIKE if peak_features.narrow else _SAME
    return not is_extra or (height > 0.5 and (peak_features.clear or context.match > min_match))


@kernel
def _is_noise(peak_features: _PeakFeatures, context: _PeakContext) -> bool:
    if not context.is_dissimilar or (peak_features.is_pulse and context.is_on_time):
        return False
    is_fast_wide_rhythm = (
        context.match > _IDENTICAL and peak_features.returns
    )  # wide beats with no baseline between them
    return peak_features.is_rough or not (peak_features.is_pulse or is_fast_wide_rhythm)


@kernel
def _score_candidate(
    peak_features: _PeakFeatures, context: _PeakContext, confidence: float, state: FloatArray
) -> float:
    """Return a candidate's contribution to the confidence."""
    if peak_features.is_pulse and context.matches_template and state[_VOTES] > _RECENT_COUNT:
        return _CONFIDENT - min(confidence, 0.0)  # the wearer's template has returned
    # Spikes and electrode pops all look alike, so they count only if they are regular.
    if (
        peak_features.is_pulse
        and context.match > _SAME
        and (context.is_on_time or not peak_features.is_spiky)
    ):
        is_certain = (
            peak_features.clear
            and not peak_features.is_spiky
            and (confidence > -1 or context.match > _IDENTICAL)
        )
        return 2.0 if is_certain else 1.0
    if peak_features.is_pulse and state[_COUNT] < 3:
        return (
            _CONFIDENT if peak_features.is_ideal and state[_COUNT] == 0 else -0.25
        )  # nothing to match yet
    # Motion distorts the waveform around a complex, but not its width or its timing.
    if (
        peak_features.narrow
        and context.match > _DISTORTED
        and (context.is_on_time or not peak_features.is_spiky)
    ):
        return 1.0 if context.is_on_time else 0.5
    is_confident = confidence >= _CONFIDENT
    if is_confident and not context.is_dissimilar:
        return -0.25 if peak_features.is_pulse else -0.5
    if peak_features.is_pulse and not peak_features.is_spiky and context.match > _ALIKE:
        return -0.25
    return -0.5 if is_confident and peak_features.clear and not peak_features.is_spiky else -1.0


@kernel
def _estimate_noise_floor(energy: FloatArray, i: int, rate_hz: float) -> float:
    """The envelope between beats: its mean low over spans too long for a complex to fill."""
    span, total, count = int(_LOOKAHEAD_S * rate_hz) // 3, 0.0, 0
    for start in range(i - 3 * span, i + 3 * span, span):
        low = _find_min_envelope(energy, start, start + span)
        if low < np.inf:
            total, count = total + low, count + 1
    return total / count


@kernel
def _measure_pulse_shape(smooth: FloatArray) -> float:
    """1 for a deflection in the middle that comes back to where it began, 0 for a step."""
    best = span = 0.0
    for sign in (-1.0, 1.0):
        top = len(smooth) // 2
        for k in range(len(smooth) // 4, len(smooth) - len(smooth) // 4):
            if sign * smooth[k] > sign * smooth[top]:
                top = k
        rise = fall = 0.0
        for k in range(len(smooth)):
            depth = sign * (smooth[top] - smooth[k])
            if k < top and depth > rise:
                rise = depth
            if k > top and depth > fall:
                fall = depth
        best, span = max(best, min(rise, fall)), max(span, rise, fall)
    return best / span


@kernel
def _measure_sharpness(wave: FloatArray, i: int, rate_hz: float) -> float:
    half, top = int(_QRS_S * rate_hz), 0.0
    for k in range(i - half + 1, i + half):
        top = max(top, abs(wave[k - 1] - 2 * wave[k] + wave[k + 1]))
    return top


@kernel
def _measure_roughness(
    raw: FloatArray, smooth: FloatArray, wave: FloatArray, i: int, flank: int
) -> float:
    """Return the peak's RMS above the QRS band, as a fraction of its RMS within it.

    It is high for muscle noise and spikes. Hum is equally strong beside the peak, and cancels.
    """
    above = within = 0.0
    for k in range(i - flank, i + flank):
        inner = i - flank // 2 <= k < i - flank // 2 + flank
        above += (raw[k] - smooth[k]) ** 2 * (1.0 if inner else -1.6)
        within += wave[k] ** 2 if inner else 0.0
    return float(np.sqrt(max(above, 0.0) / within))


@kernel
def _locate_r_peak(wave: FloatArray, i: int, half: int, sign: float) -> tuple[int, float, float]:
    """The complex's peak, the fraction of a point to add, and its polarity.

    The wearer's usual side wins a near tie, or the time would alternate between the R and S waves.
    """
    top = bottom = i
    for k in range(i - half + 1, i + half):
        if wave[k] > wave[top]:
            top = k
        if wave[k] < wave[bottom]:
            bottom = k
    polarity = (wave[top] + wave[bottom]) / (abs(wave[top]) + abs(wave[bottom]))
    peak = top if polarity + 0.25 * sign > 0 else bottom
    before, after = wave[peak - 1] - wave[peak], wave[peak + 1] - wave[peak]
    return peak, (before - after) / (2 * (before + after)) if before * after > 0 else 0.0, polarity


@kernel
def _extract_shape(wave: FloatArray, start: int, shift: float, shape: FloatArray) -> None:
    """The wave from between two points, with unit length. It has no mean to remove."""
    part, weight = wave[start - (shift < 0) :], shift + (shift < 0)
    for k in range(len(shape)):
        value = part[k] + weight * (part[k + 1] - part[k])
        shape[k] = 0.0 if np.isnan(value) else value
    _normalize_shape(shape)


@kernel
def _find_best_match(shapes: FloatArray, heights: FloatArray) -> float:
    """The best correlation with the typical beat or a recent candidate, of about this height."""
    best = 0.0
    for k in range(_CURRENT_ROW):
        if _has_similar_height(heights, k):
            best = max(best, _compute_dot_product(shapes[k], shapes[_CURRENT_ROW]))
    return best


@kernel
def _has_similar_height(heights: FloatArray, row: int) -> bool:
    return bool(0.6 < heights[_CURRENT_ROW] / heights[row] < 1 / 0.6)


@kernel
def _update_state(
    state: FloatArray,
    shapes: FloatArray,
    heights: FloatArray,
    point_count: float,
    polarity: float,
    rate_hz: float,
) -> None:
    slot = int(state[_COUNT]) % _RECENT_COUNT
    for k in range(shapes.shape[1]):
        shapes[slot, k] = shapes[_CURRENT_ROW, k]
    heights[slot] = heights[_CURRENT_ROW]
    # The level falls faster than it rises, so tall ectopic beats do not hide the normal ones.
    change = min(heights[_CURRENT_ROW] - state[_LEVEL], 0.5 * state[_LEVEL])
    state[_LEVEL] += change * (0.1 if change > 0 else 0.2)
    if point_count < _MAX_INTERVAL_S * rate_hz:
        state[_PERIOD] += (point_count - state[_PERIOD]) / min(state[_COUNT], 6.0)
    state[_COUNT] += 1
    state[_POLARITY] += (polarity - state[_POLARITY]) / min(state[_COUNT], 16.0)
    if state[_SIGN] == 0 or state[_POLARITY] * state[_SIGN] < -0.1:
        state[_SIGN] = 1.0 if state[_POLARITY] > 0 else -1.0


@kernel
def _update_template(
    state: FloatArray, shapes: FloatArray, heights: FloatArray, similarity: float
) -> float:
    """Follow the shape that most beats have, by majority vote. Gives this beat's similarity."""
    is_similar, is_first = similarity > _ALIKE, heights[_TEMPLATE_ROW] == 0
    state[_VOTES] = min(state[_VOTES] + (1 if is_similar else -1), 2.0 * _RECENT_COUNT)
    if state[_VOTES] < 0:
        state[_VOTES], weight = 0, 1.0
    elif is_similar:
        weight = max(1 / (state[_VOTES] + 1), 0.1)
    else:
        return similarity
    for k in range(shapes.shape[1]):
        shapes[_TEMPLATE_ROW, k] += weight * (shapes[_CURRENT_ROW, k] - shapes[_TEMPLATE_ROW, k])
    _normalize_shape(shapes[_TEMPLATE_ROW])
    heights[_TEMPLATE_ROW] += weight * (heights[_CURRENT_ROW] - heights[_TEMPLATE_ROW])
    return 1.0 if is_first else similarity


@kernel
def _has_no_gaps(raw: FloatArray) -> bool:
    nan_count = 0
    for k in range(len(raw)):
        nan_count += np.isnan(raw[k])
    return nan_count == 0


@kernel
def _find_max_envelope(energy: FloatArray, i: int, start: float, stop: float) -> float:
    """Return the envelope's maximum in a span relative to `i`, ignoring NaN."""
    top = 0.0
    for k in range(i + int(start), i + int(stop)):
        if energy[np.uint64(k)] > top:
            top = energy[np.uint64(k)]
    return float(np.sqrt(top))


@kernel
def _find_min_envelope(energy: FloatArray, start: int, stop: int) -> float:
    low = np.inf
    for k in range(start, stop):
        if energy[np.uint64(k)] < low:
            low = energy[np.uint64(k)]
    return float(np.sqrt(low))


@reducing_kernel
def _compute_dot_product(a: FloatArray, b: FloatArray) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@kernel
def _normalize_shape(shape: FloatArray) -> None:
    scale = 1 / np.sqrt(_compute_dot_product(shape, shape))
    for k in range(len(shape)):
        shape[k] *= scale
