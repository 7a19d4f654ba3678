"""Paired trials: arms × scenarios × seeds, as one table and its statistics."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command, Observation
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.figures import Key, column, flatten
from sliceloop.experiment.scenario.build import derive_seed, single_cells
from sliceloop.experiment.scenario.outcome import Outcome, check_simulated, in_order, simulator
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.stats import contributions, estimate, estimate_pooled
from sliceloop.loop.tally import PAPER_HEADLINE
from sliceloop.loop.verdicts import judged
from sliceloop.system.signals import Progress

MAX_TRIALS = 1_000_000
#: A user's own figure of one period: a number, or one for each slice in order or by name.
Figure = Callable[[Observation], float | Sequence[float] | Mapping[str, float]]
_PERCENTILE = re.compile(r"(\w+_)?p\d+_ms")
_WHOLE = "whole of "
_RESERVED = ("policy", "scenario", "trial", "seed", "member", "slices", "delay_ms", "met", "cause")
_VIOLATED = (None, "violation_share")
_CHUNK_ROWS = 2000
_DELAY_RANKS = (1, *range(5, 100, 5), 96, 97, 98, 99, 99.5, 99.8, 99.9)


class Trials:
    """Runs every arm on the same seeds of each scenario, and keeps a row for each trial.

    Args:
        arms: For each arm, the scenarios by name, each under that arm's controllers.
        figures: Each is averaged over a trial's periods.
        others: For an arm that pools several members, those after its first. Each runs every trial.

    Attributes:
        totals: For each arm, the sum of its trials.
    """

    def __init__(
        self,
        arms: Mapping[str, Mapping[str, Scenario]],
        figures: Mapping[str, Figure] = {},
        others: Mapping[str, Sequence[Mapping[str, Scenario]]] = {},
    ) -> None:
        self.arms, self._figures, self._others = arms, figures, others
        self._done: Counter[str] = Counter()
        self.totals: dict[str, Outcome] = {}
        self._keys: dict[Key, None] = {}
        self._chunks: list[pl.DataFrame] = []
        self._rows: list[dict[str, Any]] = []

    @property
    def members(self) -> dict[str, list[Mapping[str, Scenario]]]:
        """Read from ``arms`` each time, since tuning replaces arms after they were checked."""
        return {arm: [first, *self._others.get(arm, ())] for arm, first in self.arms.items()}

    def check(self, trials: int) -> None:
        """Refuse what would fail, before any work."""
        scenarios = self.scenarios()
        if not (isinstance(trials, Integral) and 1 <= trials * len(scenarios) <= MAX_TRIALS):
            raise UserError(f"trials: give a whole number; at least 1 and at most {MAX_TRIALS:,}")
        if len({one.shape().names for one in scenarios}) > 1:
            raise UserError("the scenarios' slices differ; compare each by itself")
        for one in scenarios:
            check_simulated(one)
        brief = scenarios[0].changed(
            cells=[scenarios[0].cells[0].changed(copies=1)], seconds=scenarios[0].shape().period_s
        )
        self._figures_of(*_run_trial(self._figures, brief))

    def scenarios(self) -> list[Scenario]:
        """Each under each member of each arm."""
        return [one for arm in self.members.values() for member in arm for one in member.values()]

    def scenario(self, arm: str, name: str, trial: int, member: int = 0) -> Scenario:
        """The scenario that one trial ran. The first has the scenario's own seed."""
        base = (self._others[arm][member - 1] if member else self.arms[arm])[name]
        return base.model_copy(update={"seed": derive_seed(base.seed, trial)})

    def extend(
        self,
        wanted: Mapping[str, int],
        pool: Executor,
        progress: Progress | None = None,
        pooled: bool = True,
    ) -> None:
        """Bring each scenario's trials up to the wanted number. An interruption keeps whole pairs.

        Args:
            pooled: Whether these count in the summary, or only get their rows.
        """
        pairs = [
            (name, n) for name, count in wanted.items() for n in range(self._done[name], count)
        ]
        pairs.sort(key=lambda pair: pair[1])
        each = [(arm, n) for arm, members in self.members.items() for n in range(len(members))]
        jobs = [self.scenario(arm, *pair, member) for pair in pairs for arm, member in each]
        finished = pool.completed(partial(_run_trial, self._figures), jobs)
        results = zip(jobs, in_order(finished, len(jobs), progress), strict=True)
        for name, number in pairs:
            group = {one: next(results) for one in each}
            for (arm, member), (job, (outcome, own)) in group.items():
                place = {"policy": arm, "scenario": name, "trial": number, "seed": job.seed}
                place |= {"member": member} if len(each) > len(self.arms) else {}
                self._rows.append(place | self._figures_of(outcome, own) | {_WHOLE: pooled})
                if pooled:
                    total = self.totals.get(arm)
                    self.totals[arm] = outcome if total is None else total + outcome
            self._done[name] += 1
            if len(self._rows) >= _CHUNK_ROWS:
                self._frame()
        next(results, None)  # lets the executor finish

    @property
    def table(self) -> pl.DataFrame:
        """A row for each trial."""
        return self._frame().select(pl.exclude(f"^{_WHOLE}.*$"))

    def summary(self, baseline: str) -> dict[str, Any]:
        """Each arm's figures and their 95% intervals, and its paired differences from ``baseline``.

        Shares and percentiles are over all trials' packets, and other figures are means. The
        interval and the difference of a percentile are those of each trial's own.
        """
        parts = {arm: self._parts(arm) for arm in self.totals}
        tolerance = min(one.tolerance for one in self.arms[baseline].values())
        summary: dict[str, Any] = {"baseline": baseline, "tolerance": tolerance}
        summary |= {name: {} for name in ("policies", "intervals", "differences")}
        for arm, ours in parts.items():
            total, found = self.totals[arm], {key: estimate_pooled(ours[key]) for key in ours}
            means = {key: one.mean for key, one in found.items()}
            means |= {k: v for k, v in flatten(total.summary()) if _PERCENTILE.fullmatch(k[1])}
            figures = judged(_nested(means), tolerance)
            summary["policies"][arm] = figures | {"delay_ms": _delays(total)}
            summary["intervals"][arm] = _nested({key: one.ci95 for key, one in found.items()})
            if arm != baseline:
                theirs = parts[baseline]
                gaps = {
                    key: estimate_pooled(ours[key], theirs[key]) for key in ours if key in theirs
                }
                summary["differences"][arm] = _nested(
                    {key: {"mean": gap.mean, "ci95": gap.ci95} for key, gap in gaps.items()}
                )
        if pools := {arm: len(found) for arm, found in self.members.items() if len(found) > 1}:
            summary["members"] = pools
        violated = [one[_VIOLATED] for one in parts.values() if _VIOLATED in one]
        if len(violated) > 1:
            first, second = sorted(violated, key=lambda one: estimate(one).mean)[:2]
            summary["lead_ci95"] = estimate_pooled(first, second).ci95
        return summary

    def _figures_of(self, outcome: Outcome, own: Mapping[Key, float]) -> dict[str, float]:
        figures = dict(flatten(outcome.summary()))
        figures.pop((None, "periods"), None)
        counts = {
            (name, key): getattr(service.downlink, key)
            for name, service in outcome.service.items()
            for key in ("offered", "late", "dropped")
        }
        for name in (name for _, name in own if not re.fullmatch(r"\w+", name)):
            raise UserError(f"{name!r} cannot name a figure; use letters, digits and _")
        taken = {*map(column, (*figures, *counts)), *_RESERVED}
        # The paper's headline repeats figures of its slices under the same names.
        named = Counter(column(key) for key in figures if key[0] or key[1] not in PAPER_HEADLINE)
        for name in [*(named - Counter(set(named))), *(taken & set(map(column, own)))]:
            raise UserError(f"two figures are called {name}; rename a figure or a slice")
        self._keys |= dict.fromkeys([*figures, *own])
        wholes = {_WHOLE + column(key): whole for key, whole in flatten(outcome.wholes())}
        row = {column(key): float(value) for key, value in (figures | dict(own)).items()}
        return row | {column(key): count for key, count in counts.items()} | wholes

    def _frame(self) -> pl.DataFrame:
        if self._rows:
            self._chunks.append(pl.DataFrame(self._rows, infer_schema_length=None))
            self._rows = []
        return pl.concat(self._chunks or [pl.DataFrame()], how="diagonal_relaxed")

    def _parts(self, arm: str) -> dict[Key, Floats]:
        """By [member, trial]."""
        rows, members = self._frame().filter(_WHOLE, policy=arm), len(self.members[arm])
        return {
            key: contributions(rows[name], rows.get_column(_WHOLE + name, default=None))
            .reshape(-1, members)
            .T
            for key, name in zip(self._keys, map(column, self._keys), strict=True)
            if name in rows and rows[name].null_count() < len(rows)
        }


def _run_trial(
    figures: Mapping[str, Figure], scenario: Scenario
) -> tuple[Outcome, dict[Key, float]]:
    values: dict[Key, list[float]] = defaultdict(list)

    def measure(observation: Observation, _: Command) -> None:
        for name, figure in figures.items():
            for owner, value in _by_slice(name, figure(observation), observation):
                values[owner, name].append(value)

    cells = (simulator(alone) for _, alone in single_cells(scenario))
    outcomes = (cell.run([measure] if figures else ()) for cell in cells)
    total = sum(outcomes, next(outcomes))
    return total, {key: estimate(periods).mean for key, periods in values.items()}


def _by_slice(name: str, value: Any, observation: Observation) -> list[tuple[str | None, float]]:
    try:
        if isinstance(value, Real | np.bool_):
            return [(None, float(value))]
        names = observation.cell.names
        if isinstance(value, Mapping):
            return [(names[names.index(owner)], float(one)) for owner, one in value.items()]
        return list(zip(names, map(float, value), strict=True))
    except (TypeError, ValueError, AttributeError):
        raise UserError(
            f"the figure {name} gave {value!r}; give a number, or one for each slice"
        ) from None


def _nested(entries: Mapping[Key, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {name: value for (owner, name), value in entries.items() if not owner}
    for (owner, name), value in entries.items():
        if owner:
            nested.setdefault("slices", {}).setdefault(owner, {})[name] = value
    return nested


def _delays(total: Outcome) -> dict[str, dict[str, float]]:
    return {
        name: {f"{rank:g}": service.downlink.delay_ms(rank) for rank in _DELAY_RANKS}
        for name, service in total.service.items()
    }
