"""Labelled logs, captures and recorded runs, as recordings with one period and one set of KPIs."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.classify.load import KPI_SETS
from sliceloop.classify.predict import runs_by_ue
from sliceloop.classify.recording import Recording, cut_down
from sliceloop.core.arrays import Ints
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import UNKNOWN, Label, class_index, class_table
from sliceloop.files.days import capture_of
from sliceloop.files.labels import (
    DATA_SUFFIXES,
    TABLE_SUFFIXES,
    TEXT_SUFFIXES,
    Labelled,
    labelled_files,
    stem,
    suffix,
)
from sliceloop.files.tables import NoHeaderError
from sliceloop.kpi.log import KpiLog
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import MODEL_INPUTS, NAMES
from sliceloop.loop.layout import PERIODS
from sliceloop.loop.recording import CellRecording
from sliceloop.system.signals import Progress, no_progress

_log = logging.getLogger(__name__)

#: Other text in a folder is more often a note than a log, so it takes a manifest.
_JSON = (".json", ".jsonl", ".ndjson")
_LONGEST_TRACE_S = 86_400
_INPUTS = tuple(NAMES[kpi] for kpi in MODEL_INPUTS)


@dataclass(frozen=True)
class Corpus:
    """Recordings, with the model inputs that all of them hold."""

    recordings: Sequence[Recording]
    kpis: tuple[str, ...]

    @classmethod
    def of(
        cls, recordings: Sequence[Recording], kpis: str | None = None, period_ms: int | None = None
    ) -> "Corpus":
        """Cut recordings down to ``kpis`` and ``period_ms``: by default, what they all share.

        Args:
            kpis: ``scope``, ``ocudu``, ``kpm``, or KPI names joined by commas.
        """
        period_ms = period_ms or max(one.period_ms for one in recordings)
        wanted = _INPUTS if kpis is None else _parse_kpis(kpis)
        held = [{NAMES[i] for i in np.flatnonzero(~np.isnan(r.kpis).all(0))} for r in recordings]
        for recording, own in zip(recordings, held, strict=True):
            if lacking := [k for k in (wanted if kpis else KPI_SETS["kpm"]) if k not in own]:
                raise UserError(
                    f"{recording.name}: no values for {', '.join(lacking)}; "
                    "leave this recording out, or name other KPIs with --kpis"
                )
        shared = tuple(kpi for kpi in wanted if all(kpi in own for own in held))
        cut = (cut_down(one, shared, period_ms) for one in recordings)
        return cls([one for one in cut if len(one)], shared)

    def require_two_classes(self) -> None:
        labels = {one.classes[one.label] for one in self.recordings if one.active.any()}
        if len(labels) < 2:
            found = f"only {min(labels)}" if labels else "no"
            raise UserError(f"the input has {found} traffic; give 4 s or more of two classes")


def read_recordings(
    sources: Sequence[Path | str] | Path | str,
    ue_classes: Mapping[int, Label] | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> list[Recording]:
    """Everything labelled in folders, manifests, files or run folders.

    Args:
        ue_classes: The class of each UE by its id, for runs and logs that do not record it.
    """
    sources = [sources] if isinstance(sources, str | Path) else sources
    if not sources:
        raise UserError("no input; give a folder of labelled logs or captures, or a run folder")
    recordings: list[Recording] = []
    files: list[Labelled] = []
    for source in dict.fromkeys(map(Path, sources)):
        is_run = source.is_dir() and any(source.rglob(PERIODS))
        found = (
            list(_run_recordings(read_log(source), ue_classes or {}))
            if ue_classes or is_run
            else []
        )
        recordings += found
        if not found and not ue_classes:
            files += _labelled(source, is_run)
    if not recordings and not files:
        raise UserError(f"{sources[0]}: has none of the UEs given; see 'sliceloop kpi info'")
    return numbered_alike(recordings + file_recordings(list(dict.fromkeys(files)), seed, progress))


def numbered_alike(recordings: Sequence[Recording], more: Sequence[str] = ()) -> list[Recording]:
    """With one table of classes: all of theirs, and ``more``."""
    names = [one.classes[one.label] for one in recordings]
    table = class_table(sorted({*names, *more}))
    return [
        replace(one, label=table.index(name), classes=table)
        for one, name in zip(recordings, names, strict=True)
    ]


def file_recordings(
    files: Sequence[Labelled], seed: int = 0, progress: Progress = no_progress
) -> list[Recording]:
    """A recording for each UE of a KPI log, and several of the twin's for a capture."""
    folders = [file.path.absolute().parent for file in files]
    root, random = os.path.commonpath(folders or [Path()]), np.random.default_rng(seed)
    recordings, table = [], class_table(file.label for file in files)
    for done, (file, folder) in enumerate(zip(files, folders, strict=True)):
        label = class_index(file.label, table)
        place = folder.relative_to(root)
        name = (place / stem(file.path)).as_posix()
        group = file.group or (place / capture_of(file.path)).as_posix()
        if (log := _as_log(file.path)) is None:
            from sliceloop.experiment.classifier.twin_logs import replays
            from sliceloop.traffic.read import read_trace

            trace = replace(read_trace(file.path), name=name, label=file.label)
            if trace.duration > _LONGEST_TRACE_S:
                raise UserError(
                    f"{file.path}: lasts {trace.duration / 86_400:,.1f} days, too long to replay; "
                    "cut it with 'sliceloop trace split'"
                )
            recordings += [Recording.of_twin(name, label, group, k) for k in replays(trace, random)]
        else:
            recordings += [
                Recording(name, label, group, log.kpis[rows], fresh, log.period_ms)
                for rows, fresh in runs_by_ue(log)
            ]
        progress(done + 1, len(files))
    return [replace(one, classes=table) for one in recordings]


def _labelled(source: Path, is_run: bool) -> list[Labelled]:
    try:
        return labelled_files(source, (*DATA_SUFFIXES, *_JSON))
    except UserError as error:
        if not is_run:
            raise
        raise UserError(
            f"{source}: this run does not record its UEs' true classes; give --ue ID=CLASS for each"
        ) from error


def _as_log(path: Path) -> KpiLog | None:
    try:
        return read_log(path) if suffix(path) in (*TABLE_SUFFIXES, *TEXT_SUFFIXES) else None
    except NoHeaderError:
        if suffix(path) in TEXT_SUFFIXES:
            raise
        return None


def _run_recordings(log: KpiLog, given: Mapping[int, Label]) -> Iterator[Recording]:
    """A recording for each stretch over which a UE's true class is known and constant."""
    if absent := set(given) - set(log.ues.tolist()):
        _log.warning("%s: has no UE %s", log.path, ", ".join(map(str, sorted(absent))))
    folders = {file.path.parent for file in log.files}
    recorded = {folder: {} if given else _true_classes(folder) for folder in folders}
    tables = {
        folder: CellRecording(folder).classes if labels else class_table(given.values())
        for folder, labels in recorded.items()
    }
    for rows, fresh in runs_by_ue(log):
        file, ue = log.files[log.file_index[rows[0]]], int(log.ues[rows[0]])
        table = tables[file.path.parent]
        known = recorded[file.path.parent].get(ue, [class_index(given.get(ue), table)])
        labels = np.take(known, log.positions[rows], mode="clip")
        name = f"{file.path.parent.as_posix()}/{ue}"
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(labels)) + 1), len(rows)]):
            if (label := int(labels[start])) != UNKNOWN:
                restarts = fresh[start:stop] | (np.arange(stop - start) == 0)
                kpis = log.kpis[rows[start:stop]]
                yield Recording(name, label, name, kpis, restarts, file.period_ms, classes=table)


def _true_classes(folder: Path) -> dict[int, Ints]:
    """Each UE's class in each of its periods, which are the rows of its log."""
    if not (folder / PERIODS).is_file():
        return {}
    lists = CellRecording(folder).periods.select("ues", "labels")
    rows = lists.filter(pl.col("ues").list.len() == pl.col("labels").list.len())
    rows = rows.explode("ues", "labels").drop_nulls()
    return {ue: own["labels"].to_numpy() for (ue,), own in rows.group_by("ues")}


def _parse_kpis(text: str) -> tuple[str, ...]:
    names = KPI_SETS.get(text.lower()) or tuple(name.strip() for name in text.lower().split(","))
    for name in names:
        if name not in _INPUTS:
            raise unknown("KPI", name, [*KPI_SETS, *_INPUTS])
    return tuple(dict.fromkeys(names))
