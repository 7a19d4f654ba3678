"""Each slice's user plane beside the cell, so that a starved CPU delays the UEs' packets.

One cell's traffic costs a user plane only some 20 millicores, so it serves many like cells. Each
of them carries this cell's traffic after a lag of its own. All share a first-in, first-out buffer
for each link, and a CPU quota that Linux refills every 100 ms. The links take turns at the CPU.

An uplink packet waits here before its trip over the radio, and not after it as a real one does.
The waits add up alike, and the planes need not be simulated in step with the radio.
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
    fast_limit,
    fast_need,
)
from sliceloop.twin.settings import LikeCells
from sliceloop.twin.state import BORN, NEVER, SIZE, TAG, TICK, UE, Bearers

_CHECKS = CFS_PERIOD_MS // CHECK_MS
_BIN_MS = 10
_KERNEL_TICK_MS = 4  # at the 250 Hz of Debian's kernels
_MOST_LAGS = 200
_HELD = 1 << 14  # packets of this cell that one plane can hold

_PLANE = np.dtype(
    [(name, np.int64) for name in ("throttled", "quotas", "fast", "stopped")]
    + [(name, np.float64) for name in ("limit", "speed", "budget", "served", "offered")]
    + [(name, np.float64) for name in ("peak", "asked", "raised", "spent", "billed")]
    + [(name, np.float64, _CHECKS) for name in ("spent_by", "needs")]  # at the last few checks
)
#: One link through one plane.
_LANE = np.dtype(
    [(name, np.int64) for name in ("head", "held")]
    + [(name, np.float64) for name in ("buffer", "admitted", "served", "own", "losing", "owed")]
)
_PACKET = np.dtype([("place", np.float64), ("arrival", np.int32, TAG + 1)], align=True)
_SETTINGS = np.dtype(
    [(name, np.float64) for name in ("cells_per_lag", "least_bytes", "high", "step", "overhead")]
)


class PlaneState(NamedTuple):
    """Amounts are bytes, and CPU time is the bytes that it could forward.

    Attributes:
        lanes: By plane and link, as are ``held`` and ``coming``.
        coming: The other cells' load, in a ring of 10 ms bins.
        rows: For each link, how many packets have come out in this call.
    """

    planes: Array
    lanes: Array
    held: Array
    coming: Array
    lags: Array
    settings: Array
    rows: Array


class UserPlanes:
    """One user plane per slice. The twin calls ``forward``; the CPU loop calls the rest."""

    def __init__(self, load: LikeCells, spec: CpuSpec, slices: int, seed: int) -> None:
        self._load, self._spec = load, spec
        self._rng = np.random.default_rng([seed, 2])
        others, bins = load.like_cells - 1, round(load.spread_s * 1000 / _BIN_MS)
        lags = np.sort(self._rng.integers(1, bins, min(others, _MOST_LAGS), endpoint=True))
        lanes, cells_per_lag = np.zeros((slices, 2), _LANE), others / max(len(lags), 1)
        lanes["buffer"] = 1e6 * load.buffer_mb, 1e6 * (load.uplink_buffer_mb or load.buffer_mb)
        settings = cells_per_lag, load.least_bytes, spec.high, spec.step, load.overhead
        self.state = PlaneState(
            np.zeros(slices, _PLANE),
            lanes,
            np.zeros((slices, 2, _HELD), _PACKET),
            np.zeros((slices, 2, 1 << (bins + 1).bit_length())),
            lags,
            np.array([settings], _SETTINGS),
            np.zeros(2, np.int64),
        )
        self._out = np.empty((2, 0, TAG + 1), np.int32)
        self._limits = [spec.high] * slices
        self._asked = deque([self._limits] * spec.delay)
        self._since = 0.0
        self._begin_period()

    def forward(
        self, links: tuple[Bearers, Bearers], arrivals: tuple[Array, Array], start: int, stop: int
    ) -> Array:
        """By link, the packets that pass in ticks ``[start, stop)``, and those that are lost."""
        out = self.room_for(max(map(len, arrivals)))
        forward(self.state, links, arrivals, out, start, stop)
        return out

    def room_for(self, arrivals: int) -> Array:
        """An array that holds all that can come out when this many packets go in on each link."""
        if self._out.shape[1] < (most := arrivals + self.state.held[:, 0].size):
            self._out = np.empty((2, most, TAG + 1), np.int32)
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
        self.state.planes["fast"] = [one.fast and not self._spec.delay for one in commands]
        self._asked.append([self._spec.snap(one.millicores) for one in commands])
        self._limits = self._asked.popleft()
        self._begin_period()

    def _begin_period(self) -> None:
        noise = self._rng.lognormal(0, self._load.cost_noise, len(self._limits))
        self._costs = [self._spec.cost * factor for factor in noise.tolist()]
        planes = self.state.planes
        planes["speed"] = [125 / cost for cost in self._costs]  # bytes a ms, for each millicore
        planes["asked"] = self._limits
        planes["limit"] = np.where(planes["fast"], planes["limit"], self._limits)


@kernel
def forward(
    state: PlaneState,
    links: tuple[Bearers, Bearers],
    arrivals: tuple[Array, Array],
    out: Array,
    start: int,
    stop: int,
) -> None:
    per_ms, ues = links[0].link[0]["per_ms"], links[0].ues
    sliced = len(links[0].slices) > 1  # An unsliced radio still has a plane for each slice.
    state.rows[0] = state.rows[1] = 0
    for tti in range(start // per_ms, stop // per_ms):
        tick = (tti + 1) * per_ms - 1
        for k in range(2):
            cursors, table = links[k].link[0], arrivals[k]
            while table[cursors["next_forwarded"], TICK] <= tick:
                arrival = table[cursors["next_forwarded"]]
                ue = ues[arrival[UE]]
                if not _hold(state, ue["slice"] if sliced else ue["home"], k, arrival):
                    _emit(state, out, k, tick, arrival, -1)
                cursors["next_forwarded"] += 1
        for s in range(len(state.planes)):
            if tti % CHECK_MS == 0:
                _check(state.planes[s], state.settings[0], tti // CHECK_MS)
            for k in range(2):
                _take_others(state, s, k, tti)
            _work(state.planes[s], state.lanes[s, 0], state.lanes[s, 1], state.settings[0], tti)
            for k in range(2):
                lane, held = state.lanes[s, k], state.held[s, k]
                while lane["held"] and held[lane["head"]]["place"] <= lane["served"]:
                    _emit(state, out, k, tick, held[lane["head"]]["arrival"], 1)
                    lane["head"] = (lane["head"] + 1) & (_HELD - 1)
                    lane["held"] -= 1
    for k in range(2):
        out[k, state.rows[k], TICK], links[k].link[0]["next"] = NEVER, 0


@inner
def _hold(state: PlaneState, s: int, k: int, arrival: Array) -> bool:
    """Put one of this cell's packets in the buffer, unless it is lost."""
    lane, settings = state.lanes[s, k], state.settings[0]
    size = max(arrival[SIZE], settings["least_bytes"])
    state.planes[s]["offered"] += size
    lane["own"] += size
    # The buffer is a fluid, so this cell loses the same share of packets as the rest.
    lane["owed"] += lane["losing"]
    alone = settings["cells_per_lag"] == 0
    full = alone and lane["admitted"] - lane["served"] + size > lane["buffer"]
    if full or lane["owed"] >= 1 or lane["held"] == _HELD:
        lane["owed"] = max(lane["owed"] - 1, 0)
        return False
    lane["admitted"] += size
    packet = state.held[s, k, (lane["head"] + lane["held"]) & (_HELD - 1)]
    packet["place"] = lane["admitted"]
    for column in range(TAG + 1):
        packet["arrival"][column] = arrival[column]
    lane["held"] += 1
    return True


_fast_need, _fast_limit = inner(fast_need), inner(fast_limit)


@inner
def _check(plane: Record, settings: Record, number: int) -> None:
    """The fast path. As in Linux, a new limit refills the budget."""
    spent_by, needs, limit = plane["spent_by"], plane["needs"], plane["limit"]
    period = (plane["spent"] - spent_by[number % _CHECKS]) / plane["speed"] / CFS_PERIOD_MS
    last = (plane["spent"] - spent_by[(number - 1) % _CHECKS]) / plane["speed"] / CHECK_MS
    spent_by[number % _CHECKS], plane["peak"] = plane["spent"], max(plane["peak"], period)
    needs[number % _CHECKS] = need = _fast_need(limit, period, last)
    for k in range(_CHECKS):
        need = max(need, needs[k])
    asked, step = plane["asked"], settings["step"]
    wanted = _fast_limit(limit, asked, need)
    if plane["fast"] and wanted != limit:
        wanted = asked + step * math.ceil((wanted - asked) / step) if step else wanted
        plane["limit"] = min(wanted, settings["high"])
    if plane["limit"] != limit:
        _refill(plane, 0.0)


@inner
def _take_others(state: PlaneState, s: int, k: int, tti: int) -> None:
    """Take in a millisecond of the other cells' bytes, and add a bin that ends to their future."""
    lane, coming, now = state.lanes[s, k], state.coming[s, k], tti // _BIN_MS
    others = coming[now & (len(coming) - 1)] / _BIN_MS
    taken = min(others, max(lane["buffer"] - lane["admitted"] + lane["served"], 0.0))
    lane["losing"] = 1 - taken / others if taken < others else 0.0
    lane["admitted"] += taken
    state.planes[s]["offered"] += others
    if tti % _BIN_MS == _BIN_MS - 1:
        load = lane["own"] * state.settings[0]["cells_per_lag"]
        coming[now & (len(coming) - 1)] = lane["own"] = 0
        if load:
            for n in range(len(state.lags)):
                coming[np.uint32((now + state.lags[n]) & (len(coming) - 1))] += load


@inner
def _work(plane: Record, down: Record, up: Record, settings: Record, tti: int) -> None:
    """Forward what the quota allows in one millisecond.

    Linux sees that a busy thread has used up its quota only at the next tick. The overrun is a debt
    on later periods, so a quota of a few milliseconds can lose a whole one.
    """
    plane["raised"] += plane["limit"] - plane["asked"]
    if tti % CFS_PERIOD_MS == 0:
        _refill(plane, min(plane["budget"], 0.0))
        plane["quotas"] += 1
    if not plane["stopped"]:
        overrun = 1000 * plane["speed"]  # one core's millisecond
        room = min(max(plane["budget"], 0.0) + overrun, settings["high"] * plane["speed"])
        served = _serve(up, max(room / 2, room - down["admitted"] + down["served"]))
        served += _serve(down, room - served)
        idle = down["served"] == down["admitted"] and up["served"] == up["admitted"]
        spent = served + idle * settings["overhead"] * plane["speed"]
        plane["served"] += served
        plane["budget"] -= spent
        plane["spent"] += spent
        plane["stopped"] = plane["budget"] <= 0 and (idle or (tti + 1) % _KERNEL_TICK_MS == 0)
    if tti % CFS_PERIOD_MS == CFS_PERIOD_MS - 1:  # Linux counts only a period that ends throttled.
        plane["throttled"] += plane["stopped"]


@inner
def _refill(plane: Record, debt: float) -> None:
    plane["budget"] = debt + plane["limit"] * plane["speed"] * CFS_PERIOD_MS
    plane["stopped"] = plane["budget"] <= 0


@inner
def _serve(lane: Record, most: float) -> float:
    before: float = lane["served"]
    lane["served"] = after = min(lane["admitted"], before + most)
    return float(after - before)


@inner
def _emit(state: PlaneState, out: Array, k: int, tick: int, arrival: Array, sign: int) -> None:
    row = out[k, state.rows[k]]
    row[TICK], row[UE], row[SIZE] = tick, arrival[UE], sign * arrival[SIZE]
    row[BORN], row[TAG] = arrival[BORN], arrival[TAG]
    state.rows[k] += 1


@kernel
def _take(planes: Array, index: int) -> tuple[float, float, float, float, float, float]:
    """The counters since the last call. What the fast path raised is in millicore-milliseconds."""
    plane = planes[index]
    throttled = min(plane["throttled"] / max(plane["quotas"], 1), 1.0)
    spent, plane["billed"] = plane["spent"] - plane["billed"], plane["spent"]
    taken = spent, plane["offered"], plane["served"], throttled, plane["peak"], plane["raised"]
    plane["offered"] = plane["served"] = plane["peak"] = plane["raised"] = 0
    plane["throttled"] = plane["quotas"] = 0
    return taken
