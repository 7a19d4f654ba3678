"""Fits the default policy's model to what slices lost."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sliceloop.core.arrays import Array
from sliceloop.core.slices import SLICES
from sliceloop.prb.features import FEATURES, MEAN_REQUESTED, NO_REQUESTS, REQUESTED, SCALE, USERS
from sliceloop.prb.losses import Samples
from sliceloop.prb.network import Adam, Network
from sliceloop.prb.planner import HIGHEST_OUTPUT, KNOT_OF_SCALE, KNOTS, KNOTS_PER_LOG, LossModel

_FIRST_OUTPUT = -5.0
_LOWEST_OUTPUT = -30.0
_WITHOUT_REQUESTS = 0.25  # the share of rows that are shown as OCUDU would report them
_REFIT_RATE = 0.2  # of the full rate, so that a little new data adjusts a model, not replaces it
_CHUNK_ROWS = 1 << 15


@dataclass(frozen=True)
class PlannerFit:
    """Poisson regression, which fits the mean of losses that are mostly zero and at times huge.

    Attributes:
        smoothing: The weight of squared differences between neighbouring outputs.
        epochs: The most passes over the data, if that is fewer than ``steps``.
    """

    hidden: int = 32
    rate: float = 0.01
    steps: int = 4000
    batch: int = 512
    smoothing: float = 1e-4
    epochs: int = 20

    def fit(self, data: Samples, seed: int, start: LossModel | None = None) -> LossModel:
        """Where the data lacks a loss, as real logs lack drops, ``start``'s prediction stands."""
        rng = np.random.default_rng(seed)
        earlier = start.networks if start else [None] * len(SLICES)
        return LossModel(
            tuple(self._fit(data.of_slice(s), rng, network) for s, network in enumerate(earlier))
        )

    def _fit(self, data: Samples, rng: np.random.Generator, start: Network | None) -> Network:
        trainer = Adam(start or self._untrained(rng))
        rate = self.rate * (_REFIT_RATE if start else 1)
        steps = min(self.steps, self.epochs * len(data) // self.batch)
        for step in range(steps):
            rows = rng.integers(len(data), size=self.batch)
            inputs, reach = _inputs(data, rows)
            inputs[: int(self.batch * _WITHOUT_REQUESTS), _HIDDEN] = 0, 0, 1
            losses = data.losses[rows]
            if start and np.isnan(losses).any():
                losses = np.where(np.isnan(losses), _terms(start(inputs), reach).sum(2), losses)
            trainer.step(inputs, partial(self._slope, reach, losses), rate * (1 - step / steps))
        return trainer.network

    def _untrained(self, rng: np.random.Generator) -> Network:
        network = Network.random(FEATURES, self.hidden, 2 * KNOTS, rng)
        network.second[:] *= 0.1
        network.second_bias[:] = _FIRST_OUTPUT
        return network

    def _slope(self, reach: Array, losses: Array, outputs: Array) -> Array:
        slope = _terms(outputs, reach)
        expected = slope.sum(axis=2)
        # Each curve's losses are measured against their mean, so that the two count alike.
        errors = np.nan_to_num(1 - losses / expected) / expected.mean(axis=0)
        slope *= errors[:, :, None]
        steps = np.diff(outputs.reshape(slope.shape), axis=2)[:, :, :-1] * self.smoothing
        slope[:, :, 1:-1] += steps
        slope[:, :, :-2] -= steps
        return np.asarray(slope.reshape(outputs.shape) / len(outputs))


_HIDDEN = [REQUESTED, MEAN_REQUESTED, NO_REQUESTS]


def prediction_error(model: LossModel, data: Samples) -> float:
    """Poisson deviance per unit of loss, averaged over the curves that the data can test."""
    errors = []
    for index, network in enumerate(model.networks):
        part, deviance = data.of_slice(index), np.zeros(2)
        for first in range(0, len(part), _CHUNK_ROWS):
            rows = np.arange(first, min(first + _CHUNK_ROWS, len(part)))
            inputs, reach = _inputs(part, rows)
            expected, losses = _terms(network(inputs), reach).sum(axis=2), part.losses[rows]
            logs = np.log(np.where(losses > 0, losses, expected) / expected)
            deviance += np.nansum(losses * logs - losses + expected, axis=0)
        totals = np.nansum(part.losses, axis=0)
        errors += (deviance[totals > 0] / totals[totals > 0]).tolist()
    return float(np.mean(errors)) if errors else np.nan


def _inputs(data: Samples, rows: Array) -> tuple[Array, Array]:
    """The features, and how much of each knot's fall lies beyond the PRBs that the slice had."""
    loads = data.loads[rows].astype(np.float32)
    place = np.log(data.prbs[rows] / loads[:, SCALE]) * KNOTS_PER_LOG + KNOT_OF_SCALE
    beyond = np.arange(1, KNOTS + 1, dtype=np.float32) - place.clip(max=KNOTS - 1)[:, None]
    reach = beyond.clip(0, 1)
    reach[:, 0] = beyond[:, 0].clip(0)  # below the first knot, the curve goes straight on
    return loads[:, :FEATURES], loads[:, [USERS, SCALE], None] * reach[:, None]


def _terms(outputs: Array, reach: Array) -> Array:
    """What each knot adds to each of the two predicted losses."""
    falls = np.exp(outputs.clip(_LOWEST_OUTPUT, HIGHEST_OUTPUT)).reshape(reach.shape)
    return np.asarray(falls * reach)
