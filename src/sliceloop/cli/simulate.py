"""``sliceloop simulate``."""

from typing import Annotated

import typer

from sliceloop.cli.common import Dashboard, DashboardAt, Force, Json, Out, dashboard_for, progress
from sliceloop.cli.run import print_results
from sliceloop.cli.twin_options import Classifier, Flags, Policy, Speed, given, with_flags


@with_flags
def command(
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
