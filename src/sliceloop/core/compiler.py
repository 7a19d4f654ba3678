"""All that touches Numba, which takes longer to import than many commands take to run."""

# mypy: allow-untyped-calls

import logging
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted, overload

_LONGEST_COMPILE_S = 60


def dispatcher_of(
    function: Any, options: dict[str, Any], callees: list[tuple[Any, Any, dict[str, Any]]]
) -> Any:
    """``function`` as Python calls it. ``callees`` is emptied, as each is declared only once."""
    with global_compiler_lock:
        while callees:
            _declare(*callees.pop())
    options = options | {"no_cfunc_wrapper": True, "nogil": True}
    return numba.njit(cache=can_cache(), error_model="numpy", **options)(function)


def specialised(dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
    """The machine code for these arguments' types, which checks them no more."""
    if not is_jitted(dispatcher):  # NUMBA_DISABLE_JIT is set
        return dispatcher
    with ExitStack() as held:
        # Processes that start together take turns, so that one compiles and the others load.
        with suppress(OSError):  # which a timeout is too
            if folder := dispatcher.stats.cache_path:
                lock = FileLock(f"{folder}/{dispatcher.py_func.__name__}.lock", _LONGEST_COMPILE_S)
                held.enter_context(lock)
        return dispatcher.compile(tuple(map(numba.typeof, arguments)))


def awaits_saving(kernel: Any) -> bool:
    """Whether a kernel's code will be saved on disk, and has not been yet."""
    dispatcher = kernel.dispatcher()
    folder = dispatcher.stats.cache_path if is_jitted(dispatcher) else None
    return folder is not None and not any(Path(folder).glob(f"*.{kernel.__name__}*.nbi"))


def _declare(name: Any, body: Any, options: dict[str, Any]) -> None:
    """Callees are saved too, so a new pairing of radio, TCP and user plane only links them."""
    chosen: Any = options | {"error_model": "numpy", "cache": can_cache()}
    # Numba files code under its function's name, and Python cannot call what is compiled here.
    callee = FunctionType(body.__code__, body.__globals__, argdefs=body.__defaults__)
    callee.__qualname__ = f"{body.__qualname__}.callee"
    overload(name, jit_options=chosen, strict=False)(lambda *_, **__: callee)


@cache
def can_cache() -> bool:
    """Whether Numba can keep compiled code: in its own folder, beside ours, or in the home."""
    try:
        numba.njit(cache=True)(specialised)
    except RuntimeError:
        logging.getLogger(__name__).warning(
            "compiled code cannot be saved, so every start is slow; set NUMBA_CACHE_DIR to a "
            "folder that you can write"
        )
        return False
    return True
