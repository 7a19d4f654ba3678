"""``sliceloop run``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from sliceloop.cli.common import (
    Dashboard,
    DashboardAt,
    Force,
    Json,
    dashboard_for,
    print_json,
    print_table,
    progress,
)
from sliceloop.cli.live import run_and_print
from sliceloop.cli.twin_options import Classifier, Dask, Policy, Speed, Workers, given


def command(
    file: Annotated[Path, typer.Argument(metavar="SCENARIO.toml")],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="DIR", help="The run folder. [default: runs/SCENARIO]"),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Check the file; run nothing.")] = False,
    control: Annotated[
        bool, typer.Option("--control", help="On a testbed, send commands, not only record them.")
    ] = False,
    policy: Policy = None,
    classifier: Classifier = None,
    seed: Annotated[int | None, typer.Option(help="In place of the file's, as a trial's.")] = None,
    workers: Workers = None,
    dask: Dask = None,
    speed: Speed = None,
    dashboard: Dashboard = False,
    dashboard_at: DashboardAt = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run a scenario file: cells, traffic, plants and controllers."""
    from sliceloop.experiment.scenario.live import check_live
    from sliceloop.experiment.scenario.outcome import check_simulated
    from sliceloop.experiment.scenario.schema import read_scenario
    from sliceloop.experiment.scenario.simulated import Resources, run_simulated

    scenario = read_scenario(file).changed(**given(policy=policy, classifier=classifier, seed=seed))
    if check:
        (check_simulated if scenario.simulated else check_live)(scenario)
        print_json(scenario.record_of()) if json else print(f"{file} is in order")
        return
    out = out or Path("runs") / file.stem
    with dashboard_for(out, dashboard, dashboard_at) as watched:
        if not scenario.simulated:
            run_and_print(scenario, "run live", out, control, force, json)
            return
        with progress("Simulating cells") as update:
            pace = 1 if watched and speed is None else speed
            summary = run_simulated(scenario, out, force, Resources(workers, dask, pace, update))
    print_results(summary, json, f"Recorded in {out}; `sliceloop report {out}` draws it")


def print_results(summary: Mapping[str, Any], json: bool, closing: str) -> None:
    from sliceloop.report.tables import result_tables

    if json:
        print_json(summary)
    else:
        for table in result_tables(summary):
            print_table(*table)
        print(closing)
