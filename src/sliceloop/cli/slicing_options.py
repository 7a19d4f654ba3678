"""Options of the commands that speak to, or as, a 5G base station. They build a ``Scenario``."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sliceloop.cli.options import given
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import Slice, Snssai
from sliceloop.experiment.scenario.nr import E2, Ocudu
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.ran.ratios import NR_PRBS, STANDARD_SST, Slicing

GnbConfig = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="OCUDU's own YAML, for its carrier, slices and ratios; repeat as for its -c.",
    ),
]
Plmn = Annotated[
    str | None,
    typer.Option(metavar="MCCMNC", help="The network that the slices are in. [default: 00101]"),
]
Slices = Annotated[
    list[str] | None,
    typer.Option(
        "--slice",
        metavar="NAME=SST[:SD]",
        help="A slice and its S-NSSAI; repeat for each. An SD is hexadecimal if it has six "
        "characters or starts with 0x.",
    ),
]
Resting = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=MIN-MAX", help="A slice's configured ratios, left on exit. Others have 0-100."
    ),
]
F1ap = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The gNB's log or F1AP capture, for each UE's slice."),
]
Prbs = Annotated[int | None, typer.Option(metavar="N", help="The carrier's PRBs. [default: 51]")]
Radio = Annotated[
    Literal["lte", "nr15", "nr30"] | None,
    typer.Option(help="NR at 15 or 30 kHz spacing. [default: the one that has --prbs]"),
]
Sharing = Annotated[
    bool | None,
    typer.Option(help="Whether a slice may exceed its share while PRBs are spare. [default: yes]"),
]

_FIRST_RNTI = 0x4601  # OCUDU counts up from here


def build(
    file: Path | None,
    table: type[Ocudu | E2],
    settings: dict[str, Any],
    carrier: dict[str, Any],
    slices: Sequence[str] | None,
    resting: Sequence[str] | None,
    control: bool,
) -> Scenario:
    """The scenario of an xApp: its file's, if it has one, changed by the options that were given.

    Args:
        settings: Keys of the ``[radio]`` table. Here and in ``carrier``, None was not given.
        control: Whether ratios will be commanded.
    """
    read, carrier = Scenario.read(file, table().plant) if file else None, given(**carrier)
    own = read.radio.given() if read and isinstance(read.radio, Ocudu | E2) else {}
    if read and not isinstance(read.radio, table):  # the same gNB, by the other route
        own = {key: own[key] for key in own.keys() & {"gnb_config", "plmn", "slicing", "f1ap"}}
    if "urls" in settings and not (settings["urls"] or "urls" in own):
        raise UserError("no gNB to dial; give --url ws://HOST:PORT")
    radio = table(**own | given(**settings))
    described = read or radio.gnb_config or (resting and "prbs" in carrier)
    if control and slices and not described:
        raise UserError(
            "a gNB cannot report its ratios or its carrier; beside --slice give --resting, "
            "as in embb=0-100, and --prbs, or else give its YAML with --gnb-config"
        )
    if "prbs" in carrier and "radio" not in carrier:
        stated = radio.defaults() if radio.gnb_config else read.cells[0].given() if read else {}
        carrier["radio"] = stated.get("radio") or _radio_with(carrier["prbs"])
    values: dict[str, Any] = {"radio": radio, "compare": {}}
    if not (read and read.user_plane.plant == "host"):
        values["user_plane"] = {"plant": "none"}
    values["cells"] = [plan.given() | carrier for plan in read.cells] if read else [carrier]
    if slices:
        values["slices"] = _slice_tables(slices, read.shape().slices if read else ())
    scenario = read.changed(**values) if read else Scenario(**values)
    if not resting:
        return scenario
    cell = scenario.shape()
    changed = list(cell.slices)
    for name, value in _settings(resting, r"(100|\d\d?)-(100|\d\d?)%?", "embb=10-80"):
        low, high = (int(number) / 100 for number in value.rstrip("%").split("-"))
        index = cell.index(name)
        changed[index] = changed[index].changed(min_share=low, max_share=high)
    return scenario.changed(slices=changed)


def stand_in(
    file: Path | None, plmn: str | None, slices: Sequence[str] | None, cell: Cell
) -> tuple[Cell, Slicing]:
    """A stand-in's default cell with the slices that were named, and its PLMN."""
    if file and slices:
        raise UserError(f"{file} gives the slices; set their snssai there, and leave out --slice")
    if slices:
        cell = cell.changed(
            slices=Scenario(radio=E2()).changed(slices=_slice_tables(slices)).slices
        )
    radio = Scenario.read(file).radio if file else None
    network = radio.network() if isinstance(radio, Ocudu | E2) else Slicing()
    return cell, network.changed(**given(plmn=plmn))


def _slice_tables(texts: Sequence[str], known: Sequence[Slice] = ()) -> dict[str, dict[str, Any]]:
    """``NAME=SST[:SD]`` as a scenario's ``slices``, over those that it has already."""
    tables = {one.name: one.given() for one in known}
    names = {name.lower(): name for name in (*tables, *STANDARD_SST)}
    typed: dict[str, Snssai] = {}
    for name, value in _settings(texts, r".+", "embb=1:42"):
        snssai, key = Snssai.parse(value), names.get(name.lower(), name)
        if typed.setdefault(key, snssai) != snssai:
            raise UserError(
                f"{key} is both {typed[key]} and {snssai}; give each slice its own name"
            )
        tables.setdefault(key, {})["snssai"] = snssai
    return tables


def ue_slices(texts: Sequence[str] | None, rntis: bool) -> dict[str, list[int]] | None:
    """``NAME=ID,ID`` by name.

    An id is hexadecimal with 0x or a letter in it. So is an RNTI of four digits from 4601 up,
    which is how the gNB's console prints those that it gives out.
    """
    ids: dict[str, list[int]] = {}
    number = r"(0x)?[0-9a-f]+"
    for name, value in _settings(texts or (), rf"{number}(,{number})*", "embb=0x4601,0x4602"):
        for text in value.split(","):
            printed = rntis and len(text) == 4 and int(text, 16) >= _FIRST_RNTI
            ids.setdefault(name, []).append(int(text, 10 if text.isdigit() and not printed else 16))
    return ids or None


def _settings(texts: Sequence[str], pattern: str, example: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        name, _, value = text.replace(" ", "").partition("=")
        if not re.fullmatch(pattern, value.lower(), re.ASCII):
            raise UserError(f"cannot read {text!r}; write it as in {example}")
        yield name, value.lower()


def _radio_with(prbs: int) -> str:
    radios = [radio for radio, sizes in NR_PRBS.items() if prbs in sizes.values()]
    if len(radios) != 1:
        raise UserError(
            f"{prbs} PRBs do not tell the subcarrier spacing; give --radio nr15 or nr30"
        )
    return radios[0]
