"""Reads KPI logs: one file, a folder of them, or a run folder."""

import logging
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import EMBB, MMTC, URLLC
from sliceloop.files.csv_text import Column, NoHeaderError
from sliceloop.files.grids import read_grid
from sliceloop.files.labels import TABLE_SUFFIXES, data_files
from sliceloop.kpi import clock
from sliceloop.kpi.health import remarks
from sliceloop.kpi.log import KpiLog, LogFile
from sliceloop.kpi.ranges import blank_impossible
from sliceloop.kpi.schema import NAMES, SCOPE_HEADERS, Kpi

_log = logging.getLogger(__name__)

#: Our slice for each ``slice_id``, by who wrote the log. COMMAG numbers as ColO-RAN does.
NUMBERINGS = {"tractor": (MMTC, URLLC, EMBB), "coloran": (EMBB, MMTC, URLLC)}

#: The name of the folders in which ColO-RAN and COMMAG keep their per-UE logs.
COLORAN_FOLDER = re.compile(r"slices_bs\d+")

_SMALL_BYTES = 2 << 20
_COLUMNS = (
    Column(NAMES[0], ("timestamp ms", "time"), "time"),
    *(Column(NAMES[kpi], (SCOPE_HEADERS[kpi],)) for kpi in list(Kpi)[1:]),
)


def read_log(
    path: Path | str,
    *,
    numbering: str | None = None,
    period_ms: int | None = None,
    once: bool = False,
) -> KpiLog:
    """Read a log, or every log at any depth under a folder.

    Args:
        numbering: What ``slice_id`` means, one of ``NUMBERINGS``; ids are turned into ours. By
            default it is ``coloran`` in a folder named like ``slices_bs1``, and else ``tractor``.
        period_ms: The time between a UE's rows. By default the timestamps show it, and where
            they are damaged it is 250.
        once: This process reads nothing else, so a small log is not worth loading compiled code.
    """
    path = Path(path)
    if numbering is not None and numbering not in NUMBERINGS:
        raise unknown("slice numbering", numbering, NUMBERINGS)
    paths = data_files(path, TABLE_SUFFIXES) if path.is_dir() else [path]
    small = once and sum(file.stat().st_size for file in paths if file.exists()) < _SMALL_BYTES
    read = partial(_read_file, numbering=numbering, period_ms=period_ms, compiled=not small)
    log = _read_folder(path, paths, read) if path.is_dir() else read(path, 1)
    _report(log)
    return log


def _read_folder(folder: Path, paths: list[Path], read: Callable[[Path, int], KpiLog]) -> KpiLog:
    def attempt(path: Path, spare_id: int) -> KpiLog | None:
        try:
            return read(path, spare_id)
        except NoHeaderError as error:
            if "metrics" in path.name:
                _log.warning("left out %s", error)
            return None

    kpis, filled, parts, ignored = np.empty((0, len(Kpi))), 0, [], []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for path, log in zip(paths, pool.map(attempt, paths, count(1)), strict=True):
            if log is None:
                ignored.append(path)
                continue
            kpis = _with_room(kpis, filled, len(log))
            kpis[filled : filled + len(log)] = log.kpis
            filled += len(log)
            parts.append((log.files[0], log.ues, log.positions))
    if not parts:
        raise UserError(f"{folder}: holds no KPI rows; give a folder of <imsi>_metrics.csv files")
    files, ues, positions = zip(*parts, strict=True)
    file_index = np.repeat(np.arange(len(files)), list(map(len, ues)))
    rows = np.concatenate(ues), np.concatenate(positions), file_index
    return KpiLog(folder, files, kpis[:filled], *rows, ignored)


def _with_room(kpis: Floats, filled: int, more: int) -> Floats:
    """Spare rows cost nothing until written, whereas joining files at the end copies them all."""
    if filled + more <= len(kpis):
        return kpis
    larger = np.empty((max(2 * (filled + more), 1 << 20), len(Kpi)))
    larger[:filled] = kpis[:filled]
    return larger


def _read_file(
    path: Path, spare_id: int, numbering: str | None, period_ms: int | None, compiled: bool
) -> KpiLog:
    grid = read_grid(path, _COLUMNS, compiled)
    kpis, positions, skipped = grid.values, grid.positions, grid.skipped
    # A total or a note under the table fills a cell or two; a report fills many.
    reports = np.isfinite(kpis[:, Kpi.TX_BRATE])
    reports[~reports] = np.isfinite(kpis[~reports, Kpi.DL_MCS :]).any(axis=1)
    if not reports.all():
        skipped["no KPI values"] = int((~reports).sum())
        kpis, positions = kpis[reports], positions[reports]
    if not len(kpis):
        raise NoHeaderError(f"{path}: holds no KPI rows; give a log that SCOPE or a run wrote")

    ues = _identify(path, kpis, spare_id)
    each_ue = _rows_by_ue(ues)
    period_ms, rebuilt = _mend_times(kpis, each_ue, period_ms)
    bad_values = grid.unreadable + blank_impossible(kpis)
    warnings = {
        text for rows in each_ue for text in remarks(ues[rows][0], kpis[rows], period_ms / 1000)
    }
    if not (placed := np.isfinite(kpis[:, Kpi.TIMESTAMP]) & (ues >= 0)).all():
        skipped["no timestamp or UE"] = int((~placed).sum())
        kpis, ues, positions = kpis[placed], ues[placed], positions[placed]
    if not len(kpis):
        raise UserError(f"{path}: no timestamp is possible; give Unix time in milliseconds")
    _renumber(path, kpis, numbering)

    absent = [kpi for kpi in np.flatnonzero(np.isnan(kpis[0])) if np.isnan(kpis[:, kpi]).all()]
    reported = frozenset(NAMES).difference(NAMES[kpi] for kpi in absent)
    file = LogFile(path, grid.input_rows, period_ms, reported, rebuilt, skipped)
    file = replace(file, bad_values=bad_values, warnings=sorted(filter(None, warnings)))
    return KpiLog(path, [file], kpis, ues, positions, np.zeros(len(ues), np.int64))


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


def _mend_times(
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
        stamps[rows], changed = clock.mend(stamps[rows], kpis[rows, Kpi.RNTI], period_ms)
        rebuilt += int(changed.sum())
    return period_ms, rebuilt


def _renumber(path: Path, kpis: Floats, numbering: str | None) -> None:
    if numbering is None and COLORAN_FOLDER.fullmatch(path.absolute().parent.name):
        numbering = "coloran"
    if numbering is not None:
        theirs = kpis[:, Kpi.SLICE_ID].copy()
        for their_id, ours in enumerate(NUMBERINGS[numbering]):
            kpis[theirs == their_id, Kpi.SLICE_ID] = ours


def _report(log: KpiLog) -> None:
    for verb, counts in (("skipped lines", log.skipped), ("ignored bad values", log.bad_values)):
        if counts:
            causes = ", ".join(f"{cause} ({number})" for cause, number in counts.items())
            _log.warning("%s: %s: %s", log.path, verb, causes)
    for file in log.files:
        for warning in file.warnings:
            _log.warning("%s: %s", file.path, warning)
