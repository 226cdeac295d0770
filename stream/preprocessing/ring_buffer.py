"""A preallocated ring buffer of the newest samples."""

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.models.jit import kernel


class RingBuffer:
    """The newest `capacity` samples of `channel_count` channels, initially zero."""

    def __init__(self, capacity: int, channel_count: int = 1) -> None:
        self._values = np.zeros((channel_count, capacity))
        self._write_index = 0

    def extend(self, values: FloatArray) -> None:
        """Append `values`, of shape (sample_count, channel_count)."""
        self._write_index = _write_samples(self._values, self._write_index, values)

    def read(self) -> FloatArray:
        """Return a copy of shape (channel_count, capacity), oldest sample first."""
        return _unroll_buffer(self._values, self._write_index)


@kernel
def _write_samples(ring: FloatArray, write_index: int, values: FloatArray) -> int:
    for i in range(len(values)):
        for channel in range(len(ring)):
            ring[channel, write_index] = values[i, channel]
        write_index = write_index + 1 if write_index + 1 < ring.shape[1] else 0
    return write_index


@kernel
def _unroll_buffer(ring: FloatArray, oldest_index: int) -> FloatArray:
    unrolled, older_count = np.empty(ring.shape), ring.shape[1] - oldest_index
    for channel in range(len(ring)):
        _copy_values(ring[channel, oldest_index:], unrolled[channel])
        _copy_values(ring[channel, :oldest_index], unrolled[channel, older_count:])
    return unrolled


@kernel
def _copy_values(source: FloatArray, target: FloatArray) -> None:
    """Copy in a loop, because Numba takes seconds to compile a slice assignment."""
    for i in range(len(source)):
        target[i] = source[i]
