"""The video workload that loads a simulated or live user plane."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.config import Config
from sliceloop.core.userplane import Cost

#: Ten days of seconds.
LONGEST = 864_000


class Workload(Config):
    """Who watches video when, and what carrying it costs.

    Attributes:
        least_rate: Mean arrivals per second at the bottom of the drift.
        most_rate: Mean arrivals per second at its top.
        drift_s: A cycle of the drift takes about this long.
        burst_every_s: The mean time between bursts, which double arrivals. 0 is none.
        burst_s: A burst lasts about this long.
        session_s: The mean of the exponential viewing time.
        bitrate: Mbps per user.
        buffer_s: Seconds of video in a full playout buffer. Users join with theirs full.
        cost: Millicores per Mbps.
        overhead: Millicores used whatever the load.
        noise: The cost's standard deviation from second to second, as a share of it.
        cost_jump: The cost is this many times higher in the run's second half.
        load: A CSV file of users or Mbps per second, which replaces the arrival process.
    """

    least_rate: float = Field(default=1, gt=0)
    most_rate: float = Field(default=5, gt=0, le=1000)
    drift_s: float = Field(default=450, ge=10)
    burst_every_s: float = Field(default=200, ge=0)
    burst_s: float = Field(default=12, ge=1)
    session_s: float = Field(default=20, ge=1, le=3600)
    bitrate: float = Field(default=15, ge=1e-6, le=1e6)
    buffer_s: float = Field(default=3, ge=0)
    cost: Cost = 1.3
    overhead: float = Field(default=0, ge=0, le=1e6)
    noise: float = Field(default=0.07, ge=0, le=1)
    cost_jump: float = Field(default=1, ge=1e-3, le=1e3)
    load: Path | None = None

    @model_validator(mode="after")
    def _check_rates(self) -> Self:
        if self.most_rate < self.least_rate:
            raise ValueError("most_rate must be at least least_rate")
        return self


WORKLOADS = {
    "drift": Workload(),
    "steady": Workload(least_rate=5, burst_every_s=0),
    "jump": Workload(cost_jump=1.3),
    # About three users at a time, each heavy enough for the mean load to match drift's.
    "few": Workload(least_rate=0.05, most_rate=0.25, bitrate=300),
}


@dataclass(frozen=True)
class Load:
    """A slice's load, second by second. The users who leave are those who joined first.

    Attributes:
        joined: Users who have joined so far.
        users: Users watching.
        mbps: The sum of their bitrates.
        cost: Millicores per Mbps.
    """

    joined: Ints
    users: Ints
    mbps: Floats
    cost: Floats

    def __len__(self) -> int:
        return len(self.users)


def draw_load(workload: Workload, seconds: int, rng: np.random.Generator) -> Load:
    """Draw a load that is in its steady state from the first second."""
    if workload.load is None:
        joined, users = _draw_users(workload, seconds, rng)
        mbps: Floats = users.astype(float) * workload.bitrate
    else:
        users, mbps = _draw_stretch(workload.load, workload.bitrate, seconds, rng)
        joined = np.maximum(np.diff(users, prepend=0), 0).cumsum()
    cost = workload.cost * np.maximum(1 + workload.noise * rng.standard_normal(seconds), 0.1)
    cost[seconds // 2 :] *= workload.cost_jump
    return Load(joined, users, mbps, cost)


def _draw_users(workload: Workload, seconds: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    warm_up = math.ceil(6 * workload.session_s)
    rate = _draw_rate(workload, warm_up + seconds, rng)
    arrivals = (_truncated_normal(rate, rng) + rng.random(len(rate))).astype(np.int64)
    stay = 1 - 1 / workload.session_s
    users, watching = [], 0
    for arrived in arrivals.tolist():
        watching = int(rng.binomial(watching, stay)) + arrived
        users.append(watching)
    return arrivals.cumsum()[warm_up:], np.array(users[warm_up:])


def _draw_rate(workload: Workload, seconds: int, rng: np.random.Generator) -> Floats:
    cycles = np.arange(seconds) / (workload.drift_s * rng.uniform(2 / 3, 4 / 3)) + rng.random()
    height = (1 + np.sin(2 * np.pi * cycles)) / 2
    rate: Floats = workload.least_rate + (workload.most_rate - workload.least_rate) * height
    bursting = np.zeros(seconds, dtype=bool)
    if workload.burst_every_s:
        for start in np.flatnonzero(rng.random(seconds) < 1 / workload.burst_every_s):
            bursting[start : start + round(workload.burst_s * rng.uniform(0.5, 1.5))] = True
    return np.where(bursting, 2 * rate, rate)


def _truncated_normal(mean: Floats, rng: np.random.Generator) -> Floats:
    """Normal with a deviation of 1, or of ``mean`` if less, cut at 0 and twice ``mean``."""
    gaps, redraw = np.zeros_like(mean), np.ones(len(mean), dtype=bool)
    while redraw.any():
        gaps[redraw] = rng.normal(0, np.minimum(mean[redraw], 1))
        redraw = np.abs(gaps) > mean
    return mean + gaps


def _draw_stretch(
    path: Path, bitrate: float, seconds: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """A random stretch of a load file. A short file plays forwards and backwards in turn."""
    from sliceloop.twin.load_file import read_load

    users, mbps = read_load(path, bitrate)
    count = len(users)
    start = rng.integers(count - seconds + 1 if count >= seconds else 2 * count)
    rows = (start + np.arange(seconds)) % (2 * count)
    rows = np.minimum(rows, 2 * count - 1 - rows)
    return users[rows], mbps[rows]
