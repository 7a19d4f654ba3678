"""What an agent can be shown, rewarded by and asked for, by name."""

import math
from collections.abc import Callable
from operator import index
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sliceloop.core.arrays import Floats, Ints, jit
from sliceloop.core.cell import Cell, Shares, Split
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.radio import Observation, Service
from sliceloop.kpi.schema import Kpi
from sliceloop.kpi.scores import period_score
from sliceloop.prb.base import current_split
from sliceloop.prb.mdp import ACTIONS, paper_state, take_action
from sliceloop.twin.settings import MAX_UES

Vector = NDArray[np.float32]

_ACTIONS = ("shares", "split", "paper")
_PER_SLICE = 7
_KPI_CEILING = 1e4


def kpi_view(observation: Observation) -> Vector:
    """Seven numbers for each slice. A KPI that the base station lacks adds nothing to them.

    They are its UEs, least share, downlink Mbit/s, queued megabits, mean CQI over 15, and
    requested and granted PRBs as shares of the cell's.
    """
    cell = observation.cell
    if observation.split is None and observation.shares is not None:
        shares = np.array([share.least for share in observation.shares])
    else:
        shares = np.array(current_split(observation)) / cell.rbgs
    period_prbs = cell.prbs * cell.period_ms * cell.slots_per_ms
    return _by_slice(observation.kpis, observation.slices, shares, period_prbs)


def paper_view(observation: Observation) -> Vector:
    return np.array(paper_state(observation), np.float32)


def on_time(observation: Observation) -> float:
    """The share of each slice's downlink packets that were not late, averaged over busy slices."""
    assert observation.service is not None and observation.homes is not None
    late, delivered, dropped = (
        np.bincount(observation.homes, observation.service[:, column])
        for column in (Service.LATE, Service.DELIVERED, Service.DROPPED)
    )
    offered = np.bincount(observation.homes, observation.service[:, Service.OFFERED])
    ended = delivered + dropped
    busy = ended + offered > 0
    return float(((ended - late) / np.maximum(ended, 1))[busy].mean()) if busy.any() else 1.0


VIEWS: dict[str, Callable[[Observation], Vector]] = {"kpi": kpi_view, "paper": paper_view}
REWARDS: dict[str, Callable[[Observation], float]] = {"on-time": on_time, "score": period_score}


def view_space(view: object, cell: Cell, shape: tuple[int, ...]) -> spaces.Space[Any]:
    if view != "paper":
        low, most = (0, _KPI_CEILING) if view == "kpi" else (-np.inf, np.inf)
        return spaces.Box(low, most, shape)
    high = np.array([MAX_UES] * len(cell.slices) + [cell.rbgs] * 2, np.float32)
    return spaces.Box(np.zeros_like(high), high)


def action_space(kind: str, cell: Cell) -> spaces.Space[Any]:
    if kind not in _ACTIONS:
        raise unknown("action", kind, _ACTIONS)
    if kind != "shares":
        cell.check_split(cell.start_split)
    return (
        spaces.Discrete(len(ACTIONS)) if kind == "paper" else spaces.Box(-1, 1, (len(cell.slices),))
    )


def answer_for(kind: str, observation: Observation, action: Any) -> Split:
    """The split that an agent's action asks for. A weight of -1 asks for a single RBG."""
    try:
        if kind == "paper" and 0 <= index(action) < len(ACTIONS):
            return take_action(current_split(observation), index(action))
        weights = [min(max(weight, -1), 1) + 1 for weight in np.ravel(action).tolist()]
        if kind == "split" and len(weights) == len(observation.cell.slices):
            return observation.cell.apportion(weights)
    except (TypeError, UserError):
        pass
    raise _outside(kind, observation.cell, action)


def shares_for(cell: Cell, action: Any) -> Shares:
    """The minimums that an action asks for, scaled down if they exceed the cell. 0 is none."""
    try:
        asked = np.asarray(action, float).reshape(len(cell.slices)).clip(0, 1)
        leasts = (asked / max(asked.sum(), 1)).tolist()
        pairs = zip(leasts, cell.configured, strict=True)
        return cell.check_shares((min(least, most), most) for least, (_, most) in pairs)
    except (TypeError, ValueError, UserError):
        raise _outside("shares", cell, action) from None


def _outside(kind: str, cell: Cell, action: Any) -> UserError:
    return UserError(f"{action!r} is not in the action space, {action_space(kind, cell)}")


@jit
def _by_slice(kpis: Floats, slices: Ints, shares: Floats, period_prbs: int) -> Vector:
    view = np.zeros((len(shares), _PER_SLICE), np.float32)
    for i in range(len(slices)):
        if slices[i] >= 0:
            row, out = kpis[i], view[slices[i]]
            out[0] += 1
            out[2] += _known(row[Kpi.TX_BRATE.value])
            out[3] += _known(row[Kpi.DL_BUFFER.value]) * 8e-6
            out[4] += (_known(row[Kpi.DL_CQI.value]) / 15 - out[4]) / out[0]
            out[5] += _known(row[Kpi.SUM_REQUESTED_PRBS.value]) / period_prbs
            out[6] += _known(row[Kpi.SUM_GRANTED_PRBS.value]) / period_prbs
    for s in range(len(shares)):
        view[s, 1] = shares[s]
    return view.ravel()


@jit
def _known(value: float) -> float:
    return 0.0 if math.isnan(value) else value
