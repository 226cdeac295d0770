"""Decompose a whole recording's EDA, and measure its spans (Boucsein et al. 2012)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.ndimage import binary_dilation, minimum_filter1d, uniform_filter1d
from scipy.signal import periodogram

from eccrine.analysis.exclusions import (
    Exclusion,
    describe_low_coverage,
    find_main_cause,
    find_runs,
    mask_excluded,
    merge_exclusions,
    validate_signal,
)
from eccrine.analysis.responses import decompose_responses
from eccrine.core.arrays import BoolArray, FloatArray
from eccrine.core.rejection import Rejection
from eccrine.core.signals import Signal
from eccrine.models import SolveError
from eccrine.models.eda.features import SYMPATHETIC_BAND_HZ
from eccrine.models.eda.motion import correct_motion_artifacts

MIN_DURATION_S = 8.0  # of a run to decompose, and of the usable EDA in a span

_MOTION = Rejection("bad_signal", "motion", "motion artifacts")
_TOO_SHORT = Rejection("bad_signal", "too_short", f"under {MIN_DURATION_S:g} s of good signal")
_NOT_SOLVED = Rejection("bad_signal", "not_solved", "cvxEDA was not solved")
_WINDOW_S = 60.0  # for motion and for EDASymp, as in the live pipeline
_MAX_MOTION_FRACTION = 1 / 3
_MOTION_MARGIN_S = 1.0
_EDGE_S = 1.0  # an onset this close to the end of a run has no measurable amplitude
_TONIC_FLOOR_S = 30.0
_MIN_SPECTRUM_COVERAGE = 0.9


@dataclass(frozen=True)
class DecomposedEda:
    """The usable samples of a recording, on a grid of `rate_hz`, and its responses. In µS and s."""

    rate_hz: float
    times_s: FloatArray
    values_us: FloatArray
    corrected_us: FloatArray  # without the steps of motion artifacts, so its level is arbitrary
    tonic_us: FloatArray
    onsets_s: FloatArray
    amplitudes_us: FloatArray
    exclusions: list[Exclusion]

    def select_span(self, start_s: float, end_s: float) -> slice:
        """Return the indices of the samples from `start_s` up to `end_s`."""
        return slice(*self.times_s.searchsorted([start_s - 1e-9, end_s - 1e-9]))


def decompose_signal(
    signal: Signal, threshold_us: float, other_exclusions: Sequence[Exclusion] = ()
) -> DecomposedEda:
    """Decompose each run of valid EDA as a whole. `threshold_us` is the smallest response."""
    rate_hz = 8.0 if signal.rate_hz > 6 else 4.0
    times_s, values, exclusions = validate_signal(signal)
    exclusions = merge_exclusions([*exclusions, *other_exclusions])
    samples, responses = [np.empty((4, 0))], [np.empty((2, 0))]
    for start_s, end_s in list(_iter_valid_intervals(exclusions)):
        if end_s - start_s < MIN_DURATION_S:
            exclusions.append(Exclusion(start_s, end_s, _TOO_SHORT))
            continue
        run = slice(*times_s.searchsorted([start_s, end_s]))
        grid_s = np.arange(*np.ceil(np.array([start_s, end_s]) * rate_hz - 1e-6)) / rate_hz
        eda = np.interp(
            grid_s, times_s[run], _filter_low_pass(values[run], signal.rate_hz / rate_hz)
        )
        corrected, is_motion = _correct_motion(eda, rate_hz)
        try:
            tonic, onsets_s, amplitudes_us = decompose_responses(corrected, rate_hz, threshold_us)
        except SolveError:
            exclusions.append(Exclusion(start_s, end_s, _NOT_SOLVED))
            continue
        # cvxEDA follows a steep fall by lowering its spline far below the signal.
        floor = minimum_filter1d(np.where(is_motion, np.inf, eda), round(_TONIC_FLOOR_S * rate_hz))
        tonic = np.maximum(tonic + eda - corrected, floor)
        samples.append(np.array([grid_s, eda, corrected, tonic])[:, ~is_motion])
        onsets_s = onsets_s + grid_s[0]
        is_inside = (onsets_s >= start_s + _EDGE_S) & (onsets_s < end_s - _EDGE_S)
        responses.append(np.array([onsets_s, amplitudes_us])[:, is_inside])
        for first, stop in grid_s[0] + find_runs(is_motion) / rate_hz:
            exclusions.append(Exclusion(first, stop, _MOTION))
    exclusions, all_responses = merge_exclusions(exclusions), np.hstack(responses)
    onsets_s, amplitudes_us = all_responses[:, ~mask_excluded(all_responses[0], exclusions)]
    grid_s, eda, corrected, tonic = np.hstack(samples)
    return DecomposedEda(
        rate_hz, grid_s, eda, corrected, tonic, onsets_s, amplitudes_us, exclusions
    )


def measure_eda(
    eda: DecomposedEda, start_s: float, end_s: float, min_coverage: float
) -> dict[str, Any]:
    """Return the EDA columns of one span. A measure that is missing has an `eda_reason`."""
    span = eda.select_span(start_s, end_s)
    usable_s = (span.stop - span.start) / eda.rate_hz
    coverage = min(usable_s / (end_s - start_s), 1.0)
    row: dict[str, Any] = {"eda_coverage": coverage}
    if coverage < min_coverage or usable_s < MIN_DURATION_S:
        cause = find_main_cause(eda.exclusions, start_s, end_s)
        return row | {"eda_reason": describe_low_coverage(coverage, "usable EDA", cause)}
    amplitudes_us = eda.amplitudes_us[slice(*eda.onsets_s.searchsorted([start_s, end_s]))]
    row["scl_us"] = eda.tonic_us[span].mean()
    row["scr_count"], row["scr_per_min"] = len(amplitudes_us), 60 * len(amplitudes_us) / usable_s
    reasons = []
    if len(amplitudes_us):
        row["scr_amplitude_us"] = amplitudes_us.mean()
    else:
        reasons.append("no response, so no amplitude")
    if powers := list(_iter_sympathetic_powers(eda, start_s, end_s)):
        row["edasymp_us2"] = np.mean(powers)
    else:
        reasons.append(f"EDASymp needs {_WINDOW_S:g} s of continuous usable EDA")
    return row | {"eda_reason": "; ".join(reasons) or None}


def _iter_valid_intervals(exclusions: Sequence[Exclusion]) -> Iterator[tuple[float, float]]:
    for previous, following in pairwise(exclusions):
        if following.start_s > previous.end_s:
            yield previous.end_s, following.start_s


def _filter_low_pass(values: FloatArray, decimation: float) -> FloatArray:
    """Apply a triangular filter, which has no delay and no ringing to mistake for a response."""
    if decimation < 1.5:
        return values
    width = round(decimation)
    forward = uniform_filter1d(values, width, mode="nearest")
    return np.asarray(uniform_filter1d(forward[::-1], width, mode="nearest")[::-1])


def _correct_motion(eda: FloatArray, rate_hz: float) -> tuple[FloatArray, BoolArray]:
    """Return `eda` without the changes during artifacts, and which samples to exclude."""
    length, is_flagged = round(_WINDOW_S * rate_hz), np.zeros(len(eda), np.bool_)
    for start in range(0, max(len(eda) - length // 2, 1), length // 2):
        window = slice(start, start + length)
        is_flagged[window] |= correct_motion_artifacts(eda[window], rate_hz).flagged
    corrected = eda - np.cumsum(np.diff(eda, prepend=eda[0]) * is_flagged)
    is_excluded = binary_dilation(is_flagged, iterations=round(_MOTION_MARGIN_S * rate_hz))
    is_excluded |= uniform_filter1d(is_flagged.astype(float), length) > _MAX_MOTION_FRACTION
    return corrected, is_excluded


def _iter_sympathetic_powers(eda: DecomposedEda, start_s: float, end_s: float) -> Iterator[float]:
    """Yield the band power in µS² of each half-overlapping window that is nearly all usable."""
    offsets_s = np.arange(round(_WINDOW_S * eda.rate_hz)) / eda.rate_hz
    windows = []
    for first_s in np.arange(start_s, end_s - _WINDOW_S + 1e-6, _WINDOW_S / 2):
        span = eda.select_span(first_s, first_s + _WINDOW_S)
        exclusions = (
            x for x in eda.exclusions if x.end_s > first_s and x.start_s < first_s + _WINDOW_S
        )
        # The corrected level is continuous across motion, but not across other exclusions.
        is_usable = span.stop - span.start >= _MIN_SPECTRUM_COVERAGE * len(offsets_s)
        if is_usable and all(x.rejection.code in ("motion", "not_recorded") for x in exclusions):
            windows.append(
                np.interp(first_s + offsets_s, eda.times_s[span], eda.corrected_us[span])
            )
    if windows:
        frequencies_hz, densities = periodogram(windows, eda.rate_hz, "hann", detrend="linear")
        low_hz, high_hz = SYMPATHETIC_BAND_HZ
        in_band = (frequencies_hz >= low_hz) & (frequencies_hz <= high_hz + 1e-9)
        yield from densities[:, in_band].sum(axis=1) / _WINDOW_S
