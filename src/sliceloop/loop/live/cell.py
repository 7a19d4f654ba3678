"""One cell of a live run: its loop, its safety and its running totals."""

import logging
import math
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command, Observation, Watcher
from sliceloop.core.slices import UNKNOWN
from sliceloop.kpi.health import StallWatch
from sliceloop.loop.controller import SliceController
from sliceloop.loop.live.base import LiveConfig, LivePlant, Promises, Steered, edited
from sliceloop.loop.live.controllers import safe_state
from sliceloop.loop.live.guard import STALE, Guard
from sliceloop.loop.live.journal import Journal
from sliceloop.loop.live.slas import SlaState, SlaWatch
from sliceloop.loop.runner import run_loop
from sliceloop.loop.tally import STAYS, Tally
from sliceloop.loop.verdicts import judged

log = logging.getLogger(__name__)

#: Upper edges of the histogram of decision times, in seconds: ten per decade from 10 µs.
DECISION_EDGES = np.array([float(f"{10 ** (step / 10):.2g}") for step in range(-50, 11)])

_POLL_S = 0.1
_REPEAT_S = 30.0
_GAP_S = 2.0  # real UEs miss up to a second of reports whenever they reconnect


class CellLoop:
    """Stands between ``run_loop`` and a plant, and answers with the safe state when it must.

    Attributes:
        latest: The last period that was decided.
    """

    def __init__(self, plant: Steered, name: str, config: LiveConfig, guard: Guard) -> None:
        self.plant, self.name, self.guard = plant, name, guard
        self._config, guard.name = config, name
        self.latest: tuple[Observation, Command] | None = None
        self.stale_at = math.inf
        self._controller: SliceController | None = None
        self._seen_at = self._decision_s = 0.0
        self._next: Observation | None = None

    def run(self, watchers: Sequence[Watcher] = ()) -> None:
        """Serve the plant until it ends."""
        while self.step(_POLL_S, watchers):
            pass

    def step(self, seconds: float, watchers: Sequence[Watcher] = ()) -> bool:
        """Wait this long for a period, and act on it. False means that the plant has ended."""
        if not self.plant.wait(seconds):
            if time.monotonic() >= self.stale_at:
                self._go_stale()
            return True
        obs, self._seen_at = self.plant.observe(), time.perf_counter()
        if obs and self.latest and obs.time <= self.latest[0].time:
            self._keep(obs, None)
        else:
            self._next = obs
            run_loop(self, self, self._note, *watchers)
        return obs is not None

    def observe(self) -> Observation | None:
        obs, self._next = self._next, None
        return obs

    def decide(self, observation: Observation, now: float, /) -> Command:
        """After a gap in the reports, a fresh controller takes over."""
        cell = observation.cell
        if self.latest and _is_gap(now - self.latest[0].time, cell):
            self._controller = None
            self.guard.renew()
        self._controller = self._controller or self._make_controller(cell)
        decide = partial(self._controller.decide, observation, now)
        return self.guard.decide(decide, cell.period_s, safe_state(self._config, cell))

    def apply(self, command: Command, /) -> None:
        if self._config.control:
            self.plant.apply(command)
        self._decision_s = time.perf_counter() - self._seen_at

    def _make_controller(self, cell: Cell) -> SliceController:
        config, specs, plant = self._config, self.guard.specs, self.plant.capabilities
        if config.safe_split:
            cell.check_split(config.safe_split)
        return SliceController.named(
            specs["policy"], specs["classifier"], plant, cell.period_ms, config.seed
        )

    def _note(self, observation: Observation, command: Command) -> None:
        self.latest = observation, command
        self.stale_at = time.monotonic() + self._config.patience_s(observation.cell.period_s)
        self._keep(observation, command)

    def _keep(self, observation: Observation, command: Command | None) -> None:
        """Take a period for the record. Rows that came too late to decide on have no command."""

    def _go_stale(self) -> None:
        self.stale_at, config, cell = math.inf, self._config, self.plant.cell
        detail = f"KPIs are stale, with no report for {config.patience_s(cell.period_s):g} s"
        self.apply(self.guard.fall_back(STALE, detail, safe_state(config, cell)))


class LiveCell(CellLoop):
    """A cell's loop and its record. One thread steps it, and another calls ``record``.

    Attributes:
        decisions: Decision times, from a whole period to its command, by ``DECISION_EDGES``.
        heard_at: When its last period came, in Unix seconds.
    """

    plant: LivePlant

    def __init__(
        self,
        plant: LivePlant,
        name: str,
        config: LiveConfig,
        guard: Guard,
        folder: Path,
        promises: Promises,
    ) -> None:
        super().__init__(plant, name, config, guard)
        self.journal = Journal(folder)
        self.tally = Tally(plant.cell, classified=config.classifier != "none")
        self.decisions = np.zeros(len(DECISION_EDGES) + 1, np.int64)
        self.decision_total_s, self.rows = 0.0, 0
        self._stalls, self._counts, self._guessed = StallWatch(), Counter[str](), False
        self.watch, self.heard_at = SlaWatch(plant.cell), math.nan
        self._promises, self._first = promises, plant.cell.slices
        self._edits: object = None
        self._judged_to, self._said = math.inf, dict[str, float]()

    def step(self, seconds: float, watchers: Sequence[Watcher] = ()) -> bool:
        if (edits := self._promises.edits) is not self._edits and (edits or self._edits):
            self.plant.cell = edited(self.plant.cell.changed(slices=self._first), edits)
            self._edits = edits
        return super().step(seconds, watchers)

    def record(self) -> None:
        """Write out the periods that are waiting, and add them to the totals."""
        times = []
        for observation, command, decision_s, _ in self.journal.write(self._judge):
            self.rows += len(observation.ues)
            if command is not None:
                self.tally(observation, command)
                self._remark(observation)
                for ue in self.tally.newly_unknown(observation, command):
                    log.warning("%s: UE %d %s", self.name, ue, STAYS, extra={"event": "unknown"})
                times.append(decision_s)
        np.add.at(self.decisions, np.searchsorted(DECISION_EDGES, times), 1)
        self.decision_total_s += sum(times)

    @property
    def counts(self) -> Counter[str]:
        # Copying a dict is atomic, and the cell's own thread may be adding a key.
        parts = (self.plant.counts, self.guard.counts, self.journal.counts, self._counts)
        return sum((Counter(dict(part)) for part in parts), Counter())

    @property
    def silent_s(self) -> float:
        """For how long it has had no report, if its KPIs are stale."""
        silent_s = time.time() - self.heard_at
        return silent_s if silent_s > self._config.patience_s(self.plant.cell.period_s) else 0

    @property
    def slas(self) -> dict[str, SlaState]:
        """The state now of each slice with an SLA."""
        states, stale = self.watch.states, self.silent_s
        waiting = SlaState("unjudged", {}, "no whole second is reported yet")
        now = {s.name: states.get(s.name, waiting) for s in self.plant.cell.slices if s.has_sla}
        return {name: one.unjudged("KPIs are stale") if stale else one for name, one in now.items()}

    def decision_ms(self, percentile: float) -> float:
        """The upper edge of the bin that holds this percentile."""
        passed = self.decisions.cumsum()
        index = np.searchsorted(passed[:-2], passed[-1] * percentile / 100)
        return round(1000 * float(DECISION_EDGES[index]), 3) if passed[-1] else math.nan

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            **self.tally.summary(),
            "rows": self.rows,
            "decision_p50_ms": self.decision_ms(50),
            "decision_p99_ms": self.decision_ms(99),
            "counts": dict(self.counts),
            "controller_error": self.guard.fault or None,
            "slices_guessed": self._guessed,
        }
        for name, figures in summary["slices"].items():
            figures |= self.watch.figures(name)
        summary = judged(summary, self._promises.tolerance)
        if self.latest:
            obs, sent = self.latest
            classes = [] if sent.classes is None else sent.classes.tolist()
            pairs = zip(obs.ues.tolist(), classes, strict=False)
            names = (*obs.cell.classes, "unknown" if self.tally.classified else None)
            summary |= {
                "split": obs.split,
                "status": obs.status,
                "asked": sent.split,
                "shares": obs.shares,
                "asked_shares": sent.shares,
                "pending": obs.pending,
                "ues": {ue: {"class": names[label]} for ue, label in pairs},
            }
        return summary

    def _keep(self, observation: Observation, command: Command | None) -> None:
        self.heard_at = time.time()
        self.journal.put(observation, command, self._decision_s)

    def _judge(self, obs: Observation) -> object:
        """A slice whose SLA keeps failing is logged twice a minute."""
        if _is_gap(obs.time - self._judged_to, obs.cell):
            self.watch.skip(obs.time - self._judged_to)
        self._judged_to, states = obs.time, self.watch(obs)
        for name, one in self.watch.states.items() if states else ():
            if one.state == "violated" and obs.time >= self._said.get(name, -math.inf) + _REPEAT_S:
                self._said[name] = obs.time
                log.warning("%s: the SLA of %s is %s", self.name, name, one, extra={"event": "sla"})
        return states

    def _remark(self, obs: Observation) -> None:
        # A slice that is shut out is meant to stall.
        served = np.array([share.most > 0 for share in obs.shares or obs.cell.configured] + [True])
        rows = served[obs.slices]
        for stall in self._stalls.update(obs.ues[rows], obs.kpis[rows], obs.cell.period_s):
            self._counts["stalled UEs"] += 1
            log.warning("%s: %s", self.name, stall, extra={"event": "stalled"})
        self._guessed |= self._config.policy != "none" and UNKNOWN in obs.slices.tolist()


def _is_gap(seconds: float, cell: Cell) -> bool:
    return seconds > _GAP_S + 2 * cell.period_s


def slice_name(obs: Observation, index: int) -> str:
    return "unknown" if index == UNKNOWN else obs.cell.names[index]
