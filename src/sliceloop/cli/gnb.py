"""``sliceloop gnb``. Each protocol's own options build a station, which ``_run`` serves."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from sliceloop.cli import slicing_options as options
from sliceloop.cli.live import Dashboard, DashboardAt, dashboard_for
from sliceloop.cli.options import Force, Json, options_of, out_option
from sliceloop.cli.run import print_results
from sliceloop.cli.twin_options import Flags
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.scope import CONNECTOR
from sliceloop.files.output import check_output
from sliceloop.ran.e2 import sctp
from sliceloop.ran.ratios import NR_CELL
from sliceloop.ran.scope.controls import Dialect
from sliceloop.system.address import LOOPBACK, parse_address

if TYPE_CHECKING:
    from sliceloop.experiment.gnb import Station
    from sliceloop.twin.cell import Twin

_F1ap = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write an F1AP capture with each UE's slice.")
]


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
def _run(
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
    if flags.scenario:  # what the file leaves open is as an xApp of this protocol takes it
        cell, stated = scenario.cells[0], Scenario.read(flags.scenario).shape().given()
        period_ms = flags.period_ms or stated.get("period_ms", served.cell.period_ms)
        cell = cell.changed(period_ms=period_ms)
        scenario = scenario.changed(cells=[cell.as_lte() if served.cell.radio == "lte" else cell])
    scenario = scenario.changed(radio=scenario.radio.changed(epoch_ms=round(time.time() * 1000)))
    if placed or served.placed:
        scenario = scenario.changed(classifier="none")
    gnb = Gnb(simulation=scenario, speed=speed, stagger_s=stagger_s, feed=feed, replays=replays)
    with dashboard_for(out or Path(), dashboard, dashboard_at):
        summary = run_gnb(gnb, served.make_station, out, force)
    print_results(summary, json, f"Served {summary['seconds']:g} simulated seconds")


def scope(
    connect: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help=f"The xApp to dial. [default: {CONNECTOR}]"),
    ] = None,
    files: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep a new scope_config folder, and dial no one."),
    ] = None,
    dialect: Annotated[
        Dialect,
        typer.Option(help="The controls to accept. stock also omits idle rows and moves no UE."),
    ] = "paper",
    repeats: Annotated[int, typer.Option(help="How often each report is sent.")] = 2,
    slow_moves: Annotated[
        bool, typer.Option("--slow-moves", help="Reread one random UE's slice per period.")
    ] = False,
) -> Served:
    """Be SCOPE, with or without ColO-RAN's connector."""
    from sliceloop.ran.scope.station import ConnectorStation, FileStation, Quirks

    quirks = Quirks(dialect=dialect, repeats=repeats, slow_moves=slow_moves)
    if files and connect:
        raise UserError("--connect and --files are two routes; choose one")
    if files:
        return Served(lambda twin: FileStation(twin, files, quirks), Cell())
    address = connect or CONNECTOR
    return Served(lambda twin: ConnectorStation(twin, address, quirks), Cell())


def ocudu(
    scenario: Path | None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the xApp dials.")
    ] = f"{LOOPBACK}:8001",
    plmn: options.Plmn = None,
    slices: options.Slices = None,
    f1ap: _F1ap = None,
    force: bool = False,
) -> Served:
    """Be OCUDU's WebSocket interface, by default on a 51-PRB NR carrier."""
    from sliceloop.ran.ocudu.station import OcuduStation

    cell, network = options.stand_in(scenario, plmn, slices, NR_CELL.changed(period_ms=250))
    if f1ap:
        check_output(f1ap, [scenario], force)
    return Served(lambda twin: OcuduStation(twin, listen, network.plmn, f1ap), cell, placed=True)


def e2(
    scenario: Path | None,
    connect: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The RIC to dial, over SCTP.")
    ] = f"{LOOPBACK}:{sctp.PORT}",
    gnb_id: Annotated[int, typer.Option(help="Tells several nodes apart.")] = 411,
    like: Annotated[
        Literal["ocudu", "oai"],
        typer.Option(help="OAI reports each slice's UEs apart, and takes no PRB control."),
    ] = "ocudu",
    plmn: options.Plmn = None,
    slices: options.Slices = None,
    f1ap: _F1ap = None,
    force: bool = False,
) -> Served:
    """Be an E2 node, by default on a 51-PRB NR carrier."""
    from sliceloop.ran.e2.agent import Profile
    from sliceloop.ran.e2.station import E2Station

    dial = partial(sctp.dial, *parse_address(connect))
    cell, network = options.stand_in(scenario, plmn, slices, NR_CELL)
    if f1ap:
        check_output(f1ap, [scenario], force)
    profile = Profile(gnb_id=gnb_id, plmn=network.plmn, like=like, f1ap=f1ap)
    sctp.require_sctp()
    return Served(lambda twin: E2Station(twin, dial, profile), cell, placed=True)


class _Group(TyperGroup):
    """Runs ``scope`` when no protocol is named."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args and (not args[0].startswith("-") or args[0] in ("-h", "--help"))
        return super().parse_args(ctx, args if named else ["scope", *args])


app = typer.Typer(
    cls=_Group, epilog="With no protocol named, it speaks SCOPE's: see `gnb scope --help`."
)
for _protocol in (scope, ocudu, e2):
    app.command(_protocol.__name__, help=_protocol.__doc__)(options_of("served", _protocol)(_run))
