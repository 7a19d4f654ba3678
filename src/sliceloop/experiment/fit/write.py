"""A fitted twin as files: the scenario, and beside it a folder of each UE's rates and CQI."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats
from sliceloop.core.carrier import Carrier
from sliceloop.core.cell import Cell
from sliceloop.core.slices import PAPER_SLICES, SLICES, Slice, Snssai
from sliceloop.experiment.fit.demand import LARGEST_PACKET
from sliceloop.experiment.fit.model import HIDDEN_SHARE, Model
from sliceloop.files.output import replacing
from sliceloop.prb import timetable
from sliceloop.traffic import rates

_HOW_TO_EDIT = """\
To ask what if, raise a UE's count or scale, add [[cells.ues]] of any other traffic, or give a \
slice an SLA, as in downlink = { delay_ms = 20 }. The folder that the paths name belongs beside \
this file."""
_REACTING_RTT_MS = 2  # a longer one would leave the cell idle behind a short queue


def files_of(model: Model, out: Path) -> dict[Path, str]:
    """The text of each file, with the scenario's last."""
    history, folder, files = model.history, out.with_name(f"{out.stem}-fit"), {}
    times = (np.arange(len(history)) * history.period_s).round(3)
    for ue, demand in enumerate(model.demands):
        amounts = demand.offered(model.payload[ue]), model.uplink[:, ue] * model.uplink_payload[ue]
        mbps = (np.array(amounts) * 8e-6 / history.period_s).round(5)
        columns = {"time_s": times, "cqi": model.cqi[:, ue].astype(np.int64)}
        columns |= dict(zip(rates.MBPS, mbps, strict=True))
        columns[rates.SURGE] = demand.surges(amounts[0]).astype(np.int64)
        flags = zip(rates.TCP, (demand.reacting, model.uplink_held[:, ue]), strict=True)
        columns |= {name: tcp.astype(np.int64) for name, tcp in flags if tcp.any()}
        table = pl.DataFrame(columns).write_csv(float_scientific=False)
        files[folder / f"{history.ues[ue]}.csv"] = f"{rates.TITLE}\n{table}"

    cell, shares = model.slicing.cell, model.slicing.shares
    policy = "configured" if cell.sliced else "none"
    if shares is not None:  # OCUDU takes minimums that add up to more than the cell
        least = shares[:, :, :1]
        shares = np.dstack([least / least.sum(axis=1, keepdims=True).clip(1), shares[:, :, 1:]])
    if shares is not None and (steady := _configured(cell, shares)):
        cell = steady
    elif shares is not None:
        changed = (np.diff(shares, axis=0, prepend=-1) != 0).any(axis=2)
        period, index = np.nonzero(changed)
        values = times[period], np.array(cell.names)[index], *_floor(shares[changed]).T
        table = pl.DataFrame(dict(zip(timetable.COLUMNS, values, strict=True))).write_csv()
        files[folder / "shares.csv"] = f"{timetable.TITLE}\n{table}"
        policy = f"{folder.name}/shares.csv"
    return files | {out: "\n".join(_lines(model, cell, policy, folder.name)) + "\n"}


def write_files(files: Mapping[Path, str]) -> None:
    for path, text in files.items():
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")


def _configured(cell: Cell, shares: Floats) -> Cell | None:
    """The cell that starts with these shares, if they never change."""
    least, most = _floor(shares[0]).T.tolist()
    if (shares != shares[0]).any():
        return None
    start = cell.configured if cell.sharing else cell.shares_of(cell.start_split)
    if np.allclose(shares[0], start):
        return cell
    if not cell.sharing and sum(least) > 0.99:  # masks that fill the cell need no maximum
        most = [1] * len(most)
    slices = [
        one.changed(min_share=low, max_share=high, dedicated_share=min(one.dedicated_share, low))
        for one, low, high in zip(cell.slices, least, most, strict=True)
    ]
    return cell.changed(slices=slices)


def _floor(shares: Floats) -> Floats:
    """Rounded down, so that the minimums still fit the cell."""
    return np.floor(shares * 1e4 + 1e-6) / 1e4


def _lines(model: Model, cell: Cell, policy: str, folder: str) -> Iterator[str]:
    history = model.history
    for text in (_HOW_TO_EDIT, *history.notes):
        yield from textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")
    yield f"\nseconds = {round(len(history) * history.period_s, 3)}"
    # Under headings, some of the paper's names would stand for all three of its slices.
    in_list = set(cell.names) <= set(SLICES) and not cell.is_paper
    usual = {one.name: one for one in (() if in_list else PAPER_SLICES)}
    for one in cell.slices:
        base = usual.get(one.name) or Slice(name=one.name)
        values = {key: value for key, value in one if value != getattr(base, key)}
        yield from _table("[[slices]]" if in_list else f"[slices.{_key(one.name)}]", values)
        yield from [f"name = {_value(one.name)}"] * in_list
    yield from _table("[controllers]", {"policy": policy, "classifier": "none"})
    yield from _table("[radio]", model.radio)
    plain = Carrier(radio=cell.radio)
    shown = ("radio", "prbs", *(() if cell.radio == "lte" else ("tdd", "modulation")))
    keys = [*shown, *(key for key, value in plain if getattr(cell, key) != value)]
    yield from _table("[[cells]]", {key: getattr(cell, key) for key in keys})
    for ue, first, stop in history.stays():
        yield from _ue_lines(model, ue, first, stop, f"{folder}/{history.ues[ue]}.csv")


def _ue_lines(model: Model, ue: int, first: int, stop: int, file: str) -> Iterator[str]:
    history, demand = model.history, model.demands[ue]
    values: dict[str, Any] = {"slice": model.slicing.cell.names[model.slicing.homes[ue]]}
    values |= {"count": 1, "channel": file}
    if first:
        values["join_s"] = round(first * history.period_s, 3)
    if stop < len(history):
        values["leave_s"] = round(stop * history.period_s, 3)
    traffic = {"play": "rates", "rates": file, "scale": 1.0, **demand.shape._asdict()}
    if blocks := model.uplink_blocks[ue]:
        each = model.uplink[:, ue].sum() * model.uplink_payload[ue] / blocks
        traffic["uplink_burst_bytes"] = max(round(each), 60)
    if demand.reacting.any():
        traffic["rtt_ms"] = _REACTING_RTT_MS
        if model.slicing.cell.radio != "lte":  # stands in for the sender's window
            values["queue_packets"] = int(np.clip(demand.queued.max() / LARGEST_PACKET, 32, 16_384))
    share, name = model.hidden_share(ue), history.ues[ue]
    remarks = ", slice guessed" * (name in model.slicing.guessed)
    remarks += f", demand hidden {share:.0%}" * (share >= HIDDEN_SHARE)
    yield from _table(f"[[cells.ues]]  # UE {name}{remarks}", values)
    yield from (line.lstrip("\n") for line in _table("[[cells.ues.traffic]]", traffic))


def _table(heading: str, values: Mapping[str, Any]) -> Iterator[str]:
    yield f"\n{heading}"
    yield from (f"{key} = {_value(value)}" for key, value in values.items() if value is not None)


def _key(name: str) -> str:
    return name if name.isascii() else _value(name)


def _value(value: Any) -> str:
    """JSON's numbers, strings and lists are TOML's too."""
    if isinstance(value, Snssai):
        value = f"{value.sst}" + ("" if value.sd is None else f":0x{value.sd:06x}")
    if hasattr(value, "model_dump"):
        given = value.model_dump(exclude_defaults=True)
        return "{ " + ", ".join(f"{key} = {_value(one)}" for key, one in given.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
