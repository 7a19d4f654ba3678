"""``sliceloop compare``."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from sliceloop.cli.common import print_blocks, print_json, progress
from sliceloop.cli.options import Force, Json, given, options_of, out_option
from sliceloop.cli.twin_options import POLICIES, Classifier, Dask, Flags, Workers
from sliceloop.core.errors import UserError

Baseline = Annotated[
    str | None, typer.Option(metavar="NAME", help="Take differences from this policy.")
]
Exports = Annotated[Path | None, out_option("DIR", "Write a report, CSV and LaTeX there.")]


@options_of("flags", Flags)
def command(
    flags: Flags,
    files: Annotated[list[Path] | None, typer.Argument(metavar="SCENARIO.toml...")] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"Repeat for each: {POLICIES} "
            "[default: the scenario's own, beside none, configured and priority]",
        ),
    ] = None,
    classifier: Classifier = None,
    trials: Annotated[int, typer.Option(help="For each scenario and policy.")] = 20,
    baseline: Baseline = None,
    figure: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=module:function", help="Your own figure of an observation."),
    ] = None,
    workers: Workers = None,
    dask: Dask = None,
    out: Exports = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run policies on the same simulated trials of a scenario, and take paired differences."""
    from sliceloop.experiment.compare import compare
    from sliceloop.experiment.executor import Executor

    each = {str(file): replace(flags, scenario=file) for file in files or ()} or {"1": flags}
    chosen = given(classifier=classifier)
    figures = dict(entry.partition("=")[::2] for entry in figure or ())
    if not all(figures) or not all(figures.values()):
        raise UserError("--figure takes a name and a function, as in reward=mine:reward")
    with Executor(workers, dask) as pool, progress("Running trials") as update:
        results = compare(
            {name: one.build().changed(**chosen) for name, one in each.items()},
            policy,
            trials,
            baseline=baseline,
            figures=figures,
            out=out,
            force=force,
            executor=pool,
            progress=update,
        )
    print_comparison(results.summary, json)


def print_comparison(summary: Mapping[str, Any], json: bool) -> None:
    if json:
        print_json(summary)
        return
    from sliceloop.report.answer import answer
    from sliceloop.report.comparison import tables_of

    print_blocks([*answer(summary), *(table for table in tables_of(summary).values() if table[1])])
