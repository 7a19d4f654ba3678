"""MicroOpt (Sulaiman et al., arXiv 2407.18342): the least resources that a QoS model allows.

This follows the method's published outline. For a normal model the chance of degradation has a
closed form, which is used in place of reparameterised samples and a smoothed indicator.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuObservation
from sliceloop.files.models import StoredModel

_HIDDEN = 16
_DECAY = 1e-4
#: Keeps the likelihood bounded where QoS does not vary, as when every user is fully served.
_LEAST_DEVIATION = 0.02
#: QoS below this share of the median counts as this share, since 0 has no logarithm.
_LEAST_QOS = 0.01
_MOST_ROWS = 20_000

_ROUNDS = 12
_PENALTY = 0.5
#: A constraint counts as met within this many deviations, or a tenth as many shares of capacity.
_TOLERANCE = 0.01

KIND = "cpu/microopt"


@dataclass(frozen=True)
class QosModel:
    """A network with one tanh layer, from log inputs to a normal distribution of log QoS.

    Inputs are rows of users, millicores and, if it was measured, bandwidth in Mbps. QoS is
    throughput per user in Mbps.

    Attributes:
        least: The least of each input that was measured.
        most: The greatest.
    """

    weights: Floats
    least: Floats
    most: Floats

    @classmethod
    def fit(cls, inputs: Floats, qos: Floats, seed: int = 0, iterations: int = 400) -> "QosModel":
        """Maximise the likelihood, on a random sample of the rows if there are very many."""
        if len(qos) < 30 or np.ptp(inputs[:, 1]) == 0 or not np.median(qos) > 0:
            raise UserError("MicroOpt needs 30 or more rows with traffic, at several CPU limits")
        rng = np.random.default_rng(seed)
        count = (inputs.shape[1] + 1) * _HIDDEN + (_HIDDEN + 1) * 2
        blank = cls(rng.normal(0, 0.5, count), inputs.min(axis=0), inputs.max(axis=0))
        rows = rng.permutation(len(qos))[:_MOST_ROWS]
        targets = np.log(np.maximum(qos[rows], _LEAST_QOS * np.median(qos)))
        # Rows that share their inputs enter the likelihood only through these three sums.
        distinct, group = np.unique(inputs[rows], axis=0, return_inverse=True)
        sums = [np.bincount(group, targets**power) / len(rows) for power in range(3)]
        fitted = minimize(
            _loss,
            blank.weights,
            args=(blank._scale(distinct), *sums),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": iterations},
        )
        return cls(fitted.x, blank.least, blank.most)

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The mean and standard deviation of log QoS, for each row."""
        _, mean, deviation = _forward(self.weights, self._scale(inputs))
        return mean, deviation

    def arrays(self) -> Mapping[str, Floats]:
        return {"weights": self.weights, "least": self.least, "most": self.most}

    def _scale(self, inputs: Floats) -> Floats:
        """Logarithms, with the measured range at [-2, 2], and a column of ones."""
        span = np.maximum(np.log(self.most / self.least), 1e-9)
        scaled = 4 * np.log(inputs / self.least) / span - 2
        return np.column_stack([np.where(span > 1e-9, scaled, 0), np.ones(len(inputs))])


def _layers(weights: Floats, width: int) -> tuple[Floats, Floats, Floats]:
    first, second = weights[: width * _HIDDEN], weights[width * _HIDDEN : -2]
    return first.reshape(width, _HIDDEN), second.reshape(_HIDDEN, 2), weights[-2:]


def _forward(weights: Floats, scaled: Floats) -> tuple[Floats, Floats, Floats]:
    first, second, bias = _layers(weights, scaled.shape[1])
    hidden = np.tanh(scaled @ first)
    mean, raw = (hidden @ second + bias).T
    return hidden, mean, _LEAST_DEVIATION + np.exp(np.minimum(raw, 20))


def _loss(
    weights: Floats, scaled: Floats, share: Floats, total: Floats, squares: Floats
) -> tuple[float, Floats]:
    """The mean negative log likelihood with weight decay, and its gradient."""
    hidden, mean, deviation = _forward(weights, scaled)
    errors = (squares - 2 * mean * total + share * mean**2) / deviation**2
    loss = float((errors / 2 + share * np.log(deviation)).sum() + _DECAY * weights @ weights)
    by_mean = (share * mean - total) / deviation**2
    by_raw = (share - errors) * (1 - _LEAST_DEVIATION / deviation)
    by_output = np.column_stack([by_mean, by_raw])
    by_hidden = by_output @ _layers(weights, scaled.shape[1])[1].T * (1 - hidden**2)
    parts = [scaled.T @ by_hidden, hidden.T @ by_output, by_output.sum(axis=0)]
    return loss, np.concatenate([part.ravel() for part in parts]) + 2 * _DECAY * weights


@dataclass(frozen=True)
class SliceLoad:
    """A slice's traffic over an interval, as users in each second, and its SLA."""

    users: Floats
    threshold_mbps: float
    beta: float


@dataclass(frozen=True)
class Allocation:
    """The optimum.

    Attributes:
        resources: A row per slice: millicores and, if the model knows it, bandwidth.
        betas: Each slice's predicted β.
        feasible: Whether every SLA and the capacity hold.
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
        slas = [_excess(model, one, row) for one, row in pairs]
        overuse = [] if capacity is None else 10 * (rows.sum(axis=0) / capacity - 1)
        return np.array([*slas, *overuse])

    def lagrangian(shares: Floats, multipliers: Floats) -> float:
        penalties = np.maximum(multipliers + _PENALTY * excesses(shares), 0)
        return float(shares.sum() + penalties @ penalties / (2 * _PENALTY))

    shares = _cheapest_start(model, slices)
    multipliers = np.zeros_like(excesses(shares))
    for _ in range(_ROUNDS):
        shares = minimize(lagrangian, shares, (multipliers,), "L-BFGS-B", bounds=bounds).x
        violations = excesses(shares)
        multipliers = np.maximum(multipliers + _PENALTY * violations, 0)
        if feasible := bool(violations.max() < _TOLERANCE):
            break
    betas = ndtr(violations[: len(slices)] + ndtri([one.beta for one in slices]))
    return Allocation(shares.reshape(len(slices), -1) * most, betas, feasible)


def _cheapest_start(model: QosModel, slices: Sequence[SliceLoad]) -> Floats:
    """A coarse search along CPU, so that descent starts clear of plateaus and local minima."""
    most = model.most[1:]
    rows = [np.array([cpu, *most[1:]]) for cpu in np.geomspace(model.least[1], most[0], 16)]
    starts = [min(rows, key=lambda row: max(_excess(model, one, row), 0)) for one in slices]
    return np.concatenate([start / most for start in starts])


@dataclass(frozen=True)
class LimitTable:
    """MicroOpt's millicores at each of several loads, solved once."""

    users: Floats
    millicores: Floats

    @classmethod
    def solve(cls, model: QosModel, threshold_mbps: float, beta: float) -> "LimitTable":
        levels = np.unique(np.geomspace(model.least[0], model.most[0], 12).round().clip(1))
        optima = [
            allocate(model, [SliceLoad(level[None], threshold_mbps, beta)]) for level in levels
        ]
        millicores = [o.resources[0, 0] if o.feasible else model.most[1] for o in optima]
        return cls(levels, np.maximum.accumulate(millicores))


class MicroOpt:
    """Sets the planned limit for the current number of users, times ``gain``. No feedback."""

    def __init__(self, plan: LimitTable, gain: float = 1.0) -> None:
        self._plan, self._gain = plan, gain

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        planned = np.interp(obs.users, self._plan.users, self._plan.millicores, right=math.inf)
        return CpuCommand(self._gain * float(planned))


@dataclass(frozen=True)
class FittedMicroOpt:
    """A QoS model, and the throughput per user and β that it plans for."""

    model: QosModel
    threshold_mbps: float
    beta: float

    @cached_property
    def plan(self) -> LimitTable:
        return LimitTable.solve(self.model, self.threshold_mbps, self.beta)

    @property
    def safe_range(self) -> tuple[float, float]:
        """From what the lightest measured load needs, to the greatest measured limit."""
        return float(self.plan.millicores[0]), float(self.model.most[1])

    @property
    def start(self) -> float:
        """A limit to start from: what the heaviest measured load needs."""
        return float(self.plan.millicores[-1])

    @classmethod
    def from_stored(cls, stored: StoredModel) -> "FittedMicroOpt":
        if stored.kind != KIND:
            raise UserError("not a MicroOpt model; give a file that `sliceloop cpu microopt` wrote")
        return cls(QosModel(**stored.arrays), stored.meta["threshold_mbps"], stored.meta["beta"])

    def to_stored(self) -> StoredModel:
        meta = {"threshold_mbps": self.threshold_mbps, "beta": self.beta}
        return StoredModel(KIND, meta, self.model.arrays())
