"""Read numeric arrays from a pickle without executing code from it."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError


class ArrayPlaceholder:
    """Stores a NumPy object's constructor arguments and state, without interpreting them.

    NumPy's constructors do not validate their input, and can read a file's bytes as pointers.
    """

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


_ALLOWED = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    *(
        (f"numpy.{core}.multiarray", name)
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    ),
}


class _Unpickler(pickle._Unpickler):
    """The Python implementation: the C one allocates memory for a corrupt memo index."""

    dispatch = pickle._Unpickler.dispatch.copy()
    del dispatch[pickle.BYTEARRAY8[0]]  # allocates the stated length before reading

    def find_class(self, module: str, name: str) -> type[ArrayPlaceholder]:
        if (module, name) not in _ALLOWED:
            global_name = f"{module}.{name}"
            raise pickle.UnpicklingError(
                f"it references {global_name!r}, and only arrays are allowed"
            )
        return ArrayPlaceholder


def load_pickle(path: Path) -> Any:
    """Return built-in containers, with an `ArrayPlaceholder` for each array."""
    with path.open("rb") as file:
        try:
            # Python 2 wrote an array's bytes as a string, which Latin-1 keeps intact.
            return _Unpickler(file, encoding="latin-1").load()
        except Exception as error:  # a damaged pickle can raise many exception types
            raise InputError(f"{path} is refused as a pickle: {error}") from error


def decode_array(array: Any, column: int = 0, column_count: int = 1) -> FloatArray:
    """Return one column, with shape (row_count,), of an `ArrayPlaceholder`.

    Raises ValueError unless the array is numeric and has `column_count` columns.
    """
    try:
        _, shape, dtype_placeholder, is_fortran, raw = array.state
        dtype = np.dtype(dtype_placeholder.state[1] + dtype_placeholder.args[0])
        values = np.frombuffer(raw.encode("latin-1") if isinstance(raw, str) else raw, dtype)
        if dtype.kind in "fiu" and len(values) == shape[0] * column_count > 0:
            rows = values.reshape((-1, column_count), order="F" if is_fortran else "C")
            return rows[:, column].astype(np.float64)
    except (AttributeError, LookupError, SyntaxError, TypeError, ValueError):
        pass
    expected = "one column" if column_count == 1 else f"{column_count} columns"
    raise ValueError(f"an array is not {expected} of numbers")
