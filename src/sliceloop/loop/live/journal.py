"""Writes a live cell's record away from its control thread."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from queue import Queue
from typing import NamedTuple

from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import Slice
from sliceloop.files.output import write_json
from sliceloop.kpi.write import append_logs
from sliceloop.loop.layout import CELL, PERIODS
from sliceloop.loop.live.events import cut_to_whole_lines
from sliceloop.loop.recorder import Recorder

log = logging.getLogger(__name__)

UNRECORDED = "unrecorded rows"

# Just past a whole number of periods, so writing falls between reports and not on top of one.
_HOLD_S = 0.55
_MOST_PERIODS = 512


class Entry(NamedTuple):
    """One period. Rows that came too late to decide on have no ``command``."""

    observation: Observation
    command: Command | None
    decision_s: float
    queued_at: float


class Journal:
    """A bounded queue in front of a ``Recorder``: a slow disk holds the cell up only once full."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._queue: Queue[Entry] = Queue(_MOST_PERIODS)
        self._failing, self._slices = False, tuple[Slice, ...]()
        self.counts: Counter[str] = Counter()

    def put(self, observation: Observation, command: Command | None, decision_s: float) -> None:
        self._queue.put(Entry(observation, command, decision_s, time.monotonic()))

    @property
    def due(self) -> bool:
        waiting = self._queue.qsize()
        if not waiting:
            return False
        age = time.monotonic() - self._queue.queue[0].queued_at
        return bool(age >= _HOLD_S) or waiting >= _MOST_PERIODS // 2

    def write(self, judge: Callable[[Observation], object]) -> list[Entry]:
        """Record all that is queued, and return it. What the disk refuses is counted.

        Args:
            judge: Sees each period that was decided, and gives its ``slas`` or None.
        """
        entries = [self._queue.get() for _ in range(self._queue.qsize())]
        if not entries:
            return entries
        states = [entry.command and judge(entry.observation) for entry in entries]
        try:
            self._append(entries, states)
        except OSError as error:
            self.counts[UNRECORDED] += sum(len(entry.observation.ues) for entry in entries)
            self._repair({ue for entry in entries for ue in entry.observation.ues.tolist()})
            if not self._failing:
                message = "%s: %s; the loop goes on, but rows are lost until it can be written"
                log.error(message, self._folder, error.strerror, extra={"event": "unrecorded"})
            self._failing = True
        else:
            if self._failing:
                log.info("%s: recording again", self._folder, extra={"event": "recording"})
            self._failing = False
        return entries

    def _append(self, entries: list[Entry], states: list[object]) -> None:
        cell = entries[-1].observation.cell
        if cell.slices != self._slices:  # at first, and when its SLAs change
            write_json(self._folder / CELL, cell.model_dump(mode="json"))
            self._slices = cell.slices
        with Recorder(self._folder) as recorder:
            for (observation, command, *_), slas in zip(entries, states, strict=True):
                if command is None:
                    recorder.flush()
                    append_logs(self._folder, observation.ues, observation.kpis)
                else:
                    recorder(observation, command, **{"slas": slas} if slas else {})

    def _repair(self, ues: set[int]) -> None:
        for name in (PERIODS, *(f"{ue}_metrics.csv" for ue in ues)):
            cut_to_whole_lines(self._folder / name)
