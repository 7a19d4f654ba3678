"""Draws each episode's load, channel and capacity."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from sliceloop.core.arrays import Floats
from sliceloop.core.config import Config
from sliceloop.core.slices import Label
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.traffic.source import Playlist, Source
from sliceloop.traffic.trace import Trace
from sliceloop.traffic.transfers import Reacting
from sliceloop.twin.channel import Channel, make_channel
from sliceloop.twin.ue import Ue

_Load = Annotated[float, Field(ge=0.01, le=100)]
_Cqi = Annotated[float, Field(ge=-14, le=14)]
_Capacity = Annotated[float, Field(ge=0.1, le=10)]


class Vary(Config):
    """Ranges, from which each episode draws evenly. The agent is not told what was drawn.

    Attributes:
        load: How many times as fast each UE plays its traffic. TCP takes what it can, as before.
        cqi: What is added to each UE's CQI.
        capacity: A factor on what each downlink grant carries.
    """

    load: tuple[_Load, _Load] | None = None
    cqi: tuple[_Cqi, _Cqi] | None = None
    capacity: tuple[_Capacity, _Capacity] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, span in self:
            if span and span[0] > span[1]:
                raise ValueError(f"{name} is a range; give its lower end first")
        return self

    def draw(
        self, scenario: Scenario, ues: list[Ue], rng: np.random.Generator
    ) -> tuple[Scenario, list[Ue]]:
        if self.load:
            ues = [replace(ue, traffic=_paced(ue.traffic, rng.uniform(*self.load))) for ue in ues]
        for index, ue in enumerate(ues) if self.cqi else ():
            own = ue.channel or getattr(scenario.radio, "channel", "")
            channel = own if callable(own) else make_channel(own, scenario.seed, index)
            ues[index] = replace(ue, channel=_Shifted(channel, rng.uniform(*self.cqi or ())))
        if self.capacity:
            own = getattr(scenario.radio, "capacity", 1)
            radio = scenario.radio.changed(capacity=own * rng.uniform(*self.capacity))
            scenario = scenario.model_copy(update={"radio": radio})
        return scenario, ues


@dataclass(frozen=True)
class _Shifted:
    channel: Channel
    cqi: float

    def __call__(self, times: Floats) -> Floats:
        return np.rint(self.channel(times) + self.cqi).clip(1, 15)


@dataclass(frozen=True)
class _Paced:
    name: str
    label: Label | None
    source: Source
    factor: float

    def window(self, start: float, seconds: float) -> Trace:
        piece = self.source.window(start * self.factor, seconds * self.factor)
        return replace(piece, times=piece.times / self.factor)


def _paced(source: Source, factor: float) -> Source:
    if isinstance(source, Playlist):
        parts = (
            p._replace(source=_paced(p.source, factor), skip=p.skip / factor) for p in source.parts
        )
        return Playlist(list(parts))
    if isinstance(source, Reacting):
        return source
    return _Paced(source.name, source.label, source, factor)
