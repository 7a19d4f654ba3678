"""``sliceloop gnb ocudu``."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli import slicing_options as options
from sliceloop.cli.gnb.shared import Served
from sliceloop.ran.ratios import NR_CELL
from sliceloop.system.address import LOOPBACK


def command(
    scenario: Path | None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the xApp dials.")
    ] = f"{LOOPBACK}:8001",
    plmn: options.Plmn = None,
    slices: options.Slices = None,
) -> Served:
    """Be OCUDU's WebSocket interface, by default on a 51-PRB NR carrier."""
    from sliceloop.ran.ocudu.station import OcuduStation

    cell, network = options.stand_in(scenario, plmn, slices, NR_CELL.changed(period_ms=250))
    return Served(lambda twin: OcuduStation(twin, listen, network.plmn), cell, placed=True)
