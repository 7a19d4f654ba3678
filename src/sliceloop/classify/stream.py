"""The ``default`` classifier: running averages, a small network and hysteresis, in one call."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sliceloop.classify.base import Verdict
from sliceloop.classify.features import FeatureSet, Signal, average, take_report
from sliceloop.classify.model import Card, Model
from sliceloop.classify.recording import KEEP_ALIVE_MBPS
from sliceloop.core.arrays import Array, Floats, Ints, jit, kernel
from sliceloop.core.slices import CTRL, MMTC, SLICES
from sliceloop.files.models import StoredModel
from sliceloop.kpi.schema import NAMES, Kpi

KIND = "classifier/stream"

_TX, _RX = int(Kpi.TX_BRATE), int(Kpi.RX_BRATE)
_IDLE_S = 4.0
_SLICE_COUNT = len(SLICES)

#: A UE's state: these, then its features' memory.
_SLICE, _EVIDENCE, _ODDS_AGAINST, _BUSY_S, _MEMORY = range(5)


@dataclass(frozen=True, eq=False)
class StreamModel(Model):
    """Gives each slice a probability, and moves a UE only on accumulated evidence.

    This is a CUSUM test. At every step, a sum grows by (best other slice's probability − this
    slice's) × the step's seconds, and never falls below zero. The UE moves when the sum passes
    ``patience_s``: within two steps on firm evidence, and only after seconds on weak. A UE in the
    mMTC slice that has sent no more than keep-alives for 4 s is ``ctrl``.

    Attributes:
        layers: Three float32 matrices of (inputs + 1, outputs), whose last row is the bias. The
            last gives logits for the three slices.
        temperature: Calibration: the log-odds of the chosen slice are divided by it.
        report_ms: The period of the input, if not the card's. Faster reports are pooled.
    """

    card: Card
    features: FeatureSet
    layers: tuple[Array, ...]
    patience_s: float
    temperature: float = 1.0
    report_ms: int | None = None

    @property
    def state_size(self) -> int:
        return _MEMORY + self.features.memory_size

    @property
    def weight_bytes(self) -> int:
        return sum(layer.nbytes for layer in self.layers)

    def advance(self, state: Array, slots: Ints, kpis: Floats) -> Verdict:
        if kpis.shape != (len(slots), len(NAMES)):  # the kernel checks no bounds
            raise ValueError(f"{len(slots)} UEs need {len(NAMES)} KPIs each, not {kpis.shape}")
        verdict = Verdict(np.empty(len(slots), np.int64), np.empty(len(slots)))
        _advance(state, slots, np.ascontiguousarray(kpis, float), *verdict, *self._constants)
        return verdict

    def stored(self) -> StoredModel:
        meta = {
            "signals": self.features.signals,
            "time_constants_s": self.features.time_constants_s,
            "patience_s": self.patience_s,
            "temperature": self.temperature,
        }
        return StoredModel(KIND, meta, {f"layer{i}": one for i, one in enumerate(self.layers)})

    @classmethod
    def restore(cls, card: Card, stored: StoredModel) -> "StreamModel":
        signals = [Signal(*signal) for signal in stored.meta["signals"]]
        features = FeatureSet(signals, stored.meta["time_constants_s"])
        layers = tuple(stored.arrays[f"layer{index}"] for index in range(3))
        features.tables(card.period_ms)  # fails on a KPI that this version does not know
        # The kernel checks no bounds, so layers of the wrong size must stop here.
        widths = [features.width, *(layer.shape[1] for layer in layers)]
        if [len(layer) - 1 for layer in layers] + [_SLICE_COUNT] != widths:
            raise ValueError("the layers do not fit each other")
        meta = stored.meta
        return cls(card, features, layers, float(meta["patience_s"]), float(meta["temperature"]))

    @cached_property
    def _constants(self) -> tuple[Any, ...]:
        period_ms = self.report_ms or self.card.period_ms
        pool = max(1, round(self.card.period_ms / period_ms))
        tables = self.features.tables(period_ms, pool)
        return (*tables, *self.layers, self.patience_s, self.temperature)


@jit
def _advance(
    state: Array,
    slots: Ints,
    kpis: Floats,
    classes: Ints,
    confidence: Floats,
    inputs: Floats,
    signals: Floats,
    rates: Floats,
    pool: int,
    period_ms: int,
    first: Array,
    second: Array,
    last: Array,
    patience_s: float,
    temperature: float,
) -> None:
    features = np.empty(len(first) - 1, np.float32)
    hidden = np.empty(first.shape[1], np.float32)
    deeper = np.empty(second.shape[1], np.float32)
    logits = np.empty(_SLICE_COUNT, np.float32)
    for row in range(len(slots)):
        ue = state[slots[row]]
        memory = ue[_MEMORY:]
        if take_report(kpis[row], memory, inputs, pool, period_ms):
            average(memory, inputs, signals, rates, features)
            _dense(features, first, hidden)
            _dense(hidden, second, deeper)
            _dense(deeper, last, logits)
            _apply_hysteresis(ue, logits, pool * period_ms / 1000, patience_s)
        busy = kpis[row, _TX] > KEEP_ALIVE_MBPS[0] or kpis[row, _RX] > KEEP_ALIVE_MBPS[1]
        ue[_BUSY_S] = _IDLE_S if busy else max(ue[_BUSY_S] - period_ms / 1000, 0.0)
        classes[row] = CTRL if ue[_SLICE] == MMTC and ue[_BUSY_S] == 0 else int(ue[_SLICE])
        confidence[row] = 1 / (1 + ue[_ODDS_AGAINST] ** (1 / temperature))


@kernel
def _dense(inputs: Array, layer: Array, out: Array) -> None:
    """ReLU, then the layer. Taking four inputs at a time saves most passes over ``out``."""
    count, zero = len(inputs), np.float32(0)
    for unit in range(len(out)):
        out[unit] = layer[count, unit]
    for four in range(count >> 2):
        i = 4 * four
        a, b = max(inputs[i], zero), max(inputs[i + 1], zero)
        c, d = max(inputs[i + 2], zero), max(inputs[i + 3], zero)
        w, x, y, z = layer[i], layer[i + 1], layer[i + 2], layer[i + 3]
        for unit in range(len(out)):
            out[unit] += (a * w[unit] + b * x[unit]) + (c * y[unit] + d * z[unit])
    for index in range(count & ~3, count):
        for unit in range(len(out)):
            out[unit] += max(inputs[index], zero) * layer[index, unit]


@kernel
def _apply_hysteresis(ue: Array, logits: Array, step_s: float, patience_s: float) -> None:
    current = int(ue[_SLICE])
    other, another = (current + 1) % _SLICE_COUNT, (current + 2) % _SLICE_COUNT
    if logits[another] > logits[other]:
        other, another = another, other
    top = max(logits[current], logits[other])
    staying, moving = np.exp(logits[current] - top), np.exp(logits[other] - top)
    total = staying + moving + np.exp(logits[another] - top)
    ue[_EVIDENCE] = max(ue[_EVIDENCE] + (moving - staying) / total * step_s, 0.0)
    if ue[_EVIDENCE] > patience_s:
        ue[_SLICE], ue[_EVIDENCE], staying = other, 0, moving
    ue[_ODDS_AGAINST] = (total - staying) / staying
