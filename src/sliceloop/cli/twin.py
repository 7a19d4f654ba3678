"""``sliceloop twin``."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.common import print_json, print_table
from sliceloop.cli.options import ChartNumber, Force, Json
from sliceloop.cli.twin_options import Prbs

app = typer.Typer()


@app.command()
def check(
    trace: Annotated[Path, typer.Argument(help="A trace or capture, or a folder of them.")],
    log: Annotated[Path, typer.Argument(help="The KPI log of its replay, or a folder of them.")],
    prbs: Prbs = 50,
    request_period_ms: Annotated[
        int,
        typer.Option(
            metavar="MS",
            help="Between scheduling requests: 20 on Colosseum, 40 in SCOPE built from source.",
        ),
    ] = 20,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw both.")] = None,
    chart: ChartNumber = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Replay a trace through the twin, and compare with the real log of a UE alone in its slice."""
    from sliceloop.experiment.fidelity import agreement, check_twin
    from sliceloop.files.output import check_output
    from sliceloop.report.tables import figure_table

    if plot:
        check_output(plot, [trace, log], force)
    pairs = check_twin(trace, log, prbs, request_period_ms)
    found = agreement(pairs)
    if plot:
        from sliceloop.report.fidelity import write_fidelity

        write_fidelity(plot, pairs, found, chart)
    if json:
        print_json(found)
    else:
        print_table(*figure_table("Log", found["pairs"]))
        print_table(*figure_table("KPI", found["kpis"]))
