"""The carrier that a log shows, and each UE's channel on it."""

import math
from typing import Any

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.carrier import LTE_PRBS
from sliceloop.core.cell import Cell
from sliceloop.core.link import bytes_per_prb, cqi_of_mcs
from sliceloop.core.nr import MCS_OF_CQI, frames
from sliceloop.experiment.fit.demand import backlogged
from sliceloop.experiment.fit.history import History, bridged
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.ratios import NR_PRBS

_USUAL_CQI = 9
_MCS_GAP = 0.4  # in CQIs; a smaller one comes from rounding and from the slots with a lower MCS
_SIGNALLING_MBPS = 0.05  # signalling has a low MCS on any channel
_LEAST_PERIODS = 4
_TOLERANCE = 0.04  # of ``capacity``, which these rough sums cannot tell from 1


def channels(history: History, cell: Cell) -> Floats:
    """By period and UE, a whole CQI. Fractions are carried over, so that the mean is the log's.

    On NR, link adaptation may hold a UE's MCS away from its CQI, and then the MCS counts. LTE's
    falls with a short queue too, so it says little.
    """
    reported, mcs = history.kpi(Kpi.DL_CQI), history.kpi(Kpi.DL_MCS)
    reported[reported < 1] = np.nan
    used = np.full(mcs.shape, np.nan) if cell.radio == "lte" else cqi_of_mcs(cell, mcs)
    used[~(history.kpi(Kpi.TX_BRATE) > _SIGNALLING_MBPS)] = np.nan
    for cqi, own in zip(reported.T, used.T, strict=True):
        cqi[:] = np.nan_to_num(bridged(cqi if np.isfinite(cqi).any() else own), nan=_USUAL_CQI)
        gaps = own - cqi
        if np.isfinite(gaps).any() and abs(np.nanmedian(gaps)) > _MCS_GAP:
            cqi += bridged(gaps)
    totals: Floats = np.floor(reported.clip(1, 15).cumsum(axis=0) + 0.5)
    return np.diff(totals, axis=0, prepend=0)


def fit_carrier(history: History, cell: Cell, free: set[str]) -> Cell:
    """The cell with its logged layers and errors, and the ``free`` keys that suit the log best.

    Those may be ``prbs`` and ``modulation``.
    """
    values: dict[str, Any] = {}
    if cell.radio != "lte":
        sent = history.amounts(Kpi.TX_BRATE)
        layers = _mean(history.kpi(Kpi.DL_RI), sent)
        values = {"layers": min(max(round(layers), 1), 4)} if layers >= 0 else {}
        if (failed := _failed_share(history)) >= 0:
            values["bler"] = min(round(failed, 3), 0.5)
    cell = cell.changed(**values)
    tables = MCS_OF_CQI if "modulation" in free and cell.radio != "lte" else [cell.modulation]
    standard = NR_PRBS[cell.radio].values() if cell.radio in NR_PRBS else LTE_PRBS
    peak = np.nanmax(np.append(history.log.counters.get("cell_peak_prbs", []), 0))
    sizes = [size for size in standard if size >= peak] if "prbs" in free else []
    found = []
    for table in tables:
        one = cell.changed(modulation=table)
        filled = _filled_prbs(history, one)
        efficiency, plateau = _efficiency(history, one, filled), _plateau(history, filled)
        doubt = _mcs_doubt(history, one) + (abs(math.log(efficiency)) if efficiency else 0)
        for size in sizes or [cell.prbs]:
            # Traffic that queued up should have filled the cell, and no traffic can overfill it.
            gap = math.log(max(plateau or np.quantile(filled, 0.99), 1) / size)
            gap = abs(gap) if plateau and not efficiency else max(gap, 0) * (not efficiency)
            unusual = size / 1000 if size == peak else 1 if peak in sizes else 0
            found.append(
                (doubt + gap + unusual + abs(math.log(size / cell.prbs)) / 20, table, size)
            )
    _, table, size = min(found)
    return cell.changed(modulation=table, prbs=size)


def first_capacity(history: History, cell: Cell) -> tuple[float, bool]:
    """What a grant carried over what the twin's would, and whether counted PRBs settle that."""
    filled = _filled_prbs(history, cell)[: history.fitted]
    capacity = 1 - np.nan_to_num(_failed_share(history)) * (cell.radio == "lte")
    if efficiency := _efficiency(history, cell, filled):
        capacity = efficiency
    elif (share := _plateau(history, filled) / cell.prbs) > 0.8:  # or else a slice's cap held it
        capacity = share
    capacity = max(capacity, np.quantile(filled, 0.99) / cell.prbs / (1 + _TOLERANCE))
    return 1.0 if abs(capacity - 1) < _TOLERANCE else rounded(capacity), efficiency > 0


def rounded(capacity: float) -> float:
    """As a scenario takes it."""
    return round(float(np.clip(capacity, 0.1, 10)), 2)


def _failed_share(history: History) -> float:
    """The share of downlink blocks that failed, or NaN."""
    return _mean(history.kpi(Kpi.TX_ERRORS), history.amounts(Kpi.TX_BRATE)) / 100


def _filled_prbs(history: History, cell: Cell) -> Floats:
    """For each period, how wide a cell its bytes would have filled."""
    each = bytes_per_prb(cell)[channels(history, cell).astype(np.int64)] * cell.period_ms
    return np.asarray((history.amounts(Kpi.TX_BRATE) / each).sum(axis=1))


def _plateau(history: History, filled: Floats) -> float:
    """The PRBs that were filled while queues stood, or 0 if they seldom did."""
    queues = backlogged(history.filled(Kpi.DL_BUFFER), history.amounts(Kpi.TX_BRATE))
    if np.count_nonzero(busy := queues[: len(filled)].any(axis=1)) < _LEAST_PERIODS:
        return 0
    return float(np.quantile(filled[busy], 0.9))


def _efficiency(history: History, cell: Cell, filled: Floats) -> float:
    """The PRBs filled over those that the base station says it used, or 0 if it does not say."""
    if (counted := history.log.counters.get("cell_dl_prbs")) is None or cell.tdd == "fdd":
        return 0
    used = np.nan_to_num(history.grid(counted)).max(axis=1)[: len(filled)]
    used *= cell.prbs / frames(cell)[0].slots["prbs"].mean()
    # Each slot's count is rounded down, which swamps a small one.
    if np.count_nonzero(busy := used >= max(used.max() / 2, 10)) < _LEAST_PERIODS:
        return 0
    return float(filled[busy].sum() / used[busy].sum())


def _mcs_doubt(history: History, cell: Cell) -> float:
    """How badly a cell's MCS table suits the logged MCS and CQI. In a tie, OCUDU's own wins."""
    steps, mcs = MCS_OF_CQI[cell.modulation], history.kpi(Kpi.DL_MCS)
    usual = np.interp(history.kpi(Kpi.DL_CQI), np.arange(len(steps)), steps)
    gap = np.nan_to_num(_mean(abs(mcs - usual), history.amounts(Kpi.TX_BRATE)))
    beyond = (mcs > steps[-1]).any() + (history.kpi(Kpi.UL_MCS) > steps[-1]).any() / 20
    return float(gap / 50 + beyond + (cell.modulation == "qam64") / 100)


def _mean(values: Floats, weights: Floats) -> float:
    known = np.isfinite(values) & (weights > 0)
    return float(np.average(values[known], weights=weights[known])) if known.any() else math.nan
