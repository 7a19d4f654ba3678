"""KPI logs that are CSV tables: SCOPE's, srsRAN's, and KPM measurements by their 3GPP names."""

import string
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.core.slices import MAX_SLICES
from sliceloop.files.tables import Column, CsvTable, NoHeaderError, read_table
from sliceloop.files.values import MBPS
from sliceloop.kpi import fields
from sliceloop.kpi.formats.reports import (
    GIVE_A_LOG,
    USUAL_PERIOD_MS,
    Reports,
    assumed_period,
    from_fields,
)
from sliceloop.kpi.schema import NAMES, SCOPE_HEADERS, Kpi

_NOT_LETTERS = (string.punctuation + " ").encode()
_TIME = Column(NAMES[0], ("timestamp ms", "timestamp s", "time", "time ms", "time s"), "time")
_ANY_TIME = replace(_TIME, aliases=(*_TIME.aliases, "collectStartTime", "datetime", "time us"))
_SLICE_NAME = Column("slice_name", kind="text")
_SLICE = replace(_SLICE_NAME, aliases=("slice", "snssai", "nssai"))
_SLICE_ID = Column(NAMES[Kpi.SLICE_ID])
_UE_IDS = ("ue id", "imsi", "supi", "rnti", "amf ue ngap id", "gnb cu ue f1ap id", "ran ue id")
_UE = Column("ue", (*_UE_IDS, "ue index"), "text")

_SCOPE = (_TIME, *(Column(NAMES[kpi], (SCOPE_HEADERS[kpi],)) for kpi in list(Kpi)[1:]), _SLICE_NAME)
_KPM_RATES = (Column(name, units=MBPS) for name in (fields.DOWNLINK, fields.UPLINK))
_KPM = (*_KPM_RATES, _ANY_TIME, _UE, _SLICE, _SLICE_ID)
#: srsUE's name for one key of ``ue_list``, and srsRAN's own older name for another.
_SPELLINGS = {"bsr": ("ul_buff",), "dl_ri": ("ri",)}
_SRSRAN = (
    *(Column(key, _SPELLINGS.get(key, ())) for key in fields.UE_KEYS if key != "rnti"),
    *map(Column, ("pci", "nof_ue", "cc", "earfcn", "dl_bler", "ul_bler")),
    *(_ANY_TIME, replace(_UE, name="rnti", aliases=("ue", "ue id")), _SLICE, _SLICE_ID),
)
#: Columns that ``KpiLog.table`` and ``kpi convert`` add.
_OURS = ("ue", "segment", "file")
_UNIX_US = 1e15


def read_columns(path: Path, head: bytes, period_ms: int | None) -> Reports:
    letters = head.translate(None, _NOT_LETTERS).lower()
    columns, read = _SCOPE, _scope
    if b"txbrate" not in letters and b"drbuethp" in letters:
        columns, read = _KPM, _kpm
    elif b"txbrate" not in letters and b"dlbrate" in letters:
        columns, read = _SRSRAN, _srsran
    table = read_table(path, columns, others=True)
    values, unreadable = _numbers(table)
    reports = read(table, values)
    if period_ms is None and 2 * unreadable[_TIME.name] > len(table):
        raise UserError(
            f"{path}: cannot read the times in {table.heading(_TIME.name)!r}; write Unix "
            "time or YYYY-MM-DD HH:MM:SS, or give the time between rows with --period-ms"
        )
    if reports.format != "scope" and np.isnan(reports.kpis[:, Kpi.TIMESTAMP]).all():
        reports.period_ms = period_ms or USUAL_PERIOD_MS
        reports.warnings += assumed_period(period_ms)
    for name in table.others:
        if name in _OURS:
            del unreadable[name]
        elif 2 * unreadable[name] > len(table):
            del unreadable[name]
            reports.warnings.append(f"the column {name} is left out, since it is not numbers")
        elif name in values:
            reports.counters[name] = values[name]
    if _SLICE.name in table:
        reports.kpis[:, Kpi.SLICE_ID], reports.slice_names = _slices(table)
    reports.positions, reports.input_rows = table.positions, len(table) + len(table.damaged)
    reports.skipped += table.skipped
    reports.bad_values += unreadable
    return _one_row_a_report(reports) if reports.format == "srsue" else reports


def _numbers(table: CsvTable) -> tuple[dict[str, Floats], Counter[str]]:
    """Each column but those of text, with dates in Unix milliseconds, and its unreadable cells."""
    values, unreadable = {}, Counter[str]()
    for column in table.frame.get_columns():
        if isinstance(kind := column.dtype, pl.String):
            continue
        name, dates = column.name, isinstance(kind, pl.Datetime)
        values[name] = (column.dt.epoch("ms").cast(pl.Float64) if dates else column).to_numpy()
        unreadable[name] = int(np.count_nonzero(np.isnan(values[name]))) - column.null_count()
    return values, unreadable


def _scope(table: CsvTable, values: dict[str, Floats]) -> Reports:
    if not any(name in table for name in NAMES[Kpi.DL_MCS :]):
        cells = [cell for cell in table.header.cells if cell.strip()]
        if any(cell.strip().upper().startswith(("DRB.", "RRU.")) for cell in cells):
            cause = "has KPM measurements, but no rate"
            raise NoHeaderError(table.path, cause, f"subscribe to {fields.DOWNLINK} too")
        cause = f"has no KPI column (its first are {', '.join(cells[:4])})"
        raise NoHeaderError(table.path, cause, GIVE_A_LOG)
    return Reports("scope", _named(table, values))


def _named(table: CsvTable, values: dict[str, Floats]) -> Floats:
    kpis = np.empty((len(Kpi), len(table)))
    for row, name in zip(kpis, NAMES, strict=True):
        row[:] = values.get(name, np.nan)
    return kpis.T


def _kpm(table: CsvTable, values: dict[str, Floats]) -> Reports:
    rates = [name for name in (fields.DOWNLINK, fields.UPLINK) if name in table]
    if not rates:
        cause = "names KPM measurements in its rows, or with a label"
        raise NoHeaderError(table.path, cause, f"give {fields.DOWNLINK} a column of its own")
    # FlexRIC's sample xApp prints the time as a latency when the indication's own time is zero.
    if _TIME.name not in table and np.nanmax(values.get("latency", [0]), initial=0) > _UNIX_US:
        values[_TIME.name] = values.pop("latency")
    kpis = _named(
        table, {key: values[key] for key in (_TIME.name, _SLICE_ID.name) if key in values}
    )
    for name in rates:
        kpis[:, fields.KPM_FIELDS[name]] = values[name] / (1 if name in table.with_unit else 1000)
    kpis[:, Kpi.IMSI] = _reporters(table, _UE.name, kpis)
    return Reports("kpm", kpis, carrier={"radio": "nr30"})


def _srsran(table: CsvTable, values: dict[str, Floats]) -> Reports:
    """srsENB's totals, srsUE's own log, or a ``ue_list`` that was saved as a table."""
    if "dl_brate" not in table:
        return _scope(table, values)
    absent = np.full(len(table), np.nan)
    kpis = from_fields(values.get(_TIME.name, absent), lambda key: values.get(key, absent))
    kpis[:, Kpi.SLICE_ID] = values.get(_SLICE_ID.name, np.nan)
    if "nof_ue" in table and "rnti" not in table:
        kpis[:, Kpi.NUM_UES], kpis[:, Kpi.IMSI] = values["nof_ue"], 0
        warning = "these are srsENB's totals, so UE 0 stands for the whole cell"
        return Reports("srsenb", kpis, warnings=[warning], carrier={"radio": "lte"})
    for kpi, key in ((Kpi.TX_ERRORS, "dl_bler"), (Kpi.RX_ERRORS, "ul_bler")):
        kpis[:, kpi] = values.get(key, kpis[:, kpi])
    if "earfcn" in table:
        return Reports("srsue", kpis)
    ues = _reporters(table, "rnti", kpis)
    kpis[:, Kpi.IMSI] = ues + fields.cell_offsets(values.get("pci", absent))
    kpis[:, Kpi.RNTI] = ues if "rnti" in table else np.nan
    return Reports("json", kpis, carrier={"radio": "nr30"})


def _reporters(table: CsvTable, name: str, kpis: Floats) -> Floats:
    """Each row's UE. With no such column, a row is a slice's or the whole cell's."""
    if name in table and table.frame[name].count():
        return _ids(table.frame[name])
    ids = _slices(table)[0] if _SLICE.name in table else kpis[:, Kpi.SLICE_ID].copy()
    keys = pl.DataFrame([ids, kpis[:, Kpi.TIMESTAMP]], ["id", "time"], orient="col")
    keys = keys.filter(pl.col("time").is_finite())
    if 4 * keys.n_unique() < 3 * len(keys):
        raise UserError(
            f"{table.path}: rows share their times, and no column says whose each is; "
            "head that column ue_id"
        )
    return ids


def _ids(cells: pl.Series) -> Floats:
    """Numbers as they are, hexadecimal where any has a letter, and other names by their digits."""
    names = cells.str.to_lowercase()
    for ids in (
        names.cast(pl.Float64, strict=False) if not names.str.contains(r"e\d").any() else None,
        names.str.strip_prefix("0x").str.to_integer(base=16, strict=False),
        names.str.extract(r"(\d{1,15})$").cast(pl.Int64),
    ):
        if ids is not None and (ids.count(), ids.n_unique()) == (names.count(), names.n_unique()):
            return ids.cast(pl.Float64).to_numpy()
    return names.rank("dense").cast(pl.Float64).to_numpy()


def _slices(table: CsvTable) -> tuple[Floats, tuple[str, ...]]:
    """Each row's slice, and their names. One that starts with a digit becomes ``slice1-42``."""
    cells = table.frame[_SLICE.name].str.to_lowercase()
    if len(odd := cells.filter(cells.str.contains(r"[^ -~]"))):
        raise UserError(f"{table.path}: a slice is called {odd[0]!r}; use ASCII letters and digits")
    cells = cells.str.replace_all(r"[^a-z0-9_]+", "-")
    cells = cells.str.strip_chars("-_").str.replace(r"^(\d|$)", "slice$1")
    order = table.frame.get_column(_SLICE_ID.name, default=cells).arg_sort()
    names = tuple(cells.gather(order).drop_nulls().unique(maintain_order=True))
    if len(names) > MAX_SLICES:
        raise UserError(f"{table.path}: names {len(names)} slices; keep at most {MAX_SLICES}")
    return cells.cast(pl.Enum(names)).to_physical().cast(pl.Float64).to_numpy(), names


def _one_row_a_report(reports: Reports) -> Reports:
    """srsUE writes a row for each carrier. The first carrier's stays, with the rates of all."""
    further = np.diff(reports.kpis[:, Kpi.TIMESTAMP], prepend=np.nan) == 0
    first = np.flatnonzero(~further)
    for kpi in (Kpi.TX_BRATE, Kpi.RX_BRATE):
        reports.kpis[first, kpi] = np.add.reduceat(reports.kpis[:, kpi], first)
    reports.keep(~further)
    return reports
