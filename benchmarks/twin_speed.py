"""The twin's speed on one core, beside ns-3's LTE model where that is installed.

Usage: python benchmarks/twin_speed.py $DATA/tractor_plus/chunks
Peer: apt install g++ libns3-dev
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from sliceloop.core.cell import Cell
from sliceloop.traffic.library import draw_users, open_library
from sliceloop.traffic.play import Phase
from sliceloop.twin.cell import Twin, TwinConfig, Ue

USERS = (1, 3, 4)
EPISODES = 32
STEPS = 480
PERIOD_S = 0.25


def rate(work, steps):
    """Steps per CPU second, episode set-up included: the median of three, after one to warm up."""
    rates = []
    for _ in range(4):
        began = time.process_time()
        work()
        rates.append(steps / (time.process_time() - began))
    return np.median(rates[1:])


def twin_rate(make_ues, cell, episodes, seconds=STEPS * PERIOD_S):
    def work():
        for seed in range(episodes):
            config = TwinConfig(cell=cell, seed=seed, seconds=seconds)
            for _ in iter(Twin(make_ues(seed), config).observe, None):
                pass

    return rate(work, episodes * seconds / PERIOD_S)


def downloads(count):
    """Three in four UEs download over TCP, and the rest upload, which fills both links."""
    phases = [Phase(play="tcp", direction="downlink" if i % 4 else "uplink") for i in range(count)]
    return lambda seed: [Ue(phase.open(seed), home=i % 3) for i, phase in enumerate(phases)]


def ns3():
    modules = ("core", "network", "internet", "applications", "mobility", "point-to-point", "lte")
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "cell"), Path(__file__).with_name("ns3_cell.cc")
        build = ["g++", "-O2", "-std=c++17", source, "-o", program]
        subprocess.run([*build, *(f"-lns3-{module}" for module in modules)], check=True)
        return float(subprocess.check_output(program))


def main(traces):
    library = open_library(traces)

    def drawn(users):
        return lambda seed: [Ue(one) for one in draw_users(library, users, STEPS * PERIOD_S, seed)]

    narrow, middle, wide = (Cell(radio="nr30", prbs=prbs) for prbs in (51, 133, 273))
    for name, steps in (
        ("LTE, 8 UEs on traces", twin_rate(drawn(USERS), Cell(), EPISODES)),
        ("LTE, 8 UEs of TCP", twin_rate(downloads(8), Cell(), 4)),
        ("NR 51 PRBs, 8 UEs on traces", twin_rate(drawn(USERS), narrow, EPISODES)),
        ("NR 133 PRBs, 40 UEs on traces", twin_rate(drawn((5, 15, 20)), middle, 4)),
        ("NR 273 PRBs, 100 UEs on traces", twin_rate(drawn((12, 38, 50)), wide, 2)),
        ("NR 51 PRBs, 8 UEs of TCP", twin_rate(downloads(8), narrow, 4)),
        ("NR 133 PRBs, 40 UEs of TCP", twin_rate(downloads(40), middle, 1)),
        ("NR 273 PRBs, 100 UEs of TCP", twin_rate(downloads(100), wide, 1)),
    ):
        print(f"{name}: {steps:,.0f} steps/s, {steps * PERIOD_S:,.0f} times real time")
    if Path("/usr/include/ns3").is_dir():
        print(f"ns-3 LTE: {ns3():.1f} times real time")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
