"""A UE's channel and downlink queue, for a stack that reports neither, as E2's KPM does not."""

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.cell import Cell
from sliceloop.core.link import cell_mbps
from sliceloop.core.radio import Observation
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.features import USUAL_CQI

_MEASURED_PRBS = 3  # a slot; KPM rounds them down, so fewer only bound the channel
_RECOVERY_S = 2.0  # a UE that is shut out cannot show that its channel has recovered


class Inferred:
    """The channel follows from what the granted PRBs carried, and the queue from its delay."""

    def __init__(self, cell: Cell) -> None:
        self._cell, self._mbps = cell, cell_mbps(cell)[1:]
        self._usual = float(np.interp(USUAL_CQI, np.arange(1, 16), self._mbps))
        self._last: dict[int, tuple[float, float]] = {}

    def fill(self, kpis: Floats, seen: Observation) -> None:
        """Give ``kpis`` the CQIs and the buffers that no UE has, where those can be inferred."""
        if self._cell.radio == "lte" or not np.isnan(kpis[:, Kpi.DL_CQI]).all():
            return
        ues, sent = seen.ues.tolist(), np.fmax(kpis[:, Kpi.TX_BRATE], 0)
        last = [self._last.get(ue, (self._usual, 0)) for ue in ues]
        whole, queued = np.reshape(last, (-1, 2)).T  # the rate of the whole cell, and bytes

        prbs = np.floor(kpis[:, Kpi.SUM_GRANTED_PRBS] / self._cell.downlink_slots + 1e-6)
        least, middle, most = sent * self._cell.prbs / (prbs + np.c_[[1, 0.5, 1e-9]])
        whole = np.where(prbs >= _MEASURED_PRBS, middle, np.fmax(whole, least))
        whole = np.where(prbs > 0, np.fmin(whole, most), whole)
        step = min(self._cell.period_s / _RECOVERY_S, 1)
        whole += (sent == 0) * step * np.maximum(self._usual - whole, 0)
        kpis[:, Kpi.DL_CQI] = np.interp(whole, self._mbps, np.arange(1, 16))

        if "dl_delay_ms" in seen.counters:
            came = np.fmax(seen.counters["dl_offered_bytes"], 0)
            gone = sent * 125_000 * self._cell.period_s
            # By Little's law. The mean has no value in a period in which nothing came or left.
            mean = seen.counters["dl_delay_ms"] * came / self._cell.period_ms
            queued = np.where(np.isnan(mean), np.maximum(queued + came - gone, 0), mean)
            kpis[:, Kpi.DL_BUFFER] = queued = np.minimum(queued, np.where(gone > 0, gone, np.inf))
        self._last = dict(zip(ues, zip(whole, queued, strict=True), strict=True))
