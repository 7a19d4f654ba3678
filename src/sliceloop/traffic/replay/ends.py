"""Runs one end of a replay, or both on loopback. Each gives the figures of ``summarise``."""

import logging
import os
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from socket import socket
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.slices import LATE_MS
from sliceloop.system.address import LOOPBACK, parse_address
from sliceloop.system.signals import Progress
from sliceloop.traffic.replay import wire
from sliceloop.traffic.replay.flow import (
    MAX_SECONDS,
    MAX_UES,
    End,
    Flow,
    Patience,
    packet_table,
    summarise,
)
from sliceloop.traffic.replay.handshake import answer, call
from sliceloop.traffic.replay.player import Player
from sliceloop.traffic.replay.tractor import TractorPlayer
from sliceloop.traffic.source import Source
from sliceloop.traffic.trace import MAX_PACKETS, Trace

if TYPE_CHECKING:
    import polars as pl


_log = logging.getLogger(__name__)

_LOOPBACK = (LOOPBACK, 0)


class Role(Config):
    """The end that a process plays, and its addresses.

    Attributes:
        peer: ``HOST:PORT`` at which the other end listens. There is no default.
        listen: ``HOST:PORT`` at which this end does.
        bind: The UE end's own host: one for all UEs, or one each.
        tractor: The other end is TRACTOR's replayer.
    """

    end: End | Literal["loopback"]
    peer: str | None = None
    listen: str | None = None
    bind: tuple[str, ...] = ()
    tractor: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tractor and (self.end == "loopback" or not (self.peer and self.listen)):
            raise ValueError("--tractor needs the end ue or gnb, with both --listen and --peer")
        allowed = {"ue": ("peer", "bind"), "gnb": ("listen",), "loopback": ()}[self.end]
        for key in ("peer", "listen", "bind"):
            if getattr(self, key) and key not in (("peer", "listen") if self.tractor else allowed):
                raise ValueError(f"the {self.end} end takes no --{key} here; leave it out")
        if self.end == "ue" and not self.peer:
            raise ValueError(
                "there is no default destination; pass --peer HOST:PORT of the gNB end"
            )
        for address in filter(None, (self.peer, self.listen)):
            parse_address(address)
        return self


class Replay:
    """Some UEs' traffic, ready to play. Both ends must be given the same.

    Args:
        seconds: How much of each source to play. Traces are played whole by default.
        stagger_s: The time from one UE's beginning to the next one's.
        progress: Called now and then with the seconds played and their total. It holds up
            the sender, so it must be quick.
        realtime: Run ahead of ordinary processes where that is permitted, as it is for root.
        shared_clock: Both ends' system clocks agree, so delays need not assume that the path is
            as quick one way as the other. One end's saying so is enough.
        late_ms: The delay beyond which a packet that this end receives is late.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        seconds: float | None = None,
        stagger_s: float = 0.0,
        patience: Patience | None = None,
        progress: Progress | None = None,
        realtime: bool = True,
        shared_clock: bool = False,
        late_ms: float = LATE_MS,
    ) -> None:
        if not 1 <= len(sources) <= MAX_UES:
            raise UserError(f"a replay takes 1 to {MAX_UES} UEs; name traces, or pass --users")
        self.patience, self.progress, self.realtime = patience or Patience(), progress, realtime
        self.shared_clock, self.late_ms = shared_clock, late_ms
        self._flows: Sequence[Flow] = ()
        self.traces = [_cut(source, seconds, i * stagger_s) for i, source in enumerate(sources)]
        if not 0 < sum(map(len, self.traces)) <= MAX_PACKETS:
            raise UserError(f"a replay takes 1 to {MAX_PACKETS:,} packets; change --seconds")

    def play(self, role: Role) -> dict[str, Any]:
        if role.end == "loopback":
            return self.on_loopback()
        if role.tractor:
            return self.opposite_tractor(role.end, str(role.listen), str(role.peer))
        if role.end == "ue":
            return self.as_ue(str(role.peer), role.bind)
        return self.as_gnb(role.listen or f"{LOOPBACK}:5005")

    def packets(self) -> "pl.DataFrame":
        """After playing, a row for each packet that was sent to this process."""
        return packet_table(self._flows, self.traces)

    def as_ue(self, peer: str, bind: Sequence[str] = ()) -> dict[str, Any]:
        """Call the gNB end at ``HOST:PORT``.

        Args:
            bind: The local host to send from: one for all UEs, or one each.
        """
        address = wire.resolve(peer)
        if len(bind) not in (0, 1, len(self.traces)):
            raise UserError(
                f"{len(bind)} addresses for {len(self.traces)} UEs; give one, or one each"
            )
        anywhere = "::" if ":" in address[0] else "0.0.0.0"
        hosts = bind or [address[0] if address[0] in ("127.0.0.1", "::1") else anywhere]
        with ExitStack() as stack:
            sockets = self._sockets(stack, [wire.resolve(f"{host}:0") for host in hosts])
            flows, start = call(
                self.traces, sockets, address, self.patience.wait_s, self.shared_clock
            )
            return self._play(Player(flows, self.patience), start)

    def as_gnb(self, listen: str) -> dict[str, Any]:
        """Wait at ``HOST:PORT`` for one UE end."""
        with wire.open_socket(wire.resolve(listen)) as sock:
            _log.info("waiting for the UE end on %s", wire.show(sock.getsockname()))
            flows, start = answer(self.traces, sock, self.patience.wait_s, self.shared_clock)
            return self._play(Player(flows, self.patience), start)

    def on_loopback(self) -> dict[str, Any]:
        """Play both ends in this process, which shows the best timing that this host can keep."""
        with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
            gnb = stack.enter_context(wire.open_socket(_LOOPBACK))
            sockets = self._sockets(stack, [_LOOPBACK])
            answered = pool.submit(
                answer, self.traces, gnb, self.patience.wait_s, shared_clock=True
            )
            flows, start = call(self.traces, sockets, gnb.getsockname(), self.patience.wait_s)
            return self._play(Player(flows + answered.result()[0], self.patience), start)

    def opposite_tractor(self, end: End, listen: str, peer: str) -> dict[str, Any]:
        """Play one end of one trace, with TRACTOR's replayer listening at ``peer``."""
        if len(self.traces) != 1:
            raise UserError("TRACTOR's replayer plays one trace; run one pair of ends for each UE")
        with wire.open_socket(wire.resolve(listen)) as sock:
            _log.info("listening for TRACTOR's replayer on %s", wire.show(sock.getsockname()))
            player = TractorPlayer(end, self.traces[0], sock, wire.resolve(peer), self.patience)
            return self._play(player, player.begin())

    def _sockets(self, stack: ExitStack, addresses: Sequence[wire.Address]) -> list[socket]:
        each = (addresses[index % len(addresses)] for index in range(len(self.traces)))
        return [stack.enter_context(wire.open_socket(address)) for address in each]

    def _play(self, player: Player, start: float) -> dict[str, Any]:
        self._flows = player.flows
        for flow in player.flows:
            flow.late_ms = self.late_ms
        began, cpu = time.monotonic(), time.process_time()
        with _real_time() if self.realtime else nullcontext(False) as realtime:
            player.play(start, self.progress)
        summary = summarise(player.flows, time.monotonic() - began, time.process_time() - cpu)
        return {"realtime": realtime, **summary}


@contextmanager
def _real_time() -> Iterator[bool]:
    """Run this thread at the lowest real-time priority, if Linux lets it. Says whether it does."""
    granted = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER
    try:
        if granted:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    except OSError:
        granted = False
    try:
        yield granted
    finally:
        if granted:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def _cut(source: Source, seconds: float | None, delay: float) -> Trace:
    if seconds is None and not isinstance(source, Trace):
        raise UserError(f"{source.name} never ends; pass --seconds")
    length = source.duration if seconds is None and isinstance(source, Trace) else seconds or 0
    if not 0 <= delay <= length + delay <= MAX_SECONDS:
        raise UserError(
            f"{source.name}: would play for {length + delay:,.0f} s; "
            f"pass --seconds to keep it within {MAX_SECONDS:,}"
        )
    trace = source if seconds is None and isinstance(source, Trace) else source.window(0, length)
    return replace(trace, times=trace.times + delay, name=source.name, label=source.label)
