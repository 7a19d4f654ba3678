"""``sliceloop xapp e2``."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli import slicing_options as options
from sliceloop.experiment.scenario.nr import E2
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.files.output import check_output
from sliceloop.ran.ratios import Via


def command(
    control: bool,
    force: bool,
    scenario: Path | None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where nodes dial. [default: 127.0.0.1:36421]"),
    ] = None,
    via: Annotated[
        Via | None,
        typer.Option(
            help="Slice ratios (CCC) or per-UE bounds (RC). [default: auto, ratios first]"
        ),
    ] = None,
    pcap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the exchange for Wireshark.")
    ] = None,
    gnb_config: options.GnbConfig = None,
    plmn: options.Plmn = None,
    slices: options.Slices = None,
    resting: options.Resting = None,
    ue_slices: options.UeSlices = None,
    sharing: options.Sharing = None,
    prbs: options.Prbs = None,
    radio: options.Radio = None,
    period_ms: Annotated[
        int | None,
        typer.Option(help="Time between reports: on OCUDU, its du_report_period. [default: 1000]"),
    ] = None,
) -> Scenario:
    """Take a RIC's place: E2 nodes connect here, and each gets a loop and a folder."""
    table = {
        **{"listen": listen, "via": via, "capture": pcap, "replace_capture": force or None},
        **{"gnb_config": gnb_config, "plmn": plmn},
        "ue_slices": options.ue_slices(ue_slices, rntis=False),
    }
    carrier = {"prbs": prbs, "radio": radio, "sharing": sharing, "period_ms": period_ms}
    built = options.build(scenario, E2, table, carrier, slices, resting, control and via != "ues")
    if pcap:
        check_output(pcap, built.inputs(), force)
    return built
