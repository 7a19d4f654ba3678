"""Train-test-improve (TRACTOR+ sections 3.5 and 5.2), on the twin or on a real cell."""

import json
import logging
import math
import shutil
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import Field

from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.slices import PAPER_TUPLES, UserTuple
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.prb.compare import Comparison, compare
from sliceloop.experiment.prb.journal import Record, record_trial
from sliceloop.experiment.prb.methods import METHODS, MethodName, lowest_error
from sliceloop.experiment.prb.train import VALIDATION_EVERY
from sliceloop.experiment.prb.trials import ALL_TUPLES, Trial, TrialRunner, Tuples, TwinTestbed
from sliceloop.experiment.repeat import stored_config
from sliceloop.experiment.scenario.build import derive_seed
from sliceloop.experiment.scenario.outcome import check_simulated
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.stats import estimate
from sliceloop.files.output import replacing, write_json
from sliceloop.loop.folder import Run
from sliceloop.system.plugins import files_of
from sliceloop.system.signals import Progress

_log = logging.getLogger(__name__)

POLICY = "policy.npz"

_EXPERT, _EXPLORING = "expert", "exploring"
_SELECTION = "selection.json"
_SHARES = {
    "urllc_late_share": ("urllc_late", "urllc_offered"),
    "mmtc_drop_share": ("mmtc_dropped", "mmtc_offered"),
}


class Rounds(Config):
    """The plan. The defaults make 4,014 trials, as the paper made 4,000.

    Each round runs its policies and the expert on the same trials of the common tuples. The
    expert's trials are a yardstick, and are never trained on.

    Attributes:
        method: ``paper`` trains a DQN and a Q-table, and ``default`` refits the default policy.
        start: The first round's policy, if not the method's own.
        rounds: The first only runs ``start``.
        tuples: The common tuples: counts of mMTC, URLLC and eMBB UEs. By default, the paper's nine.
        trials: In each round, for each common tuple and policy.
        exploring: Further trials before each training, on new tuples, under the selected policy.
        explore: The chance that a decision in one of those is random.
        select: By validation error, or by simulated trials.
        rollouts: How many such trials, for each common tuple.
        test_all: Test every candidate, as the paper does for its Figure 8, or only the selected.
        seed: Fixes every trial and all training.
    """

    method: MethodName = "paper"
    start: str | None = None
    rounds: int = Field(default=4, ge=1, le=100)
    tuples: Tuples = PAPER_TUPLES
    trials: int = Field(default=36, ge=1, le=1000)
    exploring: int = Field(default=150, ge=0, le=10_000)
    explore: float = Field(default=0.5, ge=0, le=1)
    select: Literal["error", "rollouts"] = "error"
    rollouts: int = Field(default=5, ge=1, le=1000)
    test_all: bool = True
    seed: int = Field(default=0, ge=0)


def improve(
    plan: Rounds,
    testbed: TrialRunner | Scenario,
    out: Path | str,
    executor: Executor | None = None,
    progress: Progress | None = None,
    force: bool = False,
    twin: TwinTestbed | None = None,
) -> dict[str, Any]:
    """Run or resume the rounds, and leave the last selected policy in ``out`` as ``policy.npz``.

    Args:
        testbed: Where trials run. A scenario's run on the twin.
        twin: Where rollouts run, if the testbed is no twin itself.
    """
    out = Path(out)
    testbed = TwinTestbed(scenario=testbed) if isinstance(testbed, Scenario) else testbed
    twin = twin or (testbed if isinstance(testbed, TwinTestbed) else TwinTestbed.model_validate({}))
    m, u, e = (int(bool(plan.exploring) or any(n)) for n in zip(*plan.tuples, strict=True))
    first = twin.scenario_of(Trial((m, u, e), 0, plan.start or METHODS[plan.method].start))
    check_simulated(first)
    inputs = [*first.inputs(), *files_of(testbed)]
    parts = {"plan": plan, "testbed": testbed.config}
    config = {key: part.model_dump(mode="json") for key, part in parts.items()}
    with Run.resume(
        out, "prb improve", config, inputs, force, growing=["rounds"], migrate=stored_config
    ) as folder:
        run = _Training(
            plan, testbed, twin, out.resolve(), executor or Executor(workers=1), progress
        )
        for number in range(1, plan.rounds + 1):
            run.play(number)
            if len(folder.summary.get("rounds", ())) <= number:
                folder.write_summary(run.summary())
                run.publish()
    return run.summary()


@dataclass
class _Training:
    plan: Rounds
    testbed: TrialRunner
    twin: TwinTestbed
    out: Path
    pool: Executor
    progress: Progress | None
    rounds: list[dict[str, Any]] = field(default_factory=list)
    data: list[tuple[int, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.method = METHODS[self.plan.method]
        self.current = self.plan.start or self.method.start

    def play(self, number: int) -> None:
        place = self.out / f"round-{number}"
        selection: dict[str, Any]
        if number == 1:
            first = "start" if self.plan.start else self.method.start
            selection, policies = {"selected": first, "errors": {}}, {first: self.current}
        else:
            selection = self._select(place, number)
            names = selection["errors"] if self.plan.test_all else [selection["selected"]]
            policies = {name: str(place / f"{name}.npz") for name in names}
        self.current = policies[selection["selected"]]
        trials = self._trials(number, policies | {_EXPERT: _EXPERT})
        records = self._run(place / "trials", trials)
        figures: dict[str, list[Any]] = {}
        for key, record in records.items():
            figures.setdefault(key[0], []).append(record.figures)
            if key[0] != _EXPERT and len(record.data):
                self.data.append((trials[key].seed, record.data))
        frames = {name: pl.DataFrame(figures[name]) for name in (*policies, _EXPERT)}
        found = {name: _figures(frame, frames[_EXPERT]) for name, frame in frames.items()}
        self.rounds.append({"round": number, **selection, "trials": len(trials), "policies": found})
        name = selection["selected"]
        scores = found[name]["score"], found[_EXPERT]["score"]
        _log.info("round %d: %s scores %.3f, and the expert %.3f", number, name, *scores)

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.plan.method,
            "error": self.method.error,
            "simulated": isinstance(self.testbed, TwinTestbed),
            "trials": sum(one["trials"] for one in self.rounds),
            "rounds": self.rounds,
            "policy": self.out / POLICY if len(self.rounds) > 1 else None,
        }

    def publish(self) -> None:
        if len(self.rounds) > 1:
            with replacing(self.out / POLICY) as draft:
                shutil.copyfile(self.current, draft)

    def _trials(self, number: int, policies: dict[str, str]) -> dict[tuple[str, int], Trial]:
        """By policy and index. A pair lies side by side, so a real cell cannot drift between."""
        plan, trials = self.plan, {}
        for index, users in enumerate(plan.tuples * plan.trials):
            for name, policy in policies.items():
                trials[name, index] = Trial(users, derive_seed(plan.seed, number, 0, index), policy)
        for index in range(plan.exploring if number < plan.rounds else 0):
            users = self._exploring_tuple((number - 1) * plan.exploring + index)
            seed = derive_seed(plan.seed, number, 1, index)
            trials[_EXPLORING, index] = Trial(users, seed, self.current, plan.explore)
        return trials

    def _exploring_tuple(self, turn: int) -> UserTuple:
        common = self.plan.tuples
        if self.method.explores_common:
            turn, odd = divmod(turn, 2)
            if odd:
                return common[turn % len(common)]
        most = getattr(self.testbed, "most_users", math.inf)
        new = [users for users in ALL_TUPLES if users not in common and sum(users) <= most]
        choices = new or common
        order = np.random.default_rng(self.plan.seed).permutation(len(choices))
        return choices[int(order[turn % len(choices)])]

    def _run(self, place: Path, trials: dict[tuple[str, int], Trial]) -> dict[Any, Record]:
        paths = {key: place / f"{key[0]}-{key[1]:05}.npz" for key in trials}
        records = {
            key: Record.load(path, self.method) for key, path in paths.items() if path.exists()
        }
        left = [key for key in trials if key not in records]
        pool = self.pool if self.testbed.parallel else Executor(workers=1)
        job = partial(record_trial, self.testbed, self.method)
        for index, record in pool.completed(job, [trials[key] for key in left]):
            record.save(paths[left[index]])
            records[left[index]] = record
            if self.progress:
                self.progress(len(self.rounds) + len(records) / len(trials), self.plan.rounds)
        return {key: records[key] for key in trials}

    def _select(self, place: Path, number: int) -> dict[str, Any]:
        """Train this round's candidates and pick one, unless that was done before a stop."""
        if not (place / _SELECTION).exists():
            # By seed, so that trials with the same traffic fall on one side, in every round.
            validation = [data for seed, data in self.data if seed % VALIDATION_EVERY == 0]
            training = [data for seed, data in self.data if seed % VALIDATION_EVERY]
            if not training:
                raise UserError(f"{self.out}: too few trials have a known split; raise --trials")
            seed = derive_seed(self.plan.seed, number)
            candidates = self.method.train(training, validation, seed, self.current)
            for name, candidate in candidates.items():
                candidate.model.save(place / f"{name}.npz")
            selection: dict[str, Any] = {
                "selected": lowest_error(candidates),
                "errors": {name: candidate.error for name, candidate in candidates.items()},
                "coverage": self.method.coverage(training),
            }
            if self.plan.select == "rollouts":
                merits = self._rollouts({n: str(place / f"{n}.npz") for n in candidates}, seed)
                selection |= {"selected": max(merits, key=merits.__getitem__), "rollouts": merits}
            write_json(place / _SELECTION, selection)
        saved: dict[str, Any] = json.loads((place / _SELECTION).read_text(encoding="utf-8"))
        return saved

    def _rollouts(self, policies: dict[str, str], seed: int) -> dict[str, float]:
        comparison = Comparison(
            policies=tuple(policies.values()),
            tuples=self.plan.tuples,
            trials=self.plan.rollouts,
            seed=seed,
            testbed=self.twin,
        )
        trials, seconds = compare(comparison, self.pool).trials, self.twin.scenario.seconds or 0
        return {
            name: self.method.merit(trials.filter(pl.col("policy") == policy), seconds)
            for name, policy in policies.items()
        }


def _figures(trials: pl.DataFrame, expert: pl.DataFrame) -> dict[str, float]:
    score, gain = estimate(trials["score"]), estimate(trials["score"] - expert["score"])
    found = {"score": score.mean, "ci95": score.ci95, "cv": score.cv}
    found |= {"difference": gain.mean, "difference_ci95": gain.ci95}
    if "embb_bytes" in trials:
        found["embb_bytes"] = estimate(trials["embb_bytes"]).mean
        for key, columns in _SHARES.items():
            part, whole = trials.select(columns).sum().row(0)
            found[key] = part / whole if whole else math.nan
    return found
