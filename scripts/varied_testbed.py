"""A twin that changes from trial to trial, so that a few captures can train a general policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sliceloop.core.radio import Watcher
from sliceloop.core.slices import SLICES
from sliceloop.experiment.prb.trials import Trial, TwinTestbed
from sliceloop.experiment.scenario.build import library_of
from sliceloop.experiment.scenario.outcome import SimulatedCell
from sliceloop.traffic.source import Source
from sliceloop.traffic.trace import Trace
from sliceloop.twin.delivery import SliceService
from sliceloop.twin.ue import Ue

_OTHER_CELLS = (
    {"prbs": 25},
    {"prbs": 100},
    {"prbs": 51, "radio": "nr30"},
    {"prbs": 106, "radio": "nr15"},
    {"prbs": 273, "radio": "nr30"},
)

#: How often a trial, or for the last two a UE, departs from the testbed in each way.
_CELL, _CHANNEL, _SLOW_PERIOD, _LATE_COMMANDS, _WRONG_SLICE, _MIRRORED = (
    0.2,
    0.2,
    0.15,
    0.2,
    0.06,
    0.1,
)

_SLOW_PERIOD_MS = 1000
_SPEEDS = (0.5, 1.5)
_SIZES = (0.5, 1.4)


class VariedTestbed(TwinTestbed):
    """Draws the cell, channel, period and command delay, and plays traces faster or thinner."""

    def run(self, trial: Trial, *watchers: Watcher) -> Mapping[str, SliceService]:
        rng, scenario = np.random.default_rng([trial.seed, *trial.users]), self.scenario_of(trial)
        plan, radio = scenario.cells[0], scenario.radio
        if rng.random() < _CELL:
            plan = plan.changed(**_OTHER_CELLS[rng.integers(len(_OTHER_CELLS))], sharing=False)
        if rng.random() < _SLOW_PERIOD:
            plan = plan.changed(period_ms=_SLOW_PERIOD_MS)
        if rng.random() < _CHANNEL:
            radio = radio.changed(channel=f"cqi{rng.integers(3, 16)}")
        if rng.random() < _LATE_COMMANDS:
            radio = radio.changed(command_delay_ms=plan.period_ms)
        labels = np.repeat(range(len(SLICES)), trial.users).tolist()
        ues = [Ue(self._traffic(label, rng)) for label in labels]
        return SimulatedCell(scenario.changed(cells=[plan], radio=radio), ues).run(watchers).service

    def _traffic(self, label: int, rng: np.random.Generator) -> Source:
        kind = int(rng.integers(len(SLICES))) if rng.random() < _WRONG_SLICE else label
        speed, size = (float(np.exp(rng.uniform(*np.log(span)))) for span in (_SPEEDS, _SIZES))
        source = library_of(self.scenario.cells[0]).draw(kind, self.scenario.seconds * speed, rng)
        return _Rescaled(source, source.name, label, speed, size, rng.random() < _MIRRORED)


@dataclass(frozen=True)
class _Rescaled:
    source: Source
    name: str
    label: int
    speed: float
    size: float
    mirrored: bool

    def window(self, start: float, seconds: float) -> Trace:
        part = self.source.window(start * self.speed, seconds * self.speed)
        sizes = np.ceil(part.sizes * self.size).astype(np.int64)
        uplink = part.uplink ^ self.mirrored
        return replace(part, times=part.times / self.speed, sizes=sizes, uplink=uplink)
