"""How a result's figures are named. Reports need this, and none of the simulator."""

from collections.abc import Iterator, Mapping
from typing import Any

#: A slice's name, or None for the cell as a whole, and a figure's.
Key = tuple[str | None, str]


def column(key: Key) -> str:
    """A figure's name in the table of trials, as in ``robots_late_share``."""
    return "_".join(filter(None, key))


def flatten(result: Mapping[str, Any]) -> Iterator[tuple[Key, Any]]:
    """The entries of a result and of its ``slices``."""
    yield from (((None, name), value) for name, value in result.items() if name != "slices")
    for owner, figures in result.get("slices", {}).items():
        yield from (((owner, name), value) for name, value in figures.items())
