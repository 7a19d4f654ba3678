"""Choosing packets by app, and the map from app to class."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from sliceloop.core.arrays import Array, Bools
from sliceloop.core.errors import UserError
from sliceloop.core.slices import UNKNOWN, Label, parse_class
from sliceloop.traffic.packets import Packets

_TRAILER_NAME_BYTES = 19


def of_apps(packets: Packets, patterns: Sequence[str]) -> Bools:
    """Which packets belong to any of some apps, given by name, package, user id or ``*`` glob."""
    apps = _apps(packets)
    chosen = np.zeros(len(packets.app_names), bool)
    for pattern in patterns:
        matching = [_matches(pattern, names) for names in packets.app_names]
        if not any(matching):
            raise UserError(f"{packets.path}: no app is {pattern!r}; {_listing(packets)}")
        chosen |= matching
    return np.asarray(chosen[apps])


def classes_of(packets: Packets, app_map: Mapping[str, int]) -> Array:
    """Each packet's class, or ``UNKNOWN``. The first pattern that fits an app decides."""
    apps = _apps(packets)
    labels = [
        next((label for pattern, label in app_map.items() if _matches(pattern, names)), UNKNOWN)
        for names in packets.app_names
    ]
    if set(labels) == {UNKNOWN}:
        raise UserError(f"{packets.path}: the map names none of its apps; {_listing(packets)}")
    return np.asarray(np.array(labels, np.int16)[apps])


def parse_app_map(entries: Sequence[str]) -> dict[str, Label]:
    """Read entries that are each ``APP=CLASS``, or a CSV file with the columns app and class."""
    from sliceloop.files.tables import Column, read_table

    classes: dict[str, Label] = {}
    for entry in entries:
        if "=" in entry and not Path(entry).is_file():
            app, _, label = entry.rpartition("=")
            classes.setdefault(app.strip(), parse_class(label))
            continue
        columns = (
            Column("app", ("app name", "package", "name"), "text", required=True),
            Column("class", ("slice", "label"), "text", required=True),
        )
        table = read_table(Path(entry), columns, short_rows=True)
        if not len(table) and not table.damaged:
            raise UserError(f"{entry}: lists no app; add a line for each")
        if table.damaged:
            raise UserError(f"{entry}: line {table.damaged[0]} has too many cells; quote commas")
        for line, (app, name) in zip(table.lines, table.frame.rows(), strict=True):
            try:
                if not app:
                    raise UserError("names no app; write its name, or * for all")
                classes.setdefault(" ".join(app.split()), parse_class(name or ""))
            except UserError as error:
                raise UserError(f"{entry}: line {line}: {error}") from None
    return classes


def _apps(packets: Packets) -> Array:
    if packets.apps is None:
        raise UserError(
            f"{packets.path}: has no app data; record with PCAPdroid's extensions switched on, "
            "or use the whole capture"
        )
    return packets.apps


def _matches(pattern: str, names: Sequence[str]) -> bool:
    cut = pattern.encode()[:_TRAILER_NAME_BYTES].decode(errors="ignore").strip()
    spellings = pattern.casefold(), cut.casefold()
    folded = [name.strip().casefold() for name in names]
    return any(name in spellings or fnmatchcase(name, spellings[0]) for name in folded)


def _listing(packets: Packets) -> str:
    return "it has " + ", ".join(sorted({repr(names[0]) for names in packets.app_names}))
