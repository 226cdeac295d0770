"""Heart rate and its variability in a span, from normal beats (Task Force 1996)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import welch

from eccrine.analysis.exclusions import (
    NOT_RECORDED,
    Exclusion,
    describe_low_coverage,
    find_main_cause,
    merge_exclusions,
)
from eccrine.core.arrays import FloatArray
from eccrine.core.rejection import Rejection
from eccrine.stream.messages import Heart

LF_BAND_HZ, HF_BAND_HZ = (0.04, 0.15), (0.15, 0.4)
MIN_BEAT_COVERAGE, MIN_SPECTRUM_COVERAGE = 0.5, 0.9
MIN_SDNN_S, MIN_HF_S, MIN_LF_S = 60.0, 60.0, 120.0

_RATE_DELAY_S = 5.0  # a message's rate is that of the preceding 10 s
_MIN_RATE_S = 5.0
_MIN_BEAT_RATE_COVERAGE = 0.8  # below this, the beats are not representative of the span
_MIN_DIFFERENCE_COUNT = 5
_ADJACENCY_TOLERANCE_S = 0.25
_MAX_SPECTRUM_GAP_S = 5.0
_TACHOGRAM_RATE_HZ = 4.0
_SEGMENT_S = 300.0


@dataclass(frozen=True)
class HeartSeries:
    """A recording's normal intervals, each at the time of the beat that ends it, and its rates."""

    beats_s: FloatArray
    intervals_s: FloatArray
    rate_times_s: FloatArray
    rates_bpm: FloatArray
    sources: list[str]  # for each rate
    hop_s: float
    exclusions: list[Exclusion]

    @classmethod
    def from_messages(cls, messages: Sequence[Heart]) -> "HeartSeries":
        """Collect the series from one or more `heart` messages, in time order."""
        beats = {
            beat_s: interval_s
            for x in messages
            for beat_s, interval_s, is_normal in zip(
                x.beats_s, x.intervals_s, x.is_normal, strict=True
            )
            if is_normal and interval_s
        }
        beats_s, intervals_s = np.array(sorted(beats.items())).reshape(-1, 2).T
        ends_s = np.array([message.elapsed_s for message in messages])
        hop_s = float(np.median(np.diff(ends_s))) if len(messages) > 1 else 1.0
        exclusions = [Exclusion(ends_s[-1], np.inf, NOT_RECORDED)]
        for message in messages:
            if message.bpm is None:
                rejection = Rejection("bad_signal", "no_heart_rate", message.reason or "no rate")
                exclusions.append(
                    Exclusion(message.elapsed_s - hop_s, message.elapsed_s, rejection)
                )
        rated = [message for message in messages if message.bpm is not None]
        return cls(
            beats_s,
            intervals_s,
            np.array([x.elapsed_s - _RATE_DELAY_S * (x.source != "hr") - hop_s / 2 for x in rated]),
            np.array([message.bpm for message in rated]),
            [message.source for message in rated],
            hop_s,
            merge_exclusions(exclusions),
        )


def measure_heart(
    heart: HeartSeries, start_s: float, end_s: float, min_coverage: float
) -> dict[str, Any]:
    """Return the heart columns of one span, with a reason for each measure that is missing."""
    duration_s = end_s - start_s
    is_inside = (heart.beats_s - heart.intervals_s >= start_s) & (heart.beats_s <= end_s)
    beats_s, intervals_s = heart.beats_s[is_inside], heart.intervals_s[is_inside]
    # An interval that crosses a bound counts for coverage, but belongs to neither span.
    overlaps_s = np.minimum(heart.beats_s, end_s) - np.maximum(
        heart.beats_s - heart.intervals_s, start_s
    )
    beat_coverage = min(float(overlaps_s.clip(0).sum()) / duration_s, 1.0)
    is_rated = (heart.rate_times_s >= start_s) & (heart.rate_times_s < end_s)
    coverage = min(max(is_rated.sum() * heart.hop_s / duration_s, beat_coverage), 1.0)
    sources = Counter(heart.sources[index] for index in np.flatnonzero(is_rated))
    row: dict[str, Any] = {"heart_coverage": coverage, "beat_coverage": beat_coverage}
    row["heart_source"] = ";".join(source for source, _ in sources.most_common()) or None
    cause = find_main_cause(heart.exclusions, start_s, end_s)
    if coverage < min_coverage or coverage * duration_s < _MIN_RATE_S:
        row["heart_reason"] = describe_low_coverage(coverage, "a heart rate", cause)
    elif beat_coverage >= _MIN_BEAT_RATE_COVERAGE or beat_coverage == coverage:
        row["heart_rate_bpm"] = 60 / intervals_s.mean()
    else:
        row["heart_rate_bpm"] = heart.rates_bpm[is_rated].mean()
    if beat_coverage < max(min_coverage, MIN_BEAT_COVERAGE):
        cause = "the device reports no beats" if set(sources) == {"hr"} else cause
        return row | {"hrv_reason": describe_low_coverage(beat_coverage, "normal beats", cause)}
    return row | measure_variability(beats_s, intervals_s, duration_s)


def measure_variability(
    beats_s: FloatArray, intervals_s: FloatArray, duration_s: float
) -> dict[str, Any]:
    """Return the HRV columns of the normal `intervals_s` that end at `beats_s`, in one span.

    Both have shape (interval_count,). No successive difference is taken across a missing interval.
    """
    gaps_s = np.diff(beats_s) - intervals_s[1:]
    differences_ms = 1000 * np.diff(intervals_s)[np.abs(gaps_s) < _ADJACENCY_TOLERANCE_S]
    if len(differences_ms) < _MIN_DIFFERENCE_COUNT:
        return {"hrv_reason": "too few normal beats in a row"}
    row: dict[str, Any] = {"mean_nn_ms": 1000 * intervals_s.mean()}
    row["rmssd_ms"] = np.sqrt(np.mean(differences_ms**2))
    if duration_s < MIN_SDNN_S:
        return row | {"hrv_reason": f"SDNN, pNN50 and the spectrum need {MIN_SDNN_S:g} s"}
    row["sdnn_ms"] = 1000 * intervals_s.std(ddof=1)
    row["pnn50_percent"] = 100 * np.mean(np.abs(differences_ms).round(6) > 50)
    if intervals_s.sum() < MIN_SPECTRUM_COVERAGE * duration_s or gaps_s.max() > _MAX_SPECTRUM_GAP_S:
        return row | {
            "hrv_reason": f"the spectrum needs normal beats in {MIN_SPECTRUM_COVERAGE:.0%} of the "
            f"span, with no gap over {_MAX_SPECTRUM_GAP_S:g} s"
        }
    low_power, row["hf_ms2"] = _compute_band_powers(beats_s, 1000 * intervals_s)
    if duration_s < MIN_LF_S:
        return row | {"hrv_reason": f"LF needs {MIN_LF_S:g} s"}
    ratio = low_power / row["hf_ms2"] if row["hf_ms2"] > 1e-6 else np.nan
    return row | {"lf_ms2": low_power, "lf_hf_ratio": ratio}


def _compute_band_powers(beats_s: FloatArray, intervals_ms: FloatArray) -> list[float]:
    """Return LF and HF in ms², by Welch's method on the interpolated tachogram."""
    grid_s = np.arange(beats_s[0], beats_s[-1], 1 / _TACHOGRAM_RATE_HZ)
    # A cubic spline overshoots in a gap, so a gap is bridged by a line.
    indices = (beats_s.searchsorted(grid_s, "right") - 1).clip(0, len(beats_s) - 2)
    is_gap = (np.diff(beats_s) - intervals_ms[1:] / 1000 > _ADJACENCY_TOLERANCE_S)[indices]
    linear = np.interp(grid_s, beats_s, intervals_ms)
    tachogram = np.where(is_gap, linear, CubicSpline(beats_s, intervals_ms)(grid_s))
    # At least three half-overlapping segments, which together cover the whole span.
    segment_count = max(int(np.ceil(2 * len(grid_s) / (_SEGMENT_S * _TACHOGRAM_RATE_HZ))) - 1, 3)
    length = 2 * (len(grid_s) // (segment_count + 1))
    frequencies_hz, density = welch(
        tachogram, _TACHOGRAM_RATE_HZ, nperseg=length, nfft=4096, detrend="linear"
    )
    return [
        float(density[(frequencies_hz >= low) & (frequencies_hz < high)].sum() * frequencies_hz[1])
        for low, high in (LF_BAND_HZ, HF_BAND_HZ)
    ]
