"""What the default policy knows of each slice: its demand now and lately, backlog and channel.

Loads are in PRBs: those that would carry the bytes at the UE's CQI, so that one model serves any
channel and bandwidth. A PRB at 30 kHz spacing counts twice.
"""

import logging
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sliceloop.core.arrays import Floats, Ints, jit
from sliceloop.core.cell import Cell, Split
from sliceloop.core.errors import UserError
from sliceloop.core.link import bytes_per_prb
from sliceloop.core.radio import Observation
from sliceloop.core.slices import SLICES
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.base import current_split

_log = logging.getLogger(__name__)

#: What is remembered of each UE. The loads come first, and a slice's features start with theirs.
(
    REQUESTED, MEAN_REQUESTED, SENT, QUEUED, ARRIVED, BEFORE, FAST, SLOW, LONG, PEAK, LONG_PEAK,
    MEAN_QUEUED, SURGE, _CQI, _AGE, _MUTE,
) = range(16)  # fmt: skip
_LOADS = _CQI

#: The other features, and then two columns that scale the model's answers.
(
    NO_REQUESTS, ACTIVE, _FULLNESS, _CROWD, _LEVEL, _ROOM, _EFFICIENCY, _PERIOD, LAG, USERS, SCALE,
) = range(_LOADS, _LOADS + 11)  # fmt: skip
FEATURES, COLUMNS = USERS, SCALE + 1

#: A backlog counts as the load that would clear it in this long. Losses are per this long, too.
STEP_MS = 250

_USUAL_CQI = 8
_IDLE_PRBS = 0.7  # what an idle UE adds to its slice's scale
_FULL_QUEUE_BYTES = 150_000
_HIDDEN_BACKLOG = 0.1  # of the bytes sent, where a base station reports no buffer
_MUTE_S = 30


class Carrier(NamedTuple):
    """A cell, in this module's units.

    Attributes:
        prb_bytes: What a PRB carries in a millisecond, by CQI.
        prbs: By [slice, RBGs].
    """

    prb_bytes: Floats
    prbs: Floats
    slots: int


@lru_cache
def carrier_of(cell: Cell) -> Carrier:
    if len(cell.slices) != len(SLICES):
        raise UserError(f"this policy splits {len(SLICES)} slices, not {len(cell.slices)}")
    slots = 2 if cell.radio == "nr30" else 1
    prbs = np.tile(np.arange(cell.rbgs + 1.0).clip(1) * cell.rbg_size, (len(SLICES), 1))
    prbs[-1] -= cell.rbgs * cell.rbg_size - cell.prbs  # the last RBG may be short
    return Carrier(bytes_per_prb(cell) / slots, prbs * slots, slots)


class Loads:
    """Follows one cell's UEs, whose history goes with them when they change slice."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.carrier = cell, carrier_of(cell)
        self._ues, self._ids = np.empty(0, np.int64), b""
        self._memory = np.zeros((0, _MUTE + 1))
        self._asked: tuple[Split | None, Split | None] = (None, None)
        self._lag, self._warned = 0.0, False

    def update(self, seen: Observation) -> Floats:
        """Take in a period, and return a row of ``COLUMNS`` for each slice."""
        if (ids := seen.ues.tobytes()) != self._ids:
            self._regroup(seen.ues)
            self._ids = ids
        older, last = self._asked
        if older != last and seen.split in self._asked and older:
            self._lag += ((seen.split == older) - self._lag) / 4
        rows = np.zeros((len(SLICES), COLUMNS))
        prb_bytes, prbs, slots = self.carrier
        mute = _remember(self._memory, seen.kpis, prb_bytes, self.cell.period_ms, slots)
        _summarise(rows, self._memory, seen.slices, prb_bytes, prbs, current_split(seen))
        rows[:, _PERIOD] = math.log(self.cell.period_ms / STEP_MS)
        rows[:, LAG] = self._lag > 0.5
        if mute > _MUTE_S and not self._warned:
            self._warned = True
            _log.warning(
                "a UE's throughput has read zero for %d s while it is granted PRBs; going by the "
                "grants, but check the base station's reports",
                _MUTE_S,
            )
        return rows

    def asked(self, split: Split | None) -> None:
        """Note a command, to learn whether this cell obeys a period late."""
        self._asked = (self._asked[1], split)

    def _regroup(self, ues: Ints) -> None:
        known = dict(zip(self._ues.tolist(), self._memory, strict=True))
        fresh = np.zeros(self._memory.shape[1])
        fresh[_CQI] = _USUAL_CQI
        rows = [known.get(ue, fresh) for ue in ues.tolist()]
        self._ues, self._memory = ues, np.reshape(rows, (len(ues), len(fresh)))


@jit
def _remember(memory: Floats, kpis: Floats, prb_bytes: Floats, period_ms: int, slots: int) -> float:
    """Return the longest time for which a UE has been granted PRBs with no throughput."""
    seconds, longest = period_ms / 1000, 0.0
    peak_fade, long_fade = math.exp(-seconds / 3), math.exp(-seconds / 20)
    for i in range(len(memory)):
        ue, row = memory[i], kpis[i]
        if 1 <= row[Kpi.DL_CQI.value] <= 15:
            ue[_CQI] = row[Kpi.DL_CQI.value]
        carries = prb_bytes[int(ue[_CQI] + 0.5)]
        sent = row[Kpi.TX_BRATE.value] * 125 / carries
        granted = row[Kpi.SUM_GRANTED_PRBS.value] * slots / period_ms
        mute = not 0 < sent < math.inf
        ue[_MUTE] = ue[_MUTE] + seconds if mute and granted > 0 else 0.0
        longest = max(longest, ue[_MUTE])
        if mute:
            sent = granted if 0 < granted < math.inf else 0.0
        queued = row[Kpi.DL_BUFFER.value] / (carries * STEP_MS)
        if not 0 <= queued < math.inf:
            queued = _HIDDEN_BACKLOG * sent
        requested = row[Kpi.SUM_REQUESTED_PRBS.value] * slots / period_ms
        ue[REQUESTED] = requested if 0 <= requested < math.inf else math.nan
        arrived = max(sent + (queued - ue[QUEUED]) * STEP_MS / period_ms, 0.0)

        ue[_AGE] += seconds
        age = ue[_AGE]
        ue[SURGE] += (max(arrived - ue[FAST], 0.0) - ue[SURGE]) * seconds / min(age, seconds + 8)
        ue[FAST] += (arrived - ue[FAST]) * seconds / min(age, seconds + 1)
        ue[SLOW] += (arrived - ue[SLOW]) * seconds / min(age, seconds + 6)
        ue[LONG] += (arrived - ue[LONG]) * seconds / min(age, seconds + 40)
        ue[MEAN_QUEUED] += (queued - ue[MEAN_QUEUED]) * seconds / min(age, seconds + 4)
        if ue[REQUESTED] >= 0:
            ue[MEAN_REQUESTED] += (requested - ue[MEAN_REQUESTED]) * seconds / (seconds + 2)
        ue[PEAK] = max(arrived, ue[PEAK] * peak_fade)
        ue[LONG_PEAK] = max(arrived, ue[LONG_PEAK] * long_fade)
        ue[BEFORE], ue[ARRIVED], ue[SENT], ue[QUEUED] = ue[ARRIVED], arrived, sent, queued
    return longest


@jit
def _summarise(
    rows: Floats, memory: Floats, slices: Ints, prb_bytes: Floats, prbs: Floats, split: Split
) -> None:
    for i in range(len(memory)):
        ue, out = memory[i], rows[slices[i] if 0 <= slices[i] < len(rows) else 0]
        for load in range(_LOADS):
            out[load] += ue[load]
        carries = prb_bytes[int(ue[_CQI] + 0.5)]
        scale = _IDLE_PRBS + ue[QUEUED] + (ue[ARRIVED] + ue[FAST]) / 2
        fullness = ue[QUEUED] * carries * STEP_MS / _FULL_QUEUE_BYTES
        out[_FULLNESS] = max(out[_FULLNESS], min(fullness, 1.3))
        out[ACTIVE] += 1.0 if ue[QUEUED] > 0 else 0.4 if ue[SENT] > 0 else 0.0
        out[_EFFICIENCY] += scale * carries / prb_bytes[_USUAL_CQI]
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
        out[_CROWD] = min(math.log(users), 2.3)
        out[_LEVEL] = min(math.log(scale / users), 5.0) / 2
        out[_ROOM] = max(min(math.log(prbs[s, split[s]] / scale), 5.0), -4.0) / 2
        out[_EFFICIENCY] = max(math.log(out[_EFFICIENCY] / scale), -1.5)
