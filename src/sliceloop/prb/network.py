"""A network with one hidden layer, and Adam. At this size NumPy is quicker than PyTorch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sliceloop.core.arrays import Array

_DECAYS = (0.9, 0.999)
_EPSILON = 1e-8


class Network(NamedTuple):
    """``relu(inputs @ first + first_bias) @ second + second_bias``, in single precision."""

    first: Array
    first_bias: Array
    second: Array
    second_bias: Array

    @classmethod
    def random(cls, inputs: int, hidden: int, outputs: int, rng: np.random.Generator) -> "Network":
        """Uniform within one over the root of each layer's inputs, as in PyTorch."""
        shapes = (inputs, hidden), (hidden,), (hidden, outputs), (outputs,)
        bounds = np.repeat([inputs, hidden], 2) ** -0.5
        parts = zip(shapes, bounds, strict=True)
        return cls(*(rng.uniform(-top, top, shape).astype(np.float32) for shape, top in parts))

    @classmethod
    def stack(cls, networks: Sequence["Network"]) -> "Network":
        """One that runs them all at once, on inputs of shape (networks, rows, inputs)."""
        parts = zip(*networks, strict=True)
        return cls._make(np.stack([np.atleast_2d(one) for one in part]) for part in parts)

    def __call__(self, inputs: Array) -> Array:
        return np.asarray(self.hidden(inputs) @ self.second + self.second_bias)

    def hidden(self, inputs: Array) -> Array:
        values: Array = inputs @ self.first
        values += self.first_bias
        return np.maximum(values, 0, out=values)


class Adam:
    """Trains a copy of a network (Kingma and Ba, 2015)."""

    def __init__(self, start: Network) -> None:
        self._weights = np.concatenate([part.ravel() for part in start])
        pieces = np.split(self._weights, np.cumsum([part.size for part in start])[:-1])
        self.network = Network(*(a.reshape(b.shape) for a, b in zip(pieces, start, strict=True)))
        self._mean, self._square = np.zeros((2, len(self._weights)), np.float32)
        self._steps = 0

    def step(self, inputs: Array, slope: Callable[[Array], Array], rate: float) -> None:
        """Descend once. ``slope`` turns the batch's outputs into the loss's gradient by them."""
        network = self.network
        hidden = network.hidden(inputs)
        outer = slope(hidden @ network.second + network.second_bias)
        inner = outer @ network.second.T
        inner *= hidden > 0
        parts = inputs.T @ inner, inner.sum(axis=0), hidden.T @ outer, outer.sum(axis=0)
        gradient = np.concatenate([part.ravel() for part in parts])
        self._steps += 1
        self._mean += (1 - _DECAYS[0]) * (gradient - self._mean)
        self._square += (1 - _DECAYS[1]) * (gradient * gradient - self._square)
        first, second = (1 - decay**self._steps for decay in _DECAYS)
        self._weights -= rate / first * self._mean / (np.sqrt(self._square / second) + _EPSILON)
