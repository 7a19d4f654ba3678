"""Array aliases, and Numba's decorator with types kept."""

import logging
import math
from collections.abc import Callable
from functools import cache
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Array = NDArray[Any]

#: One element of a structured array, which a compiled function changes in place.
Record = Any

_P = ParamSpec("_P")
_R = TypeVar("_R")


def ratio(part: float, whole: float) -> float:
    """NaN where there is no whole to be a part of."""
    return float(part / whole) if whole else math.nan


def jit(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile on first call and cache on disk. ``function.py_func`` is the plain Python."""
    return _compiled(function)


def kernel(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """``jit`` for inner loops that make no array: inlined, and with no reference counting.

    Counting references to the arrays passed between small functions costs more than their work.
    """
    return _compiled(function, _nrt=False, forceinline=True)


def inner(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A ``kernel`` that is compiled only into its compiled callers, which takes half as long."""
    from numba import extending

    extending.register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function)
    return function


def _compiled(function: Callable[_P, _R], **options: Any) -> Callable[_P, _R]:
    import numba

    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Callable[_P, _R], numba.njit(cache=can_cache(), **options)(function))


@cache
def can_cache() -> bool:
    """Whether Numba can keep compiled code: in its own folder, beside ours, or in the home."""
    import numba

    try:
        numba.njit(cache=True)(ratio)
    except RuntimeError:
        logging.getLogger(__name__).warning(
            "compiled code cannot be saved, so every start is slow; set NUMBA_CACHE_DIR to a "
            "folder that you can write"
        )
        return False
    return True
