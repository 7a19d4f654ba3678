"""What an agent's action asks of a cell, by name."""

import math
from collections.abc import Callable
from contextlib import suppress
from operator import index
from typing import Any

import numpy as np

from sliceloop.core.cell import Cell, Shares, Split
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import Share
from sliceloop.prb import mdp
from sliceloop.prb.base import current_split
from sliceloop.prb.views import SlaView, shares_in_force


def shares_action(observation: Observation, action: Any) -> Shares:
    """Two numbers in [-1, 1] for each slice: its minimum, and its maximum less one.

    So zeros leave the cell free. Minimums that exceed the cell are scaled down, and no slice gets
    more than its configured maximum.
    """
    asked = _numbers(action, 2 * len(observation.cell.slices))
    leasts = [least if least > 0 else 0.0 for least in asked[::2]]
    return _fitted(observation.cell, leasts, [1 + most for most in asked[1::2]])


class NeedsAction:
    """One number in [-1, 1] for each slice, on the scale of what its guarantee needs at its CQI.

    Above 0 it is a minimum of 1.05 to 1.3 times that. Below -0.5 it is a maximum, down to 0.
    A minimum within an equal share of the cell could only cap its slice, so it is left out. A
    slice with a deadline, or with no guarantee, is taken to need an equal share at least.
    """

    def __init__(self) -> None:
        self._view = SlaView()

    def __call__(self, observation: Observation, action: Any) -> Shares:
        cell = observation.cell
        asked = _numbers(action, len(cell.slices))
        needs, equal = self._view.needs(observation), 1 / len(cell.slices)
        leasts = []
        for one, need, value in zip(cell.slices, needs, asked, strict=True):
            timed = any(sla and sla.delay_ms for sla in (one.downlink, one.uplink))
            least = (max(need, equal) if timed or not need else need) * (1.05 + value / 4)
            leasts.append(least if value > 0 and least > equal else 0.0)
        return _fitted(cell, leasts, [2 + 2 * value for value in asked])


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


ACTIONS: dict[str, Callable[..., Any]] = {
    "needs": NeedsAction,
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


def _fitted(cell: Cell, leasts: list[float], mosts: list[float]) -> Shares:
    total = max(sum(leasts), 1)
    return tuple(
        Share(min(least / total, limit), min(max(most, least / total), limit))
        for least, most, (_, limit) in zip(leasts, mosts, cell.configured, strict=True)
    )


def _numbers(action: Any, count: int) -> list[float]:
    with suppress(TypeError, ValueError):
        given = np.asarray(action, float).reshape(count).tolist()
        if not math.isnan(sum(given)):
            return [-1.0 if x < -1 else 1.0 if x > 1 else x for x in given]
    raise UserError(f"{action!r} is not in the action space; give {count} numbers in [-1, 1]")
