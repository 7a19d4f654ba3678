"""``sliceloop report``, ``rerun`` and ``export``, which each take a run folder."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.common import print_json
from sliceloop.cli.live import Dashboard, DashboardAt, dashboard_for
from sliceloop.cli.options import ChartNumber, Force, Json, Out, out_option
from sliceloop.core.errors import UserError
from sliceloop.files.output import check_output
from sliceloop.loop.folder import Run


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[
        Path | None,
        out_option(
            "FILE",
            "A page, or a .pdf, .svg or .png of one chart. [default: DIR/report.html, "
            "or comparison.html for several]",
        ),
    ] = None,
    chart: ChartNumber = None,
    cell: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Draw this cell over time, in place of the worst ones."),
    ] = None,
    dashboard: Dashboard = False,
    dashboard_at: DashboardAt = None,
    force: Force = False,
) -> None:
    """Draw a run folder, or compare several. With --dashboard, follow one until Ctrl-C."""
    if dashboard or dashboard_at:
        if len(runs) > 1:
            raise UserError("a dashboard follows one run; give one folder")
        with dashboard_for(Run.open(runs[0]).path, dashboard, dashboard_at):
            signal.pause()
        return
    from sliceloop.loop.layout import REPORT
    from sliceloop.report.runs import write_report

    page = out or (runs[0] / REPORT if len(runs) == 1 else Path("comparison.html"))
    read = [run.path / name for run in map(Run, runs) for name in run.files if name != REPORT]
    check_output(page, read, force)
    write_report(runs, page, chart, cell or ())
    print(page)


def rerun(
    run: Annotated[Path, typer.Argument(metavar="DIR", help="The run folder to repeat.")],
    out: Out,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run a run folder again. The exit status is 1 if its summary comes out different."""
    from sliceloop.report import rerun as api

    different = api.rerun(run, out, force)
    if json:
        print_json({"same": not different, "different": different})
    else:
        print(f"Different: {', '.join(different[:10])}" if different else "The result is the same")
    raise typer.Exit(int(bool(different)))


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A radio run's folder.")],
    out: Out,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the table from pseudonym to UE here.")
    ] = None,
    json: Json = False,
) -> None:
    """Copy a run for sharing, with pseudonyms for IMSIs and no addresses or paths."""
    from sliceloop.loop.export import export_run

    done = export_run(run, out, key)
    if json:
        print_json(done)
        return
    print(f"{out}: {done['ues']} UEs under pseudonyms")
    if done["left_out"]:
        print("Left out:", ", ".join(done["left_out"]))
