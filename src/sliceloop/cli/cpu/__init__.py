"""``sliceloop cpu``."""

import typer

from sliceloop.cli.cpu.live import load, restore, run, testbed
from sliceloop.cli.cpu.simulated import compare, fit, microopt, train

app = typer.Typer()
for _command in (compare, train, fit, microopt, run, restore, testbed, load):
    app.command()(_command)
