"""Nothing is replayed until both ends have answered each other and agreed when to begin."""

import math
import secrets
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field

from sliceloop.core.config import Config, Name
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CLASSES
from sliceloop.traffic.replay import wire
from sliceloop.traffic.replay.flow import MAX_SECONDS, MAX_UES, Flow, digest
from sliceloop.traffic.replay.wire import Address, Message
from sliceloop.traffic.source import SILENCE
from sliceloop.traffic.trace import MAX_PACKETS, Trace

# An idle UE waits up to 40 ms for its turn to ask for a grant. Probes 37 ms apart sweep that cycle,
# so one of them hardly waits.
_PROBES, _PROBE_S = 14, 0.037
_RETRY_S, _LONGEST_RETRY_S = 0.2, 0.5
_GREETINGS_S = 2.0  # the most that all pauses between UEs' first hellos add up to
_CLOCK_SLACK_S = 0.002
_LEAD_S = 0.3
_MOST_CALLERS = 16


class _Hello(Config):
    session: str = Field(max_length=64)
    index: int = Field(ge=0, lt=MAX_UES)
    count: int = Field(ge=1, le=MAX_UES)
    name: str = Field(max_length=80)
    label: Annotated[int, Field(ge=0, lt=len(CLASSES))] | Name | None
    digest: str
    packets: int = Field(ge=0, le=MAX_PACKETS)
    seconds: float = Field(ge=0, le=MAX_SECONDS)
    clock: float


class _Call:
    """The UE end's hellos. Only one UE speaks at a time, so that a cell wakes them one by one.

    Attributes:
        up: For each answered hello, its delay plus the gNB end's clock less ours.
        down: For each answer, its delay less that same difference.
    """

    def __init__(self, traces: Sequence[Trace], peer: Address, wait_s: float) -> None:
        self.session, self._peer, self._wait_s = secrets.token_hex(8), peer, wait_s
        self._hellos = [
            {"session": self.session, "index": index, "count": len(traces), "name": trace.name[:80]}
            | {"label": trace.label, "digest": digest(trace)}
            | {"packets": len(trace), "seconds": trace.duration}
            for index, trace in enumerate(traces)
        ]
        self.up: list[float] = []
        self.down: list[float] = []

    def greet(self, index: int, sock: socket.socket) -> tuple[Message, Address]:
        """Say hello now and then, until it is answered."""
        deadline, pause = time.monotonic() + self._wait_s, _RETRY_S
        while time.monotonic() < deadline:
            for welcome in self.hello(index, sock, pause):
                return welcome
            pause = min(2 * pause, _LONGEST_RETRY_S)
        raise UserError(
            f"no answer from {wire.show(self._peer)} in {self._wait_s:g} s, so nothing was "
            "replayed; start `sliceloop replay gnb` there, or check the address and the firewall"
        )

    def hello(
        self, index: int, sock: socket.socket, seconds: float
    ) -> Iterator[tuple[Message, Address]]:
        """Send one, and yield each answer that comes within ``seconds`` with its sender."""
        payload = wire.encode("hello", **self._hellos[index], clock=time.monotonic())
        wire.send(sock, payload, self._peer)
        for _, message, sender, arrived in wire.messages([sock], seconds):
            if message.get("session") != self.session:
                continue
            if message["say"] == "refuse":
                raise UserError(f"{wire.show(self._peer)} refused: {message['why']}")
            self.up.append(message["heard"] - message["echo"])
            self.down.append(arrived - message["clock"])
            yield message, sender


def call(
    traces: Sequence[Trace],
    sockets: Sequence[socket.socket],
    peer: Address,
    wait_s: float,
    shared_clock: bool = False,
) -> tuple[list[Flow], float]:
    """The UE end's side. Gives the flows, and when they begin on the monotonic clock."""
    hellos, welcomes = _Call(traces, peer, wait_s), []
    for index, sock in enumerate(sockets):
        welcomes.append(hellos.greet(index, sock))
        time.sleep(min(_PROBE_S, _GREETINGS_S / len(sockets)))
    terms = welcomes[0][0]
    shared_clock |= terms["shared_clock"]
    for _ in range(0 if shared_clock else _PROBES):
        list(hellos.hello(0, sockets[0], _PROBE_S))

    # No delay is negative, so the clocks' difference lies between these. The middle is right only
    # if the quickest delay is the same both ways.
    least, most = -min(hellos.down), min(hellos.up)
    offset, error = (least + most) / 2, (most - least) / 2
    if shared_clock:
        offset, estimate = _epoch() - terms["epoch"], offset
        if abs(offset - estimate) > error + _CLOCK_SLACK_S:
            raise UserError(
                f"the two hosts' clocks differ by about {1000 * abs(offset - estimate):.0f} ms; "
                "synchronise them with PTP or NTP, or leave out --shared-clock"
            )
    clock_error = None if shared_clock else error
    flows = []
    for sock, trace, (_, sender) in zip(sockets, traces, welcomes, strict=True):
        outgoing = trace if terms["both"] else trace.select(trace.uplink)
        expected = len(trace) - len(outgoing)
        flows.append(
            Flow("ue", sock, peer, sender, outgoing, expected, trace.duration, clock_error)
        )

    # One hello may have waited for the other end to start, which says nothing of the link.
    trip = min(max(hellos.up) + max(hellos.down), 1.0)
    start = time.monotonic() + _LEAD_S + 4 * trip + 1e-7 * sum(map(len, traces))
    agreed = {"cookie": terms["cookie"], "at": start + offset, "clock_error": clock_error}
    request = wire.encode("start", session=hellos.session, **agreed)
    deadline = time.monotonic() + wait_s
    while time.monotonic() < deadline:
        wire.send(sockets[0], request, peer)
        replies = wire.messages(sockets[:1], max(trip, _PROBE_S))
        if any(said["say"] == "started" for _, said, _, _ in replies):
            return flows, start
    raise UserError(f"{wire.show(peer)} fell silent during the handshake; start both ends again")


def _epoch() -> float:
    """The Unix time at which the monotonic clock read zero. A pause between reads adds to it."""
    return min(-time.monotonic() + time.time() for _ in range(3))


@dataclass
class _Caller:
    cookie: str = field(default_factory=lambda: secrets.token_hex(8))
    ues: dict[int, tuple[_Hello, Address]] = field(default_factory=dict)


def answer(
    traces: Sequence[Trace] | None, sock: socket.socket, wait_s: float, shared_clock: bool = False
) -> tuple[list[Flow], float]:
    """The gNB end's side. With no ``traces`` it sends nothing, and asks for both directions."""
    digests = dict(enumerate(map(digest, traces or ())))
    callers: dict[str, _Caller] = {}
    trouble = "start `sliceloop replay ue` with this address as its --peer"
    for _, message, sender, arrived in wire.messages([sock], wait_s):
        say, session = message.pop("say"), str(message.get("session"))
        if say == "hello":
            try:
                hello = _Hello(**message)
            except UserError:
                continue
            if digests and (
                hello.count != len(digests) or hello.digest != digests.get(hello.index)
            ):
                trouble = "the two ends hold different traffic; give both the same options"
                wire.send(sock, wire.encode("refuse", session=session, why=trouble), sender)
                continue
            if session not in callers and len(callers) >= _MOST_CALLERS:
                del callers[next(iter(callers))]
            caller = callers.setdefault(session, _Caller())
            caller.ues[hello.index] = hello, sender
            terms = {"session": session, "cookie": caller.cookie, "both": traces is None}
            terms |= {"shared_clock": shared_clock, "epoch": _epoch()}
            clocks = {"echo": hello.clock, "heard": arrived, "clock": time.monotonic()}
            wire.send(sock, wire.encode("welcome", **terms, **clocks), sender)
        elif say == "start" and session in callers and _may_start(callers[session], message):
            wire.send(sock, wire.encode("started"), sender)
            return _flows(callers[session], traces, sock, message.get("clock_error")), message["at"]
    raise UserError(
        f"no replay began on {wire.show(sock.getsockname())} in {wait_s:g} s; {trouble}"
    )


def _may_start(caller: _Caller, message: Message) -> bool:
    everyone = all(sorted(caller.ues) == list(range(h.count)) for h, _ in caller.ues.values())
    numbers = [message.get("at"), message.get("clock_error") or 0.0]
    timed = all(isinstance(number, float) and math.isfinite(number) for number in numbers)
    small = sum(hello.packets for hello, _ in caller.ues.values()) <= MAX_PACKETS
    return everyone and timed and small and message.get("cookie") == caller.cookie


def _flows(
    caller: _Caller, traces: Sequence[Trace] | None, sock: socket.socket, clock_error: float | None
) -> list[Flow]:
    flows = []
    for index, (hello, address) in sorted(caller.ues.items()):
        if traces is None:
            outgoing = replace(SILENCE, name=hello.name, label=hello.label)
        else:
            outgoing = traces[index].select(~traces[index].uplink)
        expected = hello.packets - len(outgoing)
        flows.append(
            Flow("gnb", sock, address, address, outgoing, expected, hello.seconds, clock_error)
        )
    return flows
