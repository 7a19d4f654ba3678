"""``sliceloop xapp ocudu``."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli import slicing_options as options
from sliceloop.experiment.scenario.nr import Ocudu
from sliceloop.experiment.scenario.schema import Scenario


def command(
    control: bool,
    scenario: Path | None,
    url: Annotated[
        str | None, typer.Option(metavar="ws://HOST:PORT", help="The gNB's remote_control.")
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
        int | None, typer.Option(help="The gNB's du_report_period. [default: measured]")
    ] = None,
) -> Scenario:
    """Run on OCUDU or srsRAN, over its WebSocket interface."""
    ues = options.ue_slices(ue_slices, rntis=True)
    table = {"urls": url, "gnb_config": gnb_config, "plmn": plmn, "ue_slices": ues}
    carrier = {"prbs": prbs, "radio": radio, "sharing": sharing, "period_ms": period_ms}
    return options.build(scenario, Ocudu, table, carrier, slices, resting, control)
