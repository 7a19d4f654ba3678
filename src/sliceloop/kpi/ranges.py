"""Values that a KPI cannot take."""

from collections import Counter

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.kpi.schema import NAMES, Kpi

_COUNT = (0, 1e10)

#: The lowest and highest possible value of each KPI, wide enough for both LTE and NR.
RANGES = dict.fromkeys(Kpi, _COUNT) | {
    Kpi.TIMESTAMP: (0, 1e13),
    Kpi.IMSI: (0, 1e16),
    Kpi.RNTI: (0, 65_535),
    Kpi.SLICING_ENABLED: (0, 1),
    Kpi.SLICE_ID: (0, 255),
    Kpi.SLICE_PRB: (0, 275),
    Kpi.DL_MCS: (0, 31),
    Kpi.UL_MCS: (0, 31),
    Kpi.TX_BRATE: (0, 20_000),
    Kpi.RX_BRATE: (0, 20_000),
    Kpi.TX_ERRORS: (0, 100),
    Kpi.RX_ERRORS: (0, 100),
    Kpi.DL_CQI: (0, 15),
    Kpi.UL_RSSI: (-200, 200),
    Kpi.UL_SINR: (-100, 100),
    Kpi.PHR: (-100, 100),
    Kpi.SUM_REQUESTED_PRBS: (0, 1e8),
    Kpi.SUM_GRANTED_PRBS: (0, 1e8),
    Kpi.UL_N: (-1e10, 1e10),
    Kpi.UL_TURBO_ITERS: (0, 100),
}

_LOWEST, _HIGHEST = np.array([RANGES[kpi] for kpi in Kpi]).T


def blank_impossible(kpis: Floats) -> Counter[str]:
    """Set impossible values in a (rows, 31) array to NaN, and count them by KPI."""
    bad = (kpis < _LOWEST) | (kpis > _HIGHEST)
    if not np.count_nonzero(bad):
        return Counter()
    kpis[bad] = np.nan
    return +Counter(dict(zip(NAMES, bad.sum(axis=0).tolist(), strict=True)))
