"""``compare``: policies on the same simulated trials, with paired statistics."""

import glob
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from sliceloop.core.errors import UserError, unknown
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.figures import column, flatten
from sliceloop.experiment.scenario.schema import Controllers, Scenario, as_scenario
from sliceloop.experiment.scenario.simulated import record_simulated
from sliceloop.experiment.scenario.stacks import on_twin
from sliceloop.experiment.static import with_static
from sliceloop.experiment.trials import Figure, Trials
from sliceloop.files.output import replacing
from sliceloop.loop.folder import Run
from sliceloop.prb.load import STANDING
from sliceloop.system.plugins import Spec, describe, files_of, is_plugin, load_function, short_name
from sliceloop.system.signals import Progress

if TYPE_CHECKING:
    from plotly.graph_objects import Figure as PlotlyFigure

_Source = Scenario | Path | str


@dataclass(frozen=True, repr=False)
class Results:
    """A comparison.

    Attributes:
        trials: A row for each trial, with its seed and a column for each figure.
        summary: What ``--json`` prints; ``docs/compare.md`` lists the keys.
    """

    trials: pl.DataFrame
    summary: dict[str, Any]
    _plan: Trials = field(compare=False)

    @property
    def table(self) -> pl.DataFrame:
        """A row for each policy, slice and figure: its ``mean``, and half its 95% interval."""
        means = {arm: dict(flatten(found)) for arm, found in self.summary["policies"].items()}
        return _long(
            (arm, *key, means[arm][key], ci95)
            for arm, found in self.summary["intervals"].items()
            for key, ci95 in flatten(found)
        )

    @property
    def differences(self) -> pl.DataFrame:
        """As ``table``, for each paired difference from the baseline."""
        rows = _long(
            (arm, *key, gap["mean"], gap["ci95"])
            for arm, found in self.summary["differences"].items()
            for key, gap in flatten(found)
        )
        return rows.with_columns(baseline=pl.lit(self.summary["baseline"]))

    def run(
        self,
        policy: object,
        trial: int = 0,
        scenario: str | None = None,
        out: Path | str | None = None,
        member: int = 0,
    ) -> Run:
        """Run one trial again, and record it. ``member`` counts those of a pooled policy from 0."""
        arms = self._plan.arms
        if trial not in self.trials["trial"]:
            raise UserError(f"trial {trial} was not run; give 0 to {self.trials['trial'].max()!r}")
        if str(policy) not in arms:
            raise unknown("policy", str(policy), arms)
        names = arms[str(policy)]
        if scenario not in names and (scenario or len(names) > 1):
            raise unknown("scenario", scenario or "", names)
        if member not in range(count := len(self._plan.members[str(policy)])):
            raise UserError(f"{policy} has no member {member}; give 0 to {count - 1}")
        again = self._plan.scenario(str(policy), scenario or next(iter(names)), trial, member)
        return record_simulated(again, out)

    def plot(self, figure: str | None = None) -> "PlotlyFigure":
        """One column of ``trials`` for every policy, with its paired interval."""
        from sliceloop.report.comparison import figure_chart

        return figure_chart(self.summary, figure).figure

    def report(self, path: Path | str, chart: int | None = None) -> None:
        """Write the comparison as one HTML page or, as ``Run.report`` does, one chart of it."""
        from sliceloop.report.comparison import write_comparison

        write_comparison(Path(path), self.summary, chart)

    def _repr_html_(self) -> str:
        from sliceloop.report.comparison import tables_html

        return tables_html(self.summary)

    def __repr__(self) -> str:
        names = ", ".join(self.summary["policies"])
        return f"Results({len(self.trials)} trials of {names}; baseline {self.summary['baseline']})"


def compare(
    scenario: _Source | Sequence[_Source] | Mapping[str, _Source],
    policies: Mapping[Any, Spec] | Sequence[Spec] | None = None,
    trials: int = 20,
    *,
    seed: int | None = None,
    baseline: object = None,
    figures: Mapping[str, Figure | str] | None = None,
    out: Path | str | None = None,
    force: bool = False,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run policies on the same simulated trials, and take paired differences.

    >>> scenario = Scenario(seconds=5, cells=[{"users": (1, 2, 2)}])
    >>> compare(scenario, {"even": lambda observation, now: (5, 6, 6)}, trials=3)
    Results(6 trials of none, even; baseline none)

    Args:
        scenario: One or several, or their files. A testbed's is run on its twin.
        policies: Each is a policy, or ``Controllers`` to change more. By default, the scenario's
            own beside ``none``, ``configured`` and ``priority``. A lone one meets ``none``.
            On simulated video they are CPU controllers, and a lone one meets ``static``.
            In a dict, a list of policies is pooled as one, and so are the files of ``ppo-*.npz``.
        trials: For each scenario and policy.
        seed: In place of the scenarios' own.
        baseline: What differences are taken from: by default ``none``, or else the first policy.
        figures: Your own, each a function of an observation or its ``module:name``.
        out: A run folder for the report and the tables. If interrupted, it holds the trials so far.
        executor: By default, every local core.
    """
    scenarios = _scenarios(scenario, seed)
    arms = _arms(policies, next(iter(scenarios.values())))
    own = {name: load_function(one) for name, one in (figures or {}).items()}
    pools = {arm: _members(chosen) for arm, chosen in arms.items()}
    members = {
        arm: [
            {
                name: with_static(one.changed(compare={}, **chosen.given()), executor)
                for name, one in scenarios.items()
            }
            for chosen in pool
        ]
        for arm, pool in pools.items()
    }
    firsts = {arm: found[0] for arm, found in members.items()}
    plan = Trials(firsts, own, {arm: found[1:] for arm, found in members.items()})
    config = {
        "scenarios": {name: one.record_of() for name, one in scenarios.items()},
        "policies": {arm: _record_of(pool) for arm, pool in pools.items()},
        "trials": trials,
        "baseline": choose_baseline(baseline, list(arms), "none"),
        "figures": {name: describe(one) for name, one in (figures or {}).items()},
    }
    plan.check(trials)
    inputs = [file for one in (figures or {}).values() for file in files_of(one)]

    def work(pool: Executor) -> None:
        plan.extend(dict.fromkeys(scenarios, trials), pool, progress)

    def summarise() -> dict[str, Any]:
        head = {"trials": trials, "seed": next(iter(scenarios.values())).seed, "figures": list(own)}
        if len(lengths := {one.seconds for one in scenarios.values()}) == 1:
            head["seconds"] = lengths.pop()
        return head | plan.summary(str(config["baseline"]))

    folder = None if out is None else start_run(out, "compare", config, plan, force, inputs)
    return conduct(plan, work, summarise, folder, executor)


def choose_baseline(named: object, arms: Sequence[str], usual: str) -> str:
    if named is not None and str(named) not in arms:
        raise UserError(f"the baseline {named!r} is not among the policies; add it")
    return str(named) if named is not None else usual if usual in arms else arms[0]


def start_run(
    out: Path | str,
    kind: str,
    config: Mapping[str, Any],
    plan: Trials,
    force: bool,
    inputs: Iterable[Path] = (),
) -> Run:
    read = [file for one in plan.scenarios() for file in one.inputs()]
    return Run.create(out, kind, config, dict.fromkeys([*read, *inputs]), force)


def conduct(
    plan: Trials,
    work: Callable[[Executor], None],
    summarise: Callable[[], dict[str, Any]],
    folder: Run | None,
    executor: Executor | None,
) -> Results:
    """Do a comparison's work, and save in ``folder`` whatever part of it gets done."""
    with folder or nullcontext(), nullcontext(executor) if executor else Executor() as pool:
        complete = False
        try:
            work(pool)
            complete = True
        finally:
            if len(table := plan.table):
                results = Results(table, summarise() | {"complete": complete}, plan)
                if folder:
                    _save(results, folder)
    return results


def _save(results: Results, folder: Run) -> None:
    from sliceloop.report.comparison import write_exports

    summary = results.summary
    folder.write_summary(summary)
    policies, delays = [], []
    for arm, found in summary["policies"].items():
        gaps = {
            f"{column(key)}_difference{suffix}": gap[part]
            for key, gap in flatten(summary["differences"].get(arm, {}))
            for part, suffix in (("mean", ""), ("ci95", "_ci95"))
        }
        policies.append({"policy": arm, **_numbers(found), **gaps})
        delays += [
            {"policy": arm, "slice": name, "percentile": float(rank), "delay_ms": delay}
            for name, ranks in found["delay_ms"].items()
            for rank, delay in ranks.items()
        ]
    tuples = [
        {"users": users, "policy": arm, **_numbers(found)}
        for users, entry in summary.get("tuples", {}).items()
        for arm, found in [("all", entry), *entry["policies"].items()]
    ]
    tables: dict[str, Any] = {"trials": results.trials, "policies": policies}
    tables |= {name: rows for name, rows in (("delays", delays), ("tuples", tuples)) if rows}
    for name, rows in tables.items():
        frame = pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)
        # The quote keeps a spreadsheet from reading a user's name as a formula.
        frame = frame.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1"))
        with replacing(folder.file(f"{name}.csv")) as draft:
            frame.write_csv(draft)
    write_exports(folder, summary)


def _numbers(found: Mapping[str, Any]) -> dict[str, float]:
    return {column(key): value for key, value in flatten(found) if isinstance(value, int | float)}


def _long(rows: Iterable[tuple[Any, ...]]) -> pl.DataFrame:
    names = {"policy": str, "slice": str, "figure": str, "mean": float, "ci95": float}
    return pl.DataFrame(list(rows), names, orient="row")


def _scenarios(given: Any, seed: int | None) -> dict[str, Scenario]:
    if isinstance(given, _Source):
        given = [given]
    named = given.items() if isinstance(given, Mapping) else enumerate(given, 1)
    scenarios = {str(name): as_scenario(one) for name, one in named}
    if not scenarios:
        raise UserError("there is no scenario to compare on; give one")
    seeded = {} if seed is None else {"seed": seed}
    return {name: on_twin(one).changed(**seeded) for name, one in scenarios.items()}


def _arms(policies: Any, scenario: Scenario) -> dict[str, Controllers]:
    own, plain = scenario.controllers.policy, "static" if scenario.video else "none"
    if scenario.video:
        policies = policies or scenario.compare or [scenario.controllers.cpu]
    if not policies and scenario.compare:
        policies = {"none": "none", **scenario.compare}
    elif not policies:
        policies = {**{name: name for name in STANDING}, short_name(own).strip("<>"): own}
    if not isinstance(policies, Mapping):
        listed = policies if isinstance(policies, list | tuple) else [policies]
        policies = {}
        for one in listed:
            name = str(one) if isinstance(one, str | Path) else describe(one).strip("<>")
            if policies.setdefault(name, one) != one:
                raise UserError(f"two policies are called {name}; give a dict that names each")
    if len(set(map(str, policies))) < len(policies):
        raise UserError(f"two of the policies {list(policies)} have one name; rename one")
    if len(policies) == 1:
        policies = {plain: plain, **policies}
    return {
        str(name): one if isinstance(one, Controllers) else Controllers(policy=one)
        for name, one in policies.items()
    }


def _members(chosen: Controllers) -> list[Controllers]:
    """Several, where the policy is a list of policies or a pattern of files."""
    policy = chosen.policy
    if not is_plugin(policy) and "*" in policy and not Path(policy).exists():
        policy = sorted(glob.glob(policy))  # noqa: PTH207 (it may be absolute)
        if not policy:
            raise UserError(f"{chosen.policy}: no file matches; check the folder")
    if not isinstance(policy, list | tuple):
        return [chosen]
    return [chosen.changed(policy=one) for one in policy]


def _record_of(members: Sequence[Controllers]) -> dict[str, Any]:
    records = [one.model_dump(exclude_unset=True) for one in members]
    return records[0] | ({"policy": [one["policy"] for one in records]} if records[1:] else {})
