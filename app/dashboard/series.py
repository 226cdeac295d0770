"""A sparse, regularly sampled time series, which can be written in any order."""

import math
from array import array
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from eccrine.core.arrays import FloatArray, IntArray

BLOCK_S = 512

Reduction = Literal["mean", "min", "max"]
_UFUNCS = {"mean": np.add, "min": np.minimum, "max": np.maximum}


class BinnedSeries(msgspec.Struct):
    """`values[k]` is at the time `start_s + k * step_s`. NaN, which JSON has as null, is a gap."""

    start_s: float
    step_s: float
    values: list[float]


class Series:
    """Holds float32 samples in blocks of `BLOCK_S` seconds. Times are Unix times."""

    def __init__(self, rate_hz: int) -> None:
        self._rate_hz = rate_hz
        self._block_size = BLOCK_S * rate_hz
        self.blocks: dict[int, array[float]] = {}  # by start time / BLOCK_S

    @property
    def byte_count(self) -> int:
        """The memory that the samples take."""
        return 4 * self._block_size * len(self.blocks)

    def write_values(
        self, end_s: float, span_s: float, values: Sequence[float | None], *, overwrite: bool = True
    ) -> None:
        """Spread `values` evenly over the `span_s` before `end_s`. None writes nothing."""
        count = max(round(span_s * self._rate_hz), 1)
        first_index = round(end_s * self._rate_hz) - count
        for k in range(count if values else 0):
            if (value := values[(2 * k + 1) * len(values) // (2 * count)]) is not None:
                block_index, offset = divmod(first_index + k, self._block_size)
                block = self.blocks.get(block_index) or self._create_block(block_index)
                if overwrite or math.isnan(block[offset]):
                    block[offset] = value

    def copy_from(self, source: "Series", shift_s: int) -> None:
        """Write every sample of `source`, which has the same rate, `shift_s` later."""
        for source_index, source_block in source.blocks.items():
            values = np.frombuffer(source_block, np.float32)
            (positions,) = np.nonzero(~np.isnan(values))
            indices = positions + source_index * self._block_size + shift_s * self._rate_hz
            block_indices, offsets = np.divmod(indices, self._block_size)
            for block_index in np.unique(block_indices).tolist():
                block = self.blocks.get(block_index) or self._create_block(block_index)
                mask = block_indices == block_index
                np.frombuffer(block, np.float32)[offsets[mask]] = values[positions[mask]]

    def reduce_to_bins(
        self, start_s: float, end_s: float, max_bin_count: int, reduction: Reduction = "mean"
    ) -> BinnedSeries:
        """Reduce the range to about `max_bin_count` bins, or fewer if it has fewer samples."""
        # With a power of 2 and aligned edges, the bins do not change as the range grows or slides.
        sample_count = max((end_s - start_s) * self._rate_hz, max_bin_count)
        width = 2 ** math.ceil(math.log2(sample_count / max_bin_count))
        first_bin = math.floor(start_s * self._rate_hz / width)
        bin_count = math.ceil(end_s * self._rate_hz / width) - first_bin
        indices, values = self._read_samples(first_bin * width, (first_bin + bin_count) * width)
        result = np.full(bin_count, np.nan)
        if len(values):
            bins = indices // width - first_bin
            (starts,) = np.nonzero(np.diff(bins, prepend=-1))
            reduced = _UFUNCS[reduction].reduceat(values, starts)
            counts = np.diff(starts, append=len(values)) if reduction == "mean" else 1
            result[bins[starts]] = reduced / counts
        step_s = width / self._rate_hz
        return BinnedSeries((first_bin + 0.5) * step_s, step_s, result.round(4).tolist())

    def _read_samples(self, first_index: int, stop_index: int) -> tuple[IntArray, FloatArray]:
        """Return the indices and values of the finite samples in the range, in order."""
        size = self._block_size
        keys = sorted(key for key in self.blocks if first_index - size < key * size < stop_index)
        values = np.frombuffer(b"".join(self.blocks[key] for key in keys), np.float32)
        indices = (np.array(keys, np.int64)[:, None] * size + np.arange(size)).ravel()
        mask = np.isfinite(values) & (indices >= first_index) & (indices < stop_index)
        return indices[mask], values[mask].astype(np.float64)

    def _create_block(self, block_index: int) -> "array[float]":
        self.blocks[block_index] = array("f", [math.nan]) * self._block_size
        return self.blocks[block_index]
