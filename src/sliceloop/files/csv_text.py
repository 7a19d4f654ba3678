"""A CSV file's text, with its header found and any cut last line taken off."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal

from sliceloop.core.errors import UserError
from sliceloop.files.blocks import Blocks

MAX_BYTES = 2 << 30

_SEPARATORS = ",;\t|"
_HEADER_LINES = 100
_HEADER_BYTES = 1 << 16


@dataclass(frozen=True)
class Column:
    """A wanted column. Headers match whatever their case, spacing and punctuation.

    Attributes:
        name: Its name in the table, and the first header looked for.
        aliases: Other headers, in order of preference.
        kind: A ``time`` column is Float64 if it holds numbers and Datetime if it holds dates.
    """

    name: str
    aliases: tuple[str, ...] = ()
    kind: Literal["number", "text", "time"] = "number"
    required: bool = False


class NoHeaderError(UserError):
    """The file is not the kind of table that was asked for."""


@dataclass(frozen=True)
class Header:
    """``line`` counts from 1, and ``end`` is the offset of the first byte after it."""

    cells: list[str]
    separator: str
    line: int
    end: int


@lru_cache(maxsize=1024)
def header_key(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.lower())


@dataclass(frozen=True)
class CsvText:
    path: Path
    data: bytes
    header: Header
    cut: bool


def open_csv(path: Path, columns: Sequence[Column], short_rows: bool = False) -> CsvText:
    blocks = Blocks(path)
    data = _content(blocks, columns)
    header = _find_header(path, data, columns)
    cut = _has_cut_line(data, header, blocks.cut, short_rows)
    return CsvText(path, data[: data.rfind(b"\n") + 1] if cut else data, header, cut)


def _content(blocks: Blocks, columns: Sequence[Column]) -> bytes:
    content = io.BytesIO()
    checked = False
    for block in blocks:
        content.write(block)
        if not checked and content.tell() > 1 << 24:
            # Refuse a big file of the wrong kind before loading it.
            _find_header(blocks.path, content.getvalue().replace(b"\r", b"\n"), columns)
            checked = True
        if content.tell() > MAX_BYTES:
            raise UserError(f"{blocks.path}: over {MAX_BYTES >> 30} GiB of text; split the file")
    data = content.getvalue()
    return data if b"\n" in data[:_HEADER_BYTES] else data.replace(b"\r", b"\n")


def locate(cells: Sequence[str], columns: Sequence[Column]) -> dict[str, int]:
    """Where each wanted column is among a header's cells."""
    places = {header_key(cell): index for index, cell in reversed(list(enumerate(cells)))}
    found = {}
    for column in columns:
        for spelling in (column.name, *column.aliases):
            if (key := header_key(spelling)) in places:
                found[column.name] = places[key]
                break
    return found


def _find_header(path: Path, data: bytes, columns: Sequence[Column]) -> Header:
    """The line near the top, and the separator, that name the most wanted columns."""
    best, found, end = None, dict[str, int](), 0
    for number, raw in enumerate(islice(io.BytesIO(data[:_HEADER_BYTES]), _HEADER_LINES), 1):
        end += len(raw)
        line = raw.decode("utf-8-sig", "replace").strip("\r\n").replace("\r", " ")
        for separator in [mark for mark in _SEPARATORS if mark in line] or ",":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if len(places := locate(cells, columns)) > len(found):
                best, found = Header(cells, separator, number, end), places
        if len(found) >= min(3, len(columns)):
            break
    if best is None:
        names = ", ".join(column.name for column in columns[:6])
        cause = "no header found" if data.strip() else "the file is empty"
        raise NoHeaderError(f"{path}: {cause}; give a UTF-8 CSV file with columns such as {names}")
    for column in columns:
        if column.required and column.name not in found:
            spellings = " or ".join((column.name, *column.aliases[:2]))
            raise NoHeaderError(f"{path}: no {column.name} column; add one headed {spellings}")
    keys = [header_key(cell) for cell in best.cells]
    for index in found.values():
        if keys.count(keys[index]) > 1:
            raise UserError(f"{path}: two columns are headed {best.cells[index]!r}; delete one")
    return best


def width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    return next((i + 1 for i in reversed(range(len(cells))) if cells[i].strip()), 0)


def _has_cut_line(data: bytes, header: Header, stream_cut: bool, short_rows: bool) -> bool:
    start = data.rfind(b"\n") + 1
    if start < header.end:
        return False
    last = data[start : start + _HEADER_BYTES].decode(errors="replace").replace("\r", "").strip(" ")
    if stream_cut or short_rows or not last:
        return stream_cut
    cells = next(csv.reader([last], delimiter=header.separator))
    return len(cells) < width(header.cells) or last.count('"') % 2 == 1
