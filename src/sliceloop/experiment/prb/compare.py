"""Paired comparisons of PRB policies on the twin."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import Field, model_validator

from sliceloop.core.config import Config
from sliceloop.core.slices import PAPER_TUPLES, SLICES, UserTuple
from sliceloop.experiment.executor import Executor, Progress
from sliceloop.experiment.prb.best_fixed import BEST_FIXED, best_fixed_splits
from sliceloop.experiment.prb.export import write_tables
from sliceloop.experiment.prb.trials import (
    Outcome,
    Trial,
    Tuples,
    TwinTestbed,
    run_trial,
    trial_seed,
)
from sliceloop.experiment.stats import Estimate, estimate
from sliceloop.loop.folder import Run
from sliceloop.loop.tally import headline
from sliceloop.twin.delivery import Delivery, SliceService

MAX_TRIALS = 1_000_000

_FIRST_ESTIMATE = 3  # trials that the stopping rule needs to judge an interval
_DELAY_RANKS = (1, *range(5, 100, 5), 96, 97, 98, 99, 99.5, 99.8, 99.9)


class Comparison(Config):
    """What to compare.

    Attributes:
        policies: Names that ``load_policy`` takes, ``best-fixed`` or ``clairvoyant``.
        baseline: What differences are taken from: by default the expert, else the first policy.
        trials: For each tuple and policy.
        precision: The paper's rule: add trials to a tuple while any policy's 95% interval is
            wider than this share of its mean, up to ``most_trials``. They sharpen that tuple's
            figures, and are left out of the overall ones, in which tuples weigh the same.
    """

    policies: tuple[str, ...] = Field(default=("default", "expert", "random"), min_length=1)
    baseline: str | None = None
    tuples: Tuples = PAPER_TUPLES
    trials: int = Field(default=20, ge=1)
    seed: int = Field(default=0, ge=0)
    precision: float | None = Field(default=None, gt=0)
    most_trials: int = Field(default=200, ge=1)
    testbed: TwinTestbed = TwinTestbed()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.baseline not in (None, *self.policies):
            raise ValueError(f"the baseline {self.baseline!r} is not among the policies; add it")
        each = max(self.trials, self.most_trials if self.precision else 0)
        if each * len(self.tuples) * len(self.policies) > MAX_TRIALS:
            raise ValueError(f"a comparison takes at most {MAX_TRIALS:,} trials; ask for fewer")
        return self

    def trial(self, policy: str, users: UserTuple, number: int) -> Trial:
        return Trial(users, trial_seed(self.seed, *users, number), policy)


@dataclass(frozen=True)
class Results:
    """A finished comparison.

    Attributes:
        trials: A row per trial.
        summary: What ``prb compare --json`` prints; ``docs/prb.md`` lists the keys.
    """

    trials: pl.DataFrame
    summary: dict[str, Any]


def compare(
    comparison: Comparison,
    executor: Executor | None = None,
    progress: Progress | None = None,
    out: Path | None = None,
    force: bool = False,
) -> Results:
    """Run every policy on the same trials: in this process, unless ``executor`` is given.

    With ``out``, write the summary and CSV tables to that run folder.
    """
    named = ["expert" if name == BEST_FIXED else name for name in comparison.policies]
    inputs = comparison.testbed.check(named, comparison.tuples)
    config = comparison.model_dump(mode="json")
    folder = Run.create(out, "prb compare", config, inputs, force) if out else None
    run = _Run(comparison, executor or Executor(workers=1), progress)
    wanted = dict.fromkeys(comparison.tuples, comparison.trials)
    while wanted:
        run.extend(wanted)
        wanted = run.too_wide()
    results = run.results()
    if folder:
        folder.write_summary(results.summary)
        write_tables(folder.path, results.trials, results.summary)
    return results


def tuple_name(users: Iterable[int]) -> str:
    return ",".join(map(str, users))


class _Run:
    def __init__(self, comparison: Comparison, pool: Executor, progress: Progress | None) -> None:
        self._plan, self._pool, self._progress = comparison, pool, progress
        self._names = list(dict.fromkeys(comparison.policies))
        self._rows: dict[tuple[str, UserTuple], list[dict[str, Any]]] = {
            (name, users): [] for name in self._names for users in comparison.tuples
        }
        self._totals: dict[str, dict[str, Delivery]] = {name: {} for name in self._names}
        self._fixed: dict[UserTuple, str] = {}
        if BEST_FIXED in self._names:
            best = best_fixed_splits(comparison.testbed, self._trials_of_search(), pool, progress)
            self._fixed = {users: tuple_name(split) for users, split in best.items()}

    def extend(self, wanted: dict[UserTuple, int]) -> None:
        """Bring each tuple's trials up to the wanted number."""
        jobs = [
            (name, users, number)
            for users, count in wanted.items()
            for number in range(len(self._rows[self._names[0], users]), count)
            for name in self._names
        ]
        trials = [
            self._plan.trial(self._fixed[users] if name == BEST_FIXED else name, users, number)
            for name, users, number in jobs
        ]
        outcomes = self._pool.completed(partial(run_trial, self._plan.testbed), trials)
        for done, (index, outcome) in enumerate(outcomes, 1):
            self._add(*jobs[index], outcome)
            if self._progress:
                self._progress(done, len(jobs))
        for rows in self._rows.values():
            rows.sort(key=lambda row: row["trial"])

    def too_wide(self) -> dict[UserTuple, int]:
        """The trials that each tuple needs, where that is more than it has."""
        wanted: dict[UserTuple, int] = {}
        for name, users in self._rows if self._plan.precision else ():
            found = self._score(name, users)
            needed = min(self._needed(found), self._plan.most_trials)
            if needed > found.trials:
                wanted[users] = max(needed, wanted.get(users, 0))
        return wanted

    def results(self) -> Results:
        plan = self._plan
        rows = [row for rows in self._rows.values() for row in rows]
        trials = pl.DataFrame(rows, infer_schema_length=None)
        balanced = trials.filter(pl.col("trial") < plan.trials)
        frames = {name: balanced.filter(pl.col("policy") == name) for name in self._names}
        baseline = plan.baseline or ("expert" if "expert" in frames else self._names[0])
        summary = {
            "trials": plan.trials,
            "seed": plan.seed,
            "baseline": baseline,
            "policies": {name: self._overall(name, frame) for name, frame in frames.items()},
            "differences": {
                name: _differences(frame, frames[baseline])
                for name, frame in frames.items()
                if name != baseline
            },
            "tuples": {tuple_name(users): self._of_tuple(users, baseline) for users in plan.tuples},
        }
        return Results(trials, summary)

    def _trials_of_search(self) -> list[Trial]:
        plan = self._plan
        return [plan.trial("", users, n) for users in plan.tuples for n in range(plan.trials)]

    def _add(self, name: str, users: UserTuple, number: int, outcome: Outcome) -> None:
        place = {"policy": name, **dict(zip(SLICES, users, strict=True)), "trial": number}
        self._rows[name, users].append(place | outcome.figures())
        if number < self._plan.trials:
            totals = self._totals[name]
            for key, delivery in outcome.deliveries.items():
                totals[key] = totals[key] + delivery if key in totals else delivery

    def _scores(self, name: str, users: UserTuple) -> list[float]:
        return [row["score"] for row in self._rows[name, users]]

    def _score(self, name: str, users: UserTuple) -> Estimate:
        return estimate(self._scores(name, users))

    def _needed(self, found: Estimate) -> int:
        """An interval narrows with the root of the trials. A few overstate it, so go in steps."""
        if found.trials < _FIRST_ESTIMATE or not self._plan.precision or not found.mean > 0:
            return _FIRST_ESTIMATE
        excess = 2 * found.ci95 / (self._plan.precision * found.mean)
        return math.ceil(found.trials * min(excess**2, 2))

    def _overall(self, name: str, frame: pl.DataFrame) -> dict[str, Any]:
        found, totals = estimate(frame["score"]), self._totals[name]
        within = estimate([self._score(name, users).cv for users in self._plan.tuples])
        return {
            "score": found.mean,
            "ci95": found.ci95,
            "cv": found.cv,
            "cv_within_tuples": within.mean,
            **headline({k: SliceService(1, v) for k, v in totals.items()}),
            "embb_bytes": totals["embb"].delivered_bytes / len(frame),
            "delay_ms": {
                key: {f"{rank:g}": delivery.delay_ms(rank) for rank in _DELAY_RANKS}
                for key, delivery in totals.items()
            },
        }

    def _of_tuple(self, users: UserTuple, baseline: str) -> dict[str, Any]:
        policies, reference = {}, self._scores(baseline, users)
        for name in self._names:
            scores = self._scores(name, users)
            gain = estimate([a - b for a, b in zip(scores, reference, strict=True)])
            gains = {"difference": gain.mean, "difference_ci95": gain.ci95}
            policies[name] = _figures(estimate(scores)) | gains
        pooled = estimate([score for name in self._names for score in self._scores(name, users)])
        fixed = {"best_fixed_split": self._fixed[users]} if self._fixed else {}
        return {**_figures(pooled), "policies": policies, **fixed}


def _figures(found: Estimate) -> dict[str, Any]:
    return {"score": found.mean, "ci95": found.ci95, "cv": found.cv, "trials": found.trials}


def _differences(ours: pl.DataFrame, theirs: pl.DataFrame) -> dict[str, dict[str, float]]:
    def gap(column: str) -> pl.Series:
        return ours[column] - theirs[column]

    found = {
        "score": estimate(gap("score")),
        "urllc_late_share": _share(gap("urllc_late"), ours["urllc_offered"]),
        "embb_bytes": estimate(gap("embb_bytes")),
        "mmtc_drop_share": _share(gap("mmtc_dropped"), ours["mmtc_offered"]),
    }
    return {key: {"mean": value.mean, "ci95": value.ci95} for key, value in found.items()}


def _share(parts: pl.Series, wholes: pl.Series) -> Estimate:
    """A ratio of sums, with the interval of its first-order expansion."""
    part, whole = parts.to_numpy(), wholes.to_numpy()
    if not whole.any():
        return estimate([math.nan])
    ratio = part.sum() / whole.sum()
    return estimate(ratio + (part - ratio * whole) / whole.mean())
