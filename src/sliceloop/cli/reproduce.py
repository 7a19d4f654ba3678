"""``sliceloop reproduce``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sliceloop.cli.common import print_json
from sliceloop.cli.options import Force, Json, Out, Seed, given


def command(
    out: Out,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="A folder that holds tractor/. [default: the fetched one]"
        ),
    ] = None,
    part: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="twin, classifier, prb or cpu; repeat for more. [default: all]"
        ),
    ] = None,
    budget: Annotated[
        Literal["quick", "full"], typer.Option(help="Minutes, or about an hour.")
    ] = "quick",
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Rebuild both papers' tables and figures, beside the values that they print."""
    from sliceloop.report.reproduce import Reproduction, reproduce

    plan = Reproduction(budget=budget, seed=seed, **given(data=data, parts=part or None))
    summary = reproduce(plan, out, force)
    print_json(summary) if json else print(out / "report.html")
