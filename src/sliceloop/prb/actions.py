"""What an agent's action asks of a cell, by name."""

import math
from collections.abc import Callable
from contextlib import suppress
from operator import index
from typing import Any

import numpy as np

from sliceloop.core.cell import Shares, Split
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import Share
from sliceloop.prb import mdp
from sliceloop.prb.base import current_split
from sliceloop.prb.views import shares_in_force


def shares_action(observation: Observation, action: Any) -> Shares:
    """Two numbers in [-1, 1] for each slice: its minimum, and its maximum less one.

    So zeros leave the cell free. Minimums that exceed the cell are scaled down, and no slice gets
    more than its configured maximum.
    """
    configured = observation.cell.configured
    asked = _numbers(action, 2 * len(configured))
    leasts = [least if least > 0 else 0.0 for least in asked[::2]]
    total = max(sum(leasts), 1)
    return tuple(
        Share(min(least / total, limit), min(max(1 + most, least / total), limit))
        for least, most, (_, limit) in zip(leasts, asked[1::2], configured, strict=True)
    )


def split_action(observation: Observation, action: Any) -> Split:
    """A weight in [-1, 1] for each slice's RBGs. A weight of -1 asks for a single one."""
    cell = observation.cell
    return cell.apportion([weight + 1 for weight in _numbers(action, len(cell.slices))])


def paper_action(observation: Observation, action: Any) -> Split:
    """One of the seven of TRACTOR+: keep the split, or move one RBG between two slices."""
    try:
        if 0 <= index(action) < len(mdp.ACTIONS):
            return mdp.take_action(current_split(observation), index(action))
    except TypeError:
        pass
    raise UserError(f"{action!r} is not in the action space; give a whole number from 0 to 6")


ACTIONS: dict[str, Callable[[Observation, Any], Any]] = {
    "shares": shares_action,
    "split": split_action,
    "paper": paper_action,
}


def action_in_force(name: str, observation: Observation) -> list[float]:
    """The action ``shares`` or ``split`` that asks for what is in force.

    No minimum and no maximum lie well inside their ranges, since a small minimum caps a slice.
    """
    cell = observation.cell
    if name == "split":
        split = observation.split or cell.split_of(shares_in_force(observation))
        return [2 * rbgs / cell.rbgs - 1 for rbgs in split]
    shares = shares_in_force(observation)
    return [x for least, most in shares for x in (least or -0.5, most - 1 or 0.5)]


def _numbers(action: Any, count: int) -> list[float]:
    with suppress(TypeError, ValueError):
        given = np.asarray(action, float).reshape(count).tolist()
        if not math.isnan(sum(given)):
            return [-1.0 if x < -1 else 1.0 if x > 1 else x for x in given]
    raise UserError(f"{action!r} is not in the action space; give {count} numbers in [-1, 1]")
