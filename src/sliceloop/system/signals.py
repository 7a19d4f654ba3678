"""How a caller follows a long job, and how it or Ctrl-C stops one in good order."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Called with the work done so far, and all the work.
Progress = Callable[[float, float], None]

_ECHO_S = 1.0  # wrappers such as `timeout` pass one Ctrl-C on twice


def no_progress(done: float, total: float) -> None:
    """Report nothing."""


class Stop:
    """A request to stop. It takes no lock, so a signal handler or any thread may make it."""

    def __init__(self) -> None:
        self.asked = False

    def __call__(self) -> None:
        self.asked = True


@contextmanager
def stopping_on_signals(stop: Stop) -> Iterator[None]:
    """Ask ``stop`` at the first signal. A later Ctrl-C interrupts as usual."""
    first = math.inf

    def handle(number: int, _: object) -> None:
        nonlocal first
        first = min(first, time.monotonic())
        if number == signal.SIGINT and time.monotonic() > first + _ECHO_S:
            raise KeyboardInterrupt
        stop()

    caught = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and under nohup it stays ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        caught.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        caught = []
    before = {number: signal.signal(number, handle) for number in caught}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
