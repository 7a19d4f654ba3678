"""Both loops on the twin: the CPU that each controller reserves while every SLA is met.

Usage: python benchmarks/joint_loop.py $DATA/tractor_plus/chunks [tuning]

Each of three user tuples plays five draws of traces. Baselines are tuned in hindsight on those very
runs, for each tuple and slice. Limits and usage leave out the first 30 s, while like cells join in.
"""

import sys

import numpy as np
from sla_scenarios import DAYS, WIDE

import sliceloop as sl
from sliceloop.cli.common import print_table
from sliceloop.experiment.scenario.outcome import SimulatedCell
from sliceloop.loop.runner import run_loop

TUPLES = (1, 1, 2), (1, 2, 3), (3, 2, 1)
#: URLLC's deadline is TRACTOR+'s. The others have the delay budget of 3GPP's default 5QI, 9.
DEADLINES = {"mmtc": 300, "urllc": 50, "embb": 300}
SECONDS, START_S, HIGH = 230, 30, 16_000


def tried(users, delay=0, **chosen):
    """By slice: the mean limit, the mean usage, and the share of seconds that broke its SLA."""
    outcomes, seen = [], []
    for seed in seeds:
        cell = SimulatedCell(
            sl.Scenario(
                seconds=SECONDS,
                seed=seed,
                slices={name: {"downlink": {"delay_ms": ms}} for name, ms in DEADLINES.items()},
                cells=[WIDE | {"users": users, "traces": chunks, "days": DAYS[side]}],
                user_plane={"plant": "twin", "limits": {"high": HIGH, "delay": delay}},
                controllers={"classifier": "none", **chosen},
            )
        )

        def watch(obs, sent, cell=cell):
            cell.count(obs, sent.radio)
            if obs.planes and obs.time > START_S:
                seen.append([(plane.limit, plane.usage) for plane in obs.planes])

        run_loop(cell.plant, cell.controller, watch)
        outcomes.append(cell.outcome())
    slices = sum(outcomes[1:], outcomes[0]).summary()["slices"]
    return np.array([*np.mean(seen, axis=0).T, [one["violation_share"] for one in slices.values()]])


def tuned(users, key, span, **chosen):
    """The least value of ``key`` at which each slice's SLA is met, to within 2%."""
    low, high = (np.full(len(DEADLINES), float(edge)) for edge in span)
    best = np.full((3, len(DEADLINES)), np.inf)
    while (high > 1.02 * low).any():
        middle = np.sqrt(low * high)
        found = tried(users, joint=False, **{key: middle.tolist()}, **chosen)
        met = found[2] <= 0.01
        best[:, met], high[met], low[~met] = found[:, met], middle[met], middle[~met]
    return best


def follower(users, delay=0):
    gain = tuned(users, "cpu_setting", (0.8, 20), cpu="load", delay=delay)
    offset = tuned(users, "cpu_offset", (10, HIGH), cpu="load", delay=delay)
    return np.where(gain[0] < offset[0], gain, offset)


ARMS = {
    "default": tried,
    "default, no SLA headroom": lambda users: tried(users, joint=False),
    "default, limits 1 s late": lambda users: tried(users, delay=1),
    "the same, no SLA headroom": lambda users: tried(users, delay=1, joint=False),
    "a = d, SLA headroom": lambda users: tried(users, cpu="load"),
    "a = d, SLA headroom, fast path": lambda users: tried(users, cpu="load,fast=1"),
    "a = d, tuned": follower,
    "a = d, tuned, limits 1 s late": lambda users: follower(users, delay=1),
    "static, tuned": lambda users: tuned(users, "cpu_setting", (50, HIGH), cpu="static"),
}

if __name__ == "__main__":
    chunks, side = [*sys.argv[1:], "test"][:2]
    seeds, rows = range(5) if side == "test" else range(100, 105), []
    for name, arm in ARMS.items():
        limit, usage, broken = np.array([arm(users) for users in TUPLES]).transpose(1, 0, 2)
        totals = (f"{amount.sum(axis=1).mean():.0f}" for amount in (limit, usage))
        rows.append([name, *totals, *(f"{share:.1%}" for share in broken.max(axis=0))])
    print_table(["", "limit", "usage", *(f"{name}, worst tuple" for name in DEADLINES)], rows)
