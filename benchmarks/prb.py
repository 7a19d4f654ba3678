"""The PRB policies' quality on recording days that trained nothing, and their speed.

    python benchmarks/prb.py $DATA/tractor_plus/chunks WORK [PART ...]

The parts are the functions in ``PARTS``; by default all run. WORK keeps the rounds.
"""

import shutil
import sys
from pathlib import Path

from sliceloop.cli.common import print_table
from sliceloop.core.cell import Cell
from sliceloop.core.slices import SLICES
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.prb.compare import Comparison, compare
from sliceloop.experiment.prb.improve import Rounds, improve
from sliceloop.experiment.prb.trials import ALL_TUPLES, TwinTestbed
from sliceloop.experiment.scenario.build import library_of
from sliceloop.experiment.scenario.cells import CellPlan
from sliceloop.report.prb_tables import differences, overall

TUNING_DAYS = ("first", "03_03", "05_18")
TEST_DAYS = ("second", "third", "11_18")
PAIR = ("default", "expert")


def show(title, policies, trials, baseline=None, **conditions):
    testbed = TwinTestbed(traces=traces, days=TEST_DAYS, **conditions)
    plan = Comparison(policies=policies, trials=trials, baseline=baseline, seed=1, testbed=testbed)
    summary = compare(plan, pool).summary
    print(f"{title}: {trials} trials of each tuple", flush=True)
    print_table(*overall(summary))
    print_table(*differences(summary))
    within = {name: round(one["cv_within_tuples"], 4) for name, one in summary["policies"].items()}
    print("Mean CV within tuples:", within, flush=True)


def headline():
    show("Default and expert", PAIR, 40)


def baselines():
    others = ("dqn", "tabular", "best-fixed", "proportional", "headroom", "random")
    show("Baselines", (*PAIR, *others), 8, baseline="default")
    show("With foresight", ("default", "clairvoyant"), 3)


def conditions():
    show("Commands one period late", PAIR, 12, command_delay_ms=250)
    show("The default classifier in the loop", PAIR, 12, classifier="default")
    show("Decisions every second", PAIR, 8, cell=Cell(period_ms=1000))
    show("LTE, 25 PRBs", PAIR, 6, cell=Cell(prbs=25))
    show("LTE, 100 PRBs", PAIR, 6, cell=Cell(prbs=100))
    show("NR, 51 PRBs, sharing", PAIR, 6, cell=Cell(prbs=51, radio="nr30", sharing=True))


def goals():
    settings = ("delay_budget_ms=20", "delay_budget_ms=150", "weights=1:3:1", "weights=1:1:3")
    show("Goals", ("default", *(f"default,{one}" for one in settings)), 6)


def all_tuples():
    testbed = TwinTestbed(traces=traces, days=TEST_DAYS)
    plan = Comparison(policies=PAIR, tuples=ALL_TUPLES, trials=3, seed=1, testbed=testbed)
    results = compare(plan, pool)
    print_table(*overall(results.summary))
    print_table(*differences(results.summary))
    for users, found in results.summary["tuples"].items():
        if (ours := found["policies"]["default"])["difference"] < 0:
            print(f"{users} loses: {ours['difference']:+.4f} ± {ours['difference_ci95']:.4f}")
    sums = results.trials.group_by("policy", *SLICES).sum().sort(*SLICES)
    ours, experts = (sums.filter(policy=name) for name in PAIR)
    for column, sign in (("urllc_late", 1), ("embb_bytes", -1), ("mmtc_dropped", 1)):
        worse = sign * ours[column] > sign * experts[column]
        print(f"Worse {column} on {worse.sum()}:", *ours.filter(worse).select(SLICES).rows())


def bursts():
    """URLLC is the augmented-reality capture alone, which is mostly silence and rare bursts."""
    folder = work / "bursts"
    folder.mkdir(parents=True, exist_ok=True)
    others = library_of(CellPlan(traces=traces, days=TEST_DAYS)).files
    capture = next((traces.parents[1] / "tractor" / "raw").glob("urllc_04_16.*"))
    for file in (capture, *(file for file in others if not file.name.startswith("urll"))):
        shutil.copyfile(file, folder / file.name)
    plan = Comparison(policies=PAIR, trials=6, seed=1, testbed=TwinTestbed(traces=folder))
    print_table(*overall(compare(plan, pool).summary))


def rounds(plan=Rounds(trials=6, exploring=30), name="short"):  # noqa: B008
    """Five seeds of the paper's method, and how often the lower Bellman error chose well."""
    testbed, last, choices = TwinTestbed(traces=traces, days=TUNING_DAYS), [], []
    for seed in range(5):
        summary = improve(plan.changed(seed=seed), testbed, work / f"{name}-{seed}", pool)
        last.append(str(summary["policy"]))
        for one in summary["rounds"][1:]:
            scores = {key: one["policies"][key]["score"] for key in one["errors"]}
            choices.append((one["selected"], max(scores.values()) - scores[one["selected"]]))
    print(f"{summary['trials']} trials a seed. Selected, and score lost:", choices)
    print(f"The lower error chose the better policy {sum(not lost for _, lost in choices)} times")
    show("Round 4's policies", ("expert", *last), 6)


def full_rounds():
    rounds(Rounds(), "full")


PARTS = (headline, baselines, conditions, goals, all_tuples, bursts, rounds, full_rounds)

if __name__ == "__main__":
    traces, work = map(Path, sys.argv[1:3])
    by_name = {part.__name__: part for part in PARTS}
    with Executor() as pool:
        for name in sys.argv[3:] or by_name:
            by_name[name]()
