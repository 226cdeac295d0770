"""Manufacturers' transfer functions from ADC counts to physical units."""

from collections.abc import Callable
from functools import partial

import numpy as np

from eccrine.core.arrays import FloatArray

Converter = Callable[[FloatArray], FloatArray]

_ADC_BIT_DEPTHS = (6, 8, 10, 12, 16)
_SHIMMER_FEEDBACK_KOHM = (40.2, 287.0, 1000.0, 3300.0)


def create_adc_units(board: str, transfer: Converter) -> dict[str, Converter]:
    """Return a unit named `<board>-<N>bit` for each bit depth.

    `transfer` maps the fraction of the ADC's range, from 0 to 1, to the physical unit.
    """
    return {
        f"{board}-{bit_depth}bit": partial(_convert_counts, transfer, bit_depth)
        for bit_depth in _ADC_BIT_DEPTHS
    }


def convert_shimmer_words(words: FloatArray) -> FloatArray:
    """Convert Shimmer's 16-bit GSR words to µS.

    The top two bits select the feedback resistor, and the low twelve are the count. A fractional
    value gives NaN: older drivers also label kΩ as "GSR", which would unpack to plausible values.
    """
    words = _mask_out_of_range(np.where(words == words.round(), words, np.nan), 16)
    feedback_kohm = np.interp(words // 2**14, range(4), _SHIMMER_FEEDBACK_KOHM)
    return 1000 * (6 * (words % 2**12) / 4095 - 1) / feedback_kohm


def _convert_counts(transfer: Converter, bit_depth: int, counts: FloatArray) -> FloatArray:
    return transfer(_mask_out_of_range(counts, bit_depth) / 2**bit_depth)


def _mask_out_of_range(counts: FloatArray, bit_depth: int) -> FloatArray:
    return np.where((counts >= 0) & (counts < 2**bit_depth), counts, np.nan)
