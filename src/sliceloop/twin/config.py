"""A twin's settings, and the state that it starts in."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from sliceloop.core.arrays import Array
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import SCHEDULERS
from sliceloop.twin import state
from sliceloop.twin.channel import Channel, make_channel
from sliceloop.twin.downlink import Downlink
from sliceloop.twin.interference import interfere
from sliceloop.twin.settings import MAX_SECONDS, TwinSettings
from sliceloop.twin.ue import Ue

_FIRST_RNTI = 70


class TwinConfig(TwinSettings):
    """Everything about a twin but its UEs."""

    cell: Cell = Cell()
    seconds: float = Field(default=120.0, gt=0, le=MAX_SECONDS)
    seed: int = Field(default=0, ge=0)

    @property
    def end_ms(self) -> int:
        """``seconds``, rounded up to whole periods."""
        return math.ceil(self.seconds * 1000 / self.cell.period_ms - 1e-9) * self.cell.period_ms

    def window_end(self, start_ms: int) -> int:
        """How far to read traffic from ``start_ms``."""
        periods = max(1, int(self.lookahead_s * 1000) // self.cell.period_ms)
        return min(start_ms + periods * self.cell.period_ms, self.end_ms)


def channels_of(members: Sequence[Ue], config: TwinConfig) -> list[Channel]:
    return [
        own if callable(own := ue.channel) else make_channel(own or config.channel, config.seed, i)
        for i, ue in enumerate(members)
    ]


def conditions_of(channels: Sequence[Channel], config: TwinConfig, start: int, stop: int) -> Array:
    """``CONDITIONS`` by period and UE, between two times in milliseconds."""
    times = np.arange(start, stop, config.cell.period_ms) / 1000
    cqi = np.column_stack([channel(times) for channel in channels]).astype(float)
    conditions = np.empty(cqi.shape, state.CONDITIONS)
    for name, values in interfere(config.interferers, config.cell, times, cqi)._asdict().items():
        conditions[name] = values.reshape(len(times), -1)
    return conditions


def empty_downlink(config: TwinConfig, members: Sequence[Ue], imsis: Sequence[int]) -> Downlink:
    cell, count = config.cell, len(members)
    settings = np.zeros(1, state.CELL)
    for name in ("prbs", "rbgs", "rbg_size", "sharing", "period_ms"):
        settings[name] = getattr(cell, name)
    settings["queue_packets"], settings["epoch_ms"] = config.queue_packets, config.epoch_ms
    settings["lte"] = cell.radio == "lte"
    settings["seed"] = np.random.default_rng(config.seed).integers(2**30)

    schedulers = [one.scheduler for one in cell.slices] if cell.sliced else ["water-filling"]
    slices = np.zeros(len(schedulers), state.SLICE)
    slices["scheduler"] = [SCHEDULERS.index(name) for name in schedulers]
    slices["priority"] = [one.scheduler_priority for one in cell.slices] if cell.sliced else 0
    ues = np.zeros(count, state.RECEIVER)
    ues["imsi"], ues["rnti"] = imsis, _FIRST_RNTI + np.arange(count)
    ues["slice"] = [_first_slice(ue, cell) * cell.sliced for ue in members]
    ues["max_rbgs"] = slices["max_rbgs"] = cell.rbgs
    return Downlink(
        settings,
        slices,
        ues,
        rings=np.zeros((count, 1 << config.queue_packets.bit_length()), state.QUEUED),
        waiting=np.zeros((len(slices), count), np.uint8),
        order=np.zeros(count, np.uint8),
        totals=np.zeros(len(cell.slices), state.TOTALS),
        delays=np.zeros((len(cell.slices), state.DELAY_BINS), np.int64),
    )


def _first_slice(ue: Ue, cell: Cell) -> int:
    home = ue.home_as(next(ue.labels())[1], cell)
    for index in (ue.slice or 0, home):
        if not 0 <= index < len(cell.slices):
            raise UserError(
                f"a UE starts in slice {index}; the cell's are 0 to {len(cell.slices) - 1}"
            )
    return home if ue.slice is None else ue.slice
