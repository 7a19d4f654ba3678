"""Sends every flow's packets on time from one thread, asleep in between."""

import os
import select
import socket
import threading
import time
from collections.abc import Sequence

import numpy as np

from sliceloop.system.signals import Progress
from sliceloop.traffic.replay import wire
from sliceloop.traffic.replay.flow import Flow, Patience
from sliceloop.traffic.replay.wire import DOWNLINK, HEADER, STAMP_MASK, UPLINK, Message

_POOL_BYTES = 1 << 22
_LARGEST_PAYLOAD = 65_507
_CHECK_S = 0.1
_BURST = 256
_REPORTS = 20


class Player:
    """Plays flows that all begin at ``start`` on the monotonic clock.

    Attributes:
        stop: Set it, from any thread, to end early.
    """

    #: The bytes of a payload that are not random.
    header_bytes = HEADER.size

    def __init__(self, flows: Sequence[Flow], patience: Patience) -> None:
        self.flows, self.patience = flows, patience
        self.start = 0.0
        self.seconds = max(flow.seconds for flow in flows)
        self.stop = threading.Event()
        self._sockets = list(dict.fromkeys(flow.sock for flow in flows))
        self._routes = {(flow.sock, flow.origin): flow for flow in flows}
        self._pool = os.urandom(_POOL_BYTES + _LARGEST_PAYLOAD)
        self._offset = 0
        self._last_packet = 0.0
        times = np.concatenate([flow.outgoing.times for flow in flows])
        order = np.argsort(times, kind="stable")
        counts = [len(flow.outgoing) for flow in flows]
        sizes = np.concatenate([flow.outgoing.sizes - wire.overhead(flow.sock) for flow in flows])
        columns = (
            np.repeat(np.arange(len(flows), dtype=np.int16), counts),
            np.concatenate([np.arange(count, dtype=np.int32) for count in counts]),
            sizes.clip(max(self.header_bytes, 1), _LARGEST_PAYLOAD).astype(np.int32),
            np.concatenate([flow.outgoing.uplink for flow in flows]),
        )
        # A memoryview hands out plain numbers several times faster than an array does.
        self._times: Sequence[float] = np.append(times[order], np.inf).data
        self._columns = [column[order].data for column in columns]

    def play(self, start: float, progress: Progress | None = None) -> None:
        """Return when every flow has an outcome. Ctrl-C ends them as ``interrupted``."""
        self.start = start
        for flow in self.flows:
            flow.heard = flow.spoke = start
        try:
            self._run(progress)
        except KeyboardInterrupt:
            self.stop.set()
        for flow in self.flows:
            if flow.outcome == "running":
                flow.outcome = "interrupted" if self.stop.is_set() else "complete"
        self._close()

    def _run(self, progress: Progress | None) -> None:
        times, clock, start = self._times, time.monotonic, self.start
        due, check = 0, -np.inf
        while True:
            now, burst_end = clock() - start, due + _BURST
            while times[due] <= now and due < burst_end:
                now = self._send(due)
                due += 1
            if now >= check:
                if not self._check(now + start, all_sent=due == len(times) - 1):
                    return
                if progress:
                    progress(now, self.seconds)
                check = now + _CHECK_S
            # Unlike poll and epoll, select takes a timeout finer than a millisecond.
            wait = max(min(times[due], check) + start - clock(), 0)
            for sock in select.select(self._sockets, [], [], wait)[0]:
                # Reading yields to sending, since the kernel has noted when each packet came;
                # but a sender that has fallen behind must still empty its queue.
                self._read(sock, np.inf if due == burst_end else times[due] + start)

    def _send(self, due: int) -> float:
        """Send one packet, and give the time."""
        index, numbers, sizes, uplinks = self._columns
        flow, number = self.flows[index[due]], numbers[due]
        now = time.monotonic()
        elapsed = now - self.start
        if flow.outcome == "running":
            end = self._offset + sizes[due] - self.header_bytes
            noise, self._offset = self._pool[self._offset : end], end % _POOL_BYTES
            if wire.send(flow.sock, self._header(uplinks[due], number, elapsed) + noise, flow.peer):
                flow.lateness[number] = elapsed - self._times[due]
                flow.spoke = now
        return elapsed

    def _header(self, uplink: int, number: int, elapsed: float) -> bytes:
        return HEADER.pack(UPLINK if uplink else DOWNLINK, number, int(elapsed * 1e6) & STAMP_MASK)

    def _read(self, sock: socket.socket, until: float) -> None:
        for _ in range(2 * _BURST):
            if (datagram := wire.receive(sock)) is None:
                return
            self._take(sock, *datagram)
            if time.monotonic() >= until:
                return

    def _take(self, sock: socket.socket, data: bytes, sender: wire.Address, arrived: float) -> None:
        if (flow := self._routes.get((sock, sender))) is None:
            return
        flow.heard = arrived
        if len(data) < HEADER.size or data[0] not in (UPLINK, DOWNLINK):
            if message := wire.decode(data):
                self._hear(flow, message)
            return
        way, number, stamp = HEADER.unpack_from(data)
        if number >= flow.expected or not np.isnan(flow.delays[number]):
            return
        elapsed, size = arrived - self.start, len(data) + wire.overhead(sock)
        micros = (int(elapsed * 1e6) - stamp + 2**31 & STAMP_MASK) - 2**31
        flow.delays[number] = micros / 1e6
        flow.received_bytes += size
        self._last_packet = arrived
        if flow.arrivals is not None:
            flow.arrivals.append((elapsed, size, way == UPLINK))

    def _hear(self, flow: Flow, message: Message) -> None:
        if message["say"] == "start":  # our answer was lost
            wire.send(flow.sock, wire.encode("started"), flow.peer)
        elif message["say"] == "report" and isinstance(message.get("figures"), dict):
            flow.report = message["figures"]
            if flow.outcome == "running" and message.get("outcome") != "complete":
                flow.outcome = "peer stopped"
            elif flow.outcome != "running" and not message.get("has_yours"):
                self._report(flow)

    def _check(self, now: float, all_sent: bool) -> bool:
        """Look after silent and idle flows, and say whether to go on."""
        running = [flow for flow in self.flows if flow.outcome == "running"]
        for flow in running:
            self._watch(flow, now)
        quiet = now - max(self.start + self.seconds, self._last_packet) >= self.patience.drain_s
        return bool(running) and not (all_sent and quiet) and not self.stop.is_set()

    def _watch(self, flow: Flow, now: float) -> None:
        if now - flow.heard > self.patience.timeout_s and flow.report is None:
            flow.outcome = "peer silent"
        elif now - flow.spoke > self.patience.timeout_s / 4:
            wire.send(flow.sock, wire.encode("alive"), flow.peer)
            flow.spoke = now

    def _report(self, flow: Flow) -> None:
        fields = {"outcome": flow.outcome, "has_yours": flow.report is not None}
        wire.send(flow.sock, wire.encode("report", **fields, figures=flow.figures()), flow.peer)

    def _close(self) -> None:
        """Swap figures, so that each end knows both directions."""
        waiting = [flow for flow in self.flows if flow.outcome != "peer silent"]
        for _ in range(_REPORTS):
            for flow in waiting:
                self._report(flow)
            if not (waiting := [flow for flow in waiting if flow.report is None]):
                return
            until = time.monotonic() + _CHECK_S
            while (left := until - time.monotonic()) > 0:
                for sock in select.select(self._sockets, [], [], left)[0]:
                    self._read(sock, until)
