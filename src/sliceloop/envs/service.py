"""Each slice's service in one period, judged by its SLA, and the reward that follows from it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sliceloop.core.arrays import Array, Floats, inner, jit, pinned
from sliceloop.core.cell import Cell
from sliceloop.core.link import cell_mbps
from sliceloop.core.radio import Observation, Service
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.needs import promises
from sliceloop.twin.delivery import too_late, too_slow, within_rate
from sliceloop.twin.queues import HELD_MS
from sliceloop.twin.state import Bearers

#: The keys of ``info["service"]``, each with a value for every slice.
FIGURES = (
    *("downlink_mbps", "offered_mbps", "late_share", "drop_share"),
    *("uplink_mbps", "uplink_offered_mbps", "uplink_late_share", "uplink_drop_share"),
    *("violated", "shortfall"),
)
_WIDTH, _VIOLATED, _SHORTFALL = 10, 8, 9
#: What best effort can add to the reward, where breaking every SLA takes up to 1 from it.
BEST_EFFORT = 0.1

# What is counted for each link and slice. Sizes are megabits, and ``_BUSY`` is seconds.
_OFFERED, _DROPPED, _LATE, _OFFERED_SIZE, _SENT_SIZE, _BUSY, _HELD, _COUNTS = range(8)
# What a reading of the twin also remembers: how far busy ticks had been counted, and to what.
_COUNTED_TO, _COUNTED, _PENDING, _MEMORY = range(_HELD, _HELD + 4)


class Judge:
    """Applies the clauses of a run's verdicts to each period, where those take whole seconds.

    A slice that violates its SLA costs a half, and the other half by its shortfall: the part of
    its rate that it missed, or the share of its packets that were late. The reward is minus the
    mean cost, weighted by one over the rank of each slice's priority, plus ``BEST_EFFORT`` times
    the mean over the other slices of log(1 + Mbit/s), as a part of the cell's greatest.
    """

    def __init__(self, cell: Cell) -> None:
        self._cell, slas = cell, promises(cell)
        self._terms = np.zeros((2, len(cell.slices), 3))
        for link, index in np.ndindex(self._terms.shape[:2]):
            if sla := slas[link][index]:
                self._terms[link, index] = sla.mbps or 0, sla.delay_ms or 0, sla.reliability
        promised = self._terms.any(axis=(0, 2))
        priorities = np.array([one.priority or math.inf for one in cell.slices])
        weights = promised / (1 + np.unique(priorities[promised]).searchsorted(priorities))
        self.weights: Floats = weights / (weights.sum() or 1)
        spare = (BEST_EFFORT if promised.any() else 1) / max((~promised).sum(), 1)
        self._spare = spare / math.log1p(cell_mbps(cell)[-1])
        self._counts = np.zeros((2, len(cell.slices), _COUNTS))
        self._memory = np.zeros((2, len(cell.slices), _MEMORY))
        # Each radio has its own types, so each judge pins its own.
        self._read = pinned.__wrapped__(_read)
        #: Each slice's part in the latest reward.
        self.parts = np.zeros(len(cell.slices))

    def of_twin(self, links: Sequence[Bearers], now_ms: int) -> tuple[dict[str, Any], float]:
        """The ``info`` of the period since the last call, and its reward."""
        per_ms = self._cell.slots_per_ms
        for k, link in enumerate(links):
            tables = link.ues, link.rings, link.totals, link.seconds
            self._read(*tables, now_ms * per_ms, per_ms, self._memory, self._counts, k)
        return self._judge()

    def of_kpis(self, obs: Observation) -> tuple[dict[str, Any], float]:
        """The same from a record, which holds no packets. A queue's wait is its size over its rate.

        Where late packets were not counted, all of a UE's are late if that wait is too long.
        """
        period, known = self._cell.period_s, np.nan_to_num(obs.kpis)
        members = obs.slices == np.arange(len(self._cell.slices))[:, None]
        for k, link in enumerate(((Kpi.TX_BRATE, Kpi.DL_BUFFER), (Kpi.RX_BRATE, Kpi.UL_BUFFER))):
            mbps, queued = known[:, link[0]], known[:, link[1]] * 8e-6
            wait_ms = 1000 * queued / np.maximum(mbps, 1e-9)
            rows = np.zeros((len(mbps), _COUNTS))
            rows[:, _OFFERED_SIZE] = rows[:, _SENT_SIZE] = mbps * period
            rows[:, _OFFERED], rows[:, _HELD] = mbps + queued > 0, wait_ms > HELD_MS
            rows[:, _LATE] = wait_ms > self._terms[k, obs.slices, 1]
            rows[:, _LATE] *= self._terms[k, obs.slices, 1] > 0
            if k == 0 and obs.service is not None:
                counted = obs.service[:, [Service.OFFERED, Service.DROPPED, Service.LATE]]
                whole = ~np.isnan(counted).any(axis=1)
                rows[whole, :3] = counted[whole]
            self._counts[k] = members @ rows
        self._counts[:, :, _BUSY] = period
        return self._judge()

    def _judge(self) -> tuple[dict[str, Any], float]:
        figures, cost, reward = _judge(
            self._counts, self._terms, self.weights, self._spare, self._cell.period_s, self.parts
        )
        return {"service": dict(zip(FIGURES, figures, strict=True)), "cost": cost}, reward


@jit
def _judge(
    counts: Floats, terms: Floats, weights: Floats, spare: float, period_s: float, parts: Floats
) -> tuple[Floats, float, float]:
    figures, violated, promised = np.zeros((len(weights), _WIDTH)), 0.0, 0
    for s, out in enumerate(figures):
        for link in range(2):
            count, (mbps, deadline, reliability) = counts[link, s], terms[link, s]
            late = min(count[_LATE] / max(count[_OFFERED], 1), 1)
            out[4 * link] = count[_SENT_SIZE] / period_s
            out[4 * link + 1] = count[_OFFERED_SIZE] / period_s
            out[4 * link + 2] = late
            out[4 * link + 3] = min(count[_DROPPED] / max(count[_OFFERED], 1), 1)
            sent, busy = count[_SENT_SIZE], count[_BUSY]
            if too_slow(count[_HELD], sent, mbps, busy):
                out[_SHORTFALL] = max(out[_SHORTFALL], 1 - sent / (mbps * busy))
            owed = not mbps or within_rate(count[_OFFERED_SIZE], mbps, period_s)
            if deadline and owed and too_late(late, 1, reliability):
                out[_SHORTFALL] = max(out[_SHORTFALL], late)
        out[_VIOLATED] = out[_SHORTFALL] > 0
        if weights[s]:
            parts[s] = -weights[s] * (out[_VIOLATED] + out[_SHORTFALL]) / 2
            violated, promised = violated + out[_VIOLATED], promised + 1
        else:
            parts[s] = spare * math.log1p(out[0] + out[4])
    return figures.T.copy(), violated / max(promised, 1), parts.sum()


@jit
def _read(
    ues: Array,
    rings: Array,
    totals: Array,
    seconds: Array,
    now: int,
    per_ms: int,
    memory: Floats,
    counts: Floats,
    link: int,
) -> None:
    """Count one link's period. A packet is late once its deadline passes, even if it waits."""
    per_s = 1000 * per_ms
    for s in range(len(totals)):
        total, count = totals[s], counts[link, s]
        count[_OFFERED], count[_DROPPED] = total["offered"], total["dropped"]
        count[_LATE], count[_BUSY], count[_HELD] = total["late"], 0, 0
        count[_OFFERED_SIZE] = total["offered_bytes"] * 8e-6
        count[_SENT_SIZE] = total["delivered_bytes"] * 8e-6
    for i in range(len(ues)):
        ue, count = ues[i], counts[link, ues[i]["home"]]
        count[_LATE] += _born_before(ue, rings[i], now - ue["late_ticks"])
        count[_HELD] += _born_before(ue, rings[i], now - HELD_MS * per_ms)
    for s in range(len(totals)):
        total, count, last = totals[s], counts[link, s], memory[link, s]
        for column in range(_BUSY):
            count[column], last[column] = max(count[column] - last[column], 0), count[column]
        if total["row"] >= 0:
            own, counted_to = seconds[total["row"]], total["counted_to"]
            pending = now - counted_to if total["queued"] else 0
            busy = pending - last[_PENDING] - last[_COUNTED]
            for second in range(int(last[_COUNTED_TO]) // per_s, counted_to // per_s + 1):
                busy += own[second]["busy"]
            last[_COUNTED_TO], last[_PENDING] = counted_to, pending
            last[_COUNTED] = own[counted_to // per_s]["busy"]
            count[_BUSY] = busy / per_s
            count[_HELD] += own[(now - 1) // per_s]["held_back"]


@inner
def _born_before(ue: Array, ring: Array, tick: int) -> int:
    """How many of a UE's waiting packets were."""
    low, high = 0, int(ue["held"] + ue["packets"])
    while low < high:
        middle = (low + high) // 2
        if ring[(int(ue["head"]) + middle) % len(ring)]["born"] < tick:
            low = middle + 1
        else:
            high = middle
    return low
