"""The entry point. Only the command that was asked for is imported, so start-up stays quick."""

import atexit
import gc
import importlib
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from sliceloop import __version__
from sliceloop.core.errors import UserError

#: These commands are functions of their own name in a module that they share.
_SHARED = {
    **dict.fromkeys(("demo", "simulate", "run"), "run"),
    **dict.fromkeys(("report", "rerun", "export"), "folder"),
}
#: Any other lives in ``sliceloop.cli.NAME``, as a Typer group ``app`` or a function ``command``.
COMMANDS = {
    "demo": "Keep four slices' SLAs on a simulated cell, and write a report.",
    "simulate": "Run the radio loop on the twin and record its KPIs.",
    "run": "Run a scenario file: cells, traffic, plants and controllers.",
    "compare": "Run policies on the same simulated trials, and take paired differences.",
    "plan": "Say whether a scenario's SLAs fit, and whether a constant keeps them.",
    "report": "Draw a run folder, or compare several.",
    "rerun": "Run a run folder again, and check that the result is the same.",
    "export": "Copy a run folder with pseudonyms, for sharing.",
    "trace": "Inspect, import, split, generate and plot packet traces.",
    "kpi": "Inspect, plot and convert KPI logs.",
    "twin": "Fit the twin to real logs, or check it against them.",
    "classifier": "Train, evaluate and apply traffic classifiers.",
    "prb": "Train, improve and compare PRB policies.",
    "cpu": "Train, compare and run CPU controllers.",
    "xapp": "Observe or control a live base station.",
    "restore": "Give live systems back what killed runs left changed.",
    "gnb": "Serve the twin as a base station.",
    "replay": "Replay traces over UDP on a real link.",
    "ipsec": "Protect the link between gNB and RIC.",
    "data": "Fetch public datasets.",
    "reproduce": "Rebuild both papers' tables and figures.",
    "doctor": "Say what this machine can run, and how to get the rest.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sliceloop").setLevel(logging.INFO)
    # Our matrices are small, and on a busy machine BLAS threads spend their time waiting.
    if os.environ.setdefault("OPENBLAS_NUM_THREADS", "1") == "1":
        threadpool_limits(1, "blas")  # NumPy's was loaded before the variable was set
    # Imports and compiling make many objects and little garbage, and at exit none of it matters.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if "" not in sys.path:  # a user's controller may import the files beside it
        sys.path.append("")
    # A batch system's SIGTERM then unwinds as Ctrl-C does, and leaves a readable run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = _build(arguments[0] if arguments else "")(
            arguments or ["--help"], prog_name="sliceloop", standalone_mode=False
        )
    except UserError as error:
        _fail(str(error).replace("pass force=True", "pass --force"))
    except typer.TyperException as error:
        _fail(f"{error.format_message()} (see --help)")
    except KeyboardInterrupt:
        sys.exit(130)
    except SystemError as error:
        if not _interrupted(error):
            raise
        sys.exit(130)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    else:
        sys.exit(status if isinstance(status, int) else 0)


def _interrupted(error: BaseException | None) -> bool:
    """Numba wraps a Ctrl-C that lands while it returns an array."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _interrupted(error.__cause__)
    )


def _fail(message: str) -> None:
    print("sliceloop:", *message.split(), file=sys.stderr)
    sys.exit(2)


def _build(wanted: str) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name, summary in COMMANDS.items():
        if name != wanted:
            app.command(name, help=summary)(lambda: None)  # listed by --help, never run
        elif name in _SHARED:
            app.command(name)(pkgutil.resolve_name(f"sliceloop.cli.{_SHARED[name]}:{name}"))
        elif hasattr(module := importlib.import_module(f"sliceloop.cli.{name}"), "app"):
            app.add_typer(module.app, name=name, help=summary)
        else:
            app.command(name)(module.command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Closed-loop 5G slice control, on a calibrated twin or a real base station."""
