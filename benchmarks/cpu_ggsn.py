"""CPU controllers on a real osmo-ggsn, at equal packet delay. Needs root.

Usage: python benchmarks/cpu_ggsn.py drift | bursts [FIRST_SEED [RUNS]]

`drift` and `bursts` are loads. Each controller gets a GGSN of its own, and all run at once. Each
baseline is first tuned on the twin, to the very loads that it will meet, for the least mean limit
at which 99% of packets come within 10 ms. The real cost drifts from the fitted one, so that is only
the first round: in the next, a baseline that missed gets more CPU and one that did not gets less.
"""

import os
import sys
import tempfile
import time
from collections import namedtuple
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from sliceloop.cli.common import print_table
from sliceloop.core.userplane import CpuSpec
from sliceloop.cpu.load import load_cpu_controller
from sliceloop.experiment.cpu.testbed import Testbed, drive, sped_up
from sliceloop.hosts.cgroup import Cgroup
from sliceloop.hosts.ggsn import running_ggsn
from sliceloop.hosts.sandbox import private_cgroup
from sliceloop.hosts.video import PACKET_BYTES, play
from sliceloop.system.signals import Stop
from sliceloop.twin import state
from sliceloop.twin.forwarding import UserPlanes
from sliceloop.twin.settings import LikeCells
from sliceloop.twin.workload import draw_load

#: A TUN device queues 500 packets. Linux's default socket buffer takes 92 of this size.
BUFFERS = {"downlink": 500, "uplink": 92}
LEAD_S, SECONDS, TARGET_MS = 3, 43, 10
#: The factor by which a baseline's setting moves after each round.
STEPS = 1.12, 1.08, 1.05, 1
RANGE = {"low": 10, "high": 1000, "delay": 0}
Result = namedtuple("Result", "limits usage p99 lost")


@contextmanager
def testbed():
    """The sender gets the greatest CPU weight too, so that other work disturbs it less."""
    with private_cgroup(f"sliceloop-sender-{os.getpid()}", os.getpid()), running_ggsn() as ggsn:
        yield ggsn


def offer(ggsn, link, mbps, limit, seconds):
    """Usage and packets' delays at a constant rate and limit, once the queue has settled."""
    group, stream = Cgroup(ggsn.host.cgroup), getattr(ggsn, link)
    time.sleep(ggsn.calm_in(seconds + 2))
    group.write(limit)
    used = [group.counters().used_s for _ in play([stream], [mbps] * (seconds + 2), Stop())]
    group.write(1000)
    time.sleep(0.1)
    delays = stream.take_delays()
    edge = len(delays) // (seconds + 2)
    return 1000 * (used[-2] - used[0]) / seconds, delays[edge:-edge]


def fit(ggsn, link, seconds=2):
    """The cost per Mbps and of waking with which the twin loses what the GGSN does at two rates."""
    usages = {mbps: offer(ggsn, link, mbps, 1000, 1)[0] for mbps in (50, 200)}
    limits = {mbps: round(0.55 * usage) for mbps, usage in usages.items()}
    lost = [np.isinf(offer(ggsn, link, *point, seconds)[1]).mean() for point in limits.items()]

    def errors(model):
        for (mbps, limit), real in zip(limits.items(), lost, strict=True):
            _, delays = simulate([mbps] * 8, f"static,millicores={limit}", *model, link)
            yield np.isinf(np.concatenate(delays[2:])).mean() - real

    start = np.maximum(np.polyfit(*zip(*usages.items(), strict=True), 1), [0.01, 3])
    found = least_squares(lambda x: [*errors(x)], start, bounds=(1e-3, 1000), diff_step=0.03)
    return found.x.tolist()


def simulate(rates, name, cost, overhead, link="downlink", noise=0.0, lump=1, seed=0):
    """Each second's limit and packets' delays on the twin. One packet may stand for ``lump``."""
    spec, size = CpuSpec(cost=cost, **RANGE), lump * PACKET_BYTES
    buffer_mb = BUFFERS[link] * PACKET_BYTES / 1e6
    alone = LikeCells(like_cells=1, buffer_mb=buffer_mb, overhead=overhead, cost_noise=noise)
    planes, controller = UserPlanes(alone, spec, 1, seed), load_cpu_controller(name, spec, seed)
    bearers = state.Bearers(*(np.zeros(1, state.record(state.LINK)),) * 8)
    bearers = bearers._replace(ues=np.zeros(1, state.record(state.BEARER)))
    bearers.link["per_ms"] = 1
    limits, delays, other = [], [], bearers._replace(link=bearers.link.copy())
    for second, mbps in enumerate(rates):
        count = round(mbps * 1e6 / 8 / size)
        arrivals = np.zeros((count + 1, state.TAG + 1), np.int32)
        arrivals[:, state.SIZE], arrivals[-1, state.TICK] = size, state.NEVER
        sent = 1000 * second + np.arange(count) * 500 // count * 2  # The sender wakes every 2 ms.
        arrivals[:-1, state.TICK] = arrivals[:-1, state.BORN] = sent
        bearers.link["next_forwarded"] = 0
        tables = (arrivals, arrivals[-1:])
        out = planes.forward((bearers, other), tables, 1000 * second, 1000 * second + 1000)[0]
        out = out[: np.argmax(out[:, state.TICK] == state.NEVER)]
        waits = out[:, state.TICK] - out[:, state.BORN]
        delays.append(np.where(out[:, state.SIZE] > 0, waits, np.inf))
        (seen,) = planes.observe(second + 1)
        planes.apply([controller.decide(seen, seen.time)])
        limits.append(seen.limit)
    return limits, delays


def draw(load, seed):
    """`cpu testbed`'s load, or 50 Mbps with fourfold bursts of 3 s about every 12 s."""
    rng = np.random.default_rng(seed)
    if load == "drift":
        return draw_load(sped_up(Testbed(bitrate=1.5)), SECONDS, rng).mbps
    spells = [[50.0] * rng.integers(4, 15) + [200.0] * 3 for _ in range(SECONDS)]
    return np.concatenate(spells)[:SECONDS]


def named(family, gain, offset):
    if family == "static":
        return f"static,millicores={offset:.0f}"
    return f"{family},gain={gain:.2f},offset={offset:.0f}"


def tune(family, loads, model):
    """The cheapest gain and offset that meet the target on the twin."""

    def tried(*setting):
        runs = [
            simulate(rates, named(family, *setting), *model, noise=0.1, lump=8, seed=seed)
            for seed, rates in enumerate(loads)
        ]
        delays = np.concatenate([one for _, seconds in runs for one in seconds[LEAD_S:]])
        return (delays > TARGET_MS).mean() <= 0.01, np.mean([run[0][LEAD_S:] for run in runs])

    found = []
    for gain in [0] if family == "static" else (0.05, 0.25, 0.5, 0.75, 1, 1.25, 1.5):
        low, high = -32, 480
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if tried(gain, middle)[0] else (middle, high)
        found.append((tried(gain, high)[1], gain, high))
    return np.array(min(found)[1:], float)


def play_arm(name, loads, cost, start):
    """Each run's mean limit, mean usage and delays, without the lead-in."""
    runs = []
    with testbed() as ggsn, tempfile.TemporaryDirectory() as folder:
        for seed, rates in enumerate(loads):
            due = start + (seed + 0.5 * (seed > 0)) * (SECONDS + 1)  # The gap is for `calm_in`.
            time.sleep(max(due - time.monotonic(), 0))
            seen, spec, log = [], CpuSpec(cost=cost, **RANGE), Path(folder, "log")
            drive(ggsn, rates, name, seed, spec, log, Stop(), lambda o, _, s=seen: s.append(o))
            delays = ggsn.downlink.take_delays()
            delays = delays[round(len(delays) * rates[:LEAD_S].sum() / rates.sum()) :]
            means = np.mean([(one.limit, one.usage) for one in seen[LEAD_S:]], axis=0)
            runs.append((*means, delays))
    return runs


def play_round(arms, loads, cost):
    """Print the arms' results, and return them: limit by run, usage, p99 and the share lost."""
    with ProcessPoolExecutor(len(arms)) as pool:
        start = time.monotonic() + 3
        jobs = [pool.submit(play_arm, name, loads, cost, start) for name in arms]
    found = {}
    for name, job in zip(arms, jobs, strict=True):
        limits, usages, delays = zip(*job.result(), strict=True)
        pooled = np.concatenate(delays)  # A lost packet is infinitely late.
        p99 = np.quantile(pooled, 0.99, method="higher")
        found[name] = Result(np.array(limits), np.mean(usages), p99, np.isinf(pooled).mean())
    show([(name, one, found["default"]) for name, one in found.items()])
    return found


def show(pairs):
    """Each arm, with the default of its own round in brackets."""
    rows = []
    for name, one, ours in pairs:
        shown = (one.limits.mean(), ours.limits.mean()), (one.usage, ours.usage)
        row = [name, *("{:.0f} ({:.0f})".format(*pair) for pair in shown)]
        row += [f"{one.p99:.1f} ({ours.p99:.1f})", f"{one.lost:.2%}", f"{saving(one, ours):.0%}"]
        by_run = 1 - ours.limits / one.limits
        rows.append([*row, f"{by_run.min():.0%} to {by_run.max():.0%}"])
    print_table(["", "limit", "usage", "p99, ms", "lost", "default saves", "by run"], rows)
    sys.stdout.flush()


def saving(one, ours):
    return 1 - ours.limits.mean() / one.limits.mean()


def compare(load, seeds):
    loads = [draw(load, seed) for seed in seeds]
    with testbed() as ggsn:
        model = fit(ggsn, "downlink", 5)
    print("millicores per Mbps {:.2f}, and at no load {:.0f}".format(*model))
    settings = {one: tune(one, loads, model) for one in ("static", "load", "ppo-converged")}
    passed = {family: [] for family in (*settings, "load,fast=1")}
    for step in STEPS:
        names = {family: named(family, *setting) for family, setting in settings.items()}
        found = play_round(["default", *names.values(), "load,fast=1"], loads, model[0])
        for family, rounds in passed.items():
            name = names.get(family, family)
            if met := found[name].p99 <= TARGET_MS:
                rounds.append((name, found[name], found["default"]))
            if family in settings:
                settings[family] *= step ** (-1 if met else 1)
    print("The round in which each baseline met the target and came nearest to the default:")
    show([min(rounds, key=lambda one: saving(*one[1:])) for rounds in passed.values() if rounds])


if __name__ == "__main__":
    load, *numbers = sys.argv[1:]
    first, runs = [*map(int, numbers), *(0, 5)[len(numbers) :]]
    compare(load, range(first, first + runs))
