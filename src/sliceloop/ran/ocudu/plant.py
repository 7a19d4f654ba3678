"""An OCUDU or srsRAN gNB's WebSocket interface, as a plant."""

import logging
import math
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
from websockets.exceptions import InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Capabilities, Command, Observation, Service
from sliceloop.kpi.fields import IDS_PER_CELL
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.effects import Effects
from sliceloop.ran.f1ap.contexts import Ie
from sliceloop.ran.f1ap.follow import F1apFile
from sliceloop.ran.ledger import ANSWER_SECONDS, Custody, SliceLedger
from sliceloop.ran.ocudu import messages
from sliceloop.ran.ocudu.messages import BearerReport, Metrics, Reply
from sliceloop.ran.ratios import NR_CELL, Slicing
from sliceloop.ran.rows import Rows
from sliceloop.system.originals import Claim

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_DRAIN_SECONDS, _DRAIN_POLL_SECONDS = 1.0, 0.01
_FIRST_PAUSE_SECONDS, _LAST_PAUSE_SECONDS = 0.25, 5.0
_SILENCE_SECONDS = 15.0
_MOST_HELD_REPORTS = 4
_SHARE_ERROR = 0.2  # of a slice's use, which is only estimated
_BACKLOG_BYTES = 15_000


class OcuduPlant:
    """Scheduler metrics in and slice ratios out, reconnecting for as long as it runs.

    A UE's id is its RNTI, plus 100,000 for each cell seen before its own. Times are the gNB's.
    Leaving the ``with`` block sets every ratio that was changed to the cell's configured one.

    Args:
        cell: The gNB as it is configured. No ratio is sent unless every slice has an S-NSSAI and
            none has a dedicated share.
        measure_period: Take the cell's period from the first two reports.
        control: Claim the gNB on entry, and not only at the first command.
    """

    capabilities = Capabilities(messages.KPIS, split=True, moves=False)

    def __init__(
        self,
        url: str,
        cell: Cell = NR_CELL,
        slicing: Slicing | None = None,
        measure_period: bool = True,
        control: bool = False,
    ) -> None:
        try:
            address = parse_uri(url)
        except (InvalidURI, ValueError):
            raise UserError(f"{url} is no WebSocket address; write ws://HOST:PORT") from None
        self.name, self.cell = f"{address.host}:{address.port}", cell
        self.counts: Counter[str] = Counter()
        self._url, self._control, slicing = url, control, slicing or Slicing()
        self._rows = Rows(self.name, slicing.homes(cell), self.counts)
        self._f1ap = F1apFile(slicing.f1ap, Ie.RNTI, cell) if slicing.f1ap else None
        self._effects = Effects(self.counts, 100 / cell.rbgs, _SHARE_ERROR)
        self._reports_needed = 2 if measure_period else 1
        self._ledger = SliceLedger(self.name, cell, slicing.plmn, self.counts)
        key = self.name.replace("localhost", "127.0.0.1")
        self.custody = Custody("ocudu", key, self.name, url, self._ledger.resume)
        self._socket: ClientConnection | None = None
        self._stopping = threading.Event()
        self._reports: deque[tuple[float, Metrics, Floats | None]] = deque()
        self._bearers: dict[int, Floats] | None = None
        self._cells: dict[str, int] = {}
        self._sent = self._answered = 0
        self._pause = _FIRST_PAUSE_SECONDS
        self._connect_at = self._shift = self._time = 0.0
        self._silent_at = self._drain_until = math.inf

    def __enter__(self) -> Self:
        if self._control:
            self.custody.take()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._ledger.restore(self._ledger.resting.__getitem__)
        self.settle()
        if not self._ledger.settled and self._socket is None:
            self._connect()
            self.settle()
        self.custody.release(self._ledger.pending)
        self._rows.close()
        self._send(messages.command_frame(messages.UNSUBSCRIBE))
        if self._socket:
            self._socket.close()

    def stop(self) -> None:
        """Make ``observe`` end once it has handed over what has arrived. Any thread may call."""
        self._stopping.set()

    def wait(self, seconds: float) -> bool:
        """Serve the link until ``observe`` would not block, or for about ``seconds``."""
        now = time.monotonic()
        limit, poll = now + seconds, min(seconds, _POLL_SECONDS)
        while len(self._reports) < self._reports_needed:
            if self._stopping.is_set():
                self._drain_until = min(self._drain_until, now + _DRAIN_SECONDS)
                if now > self._drain_until or not self._receive(_DRAIN_POLL_SECONDS):
                    break
            elif now > limit:
                return False
            elif self._socket:
                self._receive(poll)
            elif now >= self._connect_at:
                self._connect()
            else:
                self._stopping.wait(min(self._connect_at - now, poll))
            now = time.monotonic()
        return True

    def observe(self) -> Observation | None:
        self.wait(math.inf)
        if not self._reports:
            return None
        if self._reports_needed > 1:
            self._measure_period()
        return self._observation(*self._reports.popleft())

    def apply(self, command: Command) -> None:
        """Ask for the command's ratios. OCUDU cannot move a UE, so classes are only advice."""
        if (shares := command.as_shares(self.cell)) is None:
            return
        shares = self.cell.check_shares(shares)
        self.custody.take()
        if self._ledger.want_shares(shares):
            self.custody.keep(self._ledger.original())
            self._rows.note_ratio_command()
            self._request()

    def settle(self) -> None:
        """Wait until every request has been answered or given up."""
        self._request()
        while self._socket and self._ledger.waiting:
            self._receive(_POLL_SECONDS)

    def _connect(self) -> None:
        try:
            self._socket = connect(
                self._url,
                proxy=None,  # a gNB is on the lab's own network
                compression=None,
                open_timeout=ANSWER_SECONDS,
                close_timeout=1,
                max_size=messages.MAX_FRAME_BYTES,
            ).__enter__()
        except (OSError, WebSocketException) as error:
            self.counts["failed connections"] += 1
            if self._pause == _FIRST_PAUSE_SECONDS:
                log.warning("%s: %s; still trying. Is remote_control enabled?", self.name, error)
            self._back_off()
            return
        log.info("connected to %s", self.name)
        self.counts["connections"] += 1
        self._sent = self._answered = 0
        self._silent_at = time.monotonic() + _SILENCE_SECONDS
        self._send(messages.command_frame(messages.SUBSCRIBE))

    def _back_off(self) -> None:
        self._socket, self._connect_at = None, time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LAST_PAUSE_SECONDS)

    def _receive(self, timeout: float) -> bool:
        """Handle one frame, and say whether there was one."""
        frame = None
        try:
            frame = self._socket.recv(timeout) if self._socket else None
        except TimeoutError:
            if time.monotonic() > self._silent_at:
                log.warning("%s sends no metrics; is metrics.layers.enable_sched on?", self.name)
                self._silent_at = math.inf
        except WebSocketException as error:
            log.warning("lost %s (%s)", self.name, error)
            self._back_off()
            self._ledger.link_lost()
            if self._reports_needed > 1:  # an outage is no period
                self._reports_needed = min(len(self._reports) + 2, _MOST_HELD_REPORTS)
        if frame is not None:
            if content := messages.read_frame(frame):
                self._handle(content)
            elif not messages.is_of_another_layer(frame):
                self.counts["ignored frames"] += 1
        self._request()
        return frame is not None

    def _handle(self, content: Metrics | BearerReport | Reply) -> None:
        if isinstance(content, Metrics):
            self._reports.append((content.time or time.time(), content, self._rlc(content)))
            self._pause, self._silent_at = _FIRST_PAUSE_SECONDS, math.inf
        elif isinstance(content, BearerReport):
            self._bearers = self._bearers or {}
            self._bearers[content.ue] = self._bearers.get(content.ue, 0) + np.array(content.counts)
        elif content.command == messages.SET_RATIO and self._answered < self._sent:
            # Replies carry no id, but come in the order of their commands.
            self._answered += 1
            if content.error is None:
                self._ledger.acknowledged(self._answered, time.monotonic())
            else:
                self._ledger.refused(self._answered, time.monotonic(), content.error)
        elif content.error is not None and not self._stopping.is_set():
            if content.command == messages.SUBSCRIBE:
                raise UserError(
                    f"{self.name} refused to send metrics ({content.error}); that needs OCUDU or "
                    "srsRAN 25.10 or later, with metrics.enable_json set"
                )
            self.counts["refusals"] += 1
            log.warning("%s refused %s: %s", self.name, content.command, content.error)

    def _request(self) -> None:
        now = time.monotonic()
        due = self._ledger.affordable(self._ledger.due(now)) if self._socket else {}
        for snssai, bounds in due.items():
            self._sent += 1
            self._ledger.sent(self._sent, {snssai: bounds}, now)
            self._send(messages.ratio_frame(self._ledger.plmn, snssai, bounds))

    def _send(self, frame: str) -> None:
        # The next read notices a lost link, after the frames that came before the loss.
        with suppress(WebSocketException):
            if self._socket:
                self._socket.send(frame)

    def _measure_period(self) -> None:
        self._reports_needed = 1
        gap = self._reports[-1][0] - self._reports[-2][0] if len(self._reports) > 1 else 0
        if 0.01 <= gap <= 10:
            period_ms = int(round(gap * 1000, -2 if gap > 0.95 else -1))
            self.cell = self.cell.changed(period_ms=period_ms)

    def _rlc(self, metrics: Metrics) -> Floats | None:
        """What each UE's bearers have reported since the last report, if RLC metrics are on."""
        if (bearers := self._bearers) is None:
            return None
        self._bearers, rlc = {}, np.full((len(metrics.ues), len(messages.RLC_COLUMNS) + 1), np.nan)
        for row, ue in zip(rlc, metrics.ues.values(), strict=True):
            if type(index := ue.get("ue")) is int:
                row[:] = bearers.get(index, 0)
        return rlc

    def _check_carrier(self, used: tuple[float, ...]) -> None:
        """A policy misjudges every rate on a carrier that is not the one it was told."""
        cell, kind = self.cell, "reports that contradict the carrier"
        if used and (cell.tdd == "fdd" or len(used) != len(cell.tdd) or max(used) > cell.prbs):
            if not self.counts[kind]:
                log.warning(
                    "%s uses up to %g PRBs in a TDD pattern of %d slots, so it is not %d PRBs "
                    "with tdd = %s; give its YAML with --gnb-config",
                    *(self.name, max(used), len(used), cell.prbs, cell.tdd),
                )
            self.counts[kind] += 1

    def _audit(self, kpis: Floats, slices: Ints, metrics: Metrics) -> None:
        """Reports of several cells do not tell what any one carrier gave a slice."""
        if len(self._cells) == 1:
            used = messages.used_percent(kpis, self.cell, metrics)
            waiting = kpis[:, Kpi.DL_BUFFER] > _BACKLOG_BYTES
            self._effects.see(self._time, self._ledger.uses(slices, used, waiting))

    def _observation(self, stamp: float, metrics: Metrics, rlc: Floats | None) -> Observation:
        self._check_carrier(metrics.slot_prbs)
        if stamp + self._shift < self._time + 0.001:  # the gNB's clock was set back
            self._shift = self._time + self.cell.period_s - stamp
        self._time = stamp + self._shift
        ues = [
            self._cells.setdefault(pci, len(self._cells)) * IDS_PER_CELL + rnti
            for pci, rnti in metrics.ues
        ]
        rntis = {ue: ue % IDS_PER_CELL for ue in self._rows.unnamed(ues)}
        found = self._f1ap.slices(rntis.values(), self._time) if self._f1ap else {}
        revealed = {ue: found[rnti] for ue, rnti in rntis.items() if found}
        fill = partial(messages.fill_kpis, metrics=metrics)
        rows = self._rows.make(ues, self._time, fill, revealed)
        self._audit(*rows[1:], metrics)
        (split, shares, status), breaches = self._ledger.in_force(), self._effects.breaches
        split, status = (None, "unconfirmed") if breaches else (split, status)
        pending = (*self._ledger.pending, *breaches.values())
        known: dict[str, Any] = {"pending": pending, "shares": shares}
        if rlc is not None:
            service = np.full((len(ues), len(Service)), np.nan)
            service[:, messages.RLC_COLUMNS] = rlc[:, :-1]
            known |= {"service": service, "counters": {"dl_offered_bytes": rlc[:, -1]}}
        return Observation(self._time, self.cell, *rows, split, status, **known)


def restore(claim: Claim) -> str:
    """Put back the ratios that a killed run left changed."""
    assert claim.original
    plant = OcuduPlant(claim.original.address, slicing=Slicing(plmn=claim.original.value["plmn"]))
    with plant:
        plant.custody.take(claim)
    if claim.original:
        raise UserError("the gNB did not acknowledge its ratios; try again once it is running")
    return "restored"
