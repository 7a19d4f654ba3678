"""How much of a cell each slice wants, and how much its SLA needs, from what a stack reports.

It reads each UE's rate and buffer on both links, its CQI and its uplink MCS. A rate becomes a share
of the cell by what the whole cell would carry on that UE's channel.
"""

import math
from typing import NamedTuple

import numpy as np

from sliceloop.core.arrays import Bools, Floats
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.link import cell_mbps, cqi_of_mcs
from sliceloop.core.radio import Observation
from sliceloop.core.slices import DIRECTIONS, LATE_MS, URLLC, Sla
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.features import USUAL_CQI
from sliceloop.prb.inferred import Inferred

_RATES, _BUFFERS = [Kpi.TX_BRATE, Kpi.RX_BRATE], [Kpi.DL_BUFFER, Kpi.UL_BUFFER]
_MBIT_PER_BYTE = 8e-6
_MOST_MBPS = 1e6

_STANDING_MBIT, _STANDING_S = 0.024, 0.03  # a queue over both at two reports running is a backlog
_FULL = 0.8  # with no buffers reported, a link that is this busy counts as backlogged
_LEARNING_S = 2.0  # how quickly the capacity follows what a full link carried
_PEAK_S, _LONG_PEAK_S = 1.0, 20.0

_MARGIN_PER_S = 0.4  # over a guaranteed rate, for each second in which the channel can fall unseen
_DEADLINE_MARGIN = 0.05  # of the cell, as the channel can cut a small minimum to nothing
_REPAY_S = 0.5  # a shortfall is made up this quickly, since rates are judged by the second
_DEBT_S = 0.5  # the most seconds of the guarantee that are owed
_BURST = 1.75  # of a slice's peak rate, to meet the usual deadline with a minimum
_FREE_BURST = 2.0  # times as much again when it must wait its turn
_TURNS = 3.0  # that each UE with a deadline should get within it
_FLOOD = 1.25  # times its guarantee, beyond which a slice's deadline is not defended
_MOST_UNAGREED = 0.9  # of the cell, for a slice with a deadline and no agreed rate


class Needs(NamedTuple):
    """Shares of the cell, by [link, slice].

    Attributes:
        wanted: What the slice would use if it could. It is 1 with a backlog.
        least: Its SLA fails with less.
        due: ``least``, and enough to make up a recent shortfall or to clear a queue.
        ample: ``due``, with a margin for the next period's channel and bursts.
        turns: The share of whole slots that meets its deadline while it has no minimum.
    """

    wanted: Floats
    least: Floats
    due: Floats
    ample: Floats
    turns: Floats


def promises(cell: Cell, delay_budget_ms: float | None = None) -> list[list[Sla | None]]:
    """The SLAs to keep, by [link][slice]. A URLLC slice with none has the usual deadline."""
    slas = [[one.sla(link) for one in cell.slices] for link in DIRECTIONS]
    for index, one in enumerate(cell.slices):
        if index == cell.slice_of_class[URLLC] and not one.has_sla:
            slas[0][index] = Sla(delay_ms=LATE_MS)
    for one in cell.slices:
        deadlines = [s.delay_ms for s in (one.downlink, one.uplink) if s and s.delay_ms]
        if (delay_budget_ms or 0) > min(deadlines, default=math.inf):
            raise UserError(f"delay_budget_ms is over {one.name}'s delay_ms; leave the setting off")
    for row in slas if delay_budget_ms else ():
        row[:] = [s.changed(delay_ms=delay_budget_ms) if s and s.delay_ms else s for s in row]
    return slas


class NeedsTracker:
    """Follows one cell's slices.

    Attributes:
        capacity: For each link, what it really carries as a share of what the tables say.
        cost: By [link, slice], the share of the cell that one Mbit/s takes by those tables.
    """

    def __init__(self, cell: Cell, slas: list[list[Sla | None]]) -> None:
        self._cell, self._inferred = cell, Inferred(cell)
        self._full_mbps = [cell_mbps(cell, link) for link in DIRECTIONS]
        self._mbps = np.array([[(s and s.mbps) or math.inf for s in row] for row in slas])
        delays = np.array([[(s and s.delay_ms) or math.inf for s in row] for row in slas])
        self._rated, self._timed = np.isfinite(self._mbps), np.isfinite(delays)
        self._guarantee = np.where(self._rated, self._mbps, 0)
        self._burst = 1 + (_BURST - 1) * np.sqrt(LATE_MS / delays)
        self._turn = _TURNS / (cell.slots_per_ms * delays)
        self.capacity = np.ones(len(DIRECTIONS))
        self._measured_s = np.zeros(len(DIRECTIONS))
        self._queued, self._peak, self._long_peak, self._debt, self.cost = np.zeros(
            (5, *delays.shape)
        )
        tiers = np.array([one.scheduler_priority for one in cell.slices])
        self._outranked = tiers < tiers.max()
        self._was_free = np.zeros(len(cell.slices), bool)

    def update(self, seen: Observation) -> Needs:
        """Take in a period."""
        period = self._cell.period_s
        kpis = np.where((seen.kpis >= 0) & (seen.kpis < _MOST_MBPS * 1e4), seen.kpis, np.nan)
        self._inferred.fill(kpis, seen)
        members = (seen.slices[:, None] == np.arange(len(self._cell.slices))).astype(float)
        ue_sent = np.fmin(np.fmax(kpis[:, _RATES].T, 0), _MOST_MBPS)
        ue_queued = np.fmax(kpis[:, _BUFFERS].T, 0) * _MBIT_PER_BYTE
        ue_cost = self._costs(kpis, ue_sent)
        sent, used = ue_sent @ members, (ue_sent * ue_cost) @ members
        leasts, mosts = np.array(seen.shares or self._cell.configured).T
        busy = used.sum(axis=1, keepdims=True) > _FULL * self.capacity[:, None]

        # A UE that was free to send and did not has lost its link, and its queue is no demand.
        blocked = (mosts == 0) | (busy & (self._outranked | leasts.any()))
        ue_queued *= (ue_sent > 0) | (blocked @ members.T > 0)
        queued = ue_queued @ members

        # A slice's next bytes go to its UEs much as its last did, or else to those that wait.
        weights = ue_sent + 1e-3 * (ue_queued > 0) + 1e-6
        total = weights @ members
        np.divide((weights * ue_cost) @ members, total, out=self.cost, where=total > 0)

        backlogged = np.minimum(queued, self._queued) > _STANDING_MBIT + _STANDING_S * sent
        self._learn_capacity(seen, used, backlogged, free=(leasts == 0) & (mosts == 1))
        hidden = np.isnan(kpis[:, _BUFFERS].T).all(axis=1, keepdims=True)
        backlogged |= hidden & busy & (used > 1 - _FULL)

        offered = np.maximum(sent + (queued - self._queued) / period, 0)
        self._queued = queued
        self._peak = np.maximum(offered, self._peak * math.exp(-period / _PEAK_S))
        self._long_peak = np.maximum(offered, self._long_peak * math.exp(-period / _LONG_PEAK_S))
        held = backlogged | (queued > _STANDING_MBIT + _STANDING_S * self._peak)
        owed = self._debt + (self._guarantee - sent) * period
        self._debt = held * owed.clip(0, self._guarantee * _DEBT_S) * (period < 1)
        users = (ue_sent + ue_queued > 0) @ members
        return self._needs(backlogged, held, offered, users)

    def _needs(self, backlogged: Bools, held: Bools, offered: Floats, users: Floats) -> Needs:
        cost, clearing = self.cost / self.capacity[:, None], self._queued / self._cell.period_s
        wanted = np.where(backlogged, 1, np.minimum((self._peak + clearing) * cost, 1))

        least = np.where(held, self._guarantee, np.minimum(self._guarantee, self._peak))
        due = least + self._debt / _REPAY_S
        margin = 1 + _MARGIN_PER_S * min(self._cell.period_s, 1)
        ample = margin * np.maximum(due, np.minimum(self._guarantee, 2 * self._long_peak))

        flooding = (offered > _FLOOD * self._mbps) | (backlogged & (due <= self._mbps))
        timed = self._timed & ~flooding
        bursts = timed * self._burst * np.minimum(self._long_peak, self._mbps)
        least = np.maximum(least, timed * np.minimum(self._peak, self._mbps))
        due = np.maximum(due, timed * (least + np.minimum(clearing, self._mbps)))
        ample = np.maximum(np.maximum(ample, bursts), due)
        turns = np.maximum(_FREE_BURST * bursts * cost, timed * users * self._turn)

        most = np.where(self._rated, np.inf, _MOST_UNAGREED)
        least, due, ample = np.minimum(np.array([least, due, ample]) * cost, most)
        ample += _DEADLINE_MARGIN * (turns > 0)
        return Needs(wanted, least, due, ample, np.minimum(turns, 1))

    def _costs(self, kpis: Floats, sent: Floats) -> Floats:
        """The share of the cell that one Mbit/s takes, by [link, UE]."""
        cqi = np.where(kpis[:, Kpi.DL_CQI] >= 1, kpis[:, Kpi.DL_CQI], USUAL_CQI)
        # A UE that sent nothing has no uplink MCS, and its downlink is the best guess.
        known = (sent[1] > 0) & (kpis[:, Kpi.UL_MCS] >= 0)
        uplink = np.where(known, cqi_of_mcs(self._cell, np.fmax(kpis[:, Kpi.UL_MCS], 0)), cqi)
        pairs = zip((cqi, uplink), self._full_mbps, strict=True)
        return 1 / np.array([np.interp(at, np.arange(1, 16), mbps[1:]) for at, mbps in pairs])

    def _learn_capacity(
        self, seen: Observation, used: Floats, backlogged: Bools, free: Bools
    ) -> None:
        """Compare the tables with what was carried on PRBs that are known to have been full."""
        cell = self._cell
        if cell.sharing:
            # A backlog in a slice with no limit means that the whole link was full.
            full = (backlogged & free & self._was_free).any(axis=1)
            carried, self._was_free = used.sum(axis=1), free
        else:
            sizes = np.array(seen.split or np.zeros(len(cell.slices))) / cell.rbgs
            size = backlogged @ sizes
            full, carried = size > 0, (backlogged * used).sum(axis=1) / size.clip(1e-9)
        full &= carried > 0
        self._measured_s += full * cell.period_s
        gain = full * cell.period_s / (cell.period_s + self._measured_s.clip(max=_LEARNING_S))
        self.capacity += gain * (carried.clip(0.1, 10) - self.capacity)
