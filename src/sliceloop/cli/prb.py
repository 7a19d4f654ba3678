"""``sliceloop prb``."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sliceloop.cli.common import print_json, print_table, progress
from sliceloop.cli.compare import Baseline, Exports, print_comparison
from sliceloop.cli.kpi import LogPrbs, Numbering
from sliceloop.cli.options import Force, Json, Out, Seed, given, options_of, out_option
from sliceloop.cli.twin_options import Classifier, Dask, Flags, Workers
from sliceloop.core.errors import UserError

if TYPE_CHECKING:
    from sliceloop.core.slices import UserTuple
    from sliceloop.experiment.prb.live import ScopeTestbed
    from sliceloop.experiment.prb.trials import TwinTestbed


RecordedTrials = Annotated[
    list[Path],
    typer.Argument(help="Run folders, KPI logs, rl_dataset.csv files, or folders of them."),
]
Method = Annotated[
    Literal["paper", "default"],
    typer.Option(help="The paper's DQN and tabular Q-learning, or the default policy's model."),
]

app = typer.Typer()

Live = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Run the trials on the SCOPE cell that this TOML describes."),
]
LiveControl = Annotated[bool, typer.Option("--control", help="Let --live trials steer the cell.")]


@app.command()
@options_of("flags", Flags)
def compare(
    flags: Flags,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Repeat for each: none, configured, priority, default, expert, random, "
            "dqn, tabular, proportional, headroom, "
            "best-fixed, clairvoyant, a split such as 3,5,9, a model file or module:Class.  "
            "[default: default, expert, random, none]",
        ),
    ] = None,
    trials: Annotated[int, typer.Option(help="For each tuple and policy.")] = 20,
    precision: Annotated[
        float | None,
        typer.Option(help="Add trials until each interval is within this share of its mean: 0.1."),
    ] = None,
    most_trials: Annotated[int, typer.Option(help="Where --precision stops, per tuple.")] = 200,
    baseline: Baseline = None,
    classifier: Classifier = None,
    workers: Workers = None,
    dask: Dask = None,
    out: Exports = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Compare policies' score and service on the paper's user tuples.

    Repeat --users for other tuples, or say all for the 285. UEs are placed by their true class
    unless a --classifier is named.
    """
    from sliceloop.experiment.executor import Executor
    from sliceloop.experiment.prb import compare as api

    testbed, tuples = _trials(flags, classifier)
    comparison = api.Comparison(
        baseline=baseline,
        tuples=tuples,
        trials=trials,
        seed=testbed.scenario.seed,
        precision=precision,
        most_trials=most_trials,
        testbed=testbed,
        **given(policies=policy or None),
    )
    with Executor(workers, dask) as pool, progress("Running trials") as update:
        print_comparison(api.compare(comparison, pool, update, out, force).summary, json)


def _trials(flags: Flags, classifier: str | None) -> "tuple[TwinTestbed, tuple[UserTuple, ...]]":
    from sliceloop.core.slices import PAPER_TUPLES, parse_users
    from sliceloop.experiment.prb.trials import ALL_TUPLES, TwinTestbed

    scenario = replace(flags, users=None).build(users="1,1,1", controllers={"classifier": "none"})
    testbed = TwinTestbed(scenario=scenario.changed(**given(classifier=classifier)))
    if flags.users:
        return testbed, ALL_TUPLES if "all" in flags.users else tuple(map(parse_users, flags.users))
    return testbed, (scenario.cells[0].users,) if flags.scenario or flags.ue else PAPER_TUPLES


@app.command()
@options_of("flags", Flags)
def improve(
    flags: Flags,
    out: Out,
    method: Method = "paper",
    start: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The first policy.  [default: random, or default]"),
    ] = None,
    rounds: Annotated[int, typer.Option(help="Raise it to extend a finished run.")] = 4,
    trials: Annotated[int, typer.Option(help="In a round, for each tuple and policy.")] = 36,
    exploring: Annotated[int, typer.Option(help="Further trials a round, on new tuples.")] = 150,
    select: Annotated[
        Literal["error", "rollouts"], typer.Option(help="By validation error, or on the twin.")
    ] = "error",
    test_all: Annotated[
        bool, typer.Option("--test-all/--test-selected", help="Which candidates a round tests.")
    ] = True,
    classifier: Classifier = None,
    plant: Annotated[
        str | None,
        typer.Option(metavar="module:Class", help="Run trials on your testbed, not on the twin."),
    ] = None,
    live: Live = None,
    control: LiveControl = False,
    workers: Workers = None,
    dask: Dask = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run train-test-improve rounds. After a stop, the same command resumes them."""
    from sliceloop.experiment.executor import Executor
    from sliceloop.experiment.prb import improve as api
    from sliceloop.experiment.prb.trials import load_testbed
    from sliceloop.report.prb_rounds import rounds_table
    from sliceloop.report.runs import write_own_report

    simulated, tuples = _trials(flags, classifier)
    plan = api.Rounds(
        method=method,
        start=start,
        rounds=rounds,
        tuples=tuples,
        trials=trials,
        exploring=exploring,
        select=select,
        test_all=test_all,
        seed=simulated.scenario.seed,
    )
    testbed = load_testbed(plant) if plant else simulated
    with (
        _live_testbed(live, control) as real,
        Executor(workers, dask) as pool,
        progress("Running rounds") as update,
    ):
        summary = api.improve(plan, real or testbed, out, pool, update, force, simulated)
    write_own_report(out)
    if json:
        print_json(summary)
        return
    print_table(*rounds_table(summary))
    if summary["policy"]:
        print(f"{summary['trials']} trials. Use the last selection: --policy {summary['policy']}")


@app.command()
def train(
    sources: RecordedTrials,
    out: Annotated[Path, out_option("FILE", "The model to write.")],
    method: Method = "paper",
    choose: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Save dqn, tabular or refit, whatever its error."),
    ] = None,
    prbs: LogPrbs = None,
    numbering: Numbering = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Train offline on recorded trials, and keep the candidate with the lower validation error."""
    from sliceloop.experiment.prb import train as api
    from sliceloop.report.prb_tables import candidates, coverage

    summary = api.train(sources, out, method, choose, seed, force, prbs=prbs, numbering=numbering)
    if json:
        print_json(summary)
        return
    print_table(*coverage(summary))
    print_table(*candidates(summary))
    print(f"Saved {summary['selected']}. Use it with: --policy {out}")


@app.command()
def transitions(
    sources: RecordedTrials,
    out: Annotated[Path | None, out_option("FILE", "Write them as CSV.")] = None,
    prbs: LogPrbs = None,
    numbering: Numbering = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Turn recordings into transitions, and say which states and actions they cover."""
    from sliceloop.experiment.prb.train import export_transitions
    from sliceloop.report.prb_tables import coverage

    summary = export_transitions(sources, out, force, prbs=prbs, numbering=numbering)
    if json:
        print_json(summary)
    else:
        print_table(*coverage(summary))


@contextmanager
def _live_testbed(file: Path | None, control: bool) -> Iterator["ScopeTestbed | None"]:
    """Yield the testbed, or None without a file."""
    if file is None:
        yield None
        return
    if not control:
        raise UserError(f"{file}: live trials move UEs and change the split; pass --control")
    from sliceloop.experiment.prb.live import LiveTrials, ScopeTestbed

    with ScopeTestbed(LiveTrials.read(file)) as testbed:
        yield testbed
