"""``sliceloop xapp``. Each module of ``PROTOCOLS`` has a ``command`` that returns a scenario."""

import importlib

import typer

from sliceloop.cli.common import options_of
from sliceloop.cli.xapp.shared import run

PROTOCOLS = ("scope", "ocudu", "e2")

app = typer.Typer()
for _name in PROTOCOLS:
    _own = importlib.import_module(f"{__name__}.{_name}").command
    app.command(_name, help=_own.__doc__)(options_of("made", _own)(run))
