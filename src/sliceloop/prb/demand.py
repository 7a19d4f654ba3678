"""Rules that follow each slice's demand: last period's bytes plus backlog, in RBGs at its CQI."""

import math

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.cell import Split
from sliceloop.core.radio import Observation
from sliceloop.core.slices import MMTC, URLLC
from sliceloop.prb.features import QUEUED, SCALE, SENT, STEP_MS, LoadTracker
from sliceloop.prb.mdp import need_paper_slices

_URLLC_HEADROOM = 2.0
_URLLC_LEAST_SHARE = 4 / 17


class Proportional:
    """Every RBG, shared in proportion to demand. An idle cell gets its starting split."""

    downlink_only = True
    _tracker: LoadTracker | None = None

    def decide(self, observation: Observation, now: float) -> Split:
        demand = self._demand(observation).tolist()
        return observation.cell.apportion(demand) if any(demand) else observation.cell.start_split

    def _demand(self, seen: Observation) -> Floats:
        cell = seen.cell
        self._tracker = self._tracker or LoadTracker(cell)
        rows = self._tracker.update(seen)
        sent, queued = np.expm1(rows[:, [SENT, QUEUED]].T) * rows[:, SCALE]
        prbs = sent + queued * STEP_MS / cell.period_ms
        return np.asarray(prbs / (cell.rbg_size * cell.slots_per_ms))


class Headroom(Proportional):
    """mMTC gets its demand, URLLC twice its own but no less than 4 of 17, and eMBB the rest."""

    def decide(self, observation: Observation, now: float) -> Split:
        need_paper_slices(observation.cell, "headroom")
        need, rbgs = self._demand(observation), observation.cell.rbgs
        least = _URLLC_LEAST_SHARE * rbgs if URLLC in observation.slices else 1
        urllc = min(math.ceil(max(least, _URLLC_HEADROOM * need[URLLC])), rbgs - 2)
        mmtc = min(max(1, math.ceil(need[MMTC])), rbgs - 1 - urllc)
        return mmtc, urllc, rbgs - mmtc - urllc
