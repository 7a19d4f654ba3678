"""Options that commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

_Command = Callable[..., None]


def out_option(metavar: str | None, help: str | None = None) -> Any:
    return typer.Option("--out", "-o", metavar=metavar, help=help)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
UeSlices = Annotated[
    list[str] | None,
    typer.Option(
        "--ue-slice",
        metavar="NAME=ID,ID",
        help="UEs known to be in a slice. An RNTI is 17921, 0x4601, or 4601 as on the console.",
    ),
]
ChartNumber = Annotated[
    int | None,
    typer.Option(
        "--chart", metavar="N", help="For a .pdf, .svg or .png, the page's chart. [default: 1]"
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier output.")]
Seed = Annotated[int, typer.Option(min=0, help="Equal seeds give equal results.")]
Out = Annotated[Path, out_option("DIR", "The run folder to write.")]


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
