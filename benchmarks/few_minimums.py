"""The rule that first beat every constant configuration on OCUDU's real scheduler."""

import math

import numpy as np

from sliceloop.core.link import cell_mbps
from sliceloop.kpi.schema import Kpi

MOST_MINIMUMS = 3


class FewMinimums:
    """Minimums for only the three or fewer tenants that an equal share would fail.

    It shuts out best effort if that is not enough, and then the neediest tenant. It knows the
    rate of each CQI, takes every slice to be backlogged, and serves only downlink rates.
    """

    def __init__(self, margin=1.07):
        self.margin = margin

    def decide(self, observation, now):
        cell = observation.cell
        full, needs = cell_mbps(cell, "downlink"), {}
        for index, one in enumerate(cell.slices):
            cqi = observation.kpis[observation.slices == index, Kpi.DL_CQI]
            if len(cqi) and one.downlink and one.downlink.mbps:
                rate = np.interp(cqi, range(16), full).mean()
                needs[index] = self.margin * one.downlink.mbps / rate
        present = set(observation.slices.tolist())
        best_effort = {index for index in present if not cell.slices[index].has_sla}
        tenants = sorted(needs, key=needs.get, reverse=True)
        for dropped in range(len(tenants) + 1):
            for shut in (set(tenants[:dropped]), set(tenants[:dropped]) | best_effort):
                kept = {index: needs[index] for index in tenants[dropped:]}
                if (leasts := minimums(kept, len(present - shut), cell.prbs)) is not None:
                    return [(leasts.get(i, 0), i not in shut) for i in range(len(cell.slices))]
        return None


def minimums(needs, busy, prbs):
    """For the neediest first, until an equal share does for the rest; or None."""
    leasts = {}
    for index, need in needs.items():
        if need <= (1 - sum(leasts.values())) / (busy - len(leasts)):
            break
        leasts[index] = math.ceil(100 * math.ceil(need * prbs) / prbs) / 100
    return leasts if len(leasts) <= MOST_MINIMUMS and sum(leasts.values()) <= 1 else None
