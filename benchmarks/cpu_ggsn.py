"""The twin's user plane against a real osmo-ggsn, and controllers on the real one. Needs root.

Usage: python benchmarks/cpu_ggsn.py twin | tcp | drift | bursts [FIRST_SEED [RUNS]]

`twin` fits the twin's CPU cost with no limit, and then predicts delay and loss under quotas.
`tcp` does so for one Cubic download with a round trip of 20 ms.
`drift` and `bursts` are loads. Each controller gets a GGSN of its own, and all run at once. Each
baseline is first tuned on the twin, to the very loads that it will meet, for the least mean limit
at which 99% of packets come within 10 ms. The real cost drifts from the fitted one, so that is only
the first round: in the next, a baseline that missed gets more CPU and one that did not gets less.
"""

import fcntl
import os
import select
import socket
import struct
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

import sliceloop as sl
from sliceloop.cli.common import print_table
from sliceloop.core.userplane import CpuSpec
from sliceloop.cpu.load import load_cpu_controller
from sliceloop.experiment.cpu.testbed import Testbed, drive, sped_up
from sliceloop.hosts.cgroup import Cgroup
from sliceloop.hosts.ggsn import USER_PORT, running_ggsn
from sliceloop.hosts.sandbox import private_cgroup, private_network
from sliceloop.hosts.video import PACKET_BYTES, delay_figures, play
from sliceloop.system.programs import run_program
from sliceloop.system.signals import Stop
from sliceloop.twin import state
from sliceloop.twin.forwarding import UserPlanes
from sliceloop.twin.settings import LikeCells
from sliceloop.twin.workload import draw_load

#: A TUN device queues 500 packets. Linux's default socket buffer takes 92 of this size.
BUFFERS = {"downlink": 500, "uplink": 92}
LEAD_S, SECONDS, TARGET_MS, ROUNDS = 3, 43, 10, 3
RANGE = {"low": 10, "high": 1000, "delay": 0}


@contextmanager
def testbed():
    """The sender gets the greatest CPU weight too, so that other work disturbs it less."""
    with private_cgroup(f"sliceloop-sender-{os.getpid()}", os.getpid()), running_ggsn() as ggsn:
        yield ggsn


def offer(ggsn, link, mbps, limit, seconds):
    """Usage and packets' delays at a constant rate and limit."""
    group, stream = Cgroup(ggsn.host.cgroup), getattr(ggsn, link)
    group.write(limit)
    before = group.counters().used_s
    list(play([stream], [mbps] * seconds, Stop()))
    usage = 1000 * (group.counters().used_s - before) / seconds
    group.write(1000)
    time.sleep(0.1)
    return usage, stream.take_delays()


def fit(ggsn, link, repeats):
    """Millicores per Mbps, and at no load."""
    rates = [40, 200] * repeats
    cost, overhead = np.polyfit(rates, [offer(ggsn, link, r, 1000, 1)[0] for r in rates], 1)
    return float(cost), max(float(overhead), 0)


def simulate(rates, name, cost, overhead, link="downlink", noise=0.0, lump=1, seed=0):
    """Each second's limit and packets' delays on the twin. One packet may stand for ``lump``."""
    spec, size = CpuSpec(cost=cost, **RANGE), lump * PACKET_BYTES
    buffer_mb = BUFFERS[link] * PACKET_BYTES / 1e6
    alone = LikeCells(like_cells=1, buffer_mb=buffer_mb, overhead=overhead, cost_noise=noise)
    planes, controller = UserPlanes(alone, spec, 1, seed), load_cpu_controller(name, spec, seed)
    bearers = state.Bearers(*(np.zeros(1, state.record(state.LINK)),) * 8)
    bearers = bearers._replace(ues=np.zeros(1, state.record(state.BEARER)))
    bearers.link["per_ms"] = 1
    limits, delays = [], []
    for second, mbps in enumerate(rates):
        count = round(mbps * 1e6 / 8 / size)
        arrivals = np.zeros((count + 1, state.TAG + 1), np.int32)
        arrivals[:, state.SIZE], arrivals[-1, state.TICK] = size, state.NEVER
        sent = 1000 * second + np.arange(count) * 500 // count * 2  # The sender wakes every 2 ms.
        arrivals[:-1, state.TICK] = arrivals[:-1, state.BORN] = sent
        bearers.link["next_forwarded"] = 0
        out = planes.forward(bearers, arrivals, 1000 * second, 1000 * second + 1000)
        out = out[: np.argmax(out[:, state.TICK] == state.NEVER)]
        waits = out[:, state.TICK] - out[:, state.BORN]
        delays.append(np.where(out[:, state.SIZE] > 0, waits, np.inf))
        (seen,) = planes.observe(second + 1)
        planes.apply([controller.decide(seen, seen.time)])
        limits.append(seen.limit)
    return limits, delays


def calibrate(seeds):
    """Quotas are shares of the fitted need. Delays under the twin's step of 1 ms count as 1."""
    found = {}
    with testbed() as ggsn:
        for _ in seeds:
            for link in BUFFERS:
                cost, overhead = fit(ggsn, link, 2)
                for mbps, share in ((m, s) for m in (70, 150) for s in (1.5, 0.75, 0.4)):
                    limit = share * (overhead + cost * mbps)
                    usage, real = offer(ggsn, link, mbps, limit, 3)
                    own = usage / mbps / np.isfinite(real).mean()
                    static, rates = f"static,millicores={limit}", [1e-1] + [mbps] * 3
                    twins = [
                        np.concatenate(simulate(rates, static, *model, link)[1][1:])
                        for model in ((cost, overhead), (own, 0))
                    ]
                    figures = [_figures(one) for one in (real, *twins)]
                    found.setdefault((link, mbps, share), []).append(figures)
    show(["link", "Mbps", "quota", "mean delay, ms", "p99, ms", "loss, %"], found)


def _figures(delays):
    p99, lost = delay_figures(delays).values()
    return max(delays[delays < np.inf].mean(), 1), max(p99, 1), 100 * lost


def download(limit, seconds, most_mbps=1000):
    """Usage, Mbps, packets' delays and the share lost. A relay here is the radio and the UE."""
    with testbed() as ggsn, private_network(), Path("/dev/net/tun").open("r+b", 0) as tun:
        fcntl.ioctl(tun, 0x400454CA, struct.pack("16sH", b"ue", 0x1001))  # TUNSETIFF, bare IP
        run_program("ip", "address", "add", f"{ggsn.ue}/24", "dev", "ue")
        run_program("ip", "link", "set", "ue", "up")
        ggsn.radio.setsockopt(socket.SOL_SOCKET, 27, 0)  # SO_DETACH_FILTER
        ggsn.radio.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        ggsn.server.setsockopt(socket.SOL_SOCKET, 47, most_mbps * 125_000)  # SO_MAX_PACING_RATE
        ggsn.server.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
        (group := Cgroup(ggsn.host.cgroup)).write(limit)
        client, sender, acks, delays = socket.socket(), None, deque(), []
        client.setblocking(False)
        client.connect_ex(ggsn.server.getsockname())
        end, before, data = time.monotonic() + seconds, group.counters().used_s, bytes(1 << 20)
        while (now := time.monotonic()) < end:
            watched = [tun, ggsn.radio, ggsn.server, client]
            ready, free, _ = select.select(watched, [sender] if sender else [], [], 0.001)
            if ggsn.server in ready:
                (sender := ggsn.server.accept()[0]).setblocking(False)
            if free:
                sender.send(data)
            if client in ready:
                client.recv(1 << 20)
            if tun in ready and (packet := tun.read(2048))[0] == 0x45:
                acks.append((now + 0.02, struct.pack("!BBH", 0x30, 255, len(packet)), packet))
            while acks and acks[0][0] <= now:
                _, header, packet = acks.popleft()
                ggsn.radio.sendto(header + ggsn.teid + packet, ("127.0.0.7", USER_PORT))
            with suppress(BlockingIOError):
                for _ in range(16):
                    tun.write(packet := ggsn.radio.recv(2048)[12:])
                    if len(packet) == 1500:  # TCP's timestamp is the sender's clock, in ms.
                        delays.append(1000 * time.monotonic() - int.from_bytes(packet[44:48]))
        usage = 1000 * (group.counters().used_s - before) / seconds
        devices = Path(f"/proc/{ggsn.host.tun_pid}/net/dev").read_text()
        sent, _, dropped = map(int, devices.partition("tun0:")[2].split()[9:12])
        client.close(), sender.close()
    mbps = len(delays) * 0.012 / seconds
    return usage, mbps, np.array(delays) - min(delays), dropped / (sent + dropped)


def calibrate_tcp(seeds, seconds=10):
    """The twin's cell is so wide that the user plane is its bottleneck too."""
    found = {}
    for seed, limit in ((seed, limit) for seed in seeds for limit in (25, 50)):
        usage, mbps, *_ = download(1000, 3, 40)
        used, real, delays, lost = download(limit, seconds)
        figures = [[real, *np.quantile(delays, [0.5, 0.99]), 100 * lost]]
        ue = {"slice": "all", "channel": "cqi15", "traffic": [{"play": "tcp"}], "join_s": 2}
        for cost in (usage / mbps, used / real):
            plane = {"plant": "twin", "like_cells": 1, "buffer_mb": 0.75, "cost_noise": 0}
            scenario = sl.Scenario(
                seconds=seconds + 2,
                seed=seed,
                slices={"all": {}},
                cells=[{"radio": "nr30", "prbs": 273, "tdd": "fdd", "layers": 4, "ues": [ue]}],
                user_plane=plane | {"limits": RANGE | {"cost": cost}},
                controllers={"policy": "none", "cpu": f"static,millicores={limit}"},
            )
            twin = sl.run(scenario).summary["slices"]["all"]
            mbps_joined = twin["downlink_mbps"] * (seconds + 2) / seconds
            figures.append([mbps_joined, twin["p50_ms"], twin["p99_ms"], 100 * twin["drop_share"]])
        found.setdefault((limit,), []).append(figures)
    show(["quota", "Mbps", "p50, ms", "p99, ms", "loss, %"], found)


def show(titles, found):
    rows = [
        [*map(str, point), *("{:.1f} / {:.1f} / {:.1f}".format(*c) for c in np.mean(runs, 0).T)]
        for point, runs in found.items()
    ]
    print("real / twin / twin, given that run's own mean cost")
    print_table(titles, rows)
    print(f"load average: {os.getloadavg()[1]:.1f}")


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
    for gain in [0] if family == "static" else (0.25, 0.5, 0.75, 1, 1.25, 1.5):
        low, high = -32, 224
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
            time.sleep(max(start + seed * (SECONDS + 1) - time.monotonic(), 0))
            seen, spec, log = [], CpuSpec(cost=cost, **RANGE), Path(folder, "log")
            drive(ggsn, rates, name, seed, spec, log, Stop(), lambda o, _, s=seen: s.append(o))
            delays = ggsn.downlink.take_delays()
            delays = delays[round(len(delays) * rates[:LEAD_S].sum() / rates.sum()) :]
            means = np.mean([(one.limit, one.usage) for one in seen[LEAD_S:]], axis=0)
            runs.append((*means, delays))
    return runs


def play_round(arms, loads, cost):
    """Print the arms' results, and return their 99th percentiles."""
    with ProcessPoolExecutor(len(arms)) as pool:
        start = time.monotonic() + 3
        jobs = [pool.submit(play_arm, name, loads, cost, start) for name in arms]
    rows, p99, ours = [], {}, np.array([limit for limit, *_ in jobs[0].result()])
    for name, job in zip(arms, jobs, strict=True):
        limits, usages, delays = zip(*job.result(), strict=True)
        pooled, saved = np.concatenate(delays), 1 - ours / limits
        p99[name] = np.quantile(pooled, 0.99, method="higher")  # A lost packet is infinitely late.
        rows.append([name, f"{np.mean(limits):.0f}", f"{np.mean(usages):.0f}", f"{p99[name]:.1f}"])
        rows[-1] += [f"{np.isinf(pooled).mean():.2%}", f"{1 - ours.mean() / np.mean(limits):.0%}"]
        rows[-1] += [f"{saved.min():.0%} to {saved.max():.0%}"]
    print_table(["", "limit", "usage", "p99, ms", "lost", "default saves", "by run"], rows)
    print(f"load average: {os.getloadavg()[1]:.1f}", flush=True)
    return p99


def compare(load, seeds):
    loads = [draw(load, seed) for seed in seeds]
    with testbed() as ggsn:
        model = fit(ggsn, "downlink", 5)
    print("millicores per Mbps {:.2f}, and at no load {:.0f}".format(*model))
    settings = {one: tune(one, loads, model) for one in ("static", "load", "ppo-converged")}
    for number in range(ROUNDS):
        names = {family: named(family, *setting) for family, setting in settings.items()}
        extra = [] if number else ["load,fast=1"]
        p99 = play_round(["default", *names.values(), *extra], loads, model[0])
        for family, name in names.items():
            settings[family] *= (1.1, 1.05)[number > 0] ** (1 if p99[name] > TARGET_MS else -1)


if __name__ == "__main__":
    part, *numbers = sys.argv[1:]
    first, runs = [*map(int, numbers), *(0, 5)[len(numbers) :]]
    seeds = range(first, first + runs)
    {"twin": calibrate, "tcp": calibrate_tcp}.get(part, lambda _: compare(part, seeds))(seeds)
