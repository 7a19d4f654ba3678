"""What each slice lost in a period, paired with what was known before it: the planner's data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sliceloop.core.arrays import Array, Floats, Ints, jit
from sliceloop.core.cell import Split
from sliceloop.core.radio import Observation, Service
from sliceloop.core.slices import EMBB, URLLC
from sliceloop.kpi.schema import Kpi
from sliceloop.kpi.scores import MEGABITS_PER_BYTE, mmtc_score, urllc_score
from sliceloop.prb.features import LAG, STEP_MS, USERS, LoadTracker, kinds_of
from sliceloop.prb.transitions import follows, known_split

_PACKET_BYTES = 1000
_TIMELY_S = 0.025  # a backlog that takes longer to send makes the next packets late
_MMTC_BACKLOG_RISK = 0.1  # the share of queued mMTC packets that count as dropped


@dataclass(frozen=True, eq=False)
class Samples:
    """A row for each slice with UEs in each period, as a rule of one trial.

    Attributes:
        slices: The kind of each row's slice, as ``kinds_of`` gives it.
        loads: As ``LoadTracker.update`` gave them.
        prbs: The slice's size once the command that followed was in force.
        losses: As ``slice_losses`` gives them for that period.
    """

    slices: Array
    loads: Array
    prbs: Array
    losses: Array

    def __len__(self) -> int:
        return len(self.slices)

    @classmethod
    def observed(
        cls, periods: Sequence[Observation], asked: Sequence[Split | None] = ()
    ) -> "Samples":
        """From one or more observations, and the split asked for after each if that is known."""
        tracker, rows = LoadTracker(periods[0].cell), []
        for index, seen in enumerate(periods):
            rows.append(tracker.update(seen))
            tracker.asked(asked[index] if asked else None)
        loads, splits = np.array(rows), np.array([known_split(seen) for seen in periods])
        losses = np.array([slice_losses(seen) for seen in periods])
        times = np.array([seen.time for seen in periods])
        runs = np.cumsum([0, *~follows(times, tracker.cell.period_s)])

        now, slices = np.nonzero(loads[:-2, :, USERS])
        then = now + 1 + loads[now, slices, LAG].astype(int)
        rbgs = splits[then, slices]
        same_users = loads[now, slices, USERS] == loads[then, slices, USERS]
        keep = (runs[now] == runs[then]) & same_users & (rbgs > 0)
        keep &= np.isfinite(losses[then, slices]).any(axis=1)
        return cls(
            kinds_of(tracker.cell)[slices][keep].astype(np.int8),
            loads[now, slices][keep].astype(np.float16),
            tracker.prbs[slices, rbgs][keep].astype(np.float32),
            losses[then, slices][keep].astype(np.float32),
        )

    @classmethod
    def join(cls, trials: Sequence["Samples"]) -> "Samples":
        return cls(*map(np.concatenate, zip(*(vars(one).values() for one in trials), strict=True)))

    def of_slice(self, index: int) -> "Samples":
        rows = self.slices == index
        return Samples(*(column[rows] for column in vars(self).values()))


def slice_losses(seen: Observation) -> Floats:
    """For each slice, the score that its UEs lost and the packets harmed, per 250 ms.

    Harmed means late for URLLC and dropped for the others, and takes in the backlog that is left
    to do harm next. It is NaN unless the plant measures service. An eMBB UE loses its backlog
    twice in equation 1, as queued and as unsent. An idle mMTC UE loses nothing.
    """
    service = seen.service
    if service is None:
        service = np.full((len(seen.ues), len(Service)), np.nan)
    kinds = kinds_of(seen.cell)
    return _slice_losses(seen.kpis, seen.slices, kinds, service, STEP_MS / seen.cell.period_ms)


@jit
def _slice_losses(kpis: Floats, slices: Ints, kinds: Ints, service: Floats, steps: float) -> Floats:
    losses = np.zeros((len(kinds), 2))
    for i in range(len(slices)):
        index = max(slices[i], 0)
        row, out = kpis[i], losses[index]
        mbps, queued = row[Kpi.TX_BRATE.value], row[Kpi.DL_BUFFER.value]
        dropped = service[i, Service.DROPPED.value]
        if kinds[index] == EMBB:
            out[0] += 2 * queued * MEGABITS_PER_BYTE / 3
            out[1] += dropped * steps
        elif kinds[index] == URLLC:
            stale = max(queued - _TIMELY_S * mbps / MEGABITS_PER_BYTE, 0.0) / _PACKET_BYTES
            out[0] += 1 - urllc_score(mbps, queued)
            out[1] += (service[i, Service.LATE.value] + stale) * steps
        else:
            requested = row[Kpi.SUM_REQUESTED_PRBS.value]
            if requested != 0:
                out[0] += 1 - mmtc_score(requested, row[Kpi.SUM_GRANTED_PRBS.value], math.nan)
            out[1] += (dropped + _MMTC_BACKLOG_RISK * queued / _PACKET_BYTES) * steps
    return losses
