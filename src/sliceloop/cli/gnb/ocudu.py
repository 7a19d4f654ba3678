"""``sliceloop gnb ocudu``."""

from typing import Annotated

import typer

from sliceloop.cli import slicing_options as options
from sliceloop.cli.gnb.shared import Served
from sliceloop.ran.ratios import NR_CELL, Slicing
from sliceloop.system.address import LOOPBACK


def command(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the xApp dials.")
    ] = f"{LOOPBACK}:8001",
    plmn: options.Plmn = "00101",
    slices: options.Slices = None,
) -> Served:
    """Be OCUDU's WebSocket interface, on a 51-PRB NR carrier."""
    from sliceloop.ran.ocudu.server import OcuduServer

    slicing, cell = Slicing.parse(plmn, slices or ()), NR_CELL.changed(period_ms=250)
    return Served(lambda twin: OcuduServer(twin, listen, slicing), cell, placed=True)
