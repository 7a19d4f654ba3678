"""The cell that an OCUDU or srsRAN gNB's own YAML describes.

Keys and defaults are those of ``du_high_config.h`` in OCUDU ``9b0cfa6``.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sliceloop.core.carrier import Carrier
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import PAPER_SLICES, Slice, Snssai
from sliceloop.ran.ratios import NR_PRBS, STANDARD_SST

#: The fields of a ``Slice`` that the gNB's configuration decides.
_SCHEDULED = ("snssai", "min_share", "max_share", "dedicated_share", "scheduler_priority")
_NO_SD = 0xFFFFFF
_LEAST_DATA_SYMBOLS = 5

# 3GPP TS 38.104 tables 5.2-1 and 5.4.2.3-1. With no band, OCUDU takes the first that has the
# ARFCN, and so only these ranges are TDD.
_TDD_BANDS = {34, 38, 39, 40, 41, 46, 48, 50, 51, 53, 77, 78, 79, 90, 96, 101, 102, 104}
_TDD_ARFCNS = (
    (285_400, 303_400),
    (376_001, 384_000),
    (402_000, 405_000),
    (460_000, 469_999),
    (472_001, 523_999),
    (620_000, 875_000),
)


class GnbConfig(NamedTuple):
    """A gNB's cell and PLMN. ``name`` is that of its files, for messages."""

    name: str
    cell: Cell
    plmn: str

    def complete(self, cell: Cell) -> Cell:
        """Add the gNB's slices and ratios to a scenario's cell, or refuse one that disagrees."""
        for key in self.cell.given().keys() & Carrier.model_fields.keys():
            self._agree(key, getattr(cell, key), getattr(self.cell, key))
        theirs = {one.snssai: one for one in self.cell.slices if one.snssai}
        if not theirs:
            return cell
        by_name = {one.name: snssai for snssai, one in theirs.items()}
        slices = []
        for one in cell.slices:
            if (snssai := one.snssai or by_name.get(one.name)) and snssai in theirs:
                configured = theirs.pop(snssai)
                values = {key: getattr(configured, key) for key in _SCHEDULED}
                for key in one.given().keys() & _SCHEDULED[1:]:
                    self._agree(f"{one.name}'s {key}", getattr(one, key), values[key])
                slices.append(one.changed(**values))
            elif one not in PAPER_SLICES:
                listed = ", ".join(str(each.snssai) for each in self.cell.slices)
                raise UserError(
                    f"{self.name} has no slice for {one.name} ({one.snssai or 'no S-NSSAI'}); "
                    f"give it one of {listed}"
                )
        return cell.changed(slices=(*slices, *theirs.values()))

    def _agree(self, what: str, ours: object, theirs: object) -> None:
        if ours != theirs:
            raise UserError(f"{self.name} makes {what} {theirs}, not {ours}; leave yours out")


def read_gnb_config(paths: Sequence[Path]) -> GnbConfig:
    """Read the files that the gNB is started with. A later one overrides an earlier one."""
    name, tables = " + ".join(map(str, paths)), dict[str, Any]()
    for path in paths:
        tables = _merged(tables, _load(path))
    try:
        if "cell_cfg" not in tables and "cells" not in tables:
            raise ValueError("has no cell_cfg; give the gNB's or the DU's configuration")
        periods = _table(_table(tables, "metrics"), "periodicity")
        period_ms = _number(periods, "du_report_period", 1000)
        cells = [
            _merged(_table(tables, "cell_cfg"), one) for one in _tables(tables, "cells") or [{}]
        ]
        first, *others = (
            GnbConfig(name, _cell(one, period_ms), str(one.get("plmn", "00101"))) for one in cells
        )
        if any(other != first for other in others):
            raise ValueError(
                "its cells differ, but a ratio command reaches them all; make them alike"
            )
    except ValueError as error:
        raise UserError(f"{name}: {error}") from None
    return first


def _cell(table: Mapping[str, Any], period_ms: int) -> Cell:
    spacing = str(table.get("common_scs", "15")).lower().removesuffix("khz")
    mhz = _number(table, "channel_bandwidth_MHz", 20)
    if (prbs := NR_PRBS.get(f"nr{spacing}", {}).get(mhz)) is None:
        raise ValueError(f"{mhz} MHz at {spacing} kHz is no carrier at 15 or 30 kHz spacing")
    values: dict[str, Any] = {"radio": f"nr{spacing}", "prbs": prbs, "period_ms": period_ms}
    pdsch = _table(table, "pdsch")
    if (modulation := pdsch.get("mcs_table", "qam256")) not in ("qam64", "qam256"):
        raise ValueError(f"pdsch.mcs_table is {modulation}; only qam64 and qam256 are modelled")
    layers = min(_number(table, "nof_antennas_dl", 1), _number(pdsch, "max_rank", 4))
    values |= {"modulation": modulation, "layers": layers, **_duplexing(table)}
    if listed := _tables(table, "slicing"):
        values["slices"] = _slices(listed)
    return Cell(**values)


def _duplexing(table: Mapping[str, Any]) -> dict[str, Any]:
    if (table.get("band") or "auto") == "auto":
        arfcn = _number(table, "dl_arfcn", 536_020)
        is_tdd = any(first <= arfcn <= last for first, last in _TDD_ARFCNS)
    else:
        is_tdd = _number(table, "band", 0) in _TDD_BANDS
    if not is_tdd:
        return {"tdd": "fdd"}
    first, letters, symbols = _table(table, "tdd_ul_dl_cfg"), "", []
    for pattern in [first, *filter(None, [_table(first, "pattern2")])]:
        down, up = _number(pattern, "nof_dl_slots", 6), _number(pattern, "nof_ul_slots", 3)
        if not down + up <= (period := _number(pattern, "dl_ul_tx_period", 10)) <= 80:
            raise ValueError(f"{down} DL and {up} UL slots do not fit a period of {period}")
        # One slot after the DL slots may start with DL symbols. Too few carry no data.
        count = _number(pattern, "nof_dl_symbols", 8)
        special = period > down + up and count >= _LEAST_DATA_SYMBOLS
        letters += ("D" * down + "S" * special).ljust(period, "U")
        symbols += [count] * special
    return {"tdd": letters} | ({"special_symbols": symbols[0]} if symbols else {})


def _slices(tables: Sequence[Mapping[str, Any]]) -> list[Slice]:
    """The only slice of a standard service type gets the paper's name and classes."""
    paper = {STANDARD_SST[one.name]: one.given() for one in PAPER_SLICES}
    ssts, slices = [_number(table, "sst", 0) for table in tables], []
    for sst, table in zip(ssts, tables, strict=True):
        sd, ratios = _number(table, "sd", _NO_SD), _table(table, "sched_cfg")
        values = {"name": f"sst{sst}" + ("" if sd == _NO_SD else f"-sd{sd}")}
        slices.append(
            Slice(
                **paper.get(sst, values) if ssts.count(sst) == 1 else values,
                snssai=Snssai(sst, None if sd == _NO_SD else sd),
                min_share=_number(ratios, "min_prb_policy_ratio", 0) / 100,
                max_share=_number(ratios, "max_prb_policy_ratio", 100) / 100,
                dedicated_share=_number(ratios, "ded_prb_policy_ratio", 0) / 100,
                scheduler_priority=_number(ratios, "priority", 0),
            )
        )
    order = {one.name: index for index, one in enumerate(PAPER_SLICES)}
    return sorted(slices, key=lambda one: order.get(one.name, len(order)))


def _load(path: Path) -> dict[str, Any]:
    # The gNB reads every scalar as text, so a PLMN of 00101 keeps its zeros.
    try:
        tables = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; give the gNB's YAML") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: is not YAML ({' '.join(str(error).split()):.200})") from None
    if not isinstance(tables, dict):
        raise UserError(f"{path}: holds no settings; give the gNB's YAML")
    return tables


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in over if isinstance(over[key], dict) and isinstance(base.get(key), dict)}
    return {**base, **over} | {key: _merged(base[key], over[key]) for key in both}


def _table(parent: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(table := parent.get(key) or {}, dict):
        raise ValueError(f"{key} must hold keys and values")
    return table


def _tables(parent: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    listed = parent.get(key) or []
    if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
        raise ValueError(f"{key} must be a list whose items hold keys and values")
    return listed


def _number(table: Mapping[str, Any], key: str, default: int) -> int:
    """A whole number as the gNB reads it: hexadecimal after 0x, and octal after a bare 0."""
    text = str(table.get(key, default)).lower()
    if not re.fullmatch(r"0x[0-9a-f]{1,8}|0[0-7]{0,11}|[1-9][0-9]{0,9}", text):
        raise ValueError(
            f"{key} is {text:.40}; write a whole number with no leading zero, or 0x..."
        )
    return int(text, 16 if "x" in text else 8 if text[0] == "0" else 10)
