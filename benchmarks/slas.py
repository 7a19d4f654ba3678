"""How well each policy keeps SLAs on the twin, and how long the default takes to decide.

    python benchmarks/slas.py $DATA WORK tuning|test [PART ...]

The parts are the functions in ``PARTS`` and the names of ``sla_scenarios.scenarios``. By default
all run. ± is half a 95% interval of the paired difference from ``configured``.
"""

import os
import sys
import time
from dataclasses import replace

import numpy as np
import polars as pl
from few_minimums import FewMinimums
from sla_scenarios import WIDE, Data, factory, scenario, scenarios, tenants, ues

import sliceloop as sl
from sliceloop.cli.common import print_table
from sliceloop.experiment.plan import headroom
from sliceloop.experiment.scenario.outcome import SimulatedCell
from sliceloop.experiment.static import best_static, outcomes
from sliceloop.experiment.stats import estimate
from sliceloop.prb.load import load_policy

SEED = 1
CONTROLLERS = {"few_minimums": FewMinimums(), "default": "default"}
BASELINES = {name: name for name in ("configured", "none", "priority", "static")}


def show(title, cases, policies, trials, baseline="configured"):
    results = sl.compare(cases, policies, trials, seed=SEED, baseline=baseline, executor=pool)
    slices = cases[0].shape().slices

    def mbps(policy, chosen):
        columns = [f"{one.name}_{link}link_mbps" for one in chosen for link in ("down", "up")]
        rows = results.trials.filter(policy=policy).fill_nan(0)
        return rows.select(pl.sum_horizontal(columns)).to_series().to_numpy()

    def beside_baseline(policy, chosen):
        base, own = mbps(baseline, chosen), mbps(policy, chosen)
        gap = estimate(100 * (own - base) / base.mean())
        return f"{own.mean():.2f} ({gap.mean:+.1f} ± {gap.ci95:.1f}%)"

    rows = []
    for policy, figures in results.summary["policies"].items():
        gap = results.summary["differences"].get(policy, {}).get("violation_share")
        rows.append(
            (
                policy,
                f"{100 * figures['violation_share']:.2f}",
                f"{100 * gap['mean']:+.2f} ± {100 * gap['ci95']:.2f}" if gap else "",
                beside_baseline(policy, slices),
                beside_baseline(policy, [one for one in slices if not one.has_sla]),
            )
        )
    print(f"{title}: {trials * len(cases)} trials")
    print_table(("Policy", "Violated, %", f"Less {baseline}", "Mbit/s", "Best effort"), rows)
    sys.stdout.flush()


def table(name):
    cases = scenarios(data)[name]
    rule = CONTROLLERS if name in ("tenants", "tenants_tcp", "streams") else {"default": "default"}
    show(name, cases, BASELINES | rule, 24 if len(cases) == 1 else 3)


def loads():
    for mbps in (1, 1.5, 3):
        show(f"Tenants of {mbps} Mbit/s", [tenants(data, mbps)], BASELINES | CONTROLLERS, 24)


def headrooms():
    """The guarantee that each of the five tenants can have, with 1% of seconds violated."""
    for name, policy in (BASELINES | CONTROLLERS).items():

        def simulate(one, policy=policy):
            # The sources stay as they are, so that every tenant always has more to send.
            one = one.changed(cells=tenants(data).cells, seed=SEED)
            one = (
                best_static(one, pool, 16, 8) if policy == "static" else one.changed(policy=policy)
            )
            return outcomes([one], 24, pool)[0].summary()

        base = tenants(data, mbps=1)
        print(f"{name}: {headroom(base, simulate, simulate(base))[0]:.2f} Mbit/s", flush=True)


class Misled:
    """Hides a cell's block errors from a policy, which then expects too much of it."""

    def __init__(self, policy):
        self.policy, self.cell = load_policy(policy), None

    def decide(self, observation, now):
        self.cell = self.cell or observation.cell.changed(bler=0)
        return self.policy.decide(replace(observation, cell=self.cell), now)


def conditions():
    base = tenants(data)
    late = base.changed(radio={"command_delay_ms": 250})
    show("Commands one period late", [late], BASELINES | CONTROLLERS, 24)
    slow = base.changed(cells=[base.cells[0].changed(period_ms=1000)])
    show("Reports every second", [slow], BASELINES | CONTROLLERS, 24)
    lossy = tenants(data, 1.6).changed(cells=[base.cells[0].changed(bler=0.2)])
    misled = {name: Misled(policy) for name, policy in CONTROLLERS.items()}
    show("Capacity 20% under the model's, tenants of 1.6 Mbit/s", [lossy], BASELINES | misled, 24)


def speed():
    """CPU time of a decision for 16 slices and 100 UEs, on a cell that cannot keep every SLA."""
    slices = {f"s{n}": {"downlink": {"mbps": 4 + n}, "uplink": {"mbps": 2}} for n in range(16)}
    members = [ues(name, data.driving, "poisson", 4, count=5) for name in slices]
    members += [ues(name, data.driving, "poisson", 2, direction="uplink") for name in slices]
    members.append(ues("s0", data.driving, "poisson", 1, count=4))
    observations, policy, times = [], load_policy("default"), []
    SimulatedCell(scenario(WIDE, slices, members, 30)).run([lambda o, _: observations.append(o)])
    for observation in observations * 10:
        started = time.thread_time()
        policy.decide(observation, observation.time)
        times.append(time.thread_time() - started)
    median, p99 = 1000 * np.percentile(times, (50, 99))
    print(f"{len(observation.ues)} UEs: median {median:.2f} ms, 99th percentile {p99:.2f} ms")


def planning():
    started = time.process_time()
    found = sl.plan(factory(data), executor=sl.Executor(1))
    print(f"{found} of the factory took {time.process_time() - started:.1f} s of CPU on one core")


PARTS = (loads, headrooms, conditions, speed, planning)

if __name__ == "__main__":
    root, work, side, *wanted = sys.argv[1:]
    data = Data.of(root, side, work)
    by_name = {part.__name__: part for part in PARTS}
    with sl.Executor(int(os.environ.get("WORKERS", 0)) or None) as pool:
        for name in wanted or [*scenarios(data), *by_name]:
            by_name[name]() if name in by_name else table(name)
