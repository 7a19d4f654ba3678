"""A SCOPE base station as a plant, by either route."""

import logging
import math
import time
from collections import Counter
from contextlib import ExitStack
from typing import Self

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Capabilities, Command, Observation
from sliceloop.core.slices import SCHEDULERS, UNKNOWN
from sliceloop.kpi.readback import prbs_seen
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.ran.rows import drop_impossible
from sliceloop.ran.scope.checks import CellCheck
from sliceloop.ran.scope.config import ScopeConfig
from sliceloop.ran.scope.connector import ConnectorRoute
from sliceloop.ran.scope.controls import Control, masks_of
from sliceloop.ran.scope.files import FileRoute
from sliceloop.ran.scope.keeper import Keeper
from sliceloop.ran.scope.periods import Period, Periods
from sliceloop.ran.scope.reports import ReportRows, first_of
from sliceloop.ran.scope.steering import Steering
from sliceloop.system.originals import Claim

__all__ = ["ScopeConfig", "ScopePlant", "restore"]

log = logging.getLogger(__name__)

_POLL_S = 0.1
_QUIET_S, _DRAIN_S = 0.1, 1.0
_RESTORE_S, _RESTORE_MOVES_S, _RESTORE_DIAL_S = 1.5, 10.0, 30.0
_BURST_S = 0.05


class ScopePlant:
    """Reports in, controls out. Leaving the ``with`` block restores what it changed.

    Observations and commands follow ``cell.slices``; everything inside goes by SCOPE's ids.

    Args:
        control: Claim the cell on entry, so that a refusal comes before anything has started.
            Otherwise the first command claims it.
    """

    def __init__(self, config: ScopeConfig, name: str = "scope", control: bool = False) -> None:
        self.config, self.name, self.cell, self._control = config, name, config.cell, control
        if control:
            config.check_controllable()
        self.counts: Counter[str] = Counter()
        self.route: ConnectorRoute | FileRoute = (
            FileRoute(config.files, len(self.cell.slices), self.counts)
            if config.files
            else ConnectorRoute(config.listen or "", config.dialect, self.counts)
        )
        moves = self.route.most_moves > 0 and config.dialect != "stock"
        self.capabilities = Capabilities(frozenset(NAMES), True, moves)
        self._ids = [config.order.index(index) for index in range(len(config.order))]
        self._slice_of_id = np.array([*config.order, UNKNOWN])
        files = self.route.slicing if isinstance(self.route, FileRoute) else None
        self._check = CellCheck(self.cell, files, numbered=config.numbering is not None)
        self._keeper, self._held = Keeper(files, self.counts), ExitStack()
        self._start_afresh()
        self._slices: dict[int, int] = {}
        self._gap_s = 0.0 if config.files else config.gap_ms / 1000
        self._send_at = 0.0
        self._calm_at: float | None = None
        self._stopping = self._drained = self._unsent = False

    def __enter__(self) -> Self:
        self.route.open()
        self._held.callback(self.route.close)
        try:
            if self._control:
                self._claim()
        except BaseException:
            self._held.close()
            raise
        log.info("%s", self.route, extra={"event": "listening"})
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            try:
                if self._keeper.owed:
                    log.info("%s: %s", self.name, self._restore(), extra={"event": "restored"})
            except (OSError, UserError) as error:
                message = "%s: %s; `sliceloop restore` or the next run with --control tries again"
                log.warning(message, self.name, error, extra={"event": "unrestored"})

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
        send_at = self._send_at if self._unsent else math.inf
        return min(self._periods.deadline, self._silent_at, send_at)

    @property
    def _silent_at(self) -> float:
        return self._periods.silent_at if self.route.reporting else math.inf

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
        """Raises ``UserError`` once the reports show that this is not the cell described."""
        if self._keeper.claim is None:
            self._claim()
        if self._check.problem:
            raise UserError(f"{self.route.address}: {self._check.problem}")
        if not all(0 <= target < len(self.cell.slices) for target in command.moves.values()):
            raise UserError(f"moves {command.moves} name a slice that the cell lacks")
        if self._check.doubts:
            return
        split = command.as_split(self.cell)
        wanted = command.moves if self.capabilities.moves else {}
        moves = {ue: self._ids[target] for ue, target in wanted.items() if ue in self._slices}
        if moves:
            self._check.numbered = True  # UEs that we place define the slices
            self._keeper.note_moves(moves, self._slices)
        self._steering.want(split and self.config.by_id(self.cell.check_split(split)), moves)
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
        self._start_afresh()

    def _start_afresh(self) -> None:
        config = self.config
        self._rows = ReportRows(self.counts, stock=config.dialect == "stock" and not config.files)
        self._periods, self._time = Periods(self.cell.period_ms, self.counts), 0.0
        codes = tuple(SCHEDULERS.index(one.scheduler) for one in self.cell.slices)
        base = Control(config.by_id(codes), config.by_id(self.cell.start_split))
        self._steering = Steering(self.name, self.cell, base, self.route.hints, self.counts)

    def _claim(self) -> None:
        config = self.config
        config.check_controllable()
        place = str(config.files.resolve()) if config.files else self.route.address
        route = "files" if config.files else "listen"
        claim = self._held.enter_context(Claim("scope", f"scope {route} {place}", place))
        address = config.model_dump(mode="json", exclude_unset=True)
        self._keeper.hold(claim, {"cell": {}} | address | {route: place})
        self._check.see_masks()

    def _serve(self, end: float) -> bool:
        if self._periods.ready:
            self.route.gather(0)
        while not self._periods.ready:
            self._send()
            self.route.gather(max(0.0, min(end, self.wake_at) - time.monotonic()))
            if not self._parse():
                self._periods.close_overdue(time.monotonic())
                if time.monotonic() >= self._silent_at:
                    self._periods.close_silent()
            if time.monotonic() >= end:
                break
        return bool(self._periods.ready)

    def _parse(self) -> bool:
        """Sort a piece of what has been gathered into periods, and say whether there was one."""
        lines = self.route.take()
        if lines is None:
            return False
        rows, now = self._rows.read(lines), time.monotonic()
        self._periods.omits_idle = self._rows.omits_idle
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
            if control and self.route.connected:
                self._keeper.save()
            if control and self.route.send(control):
                self._check.expect(masks_of(control.split))
                self._steering.sent(control)
                self._send_at = time.monotonic() + self._gap_s
            elif control:
                self._send_at = now + _POLL_S

    def _observation(self, period: Period) -> Observation:
        kpis = np.array([period.rows[imsi] for imsi in sorted(period.rows)])
        drop_impossible(kpis, self.name, self.counts)
        ues = kpis[:, Kpi.IMSI].astype(np.int64)
        ids = np.fmax(kpis[:, Kpi.SLICE_ID], UNKNOWN).astype(np.int64)
        if period.time > self._time:
            self._time = period.time
            self._see(ues, ids, kpis)
        slices = self._slice_of_id[np.minimum(ids, len(self._ids))]
        np.copyto(kpis[:, Kpi.SLICE_ID], slices, where=slices != UNKNOWN)
        steering, sure = self._steering, self._check.size_holds
        split = tuple(steering.split[i] for i in self._ids) if steering.split and sure else None
        status = steering.status if sure else "unconfirmed"
        return Observation(
            period.time, self.cell, ues, kpis, slices, split, status, pending=steering.pending
        )

    def _see(self, ues: Ints, ids: Ints, kpis: Floats) -> None:
        check, keeper = self._check, self._keeper
        self._slices = {ue: i for ue, i in zip(ues.tolist(), ids.tolist(), strict=True) if i >= 0}
        prbs = prbs_seen(ids, kpis[:, Kpi.SLICE_PRB])
        check.see(ids, prbs, kpis[:, Kpi.TX_BRATE])
        if check.problem and not keeper.claim and first_of(self.counts, "mismatched periods"):
            log.warning("%s: %s", self.name, check.problem, extra={"event": "mismatch"})
        prbs = {index: count for index, count in prbs.items() if index < len(self._ids)}
        self._steering.see(self._time, self._slices, prbs)
        unsliced = kpis[0, Kpi.SLICING_ENABLED] == 0
        if not keeper.owed:
            codes = kpis[:, Kpi.SCHEDULING_POLICY].tolist()
            keeper.see(prbs, dict(zip(ids.tolist(), codes, strict=True)))
        elif unsliced and first_of(self.counts, "periods with slicing off"):
            log.warning("%s: slicing is off; enable it in scope_cfg.txt", self.name)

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

    def restore_leftover(self, claim: Claim) -> None:
        """Put back what a killed run left. Behind a RIC, this waits for the connector to dial."""
        self._keeper.hold(claim, claim.original and claim.original.address)
        if self._keeper.owed:
            log.info("%s: start the connector within %g s", self.name, _RESTORE_DIAL_S)
            try:
                self._restore(_RESTORE_DIAL_S)
            finally:
                self._keeper.owed = False

    def _restore(self, wait_s: float = 0.0) -> str:
        """Put back what the cell had, and say what that was. ``wait_s`` is for a first report."""
        config, found = self.config, self._keeper.changed
        if config.files:
            self._keeper.restore_files()
            return "restored the slicing files"
        cell = self.cell.changed(prbs=self._check.prbs)
        resting = config.resting_split if cell.prbs == self.cell.prbs else None
        start, resting = config.by_id(cell.start_split), resting and config.by_id(resting)
        control = found.control(cell, start, resting)
        words = f"the split {','.join(map(str, control.split))}"
        words += f" and the slices of {len(control.moves)} UEs" * bool(control.moves)
        if self._serve(time.monotonic() + wait_s):
            self._observation(self._periods.ready.popleft())
        self._steering = Steering(self.name, cell, control, self.route.hints, self.counts)
        self._steering.insist(self._time)
        if not self._settle(len(control.moves)):
            outcome = "no KPI confirmed it" if self.route.reporting else "the link is down"
            raise UserError(f"tried to restore {words}, but {outcome}")
        self._keeper.forget()
        if found.split(cell):
            return f"restored {words}"
        log.warning("%s: the KPIs never showed the whole of the original split", self.name)
        return f"left {words}"

    def _settle(self, moves: int) -> bool:
        """Send until the KPIs confirm everything. Give up early if they have stopped."""
        patience = self._gap_s + max(_RESTORE_S, 3 * self.cell.period_s)
        quiet_at = time.monotonic() + patience + moves * self._gap_s
        end = quiet_at + _RESTORE_MOVES_S * bool(moves)
        self._calm_at, self._unsent = None, True
        self._periods.ready.clear()
        while self.route.connected and time.monotonic() < min(end, quiet_at):
            self._unsent = True
            if self._serve(time.monotonic() + _POLL_S):
                self._observation(self._periods.ready.popleft())
                quiet_at = max(quiet_at, time.monotonic() + patience)
            if self._steering.settled:
                return True
        return False


def restore(claim: Claim) -> str:
    """The ``Restorer`` of SCOPE cells."""
    assert claim.original
    config = ScopeConfig(**claim.original.address)
    if config.files and not config.files.is_dir():
        return "gone"
    with ScopePlant(config, claim.original.name) as plant:
        plant.restore_leftover(claim)
    return "restored"
