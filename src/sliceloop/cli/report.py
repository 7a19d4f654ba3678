"""``sliceloop report``."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.common import Dashboard, DashboardAt, Force, dashboard_for
from sliceloop.core.errors import UserError
from sliceloop.files.output import check_output
from sliceloop.loop.folder import Run


def command(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE.html",
            help="[default: DIR/report.html, or comparison.html for several]",
        ),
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
    write_report(runs, page)
    print(page)
