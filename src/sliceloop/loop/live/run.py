"""A live run: a guarded loop for each cell and each user plane, and their folder."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sliceloop.loop.folder import Run
from sliceloop.loop.live.base import (
    LiveConfig,
    LivePlant,
    PlantSource,
    Pollable,
    Promises,
    UserPlane,
)
from sliceloop.loop.live.events import EVENTS, logging_events
from sliceloop.loop.live.guard import Guard
from sliceloop.loop.live.status import reporting_status
from sliceloop.system.plugins import files_of
from sliceloop.system.signals import Stop, stopping_on_signals

if TYPE_CHECKING:
    from sliceloop.core.radio import Watcher
    from sliceloop.loop.live.cell import LiveCell
    from sliceloop.loop.live.plane import LivePlane

log = logging.getLogger(__name__)

_TICK_S = 0.025
_PLANES_TICK_S = 0.2  # User planes record themselves, and each waking costs CPU.
_YIELD_S = 0.1


@dataclass(frozen=True)
class Stack:
    """The base stations and user planes of a run.

    Attributes:
        kind: Such as ``xapp scope``.
        plants: One plant records straight into the run folder. Several, or those of a source,
            each get a folder inside it.
        settings: How they were configured, for the run's manifest.
        scenario: The scenario that describes the whole run, which is then its manifest.
        inputs: Files that the run reads, besides those of its policy and classifier.
    """

    kind: str
    plants: Sequence[LivePlant] | PlantSource
    settings: Mapping[str, Any] = field(default_factory=dict)
    planes: Sequence[UserPlane] = ()
    scenario: Mapping[str, Any] | None = None
    inputs: Sequence[Path] = ()


#: Entered once the run folder exists. What it yields, if anything, is called at every tick.
Monitor = Callable[["LiveRun"], AbstractContextManager[Callable[[], object] | None]]


class LiveRun:
    """Runs controllers on live systems until ``stop()``, a signal or the time limit.

    Args:
        out: The run folder, or None for a temporary one.

    Attributes:
        stop: Call it from any thread.
        promises: The SLAs that have changed since it started, which every cell takes up.
        cells: Those that have started so far.
        folder: The run, once it has started.
        summary: Its summary, once it has ended.
    """

    folder: Run
    summary: dict[str, Any]

    def __init__(
        self, stack: Stack, config: LiveConfig, out: Path | str | None, force: bool = False
    ) -> None:
        self.stack, self.config, self._out, self._force = stack, config, out, force
        self.stop, self.promises, self._ended = Stop(), Promises(), "stopped"
        self.cells: list[LiveCell] = []
        self.planes: list[LivePlane] = []
        self._threads: list[threading.Thread] = []
        self._idle = threading.Event()
        self._errors: list[BaseException] = []
        self._watchers: Sequence[Watcher] = ()
        self._guards: list[Guard] = []
        self._silences: dict[LiveCell, float] = {}
        self._source = stack.plants if isinstance(stack.plants, PlantSource) else None
        self._given = () if isinstance(stack.plants, PlantSource) else stack.plants

    def run(
        self, watchers: "Sequence[Watcher]" = (), monitors: Sequence[Monitor] = ()
    ) -> dict[str, Any]:
        """Return the summary, whose ``failures`` name each loop that never made a decision.

        Args:
            watchers: These run on a cell's thread, after each of its commands.
        """
        self._watchers, config, stack = watchers, self.config, self.stack
        inputs = [*stack.inputs, *files_of(config.policy), *files_of(config.classifier)]
        manifest = stack.scenario or {**config.model_dump(mode="json"), "plant": stack.settings}
        with ExitStack() as held:
            held.enter_context(stopping_on_signals(self.stop))
            events = held.enter_context(logging_events())
            # Peers may dial only once, so sockets open before anything slow is even imported.
            held.enter_context(self._source or nullcontext())
            exits = [_entered(held, plant) for plant in self._given]
            plane_exits = self._prepare(held)
            self.folder = Run.create(self._out, stack.kind, manifest, inputs, self._force)
            held.enter_context(self.folder)
            events.path = self.folder.file(EVENTS)
            events.flush()
            ticks = [held.enter_context(monitor(self)) for monitor in monitors]
            status = held.enter_context(reporting_status(self))
            if not config.control:
                log.info("observing only; --control sends the commands", extra={"event": "start"})
            try:
                self._start(exits, plane_exits)
                self._supervise([*filter(None, ticks), status])
                self._ended = self._ended if self.stop.asked else "time"
            finally:
                self.stop()
                try:
                    self._supervise([status])
                finally:
                    self._finish()
            if not any(loop.latest for loop in self.loops) and self.folder.withdraw():
                events.path = None
                log.warning("%s: nothing was recorded, so its earlier run stays", self.folder.path)
            if self._errors:
                raise self._errors[0]
        return self.summary

    @property
    def loops(self) -> "list[LiveCell | LivePlane]":
        return [*self.cells, *self.planes]

    @property
    def threads(self) -> int:
        """How many threads are serving its loops."""
        return sum(thread.is_alive() for thread in self._threads)

    def _prepare(self, held: ExitStack) -> list[ExitStack]:
        """Refuse all that cannot work, and open the user planes last, as that may set a limit."""
        from sliceloop.loop.live.controllers import radio_guard, warm_up
        from sliceloop.loop.live.plane import LivePlane, cpu_guard

        config, planes = self.config, self.stack.planes
        cells = 1 if self._source else len(self._given)
        self._guards = [held.enter_context(radio_guard(config)) for _ in range(cells)]
        cpu_guards = [held.enter_context(cpu_guard(plane, config.control)) for plane in planes]
        for cell in [None] if self._source else dict.fromkeys(one.cell for one in self._given):
            warm_up(config, cell)
        for plane, guard in zip(planes, cpu_guards, strict=True):
            plane.make(guard.specs["cpu"], plane.plant.spec)  # the first is slow, and may refuse
        for guard in (*self._guards, *cpu_guards):
            guard.check(self.stop)
        if config.metrics:
            from sliceloop.loop.live.metrics import serving_metrics

            held.enter_context(serving_metrics(config.metrics, self.cells, self.planes))
        exits = [_entered(held, plane.plant) for plane in planes]
        self.planes += map(LivePlane, planes, cpu_guards)
        return exits

    def _start(self, exits: Sequence[ExitStack], plane_exits: Sequence[ExitStack]) -> None:
        """Hand each open plant over to the thread that serves it and then restores it."""
        guards = zip(self._given, self._guards, strict=False)
        cells = [self._add(plant, guard) for plant, guard in guards]
        self._spawn(self._serve, dict(zip(cells, map(ExitStack.pop_all, exits), strict=True)))
        for plane, loop, opened in zip(self.stack.planes, self.planes, plane_exits, strict=True):
            path = self.folder.file(f"cpu-{plane.name}.csv" if plane.name else "cpu.csv")
            self._spawn(self._size, loop, path, opened.pop_all())

    def _serve(self, exits: "Mapping[LiveCell, ExitStack]") -> None:
        """Cells share a thread if they can. At the end each gets its own, as restoring blocks."""
        from sliceloop.loop.live.controllers import radio_guard
        from sliceloop.loop.live.multiplex import multiplex

        shared = {
            cell: cell.plant
            for cell in exits
            if isinstance(cell.plant, Pollable) and cell.plant.descriptor is not None
        }
        try:
            if shared and len(shared) == len(exits) and not self.config.has_plugin:
                multiplex(shared, self._watchers, self.stop, self._idle)
        finally:
            self._idle.set()
            for cell, opened in exits.items():
                self._spawn(self._drive, cell, opened)
        for plant in self._source.plants() if self._source else ():
            with ExitStack() as opened:
                guard = self._guards[0]
                if self.cells:
                    guard = opened.enter_context(radio_guard(self.config))
                cell = self._add(plant, guard)
                opened.enter_context(plant)
                self._spawn(self._drive, cell, opened.pop_all())

    def _add(self, plant: LivePlant, guard: Guard) -> "LiveCell":
        from sliceloop.loop.live.cell import LiveCell

        name = re.sub(r"[^\w.-]+", "-", plant.name)[-100:].strip("-.") or "cell"
        while any(cell.name == name for cell in self.cells):
            name += f"-{len(self.cells)}"
        folder = self.folder.file("." if len(self._given) == 1 else name)
        self.cells.append(cell := LiveCell(plant, name, self.config, guard, folder, self.promises))
        return cell

    def _drive(self, cell: "LiveCell", opened: ExitStack) -> None:
        with opened:
            cell.run(self._watchers)

    def _size(self, plane: "LivePlane", path: Path, opened: ExitStack) -> None:
        """A user plane may go away, as a pod does, and that must not end the other loops."""
        try:
            with opened:
                plane.run(path)
        except Exception as error:
            self._errors.append(error)
            if len(self.planes) > 1 or self.stack.plants:
                log.error("%s; the other loops go on", error, extra={"event": "ended"})

    def _spawn(self, work: Callable[..., None], *arguments: object) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                self._errors.append(error)
                self.stop()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _supervise(self, ticks: Sequence[Callable[[], object]]) -> None:
        """Record, and pass on a request to stop, until every thread has ended."""
        end = time.monotonic() + (self.config.seconds or math.inf)
        while self.threads:
            time.sleep(_TICK_S if self.stack.plants else _PLANES_TICK_S)
            if time.monotonic() >= end and not self.stop.asked:
                self._ended = "time"
                self.stop()
            if self.stop.asked:
                # Restoring can take seconds, and those are no outage.
                self._silences = self._silences or {cell: cell.silent_s for cell in self.cells}
                if self._source:
                    self._source.stop()
                for loop in self.loops:
                    loop.plant.stop()
            for cell in self.cells:
                if cell.journal.due:
                    self._idle.wait(_YIELD_S)
                    cell.record()
            for tick in ticks:
                tick()

    def _finish(self) -> None:
        from sliceloop.loop.verdicts import all_met

        ended = "error" if self._errors else self._ended
        summary = self.summary = {"control": self.config.control, "ended": ended}
        if self.stack.plants:
            for cell in self.cells:
                cell.record()
                cell.watch.skip(self._silences.get(cell, 0))
            cells = {cell.name: cell.summary() for cell in self.cells}
            summary |= self.config.model_dump(include={"policy", "classifier"})
            summary |= next(iter(cells.values()), {}) if len(self._given) == 1 else {"cells": cells}
            if verdicts := [one["met"] for one in cells.values() if "met" in one]:
                summary |= {"met": all_met(verdicts), "tolerance": self.promises.tolerance}
            summary |= {"sla_changes": self.promises.changes} if self.promises.changes else {}
        pairs = zip(self.stack.planes, self.planes, strict=True)
        planes = {plane.name: loop.summary() for plane, loop in pairs}
        summary |= planes.pop("", {})
        if planes:
            total = sum(plane["mean_millicores"] for plane in planes.values())
            summary |= {"user_planes": planes, "mean_millicores": total}
        summary["failures"] = self._failures()
        try:
            self.folder.write_summary(summary)
            for plane in self.stack.planes:
                plane.save(self.folder)
        except OSError as error:
            log.error("%s: %s; the results were not saved", self.folder.path, error.strerror)

    def _failures(self) -> list[str]:
        if self._errors:  # these are raised, and explain the rest
            return list(map(str, self._errors))
        failures = [loop.guard.failure for loop in self.loops if loop.guard.failure]
        # A run that is over before KPIs would be stale has not shown that none come.
        if (self.config.seconds or math.inf) >= self.config.stale_s:
            failures += [
                f"{loop.name}: no report arrived" for loop in self.loops if not loop.latest
            ]
            failures += ["no base station connected"] if self._source and not self.cells else []
        for failure in failures:
            log.error("%s", failure, extra={"event": "failed"})
        return failures


def _entered(held: ExitStack, plant: AbstractContextManager[object]) -> ExitStack:
    """Open a plant. It is left with ``held``, unless what this returns is handed on first."""
    opened = held.enter_context(ExitStack())
    opened.enter_context(plant)
    return opened
