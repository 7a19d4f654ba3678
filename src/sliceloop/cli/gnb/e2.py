"""``sliceloop gnb e2``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from sliceloop.cli import slicing_options as options
from sliceloop.cli.gnb.shared import Served
from sliceloop.ran.e2 import sctp
from sliceloop.ran.ratios import NR_CELL
from sliceloop.system.address import LOOPBACK, parse_address


def command(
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
) -> Served:
    """Be an E2 node, by default on a 51-PRB NR carrier."""
    from sliceloop.ran.e2.agent import Profile
    from sliceloop.ran.e2.station import E2Station

    dial = partial(sctp.dial, *parse_address(connect))
    cell, network = options.stand_in(scenario, plmn, slices, NR_CELL)
    profile = Profile(gnb_id=gnb_id, plmn=network.plmn, like=like)
    sctp.require_sctp()
    return Served(lambda twin: E2Station(twin, dial, profile), cell, placed=True)
