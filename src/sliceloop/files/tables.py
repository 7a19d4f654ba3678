"""CSV files as users save them, read by column name.

Any of four separators, any letter case and column order, titles above the header, empty rows,
repeated headers, decimal commas and gzip all give the clean file's table. A clean file goes
straight through Polars; the rest are walked row by row.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.files.cells import is_clock, to_numbers, to_times
from sliceloop.files.csv_text import Column, CsvText, Header, NoHeaderError, locate, open_csv, width

__all__ = ["Column", "NoHeaderError", "Table", "parse_table", "read_table"]

_BATCH_ROWS = 20_000
_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}


@dataclass(frozen=True)
class Table:
    """The wanted columns that a file has.

    Attributes:
        frame: An empty cell is null; text where a number belongs is NaN.
        header: The file's own header.
        lines: The line number of each row.
        damaged: The line numbers of rows left out for having the wrong number of fields.
        skipped: Lines left out, counted by cause. Empty ones are not counted.
    """

    path: Path
    frame: pl.DataFrame
    header: Sequence[str]
    lines: Ints
    damaged: Sequence[int] = ()
    skipped: Counter[str] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.frame

    @property
    def positions(self) -> Ints:
        """Each row's index among the file's data rows, damaged ones included."""
        return np.arange(len(self)) + np.searchsorted(self.damaged, self.lines)

    def numbers(self, name: str) -> Floats:
        """A column that must hold a finite number in every row."""
        values = self.frame[name].to_numpy()
        if (bad := ~np.isfinite(values)).any():
            line = self.lines[bad.argmax()]
            raise UserError(f"{self.path}: line {line} has no number for {name}; mend or delete it")
        return values


def read_table(path: Path, columns: Sequence[Column], *, short_rows: bool = False) -> Table:
    """Read ``columns`` from a CSV file, gzipped or not.

    Args:
        short_rows: Whether a row may leave off its last cells, as hand-written files do.
            Otherwise such a row counts as damaged.
    """
    return parse_table(open_csv(path, columns, short_rows), columns, short_rows)


def parse_table(text: CsvText, columns: Sequence[Column], short_rows: bool = False) -> Table:
    path, data, header = text.path, text.data, text.header
    table = _read_clean(path, data, header, columns)
    if table is None:
        table = _read_untidy(path, data, header, columns, short_rows)
    if not text.cut:
        return table
    damaged = [*table.damaged, data.count(b"\n") + 1]
    skipped = table.skipped + Counter({"cut last line": 1})
    return Table(path, table.frame, table.header, table.lines, damaged, skipped)


def _read_clean(path: Path, data: bytes, header: Header, columns: Sequence[Column]) -> Table | None:
    """The table, if every row is whole and every number plain."""
    places = locate(header.cells, columns)
    kinds = {places[column.name]: column.kind for column in columns if column.name in places}
    first = data[header.end : header.end + 4096].decode(errors="replace").splitlines()[:1]
    cells = enumerate(next(csv.reader(first, delimiter=header.separator), []))
    clocks = {index for index, cell in cells if kinds.get(index) == "time" and ":" in cell}
    numeric = {index for index, kind in kinds.items() if kind != "text"} - clocks
    if not numeric:
        return None  # nothing would reveal a repeated header
    names = [f"_{index}" for index in range(len(header.cells))]
    schema = {name: pl.Float64 if i in numeric else pl.String for i, name in enumerate(names)}
    body = data[header.end :]
    try:
        frame = pl.read_csv(
            body, has_header=False, separator=header.separator, schema=schema, encoding="utf8-lossy"
        )
    except pl.exceptions.PolarsError:
        return None
    if frame[names[-1]].has_nulls():  # Polars pads short and empty rows without a word
        whole = body.count(header.separator.encode()) == len(frame) * (len(names) - 1)
        if not whole or frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return None
    wanted = {}
    for name, index in places.items():
        values = frame[names[index]]
        if index in clocks:
            if not is_clock(values):
                return None
            values = to_times(path, values)
        wanted[name] = _tidy(values) if kinds[index] == "text" else values
    return Table(path, pl.DataFrame(wanted), header.cells, np.arange(len(frame)) + header.line + 1)


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().replace("", None)


class _Walk:
    """Yields each whole row's wanted cells, following any later header to its new layout."""

    def __init__(self, header: Header, columns: Sequence[Column], short_rows: bool) -> None:
        self.header, self.columns, self.short_rows = header, columns, short_rows
        self.found: set[str] = set()
        self.lines: list[int] = []
        self.damaged: list[int] = []
        self.skipped: Counter[str] = Counter()
        self._follow(header.cells)

    def _follow(self, cells: Sequence[str]) -> None:
        places = locate(cells, self.columns)
        self.found.update(places)
        self.width = width(cells)
        self.picks = [places.get(column.name, -1) for column in self.columns]
        self.enough = min(3, len(places))
        self.spellings = {cells[i].strip().lower() for i in places.values()}

    def _is_header(self, cells: Sequence[str]) -> bool:
        if not any(cell.strip("\ufeff ").lower() in self.spellings for cell in cells[:3]):
            return False
        return len(locate(cells, self.columns)) >= self.enough

    def rows(self, body: bytes) -> Iterator[list[str]]:
        text = io.TextIOWrapper(io.BytesIO(body), "utf-8", errors="replace", newline="")
        reader = csv.reader(text, delimiter=self.header.separator, skipinitialspace=True)
        for cells in reader:
            if not (filled := width(cells)):
                continue
            line = self.header.line + reader.line_num
            if self._is_header(cells):
                self.skipped["repeated header"] += 1
                self._follow(cells)
            elif cells[0].strip(" :").lower() in _TOTALS:
                self.skipped["total row"] += 1
            elif filled > self.width or (len(cells) < self.width and not self.short_rows):
                self.skipped["wrong number of fields"] += 1
                self.damaged.append(line)
            else:
                cells += [""] * (1 + max(0, self.width - len(cells)))  # -1 picks an empty cell
                self.lines.append(line)
                yield [cells[pick] for pick in self.picks]


def _read_untidy(
    path: Path, data: bytes, header: Header, columns: Sequence[Column], short_rows: bool
) -> Table:
    walk = _Walk(header, columns, short_rows)
    rows = walk.rows(data[header.end :])
    schema = {column.name: pl.String for column in columns}
    batches = [pl.DataFrame(schema=schema)]
    try:
        while batch := list(islice(rows, _BATCH_ROWS)):
            batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    except csv.Error as error:
        line = walk.lines[-1] if walk.lines else header.line
        raise UserError(f"{path}: {error} after line {line}; look for a stray quote") from error
    text = pl.concat(batches)
    parsed, numeric = {}, []
    for column in (column for column in columns if column.name in walk.found):
        cells = text[column.name]
        if column.kind == "time" and is_clock(cells):
            parsed[column.name] = to_times(path, cells)
        elif column.kind == "text":
            parsed[column.name] = _tidy(cells.str.normalize("NFKC"))
        else:
            numeric.append(column.name)
    if numeric:
        parsed |= to_numbers(path, text.select(numeric)).to_dict()
    frame = pl.DataFrame({name: parsed[name] for name in schema if name in parsed})
    lines = np.array(walk.lines, np.int64)
    return Table(path, frame, header.cells, lines, walk.damaged, walk.skipped)
