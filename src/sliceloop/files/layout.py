"""How a CSV file is laid out: its separator, its decimal mark, and the rows that head it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal

from sliceloop.core.errors import UserError
from sliceloop.files.values import PERCENT

_SEPARATORS = ",;\t|"
_HEADER_LINES = 100
_HEADER_BYTES = 1 << 16
_ENOUGH_PROOFS = 50
_UNIT_ENDS = (")", "]", *PERCENT)
_WITH_UNIT = (
    re.compile(r"(.+?)\s*[(\[](?:in )?(.*)[)\]]"),
    re.compile(r"(.+?)[\s_]*(%)"),
    re.compile(r"(.+?)(?:[\s_]in)?[\s_-]([^\s_]+)"),
)


@dataclass(frozen=True)
class Column:
    """A wanted column. Headers match whatever their case, spacing and punctuation.

    Attributes:
        name: Its name in the table, and the first header looked for.
        aliases: Other headers, in order of preference.
        kind: A ``time`` column is Float64 if it holds numbers and Datetime if it holds dates.
        units: The units that a header or a cell may name, each with its factor.
    """

    name: str
    aliases: tuple[str, ...] = ()
    kind: Literal["number", "text", "time"] = "number"
    required: bool = False
    units: Mapping[str, float] = field(default_factory=dict)

    def factor(self, unit: str) -> float | None:
        """Letter case counts only where it tells bits from bytes."""
        return self.units.get(unit, self.units.get(unit.lower()))


class NoHeaderError(UserError):
    """The file is not the kind of table that was asked for. ``cause`` says why, without the fix."""

    def __init__(self, path: Path, cause: str, fix: str) -> None:
        super().__init__(f"{path}: {cause}; {fix}")
        self.path, self.cause, self.fix = path, cause, fix

    def __reduce__(self) -> tuple[type, tuple[Path, str, str]]:
        return type(self), (self.path, self.cause, self.fix)


@dataclass(frozen=True)
class Header:
    """One header row.

    Attributes:
        line: Its number, from 1.
        places: The index in ``cells`` of each wanted column that it has.
        units: The unit that it names for a column.
    """

    cells: list[str]
    line: int
    places: dict[str, int]
    units: dict[str, str]

    @cached_property
    def width(self) -> int:
        """The number of cells up to the last that holds something."""
        return max(index for index, cell in enumerate(self.cells, 1) if cell.strip())


@dataclass(frozen=True)
class Layout:
    """``body`` is the offset after the first of ``headers``. Appended tables bring the others."""

    separator: str
    decimal: str
    headers: list[Header]
    body: int
    numeric: Sequence[int]  # the places that Polars may parse as numbers


def settle_layout(path: Path, text: bytes, columns: Sequence[Column]) -> Layout:
    """Find the header, the separator and the decimal mark, or refuse the file with the cause."""
    try:
        text.isascii() or text.decode()
    except UnicodeDecodeError as error:
        cause = f"is not UTF-8 text (line {len(text[: error.start + 1].splitlines())})"
        raise NoHeaderError(path, cause, "save it as CSV in UTF-8") from None
    header, separator, body = _first_header(path, text, columns)
    headers = [header, *_later_headers(text, body, separator, header, columns)]
    places, decimal = header.places, "."
    numeric = [places[c.name] for c in columns if c.kind != "text" and c.name in places]
    # Where semicolons part the cells, points often group thousands, so they too need proof.
    doubted = ",." if separator == ";" else ","
    if any(text.find(ord(mark), body) >= 0 for mark in ('"' if separator == "," else doubted)):
        lines = re.compile(b".+").finditer(text, body)
        rows = (split_line(line[0], separator) for line in lines)
        cells = (row[index] for row in rows for index in numeric if index < len(row))
        decimal = _decimal_mark(path, cells, doubted)
    plain = decimal == "." and len(headers) == 1
    return Layout(separator, decimal, headers, body, numeric if plain else ())


def with_others(layout: Layout, columns: Sequence[Column]) -> tuple[Layout, list[str]]:
    """The layout with a place for each further column whose heading is its own, and their names."""
    first, wanted = layout.headers[0], {column.name for column in columns}
    before, names = set(first.places.values()), dict[str, None]()
    for header in layout.headers:
        taken = set(header.places.values())
        cells = ((at, cell) for at, cell in enumerate(header.cells) if cell and at not in taken)
        found = {at: re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for at, cell in cells}
        counts = Counter(found.values())
        for at, name in found.items():
            if name and counts[name] == 1 and name not in wanted:
                header.places[name], names[name] = at, None
    added = set(first.places.values()) - before if layout.numeric else ()
    return replace(layout, numeric=[*layout.numeric, *added]), list(names)


def split_line(line: bytes, separator: str) -> list[str]:
    text = line[:_HEADER_BYTES].decode(errors="ignore").strip("\ufeff\n")
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])


@lru_cache(maxsize=1024)
def header_key(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.lower())


def _header(cells: list[str], line: int, columns: Sequence[Column]) -> Header:
    header = Header(cells, line, {}, {})
    plain = {header_key(cell): (i, "") for i, cell in reversed(list(enumerate(cells)))}
    for column in columns:
        known = dict(plain)
        for key, (index, unit) in _with_units(cells, column).items() if column.units else ():
            if key not in plain or plain[key][0] == index:  # "rate" wins over "rate (peak)"
                known[key] = index, unit
        keys = map(header_key, (column.name, *column.aliases))
        if found := next((known[key] for key in keys if key in known), None):
            header.places[column.name], unit = found
            if unit:
                header.units[column.name] = unit
    return header


def _with_units(cells: list[str], column: Column) -> dict[str, tuple[int, str]]:
    """The place and unit of headers such as ``Time (min)``, ``cpu_usage_cores`` and ``kbps``."""
    found = {}
    for index, cell in reversed(list(enumerate(cell.strip()[:200] for cell in cells))):
        match = next(filter(None, (pattern.fullmatch(cell) for pattern in _WITH_UNIT)), None)
        if match and (cell.lower().endswith(_UNIT_ENDS) or column.factor(match[2])):
            found[header_key(match[1])] = found[header_key(cell)] = index, match[2].strip()
        elif column.factor(cell):
            found[header_key(cell)] = index, cell
    return found


def _first_header(path: Path, text: bytes, columns: Sequence[Column]) -> tuple[Header, str, int]:
    """The line near the top, and the separator, that name the most wanted columns."""
    best, end = (Header([], 0, {}, {}), ",", 0), 0
    for number, line in enumerate(islice(io.BytesIO(text[:_HEADER_BYTES]), _HEADER_LINES), 1):
        end += len(line)
        for separator in [mark for mark in _SEPARATORS if ord(mark) in line] or ",":
            header = _header(split_line(line, separator), number, columns)
            if len(header.places) > len(best[0].places):
                best = header, separator, end
        if len(best[0].places) >= min(3, len(columns)):
            break
    header = best[0]
    if not header.places:
        names = ", ".join(column.name for column in columns[:6])
        raise NoHeaderError(path, _no_header(text), f"give a CSV file with columns such as {names}")
    for column in columns:
        if column.required and column.name not in header.places:
            spellings = " or ".join((column.name, *column.aliases[:2]))
            raise NoHeaderError(path, f"has no {column.name} column", f"head one {spellings}")
    keys = [header_key(cell) for cell in header.cells]
    for index in header.places.values():
        if keys.count(keys[index]) > 1:
            raise UserError(f"{path}: two columns are headed {header.cells[index]!r}; delete one")
    return best


def _no_header(text: bytes) -> str:
    start = text[:_HEADER_BYTES].decode(errors="ignore").lstrip().partition("\n")[0]
    if not start:
        return "is empty"
    if "\0" in start:
        return "is not UTF-8 text"
    if start[0] in "{[":
        return "is JSON, not CSV"
    return f"has no known column (it starts {start[:60]!r})"


def _later_headers(
    text: bytes, body: int, separator: str, first: Header, columns: Sequence[Column]
) -> Iterator[Header]:
    names = [first.cells[index].strip().encode() for index in first.places.values()][:2]
    # Most logs hold no letter at all, and looking for one is far quicker than for a word.
    names = [re.escape(name) for name in names if all(text.find(c, body) >= 0 for c in name)]
    patterns = (re.compile(b'%s[" ]*[%c\n]' % (name, ord(separator))) for name in names)
    hits = (hit.start() for pattern in patterns for hit in pattern.finditer(text, body))
    line, counted = first.line + 1, body
    for start in sorted({text.rfind(b"\n", 0, hit) + 1 for hit in hits}):
        line, counted = line + text.count(b"\n", counted, start), start
        cells = split_line(text[start : text.find(b"\n", start)], separator)
        header = _header(cells, line, columns)
        if len(header.places) >= min(3, len(first.places)):
            yield header


def _decimal_mark(path: Path, cells: Iterator[str], doubted: str) -> str:
    """The mark that the cells prove. ``1,234`` proves nothing, since it reads both ways."""
    proofs, doubtful = Counter[str](), None
    for cell in cells:
        if not (number := re.match(r"[-+\u2212]?(\d*([.,])[\d.,]*\d)(?![\d.,/:-])", cell)):
            continue
        digits, marks = number[1], re.sub(r"\d", "", number[1])
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
            doubtful = doubtful or (cell if marks in doubted else None)
        elif marks.count(marks[-1]) == 1:
            proofs[marks[-1]] += 1
        elif re.fullmatch(r"\d{1,3}([.,]\d{3})+", digits):
            proofs["," if marks[-1] == "." else "."] += 1
        if proofs.total() == _ENOUGH_PROOFS:
            break
    if doubtful and proofs[","] == proofs["."]:
        raise UserError(
            f"{path}: the mark in {doubtful!r} may stand for decimals or thousands; save it with "
            "commas between cells, decimal points and no thousands separator"
        )
    return "," if proofs[","] > proofs["."] else "."
