"""The cell that wrote a log: its size and its slices, as far as the rows show them."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats
from sliceloop.core.carrier import LTE_PRBS, Carrier
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CLASSES, MAX_SLICES, PAPER_SLICES, SLICES, Slice
from sliceloop.kpi.log import KpiLog
from sliceloop.kpi.schema import Kpi

#: Masks overlap for a moment when a split changes, so this share of periods may exceed the cell.
_OVERLAPS = 0.1
#: The share of periods that may hold a damaged value.
_DAMAGED = 0.001
_RECORDED = "cell.json"
_LEAST_NR_PRBS, _MOST_NR_PRBS = 11, 275
_USUAL_NR_PRBS = {"nr15": 106, "nr30": 51}


@dataclass(frozen=True)
class LoggedCell:
    """``doubt`` says why the size is not known, and then ``cell`` has only a likely one."""

    cell: Cell
    doubt: str | None


def logged_cell(log: KpiLog) -> LoggedCell:
    """Find the size from ``slice_prb``: slices are whole RBGs, whose size depends on the cell's.

    A run records its cell beside its logs, so nothing need be found there.
    Unless the log was read with names, its slices are the paper's three, or are called
    ``slice0`` and so on where it has more, or two that take the whole cell.
    """
    if log.prbs is None and not log.slice_names and (recorded := _recorded(log)):
        return LoggedCell(recorded, None)
    prbs = _prbs_by_period(log)
    if log.carrier.get("radio", "lte") != "lte":
        return _nr_cell(log, max(prbs.shape[1], len(log.slice_names or SLICES)))
    count = max(prbs.shape[1], len(log.slice_names or SLICES))
    whole = prbs[(prbs > 0).sum(axis=1) == count].sum(axis=1)
    total = int(np.median(whole)) if len(whole) else 0
    sizes = [size for size in LTE_PRBS if _fits(prbs, size)]
    filled = [size for size in sizes if 0 <= size - total < _carrier(size).rbg_size]
    if _LEAST_NR_PRBS <= total <= _MOST_NR_PRBS and not filled and _fits(prbs, total):
        sizes.append(total)
    sizes = filled or sizes
    if log.prbs is not None:
        if not _fits(prbs, log.prbs):
            raise UserError(
                f"{log.path}: its slice_prb values do not fit {log.prbs} PRBs; check --prbs"
            )
        sizes = [log.prbs]
    doubt = None
    if len(sizes) != 1:
        possible = " or ".join(map(str, sizes)) + " PRBs" if sizes else "no one size"
        doubt = f"its slice_prb values fit a cell of {possible}"
        widest = int(prbs.max(initial=0))
        sizes = [Cell().prbs] if widest <= Cell().prbs else [*sizes, max(widest, LTE_PRBS[-1])]

    if not log.slice_names and prbs.shape[1] == 2:
        pairs = prbs[(prbs > 0).all(axis=1)].sum(axis=1)
        count = 2 if len(pairs) and np.median(pairs) == sizes[0] else count
    cell = Cell(
        prbs=sizes[0],
        radio=_carrier(sizes[0]).radio,
        period_ms=log.period_ms,
        slices=_slices(log, count),
    )
    return LoggedCell(cell, doubt)


def _nr_cell(log: KpiLog, count: int) -> LoggedCell:
    """5G stacks log no slice's PRBs, so the size is the user's, or else that of 20 MHz."""
    carrier = {"prbs": log.prbs or _USUAL_NR_PRBS[log.carrier["radio"]], **log.carrier}
    cell = Cell(**carrier, period_ms=log.period_ms, slices=_slices(log, count))
    return LoggedCell(cell, None if log.prbs else "it does not show the cell's size")


def _recorded(log: KpiLog) -> Cell | None:
    """The cell, if every log lies in a run's recording and all had one size and slices."""
    files = sorted({file.path.with_name(_RECORDED) for file in log.files})
    if not all(file.is_file() for file in files):
        return None
    texts = dict.fromkeys(file.read_bytes() for file in files)
    try:
        first, *others = (Cell(**json.loads(text)) for text in texts)
    except (ValueError, TypeError):
        return None  # some other program's file
    alike = all((one.prbs, one.names) == (first.prbs, first.names) for one in others)
    return first if alike else None


def _carrier(prbs: int) -> Carrier:
    return Carrier(prbs=prbs, radio="lte" if prbs in LTE_PRBS else "nr30")


def _prbs_by_period(log: KpiLog) -> Floats:
    """Shape (periods, slice ids): each slice's PRBs, or 0 while it has no UE."""
    ids, prbs = log.kpis[:, Kpi.SLICE_ID], log.kpis[:, Kpi.SLICE_PRB]
    rows = (log.kpis[:, Kpi.SLICING_ENABLED] != 0) & (ids < MAX_SLICES)
    if not rows.any():
        return np.zeros((0, 0))
    folders = np.unique([str(file.path.parent) for file in log.files], return_inverse=True)[1]
    ticks = log.kpis[rows, Kpi.TIMESTAMP] // log.period_ms
    keys = pl.Series(ticks * len(log.files) + folders[log.file_index[rows]])
    period = keys.rank("dense").to_numpy() - 1
    table = np.zeros((period.max() + 1, int(ids[rows].max()) + 1))
    table[period, ids[rows].astype(int)] = np.nan_to_num(prbs[rows])
    return table


def _fits(prbs: Floats, size: int) -> bool:
    """Whether the slices are whole RBGs of such a cell. One of them may hold its short last RBG."""
    rbg = _carrier(size).rbg_size
    left_over = prbs % rbg
    broken = ((left_over != 0) & (left_over != size % rbg)).any(axis=1)
    overlaps = (prbs.sum(axis=1) > size) | (np.count_nonzero(left_over, axis=1) > 1)
    return bool(broken.sum() <= _DAMAGED * len(prbs) and overlaps.sum() <= _OVERLAPS * len(prbs))


def _slices(log: KpiLog, count: int) -> tuple[Slice, ...]:
    names = log.slice_names
    if names and count > len(names):
        raise UserError(
            f"{log.path}: has slice ids up to {count - 1}; name {count} slices in --numbering"
        )
    if names == SLICES or (not names and count == len(SLICES)):
        return PAPER_SLICES
    names = names or tuple(f"slice{index}" for index in range(count))
    return tuple(Slice(name=name, classes=(name,) if name in CLASSES else ()) for name in names)
