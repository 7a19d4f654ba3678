"""``sliceloop xapp ocudu``."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli import slicing_options as options
from sliceloop.loop.live.run import Stack


def command(
    control: bool,
    scenario: Annotated[Path | None, typer.Option(metavar="FILE")] = None,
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
) -> Stack:
    """Run on OCUDU or srsRAN, over its WebSocket interface."""
    from sliceloop.experiment.scenario.nr import Ocudu

    ues = options.ue_slices(ue_slices, rntis=True)
    table = {"urls": url, "gnb_config": gnb_config, "plmn": plmn, "ue_slices": ues}
    carrier = {"prbs": prbs, "radio": radio, "sharing": sharing, "period_ms": period_ms}
    built = options.build(scenario, Ocudu, table, carrier, slices, resting, control)
    cells = [(name, built.shape(plan)) for name, plan in built.each_cell()]
    assert isinstance(built.radio, Ocudu)
    return Stack("xapp ocudu", built.radio.connect(cells, control), built.record_of())
