"""The options and the output of every xApp."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.common import Dashboard, DashboardAt, Force, Json, Out, dashboard_for, given
from sliceloop.cli.live import LogJson, Metrics, run_and_print
from sliceloop.core.cell import Split
from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.schema import Scenario


def run(
    made: Scenario,
    out: Out,
    scenario: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take the cell, slices and controllers from this file."),
    ] = None,
    control: Annotated[
        bool, typer.Option("--control", help="Send commands. Without it, only record them.")
    ] = False,
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="expert, a split such as 3,5,9, a model file, module:Class, or none to only "
            "classify.  [default: default]",
        ),
    ] = None,
    classifier: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A model file, module:Class, or none to move no UE.  [default: default]",
        ),
    ] = None,
    safe_split: Annotated[
        str | None,
        typer.Option(
            metavar="RBGS", help="Fall back to this split.  [default: the cell's configuration]"
        ),
    ] = None,
    stale_s: Annotated[
        float | None, typer.Option(help="Fall back after this long without KPIs.  [default: 2]")
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Stop after this long.")] = None,
    metrics: Metrics = None,
    dashboard: Dashboard = False,
    dashboard_at: DashboardAt = None,
    log_json: LogJson = False,
    seed: Annotated[int | None, typer.Option(min=0, help="Seeds a random policy.")] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    chosen = given(policy=policy, classifier=classifier, safe_split=parse_split(safe_split))
    chosen |= given(stale_s=stale_s, seed=seed, seconds=seconds)
    # With no time given anywhere, an xApp runs until it is stopped.
    made = made.changed(**{"seconds": made.given().get("seconds")} | chosen)
    with dashboard_for(out, dashboard, dashboard_at):
        run_and_print(
            made, f"xapp {made.radio.plant}", out, control, force, json, metrics, log_json
        )


def parse_split(text: str | None) -> Split | None:
    try:
        return None if text is None else tuple(map(int, text.split(",")))
    except ValueError:
        raise UserError(f"{text!r} is no split; count each slice's RBGs, as in 3,5,9") from None
