"""``sliceloop restore``."""

import pkgutil
import sys
from collections.abc import Mapping
from typing import Annotated

import typer

from sliceloop.cli.common import print_json, print_table
from sliceloop.cli.options import Json
from sliceloop.system.originals import Claim, forget_leftover, restore_leftovers

#: Who restores each kind. Only those that are needed are imported, since E2 needs an extra.
_RESTORERS = {
    "cpu": "sliceloop.hosts.lease:restore",
    "scope": "sliceloop.ran.scope.plant:restore",
    "ocudu": "sliceloop.ran.ocudu.plant:restore",
    "e2": "sliceloop.ran.e2.endpoint:restore",
}


def command(
    forget: Annotated[
        str | None,
        typer.Option(metavar="TARGET", help="Only drop the original of one that is gone for good."),
    ] = None,
    json: Json = False,
) -> None:
    """Give base stations and user planes back what killed runs left changed."""
    if forget is None:
        print_outcomes(restore_leftovers(dict.fromkeys(_RESTORERS, _restore)), json)
    else:
        print_outcomes({forget: f"forgotten; it was {forget_leftover(forget).value}"}, json)


def print_outcomes(outcomes: Mapping[str, str], json: bool) -> None:
    """The status is 1 if any target could not be restored."""
    if json:
        print_json({"targets": outcomes})
    elif outcomes:
        print_table(["target", "outcome"], outcomes.items())
    else:
        print("Nothing was left changed.")
    if any(outcome.startswith("failed") for outcome in outcomes.values()):
        print("If one is gone for good, run: sliceloop restore --forget TARGET", file=sys.stderr)
        raise typer.Exit(1)


def _restore(claim: Claim) -> str:
    assert claim.original
    return str(pkgutil.resolve_name(_RESTORERS[claim.original.kind])(claim))
