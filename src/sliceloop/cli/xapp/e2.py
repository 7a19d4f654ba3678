"""``sliceloop xapp e2``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sliceloop.cli import slicing_options as options
from sliceloop.cli.twin_options import Radio
from sliceloop.loop.live.run import Stack
from sliceloop.ran.e2.sctp import PORT, SctpListener
from sliceloop.ran.ratios import NR_CELL, Slicing
from sliceloop.system.address import LOOPBACK


def command(
    control: bool,
    force: bool,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where nodes dial, over SCTP.")
    ] = f"{LOOPBACK}:{PORT}",
    via: Annotated[
        Literal["auto", "slices", "ues", "both"],
        typer.Option(help="Slice ratios (CCC) or per-UE bounds (RC); auto prefers slices."),
    ] = "auto",
    pcap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the exchange for Wireshark.")
    ] = None,
    plmn: options.Plmn = "00101",
    slices: options.Slices = None,
    resting: options.Resting = None,
    ue_slices: options.UeSlices = None,
    sharing: options.Sharing = True,
    prbs: options.Prbs = NR_CELL.prbs,
    radio: Radio = NR_CELL.radio,
    period_ms: Annotated[int, typer.Option(help="Time between reports.")] = NR_CELL.period_ms,
) -> Stack:
    """Take a RIC's place: E2 nodes connect here, and each gets a loop and a folder."""
    from sliceloop.ran.e2.endpoint import E2Endpoint
    from sliceloop.ran.e2.pcap import Capture

    slicing = Slicing.parse(plmn, slices or (), resting or (), ue_slices or ())
    cell = NR_CELL.changed(prbs=prbs, radio=radio, sharing=sharing, period_ms=period_ms)
    capture = Capture(pcap, force) if pcap else None
    endpoint = E2Endpoint(SctpListener(listen), cell, slicing, via, capture)
    if control:
        options.state_assumptions(slicing, sharing)
    settings = {"listen": listen, "via": via, "cell": cell.model_dump()}
    return Stack("xapp e2", endpoint, settings | {"slicing": slicing.model_dump()})
