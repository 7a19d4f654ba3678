"""Array aliases, and the decorators that compile a function."""

import math
from collections.abc import Callable
from functools import cache, wraps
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

_KERNEL = {"_nrt": False}
#: What compiled code may call and Numba has yet to hear of: its name, its body and its options.
_undeclared: list[tuple[Any, Any, dict[str, Any]]] = []


def ratio(part: float, whole: float) -> float:
    """NaN where there is no whole to be a part of."""
    return float(part / whole) if whole else math.nan


def jit(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile on first call and cache on disk. Numba is not imported until then."""
    return _compiled(function)


def kernel(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """``jit`` for inner loops that make no array, with no reference counting.

    Counting references to the arrays passed between small functions costs more than their work.
    """
    return _compiled(function, **_KERNEL)


def inner(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A ``kernel`` that is inlined into its compiled callers. From Python it stays plain."""
    _undeclared.append((function, function, _KERNEL | {"forceinline": True}))
    return function


@cache
def pinned(function: Any) -> Callable[..., None]:
    """A kernel for the types of its first arguments alone, which later ones must have too.

    Numba takes longer to work out the types of a link's arrays than to simulate an idle period.
    """
    compiled: list[Callable[..., None]] = []

    def call(*arguments: Any) -> None:
        if not compiled:
            from sliceloop.core.compiler import specialised

            compiled.append(specialised(function.dispatcher(), arguments))
        compiled[0](*arguments)

    return call


def _compiled(function: Callable[_P, _R], **options: Any) -> Callable[_P, _R]:
    @cache
    def dispatcher() -> Callable[_P, _R]:
        from sliceloop.core.compiler import dispatcher_of

        return cast("Callable[_P, _R]", dispatcher_of(function, options, _undeclared))

    @wraps(function)
    def call(*arguments: _P.args, **named: _P.kwargs) -> _R:
        return dispatcher()(*arguments, **named)

    vars(call)["dispatcher"] = dispatcher
    _undeclared.append((call, function, options))
    return call
