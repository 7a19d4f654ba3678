"""What commands do around a run: serve its dashboard and, if it is live, tune and show it."""

import gc
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sliceloop.cli.common import print_blocks, print_json

if TYPE_CHECKING:
    from sliceloop.experiment.scenario.schema import Scenario
    from sliceloop.loop.live.run import LiveRun, Monitor

Dashboard = Annotated[bool, typer.Option("--dashboard", help="Serve a live, read-only web view.")]
DashboardAt = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Serve that view here, not on 127.0.0.1:8050."),
]
Metrics = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics.")]
LogJson = Annotated[bool, typer.Option("--log-json", help="Log lines of JSON, and draw nothing.")]

_SWITCH_S = 0.0002
_FEW_THREADS = 4


def dashboard_for(
    folder: Path, wanted: bool, address: str | None
) -> AbstractContextManager[object]:
    """Serves the dashboard during its ``with`` block, if either option asked for it."""
    if not (wanted or address):
        return nullcontext()
    from sliceloop.report.dashboard import DEFAULT_ADDRESS, serving

    return serving(folder, address or DEFAULT_ADDRESS)


def run_and_print(
    scenario: "Scenario",
    kind: str,
    out: Path,
    control: bool,
    force: bool,
    json: bool,
    metrics: str | None = None,
    log_json: bool = False,
) -> None:
    """Run a scenario on its testbed. The status is 1 if a loop never decided or rows were lost."""
    from sliceloop.experiment.scenario.live import RunFailedError, record_on_testbed
    from sliceloop.loop.live.events import JsonLines

    for handler in logging.getLogger().handlers if log_json else ():
        handler.setFormatter(JsonLines())
    started: list[LiveRun] = []

    def tuned(live: "LiveRun") -> AbstractContextManager[Callable[[], None]]:
        started.append(live)
        return _tuned(live)

    monitors: list[Monitor] = [tuned] if log_json else [tuned, _terminal]
    with suppress(RunFailedError):  # it has been logged, and the results are still wanted
        record_on_testbed(scenario, out, control, force, monitors, kind=kind, metrics=metrics)

    from sliceloop.cli.live_view import closing_tables
    from sliceloop.loop.live.journal import UNRECORDED
    from sliceloop.report.answer import answer

    (live,) = started
    if json:
        print_json(live.summary)
    else:
        print_blocks([*answer(live.summary), *closing_tables(live)])
        if not live.folder.withdrawn:
            print(f"Recorded in {out}")
    if live.summary["failures"] or any(loop.counts[UNRECORDED] for loop in live.loops):
        raise typer.Exit(1)


@contextmanager
def _tuned(live: "LiveRun") -> Iterator[Callable[[], None]]:
    usual = sys.getswitchinterval()

    def tick() -> None:
        # By default, recording or drawing could keep a cell waiting for 5 ms at a time.
        # Among many threads, though, quick switches would leave no time for work.
        sys.setswitchinterval(_SWITCH_S if live.threads <= _FEW_THREADS else usual)

    gc.freeze()  # a full collection would walk all of Numba, and hold a decision up
    try:
        yield tick
    finally:
        gc.unfreeze()
        sys.setswitchinterval(usual)


def _terminal(live: "LiveRun") -> AbstractContextManager[Callable[[], None]]:
    from sliceloop.cli.live_view import terminal_view

    return terminal_view(live)
