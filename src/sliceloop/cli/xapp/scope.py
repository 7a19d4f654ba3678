"""``sliceloop xapp scope``."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.xapp.shared import parse_split
from sliceloop.core.cell import Cell
from sliceloop.loop.live.run import Stack
from sliceloop.ran.scope.controls import Dialect
from sliceloop.system.address import LOOPBACK


def command(
    control: bool,
    safe_split: str | None,
    listen: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST:PORT",
            help=f"Where the connector dials; repeat for more cells. [default: {LOOPBACK}:4200]",
        ),
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="SCOPE's scope_config folder, to run without a RIC."),
    ] = None,
    dialect: Annotated[
        Dialect | None, typer.Option(help="The E2 termination's; --control needs it.")
    ] = None,
    prbs: Annotated[int, typer.Option(help="The cell's PRBs: 6, 15, 25, 50, 75 or 100.")] = 50,
    numbering: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Which slices have the ids 0, 1 and so on: tractor (mmtc,urllc,embb), coloran "
            "(embb,mmtc,urllc), or your slices' names.",
        ),
    ] = None,
    period_ms: Annotated[int, typer.Option(help="Time between a UE's rows.")] = 250,
    gap_ms: Annotated[float, typer.Option(help="Least time between two control messages.")] = 50,
) -> Stack:
    """Run on SCOPE, behind ColO-RAN's connector or on the base station's own files."""
    from sliceloop.ran.scope.plant import ScopeConfig, ScopePlant

    routes: list[tuple[str | None, Path | None]] = [(address, None) for address in listen or ()]
    routes += [(None, folder) for folder in files or ()]
    configs = [
        ScopeConfig(
            listen=address,
            files=folder,
            dialect=dialect,
            cell=Cell(prbs=prbs, period_ms=period_ms),
            numbering=numbering,
            gap_ms=gap_ms,
            resting_split=parse_split(safe_split),
        )
        for address, folder in routes or [(f"{LOOPBACK}:4200", None)]
    ]
    names = [f"cell{n + 1}" for n in range(len(configs))] if len(configs) > 1 else ["scope"]
    plants = [
        ScopePlant(config, name, control) for config, name in zip(configs, names, strict=True)
    ]
    settings = {plant.name: plant.config.model_dump(mode="json") for plant in plants}
    return Stack("xapp scope", plants, settings)
