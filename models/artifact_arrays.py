"""The arrays of an artifact, validated as they are read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eccrine.core.arrays import FloatArray


def as_array(content: bytes) -> Any:
    """Wrap `content` in a uint8 array, which an archive can store without pickling."""
    return np.frombuffer(content, np.uint8)


class ArtifactArrays:
    """The named arrays of an open archive."""

    def __init__(self, archive: Mapping[str, Any]) -> None:
        self._archive = archive

    def get_size(self, name: str) -> int:
        """Return the element count of the array `name`."""
        return int(self._archive[name].size)

    def read_bytes(self, name: str) -> bytes:
        """Return the content that `as_array` wrapped."""
        return bytes(self._archive[name].tobytes())

    def read_floats(self, name: str, *shape: int, positive: bool = False) -> FloatArray:
        """Return the array `name`. Raises ValueError unless it is finite and has `shape`."""
        values = np.asarray(self._archive[name], np.float64)
        if values.shape != shape or not np.isfinite(values).all():
            raise ValueError(f"{name} must be finite and of shape {shape}, got {values.shape}")
        if positive and (values <= 0).any():
            raise ValueError(f"{name} must be positive")
        return values
