"""Turns a missing optional package into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from sliceloop.core.errors import UserError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that only work with ``extra`` installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f"{error.name} is not installed; {install_command(extra)}") from error


def install_command(extra: str) -> str:
    return f"in the sliceloop checkout, run: pip install -c constraints.txt '.[{extra}]'"
