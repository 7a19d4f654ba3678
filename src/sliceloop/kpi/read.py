"""Reads KPI logs: one file, a folder of them, or a run folder."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import SLICES
from sliceloop.files.labels import TABLE_SUFFIXES, data_files
from sliceloop.files.layout import header_key
from sliceloop.files.tables import Column, CsvTable, NoHeaderError, read_table
from sliceloop.kpi import clock
from sliceloop.kpi.health import attaching, remarks
from sliceloop.kpi.log import ATTACHING, KpiLog, LogFile
from sliceloop.kpi.ranges import blank_impossible
from sliceloop.kpi.readback import NUMBERINGS
from sliceloop.kpi.schema import NAMES, SCOPE_HEADERS, Kpi

_log = logging.getLogger(__name__)

#: The name of the folders in which ColO-RAN and COMMAG keep their per-UE logs.
COLORAN_FOLDER = re.compile(r"slices_bs\d+")

#: srsRAN's other logs share a few column names with SCOPE's. Each is known by one of its own.
_OTHER_LOGS = {
    "earfcn": "is srsUE's log, and not a base station's",
    "isattached": "is srsUE's log, and not a base station's",
    "nofue": "holds srsENB's totals for the cell, and no row for a UE",
}
_GIVE_A_LOG = "give the <imsi>_metrics.csv logs that SCOPE or a run wrote"
_MOST_RNTI = 65_535
_COLUMNS = (
    Column(NAMES[0], ("timestamp ms", "timestamp s", "time", "time ms", "time s"), "time"),
    *(Column(NAMES[kpi], (SCOPE_HEADERS[kpi],)) for kpi in list(Kpi)[1:]),
)


def read_log(
    path: Path | str,
    *,
    numbering: str | Sequence[str] | None = None,
    period_ms: int | None = None,
    prbs: int | None = None,
) -> KpiLog:
    """Read a log, or every log at any depth under a folder.

    Args:
        numbering: What ``slice_id`` means: one of ``NUMBERINGS``, or the slices' names from id 0
            up, as in ``"embb,urllc"``. The paper's three are renumbered into our order. By
            default it is ``coloran`` in a folder named like ``slices_bs1``.
        period_ms: The time between a UE's rows. By default the timestamps show it, and where
            they are damaged it is 250.
        prbs: The cell's size, where ``slice_prb`` does not show it.
    """
    path, names = Path(path), _slice_names(numbering)
    read = partial(_read_file, names=names, period_ms=period_ms)
    log = _read_folder(path, read) if path.is_dir() else read(path, 1)
    _report(log)
    return replace(log, prbs=prbs, slice_names=SLICES if _are_paper(names) else names)


def _slice_names(numbering: str | Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(numbering, str):
        if "," not in numbering and numbering not in NUMBERINGS:
            raise unknown("slice numbering", numbering, [*NUMBERINGS, "NAME,NAME,..."])
        numbering = NUMBERINGS.get(numbering) or numbering.split(",")
    names = (name.strip() for name in numbering or ())
    return tuple(name.lower() if name.lower() in SLICES else name for name in names)


def _are_paper(names: Sequence[str]) -> bool:
    return sorted(names) == sorted(SLICES)


def _read_folder(folder: Path, read: Callable[[Path, int], KpiLog]) -> KpiLog:
    def attempt(path: Path, spare_id: int) -> KpiLog | NoHeaderError:
        try:
            return read(path, spare_id)
        except NoHeaderError as error:
            return error

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        results = list(pool.map(attempt, data_files(folder, TABLE_SUFFIXES), count(1)))
    logs = [result for result in results if isinstance(result, KpiLog)]
    refused = [result for result in results if isinstance(result, NoHeaderError)]
    if not logs:
        cause = f"{refused[0].path.name} {refused[0].cause}" if refused else "it has no CSV file"
        raise UserError(f"{folder}: holds no KPI log, since {cause}; {_GIVE_A_LOG}")
    for error in refused:
        if "metrics" in error.path.name or "UTF-8" in error.cause:
            _log.warning("left out %s", error)
    rows = sum(map(len, logs))
    with_imsis = {log.path.parent for log in logs if log.ues.max() > _MOST_RNTI}
    logs = [
        log for log in logs if not (log.path.parent in with_imsis and attaching(log.kpis).all())
    ]
    return KpiLog(
        folder,
        [log.files[0] for log in logs],
        np.concatenate([log.kpis for log in logs]),
        np.concatenate([log.ues for log in logs]),
        np.concatenate([log.positions for log in logs]),
        np.repeat(np.arange(len(logs)), list(map(len, logs))),
        [error.path for error in refused],
        rows - sum(map(len, logs)),
    )


def _read_file(path: Path, spare_id: int, names: Sequence[str], period_ms: int | None) -> KpiLog:
    table = read_table(path, _COLUMNS)
    kpis, bad_values = _values(table, period_ms)
    positions, skipped = table.positions, table.skipped
    # A total or a note under the table fills a cell or two; a report fills many.
    reports = np.isfinite(kpis[:, Kpi.TX_BRATE])
    reports[~reports] = np.isfinite(kpis[~reports, Kpi.DL_MCS :]).any(axis=1)
    if not reports.any():
        raise NoHeaderError(path, "has no row with a KPI value", _GIVE_A_LOG)
    skipped["no KPI values"] = int((~reports).sum())
    if (kpis[:, Kpi.IMSI] > _MOST_RNTI).any():
        skipped[ATTACHING] = int((reports & attaching(kpis)).sum())
        reports &= ~attaching(kpis)
    if not reports.all():
        kpis, positions = kpis[reports], positions[reports]

    ues = _identify(path, kpis, spare_id)
    each_ue = _rows_by_ue(ues)
    period_ms, rebuilt = _repair_times(kpis, each_ue, period_ms)
    bad_values += blank_impossible(kpis)
    warnings = {
        text for rows in each_ue for text in remarks(ues[rows][0], kpis[rows], period_ms / 1000)
    }
    if not (placed := np.isfinite(kpis[:, Kpi.TIMESTAMP]) & (ues >= 0)).all():
        skipped["no timestamp or UE"] = int((~placed).sum())
        kpis, ues, positions = kpis[placed], ues[placed], positions[placed]
    if not len(kpis):
        raise UserError(f"{path}: no timestamp is possible; give Unix time in milliseconds")
    _renumber(path, kpis, names)

    absent = [kpi for kpi in np.flatnonzero(np.isnan(kpis[0])) if np.isnan(kpis[:, kpi]).all()]
    reported = frozenset(NAMES).difference(NAMES[kpi] for kpi in absent)
    input_rows = len(table) + len(table.damaged)
    file = LogFile(
        path, input_rows, period_ms, reported, rebuilt, +skipped, bad_values, sorted(warnings)
    )
    return KpiLog(path, [file], kpis, ues, positions, np.zeros(len(ues), np.int64))


def _values(table: CsvTable, period_ms: int | None) -> tuple[Floats, Counter[str]]:
    """The (rows, 31) array with dates in Unix milliseconds, and its unreadable cells by KPI."""
    path, cells = table.path, [cell for cell in table.header.cells if cell.strip()]
    if other := next(filter(None, map(_OTHER_LOGS.get, map(header_key, cells))), None):
        raise NoHeaderError(path, other, _GIVE_A_LOG)
    if not any(name in table for name in NAMES[Kpi.DL_MCS :]):
        cause = f"has no KPI column that SCOPE writes (its first are {', '.join(cells[:4])})"
        raise NoHeaderError(path, cause, _GIVE_A_LOG)
    values, unreadable = np.full((len(Kpi), len(table)), np.nan), Counter[str]()
    for column in table.frame.get_columns():
        row = values[NAMES.index(column.name)]
        row[:] = (column.dt.epoch("ms") if column.dtype == pl.Datetime else column).to_numpy()
        unreadable[column.name] = int(np.count_nonzero(np.isnan(row))) - column.null_count()
    if period_ms is None and 2 * unreadable[NAMES[Kpi.TIMESTAMP]] > len(table):
        raise UserError(
            f"{path}: cannot read the times in {table.heading(NAMES[Kpi.TIMESTAMP])!r}; write Unix "
            "time or YYYY-MM-DD HH:MM:SS, or give the time between rows with --period-ms"
        )
    return values.T, +unreadable


def _identify(path: Path, kpis: Floats, spare_id: int) -> Ints:
    """Each row's UE, or -1. Without a whole IMSI, the file's name or the RNTIs stand in."""
    imsis = kpis[:, Kpi.IMSI]
    known = (imsis >= 0) & (imsis < 1e16)
    first = imsis[known.argmax()] if known.any() else np.nan
    if (known & (imsis != first)).any():
        return np.where(known, imsis, -1).astype(np.int64)
    rounded = first >= 1e9 and first % 1e6 == 0
    if rounded or not first > 0:
        rntis = np.nan_to_num(kpis[:, Kpi.RNTI], nan=-1).astype(np.int64)
        if 2 * np.count_nonzero(np.diff(rntis)) > max(len(rntis), 4):
            return rntis  # several UEs take turns
        if named := re.search(r"(?<!\d)\d{13,15}(?!\d)", path.name):
            first = imsis[:] = int(named[0])
    return np.full(len(kpis), first if first >= 0 else spare_id, np.int64)


def _rows_by_ue(ues: Ints) -> list[Ints] | list[slice]:
    if (ues == ues[0]).all():
        return [slice(None)]
    order = np.argsort(ues, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(ues[order])) + 1)


def _repair_times(
    kpis: Floats, each_ue: list[Ints] | list[slice], period_ms: int | None
) -> tuple[int, int]:
    """Turn the timestamps into sound milliseconds. Gives the period and the count rebuilt."""
    stamps = kpis[:, Kpi.TIMESTAMP]
    stamps[np.isinf(stamps)] = np.nan

    def steps() -> Floats:
        return np.concatenate([np.diff(stamps[rows]) for rows in each_ue])

    stamps[:] = clock.to_milliseconds(stamps, steps())
    period_ms = period_ms or clock.find_period(steps()) or clock.DEFAULT_PERIOD_MS
    rebuilt = 0
    for rows in each_ue:
        stamps[rows], changed = clock.repair(stamps[rows], kpis[rows, Kpi.RNTI], period_ms)
        rebuilt += int(changed.sum())
    return period_ms, rebuilt


def _renumber(path: Path, kpis: Floats, names: Sequence[str]) -> None:
    if not names and COLORAN_FOLDER.fullmatch(path.absolute().parent.name):
        names = NUMBERINGS["coloran"]
    if _are_paper(names):
        theirs = kpis[:, Kpi.SLICE_ID].copy()
        for their_id, name in enumerate(names):
            kpis[theirs == their_id, Kpi.SLICE_ID] = SLICES.index(name)


def _report(log: KpiLog) -> None:
    skipped = log.skipped
    del skipped[ATTACHING]  # every SCOPE cell writes such rows
    for verb, counts in (("skipped lines", skipped), ("ignored bad values", log.bad_values)):
        if counts:
            causes = ", ".join(f"{cause} ({number})" for cause, number in counts.items())
            _log.warning("%s: %s: %s", log.path, verb, causes)
    for file in log.files:
        for warning in file.warnings:
            _log.warning("%s: %s", file.path, warning)
