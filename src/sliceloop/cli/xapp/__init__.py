"""``sliceloop xapp``. Each module of ``PROTOCOLS`` has a ``command`` that returns a scenario."""

import importlib

import typer

from sliceloop.cli.compose import compose
from sliceloop.cli.xapp.shared import run

PROTOCOLS = ("scope", "ocudu", "e2")

app = typer.Typer()
for _name in PROTOCOLS:
    app.command(_name)(compose(importlib.import_module(f"{__name__}.{_name}").command, run))
