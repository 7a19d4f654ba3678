"""Each slice's user plane in front of the cell, so that a starved CPU delays the UEs' packets.

One cell's traffic costs a user plane only some 20 millicores, so it serves many like cells. Each
of them carries this cell's downlink traffic after a lag of its own. All share one first-in,
first-out buffer, and a CPU quota that Linux refills every 100 ms.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sliceloop.core.arrays import Array, Record, inner, kernel
from sliceloop.core.userplane import (
    CFS_PERIOD_MS,
    CHECK_MS,
    CpuCommand,
    CpuObservation,
    CpuSpec,
    coming_use,
    fast_limit,
)
from sliceloop.twin.settings import LikeCells
from sliceloop.twin.state import BORN, NEVER, SIZE, TAG, TICK, UE, Bearers

_CHECKS = CFS_PERIOD_MS // CHECK_MS
_BIN_MS = 10
_MOST_LAGS = 200
_HELD = 1 << 14  # packets of this cell that one plane can hold

_PLANE = np.dtype(
    [(name, np.int64) for name in ("head", "held", "throttled", "quotas", "fast")]
    + [(name, np.float64) for name in ("limit", "speed", "budget", "admitted", "served")]
    + [(name, np.float64) for name in ("need", "peak", "asked", "raised", "spent", "billed")]
    + [(name, np.float64) for name in ("reported", "offered", "own", "losing", "owed")]
)
_PACKET = np.dtype([("place", np.float64), ("arrival", np.int32, TAG + 1)], align=True)


class PlaneState(NamedTuple):
    """Amounts are bytes, and CPU time is the bytes that it could forward.

    Attributes:
        coming: The other cells' load on each plane, in a ring of 10 ms bins.
        checks: What each plane had spent at the fast path's last few checks.
        settings: The cells that each lag stands for, the buffer, the limits' top and step, and
            the overhead.
    """

    planes: Array
    held: Array
    coming: Array
    lags: Array
    checks: Array
    settings: Array


class UserPlanes:
    """One user plane per slice. The twin calls ``forward``; the CPU loop calls the rest."""

    def __init__(self, load: LikeCells, spec: CpuSpec, slices: int, seed: int) -> None:
        self._load, self._spec = load, spec
        self._rng = np.random.default_rng([seed, 2])
        others, bins = load.like_cells - 1, round(load.spread_s * 1000 / _BIN_MS)
        lags = np.sort(self._rng.integers(1, bins, min(others, _MOST_LAGS), endpoint=True))
        sizes = load.buffer_mb * 1e6, spec.high, spec.step
        self.state = PlaneState(
            np.zeros(slices, _PLANE),
            np.zeros((slices, _HELD), _PACKET),
            np.zeros((slices, 1 << (bins + 1).bit_length())),
            lags,
            np.zeros((slices, _CHECKS)),
            np.array([others / max(len(lags), 1), *sizes, load.overhead]),
        )
        self._out = np.empty((0, TAG + 1), np.int32)
        self._limits = [spec.high] * slices
        self._asked = deque([self._limits] * spec.delay)
        self._since = 0.0
        self._begin_period()

    def forward(self, link: Bearers, arrivals: Array, start: int, stop: int) -> Array:
        """The packets that reach the cell in ticks ``[start, stop)``, and those lost on the way."""
        out = self.room_for(len(arrivals))
        forward(self.state, link, arrivals, out, start, stop)
        return out

    def room_for(self, arrivals: int) -> Array:
        """An array that holds all that can come out when this many packets go in."""
        if len(self._out) < (most := arrivals + self.state.held.size):
            self._out = np.empty((most, TAG + 1), np.int32)
        return self._out

    def observe(self, time: float) -> list[CpuObservation]:
        """Report the period that ends at ``time``."""
        span_ms, self._since = 1000 * (time - self._since), time
        reports, to_mbps = [], 8e-3 / span_ms
        for index, (limit, cost) in enumerate(zip(self._limits, self._costs, strict=True)):
            spent, offered, served, throttled, peak, raised = _take(self.state.planes, index)
            amounts = spent * to_mbps * cost, offered * to_mbps, served * to_mbps
            known: dict[str, Any] = {
                "throttled": throttled,
                "peak": peak,
                "lag_s": self._spec.delay,
            }
            reports.append(CpuObservation(time, limit + raised / span_ms, *amounts, **known))
        return reports

    def apply(self, commands: Sequence[CpuCommand]) -> None:
        """Take one limit per slice. It is in force after the delay; with none, it may be fast."""
        limits = []
        for plane, command in zip(self.state.planes, commands, strict=True):
            plane["fast"] = fast = command.fast and not self._spec.delay
            wanted = fast_limit(command.millicores, plane["need"]) if fast else command.millicores
            limits.append(self._spec.snap(wanted))
        self._asked.append(limits)
        self._limits = self._asked.popleft()
        self._begin_period()

    def _begin_period(self) -> None:
        noise = self._rng.lognormal(0, self._load.cost_noise, len(self._limits))
        self._costs = [self._spec.cost * factor for factor in noise.tolist()]
        self.state.planes["speed"] = [125 / cost for cost in self._costs]  # bytes a ms, a millicore
        self.state.planes["limit"] = self.state.planes["asked"] = self._limits


@kernel
def forward(
    state: PlaneState, link: Bearers, arrivals: Array, out: Array, start: int, stop: int
) -> None:
    cursors, count = link.link[0], 0
    following, per_ms = cursors["next_forwarded"], cursors["per_ms"]
    last_bin = state.coming.shape[1] - 1
    for tti in range(start // per_ms, stop // per_ms):
        tick = (tti + 1) * per_ms - 1
        while arrivals[following, TICK] <= tick:
            arrival = arrivals[following]
            if not _hold(state, link.ues[arrival[UE]]["slice"], arrival):
                count = _emit(out, count, tick, arrival, -1)
            following += 1
        for s in range(len(state.planes)):
            plane = state.planes[s]
            others = state.coming[s, tti // _BIN_MS & last_bin] / _BIN_MS
            if tti % CHECK_MS == 0:
                _check(state, s, tti // CHECK_MS)
            _work(plane, others, state.settings, tti)
            while plane["held"] and state.held[s, plane["head"]]["place"] <= plane["served"]:
                count = _emit(out, count, tick, state.held[s, plane["head"]]["arrival"], 1)
                plane["head"] = (plane["head"] + 1) & (_HELD - 1)
                plane["held"] -= 1
            if tti % _BIN_MS == _BIN_MS - 1:
                _echo(state, s, tti // _BIN_MS)
    out[count, TICK] = NEVER
    cursors["next_forwarded"], cursors["next"] = following, 0


@inner
def _hold(state: PlaneState, s: int, arrival: Array) -> bool:
    """Put one of this cell's packets in the buffer, unless it is lost."""
    plane, size = state.planes[s], arrival[SIZE]
    plane["offered"] += size
    plane["own"] += size
    # The buffer is a fluid, so this cell loses the same share of packets as the rest.
    plane["owed"] += plane["losing"]
    alone = state.settings[0] == 0
    full = alone and plane["admitted"] - plane["served"] + size > state.settings[1]
    if full or plane["owed"] >= 1 or plane["held"] == _HELD:
        plane["owed"] = max(plane["owed"] - 1, 0)
        return False
    plane["admitted"] += size
    packet = state.held[s, (plane["head"] + plane["held"]) & (_HELD - 1)]
    packet["place"] = plane["admitted"]
    for column in range(TAG + 1):
        packet["arrival"][column] = arrival[column]
    plane["held"] += 1
    return True


_coming_use, _fast_limit = inner(coming_use), inner(fast_limit)


@inner
def _check(state: PlaneState, s: int, number: int) -> None:
    """The fast path. As in Linux, a new limit refills the budget."""
    plane, checks = state.planes[s], state.checks[s]
    period = (plane["spent"] - checks[number % _CHECKS]) / plane["speed"] / CFS_PERIOD_MS
    last = (plane["spent"] - checks[(number - 1) % _CHECKS]) / plane["speed"] / CHECK_MS
    checks[number % _CHECKS] = plane["spent"]
    plane["need"], plane["peak"] = _coming_use(period, last), max(plane["peak"], period)
    high, step = state.settings[2], state.settings[3]
    more = min(_fast_limit(plane["limit"], plane["need"]), high) - plane["limit"]
    if plane["fast"] and more > 0:
        more = step * math.ceil(more / step) if step else more
        plane["limit"] = min(plane["limit"] + more, high)
        plane["budget"] = plane["limit"] * plane["speed"] * CFS_PERIOD_MS


@inner
def _work(plane: Record, others: float, settings: Array, tti: int) -> None:
    """One millisecond: take in the other cells' bytes, and forward what the quota allows."""
    buffer, high, overhead = settings[1], settings[2], settings[4]
    plane["raised"] += plane["limit"] - plane["asked"]
    if tti % CFS_PERIOD_MS == 0:
        plane["budget"] = plane["limit"] * plane["speed"] * CFS_PERIOD_MS
        plane["quotas"] += 1
    taken = min(others, max(buffer - plane["admitted"] + plane["served"], 0.0))
    plane["losing"] = 1 - taken / others if taken < others else 0.0
    plane["offered"] += others
    plane["admitted"] += taken
    served = min(plane["admitted"], plane["served"] + min(plane["budget"], high * plane["speed"]))
    if plane["budget"] > 0:
        waking = overhead * plane["speed"] if served == plane["admitted"] else 0.0
        spent = min(served - plane["served"] + waking, plane["budget"])
        plane["budget"] -= spent
        plane["spent"] += spent
        if plane["budget"] < 1:
            plane["budget"] = 0
    if tti % CFS_PERIOD_MS == CFS_PERIOD_MS - 1:  # Linux counts only a period that ends throttled.
        plane["throttled"] += plane["budget"] == 0
    plane["served"] = served


@inner
def _echo(state: PlaneState, s: int, ended: int) -> None:
    """Add the bin that has ended to the other cells' future."""
    coming, load = state.coming[s], state.planes[s]["own"] * state.settings[0]
    coming[ended & (len(coming) - 1)] = state.planes[s]["own"] = 0
    if load:
        for k in range(len(state.lags)):
            coming[np.uint32((ended + state.lags[k]) & (len(coming) - 1))] += load


@inner
def _emit(out: Array, row: int, tick: int, arrival: Array, sign: int) -> int:
    out[row, TICK], out[row, UE], out[row, SIZE] = tick, arrival[UE], sign * arrival[SIZE]
    out[row, BORN], out[row, TAG] = arrival[BORN], arrival[TAG]
    return row + 1


@kernel
def _take(planes: Array, index: int) -> tuple[float, float, float, float, float, float]:
    """The counters since the last call. What the fast path raised is in millicore-milliseconds."""
    plane = planes[index]
    throttled = min(plane["throttled"] / max(plane["quotas"], 1), 1.0)
    spent, served = plane["spent"] - plane["billed"], plane["served"] - plane["reported"]
    taken = spent, plane["offered"], served, throttled, plane["peak"], plane["raised"]
    plane["billed"], plane["reported"] = plane["spent"], plane["served"]
    plane["offered"] = plane["peak"] = plane["raised"] = 0
    plane["throttled"] = plane["quotas"] = 0
    return taken
