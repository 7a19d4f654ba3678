"""MicroOpt (Sulaiman et al., arXiv 2407.18342): the least resources that a QoS model allows.

This follows the method's published outline. For a normal model the chance of degradation has a
closed form, which is used in place of reparameterised samples and a smoothed indicator.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from sliceloop.core.arrays import Floats
from sliceloop.core.userplane import CpuCommand, CpuObservation
from sliceloop.cpu.qos_model import QosModel

_ROUNDS = 12
_PENALTY = 0.5
#: A constraint counts as met within this many deviations, or a tenth as many shares of capacity.
_TOLERANCE = 0.01


@dataclass(frozen=True)
class SliceLoad:
    """A slice's traffic over an interval, as users in each second, and its promise."""

    users: Floats
    threshold_mbps: float
    beta: float


@dataclass(frozen=True)
class Allocation:
    """The optimum.

    Attributes:
        resources: A row per slice: millicores and, if the model knows it, bandwidth.
        betas: Each slice's predicted β.
        feasible: Whether every promise and the capacity hold.
    """

    resources: Floats
    betas: Floats
    feasible: bool


def _excess(model: QosModel, demand: SliceLoad, resources: Floats) -> float:
    """Expected β less its target, as normal quantiles, which have a slope where β is 0 or 1."""
    inputs = np.column_stack([demand.users, np.tile(resources, (len(demand.users), 1))])
    mean, deviation = model.predict(inputs)
    scores = (math.log(demand.threshold_mbps) - mean) / deviation
    weights = np.log(demand.users / demand.users.sum())
    bad, good = (np.logaddexp.reduce(log_ndtr(sign * scores) + weights) for sign in (1, -1))
    return float((ndtri_exp(bad) if bad < good else -ndtri_exp(good)) - ndtri(demand.beta))


def allocate(
    model: QosModel, slices: Sequence[SliceLoad], capacity: Floats | None = None
) -> Allocation:
    """Minimise resources, each as a share of its most, subject to every β and to ``capacity``.

    Primal-dual: the inner loop descends the augmented Lagrangian within the measured range, and
    the outer loop raises the multipliers of the constraints that are still broken.
    """
    most = model.most[1:]
    bounds = [(least, 1.0) for least in model.least[1:] / most] * len(slices)

    def excesses(shares: Floats) -> Floats:
        rows = shares.reshape(len(slices), -1) * most
        pairs = zip(slices, rows, strict=True)
        promises = [_excess(model, one, row) for one, row in pairs]
        overuse = [] if capacity is None else 10 * (rows.sum(axis=0) / capacity - 1)
        return np.array([*promises, *overuse])

    def lagrangian(shares: Floats, multipliers: Floats) -> float:
        pressed = np.maximum(multipliers + _PENALTY * excesses(shares), 0)
        return float(shares.sum() + pressed @ pressed / (2 * _PENALTY))

    shares = _cheapest_start(model, slices)
    multipliers = np.zeros_like(excesses(shares))
    for _ in range(_ROUNDS):
        shares = minimize(lagrangian, shares, (multipliers,), "L-BFGS-B", bounds=bounds).x
        broken = excesses(shares)
        multipliers = np.maximum(multipliers + _PENALTY * broken, 0)
        if feasible := bool(broken.max() < _TOLERANCE):
            break
    betas = ndtr(broken[: len(slices)] + ndtri([one.beta for one in slices]))
    return Allocation(shares.reshape(len(slices), -1) * most, betas, feasible)


def _cheapest_start(model: QosModel, slices: Sequence[SliceLoad]) -> Floats:
    """A coarse search along CPU, so that descent does not start on a plateau or in a dent."""
    most = model.most[1:]
    rows = [np.array([cpu, *most[1:]]) for cpu in np.geomspace(model.least[1], most[0], 16)]
    starts = [min(rows, key=lambda row: max(_excess(model, one, row), 0)) for one in slices]
    return np.concatenate([start / most for start in starts])


@dataclass(frozen=True)
class Plan:
    """MicroOpt's millicores at each of several loads, solved once."""

    users: Floats
    millicores: Floats

    @classmethod
    def solve(cls, model: QosModel, threshold_mbps: float, beta: float) -> "Plan":
        levels = np.unique(np.geomspace(model.least[0], model.most[0], 12).round().clip(1))
        optima = [
            allocate(model, [SliceLoad(level[None], threshold_mbps, beta)]) for level in levels
        ]
        millicores = [o.resources[0, 0] if o.feasible else model.most[1] for o in optima]
        return cls(levels, np.maximum.accumulate(millicores))


class MicroOpt:
    """Sets the planned limit for the current number of users, times ``gain``. No feedback."""

    def __init__(self, plan: Plan, gain: float = 1.0) -> None:
        self._plan, self._gain = plan, gain

    def decide(self, seen: CpuObservation, now: float) -> CpuCommand:
        planned = np.interp(seen.users, self._plan.users, self._plan.millicores, right=math.inf)
        return CpuCommand(self._gain * float(planned))
