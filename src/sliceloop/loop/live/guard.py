"""Keeps a live system safe from its controller, in the radio loop and the CPU loop alike."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from sliceloop.loop.live.worker import ControllerPart, Worker, WorkerError, explain
from sliceloop.system.plugins import Spec, runs_own_code
from sliceloop.system.signals import Stop

log = logging.getLogger(__name__)

_Sent = TypeVar("_Sent")

CAUSES = STALE, RAISED, OVERRAN = "stale KPIs", "controller errors", "controller overruns"

_DEADLINE = 1  # periods
_FIRST_INIT_S = 2.0
_REPEAT_S = 30.0


class Guard:
    """Says, within a period, either what one loop's controller decided or that it could not.

    Each part that is a user's code runs in a process of its own, until the ``with`` block ends.

    Attributes:
        specs: What to build the controller from: each part as given, or a function that asks its
            process.
        trouble: Why the safe state is in use, if it is.
        remedy: What was done about it, in words that follow it.
        fault: How the controller last failed, if it ever has.
        counts: Fallbacks by cause.
    """

    def __init__(self, control: bool, **parts: ControllerPart) -> None:
        self._control, self._parts = control, parts
        self._workers: list[Worker] = []
        self._said: dict[str, float] = {}
        self._announced = self._decided = False
        self._due = 0.0
        self.name = self.trouble = self.remedy = self.fault = ""
        self.specs = {key: part.spec for key, part in parts.items()}
        self.counts: Counter[str] = Counter()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for key, part in self._parts.items():
                if runs_own_code(part.spec):
                    self._workers.append(worker := Worker(part))
                    stack.callback(worker.close)
                    self.specs[key] = self._asking(worker)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def check(self, stop: Stop) -> None:
        """Refuse a user's code that cannot be made. If that is slow, the loop starts without it."""
        for worker in self._workers:
            worker.check(_DEADLINE * _FIRST_INIT_S, stop)

    def renew(self) -> None:
        """Make the user's parts afresh before their next call."""
        for worker in self._workers:
            worker.renew()

    def decide(
        self, decide: Callable[[], _Sent], period_s: float, safe: tuple[_Sent, str]
    ) -> _Sent:
        """What ``decide`` gives, or else the safe command, which comes with its description."""
        self._due = time.monotonic() + _DEADLINE * period_s
        try:
            command = decide()
        except TimeoutError:
            cause, detail = OVERRAN, f"no decision within {1000 * period_s:g} ms"
        except WorkerError as error:
            cause, detail = RAISED, str(error)
        except Exception as error:
            cause, detail = RAISED, f"the controller {explain(error)}"
        else:
            if self._announced:
                message = "%s: the controller is back in charge"
                log.info(message, self.name, extra={"event": "resumed"})
            self.trouble, self._announced, self._decided = "", False, True
            return command
        self.fault = detail
        return self.fall_back(cause, detail, safe)

    def fall_back(self, cause: str, detail: str, safe: tuple[_Sent, str]) -> _Sent:
        """The safe command. A cause that keeps recurring is logged twice a minute."""
        (command, words), now = safe, time.monotonic()
        verb = "falling back" if self._control else "would fall back"
        self.trouble, self.remedy = detail, f"; {verb} to {words}" if words else ""
        self.counts[cause] += 1
        if cause == STALE or now >= self._said.get(cause, -math.inf) + _REPEAT_S:
            self._said[cause], self._announced = now, True
            log.warning("%s: %s%s", self.name, detail, self.remedy, extra={"event": "fallback"})
        return command

    @property
    def failure(self) -> str:
        """What went wrong, if the controller has been asked and has yet to decide anything."""
        if self._decided or not self.fault:
            return ""
        return f"{self.name}: the controller failed in every period ({self.fault})"

    def _asking(self, worker: Worker) -> Spec:
        # Loaders copy an object, but pass a function on as it is.
        def ask(observation: object, now: float) -> Any:
            return worker.ask(observation, now, max(self._due - time.monotonic(), 0))

        ask.__name__ = worker.name
        return ask
