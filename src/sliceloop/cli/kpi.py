"""``sliceloop kpi``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sliceloop.cli.common import print_json, print_table
from sliceloop.cli.options import ChartNumber, Force, Json, UeSlices, out_option
from sliceloop.files.output import check_output

app = typer.Typer(no_args_is_help=True)

Log = Annotated[
    Path,
    typer.Argument(help="A log of SCOPE, srsRAN, OCUDU or an xApp, a folder, or a run."),
]
Numbering = Annotated[
    str | None,
    typer.Option(
        metavar="NAMES",
        help="The slices from id 0 up, as in embb,urllc; or tractor, or coloran. By default "
        "coloran inside a slices_bs* folder, and else tractor.",
    ),
]
LogPrbs = Annotated[
    int | None, typer.Option(min=6, max=275, help="The cell's size, if the logs do not show it.")
]
LogPeriod = Annotated[
    int | None,
    typer.Option(min=10, max=10_000, help="The time between rows, if the timestamps hide it."),
]


def parse_ue_slices(texts: list[str] | None) -> dict[str, list[int]] | None:
    """``UeSlices`` as ``read_log`` takes them."""
    if not texts:
        return None
    from sliceloop.cli.slicing_options import ue_slices

    return ue_slices(texts, rntis=True)


@app.command()
def info(
    log: Log,
    numbering: Numbering = None,
    period_ms: LogPeriod = None,
    prbs: LogPrbs = None,
    ue_slices: UeSlices = None,
    json: Json = False,
) -> None:
    """Give figures by UE and by slice, and say what had to be skipped."""
    from sliceloop.kpi.describe import describe
    from sliceloop.kpi.read import read_log

    homes = parse_ue_slices(ue_slices)
    loaded = read_log(log, numbering=numbering, period_ms=period_ms, prbs=prbs, ue_slices=homes)
    facts = describe(loaded)
    (print_json if json else _print)(facts)


@app.command()
def plot(
    log: Log,
    out: Annotated[Path, out_option("FILE")] = Path("kpi.html"),
    kpi: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A KPI or counter; repeat for more.")
    ] = None,
    chart: ChartNumber = None,
    numbering: Numbering = None,
    period_ms: LogPeriod = None,
    ue_slices: UeSlices = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Draw each UE's KPIs over time, as a page or as a .pdf, .svg or .png."""
    from sliceloop.kpi.read import read_log
    from sliceloop.report.logs import write_log_page

    check_output(out, [log], force)
    loaded = read_log(
        log, numbering=numbering, period_ms=period_ms, ue_slices=parse_ue_slices(ue_slices)
    )
    write_log_page(loaded, out, kpi or (), chart)
    print_json({"page": out}) if json else print(out)


@app.command()
def convert(
    log: Log,
    out: Annotated[Path, out_option(None, "A .csv, .csv.gz or .parquet file, or a folder.")],
    numbering: Numbering = None,
    period_ms: LogPeriod = None,
    ue_slices: UeSlices = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a log again, clean, in SCOPE's 36 columns or as Parquet."""
    from sliceloop.kpi import convert as writer
    from sliceloop.kpi.read import read_log

    loaded = read_log(
        log, numbering=numbering, period_ms=period_ms, ue_slices=parse_ue_slices(ue_slices)
    )
    files = writer.convert(loaded, out, force)
    if json:
        print_json({"files": files, "rows": len(loaded), "skipped": dict(loaded.skipped)})
    else:
        print(f"{len(loaded):,} rows: {out}")


def _print(facts: dict[str, Any]) -> None:
    from sliceloop.report.logs import log_notes, log_table, slice_table

    print_table(*log_table(facts))
    if facts["by_slice"]:
        print_table(*slice_table(facts))
    print("\n".join(log_notes(facts)))
