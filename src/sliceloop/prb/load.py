"""PRB policies by name."""

import math
import re
from functools import lru_cache, partial
from pathlib import Path

from sliceloop.core.cell import Cell, Split
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import LATE_MS, Slice
from sliceloop.files.models import StoredModel
from sliceloop.prb import agent, planner, table
from sliceloop.prb.base import Policy
from sliceloop.prb.baselines import Expert, Fixed, RandomWalk
from sliceloop.prb.default import Default
from sliceloop.prb.demand import Headroom, Proportional
from sliceloop.prb.goals import Goals
from sliceloop.prb.mdp import need_paper_slices
from sliceloop.prb.planner import LossModel
from sliceloop.prb.table import TablePolicy
from sliceloop.prb.timetable import Timetable, is_timetable
from sliceloop.system.plugins import Settings, Spec, is_plugin, resolve, split_settings

#: The trained policies that come with the package.
SHIPPED = {
    name: Path(__file__).with_name("models") / f"{name}.npz"
    for name in ("default", "dqn", "tabular")
}

_RULES: dict[str, type[Policy]] = {
    "expert": Expert,
    "proportional": Proportional,
    "headroom": Headroom,
}


#: These leave the base station as it is configured; ``configure`` says how that is.
STANDING = ("none", "configured", "priority")
#: The best constant configuration, which is searched before a run.
STATIC = "static"


def load_policy(name: Spec, seed: int = 0) -> Policy:
    """A fresh policy.

    Args:
        name: A built-in name, a split such as ``3,5,9``, a model file, ``module:Class``, an object
            or a function. Settings follow a comma, as in ``default,delay_budget_ms=30``.
    """
    return resolve(name, "decide", partial(_built_in, seed=seed))


def configure(cell: Cell, policy: Spec) -> Cell:
    """The cell as it is configured under a policy, since some baselines are configurations.

    ``none`` is no slicing. ``priority`` lends every PRB and serves slices strictly in order: by
    their ``priority``, then by their deadlines, with a slice of URLLC traffic ahead of best effort.
    A built-in policy that cannot work on the cell is refused here, before a run starts.
    """
    if not is_plugin(policy):
        _check(cell, *split_settings(str(policy)))
    if policy == "none":
        return cell.changed(sliced=False)
    if policy != "priority":
        return cell
    levels = sorted(set(map(_urgency, cell.slices)), reverse=True)
    free = {"min_share": 0, "max_share": 1, "dedicated_share": 0}
    slices = [s.changed(scheduler_priority=levels.index(_urgency(s)), **free) for s in cell.slices]
    return cell.changed(slices=slices, sharing=True)


def _check(cell: Cell, name: str, settings: Settings) -> None:
    model = load_model(name)
    if isinstance(model, LossModel):
        Default(model, Goals.of(settings)).on(cell)
    elif isinstance(model, agent.Agent):
        model.task.check(name, cell)
    elif model or name in ("headroom", "random"):
        need_paper_slices(cell, f"the policy {name}")
    elif split := _split(name):
        cell.check_split(split)


def _split(name: str) -> Split | None:
    return tuple(map(int, name.split(","))) if re.fullmatch(r"\d+(,\s*\d+)*", name) else None


def _urgency(one: Slice) -> tuple[float, float, bool]:
    deadlines = [sla.delay_ms for sla in (one.downlink, one.uplink) if sla and sla.delay_ms]
    usual = LATE_MS if "urllc" in one.classes else math.inf
    return one.priority or math.inf, min(deadlines, default=usual), not one.has_sla


def _built_in(name: str, settings: Settings, seed: int) -> Policy:
    if isinstance(model := load_model(name), LossModel) and name not in (*STANDING, *_RULES):
        return Default(model, Goals.of(settings))
    if settings:
        raise UserError(f"policy {name} takes no settings; leave them off")
    if (split := _split(name)) or name in STANDING:
        return Fixed(split)
    if name == STATIC:
        raise UserError(
            "static is a configuration, which `sliceloop plan --yaml` finds and writes; put that "
            "in the scenario or the gNB, and use the policy configured"
        )
    if is_timetable(name):
        return Timetable(Path(name))
    if name in _RULES:
        return _RULES[name]()
    if name == "random":
        return RandomWalk(seed)
    if not isinstance(model, TablePolicy | agent.Agent):
        known = [*STANDING, *SHIPPED, *_RULES, "random", "M,U,E", "a model file", "module:Class"]
        raise unknown("policy", name, known)
    return model


def load_model(name: str) -> LossModel | TablePolicy | agent.Agent | None:
    """The model of a shipped policy or in a file, or None if ``name`` is neither."""
    path = SHIPPED.get(name, Path(name))
    stored = path.is_file() and not is_timetable(path)
    model = _read(path.resolve(), path.stat().st_mtime_ns) if stored else None
    return agent.load_agent(model, path) if isinstance(model, StoredModel) else model


@lru_cache(maxsize=16)
def _read(path: Path, modified: int) -> LossModel | TablePolicy | StoredModel:
    model = StoredModel.load(path, "prb")
    if model.kind == agent.KIND:  # it may remember, so each cell makes its own
        return model
    if model.kind == planner.KIND:
        return LossModel.from_stored(model)
    if model.kind == table.KIND:
        return TablePolicy.from_stored(model)
    raise UserError(f"{path}: holds a {model.kind} model, which is new; upgrade sliceloop")
