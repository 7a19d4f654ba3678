"""Compares the CPU controllers on every simulated scenario, and prints Markdown tables.

python benchmarks/cpu_controllers.py [SCENARIO ...]
"""

import sys
from statistics import fmean

from sliceloop.cpu.conformal import Conformal
from sliceloop.experiment.cpu.compare import Comparison, compare
from sliceloop.experiment.cpu.trial import Purpose, draw_trials
from sliceloop.loop.cpu import CpuTally
from sliceloop.loop.cpu_setup import describe_setup
from sliceloop.loop.runner import run_loop
from sliceloop.report.cpu import comparison_table
from sliceloop.twin.userplane import SimulatedUserPlane

TRIALS = 48
MAIN = ("default", "static", "load", "ppo", "ppo-mean", "ppo-converged", "oracle")
SCENARIOS = {
    "drift": ("drift", {"beta": 0.1}, ("all",)),
    "steady": ("steady", {"beta": 0.1}, MAIN),
    "steps": ("drift", {"beta": 0.1, "step": 500}, MAIN),
    "few": ("few", {"beta": 0.1}, ("default", "static", "load", "oracle")),
    "jump": ("jump", {"beta": 0.1}, ("default", "static", "load", "oracle")),
    "strict": ("drift", {"beta": 0.01}, MAIN),
}


def print_comparison(scenario):
    workload, limits, names = SCENARIOS[scenario]
    setup = describe_setup(workload, limits=limits)
    summary = compare(Comparison(controllers=names, setup=setup, trials=TRIALS))
    header, rows = comparison_table(summary["controllers"])
    print(f"\n{scenario}: {workload}, {limits}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|", flush=True)


def print_beta_after_jump():
    setup = describe_setup("jump", limits={"beta": 0.1})
    betas = []
    for trial in draw_trials(setup, Purpose.TEST, 0, TRIALS):
        rows, tally = [], CpuTally(setup.spec)
        plane = SimulatedUserPlane(setup.workload, trial.loads[0], setup.spec)
        run_loop(plane, Conformal(setup.spec), lambda seen, _, rows=rows: rows.append(seen))
        for seen in rows[setup.seconds // 2 :]:
            tally(seen)
        betas.append(tally.result().beta)
    print(f"\nafter the jump: β = {fmean(betas):.3f}, from {min(betas):.3f} to {max(betas):.3f}")


for name in sys.argv[1:] or [*SCENARIOS, "after-jump"]:
    if name == "after-jump":
        print_beta_after_jump()
    else:
        print_comparison(name)
