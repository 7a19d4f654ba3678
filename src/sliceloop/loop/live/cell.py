"""One cell of a live run: its loop, its safety and its running totals."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command, Observation, Watcher
from sliceloop.core.slices import CLASSES, SLICES
from sliceloop.loop.live.base import LiveConfig, LivePlant
from sliceloop.loop.live.controllers import make_controller
from sliceloop.loop.live.guard import STALE, Decider, Guard
from sliceloop.loop.live.journal import Journal
from sliceloop.loop.runner import run_loop
from sliceloop.loop.tally import Tally
from sliceloop.prb.base import Policy

#: Upper edges of the histogram of decision times, in seconds: ten per decade from 10 µs.
DECISION_EDGES = np.array([float(f"{10 ** (step / 10):.2g}") for step in range(-50, 11)])

_POLL_S = 0.1

Adapt = Callable[[Policy], Policy]


class LiveCell:
    """Stands between the loop and a plant. One thread steps it, and another calls ``record``.

    Attributes:
        latest: The last period that was decided.
        decisions: Decision times, from a whole period to its command, by ``DECISION_EDGES``.
    """

    def __init__(
        self, plant: LivePlant, name: str, config: LiveConfig, folder: Path, adapt: Adapt | None
    ) -> None:
        self.plant, self.name, self.folder, self._config = plant, name, folder, config
        self._adapt = adapt
        self.guard = Guard(name, config, self._make_controller)
        self.journal, self.tally = Journal(folder), Tally(plant.cell)
        self.latest: tuple[Observation, Command] | None = None
        self.decisions = np.zeros(len(DECISION_EDGES) + 1, np.int64)
        self.decision_total_s, self.rows = 0.0, 0
        self._seen_at = self._decision_s = 0.0
        self._next: Observation | None = None
        self.stale_at = math.inf

    def run(self, watchers: Sequence[Watcher] = ()) -> None:
        """Serve the plant until it ends."""
        try:
            while self.step(_POLL_S, watchers):
                pass
        finally:
            self.guard.close()

    def step(self, seconds: float, watchers: Sequence[Watcher] = ()) -> bool:
        """Wait this long for a period, and act on it. False means that the plant has ended."""
        if not self.plant.wait(seconds):
            if time.monotonic() >= self.stale_at and self.latest:
                self._go_stale(self.latest[0].cell)
            return True
        seen, self._seen_at = self.plant.observe(), time.perf_counter()
        if seen and self.latest and seen.time <= self.latest[0].time:
            self.journal.put(seen, None, 0.0)
        else:
            self._next = seen
            run_loop(self, self.guard, self._note, *watchers)
        return seen is not None

    def observe(self) -> Observation | None:
        seen, self._next = self._next, None
        return seen

    def apply(self, command: Command, /) -> None:
        if self._config.control:
            self.plant.apply(command)
        self._decision_s = time.perf_counter() - self._seen_at

    def record(self) -> None:
        """Write out the periods that are waiting, and add them to the totals."""
        times = []
        for observation, command, decision_s, _ in self.journal.write():
            self.rows += len(observation.ues)
            if command is not None:
                self.tally(observation)
                times.append(decision_s)
        np.add.at(self.decisions, np.searchsorted(DECISION_EDGES, times), 1)
        self.decision_total_s += sum(times)

    @property
    def counts(self) -> Counter[str]:
        # Copying a dict is atomic, and the cell's own thread may be adding a key.
        parts = (self.plant.counts, self.guard.counts, self.journal.counts)
        return sum((Counter(dict(part)) for part in parts), Counter())

    def decision_ms(self, percentile: float) -> float:
        """The upper edge of the bin that holds this percentile."""
        passed = self.decisions.cumsum()
        index = np.searchsorted(passed[:-2], passed[-1] * percentile / 100)
        return round(1000 * float(DECISION_EDGES[index]), 3) if passed[-1] else math.nan

    def summary(self) -> dict[str, Any]:
        summary = {
            **self.tally.summary(),
            "rows": self.rows,
            "decision_p50_ms": self.decision_ms(50),
            "decision_p99_ms": self.decision_ms(99),
            "counts": dict(self.counts),
        }
        if self.latest:
            seen, sent = self.latest
            classes = [] if sent.classes is None else sent.classes.tolist()
            pairs = zip(seen.ues.tolist(), classes, strict=False)
            summary |= {
                "split": seen.split,
                "status": seen.status,
                "asked": sent.split,
                "pending": seen.pending,
                "ues": {ue: {"class": CLASSES[label]} for ue, label in pairs},
            }
        return summary

    def _make_controller(self, cell: Cell) -> Decider:
        controller = make_controller(self._config, self.plant.capabilities, cell)
        if self._adapt and controller.policy:
            controller.policy = self._adapt(controller.policy)
        return controller

    def _note(self, observation: Observation, command: Command) -> None:
        self.latest = observation, command
        self.journal.put(observation, command, self._decision_s)
        self.stale_at = time.monotonic() + self._config.patience_s(observation.cell.period_s)

    def _go_stale(self, cell: Cell) -> None:
        self.stale_at = math.inf
        detail = f"KPIs are stale, with no report for {self._config.patience_s(cell.period_s):g} s"
        self.apply(self.guard.fall_back(cell, STALE, detail))


def slice_name(index: int) -> str:
    return SLICES[index] if 0 <= index < len(SLICES) else "unknown" if index < 0 else str(index)
