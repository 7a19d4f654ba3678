"""TRACTOR+'s classifier (section 4.2): a network that reads the last T rows of a UE.

Both networks are written in NumPy, so that running them needs no PyTorch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sliceloop.classify.base import Verdict
from sliceloop.classify.model import Card, Model
from sliceloop.classify.recording import idle_rows, merged
from sliceloop.core.arrays import Array, Bools, Floats, Ints
from sliceloop.core.slices import CTRL
from sliceloop.files.models import StoredModel
from sliceloop.kpi.schema import NAMES

Architecture = Literal["cnn", "transformer"]
ARCHITECTURES: tuple[Architecture, ...] = ("cnn", "transformer")
KERNEL_ROWS = 4
ENCODER_LAYERS = 2

Weights = Mapping[str, Array]

_BATCH_ROWS = {"cnn": 16_384, "transformer": 256}  # the Transformer's 2,048 units must fit cache
_STEPS = ".steps"


def cnn_logits(weights: Weights, windows: Array) -> Array:
    """Twenty 4 x 1 kernels along time, then 512 ReLUs. ``windows`` is (batch, T, KPIs)."""
    patches = sliding_window_view(windows, KERNEL_ROWS, axis=1).reshape(-1, KERNEL_ROWS)
    return _head(weights, _relu(_dense(weights, "kernels", patches)).reshape(len(windows), -1))


def transformer_logits(weights: Weights, windows: Array) -> Array:
    """Two one-head encoder layers with a row per token, then 256 ReLUs."""
    width = windows.shape[-1]
    tokens = windows.reshape(-1, width)
    for layer in (f"encoders.{index}." for index in range(ENCODER_LAYERS)):
        projected = tokens @ weights[layer + "self_attn.in_proj_weight"].T
        projected += weights[layer + "self_attn.in_proj_bias"]
        query, key, value = np.split(projected.reshape(*windows.shape[:2], -1), 3, axis=-1)
        mixed = (softmax(query @ key.swapaxes(1, 2) / width**0.5) @ value).reshape(-1, width)
        tokens = tokens + _dense(weights, layer + "self_attn.out_proj", mixed)
        tokens = _normalise(weights, layer + "norm1", tokens)
        hidden = _relu(_dense(weights, layer + "linear1", tokens))
        tokens = tokens + _dense(weights, layer + "linear2", hidden)
        tokens = _normalise(weights, layer + "norm2", tokens)
    return _head(weights, tokens.reshape(len(windows), -1))


_LOGITS = {"cnn": cnn_logits, "transformer": transformer_logits}


def softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def _head(weights: Weights, flat: Array) -> Array:
    return _dense(weights, "output", _relu(_dense(weights, "hidden", flat)))


def _dense(weights: Weights, name: str, inputs: Array) -> Array:
    outputs: Array = inputs @ weights[f"{name}.weight"].T
    outputs += weights[f"{name}.bias"]
    return outputs


def _relu(values: Array) -> Array:
    return np.maximum(values, 0, out=values)


def _normalise(weights: Weights, name: str, tokens: Array) -> Array:
    centred = tokens - tokens.mean(axis=-1, keepdims=True)
    scaled = centred / np.sqrt(tokens.var(axis=-1, keepdims=True) + 1e-5)
    return np.asarray(scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"])


@dataclass(frozen=True, eq=False)
class Scaling:
    """Min-max scaling, clipped to the training range. A missing value counts as the least."""

    low: Array
    high: Array

    @classmethod
    def fit(cls, values: Floats) -> "Scaling":
        return cls(np.nanmin(values, axis=0), np.nanmax(values, axis=0))

    def __call__(self, values: Floats) -> Array:
        scaled = (values - self.low) / np.maximum(self.high - self.low, 1e-9)
        return np.asarray(np.fmin(np.fmax(scaled, 0), 1), np.float32)


class WindowTable:
    """Any row's window, gathered on demand. Zeros stand before the start of a run."""

    def __init__(self, rows: Array, fresh: Bools, window: int) -> None:
        self._places = np.arange(len(rows)) + np.cumsum(fresh) * (window - 1)
        self._rows = np.zeros((self._places[-1] + 1, *rows.shape[1:]), rows.dtype)
        self._rows[self._places] = rows
        self._offsets = np.arange(1 - window, 1)

    def __getitem__(self, rows: Ints) -> Array:
        return self._rows[self._places[rows, None] + self._offsets]


@dataclass(frozen=True, eq=False)
class WindowModel(Model):
    """The CNN or Transformer of TRACTOR+ section 4.

    Attributes:
        window: T, in rows.
        itr: Idle Traffic Removal: a window of idle rows is ``ctrl`` without asking the network.
    """

    card: Card
    architecture: Architecture
    window: int
    scaling: Scaling
    weights: Weights
    itr: bool = True

    @property
    def state_size(self) -> int:
        return self.window * (len(self.card.kpis) + 1)

    @property
    def weight_bytes(self) -> int:
        return sum(values.nbytes for values in self.weights.values())

    def advance(self, state: Array, slots: Ints, kpis: Floats) -> Verdict:
        rows = self._rows(kpis)
        recent = state.reshape(len(state), self.window, rows.shape[1])
        verdict = Verdict(np.empty(len(rows), np.int64), np.empty(len(rows)))
        for part in self._batches(len(rows)):
            windows = np.empty((len(slots[part]), *recent.shape[1:]), np.float32)
            for window, slot, row in zip(windows, slots[part], rows[part], strict=True):
                window[:-1], window[-1] = recent[slot, 1:], row
                recent[slot] = window
            verdict.classes[part], verdict.confidence[part] = self._decide(windows)
        return verdict

    def run_at(self, kpis: Floats, fresh: Bools, rows: Ints) -> Verdict:
        """What ``run`` gives at ``rows``, without paying for the others."""
        table = WindowTable(self._rows(kpis), fresh, self.window)
        verdict = Verdict(np.empty(len(rows), np.int64), np.empty(len(rows)))
        for part in self._batches(len(rows)):
            verdict.classes[part], verdict.confidence[part] = self._decide(table[rows[part]])
        return verdict

    def stored(self) -> StoredModel:
        """Large matrices are stored as bytes with a step per row, which quarters the file."""
        arrays = {"low": self.scaling.low, "high": self.scaling.high}
        for name, values in self.weights.items():
            if values.ndim == 2 and values.size > 10_000:
                steps = np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-12) / 127
                arrays[name + _STEPS], values = steps, np.rint(values / steps).astype(np.int8)
            arrays[name] = values
        meta = {"window": self.window, "itr": self.itr}
        return StoredModel(f"classifier/{self.architecture}", meta, arrays)

    @classmethod
    def restore(cls, card: Card, architecture: Architecture, stored: StoredModel) -> "WindowModel":
        arrays = dict(stored.arrays)
        scaling = Scaling(arrays.pop("low"), arrays.pop("high"))
        weights = {
            name: values * arrays.get(name + _STEPS, 1)
            for name, values in arrays.items()
            if not name.endswith(_STEPS)
        }
        model = cls(card, architecture, stored.meta["window"], scaling, weights, stored.meta["itr"])
        model.run(np.ones((1, len(NAMES))), np.ones(1, bool))  # parts that do not fit fail here
        return model

    @cached_property
    def _classes(self) -> Ints:
        return np.array([self.card.table.index(name) for name in self.card.classes])

    @cached_property
    def _same_slice(self) -> Bools:
        slices = merged(self._classes)
        return np.asarray(slices[:, None] == slices)

    def _rows(self, kpis: Floats) -> Array:
        """Scaled inputs, and a last column that is 1 where the row is not idle."""
        return np.column_stack((self.scaling(kpis[:, self.card.columns]), ~idle_rows(kpis)))

    def _batches(self, count: int) -> list[slice]:
        size = max(1, _BATCH_ROWS[self.architecture] // self.window)
        return [slice(start, start + size) for start in range(0, count, size)]

    def _decide(self, windows: Array) -> Verdict:
        verdict = Verdict(np.full(len(windows), CTRL), np.ones(len(windows)))
        asked = windows[..., -1].any(axis=1) | (not self.itr)
        if asked.any():
            chances = softmax(_LOGITS[self.architecture](self.weights, windows[asked, :, :-1]))
            best = chances.argmax(axis=1)
            verdict.classes[asked] = self._classes[best]
            verdict.confidence[asked] = np.minimum((chances * self._same_slice[best]).sum(1), 1)
        return verdict
