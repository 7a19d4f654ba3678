"""Turns a scenario's tables, as a user writes them, into what ``Scenario`` checks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.slices import PAPER_SLICES, SLICES, Slice
from sliceloop.system.plugins import anchored
from sliceloop.traffic.play import Phase

_CONTROLLER_KEYS = {"policy", "classifier", "cpu"}
_PATH_KEYS = {
    *("traces", "files", "kubeconfig", "capture", "gnb_config", "load", "samples", "a1", "f1ap"),
    "rates",
}


def listed_slices(tables: Mapping[str, Any]) -> list[Slice]:
    """A slice with one of the paper's names starts from the paper's slice."""
    paper = {one.name: one.given() for one in PAPER_SLICES}
    slices = []
    for name in SLICES if tables.keys() <= paper.keys() else tables:
        table = tables.get(name, {})
        try:
            given = table.given() if isinstance(table, Slice) else dict(table)
            if not isinstance(table, Slice) and given.get("name", name) != name:
                raise UserError("takes its name from its heading; leave name out")
            slices.append(Slice(**paper.get(name, {}) | given | {"name": name}))
        except (ValueError, TypeError) as error:
            raise UserError(f"slices.{name}: {error}") from None
    return slices


def has_traffic(tables: Mapping[str, Any]) -> bool:
    cells = tables.get("cells")
    plans = (one for one in cells if isinstance(one, dict)) if isinstance(cells, list) else ()
    return any(one.keys() & {"ues", "users"} for one in plans)


def check_numbering(names: Sequence[str], radio: Mapping[str, Any]) -> None:
    """SCOPE knows a slice by its place, and the paper's names always take the paper's places."""
    reordered = set(names) <= set(SLICES) and list(names) != sorted(names, key=SLICES.index)
    if reordered and radio.get("plant") == "scope" and not radio.get("numbering"):
        raise UserError(
            f"the slices are written as {', '.join(names)}, but are numbered {', '.join(SLICES)}; "
            'write them in that order, or give radio.numbering, such as "coloran"'
        )


def with_paths_from(value: Any, folder: Path, key: str = "") -> Any:
    """The tables with each file that they name found from ``folder``."""
    if isinstance(value, dict):
        return {name: with_paths_from(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_paths_from(item, folder, key) for item in value]
    if not (value and isinstance(value, str)):
        return value
    if key in _CONTROLLER_KEYS:
        return anchored(value, folder)
    place = folder / Path(value).expanduser()
    if key == "workload":
        named = not value.endswith(".json")
    elif key in ("play", "traffic"):
        named = not Phase.model_construct(play=value).file or not (place.suffix or place.exists())
    else:
        # A folder named like a built-in, such as a run called `fading`, must not stand in for it.
        file = Path(str(place).partition(",row_ms=")[0])
        named = key != "channel" or value in ("testbed", "fading") or not file.exists()
    return str(place) if key in _PATH_KEYS or not named else value
