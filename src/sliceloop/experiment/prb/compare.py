"""``prb compare``: a comparison on the user tuples of TRACTOR+, with that paper's tables."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from sliceloop.core.arrays import Floats
from sliceloop.core.config import Config
from sliceloop.core.slices import PAPER_TUPLES, SLICES, UserTuple
from sliceloop.experiment.compare import Results, choose_baseline, conduct, start_run
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.prb.trials import Trial, Tuples, TwinTestbed
from sliceloop.experiment.scenario.build import derive_seed
from sliceloop.experiment.scenario.outcome import SimulatedCell
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.stats import Estimate, estimate
from sliceloop.experiment.trials import Trials
from sliceloop.prb.splits import best_split, covering_splits
from sliceloop.system.plugins import Spec, describe
from sliceloop.system.signals import Progress

BEST_FIXED = "best-fixed"
_SEARCH_TRIALS = 8
_FIRST_ESTIMATE = 3  # trials that the stopping rule needs to judge an interval


class Comparison(Config):
    """What to compare.

    Attributes:
        policies: What ``load_policy`` takes, ``best-fixed`` or ``clairvoyant``.
        baseline: What differences are taken from: by default the expert, else the first policy.
        trials: For each tuple and policy.
        precision: The paper's rule: add trials to a tuple while any policy's 95% interval is
            wider than this share of its mean, up to ``most_trials``. They sharpen that tuple's
            figures, and are left out of the overall ones, in which tuples weigh the same.
        testbed: It may be given as a scenario.
    """

    policies: tuple[Spec, ...] = Field(
        default=("default", "expert", "random", "none"), min_length=1
    )
    baseline: str | None = None
    tuples: Tuples = PAPER_TUPLES
    trials: int = Field(default=20, ge=1)
    seed: int = Field(default=0, ge=0)
    precision: float | None = Field(default=None, gt=0)
    most_trials: int = Field(default=200, ge=1)
    testbed: TwinTestbed = Field(default_factory=lambda: TwinTestbed.model_validate({}))


def compare(
    comparison: Comparison,
    executor: Executor | None = None,
    progress: Progress | None = None,
    out: Path | str | None = None,
    force: bool = False,
) -> Results:
    """Run every policy on the same trials: in this process, unless ``executor`` is given."""
    policies = {describe(policy): policy for policy in comparison.policies}
    baseline = choose_baseline(comparison.baseline, list(policies), "expert")
    tuples = {tuple_name(users): users for users in comparison.tuples}
    stand_ins = {name: "expert" if name == BEST_FIXED else one for name, one in policies.items()}
    arms = {
        arm: {name: _scenario(comparison, users, policy) for name, users in tuples.items()}
        for arm, policy in stand_ins.items()
    }
    plan = Trials(arms)
    plan.check(max(comparison.trials, comparison.most_trials if comparison.precision else 0))

    def work(pool: Executor) -> None:
        for name, scenario in arms.get(BEST_FIXED, {}).items():
            searched = range(min(comparison.trials, _SEARCH_TRIALS))
            sizes = pool.map(
                _scores_by_size, [plan.scenario(BEST_FIXED, name, n) for n in searched]
            )
            split = tuple_name(best_split(np.sum(sizes, axis=0)))
            arms[BEST_FIXED][name] = scenario.changed(policy=split)
        plan.extend(dict.fromkeys(tuples, comparison.trials), pool, progress)
        while wanted := _too_wide(comparison, plan.table):
            plan.extend(wanted, pool, progress, pooled=False)

    config = comparison.model_dump(mode="json")
    folder = start_run(out, "prb compare", config, plan, force) if out else None
    summarise = partial(_summary, comparison, plan, baseline)
    results = conduct(plan, work, summarise, folder, executor or Executor(workers=1))
    users = pl.col("scenario").str.split(",").cast(pl.List(pl.Int64)).list
    counts = {name: users.get(index) for index, name in enumerate(SLICES)}
    return replace(results, trials=results.trials.with_columns(**counts))


def tuple_name(users: Iterable[int]) -> str:
    return ",".join(map(str, users))


def _scenario(comparison: Comparison, users: UserTuple, policy: Spec) -> Scenario:
    return comparison.testbed.scenario_of(
        Trial(users, derive_seed(comparison.seed, *users), policy)
    )


def _scores_by_size(scenario: Scenario) -> Floats:
    """A slice's score depends on its own size, so trying each size once stands for every split."""
    rbgs = scenario.shape().rbgs
    sums, counts = np.zeros((2, len(SLICES), rbgs + 1))
    for split in covering_splits(rbgs):
        tally = SimulatedCell(scenario.changed(policy=tuple_name(split))).run().tally
        sums[range(len(SLICES)), split] += tally.score_sums
        counts[range(len(SLICES)), split] += 1
    return np.asarray(sums / np.maximum(counts, 1))


def _scores(trials: pl.DataFrame) -> dict[str, dict[str, Floats]]:
    """By tuple and policy."""
    scores: dict[str, dict[str, Floats]] = {}
    for (name, arm), rows in trials.group_by("scenario", "policy", maintain_order=True):
        scores.setdefault(str(name), {})[str(arm)] = rows["score"].to_numpy()
    return scores


def _too_wide(comparison: Comparison, trials: pl.DataFrame) -> dict[str, int]:
    """The trials that each tuple needs, where that is more than it has."""
    wanted: dict[str, int] = {}
    for name, by_policy in _scores(trials).items() if comparison.precision else ():
        for found in map(estimate, by_policy.values()):
            needed = min(_needed(found, comparison.precision or 0), comparison.most_trials)
            if needed > found.trials:
                wanted[name] = max(needed, wanted.get(name, 0))
    return wanted


def _needed(found: Estimate, precision: float) -> int:
    """An interval narrows with the root of the trials. A few overstate it, so go in steps."""
    if found.trials < _FIRST_ESTIMATE or not found.mean > 0:
        return _FIRST_ESTIMATE
    return math.ceil(found.trials * min((2 * found.ci95 / (precision * found.mean)) ** 2, 2))


def _summary(comparison: Comparison, plan: Trials, baseline: str) -> dict[str, Any]:
    summary: dict[str, Any] = {"trials": comparison.trials, "seed": comparison.seed}
    summary |= {"seconds": comparison.testbed.scenario.seconds, **plan.summary(baseline)}
    scores = _scores(plan.table)
    for arm, figures in summary["policies"].items():
        balanced = estimate(
            np.concatenate([one[arm][: comparison.trials] for one in scores.values()])
        )
        within = estimate([estimate(one[arm]).cv for one in scores.values()])
        figures |= {"ci95": balanced.ci95, "cv": balanced.cv, "cv_within_tuples": within.mean}
    summary["tuples"] = {}
    for name, by_policy in scores.items():
        entry = summary["tuples"][name] = _figures(np.concatenate(list(by_policy.values())))
        entry["policies"] = {}
        for arm, values in by_policy.items():
            gain = estimate(values - by_policy[baseline])
            gains = {"difference": gain.mean, "difference_ci95": gain.ci95}
            entry["policies"][arm] = _figures(values) | gains
        if BEST_FIXED in plan.arms:
            entry["best_fixed_split"] = plan.arms[BEST_FIXED][name].controllers.policy
    return summary


def _figures(scores: Floats) -> dict[str, Any]:
    found = estimate(scores)
    return {"score": found.mean, "ci95": found.ci95, "cv": found.cv, "trials": found.trials}
