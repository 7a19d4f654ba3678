"""Replays traces through the twin, under slice sizes and channels that real logs lack."""

import numpy as np

from sliceloop.classify.recording import Recording
from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command
from sliceloop.core.slices import SCHEDULERS, Slice
from sliceloop.traffic.trace import Trace
from sliceloop.twin.cell import Twin, TwinConfig
from sliceloop.twin.ue import Ue

_LEAST_S, _MOST_S = 2.0, 120.0
_USUAL_CQIS = (6, 9)
_ALL_CQIS = (1, 15)
_LIKE_THE_LOGS = TwinConfig(request_period_ms=20, uplink_sinr_db=33, command_delay_ms=0)


def replay(
    trace: Trace, label: int, group: str, cell: Cell, random: np.random.Generator
) -> Recording:
    """One UE alone in a slice, whose size and CQI are drawn anew every 2 to 120 s.

    Small slices come up most, as they distort KPIs most. Half the CQIs are the testbed's 6 to 9.
    """
    seconds = trace.duration + cell.period_s
    holds = np.exp(random.uniform(np.log(_LEAST_S), np.log(_MOST_S), int(seconds / _LEAST_S) + 1))
    ends = np.cumsum(holds)
    rbgs = np.exp(random.uniform(0, np.log(cell.rbgs + 1), len(holds))).astype(int).tolist()
    usual, rare = (
        random.integers(low, high + 1, len(holds)) for low, high in (_USUAL_CQIS, _ALL_CQIS)
    )
    cqis = np.where(random.random(len(holds)) < 0.5, usual, rare)
    scheduler = SCHEDULERS[random.integers(len(SCHEDULERS))]
    alone = cell.changed(slices=[Slice(name="alone", scheduler=scheduler)])
    twin = Twin(
        [Ue(trace, slice=0, channel=lambda times: cqis[np.searchsorted(ends, times)])],
        _LIKE_THE_LOGS.changed(
            cell=alone, seconds=seconds, split=(rbgs[0],), seed=int(random.integers(2**31))
        ),
    )
    rows, stage = [], 0
    while (observation := twin.observe()) is not None:
        rows.append(observation.kpis)
        if observation.time > ends[stage] and stage + 1 < len(ends):
            stage += 1
            twin.apply(Command(split=(rbgs[stage],)))
    kpis, fresh = np.concatenate(rows), np.arange(len(rows)) == 0
    return Recording(trace.name, label, group, kpis, fresh, cell.period_ms, simulated=True)
