"""``sliceloop gnb``. Each module of ``PROTOCOLS`` has a ``command`` that returns a ``Served``."""

import importlib
from typing import Any

import typer
from typer.core import TyperGroup

from sliceloop.cli.common import options_of
from sliceloop.cli.gnb.shared import run

#: The first is the one that runs when none is named.
PROTOCOLS = ("scope", "ocudu", "e2")


class _Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args and (not args[0].startswith("-") or args[0] in ("-h", "--help"))
        return super().parse_args(ctx, args if named else [PROTOCOLS[0], *args])


app = typer.Typer(
    cls=_Group, epilog="With no protocol named, it speaks SCOPE's: see `gnb scope --help`."
)
for _name in PROTOCOLS:
    _own = importlib.import_module(f"{__name__}.{_name}").command
    app.command(_name, help=_own.__doc__)(options_of("served", _own)(run))
