"""The ``default`` classifier: running averages, a small network and hysteresis, in one call."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sliceloop.classify.base import Verdict
from sliceloop.classify.features import FeatureSet, Signal, average, take_report
from sliceloop.classify.model import Card, Model
from sliceloop.classify.recording import KEEP_ALIVE_MBPS
from sliceloop.core.arrays import Array, Floats, Ints, inner, jit
from sliceloop.core.slices import CTRL, MMTC, SLICES, UNKNOWN, UNKNOWN_NAME, class_index
from sliceloop.files.models import StoredModel
from sliceloop.kpi.schema import NAMES, Kpi

KIND = "classifier/stream"

_TX, _RX = int(Kpi.TX_BRATE), int(Kpi.RX_BRATE)
_IDLE_S = 4.0
_WARINESS = 3.0

#: A UE's state: these, then its features' memory.
_OUTPUT, _EVIDENCE, _ODDS_AGAINST, _BUSY_S, _MEMORY = range(5)


@dataclass(frozen=True, eq=False)
class StreamModel(Model):
    """Gives each class a probability, and changes a UE's only on accumulated evidence.

    This is a CUSUM test. At every step, a sum grows by (best other class's probability − this
    class's) × the step's seconds, and never falls below zero. The class changes when the sum
    passes ``patience_s``: within two steps on firm evidence, and only after seconds on weak.

    The chance of ``unknown`` counts threefold against any other change, or test traffic would be
    moved in its first moments and then left there. An mMTC UE that has sent no more than
    keep-alives for 4 s is ``ctrl``.

    Attributes:
        layers: Three float32 matrices of (inputs + 1, outputs), whose last row is the bias.
        outputs: The class of each logit. A new UE has the first, and ``unknown`` comes last.
        temperature: Calibration: the log-odds of the chosen class are divided by it.
        report_ms: The period of the input, if not the card's. Faster reports are pooled.
    """

    card: Card
    features: FeatureSet
    layers: tuple[Array, ...]
    outputs: tuple[str, ...]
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
            "outputs": self.outputs,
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
        meta = stored.meta
        outputs = tuple(meta.get("outputs", SLICES))  # version 0.1.0 had no others
        if [len(layer) - 1 for layer in layers] + [len(outputs)] != widths or len(outputs) < 2:
            raise ValueError("the layers do not fit each other")
        if not {*outputs} <= {*card.table, UNKNOWN_NAME}:
            raise ValueError("an output is no class")
        return cls(
            card, features, layers, outputs, float(meta["patience_s"]), float(meta["temperature"])
        )

    @cached_property
    def _constants(self) -> tuple[Any, ...]:
        period_ms = self.report_ms or self.card.period_ms
        pool = max(1, round(self.card.period_ms / period_ms))
        tables = self.features.tables(period_ms, pool)
        outputs = np.array([class_index(name, self.card.table) for name in self.outputs])
        return (*tables, *self.layers, outputs, self.patience_s, self.temperature)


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
    outputs: Ints,
    patience_s: float,
    temperature: float,
) -> None:
    features = np.empty(len(first) - 1, np.float32)
    hidden = np.empty(first.shape[1], np.float32)
    deeper = np.empty(second.shape[1], np.float32)
    logits = np.empty(len(outputs), np.float32)
    for row in range(len(slots)):
        ue = state[slots[row]]
        memory = ue[_MEMORY:]
        if take_report(kpis[row], memory, inputs, pool, period_ms):
            average(memory, inputs, signals, rates, features)
            _dense(features, first, hidden)
            _dense(hidden, second, deeper)
            _dense(deeper, last, logits)
            _apply_hysteresis(ue, logits, outputs, pool * period_ms / 1000, patience_s)
        busy = kpis[row, _TX] > KEEP_ALIVE_MBPS[0] or kpis[row, _RX] > KEEP_ALIVE_MBPS[1]
        ue[_BUSY_S] = _IDLE_S if busy else max(ue[_BUSY_S] - period_ms / 1000, 0.0)
        label = outputs[int(ue[_OUTPUT])]
        classes[row] = CTRL if label == MMTC and ue[_BUSY_S] == 0 else label
        confidence[row] = 1 / (1 + ue[_ODDS_AGAINST] ** (1 / temperature))


@inner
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


@inner
def _apply_hysteresis(
    ue: Array, logits: Array, outputs: Ints, step_s: float, patience_s: float
) -> None:
    current = int(ue[_OUTPUT])
    other = int(current == 0)
    for index in range(len(logits)):
        if index != current and logits[index] > logits[other]:
            other = index
    top, total = max(logits[current], logits[other]), np.float32(0)
    for index in range(len(logits)):
        logits[index] = np.exp(logits[index] - top)
        total += logits[index]
    lead = logits[other] - logits[current]
    if outputs[-1] == UNKNOWN and len(logits) - 1 not in (current, other):
        lead -= _WARINESS * logits[-1]
    ue[_EVIDENCE] = max(ue[_EVIDENCE] + lead / total * step_s, 0.0)
    if ue[_EVIDENCE] > patience_s:
        ue[_OUTPUT], ue[_EVIDENCE], current = other, 0, other
    ue[_ODDS_AGAINST] = (total - logits[current]) / logits[current]
