"""The options and the output of ``sliceloop gnb``, whatever its protocol."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sliceloop.cli.common import (
    Dashboard,
    DashboardAt,
    Force,
    Json,
    dashboard_for,
    options_of,
    out_option,
)
from sliceloop.cli.run import print_results
from sliceloop.cli.twin_options import Flags
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError

if TYPE_CHECKING:
    from sliceloop.experiment.gnb import Station
    from sliceloop.twin.cell import Twin


@dataclass(frozen=True)
class Served:
    """A protocol's station, and the cell that it has unless options say otherwise.

    Attributes:
        placed: The protocol cannot move UEs, so they always start in their class's slice.
    """

    make_station: "Callable[[Twin], Station]"
    cell: Cell
    placed: bool = False


@options_of("flags", Flags)
def run(
    served: Served,
    flags: Flags,
    stagger_s: Annotated[float, typer.Option(help="Start the UEs' traffic this far apart.")] = 0,
    feed: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Take UEs and packets from sliceloop replay ue."),
    ] = None,
    replays: Annotated[int, typer.Option(help="Replays to serve in turn; 0 for any number.")] = 1,
    placed: Annotated[
        bool, typer.Option("--placed", help="Start each UE in its class's slice, not in mMTC.")
    ] = False,
    speed: Annotated[float, typer.Option(help="Simulated seconds per second.")] = 1,
    out: Annotated[Path | None, out_option("DIR", "Record true classes and delays.")] = None,
    dashboard: Dashboard = False,
    dashboard_at: DashboardAt = None,
    force: Force = False,
    json: Json = False,
) -> None:
    from sliceloop.experiment.gnb import Gnb, run_gnb

    if feed and (flags.ue or flags.users or flags.traces):
        raise UserError("--feed takes its UEs from the replay; give the traffic options there")
    if (dashboard or dashboard_at) and not out:
        raise UserError("the dashboard follows a run folder; give --out DIR too")
    scenario = flags.build(served.cell, users="1,1,1", seconds=3600)
    scenario = scenario.changed(radio=scenario.radio.changed(epoch_ms=round(time.time() * 1000)))
    if placed or served.placed:
        scenario = scenario.changed(classifier="none")
    gnb = Gnb(simulation=scenario, speed=speed, stagger_s=stagger_s, feed=feed, replays=replays)
    with dashboard_for(out or Path(), dashboard, dashboard_at):
        summary = run_gnb(gnb, served.make_station, out, force)
    print_results(summary, json, f"Served {summary['seconds']:g} simulated seconds")
