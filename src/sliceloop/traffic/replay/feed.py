"""A replay as live traffic for a simulated cell."""

import threading
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np

from sliceloop.core.slices import Label
from sliceloop.traffic.replay import wire
from sliceloop.traffic.replay.flow import Patience
from sliceloop.traffic.replay.handshake import answer
from sliceloop.traffic.replay.player import Player
from sliceloop.traffic.trace import Trace

_MOST_WAITING = 1_000_000


@dataclass(frozen=True)
class LiveSource:
    """One UE of a replay. Ask for each window once, in order, after it has ended."""

    name: str
    label: Label | None
    arrivals: deque[tuple[float, int, bool]]

    def window(self, start: float, seconds: float) -> Trace:
        """The packets that have come and were not given before. Overdue ones are at time zero."""
        packets = []
        while self.arrivals and self.arrivals[0][0] < start + seconds:
            packets.append(self.arrivals.popleft())
        times, sizes, uplink = np.array(packets, float).reshape(-1, 3).T
        times = np.maximum.accumulate((times - start).clip(0))
        return Trace(times, sizes.astype(np.int64), uplink > 0, self.name, self.label)


class Feed:
    """Stands in for the gNB end, and has the UE end send it the packets of both directions.

    Attributes:
        address: Where it listens.
        start: The replay's second zero on the monotonic clock.
        done: Set once the replay has ended, or its UE end has fallen silent.
    """

    def __init__(self, address: wire.Address, patience: Patience | None = None) -> None:
        self._sock = wire.open_socket(address)
        self._patience = patience or Patience()
        self._playing: tuple[Player, threading.Thread] | None = None
        self.address: wire.Address = self._sock.getsockname()
        self.start = 0.0
        self.done = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._playing:
            self._playing[0].stop.set()
            self._playing[1].join()
        self._sock.close()

    def accept(self) -> list[LiveSource]:
        """Wait for a UE end's handshake, and give its UEs. ``start`` is then a moment away."""
        flows, self.start = answer(None, self._sock, self._patience.wait_s)
        sources = []
        for flow in flows:
            flow.arrivals = deque(maxlen=_MOST_WAITING)
            sources.append(LiveSource(flow.outgoing.name, flow.outgoing.label, flow.arrivals))
        player = Player(flows, self._patience)
        self._playing = player, threading.Thread(target=self._receive, args=[player], daemon=True)
        self._playing[1].start()
        return sources

    def _receive(self, player: Player) -> None:
        try:
            player.play(self.start)
        finally:
            self.done.set()
