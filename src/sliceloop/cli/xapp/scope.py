"""``sliceloop xapp scope``."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.common import given
from sliceloop.cli.xapp.shared import parse_split
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.scope import CONNECTOR, Scope
from sliceloop.ran.scope.controls import Dialect


def command(
    scenario: Path | None,
    safe_split: str | None,
    listen: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST:PORT",
            help=f"Where the connector dials; repeat for more cells. [default: {CONNECTOR}]",
        ),
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="SCOPE's scope_config folder, to run without a RIC."),
    ] = None,
    dialect: Annotated[
        Dialect | None, typer.Option(help="The E2 termination's; --control needs it.")
    ] = None,
    prbs: Annotated[
        int | None, typer.Option(help="The cell's n_prb: 6, 15, 25, 50, 75 or 100. [default: 50]")
    ] = None,
    numbering: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Which slices have the ids 0, 1 and so on: tractor (mmtc,urllc,embb), coloran "
            "(embb,mmtc,urllc), or your slices' names.",
        ),
    ] = None,
    period_ms: Annotated[
        int | None, typer.Option(help="Time between a UE's rows. [default: 250]")
    ] = None,
    gap_ms: Annotated[
        float | None, typer.Option(help="Least time between two control messages. [default: 50]")
    ] = None,
) -> Scenario:
    """Run on SCOPE, behind ColO-RAN's connector or on the base station's own files."""
    base = Scenario.read(scenario) if scenario else Scenario(radio=Scope())
    base = base if isinstance(base.radio, Scope) else base.on(Scope())
    assert isinstance(base.radio, Scope)
    table = given(
        dialect=dialect, numbering=numbering, gap_ms=gap_ms, resting_split=parse_split(safe_split)
    )
    if listen or files:
        table |= {"listen": listen or (), "files": files or ()}
    radio = base.radio.changed(**table)
    cells = [plan.changed(**given(prbs=prbs, period_ms=period_ms)) for plan in base.cells]
    if not scenario:
        count = len(radio.routes)
        names = [f"cell{n + 1}" for n in range(count)] if count > 1 else ["scope"]
        cells = [cells[0].changed(name=name) for name in names]
    return base.changed(radio=radio, cells=cells)
