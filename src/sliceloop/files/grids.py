"""CSV files of numbers as one array. Plain files skip Polars for a quicker compiled parser."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.files.csv_text import Column, CsvText, open_csv


@dataclass(frozen=True)
class Grid:
    """A column for each one asked for. What is absent, empty or unreadable is NaN.

    Attributes:
        values: Stored column by column. Dates are Unix milliseconds.
        positions: Each row's index among the file's ``input_rows``.
        unreadable: Cells that held something other than a number, by column.
    """

    values: Floats
    positions: Ints
    input_rows: int
    skipped: Counter[str]
    unreadable: Counter[str] = field(default_factory=Counter)


def read_grid(path: Path, columns: Sequence[Column], compiled: bool = True) -> Grid:
    """Read numeric columns from any file that ``sliceloop.files.tables`` can.

    Args:
        compiled: Whether to try the compiled parser, which takes most of a second to load.
    """
    text = open_csv(path, columns)
    if not compiled:
        return _from_table(text, columns)
    from sliceloop.files.plain_numbers import plain_values

    data = text.data if text.data.endswith(b"\n") else text.data + b"\n"
    end, repeats = min(text.header.end, len(data)), 0
    values = plain_values(np.frombuffer(data, np.uint8)[end:], text.header, columns)
    if values is None:  # each experiment appended to a file brings the header again
        parts = data[end - 1 :].split(b"\n" + data[data.rfind(b"\n", 0, end - 1) + 1 : end])
        if repeats := len(parts) - 1:
            values = plain_values(
                np.frombuffer(b"\n".join(parts), np.uint8)[1:], text.header, columns
            )
    if values is None:
        return _from_table(text, columns)
    skipped = +Counter({"repeated header": repeats, "cut last line": int(text.cut)})
    return Grid(values, np.arange(len(values)), len(values) + text.cut, skipped)


def _from_table(text: CsvText, columns: Sequence[Column]) -> Grid:
    import polars as pl

    from sliceloop.files.tables import parse_table

    table = parse_table(text, columns)
    values, unreadable = np.full((len(columns), len(table)), np.nan), Counter[str]()
    for index, column in enumerate(columns):
        if column.name in table:
            cells = table.frame[column.name]
            values[index] = (
                cells.dt.epoch("ms") if cells.dtype == pl.Datetime else cells
            ).to_numpy()
            unreadable[column.name] = int(np.isnan(values[index]).sum()) - cells.null_count()
    rows = len(table) + len(table.damaged)
    return Grid(values.T, table.positions, rows, table.skipped, +unreadable)
