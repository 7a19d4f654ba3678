"""``sliceloop gnb e2``."""

from functools import partial
from typing import Annotated, Literal

import typer

from sliceloop.cli import slicing_options as options
from sliceloop.cli.gnb.shared import Served
from sliceloop.ran.e2 import sctp
from sliceloop.ran.ratios import NR_CELL, Slicing
from sliceloop.system.address import LOOPBACK, parse_address


def command(
    connect: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The RIC to dial, over SCTP.")
    ] = f"{LOOPBACK}:{sctp.PORT}",
    gnb_id: Annotated[int, typer.Option(help="Tells several nodes apart.")] = 411,
    like: Annotated[
        Literal["ocudu", "oai"],
        typer.Option(help="OAI reports each slice's UEs apart, and takes no PRB control."),
    ] = "ocudu",
    plmn: options.Plmn = "00101",
    slices: options.Slices = None,
) -> Served:
    """Be an E2 node, on a 51-PRB NR carrier."""
    from sliceloop.ran.e2.agent import Profile
    from sliceloop.ran.e2.gnb import E2Gnb

    dial = partial(sctp.dial, *parse_address(connect))
    slicing, oai = Slicing.parse(plmn, slices or ()), like == "oai"
    profile = Profile(gnb_id=gnb_id, slicing=slicing, filters=oai, controls=not oai)
    sctp.require_sctp()
    cell = NR_CELL.changed(period_ms=250)
    return Served(lambda twin: E2Gnb(twin, dial, profile), cell, placed=True)
