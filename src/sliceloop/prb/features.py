"""What the learned planner knows of each slice: its demand now and lately, backlog and channel.

A load is in PRBs: those that would carry the bytes in every millisecond at the UE's CQI, so that
one model serves any channel and bandwidth. A PRB at 30 kHz spacing counts twice.
"""

import logging
import math
from functools import lru_cache

import numpy as np

from sliceloop.core.arrays import Floats, Ints, jit
from sliceloop.core.cell import Cell, Split
from sliceloop.core.link import bytes_per_prb
from sliceloop.core.radio import Observation
from sliceloop.core.slices import EMBB, MMTC, UNKNOWN, URLLC
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.base import current_split

_log = logging.getLogger(__name__)

# Stored models depend on the order of the columns.
#
# These loads are kept for each UE. A slice's feature is log(1 + its UEs' sum / SCALE), up to 4.
REQUESTED = 0  # asked of the scheduler in this period
MEAN_REQUESTED = 1  # REQUESTED, averaged over 2 s
SENT = 2  # delivered in this period
QUEUED = 3  # would clear the backlog in STEP_MS
ARRIVED = 4  # SENT plus the growth of the backlog
_ARRIVED_BEFORE = 5  # ARRIVED in the period before
_MEAN_1S, _MEAN_6S, _MEAN_40S = 6, 7, 8  # ARRIVED, averaged
_PEAK_3S, _PEAK_20S = 9, 10  # the highest ARRIVED, fading with that time constant
_MEAN_QUEUED = 11  # QUEUED, averaged over 4 s
_BURSTINESS = 12  # the excess of ARRIVED over _MEAN_1S, averaged over 8 s
_LOADS = 13

# A UE's history ends with these.
_CQI = 13  # the last one reported
_AGE_S = 14  # since it first appeared
_ZERO_RATE_S = 15  # for how long it has been granted PRBs with no throughput
_ABSENT_S = 16  # since it was last reported
_SLICE = 17  # where it was then
_HISTORY = 18

# A slice's features end with these.
NO_REQUESTS = 13  # 1 where the base station reports no requested PRBs
ACTIVE = 14  # the mean over its UEs of 1 with a backlog, 0.4 with traffic only, and else 0
_QUEUE_FILL = 15  # the longest queue as a share of a full one, up to 1.3
_LOG_USERS = 16  # log(USERS), up to 2.3
_LOG_LOAD = 17  # log(SCALE / USERS) / 2
_LOG_ROOM = 18  # log(its PRBs now / SCALE) / 2
_LOG_EFFICIENCY = 19  # log(what its PRBs carry / what they would at CQI 8)
_LOG_PERIOD = 20  # log(the period / STEP_MS)
LAG = 21  # 1 where commands take effect a period late
FEATURES = 22

# These are no inputs of the model, but scale its answers.
USERS = 22  # how many UEs it has
SCALE = 23  # its present load: the sum of _IDLE_PRBS + QUEUED + the mean of ARRIVED and _MEAN_1S
COLUMNS = 24

#: A backlog counts as the load that would clear it in this long. Losses are per this long, too.
STEP_MS = 250
#: Assumed until a UE reports one.
USUAL_CQI = 8

_IDLE_PRBS = 0.7
_FULL_QUEUE_BYTES = 150_000
_HIDDEN_BACKLOG = 0.1  # of the bytes sent, where a base station reports no buffer
_WARN_AFTER_S = 30
_GONE_AFTER_S = 3.0


@lru_cache
def kinds_of(cell: Cell) -> Ints:
    """The traffic class that each slice is planned as. One with a deadline is planned as URLLC."""
    kinds = np.full(len(cell.slices), EMBB)
    for kind in (MMTC, EMBB, URLLC):
        if (index := cell.slice_of_class[kind]) != UNKNOWN:
            kinds[index] = kind
    kinds[[bool(one.downlink and one.downlink.delay_ms) for one in cell.slices]] = URLLC
    return kinds


@jit
def is_idle(rows: Floats) -> bool:
    """Whether no slice has lately carried more than the background traffic of idle UEs."""
    for row in rows:
        peak = math.expm1(max(row[_PEAK_3S], row[QUEUED])) * row[SCALE]
        if peak > _IDLE_PRBS * row[USERS]:
            return False
    return True


@jit
def catch_up(values: Floats, rows: Floats, prbs: Floats, deadlines: Floats, pay: Floats) -> None:
    """Add to ``values`` the worth of clearing a queue that is past its deadline.

    The model looks one period ahead, where such a slice's packets are late at any size. It would
    leave the queue standing. A load that no size carries earns nothing.
    """
    for s, row in enumerate(rows):
        queued = math.expm1(row[QUEUED]) * row[SCALE]
        load = math.expm1(row[_MEAN_6S]) * row[SCALE]
        if queued * STEP_MS > deadlines[s] * max(load, _IDLE_PRBS) and load < prbs[s, -len(rows)]:
            values[s] += pay[s] * np.minimum(prbs[s], load + queued)


class LoadTracker:
    """Follows one cell's UEs, whose history goes with them when they change slice.

    A UE that is missing from the reports counts as idle for three seconds, and is then forgotten.

    Attributes:
        prbs: A slice's size in this module's PRBs, by [slice, RBGs].
    """

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        prbs = np.tile(np.arange(cell.rbgs + 1.0).clip(1) * cell.rbg_size, (len(cell.slices), 1))
        prbs[-1] -= cell.rbgs * cell.rbg_size - cell.prbs  # the last RBG may be short
        self.prbs = prbs * cell.slots_per_ms
        self._prb_bytes = bytes_per_prb(cell) / cell.slots_per_ms
        self._ues: list[int] = []  # those of the last report, and then the absent ones
        self._history = np.zeros((0, _HISTORY))
        self._asked: tuple[Split | None, Split | None] = (None, None)
        self._lag, self._warned = 0.0, False

    def update(self, seen: Observation) -> Floats:
        """Take in a period, and return a row of ``COLUMNS`` for each slice."""
        if (ues := seen.ues.tolist()) != self._ues:
            self._regroup(ues)
        older, last = self._asked
        if older != last and seen.split in self._asked and older:
            self._lag += ((seen.split == older) - self._lag) / 4
        cell, history, prb_bytes = self.cell, self._history, self._prb_bytes
        zero_rate_s = _remember(
            history, seen.kpis, seen.slices, prb_bytes, cell.period_ms, cell.slots_per_ms
        )
        rows = np.zeros((len(self.prbs), COLUMNS))
        rows[:, _LOG_PERIOD] = math.log(cell.period_ms / STEP_MS)
        rows[:, LAG] = self._lag > 0.5
        _summarise(rows, history, prb_bytes, self.prbs, np.array(current_split(seen)))
        if zero_rate_s > _WARN_AFTER_S and not self._warned:
            self._warned = True
            _log.warning(
                "a UE's throughput has read zero for %d s while it is granted PRBs; going by the "
                "grants, but check the base station's reports",
                _WARN_AFTER_S,
            )
        return rows

    def asked(self, split: Split | None) -> None:
        """Note a command, to learn whether this cell obeys a period late."""
        self._asked = (self._asked[1], split)

    def _regroup(self, ues: list[int]) -> None:
        known, present = dict(zip(self._ues, self._history, strict=True)), set(ues)
        absent = [
            ue for ue, row in known.items() if ue not in present and row[_ABSENT_S] < _GONE_AFTER_S
        ]
        fresh = np.zeros(_HISTORY)
        fresh[_CQI] = USUAL_CQI
        self._ues = ues + absent
        self._history = np.reshape([known.get(ue, fresh) for ue in self._ues], (-1, _HISTORY))


@jit
def _remember(
    history: Floats, kpis: Floats, slices: Ints, prb_bytes: Floats, period_ms: int, slots: int
) -> float:
    """Return the longest time for which a UE has been granted PRBs with no throughput."""
    seconds, longest, idle = period_ms / 1000, 0.0, np.zeros(kpis.shape[1])
    peak_fade, long_fade = math.exp(-seconds / 3), math.exp(-seconds / 20)
    for i in range(len(history)):
        ue, row = history[i], kpis[i] if i < len(kpis) else idle
        ue[_ABSENT_S] += seconds
        if i < len(kpis):
            ue[_SLICE], ue[_ABSENT_S] = slices[i], 0.0
        if 1 <= row[Kpi.DL_CQI.value] <= 15:
            ue[_CQI] = row[Kpi.DL_CQI.value]
        carries = prb_bytes[int(ue[_CQI] + 0.5)]
        sent = row[Kpi.TX_BRATE.value] * 125 / carries
        granted = row[Kpi.SUM_GRANTED_PRBS.value] * slots / period_ms
        no_rate = not 0 < sent < math.inf
        ue[_ZERO_RATE_S] = ue[_ZERO_RATE_S] + seconds if no_rate and granted > 0 else 0.0
        longest = max(longest, ue[_ZERO_RATE_S])
        if no_rate:
            sent = granted if 0 < granted < math.inf else 0.0
        queued = row[Kpi.DL_BUFFER.value] / (carries * STEP_MS)
        if not 0 <= queued < math.inf:
            queued = _HIDDEN_BACKLOG * sent
        requested = row[Kpi.SUM_REQUESTED_PRBS.value] * slots / period_ms
        ue[REQUESTED] = requested if 0 <= requested < math.inf else math.nan
        arrived = max(sent + (queued - ue[QUEUED]) * STEP_MS / period_ms, 0.0)

        ue[_AGE_S] += seconds
        for column, value, span_s in (
            (_BURSTINESS, max(arrived - ue[_MEAN_1S], 0.0), 8),
            (_MEAN_1S, arrived, 1),
            (_MEAN_6S, arrived, 6),
            (_MEAN_40S, arrived, 40),
            (_MEAN_QUEUED, queued, 4),
        ):
            ue[column] += (value - ue[column]) * seconds / min(ue[_AGE_S], seconds + span_s)
        if ue[REQUESTED] >= 0:
            ue[MEAN_REQUESTED] += (requested - ue[MEAN_REQUESTED]) * seconds / (seconds + 2)
        ue[_PEAK_3S] = max(arrived, ue[_PEAK_3S] * peak_fade)
        ue[_PEAK_20S] = max(arrived, ue[_PEAK_20S] * long_fade)
        ue[_ARRIVED_BEFORE], ue[ARRIVED], ue[SENT], ue[QUEUED] = ue[ARRIVED], arrived, sent, queued
    return longest


@jit
def _summarise(rows: Floats, history: Floats, prb_bytes: Floats, prbs: Floats, split: Ints) -> None:
    for ue in history:
        out = rows[int(ue[_SLICE]) if 0 <= ue[_SLICE] < len(rows) else 0]
        for load in range(_LOADS):
            out[load] += ue[load]
        carries = prb_bytes[int(ue[_CQI] + 0.5)]
        scale = _IDLE_PRBS + ue[QUEUED] + (ue[ARRIVED] + ue[_MEAN_1S]) / 2
        fill = ue[QUEUED] * carries * STEP_MS / _FULL_QUEUE_BYTES
        out[_QUEUE_FILL] = max(out[_QUEUE_FILL], min(fill, 1.3))
        out[ACTIVE] += 1.0 if ue[QUEUED] > 0 else 0.4 if ue[SENT] > 0 else 0.0
        out[_LOG_EFFICIENCY] += scale * carries / prb_bytes[USUAL_CQI]
        out[USERS] += 1
        out[SCALE] += scale
    for s in range(len(rows)):
        out = rows[s]
        users, scale = out[USERS], out[SCALE]
        if users == 0:
            continue
        if math.isnan(out[REQUESTED]):
            out[REQUESTED], out[MEAN_REQUESTED], out[NO_REQUESTS] = 0.0, 0.0, 1.0
        for load in range(_LOADS):
            out[load] = min(math.log(1 + out[load] / scale), 4.0)
        out[ACTIVE] /= users
        out[_LOG_USERS] = min(math.log(users), 2.3)
        out[_LOG_LOAD] = min(math.log(scale / users), 5.0) / 2
        out[_LOG_ROOM] = max(min(math.log(prbs[s, split[s]] / scale), 5.0), -4.0) / 2
        out[_LOG_EFFICIENCY] = max(math.log(out[_LOG_EFFICIENCY] / scale), -1.5)
