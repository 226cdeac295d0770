"""The 60 descriptors of a decomposed EDA window."""

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.descriptors.statistics import build_resolutions, compute_functionals

RESOLUTIONS = {
    **build_resolutions("Onset", level=600.0, spread=600.0, position=5.0),
    **build_resolutions("Amplitude", level=0.01, spread=0.01, position=5.0),
    **build_resolutions("Phasic", level=0.01, spread=0.01, position=600.0),
    **build_resolutions("Tonic", level=0.1, spread=0.01, position=600.0),
}

_FLAT_US = 1e-4  # a tenth of a wristband's step, and above the solver's error
_FLAT_S = 1e-6


def describe(
    tonic: FloatArray,
    phasic: FloatArray,
    onsets_s: FloatArray,
    amplitudes: FloatArray,
    rate_hz: float,
) -> FloatArray:
    """Return the descriptors in the order of `RESOLUTIONS`, shape (60,).

    `tonic` and `phasic` are (sample_count,), in µS. `onsets_s`, relative to the window's start, and
    `amplitudes`, in µS, are (response_count,).
    """
    return np.concatenate(
        [
            compute_functionals(onsets_s, _FLAT_S),
            compute_functionals(amplitudes, _FLAT_US),
            compute_functionals(phasic, _FLAT_US, 0.0, 1 / rate_hz),
            compute_functionals(tonic, _FLAT_US, 0.0, 1 / rate_hz),
        ]
    )
