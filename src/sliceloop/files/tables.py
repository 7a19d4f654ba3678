"""CSV files as users save them, read by column name.

Any of four separators, any letter case and column order, titles above the header, empty rows,
repeated headers, decimal commas and gzip all give the clean file's table.
"""

import difflib
import io
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.files.blocks import read_whole
from sliceloop.files.layout import (
    Column,
    Header,
    Layout,
    NoHeaderError,
    settle_layout,
    split_line,
    with_others,
)
from sliceloop.files.values import MILLICORES, PERCENT, is_clock, to_numbers, to_times, usual_units

__all__ = ["Column", "CsvTable", "NoHeaderError", "read_lines", "read_own_table", "read_table"]

_TOTALS = ("total", "totals", "grand total", "subtotal", "sum", "average", "avg", "mean")
_LABELS = [case(word) for word in _TOTALS for case in (str, str.capitalize, str.title, str.upper)]
_FOOTER_ROWS = 10
_CHUNK = 1 << 18
_FLOAT, _TEXT = pl.Float64(), pl.String()


@dataclass(frozen=True)
class CsvTable:
    """The wanted columns that a file has.

    Attributes:
        frame: An empty cell is null; text where a number belongs is NaN.
        header: The file's own first header.
        lines: The line number of each row.
        damaged: The line numbers of rows left out for having the wrong number of fields.
        skipped: Lines left out, counted by cause. Empty ones are not counted.
        with_unit: The columns whose unit the file names. They are scaled by its factor.
        others: The columns that were not asked for by name, in lower case with underscores.
    """

    path: Path
    frame: pl.DataFrame
    header: Header
    lines: Ints
    damaged: Sequence[int]
    skipped: Counter[str]
    with_unit: Collection[str]
    others: Sequence[str]

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.frame

    @property
    def positions(self) -> Ints:
        """Each row's index among the file's data rows, damaged ones included."""
        return np.arange(len(self)) + np.searchsorted(self.damaged, self.lines)

    def heading(self, name: str) -> str:
        """What the file calls a column."""
        return self.header.cells[self.header.places[name]].strip()

    def numbers(self, name: str) -> Floats:
        """A column that must hold a finite number in every row."""
        values = self.frame[name].to_numpy()
        if (bad := ~np.isfinite(values)).any():
            line = self.lines[bad.argmax()]
            raise UserError(
                f"{self.path}: line {line} has no number for {name}; correct or delete it"
            )
        return values


def read_table(
    path: Path | str, columns: Sequence[Column], *, short_rows: bool = False, others: bool = False
) -> CsvTable:
    """Read ``columns`` from a UTF-8 CSV file, gzipped or not.

    Args:
        short_rows: Whether a row may leave off its last cells, as hand-written files do.
            Otherwise such a row counts as damaged.
        others: Whether to read every other headed column too, as numbers.
    """
    path = Path(path)
    layout, body, cut = _open(path, columns, short_rows)
    layout, further = with_others(layout, columns) if others else (layout, [])
    columns = [*columns, *map(Column, further)]
    cells, lines, fields = _split(path, body, layout)
    del body
    first, heads = layout.headers[0], [header.line for header in layout.headers]
    section = np.searchsorted(heads, lines, "right") - 1
    widths = np.array([header.width for header in layout.headers])[section]

    blank, totals = _blank_and_total_rows(cells)
    totals &= any(column.kind != "text" for column in columns)
    data = ~blank & ~totals & ~np.isin(lines, heads)
    # Rows may all end in spare separators, but one that alone has more is two rows run together.
    usual = np.median(fields[data]) if data.any() else 0
    wrong = fields > max(usual, *(len(header.cells) for header in layout.headers))
    wrong |= (fields < widths) & (not short_rows)
    for width in {header.width for header in layout.headers}:
        if (beyond := cells[width]).count():
            wrong |= (widths == width) & (beyond.str.strip_chars().fill_null("") != "").to_numpy()
    damaged = lines[data & wrong].tolist()
    counts = {
        "repeated header": len(heads) - 1,
        "total row": int(totals.sum()),
        "wrong number of fields": len(damaged),
        "cut last line": int(cut),
    }
    damaged += [int(lines.max(initial=first.line)) + 1] * cut

    kept = data & ~wrong
    frame, with_unit = _typed(path, _wanted(cells, layout, section, kept), layout, columns)
    return CsvTable(path, frame, first, lines[kept], damaged, +Counter(counts), with_unit, further)


def read_own_table(path: Path, title: str, columns: Sequence[Column]) -> CsvTable:
    """Read a table that sliceloop wrote and a user may have edited, with nothing left out unseen.

    Args:
        title: Its first line as it is written now, which ends in the format's version.
    """
    kind, _, version = title.rpartition(" ")
    given = re.search(rf"{kind} (\d+)", "".join(read_lines(path).head(1)))
    if given and int(given[1]) > int(version):
        raise UserError(f"{path}: has the newer format {given[1]}; upgrade sliceloop")
    table = read_table(path, columns)
    if table.damaged:
        raise UserError(f"{path}: line {table.damaged[0]} has the wrong number of fields; fix it")
    absent = [column.name for column in columns if column.name not in table]
    for place, heading in enumerate(table.header.cells):
        close = " or ".join(map(repr, difflib.get_close_matches(heading.lower(), absent, 2)))
        if close and place not in table.header.places.values():
            raise UserError(
                f"{path}: unknown column {heading.strip()!r}; did you mean {close}? "
                "Rename it, in that unit, or delete it"
            )
    return table


def read_lines(path: Path) -> pl.Series:
    """A file's lines, for tables that have no one header. Bytes that are not UTF-8 are replaced."""
    text = read_whole(path)[0].decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return pl.Series([text.replace("\r", "\n")]).str.split("\n").explode()


def _open(path: Path, columns: Sequence[Column], short_rows: bool) -> tuple[Layout, bytes, bool]:
    """The layout, the whole lines after the header, and whether a cut one followed them."""
    data, cut = read_whole(path)
    data = data.removeprefix(BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if cut := cut and not data.endswith(b"\n"):
        data = data[: data.rfind(b"\n") + 1]
    data = data.removesuffix(b"#eof\n")  # srsRAN 4G ends its tables so
    layout = settle_layout(path, data, columns)
    last = data[max(data.rfind(b"\n") + 1, layout.body) :]
    short = len(split_line(last, layout.separator)) < layout.headers[-1].width and not short_rows
    if last.strip() and (short or last.count(b'"') % 2):
        return layout, data[layout.body : -len(last)], True
    return layout, data[layout.body :] + b"\n" * bool(last), cut


def _split(path: Path, body: bytes, layout: Layout) -> tuple[list[pl.Series], Ints, Ints]:
    """The columns, as text unless all plain numbers, and each row's line and count of fields."""
    separator, first = layout.separator.encode(), layout.headers[0].line + 1
    quoted = b'"' in body and (body[:1] == b'"' or b'\n"' in body or separator + b'"' in body)
    lines, fields = _count_fields(body, separator, quoted)
    width = max(header.width for header in layout.headers) + 1  # one more shows a row too long

    def parse(numeric: Collection[int], places: list[int] | None = None) -> list[pl.Series]:
        return pl.read_csv(
            body,
            has_header=False,
            columns=places,
            separator=layout.separator,
            quote_char='"' if quoted else None,
            schema={str(at): _FLOAT if at in numeric else _TEXT for at in range(width)},
            ignore_errors=bool(numeric),
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
        ).get_columns()

    with suppress(pl.exceptions.ComputeError):
        # Ignoring errors would let a stray quote pass too.
        cells = parse(numeric := () if quoted else layout.numeric)
        if gapped := sorted({place for place in numeric if cells[place].has_nulls()}):
            for place, text in zip(gapped, parse((), gapped), strict=True):
                cells[place] = text
        if len(cells[0]) == len(lines):
            return cells, lines + first, fields
    odd = (number for number, line in enumerate(io.BytesIO(body), first) if line.count(b'"') % 2)
    where = next((f"line {number}" for number in odd), "a line")
    raise UserError(f"{path}: {where} has a quote that does not enclose a whole cell; remove it")


def _count_fields(body: bytes, separator: bytes, quoted: bool) -> tuple[Ints, Ints]:
    """Each row's last line, from 0, and its fields. Polars pads a short row without a word."""
    whole, inside, before = np.frombuffer(body, np.uint8), False, 0
    row_ends, separators = [np.zeros(0, bool)], [np.zeros(0, np.int64)]
    for chars in (whole[at : at + _CHUNK] for at in range(0, len(whole), _CHUNK)):
        ends, marks = np.flatnonzero(chars == ord("\n")), chars == ord(separator)
        quotes = np.flatnonzero(chars == ord('"')) if quoted else ends[:0]
        if quoted:
            spans = np.diff(quotes, prepend=0, append=len(chars))
            marks &= np.repeat((np.arange(len(spans)) & 1) == inside, spans)
        counts = before + np.add.reduceat(marks, np.append(0, ends), dtype=np.int32).cumsum()
        row_ends.append(np.searchsorted(quotes, ends) % 2 == inside)
        separators.append(counts[:-1])
        inside, before = inside ^ bool(len(quotes) % 2), counts[-1]
    lines = np.flatnonzero(np.concatenate(row_ends))
    return lines, np.diff(np.concatenate(separators)[lines], prepend=0) + 1


def _blank_and_total_rows(cells: list[pl.Series]) -> tuple[Bools, Bools]:
    """A total's label is its row's first cell, or any cell of one of the last rows."""
    blank, totals = np.zeros((2, len(cells[0])), bool)
    if leading := list(takewhile(lambda column: column.dtype == _TEXT, cells)):
        lead = pl.select(pl.coalesce(leading)).to_series().fill_null("").str.strip_chars(" \t:")
        blank[:], totals[:] = (lead == "").to_numpy(), lead.is_in(_LABELS).to_numpy()
    if blank.any():
        whole = pl.concat_str(pl.all(), ignore_nulls=True).str.strip_chars()
        blank[blank] = pl.DataFrame(cells).filter(blank).select(whole == "").to_series().to_numpy()
    rows = np.flatnonzero(~blank)
    ends = [*rows[:1].tolist(), *rows[-_FOOTER_ROWS:].tolist()]
    for text in (column for column in cells if column.dtype == _TEXT and column.count()):
        for end in ends:
            totals[end] |= (text[end] or "").strip(" \t:").lower() in _TOTALS
    return blank, totals & ~totals[ends].all()  # a label on every row names a kind of data


def _wanted(
    cells: list[pl.Series], layout: Layout, section: Ints, kept: Bools
) -> dict[str, pl.Series]:
    """The wanted columns by name, with each row following the header above it."""
    found, mask = {}, None if kept.all() else pl.Series(kept)
    for name in {name for header in layout.headers for name in header.places}:
        places = [header.places.get(name, -1) for header in layout.headers]
        column = cells[max(places)]
        for place in set(places) - {max(places)}:
            column = cells[place].zip_with(pl.Series(np.array(places)[section] == place), column)
        found[name] = column if mask is None else column.filter(mask)
    cells.clear()  # each column's text is freed once it is converted
    return found


def _typed(
    path: Path, cells: dict[str, pl.Series], layout: Layout, columns: Sequence[Column]
) -> tuple[pl.DataFrame, set[str]]:
    """Text, times and numbers in each column's own unit, and the columns that named a unit."""
    found, with_unit = {}, set()
    for column in (column for column in columns if column.name in cells):
        name, text = column.name, cells.pop(column.name)
        unit, *others = {h.units.get(name, "") for h in layout.headers if name in h.places}
        if others:
            raise UserError(f"{path}: its headers give {name} in different units; use one")
        if not column.units and text.dtype == _FLOAT:
            found[name] = text
            continue
        if column.kind == "text":
            text = text.str.strip_chars()
            found[name] = text.set(text == "", None)
            continue
        values, suffixes = text if text.dtype == _FLOAT else text.cast(_FLOAT, strict=False), None
        if layout.decimal == "," or values.null_count() > text.null_count():
            if column.kind == "time" and is_clock(text):
                found[name] = to_times(path, text, unit)
                continue
            values, suffixes = to_numbers(text, layout.decimal)
            if not column.units:
                values = values.set((suffixes != "%").fill_null(False), np.nan)
        if column.units and (unit or (suffixes is not None and suffixes.is_not_null().any())):
            values = _scaled(path, column, values, suffixes, unit)
            with_unit.add(name)
        found[name] = values
    return pl.DataFrame([values.alias(name) for name, values in found.items()]), with_unit


def _scaled(
    path: Path, column: Column, values: pl.Series, suffixes: pl.Series | None, unit: str
) -> pl.Series:
    """Values in the column's own unit. A unit in a cell overrides the header's."""
    units = pl.repeat(unit, len(values), eager=True)
    if suffixes is not None and not (unit.startswith("%") and column.factor(unit)):
        units = suffixes.fill_null(unit)
    named = units.filter(values.is_finite() & (values != 0)).unique(maintain_order=True)
    factors = {name: float(column.factor(name) or 0) for name in named}
    for odd in (name for name, factor in factors.items() if not factor):
        cause = f"is in {odd!r}, which is no known unit" if odd else "lacks a unit in places"
        if odd.lower() in PERCENT and column.units is MILLICORES:
            cause = "is in percent, of one core or of all"
        fix = f"end its header with {usual_units(column.units)}"
        raise UserError(f"{path}: {column.name} {cause}; {fix}")
    return values * units.replace_strict(factors, default=1.0, return_dtype=_FLOAT)
