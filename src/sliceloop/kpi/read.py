"""Reads KPI logs: one file, a folder of them, or a run folder."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import get_args

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import SLICES
from sliceloop.files.labels import TABLE_SUFFIXES, TEXT_SUFFIXES, data_files, suffix
from sliceloop.files.tables import NoHeaderError
from sliceloop.kpi import clock
from sliceloop.kpi.formats import read_reports
from sliceloop.kpi.formats.reports import GIVE_A_LOG, Reports
from sliceloop.kpi.health import attaching, remarks
from sliceloop.kpi.log import ATTACHING, Format, KpiLog, LogFile
from sliceloop.kpi.logged_cell import logged_cell
from sliceloop.kpi.ranges import blank_impossible
from sliceloop.kpi.readback import NUMBERINGS
from sliceloop.kpi.schema import NAMES, Kpi

_log = logging.getLogger(__name__)

#: The name of the folders in which ColO-RAN and COMMAG keep their per-UE logs.
COLORAN_FOLDER = re.compile(r"slices_bs\d+")

_FORMATS = get_args(Format)
_LEAST_IMSI = 1e9


def read_log(
    path: Path | str,
    *,
    numbering: str | Sequence[str] | None = None,
    period_ms: int | None = None,
    prbs: int | None = None,
    ue_slices: Mapping[str, Collection[int]] | None = None,
) -> KpiLog:
    """Read a log of SCOPE, srsRAN, OCUDU or a KPM xApp, or every log at any depth under a folder.

    Args:
        numbering: What ``slice_id`` means: one of ``NUMBERINGS``, or the slices' names from id 0
            up, as in ``"embb,urllc"``. The paper's three are renumbered into our order. By
            default it is ``coloran`` in a folder named like ``slices_bs1``.
        period_ms: The time between a UE's rows. By default the timestamps show it, and where
            they are damaged it is 250 for SCOPE and 1,000 for the rest.
        prbs: The cell's size, where ``slice_prb`` does not show it.
        ue_slices: The ids of the UEs in each slice, by its name. 5G stacks do not log it.
    """
    path, names = Path(path), _slice_names(numbering)
    read = partial(_read_file, names=names, period_ms=period_ms)
    log = _read_folder(path, read) if path.is_dir() else read(path, 1)
    _report(log)
    names = log.slice_names or (SLICES if _are_paper(names) else names)
    log = replace(log, prbs=prbs, slice_names=names)
    return _placed(log, ue_slices) if ue_slices else log


def _placed(log: KpiLog, ue_slices: Mapping[str, Collection[int]]) -> KpiLog:
    """The log with these UEs in these slices, which follow any that it has already."""
    has_slices = np.isfinite(log.kpis[:, Kpi.SLICE_ID]).any()
    own = logged_cell(log).cell.names if has_slices else log.slice_names
    given, known = _slice_names(list(ue_slices)), set(log.ues.tolist())
    names, homes = tuple(dict.fromkeys((*own, *given))), dict[int, str]()
    names = SLICES if _are_paper(names) and not has_slices else names
    for name, ues in zip(given, ue_slices.values(), strict=True):
        for ue in ues:
            if ue not in known:
                listed = ", ".join(map(str, sorted(known)[:20]))
                raise UserError(f"{log.path}: has no UE {ue} for {name}; choose from {listed}")
            if homes.setdefault(ue, name) != name:
                raise UserError(f"UE {ue} is in both {homes[ue]} and {name}; give it to one")
            log.kpis[log.ues == ue, Kpi.SLICE_ID] = names.index(name)
    files = [replace(file, reported=file.reported | {NAMES[Kpi.SLICE_ID]}) for file in log.files]
    return replace(log, files=files, slice_names=names)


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
    """The logs of the richest format, since the others tell of the same UEs again."""

    def attempt(path: Path, spare_id: int) -> KpiLog | NoHeaderError:
        try:
            return read(path, spare_id)
        except NoHeaderError as error:
            return error

    files = data_files(folder, (*TABLE_SUFFIXES, *TEXT_SUFFIXES))
    tables = [path for path in files if suffix(path) in TABLE_SUFFIXES]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        results = list(pool.map(attempt, tables, count(1)))
    if not any(isinstance(one, KpiLog) and one.files[0].format == "scope" for one in results):
        texts = (path for path in files if suffix(path) in TEXT_SUFFIXES)
        results += map(attempt, texts, count(len(tables) + 1))
    logs = [result for result in results if isinstance(result, KpiLog)]
    refused = [result for result in results if isinstance(result, NoHeaderError)]
    names = [error.path.name for error in refused]
    if not logs and "run.json" in names and not any("metrics" in name for name in names):
        raise UserError(f"{folder}: is a run that recorded no KPI reports; give one that did")
    if not logs:
        cause = f"{refused[0].path.name} {refused[0].cause}" if refused else "it has no CSV or JSON"
        fix = refused[0].fix if refused else GIVE_A_LOG
        raise UserError(f"{folder}: holds no KPI log, since {cause}; {fix}")
    best = min((log.files[0].format for log in logs), key=_FORMATS.index)
    for log in logs:
        if log.files[0].format not in (best, "srsue", "srsenb"):
            _log.warning("left out %s, since the folder has richer logs; name it alone", log.path)
    for error in refused:
        if "metrics" in error.path.name or "UTF-8" in error.cause:
            _log.warning("left out %s", error)
    ignored = [error.path for error in refused if suffix(error.path) in TABLE_SUFFIXES]
    ignored += [log.path for log in logs if log.files[0].format != best]
    logs = [log for log in logs if log.files[0].format == best]
    rows = sum(map(len, logs))
    with_imsis = {log.path.parent for log in logs if log.ues.max() > _LEAST_IMSI}
    logs = [
        log for log in logs if not (log.path.parent in with_imsis and attaching(log.kpis).all())
    ]
    attaching_rows = rows - sum(map(len, logs))
    return replace(_joined(folder, logs), ignored=sorted(ignored), attaching_rows=attaching_rows)


def _joined(folder: Path, logs: Sequence[KpiLog]) -> KpiLog:
    names = tuple(dict.fromkeys(name for log in logs for name in log.slice_names))
    names = SLICES if _are_paper(names) else names
    for log in logs:
        _renumber(log.kpis, log.slice_names, names)
    counters = {
        name: np.concatenate([log.counters.get(name, np.full(len(log), np.nan)) for log in logs])
        for name in dict.fromkeys(name for log in logs for name in log.counters)
    }
    facts = {fact for log in logs for fact in log.carrier.items()}
    stated = Counter(key for key, _ in facts)
    return KpiLog(
        folder,
        [log.files[0] for log in logs],
        np.concatenate([log.kpis for log in logs]),
        np.concatenate([log.ues for log in logs]),
        np.concatenate([log.positions for log in logs]),
        np.repeat(np.arange(len(logs)), list(map(len, logs))),
        slice_names=names,
        counters=counters,
        carrier={key: value for key, value in sorted(facts) if stated[key] == 1},
        ratios=[ratio for log in logs for ratio in log.ratios],
    )


def _read_file(path: Path, spare_id: int, names: Sequence[str], period_ms: int | None) -> KpiLog:
    found = read_reports(path, period_ms)
    _keep_reports(path, found)
    kpis = found.kpis
    ues = _identify(path, kpis, spare_id)
    each_ue = _rows_by_ue(ues)
    period_ms, rebuilt = _repair_times(kpis, each_ue, period_ms, found.period_ms)
    bad_values = found.bad_values + blank_impossible(kpis)
    warnings = {
        text for rows in each_ue for text in remarks(ues[rows][0], kpis[rows], period_ms / 1000)
    }
    placed = np.isfinite(kpis[:, Kpi.TIMESTAMP]) & (ues >= 0)
    found.skipped["no timestamp or UE"] += len(placed) - int(np.count_nonzero(placed))
    found.keep(placed)
    kpis, ues = found.kpis, ues[placed]
    if not len(kpis):
        raise UserError(f"{path}: no timestamp is possible; give Unix time in milliseconds")
    if not names and COLORAN_FOLDER.fullmatch(path.absolute().parent.name):
        names = NUMBERINGS["coloran"]
    if _are_paper(found.slice_names or names):
        _renumber(kpis, found.slice_names or names, SLICES)

    absent = [kpi for kpi in np.flatnonzero(np.isnan(kpis[0])) if np.isnan(kpis[:, kpi]).all()]
    file = LogFile(
        path,
        found.input_rows,
        period_ms,
        frozenset(NAMES).difference(NAMES[kpi] for kpi in absent),
        rebuilt,
        +found.skipped,
        bad_values,
        [*found.warnings, *sorted(warnings)],
        found.format,
    )
    counters = {name: np.where(np.isinf(v), np.nan, v) for name, v in found.counters.items()}
    return KpiLog(
        path,
        [file],
        kpis,
        ues,
        found.positions,
        np.zeros(len(ues), np.int64),
        slice_names=SLICES if _are_paper(found.slice_names) else found.slice_names,
        counters={name: values for name, values in counters.items() if not np.isnan(values).all()},
        carrier=found.carrier,
        ratios=found.ratios,
    )


def _keep_reports(path: Path, found: Reports) -> None:
    """Leave out the rows that report nothing, and those of UEs that are still attaching."""
    kpis = found.kpis
    # A total or a note under the table fills a cell or two; a report fills many.
    reports = np.isfinite(kpis[:, Kpi.TX_BRATE])
    reports[~reports] = np.isfinite(kpis[~reports, Kpi.DL_MCS :]).any(axis=1)
    if not reports.any():
        raise NoHeaderError(path, "has no row with a KPI value", GIVE_A_LOG)
    found.skipped["no KPI values"] = int((~reports).sum())
    if (kpis[:, Kpi.IMSI] > _LEAST_IMSI).any():
        found.skipped[ATTACHING] = int((reports & attaching(kpis)).sum())
        reports &= ~attaching(kpis)
    found.keep(reports)


def _identify(path: Path, kpis: Floats, spare_id: int) -> Ints:
    """Each row's UE, or -1. Without a whole IMSI, the file's name or the RNTIs stand in."""
    imsis = kpis[:, Kpi.IMSI]
    known = (imsis >= 0) & (imsis < 1e16)
    first = imsis[known.argmax()] if known.any() else np.nan
    if (known & (imsis != first)).any():
        return np.where(known, imsis, -1).astype(np.int64)
    rounded = first >= _LEAST_IMSI and first % 1e6 == 0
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
    kpis: Floats, each_ue: list[Ints] | list[slice], period_ms: int | None, known_ms: int | None
) -> tuple[int, int]:
    """Turn the timestamps into sound milliseconds. Gives the period and the count rebuilt."""
    stamps = kpis[:, Kpi.TIMESTAMP]
    stamps[np.isinf(stamps)] = np.nan

    def steps() -> Floats:
        return np.concatenate([np.diff(stamps[rows]) for rows in each_ue])

    if known_ms is None:
        stamps[:] = clock.to_milliseconds(stamps, steps())
    period_ms = period_ms or known_ms or clock.find_period(steps()) or clock.DEFAULT_PERIOD_MS
    rebuilt = 0
    for rows in each_ue:
        stamps[rows], changed = clock.repair(stamps[rows], kpis[rows, Kpi.RNTI], period_ms)
        rebuilt += int(changed.sum())
    return period_ms, rebuilt


def _renumber(kpis: Floats, theirs: Sequence[str], ours: Sequence[str]) -> None:
    ids = kpis[:, Kpi.SLICE_ID].copy()
    for their_id, name in enumerate(theirs):
        kpis[ids == their_id, Kpi.SLICE_ID] = ours.index(name)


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
