"""``sliceloop demo``, ``simulate`` and ``run``, which each run a scenario."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from sliceloop.cli.common import print_blocks, print_json, progress
from sliceloop.cli.live import Dashboard, DashboardAt, dashboard_for, run_and_print
from sliceloop.cli.options import Force, Json, Out, Seed, given, options_of, out_option
from sliceloop.cli.twin_options import Classifier, Dask, Flags, Policy, Speed, Workers


def demo(
    out: Out = Path("runs/demo"),
    papers: Annotated[
        bool, typer.Option("--papers", help="Compare the two papers' methods on their cell.")
    ] = False,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Keep four slices' SLAs on a 5G cell, beside no slicing and the best constant."""
    with progress("Simulating (the first run also compiles)") as update:
        from sliceloop.report.demo import run_demo

        summary = run_demo(out, seed, force, update, papers)
    print_results(summary, json, f"All figures are simulated. Report: {out / 'report.html'}")


@options_of("flags", Flags)
def simulate(
    out: Out,
    flags: Flags,
    policy: Policy = None,
    classifier: Classifier = None,
    packets: Annotated[
        bool, typer.Option("--packets", help="Also save each downlink packet's delay.")
    ] = False,
    speed: Speed = None,
    dashboard: Dashboard = False,
    dashboard_at: DashboardAt = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run the radio loop on the twin, and record its KPIs in SCOPE's layout."""
    from sliceloop.experiment.scenario.simulated import Resources, run_simulated

    scenario = flags.build().changed(**given(policy=policy, classifier=classifier))
    if packets:
        scenario = scenario.changed(radio=scenario.radio.changed(record_packets=True))
    with dashboard_for(out, dashboard, dashboard_at) as watched, progress("Simulating") as update:
        resources = Resources(speed=1 if watched and speed is None else speed, progress=update)
        summary = run_simulated(scenario, out, force, resources, "simulate")
    print_results(summary, json, f"{summary['seconds']:g} simulated seconds are recorded in {out}")


def run(
    file: Annotated[Path, typer.Argument(metavar="SCENARIO.toml")],
    out: Annotated[
        Path | None, out_option("DIR", "The run folder. [default: runs/SCENARIO]")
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
    from sliceloop.report.answer import answer
    from sliceloop.report.tables import late_note, result_tables

    if json:
        print_json(summary)
    else:
        tables = result_tables(summary)
        print_blocks([*answer(summary), *tables, *late_note(tables), closing])
