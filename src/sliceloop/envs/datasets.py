"""Runs and KPI logs as Minari datasets, for offline learners."""

import logging
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import UNKNOWN, Share
from sliceloop.envs.save import base_of
from sliceloop.envs.service import Judge
from sliceloop.envs.slicing import SlicingEnv, one_number, reward_function
from sliceloop.kpi.log import KpiLog
from sliceloop.kpi.read import read_log
from sliceloop.kpi.replay import LogPlant
from sliceloop.kpi.schema import Kpi
from sliceloop.loop.folder import Run
from sliceloop.loop.layout import MANIFEST
from sliceloop.loop.recording import CellRecording, service_of
from sliceloop.prb.actions import action_in_force
from sliceloop.prb.sight import inputs_in
from sliceloop.prb.views import VIEWS, as_vector, fresh
from sliceloop.system.extras import needs_extra

_log = logging.getLogger(__name__)
_Source = Run | KpiLog | PathLike[str] | str


def export_dataset(sources: _Source | Sequence[_Source], env: Any, name: str) -> Any:
    """Write runs and KPI logs as a Minari dataset with an environment's view, action and reward.

    An action is what was in force in the next period, whoever asked for it. An episode ends at a
    gap, and wherever that is not known. The default reward is estimated from the KPIs.

    Args:
        sources: Runs, logs, or their paths.
        name: Minari's id, such as ``lab/tenants-v0``. It is stored where Minari keeps datasets.

    Returns:
        The ``MinariDataset``.
    """
    with needs_extra("rl"):
        import minari
        from minari.data_collector import EpisodeBuffer

    base = base_of(env)
    if base.action not in ("shares", "split"):
        raise UserError('records hold any shares; give the environment action="shares" or "split"')
    if not re.fullmatch(r"([\w-]+/)*[\w-]+-v\d+", name):
        raise UserError(f"{name!r} cannot name a dataset; write as in lab/tenants-v0")
    if (place := minari.storage.get_dataset_path(name)).exists():
        raise UserError(f"{place}: already exists; give the name a new version")
    if not place.is_absolute():  # Minari would fail, with the dataset half written
        raise UserError("MINARI_DATASETS_PATH is relative; give the folder's whole path")
    buffers = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        label = str(source.path if isinstance(source, Run | KpiLog) else source)
        found = [_episode(one, base, label) for one in _stretches(source, base.cell, label)]
        if not found:
            raise UserError(
                f"{label}: no two periods in a row show what was in force; give a run with "
                "slicing, or logs in which all slices but one have a UE"
            )
        buffers += [EpisodeBuffer(**one) for one in found]
    spaces = {"observation_space": base.observation_space, "action_space": base.action_space}
    with warnings.catch_warnings(action="ignore"):  # of an author and a link that we cannot know
        return minari.create_dataset_from_buffers(name, buffers, _spec(base), **spaces)


def _spec(env: SlicingEnv) -> EnvSpec | None:
    """From which Minari makes the environment again, unless that takes a user's own code."""
    task = {"observe": env.observe, "reward": env.reward, "action": env.action}
    if not all(isinstance(name, str) for name in task.values()):
        return None
    steps = max(math.ceil((one.seconds or 0) / env.cell.period_s) for one in env.scenarios)
    options = task | {"scenario": [one.record_of() for one in env.scenarios]}
    return replace(gymnasium.spec("sliceloop/Slicing-v0"), kwargs=options, max_episode_steps=steps)


def _episode(periods: list[Observation], env: SlicingEnv, label: str) -> dict[str, Any]:
    task, cell = env.task, periods[0].cell
    task.check("the environment", cell, set().union(*map(inputs_in, periods[:8])), label)
    view, own, judge = fresh("view", task.observe, VIEWS), reward_function(env.reward), Judge(cell)
    rewards, costs = [], []
    for obs in periods:
        info, reward = judge.of_kpis(obs)
        rewards.append(one_number(own(obs, info)) if own else reward)
        costs.append(info["cost"])
    views = np.array([as_vector(view(task.sight(obs))) for obs in periods])
    if not np.isfinite(views).all():
        raise UserError(f"{label}: the view is NaN; it may read what was not recorded")
    last = np.arange(1, len(periods)) == len(periods) - 1
    return {
        "observations": views,
        "actions": np.array([action_in_force(task.action, obs) for obs in periods[1:]], np.float32),
        "rewards": np.array(rewards[1:]),
        "terminations": np.zeros_like(last),
        "truncations": last,
        "infos": {"cost": np.array(costs)},
    }


def _stretches(source: Any, cell: Cell, label: str) -> Iterator[list[Observation]]:
    """Periods in a row, in each of which it is known how the cell was shared."""
    records: Iterable[Iterable[Observation]]
    if isinstance(source, KpiLog) or not Path(source, MANIFEST).is_file():
        records = [_logged(source if isinstance(source, KpiLog) else read_log(source), cell)]
    else:
        records = (_recorded(one, cell) for one in Run(source).recordings.values())
    left_out = 0
    for record in records:
        stretch: list[Observation] = []
        for obs in record:
            known = len(obs.ues) and (obs.split or obs.shares)
            if stretch and (not known or obs.time - stretch[-1].time > 1.5 * obs.cell.period_s):
                yield from [stretch] * (len(stretch) > 1)
                stretch = []
            stretch += [obs] if known else []
            left_out += bool(len(obs.ues)) and not known
        yield from [stretch] * (len(stretch) > 1)
    if left_out:
        _log.warning("%s: left out %d periods that show no split or shares", label, left_out)


def _logged(log: KpiLog, cell: Cell) -> Iterator[Observation]:
    """Until a command in the log changes them, a 5G stack's shares are the configured ones."""
    if np.isnan(log.kpis[:, Kpi.SLICE_ID]).all():
        raise UserError(f"{log.path}: names no UE's slice; give read_log(..., ue_slices=...)")
    if cell.radio == "lte":
        found = LogPlant(log).cell
        yield from LogPlant(log, cell if _alike(found, cell) else None)
        return
    if not log.ratios:
        raise UserError(f"{log.path}: holds no ratio command to learn from; give the xApp's run")
    snssais, shares = [one.snssai for one in cell.slices], list(cell.configured)
    for ratio in (ratio for ratio in log.ratios if ratio.snssai not in snssais):
        raise UserError(f"{log.path}: commands {ratio.snssai}; give a slice that snssai")
    order = np.array([*map(cell.index, log.slice_names or cell.names), UNKNOWN])
    ratios = sorted(log.ratios, key=lambda ratio: ratio.time_ms)[::-1]
    for obs in LogPlant(log, cell.changed(period_ms=log.period_ms)):
        while ratios and len(obs.ues) and ratios[-1].time_ms < obs.kpis[0, Kpi.TIMESTAMP]:
            ratio = ratios.pop()
            shares[snssais.index(ratio.snssai)] = ratio.share
        yield replace(obs, slices=order[obs.slices], split=None, shares=tuple(shares))


def _alike(found: Cell, cell: Cell) -> bool:
    return all(getattr(found, key) == getattr(cell, key) for key in ("names", "prbs", "period_ms"))


def _recorded(recording: CellRecording, like: Cell) -> Iterator[Observation]:
    """A run's periods, each with its UEs' rows of the KPI logs."""
    cell = Cell(**recording.cell) if "prbs" in recording.cell else like
    logs = {ue: read_log(path).kpis for ue, path in recording.kpi_logs.items()}
    stamps = {ue: kpis[:, Kpi.TIMESTAMP].copy() for ue, kpis in logs.items()}
    slice_of, epoch_ms = np.array([*cell.slice_of_class, UNKNOWN]), None
    for period in recording.each_period() if cell.sliced else ():
        if not (ues := period["ues"]) or not logs.keys() >= set(ues):
            continue
        if epoch_ms is None:
            epoch_ms = stamps[ues[0]][0] - 1000 * period["time"]
        earliest = epoch_ms + 1000 * period["time"] - cell.period_ms / 2
        rows = [logs[ue][min(stamps[ue].searchsorted(earliest), len(logs[ue]) - 1)] for ue in ues]
        if (np.abs((kpis := np.array(rows))[:, Kpi.TIMESTAMP] - earliest) > cell.period_ms).any():
            continue
        slices, split, shares = np.array(period["slices"]), period["split"], period.get("shares")
        yield Observation(
            period["time"],
            cell,
            np.array(ues),
            kpis,
            np.where(slices == UNKNOWN, slice_of[period["classes"]], slices),
            split and tuple(split),
            labels=np.array(period["labels"]),
            service=service_of(period),
            shares=shares and tuple(map(Share._make, shares)),
            homes=np.array(period["homes"]) if "homes" in period else None,
        )
