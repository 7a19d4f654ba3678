"""Options and output that commands share."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from sliceloop.files.output import to_json

_Command = Callable[..., None]


def out_option(metavar: str | None, help: str | None = None) -> Any:
    return typer.Option("--out", "-o", metavar=metavar, help=help)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier output.")]
Seed = Annotated[int, typer.Option(min=0, help="Equal seeds give equal results.")]
Out = Annotated[Path, out_option("DIR", "The run folder to write.")]
Dashboard = Annotated[bool, typer.Option("--dashboard", help="Serve a live, read-only web view.")]
DashboardAt = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Serve that view here, not on 127.0.0.1:8050."),
]


def options_of(name: str, make: Callable[..., Any]) -> Callable[[_Command], _Command]:
    """Give a command the options of ``make``, whose result it gets as its parameter ``name``.

    ``make`` reads one of the command's own options by having a plain parameter of that name.
    """

    def decorate(command: _Command) -> _Command:
        inner, outer = (inspect.signature(function).parameters for function in (make, command))
        options: dict[str, inspect.Parameter] = {}
        for key, option in outer.items():
            options |= inner if key == name else {key: option}

        @wraps(command)
        def run(**values: Any) -> None:
            values[name] = make(**{key: values[key] for key in inner})
            command(**{key: values[key] for key in outer})

        keywords = [option.replace(kind=option.KEYWORD_ONLY) for option in options.values()]
        run.__dict__["__signature__"] = inspect.Signature(keywords)
        run.__annotations__ = {key: option.annotation for key, option in options.items()}
        return run

    return decorate


def given(**options: Any) -> dict[str, Any]:
    """The options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def dashboard_for(
    folder: Path, wanted: bool, address: str | None
) -> AbstractContextManager[object]:
    """Serves the dashboard during its ``with`` block, if either option asked for it."""
    if not (wanted or address):
        return nullcontext()
    from sliceloop.report.dashboard import DEFAULT_ADDRESS, serving

    return serving(folder, address or DEFAULT_ADDRESS)


def print_json(value: Any) -> None:
    print(to_json(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print cells as plain text. Off a terminal, rows are never folded."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=240)).print(table)


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, float], None]]:
    """Yield ``update(done, total)``, which draws a bar on standard error if it is a terminal."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
