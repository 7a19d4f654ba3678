"""Options that the ``cpu`` commands share."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.options import given, out_option

Beta = Annotated[float, typer.Option(help="The share of traffic that may meet a degraded second.")]
Low = Annotated[float | None, typer.Option(help="The least limit, in millicores.  [default: 500]")]
High = Annotated[
    float | None, typer.Option(help="The greatest limit, and the safe one.  [default: 4000]")
]
Step = Annotated[float, typer.Option(help="Limits come in steps of this, such as 500; 0 for none.")]
Floor = Annotated[
    float | None,
    typer.Option(
        metavar="MBPS",
        help="Call a second degraded at this throughput per user or less, as the paper does at 1."
        "  [default: when under 95% of demand is served]",
    ),
]
SafeRange = Annotated[
    Path | None,
    typer.Option(metavar="MODEL", help="Take the range of limits from a fitted MicroOpt model."),
]
WorkloadName = Annotated[
    str, typer.Option(metavar="NAME", help="drift, steady, jump, few, or a JSON file.")
]
LoadFile = Annotated[
    Path | None, typer.Option(metavar="CSV", help="Your own load: users or mbps over time.")
]
ModelOut = Annotated[Path, out_option("FILE", "The file to write.")]


def limit_range(
    low: float | None, high: float | None, model: Path | None
) -> tuple[dict[str, float], float | None]:
    """The ``low`` and ``high`` that were given or that MicroOpt suggests, and its start."""
    limits, start = {}, None
    if model is not None:
        from sliceloop.cpu.microopt import FittedMicroOpt
        from sliceloop.files.models import StoredModel

        fitted = FittedMicroOpt.from_stored(StoredModel.load(model, "cpu"))
        (limits["low"], limits["high"]), start = fitted.safe_range, fitted.start
    return limits | given(low=low, high=high), start
