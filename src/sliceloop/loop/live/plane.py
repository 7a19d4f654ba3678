"""One user plane of a live run: its CPU loop, its safety and its running totals."""

import logging
import math
import os
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from sliceloop.core.arrays import ratio
from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuController, CpuObservation, CpuSpec
from sliceloop.cpu.load import load_cpu_controller
from sliceloop.loop.cpu import CpuTally
from sliceloop.loop.cpu_log import CpuLog
from sliceloop.loop.live.base import UserPlane
from sliceloop.loop.live.events import HeldFile
from sliceloop.loop.live.guard import Guard
from sliceloop.loop.live.journal import UNRECORDED
from sliceloop.loop.live.worker import ControllerPart
from sliceloop.loop.runner import run_loop

log = logging.getLogger(__name__)

_DOING = {
    "observing": "would ask for {:.0f}",
    "watching": "watching before it cuts to {:.0f}",
    "controlling": "asking for {:.0f}",
    "yielded": "only observing, since someone else set that limit",
    "lost": "a signal is lost, or a write failed",
}


def cpu_guard(plane: UserPlane, control: bool) -> Guard:
    load = partial(load_cpu_controller, spec=CpuSpec())
    return Guard(control, cpu=ControllerPart(plane.controller, load, _checked_limit))


class LivePlane:
    """The loop of a plant that is open. Its safe state is the top of the plant's range.

    Attributes:
        latest: The last period, and its command.
        heard_at: When that period came, in Unix seconds.
    """

    def __init__(self, plane: UserPlane, guard: Guard) -> None:
        self.plant, self.guard, self._plane, spec = plane.plant, guard, plane, plane.plant.spec
        self.name = guard.name = plane.name or plane.plant.name
        self._controller = plane.make(guard.specs["cpu"], spec)
        self._safe = CpuCommand(spec.high), f"{spec.high:g} millicores"
        self.tally, self._file, self._own_millicores = CpuTally(spec), HeldFile(), 0.0
        self._log, self._unrecorded = CpuLog(self._file, spec), 0
        self.latest: tuple[CpuObservation, CpuCommand] | None = None
        self.heard_at = math.nan

    def run(self, path: Path) -> None:
        """Serve the plant until it ends, with a row in ``path`` for each period."""
        self._file.path = path
        self._file.flush()
        began, used = time.monotonic(), _cpu_seconds()
        try:
            run_loop(self.plant, self, self.tally, self._note, *self._plane.watchers)
        finally:
            self._own_millicores = 1000 * ratio(_cpu_seconds() - used, time.monotonic() - began)

    def decide(self, observation: CpuObservation, now: float, /) -> CpuCommand:
        decide = partial(self._controller.decide, observation, now)
        return self.guard.decide(decide, self._plane.period_s, self._safe)

    @property
    def counts(self) -> Counter[str]:
        # Copying a dict is atomic, and the loop's own thread may be adding a key.
        counts = Counter(dict(self.plant.counts) | dict(self.guard.counts))
        return counts + Counter({UNRECORDED: self._unrecorded})

    def describe(self) -> str:
        """The last period, and what the loop is doing about it, in one line."""
        if self.latest is None:
            return "measuring"
        (obs, sent), state = self.latest, self.plant.state
        used = f"{obs.usage:.0f} millicores used" if obs.usage >= 0 else "usage unknown"
        limit = f"a limit of {obs.limit:.0f}" if obs.limit < math.inf else "no limit"
        doing = _DOING[state].format(self.plant.spec.snap(sent.millicores))
        if state == "controlling" and sent.fast and obs.has_fast_path:
            doing += f" or more; fast raises so far: {self.counts['fast raises']}"
        elif state == "controlling" and obs.lag_s >= 0.1:
            doing += f", which takes {obs.lag_s:.1f} s"
        return f"{used}, under {limit}; {doing}"

    def summary(self) -> dict[str, Any]:
        """``controller_millicores`` is the loop's own thread, and any ``systemctl`` that it ran."""
        return {
            "target": self.plant.name,
            **vars(self.tally.result()),
            **self.plant.spec.model_dump(include={"low", "high"}),
            "state": self.plant.state,
            "controller_millicores": self._own_millicores,
            "counts": dict(self.counts),
            "controller_error": self.guard.fault or None,
        }

    def _note(self, observation: CpuObservation, command: CpuCommand) -> None:
        self.latest, self.heard_at = (observation, command), time.time()
        self._log(observation, command)
        self._unrecorded = self._unrecorded + 1 if self._file.tell() else 0
        if self._unrecorded == 1:
            message = "%s: cannot be written; the loop goes on, and its rows wait in memory"
            log.error(message, self._file.path, extra={"event": "unrecorded"})


def _checked_limit(
    controller: CpuController, observation: CpuObservation, now: float
) -> CpuCommand:
    command = controller.decide(observation, now)
    if not command.millicores >= 0:
        raise UserError(f"decide returned {command.millicores:g}; return millicores, from 0 up")
    return command


def _cpu_seconds() -> float:
    times = os.times()
    return time.thread_time() + times.children_user + times.children_system
