"""A live run: a controller and a folder for each cell."""

import gc
import logging
import math
import re
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sliceloop.files.output import files_among
from sliceloop.loop.folder import Run
from sliceloop.loop.live.base import LiveConfig, LivePlant, PlantSource, Pollable
from sliceloop.loop.live.events import logging_events
from sliceloop.system.signals import Stop, stopping_on_signals

if TYPE_CHECKING:
    from sliceloop.core.radio import Watcher
    from sliceloop.loop.live.cell import Adapt, LiveCell

log = logging.getLogger(__name__)

_TICK_S = 0.025
_YIELD_S = 0.1
_SWITCH_S, _SLOW_SWITCH_S = 0.0002, 0.005
_FEW_THREADS = 4


@dataclass(frozen=True)
class Stack:
    """The base stations of a run.

    Attributes:
        kind: Such as ``xapp scope``.
        plants: One plant records straight into the run folder. Several, or those of a source,
            each get a folder inside it.
        settings: How they were configured, for the run's manifest.
    """

    kind: str
    plants: Sequence[LivePlant] | PlantSource
    settings: Mapping[str, Any] = field(default_factory=dict)


#: Entered once the run folder exists. What it yields, if anything, is called at every tick.
Monitor = Callable[["LiveRun"], AbstractContextManager[Callable[[], object] | None]]


class LiveRun:
    """Runs a controller against base stations until ``stop()``, a signal or the time limit.

    Args:
        adapt: Wraps the policy of each fresh controller.

    Attributes:
        stop: Call it from any thread.
        cells: Those that have started so far.
    """

    def __init__(
        self,
        stack: Stack,
        config: LiveConfig,
        out: Path,
        force: bool = False,
        adapt: "Adapt | None" = None,
    ) -> None:
        self.stack, self.config, self.out, self._force = stack, config, out, force
        self._adapt, self.stop = adapt, Stop()
        self.cells: list[LiveCell] = []
        self._threads: list[threading.Thread] = []
        self._idle = threading.Event()
        self._errors: list[BaseException] = []
        self._watchers: Sequence[Watcher] = ()
        self._source = stack.plants if isinstance(stack.plants, PlantSource) else None
        self._given = () if isinstance(stack.plants, PlantSource) else stack.plants

    def run(
        self, watchers: "Sequence[Watcher]" = (), monitors: Sequence[Monitor] = ()
    ) -> dict[str, Any]:
        """Return the summary. ``watchers`` run on a cell's thread, after each of its commands."""
        self._watchers = watchers
        with ExitStack() as held:
            held.enter_context(stopping_on_signals(self.stop))
            events = held.enter_context(logging_events())
            # Peers may dial only once, so sockets open before anything slow is even imported.
            held.enter_context(self._source or nullcontext())
            exits = [held.enter_context(ExitStack()) for _ in self._given]
            for plant, exit_stack in zip(self._given, exits, strict=True):
                exit_stack.enter_context(plant)
            folder = self._prepare(held)
            events.start(self.out)
            ticks = [held.enter_context(monitor(self)) for monitor in monitors]
            if not self.config.control:
                log.info("observing only; --control sends the commands", extra={"event": "start"})
            cells = [self._add(plant) for plant in self._given]
            self._spawn(self._serve, dict(zip(cells, map(ExitStack.pop_all, exits), strict=True)))
            try:
                self._supervise([tick for tick in ticks if tick])
            finally:
                self.stop()
                self._supervise([])
                summary = self._finish(folder)
        if self._errors:
            raise self._errors[0]
        return summary

    def _prepare(self, held: ExitStack) -> Run:
        from sliceloop.loop.live.controllers import warm_up

        config = self.config
        warm_up(config, self._given[0].cell if self._given else None)
        if config.metrics:
            from sliceloop.loop.live.metrics import serving_metrics

            held.enter_context(serving_metrics(config.metrics, self.cells))
        gc.freeze()  # a full collection would walk all of Numba, and hold a decision up
        held.callback(gc.unfreeze)
        held.callback(sys.setswitchinterval, sys.getswitchinterval())
        models = files_among([config.policy, config.classifier])
        settings = {**config.model_dump(mode="json"), "plant": self.stack.settings}
        return Run.create(self.out, self.stack.kind, settings, models, self._force)

    def _serve(self, exits: "Mapping[LiveCell, ExitStack]") -> None:
        """Share a thread where possible. Draining and restoring wait, so for those none does."""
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
            for cell, exit_stack in exits.items():
                self._spawn(self._drive, cell, exit_stack)
        for plant in self._source.plants() if self._source else ():
            cell, exit_stack = self._add(plant), ExitStack()
            exit_stack.enter_context(plant)
            self._spawn(self._drive, cell, exit_stack)

    def _add(self, plant: LivePlant) -> "LiveCell":
        from sliceloop.loop.live.cell import LiveCell

        name = re.sub(r"[^\w.-]+", "-", plant.name)[-100:].strip("-.") or "cell"
        while any(cell.name == name for cell in self.cells):
            name += f"-{len(self.cells)}"
        folder = self.out if len(self._given) == 1 else self.out / name
        cell = LiveCell(plant, name, self.config, folder, self._adapt)
        self.cells.append(cell)
        return cell

    def _drive(self, cell: "LiveCell", exit_stack: ExitStack) -> None:
        with exit_stack:
            cell.run(self._watchers)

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
        while any(thread.is_alive() for thread in self._threads):
            # By default, recording or drawing could keep a cell waiting for 5 ms at a time.
            # Among many threads, though, quick switches would leave no time for work.
            few = len(self._threads) <= _FEW_THREADS
            sys.setswitchinterval(_SWITCH_S if few else _SLOW_SWITCH_S)
            time.sleep(_TICK_S)
            if time.monotonic() >= end:
                self.stop()
            if self.stop.asked and self._source:
                self._source.stop()
            for cell in self.cells:
                if self.stop.asked:
                    cell.plant.stop()
                if cell.journal.due:
                    self._idle.wait(_YIELD_S)
                    cell.record()
            for tick in ticks:
                tick()

    def _finish(self, folder: Run) -> dict[str, Any]:
        for cell in self.cells:
            cell.record()
        cells = {cell.name: cell.summary() for cell in self.cells}
        summary = self.config.model_dump(include={"policy", "classifier", "control"})
        summary |= cells[self.cells[0].name] if len(self._given) == 1 else {"cells": cells}
        try:
            folder.write_summary(summary)
        except OSError as error:
            log.error("%s: %s; the summary was not saved", self.out, error.strerror)
        return summary
