"""Recorded CQI: a timed table such as G-NetTrack's, columns of CQIs, or a KPI log."""

import logging
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.files.seconds import TIME, elapsed, read_rows
from sliceloop.files.tables import Column, CsvTable, NoHeaderError, read_lines
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import NAMES, Kpi

_log = logging.getLogger(__name__)

_CQI = Column("cqi", required=True)
_UE = Column("ue", ("ue id", "rnti", "imsi"), "text")
_GNETTRACK = Column("network", ("NetworkMode", "NetworkTech"), "text")
_GIVE = "give time_s,cqi or a KPI log; for columns of CQIs, write the channel as FILE,row_ms=N"
_TITLE_LINES = 20


class Recorded(NamedTuple):
    """The seconds from which each CQI holds, and last the second at which the recording ends."""

    times: Floats
    cqi: Floats


@lru_cache(maxsize=512)
def read_channels(path: Path, row_ms: float | None, modified: int) -> list[Recorded]:
    """A recording for each UE in a file. A ``NoHeaderError`` says that it holds none."""
    if row_ms:
        columns = _columns(path)
        times = np.arange(len(columns[0]) + 1) * row_ms / 1000
        return [Recorded(times, cqi) for cqi in columns]
    try:
        table = read_rows(path, [TIME, _CQI, _UE, _GNETTRACK])
    except NoHeaderError:
        return _logged(path)
    if TIME.name not in table:
        raise NoHeaderError(path, "does not say how long a row lasts", _GIVE)
    times, cqi = elapsed(table), _cqis(table)
    ues = table.frame.get_column(_UE.name, default=pl.zeros(len(table), eager=True))
    each = pl.DataFrame({"ue": ues}).with_row_index().group_by("ue", maintain_order=True).all()
    return [_timed(table, times, cqi, rows.to_numpy()) for rows in each["index"]]


def _cqis(table: CsvTable) -> Floats:
    if _GNETTRACK.name not in table:
        return table.numbers(_CQI.name)
    # The app writes a dash, or Android's largest integer, while the phone tells it no CQI.
    cqi = table.frame[_CQI.name].to_numpy()
    told = (cqi >= 0) & (cqi <= 15)
    if not told.any():
        raise NoHeaderError(table.path, "has no CQI, which many phones hide", "use another log")
    if untold := len(told) - np.count_nonzero(told):
        _log.warning("%s: %d rows have no CQI, and keep the one before", table.path, untold)
    return cqi[np.maximum.accumulate(np.where(told, np.arange(len(cqi)), told.argmax()))]


def _timed(table: CsvTable, times: Floats, cqi: Floats, rows: Ints) -> Recorded:
    times, cqi = times[rows], cqi[rows]
    if (wrong := (cqi < 0) | (cqi > 15) | (np.diff(times, prepend=-np.inf) < 0)).any():
        line = table.lines[rows[wrong.argmax()]]
        raise UserError(
            f"{table.path}: line {line} needs a CQI from 0 to 15, and a time that rises"
        )
    last_step = times[-1] - times[-2] if len(times) > 1 else 0
    return Recorded(np.append(times, times[-1] + (last_step or 1)) - times[0], np.maximum(cqi, 1))


def _logged(path: Path) -> list[Recorded]:
    """Each UE's rows end to end, bridging those in which no report arrived."""
    try:
        log = read_log(path)
    except NoHeaderError as error:
        raise NoHeaderError(path, error.cause, _GIVE) from None
    if log.reported == {NAMES[Kpi.TIMESTAMP], NAMES[Kpi.DL_CQI]} and log.files[0].rebuilt:
        raise NoHeaderError(path, "does not say how long a row lasts", _GIVE)
    found = []
    for ue in np.unique(log.ues):
        cqi = log.kpis[log.ues == ue, Kpi.DL_CQI]
        if (reported := cqi >= 1).any():
            times = np.arange(len(cqi) + 1.0) * log.period_ms / 1000
            found.append(
                Recorded(times, np.interp(times[:-1], times[:-1][reported], cqi[reported]))
            )
    if not found:
        raise NoHeaderError(path, "holds no CQI report", _GIVE)
    return found


def _columns(path: Path) -> list[Floats]:
    """Every column, or those that a header calls CQI. ``read_table`` would need a header."""
    lines = read_lines(path)
    lines = lines.str.replace_all('"', "").str.strip_chars(" ").str.strip_chars_end(" \t,;|")
    numbers = lines[:_TITLE_LINES].str.contains(r"(^|[,;|\t]) *[\d.]+ *($|[,;|\t])|^[\d. ]+$")
    if not numbers.any():
        raise NoHeaderError(path, "has no row of numbers", "give a column of CQIs for each UE")
    first = numbers.arg_max() or 0
    places = np.flatnonzero((lines != "").to_numpy())
    header, places = lines.gather(places[places < first][-1:]), places[places >= first]
    separator = next((mark for mark in ";\t|," if mark in lines[first]), " ")
    lines = lines.gather(places).str.replace_all(r" +", " ")
    cells = (lines if separator == "," else lines.str.replace_all(",", ".")).str.split(separator)
    width = len(cells[0])
    headings = header[0].lower().split(separator) if len(header) else []
    headings = headings if len(headings) == width else [""] * width
    wanted = [at for at, name in enumerate(headings) if "cqi" in name]
    wanted = wanted or [at for at, name in enumerate(headings) if not re.match("time|ind", name)]
    columns = []
    for at in wanted or [0]:
        text = cells.list.get(at, null_on_oob=True).str.strip_chars()
        cqi = text.cast(pl.Float64, strict=False).to_numpy()
        if (wrong := ~((cqi >= 0) & (cqi <= 15)) | (cells.list.len() != width).to_numpy()).any():
            raise UserError(
                f"{path}: line {places[wrong.argmax()] + 1} needs {width} cells, with a CQI from "
                f"0 to 15 in column {at + 1}; fix it, or head the right columns cqi1, cqi2, ..."
            )
        columns.append(np.maximum(cqi, 1))
    return columns
