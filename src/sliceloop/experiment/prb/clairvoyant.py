"""The reference ``clairvoyant``, which sees the next period before it decides."""

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.cell import Split
from sliceloop.core.radio import Observation
from sliceloop.core.slices import MMTC, SLICES
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.goals import PACKET_PRICES
from sliceloop.prb.losses import slice_losses
from sliceloop.prb.mdp import need_paper_slices
from sliceloop.prb.splits import best_split, covering_splits
from sliceloop.twin.cell import Twin

CLAIRVOYANT = "clairvoyant"


class Clairvoyant:
    """The default policy's aim with no forecast: it tries every slice size on the twin itself.

    It looks one period ahead, so it is a reference and no upper bound.
    """

    def __init__(self, twin: Twin) -> None:
        need_paper_slices(twin.cell, CLAIRVOYANT)
        self._twin, self._splits = twin, covering_splits(twin.cell.rbgs)

    def decide(self, observation: Observation, now: float) -> Split:
        values = np.zeros((len(SLICES), observation.cell.rbgs + 1))
        for split in self._splits:
            if (coming := self._twin.preview(split)) is None:
                return observation.cell.start_split
            values[range(len(SLICES)), split] = _values(coming)
        return best_split(values)


def _values(obs: Observation) -> Floats:
    losses = slice_losses(obs)
    values: Floats = -losses[:, 0] - losses[:, 1] * PACKET_PRICES
    idle = (obs.slices == MMTC) & (obs.kpis[:, Kpi.SUM_REQUESTED_PRBS] == 0)
    values[MMTC] += (1 / obs.kpis[idle, Kpi.SLICE_PRB]).sum()
    return values
