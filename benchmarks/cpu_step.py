"""A real server whose cost rises fourfold for ten seconds, under `sliceloop cpu run`. Needs root.

Usage: python benchmarks/cpu_step.py [FIRST_SEED [RUNS]]

Three copies run side by side: under the default, under the default with no fast path, and with no
limit. Each gets 100 requests a second. The seed sets where in the controller's second the step is.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from sliceloop.cli.common import print_table
from sliceloop.hosts.cgroup import Cgroup
from sliceloop.hosts.sandbox import private_cgroup

ARMS = {"default": "default", "no fast path": "default,fast=0", "no limit": None}
STEP_S, BURST_S, AFTER_S = 30, 10, 15
#: Reads when to step, and prints the worst latency from then on, in ms. Waking costs 0.07 ms more.
SERVER = f"""
import time
step, due, worst = float(input()), time.monotonic(), 0
while (due := due + 0.01) < step + {BURST_S + AFTER_S}:
    time.sleep(max(due - time.monotonic(), 0))
    end = time.thread_time() + (0.00125 if step <= due < step + {BURST_S} else 0.00026)
    while time.thread_time() < end:
        pass
    worst = max(worst, time.monotonic() - due) if due >= step else 0
print(1000 * worst, flush=True)
input()
"""
CLI = "from sliceloop.cli.main import main; main()"


def start(stack, *arguments, **pipes):
    """Python in a cgroup of the greatest weight, so that the machine's other work matters less."""
    process = subprocess.Popen([sys.executable, "-c", *map(str, arguments)], text=True, **pipes)
    folder = stack.enter_context(private_cgroup(f"sliceloop-step-{process.pid}", process.pid))
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return process, Cgroup(folder)


def run(seed):
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers, loops = {}, {}
        for name, controller in ARMS.items():
            servers[name], _ = start(stack, SERVER, stdin=-1, stdout=-1)
            if controller:
                options = ("--controller", controller, "--low", 20, "--high", 1000, "--control")
                command = ("cpu", "run", "--pid", servers[name].pid, *options, "-o", root / name)
                _, loops[name] = start(stack, CLI, *command, stdout=-3, stderr=-3)
        began = {}
        while len(began) < len(loops):
            time.sleep(0.01)
            logging = (name for name in loops if (root / name / "cpu.csv").exists())
            began = dict.fromkeys(logging, time.monotonic()) | began
        step = time.monotonic() + STEP_S + random.Random(seed).random()
        for server in servers.values():
            print(step, file=server.stdin, flush=True)
        time.sleep(2)
        since, used = time.monotonic(), {name: one.counters().used_s for name, one in loops.items()}
        worst = {name: float(server.stdout.readline()) for name, server in servers.items()}
        for name in ARMS:
            row = [str(seed), name, f"{worst[name]:.0f}"]
            if name in loops:
                own = (loops[name].counters().used_s - used[name]) / (time.monotonic() - since)
                row += [*limits(root / name / "cpu.csv", step - began[name]), f"{1000 * own:.1f}"]
            yield [*row, *[""] * (8 - len(row)), f"{os.getloadavg()[0]:.1f}"]


def limits(log, step):
    """Usage and limit before the step and in it, and when the limit is back within twice usage."""
    keys = ("time_s", "usage_millicores", "limit_millicores")
    rows = [[float(row[key]) for key in keys] for row in csv.DictReader(log.open())]

    def means(first, last):
        inside = [row for row in rows if first <= row[0] <= last]
        return [sum(row[column] for row in inside) / len(inside) for column in (1, 2)]

    end = step + BURST_S
    need, _ = means(end + 2, end + AFTER_S)
    above = [at for at, _, limit in rows if at <= end + AFTER_S and limit > 2 * need]
    back = f"{above[-1] - end:.1f}" if above[-1] < end + AFTER_S - 1 else f"over {AFTER_S - 1}"
    spans = (step - 5, step), (step + 2, end), (end + 10, end + AFTER_S)
    return [*("{:.0f} / {:.0f}".format(*means(*span)) for span in spans), back]


if __name__ == "__main__":
    first, runs = [*map(int, sys.argv[1:]), *(0, 5)[len(sys.argv) - 1 :]]
    titles = ["seed", "", "worst ms", "usage / limit before", "in the step", "10 s after"]
    titles += ["back in s", "own millicores", "load"]
    print_table(titles, [row for seed in range(first, first + runs) for row in run(seed)])
