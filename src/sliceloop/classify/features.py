"""The streaming classifier's memory: running averages of how a UE's KPIs behave.

Each *signal* turns one input ``x`` into a number in [0, 1], however wild ``x`` is:

    high:    x² / (x² + level² + (weight · rival)²)
    steady:  (2 x p / (x² + p² + level²)) ^ power, where p is x one step before

Each is averaged over several time constants τ, by ``a += max(1/n, 1 − exp(−step/τ)) · (s − a)``
at a UE's n-th step. The features are 1 + √a − √(1 − a), which spreads out rare events and rare
lapses alike, and the UE's age.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sliceloop.core.arrays import Array, Bools, Floats, inner, jit
from sliceloop.kpi.schema import NAMES, Kpi


class Signal(NamedTuple):
    """Levels are Mbit/s for rates, bytes for buffers, and per second for counts."""

    kpi: str
    level: float
    steady: bool = False
    rival: str | None = None
    weight: float = 0.0
    power: int = 4


#: Nothing here names the slice or the channel. Backlog and requests show demand that is capped.
SIGNALS = (
    *(Signal("tx_brate", level) for level in (0.002, 0.03, 0.2, 1.0, 5.0)),
    *(Signal("rx_brate", level) for level in (0.03, 0.3, 1.2, 5.0)),
    Signal("tx_brate", 0.3, rival="rx_brate", weight=2.0),
    Signal("rx_brate", 0.3, rival="tx_brate", weight=1.0),
    # Acknowledgements are a fiftieth of a transfer, and on 5G that is as much as a call sends.
    Signal("tx_brate", 0.3, rival="rx_brate", weight=15.0),
    Signal("rx_brate", 0.3, rival="tx_brate", weight=15.0),
    Signal("tx_brate", 0.005, steady=True),
    Signal("rx_brate", 0.1, steady=True),
    # A generator's rate holds to within 1% from one report to the next, and a call's does not.
    *(Signal(kpi, 1e-4, steady=True, power=15_000) for kpi in ("tx_brate", "rx_brate")),
    *(Signal("tx_pkts", level) for level in (30, 120)),
    *(Signal("rx_pkts", level) for level in (40, 80, 150)),
    Signal("tx_pkts", 10, steady=True),
    Signal("rx_pkts", 20, steady=True),
    *(Signal("dl_buffer", level) for level in (3_000, 50_000)),
    Signal("ul_buffer", 20_000),
    *(Signal("sum_requested_prbs", level) for level in (1_200, 16_000)),
)
TIME_CONSTANTS_S = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0)

_COUNTS = ("tx_pkts", "rx_pkts", "sum_requested_prbs")
_TX, _GRANTED = int(Kpi.TX_BRATE), int(Kpi.SUM_GRANTED_PRBS)
_UPLINK_FLOOR_MBPS = 0.1  # SCOPE reports no less; other stacks are made to match
_MBPS_PER_PRB = 0.25  # at CQI 7 or 8
_AGE_STEPS = 64

#: A UE's memory: two counters, a block per input, then the averages.
_STEPS, _POOLED, _HEAD = range(3)
_REPORTED, _VALUE, _BEFORE, _BLOCK = range(4)


class Tables(NamedTuple):
    """A ``FeatureSet`` at one period, as the kernels read it.

    Attributes:
        inputs: Per input: its KPI's column, a factor, and its least value above zero.
        signals: Per signal: its input, level², its power if it is steady, its rival and weight².
        rates: Per time constant: the averaging rate.
        pool: Reports per step.
    """

    inputs: Floats
    signals: Floats
    rates: Floats
    pool: int
    period_ms: int


@dataclass(frozen=True)
class FeatureSet:
    signals: Sequence[Signal]
    time_constants_s: Sequence[float]

    @classmethod
    def of(cls, kpis: Collection[str]) -> "FeatureSet":
        """Every signal that ``kpis`` allow. They must include both rates."""
        return cls([signal for signal in SIGNALS if signal.kpi in kpis], TIME_CONSTANTS_S)

    @cached_property
    def kpis(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(signal.kpi for signal in self.signals))

    @property
    def width(self) -> int:
        return len(self.signals) * len(self.time_constants_s) + 1

    @property
    def memory_size(self) -> int:
        return _HEAD + _BLOCK * len(self.kpis) + self.width - 1

    def tables(self, period_ms: int, pool: int = 1) -> Tables:
        inputs = [
            (
                NAMES.index(kpi),
                1000 / period_ms if kpi in _COUNTS else 1,
                _UPLINK_FLOOR_MBPS if kpi == "rx_brate" else 0,
            )
            for kpi in self.kpis
        ]
        place = self.kpis.index
        signals = [
            (place(kpi), level**2, steady * power, place(rival or kpi), weight**2)
            for kpi, level, steady, rival, weight, power in self.signals
        ]
        rates = -np.expm1(-pool * period_ms / 1000 / np.array(self.time_constants_s))
        return Tables(np.array(inputs, float), np.array(signals, float), rates, pool, period_ms)

    def extract(self, kpis: Floats, fresh: Bools, keep: Bools, period_ms: int) -> Array:
        """The features that a live run would have at the rows to ``keep``."""
        features = np.empty((int(keep.sum()) + 1, self.width), np.float32)
        memory = np.zeros(self.memory_size, np.float32)
        _extract(np.ascontiguousarray(kpis), fresh, keep, memory, features, *self.tables(period_ms))
        return features[:-1]


@inner
def take_report(row: Floats, memory: Array, inputs: Floats, pool: int, period_ms: int) -> bool:
    """Take in one report, and say whether it completes a step of ``pool`` reports.

    A missing or impossible value stands at half the one before, so that one lost cell changes
    little and a long loss reads as silence.
    """
    pooled = int(memory[_POOLED]) + 1
    for index in range(len(inputs)):
        block, column = _HEAD + _BLOCK * index, int(inputs[index, 0])
        value = row[column] * inputs[index, 1]
        if column == _TX and value == 0 and row[_GRANTED] > period_ms:
            value = row[_GRANTED] / period_ms * _MBPS_PER_PRB  # The throughput counter is stuck.
        if not 0 <= value < 1e12:
            value = memory[block + _REPORTED] / 2 if memory[block + _REPORTED] > 1e-3 else 0.0
        if pooled == 1:
            memory[block + _BEFORE], memory[block + _VALUE] = memory[block + _VALUE], 0
        memory[block + _REPORTED] = value
        memory[block + _VALUE] += value / pool
        if pooled >= pool and 0 < memory[block + _VALUE] < inputs[index, 2]:
            memory[block + _VALUE] = inputs[index, 2]
    memory[_POOLED] = pooled if pooled < pool else 0
    return pooled >= pool


@inner
def average(memory: Array, inputs: Floats, signals: Floats, rates: Floats, out: Array) -> None:
    """Move the averages on by one step, and write the features to ``out``."""
    count = len(signals)
    for index in range(count):
        block = _HEAD + _BLOCK * int(signals[index, 0])
        value, level = float(memory[block + _VALUE]), signals[index, 1]
        if signals[index, 2]:
            before = memory[block + _BEFORE]
            likeness = 2 * value * before / (value * value + before * before + level)
            signal = likeness ** int(signals[index, 2])
        else:
            rival = memory[_HEAD + _BLOCK * int(signals[index, 3]) + _VALUE]
            signal = value * value / (value * value + level + signals[index, 4] * rival * rival)
        out[index] = signal + 1e-12  # or a long silence would decay into slow subnormal numbers
    memory[_STEPS] += 1
    averages = memory[_HEAD + _BLOCK * len(inputs) :]
    for scale in range(len(rates)):
        rate = np.float32(max(rates[scale], 1 / memory[_STEPS]))
        part = averages[scale * count :]
        for index in range(count):
            part[index] += rate * (out[index] - part[index])
    one = np.float32(1)
    for index in range(len(averages)):
        out[index] = one + np.sqrt(averages[index]) - np.sqrt(np.abs(one - averages[index]))
    out[len(averages)] = memory[_STEPS] / (memory[_STEPS] + _AGE_STEPS)


@jit
def _extract(
    kpis: Floats,
    fresh: Bools,
    keep: Bools,
    memory: Array,
    features: Array,
    inputs: Floats,
    signals: Floats,
    rates: Floats,
    pool: int,
    period_ms: int,
) -> None:
    count = 0
    for row in range(len(kpis)):
        if fresh[row]:
            memory[:] = 0
        take_report(kpis[row], memory, inputs, pool, period_ms)
        average(memory, inputs, signals, rates, features[count])
        count += keep[row]
