"""A SCOPE base station as a plant, by either route."""

import logging
import math
import time
from collections import Counter
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from sliceloop.core.cell import Cell, Split
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Capabilities, Command, Observation
from sliceloop.core.slices import UNKNOWN
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.ran.rows import drop_impossible
from sliceloop.ran.scope.connector import ConnectorRoute
from sliceloop.ran.scope.controls import Dialect
from sliceloop.ran.scope.files import FileRoute
from sliceloop.ran.scope.periods import Period, Periods
from sliceloop.ran.scope.reports import Rows, first_of
from sliceloop.ran.scope.steering import Steering

log = logging.getLogger(__name__)

_POLL_S = 0.1
_QUIET_S, _DRAIN_S = 0.1, 1.0
_RESTORE_S = 1.5
_BURST_S = 0.05


class ScopeConfig(Config):
    """One SCOPE cell. Give either ``listen`` or ``files``.

    Attributes:
        listen: ``HOST:PORT`` for the connector to dial.
        files: SCOPE's ``radio_code/scope_config`` folder.
        dialect: That of the E2 termination. Controls need it, since a wrong one can crash it.
        gap_ms: Between two messages, so that the connector never reads them as one.
        resting_split: What to leave behind if the KPIs never revealed the first split; by
            default, the cell's starting one.
    """

    listen: str | None = None
    files: Path | None = None
    dialect: Dialect | None = None
    cell: Cell = Cell()
    gap_ms: float = Field(default=50, ge=0, le=10_000)
    resting_split: Split | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.listen is None) == (self.files is None):
            raise ValueError("a SCOPE cell needs either an address to listen on or its files")
        if self.cell.radio != "lte":
            raise ValueError("SCOPE's cells are LTE")
        self.cell.check_split(self.resting_split or self.cell.start_split)
        return self

    def check_controllable(self) -> None:
        if self.listen and not self.dialect:
            raise UserError(
                "controls need the E2 termination's dialect; give --dialect paper, fork or stock"
            )


class ScopePlant:
    """Reports in, controls out. Leaving the ``with`` block restores the split that it found."""

    def __init__(self, config: ScopeConfig, name: str = "scope") -> None:
        self.config, self.name, self.cell = config, name, config.cell
        self.counts: Counter[str] = Counter()
        self.route: ConnectorRoute | FileRoute = (
            FileRoute(config.files, len(self.cell.slices), self.counts)
            if config.files
            else ConnectorRoute(config.listen or "", config.dialect, self.counts)
        )
        self.capabilities = Capabilities(frozenset(NAMES), True, self.route.most_moves > 0)
        self._rows, self._periods = Rows(self.counts), Periods(self.cell.period_ms, self.counts)
        resting = config.resting_split or self.cell.start_split
        self._steering = Steering(name, self.cell, resting, self.counts)
        self._gap_s = 0.0 if config.files else config.gap_ms / 1000
        self._send_at = self._time = 0.0
        self._calm_at: float | None = None
        self._stopping = self._drained = self._unsent = False

    def __enter__(self) -> Self:
        self.route.open()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._steering.touched:
                self._restore()
        finally:
            self.route.close()

    def stop(self) -> None:
        """Make ``observe`` end once it has handed over what has arrived. Any thread may call."""
        self._stopping = True

    @property
    def descriptor(self) -> int | None:
        return self.route.descriptor

    @property
    def wake_at(self) -> float:
        if self._periods.ready or self.route.holding:
            return 0.0
        return min(self._periods.deadline, self._send_at if self._unsent else math.inf)

    def wait(self, seconds: float, /) -> bool:
        """Read and send until ``observe`` would not block, for at most about ``seconds``."""
        if self._stopping and not self._drained:
            self._drain()
        if self._drained:
            while not self._periods.ready and self._parse():
                pass
            if not self._periods.ready:
                self._periods.close_overdue(math.inf)
            return True
        return self._serve(time.monotonic() + seconds)

    def observe(self) -> Observation | None:
        while not (self._periods.ready or self.wait(_POLL_S)):
            pass
        return self._observation(self._periods.ready.popleft()) if self._periods.ready else None

    def apply(self, command: Command, /) -> None:
        self.config.check_controllable()
        if not all(0 <= target < len(self.cell.slices) for target in command.moves.values()):
            raise UserError(f"moves {command.moves} name a slice that the cell lacks")
        split = None if command.split is None else self.cell.check_split(command.split)
        self._steering.want(split, command.moves if self.capabilities.moves else {})
        self._unsent = True
        if self._periods.ready and self._calm_at is None:
            self._calm_at = time.monotonic() + _BURST_S
        self._send()

    def skip_backlog(self) -> None:
        """Discard what came while no one was observing, and start afresh from the next row."""
        end = time.monotonic() + _DRAIN_S
        self.route.gather(0)
        while (lines := self.route.take()) is not None:
            if self._rows.read(lines):
                self.route.trust()
            if time.monotonic() < end:
                self.route.gather(0)
        self._rows, self._periods = Rows(self.counts), Periods(self.cell.period_ms, self.counts)
        self._steering.restart()
        self._time = 0.0

    def _serve(self, end: float) -> bool:
        if self._periods.ready:
            self.route.gather(0)
        while not self._periods.ready:
            self._send()
            self.route.gather(max(0.0, min(end, self.wake_at) - time.monotonic()))
            if not self._parse():
                self._periods.close_overdue(time.monotonic())
            if time.monotonic() >= end:
                break
        return bool(self._periods.ready)

    def _parse(self) -> bool:
        """Sort a piece of what has been gathered into periods, and say whether there was one."""
        lines = self.route.take()
        if lines is None:
            return False
        rows, now = self._rows.read(lines), time.monotonic()
        for row in rows:
            self._periods.add(row, now)
        self._periods.close_whole()
        if rows and self.route.trust():
            self._steering.resend()
        return True

    def _send(self) -> None:
        # A burst is read to its end, or for a moment, before anything is sent: see `gather`.
        if not (self._periods.ready or self.route.holding):
            self._calm_at = None
        if self._unsent and (now := time.monotonic()) >= max(self._send_at, self._calm_at or 0):
            control = self._steering.due(self.route.most_moves)
            self._unsent = control is not None
            if control and self.route.send(control):
                self._steering.sent(control)
                self._send_at = time.monotonic() + self._gap_s
            elif control:
                self._send_at = now + _POLL_S

    def _observation(self, period: Period) -> Observation:
        kpis = np.array([period.rows[imsi] for imsi in sorted(period.rows)])
        drop_impossible(kpis, self.name, self.counts)
        ues, ids = kpis[:, Kpi.IMSI].astype(np.int64), kpis[:, Kpi.SLICE_ID]
        slices = np.where(ids < len(self.cell.slices), ids, UNKNOWN).astype(np.int64)
        steering = self._steering
        if period.time > self._time:
            self._time = period.time
            steering.see(period.time, ues, slices, kpis)
            unsliced = steering.touched and kpis[0, Kpi.SLICING_ENABLED] == 0
            if unsliced and first_of(self.counts, "periods with slicing off"):
                log.warning("%s: slicing is off; enable it in scope_cfg.txt", self.name)
        split, status, pending = steering.split, steering.status, steering.pending
        return Observation(
            period.time, self.cell, ues, kpis, slices, split, status, pending=pending
        )

    def _drain(self) -> None:
        """Gather what is still on its way, until the link falls quiet."""
        end = time.monotonic() + _DRAIN_S
        quiet_at = time.monotonic() + _QUIET_S
        while time.monotonic() < min(end, quiet_at):
            if self.route.gather(0, last=True):
                quiet_at = time.monotonic() + _QUIET_S
            else:
                time.sleep(_QUIET_S / 20)
        self._drained = True

    def _restore(self) -> None:
        steering = self._steering
        if self.route.put_back():
            log.info("%s: restored the slicing files", self.name, extra={"event": "restored"})
            return
        steering.put_back()
        before = self.counts["controls sent"]
        end = time.monotonic() + self._gap_s + max(_RESTORE_S, 3 * self.cell.period_s)
        while self.route.connected and not steering.settled and time.monotonic() < end:
            self._unsent = True
            if self._serve(time.monotonic() + _POLL_S):
                self._observation(self._periods.ready.popleft())
        split = ",".join(map(str, steering.found.split))
        if steering.settled:
            log.info("%s: restored the split %s", self.name, split, extra={"event": "restored"})
        else:
            sent = self.counts["controls sent"] > before and self.route.connected
            outcome = "no KPI confirmed it" if sent else "the link is down"
            message = "%s: tried to restore the split %s, but %s"
            log.warning(message, self.name, split, outcome, extra={"event": "unrestored"})
