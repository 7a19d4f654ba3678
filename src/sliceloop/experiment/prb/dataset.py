"""Trials from what was recorded: run folders, KPI logs and TRACTOR+'s ``rl_dataset.csv``."""

import logging
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import SLICES
from sliceloop.files.labels import TABLE_SUFFIXES, data_files
from sliceloop.files.tables import Column, NoHeaderError, read_table
from sliceloop.kpi.read import read_log
from sliceloop.kpi.replay import LogPlant
from sliceloop.kpi.schema import Kpi
from sliceloop.kpi.scores import SCORE_INPUTS
from sliceloop.loop.layout import PERIODS
from sliceloop.loop.recording import CellRecording
from sliceloop.prb.transitions import Transitions

_log = logging.getLogger(__name__)

_PAUSE_S = 5.0  # a longer silence ends a trial
_USERS = [f"num_{name}_users" for name in SLICES]
_BEFORE, _AFTER = ([f"{prefix}_{name}" for name in SLICES] for prefix in ("pre_rb", "rb"))


def read_transitions(path: Path | str, **reading: Any) -> list[Transitions]:
    """Each trial in a file or anywhere under a folder. No transition spans a gap or two trials.

    Args:
        reading: Options of ``read_log``, such as ``prbs`` and ``numbering``.
    """
    path = Path(path)
    runs = sorted(path.rglob(PERIODS)) if path.is_dir() else []
    trials = [trial for run in runs for trial in _from_run(run)]
    tables = data_files(path, TABLE_SUFFIXES) if path.is_dir() else [path]
    folders = {run.parent for run in runs}
    loose = [table for table in tables if table.parent not in folders]
    logs = []
    for table in loose:
        try:
            trials += _from_dataset(table)
        except NoHeaderError:
            logs.append(table)
    others_found = runs or len(logs) < len(loose)
    if not others_found or any(map(_is_log, logs)):
        for periods in logged_trials(path, folders, **reading):
            if not (cell := periods[0].cell).is_paper:
                raise UserError(
                    f"{path}: its cell has {len(cell.names)} slices ({', '.join(cell.names)}), and "
                    "TRACTOR+'s transitions need mmtc, urllc and embb; name them with --numbering, "
                    "and use 'prb train --method default'"
                )
            trials.append(Transitions.observed(periods))
    if not any(trials):
        raise UserError(
            f"{path}: no two periods in a row have a known split and score; use logs of a sliced "
            "cell in which at least two slices have a UE, or a run folder"
        )
    return [trial for trial in trials if trial]


def logged_trials(
    path: Path | str, skipped: Collection[Path] = (), **reading: Any
) -> Iterator[list[Observation]]:
    """The periods of each trial in KPI logs. A new folder or a long pause starts another."""
    log = read_log(path, **reading)
    log.require(*SCORE_INPUTS, Kpi.SLICE_ID)
    plant = LogPlant(log)
    occupied = np.unique(log.kpis[log.kpis[:, Kpi.SLICE_PRB] > 0, Kpi.SLICE_ID])
    if plant.doubt and len(occupied) > 1:
        raise UserError(f"{path}: {plant.doubt}; give one cell's logs, and its size with --prbs")
    trial: list[Observation] = []
    place = None
    for observation in filter(lambda observation: len(observation.ues), plant):
        folder = log.files[log.file_index[plant.rows[0]]].path.parent
        if folder in skipped:
            continue
        if trial and (folder != place or observation.time - trial[-1].time > _PAUSE_S):
            yield trial
            trial = []
        place = folder
        trial.append(observation)
    if trial:
        yield trial


def _is_log(file: Path) -> bool:
    try:
        read_log(file)
    except NoHeaderError:
        return False
    return True


def _from_run(file: Path) -> list[Transitions]:
    """A run records the applied split even where no UE reveals it, and scores by true class."""
    frame = CellRecording(file.parent).periods
    split, slices = pl.col("split").list, pl.col("slices").list
    frame = frame.filter(split.len() == len(SLICES), pl.col("status") != "unconfirmed")
    if len(frame) < 2:
        return []
    counts = [slices.count_matches(s).cast(pl.Int64).alias(name) for s, name in enumerate(SLICES)]
    rows = frame.select(*counts, *(split.get(s).alias(name) for s, name in enumerate(_AFTER)))
    times, scores = frame["time"].to_numpy(), frame["scores"].list.mean().to_numpy()
    period_s, rbgs = float(np.median(np.diff(times))), frame["split"].list.sum().to_numpy().max()
    return [Transitions.of_periods(rows.to_numpy(), scores, times, period_s, int(rbgs))]


def _from_dataset(file: Path) -> list[Transitions]:
    """A row holds a whole transition. A pause, a step back or another tuple starts a trial."""
    names = ("Timestamp", *_USERS, *_BEFORE, *_AFTER, "avg_perf")
    table = read_table(file, [Column(name, required=name == "avg_perf") for name in names])
    if missing := [name for name in names if name not in table]:
        raise UserError(f"{file}: has no column {missing[0]}; give a whole rl_dataset.csv")
    users, before, after = (
        np.column_stack([table.numbers(name) for name in group]).astype(np.int64)
        for group in (_USERS, _BEFORE, _AFTER)
    )
    rewards = table.frame["avg_perf"].to_numpy()
    sound = (rewards >= 0) & (rewards <= 1) & (users >= 0).all(axis=1)
    if left_out := len(table.damaged) + int((~sound).sum()):
        _log.warning("%s: left out %d rows that are cut or hold no score", file, left_out)
    if not sound.any():
        return []
    steps = np.diff(table.numbers("Timestamp")) / 1000
    starts = (steps < 0) | (steps > _PAUSE_S) | np.diff(users, axis=0).any(axis=1)
    columns = (
        np.hstack([users, before]),
        np.hstack([users, after]),
        np.where(sound, rewards, np.nan),
    )
    parts = (np.split(column, np.flatnonzero(starts) + 1) for column in columns)
    rbgs = int(np.median(after.sum(axis=1)))
    return [Transitions.between(a, b, r, rbgs) for a, b, r in zip(*parts, strict=True)]
