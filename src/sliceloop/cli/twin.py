"""``sliceloop twin``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sliceloop.cli.common import print_blocks, print_json, print_table
from sliceloop.cli.kpi import Log, LogPeriod, LogPrbs, Numbering, parse_ue_slices
from sliceloop.cli.options import ChartNumber, Force, Json, UeSlices, out_option
from sliceloop.cli.slicing_options import GnbConfig
from sliceloop.cli.twin_options import Prbs

app = typer.Typer(no_args_is_help=True)


@app.command()
def fit(
    logs: Log,
    out: Annotated[Path, out_option("FILE.toml", "The scenario to write.")] = Path("scenario.toml"),
    ue_slices: UeSlices = None,
    gnb_config: GnbConfig = None,
    radio: Annotated[
        Literal["lte", "nr15", "nr30"] | None, typer.Option(help="If the logs do not show it.")
    ] = None,
    prbs: LogPrbs = None,
    numbering: Numbering = None,
    period_ms: LogPeriod = None,
    start_s: Annotated[
        float, typer.Option(min=0, help="Begin so long after the first report.")
    ] = 0,
    seconds: Annotated[float | None, typer.Option(min=0, help="Take only so long.")] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a scenario that replays a cell's logs, for asking what another policy would do."""
    from sliceloop.experiment.fit.twin import fit_twin
    from sliceloop.report.fit import fit_blocks

    found = fit_twin(
        logs,
        out,
        ue_slices=parse_ue_slices(ue_slices),
        gnb_config=gnb_config or (),
        radio=radio,
        prbs=prbs,
        numbering=numbering,
        period_ms=period_ms,
        start_s=start_s,
        seconds=seconds,
        force=force,
    )
    print_json(found.summary) if json else print_blocks(fit_blocks(found.summary))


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
