"""The options that move ``sliceloop prb improve`` from the twin to a real cell."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sliceloop.core.errors import UserError

if TYPE_CHECKING:
    from sliceloop.experiment.prb.live import ScopeTestbed

Live = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Run the trials on the SCOPE cell that this TOML describes."),
]
Control = Annotated[bool, typer.Option("--control", help="Let --live trials steer the cell.")]


@contextmanager
def live_testbed(file: Path | None, control: bool) -> Iterator["ScopeTestbed | None"]:
    """Yield the testbed, or None without a file."""
    if file is None:
        yield None
        return
    if not control:
        raise UserError(f"{file}: live trials move UEs and change the split; pass --control")
    from sliceloop.experiment.prb.live import LiveTrials, ScopeTestbed

    with ScopeTestbed(LiveTrials.read(file)) as testbed:
        yield testbed
