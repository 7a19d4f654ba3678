"""PRB policies by name."""

import math
import re
from functools import lru_cache, partial
from pathlib import Path

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import LATE_MS, Slice
from sliceloop.files.models import StoredModel
from sliceloop.prb import planner, table
from sliceloop.prb.base import Policy
from sliceloop.prb.baselines import Expert, Fixed, RandomWalk
from sliceloop.prb.demand import Headroom, Proportional
from sliceloop.prb.goals import Goals
from sliceloop.prb.planner import LossModel, Planner
from sliceloop.prb.table import TablePolicy
from sliceloop.system.plugins import Settings, Spec, resolve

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
    """
    if policy == "none":
        return cell.changed(sliced=False)
    if policy != "priority":
        return cell
    levels = sorted(set(map(_urgency, cell.slices)), reverse=True)
    free = {"min_share": 0, "max_share": 1, "dedicated_share": 0}
    slices = [s.changed(scheduler_priority=levels.index(_urgency(s)), **free) for s in cell.slices]
    return cell.changed(slices=slices, sharing=True)


def _urgency(one: Slice) -> tuple[float, float, bool]:
    deadlines = [sla.delay_ms for sla in (one.downlink, one.uplink) if sla and sla.delay_ms]
    usual = LATE_MS if "urllc" in one.classes else math.inf
    return one.priority or math.inf, min(deadlines, default=usual), not one.has_sla


def _built_in(name: str, settings: Settings, seed: int) -> Policy:
    if isinstance(model := load_model(name), LossModel) and name not in (*STANDING, *_RULES):
        return Planner(model, Goals.of(settings))
    if settings:
        raise UserError(f"policy {name} takes no settings; leave them off")
    if re.fullmatch(r"\d+(,\s*\d+)+", name):
        return Fixed(tuple(map(int, name.split(","))))
    if name in STANDING:
        return Fixed(None)
    if name in _RULES:
        return _RULES[name]()
    if name == "random":
        return RandomWalk(seed)
    if not isinstance(model, TablePolicy):
        known = [*STANDING, *SHIPPED, *_RULES, "random", "M,U,E", "a model file", "module:Class"]
        raise unknown("policy", name, known)
    return model


def load_model(name: str) -> LossModel | TablePolicy | None:
    """The model of a shipped policy or in a file, or None if ``name`` is neither."""
    path = SHIPPED.get(name, Path(name))
    return _read(path.resolve(), path.stat().st_mtime_ns) if path.is_file() else None


@lru_cache(maxsize=16)
def _read(path: Path, modified: int) -> LossModel | TablePolicy:
    model = StoredModel.load(path, "prb")
    if model.kind == planner.KIND:
        return LossModel.from_stored(model)
    if model.kind == table.KIND:
        return TablePolicy.from_stored(model)
    raise UserError(f"{path}: holds a {model.kind} model, which is new; upgrade sliceloop")
