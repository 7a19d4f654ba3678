"""``sliceloop gnb scope``."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.gnb.shared import Served
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.scope import CONNECTOR
from sliceloop.ran.scope.controls import Dialect


def command(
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
