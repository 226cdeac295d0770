"""Decorators that compile kernels with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """Compile with Numba, cached on disk and with IEEE semantics for NaN and infinity.

    A kernel may call only kernels of its own file, because edits elsewhere do not invalidate the
    cache.
    """
    return _compile_kernel(function, {"contract"})


def reducing_kernel(function: _Function) -> _Function:
    """Compile a `kernel` whose sums may be reordered, so that they vectorise."""
    return _compile_kernel(function, {"contract", "reassoc"})


def nogil_kernel(function: _Function) -> _Function:
    """Compile a `kernel` that releases the GIL. For a short one, that costs more than it saves."""
    return _compile_kernel(function, {"contract"}, nogil=True)


def inner_kernel(function: _Function) -> _Function:
    """Compile a function that only kernels call. Without a Python wrapper, it compiles faster."""
    options = _OPTIONS | {"fastmath": {"contract"}, "no_cpython_wrapper": True}
    return cast(_Function, numba.njit(**options)(function))


def leaf_kernel(function: _Function) -> _Function:
    """Compile an `inner_kernel` that creates no array, without reference counting."""
    options = _OPTIONS | {"fastmath": {"contract"}, "no_cpython_wrapper": True, "_nrt": False}
    return cast(_Function, numba.njit(**options)(function))


def jitable(function: _Function) -> _Function:
    """Make a NumPy function also callable, on scalars, from kernels of the same file."""
    return cast(_Function, register_jitable(function))


def _compile_kernel(function: _Function, fastmath: set[str], *, nogil: bool = False) -> _Function:
    options = _OPTIONS | {"nogil": nogil, "fastmath": fastmath}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no cache directory is writable, as for a service with no home
        return cast(_Function, numba.njit(**options)(function))
