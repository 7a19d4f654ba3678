"""JSON metrics as srsENB, srsRAN Project and OCUDU send them, saved one after another.

Up to 25.04 srsRAN sends a ``ue_list`` for each cell over UDP. From 25.10, it and OCUDU send all
``cells`` in one WebSocket frame, among frames of other layers. srsENB writes a ``cell_list``.
"""

import json
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.core.slices import Share, Snssai
from sliceloop.files.blocks import Blocks
from sliceloop.files.tables import NoHeaderError
from sliceloop.kpi import clock, fields
from sliceloop.kpi.fields import RLC_KEYS, json_number, json_objects
from sliceloop.kpi.formats.reports import USUAL_PERIOD_MS, Reports, assumed_period, from_fields
from sliceloop.kpi.log import Ratio
from sliceloop.kpi.schema import Kpi

ENABLE = "turn on the base station's JSON metrics and its scheduler's reports, and attach a UE"
MAX_ROWS = 10_000_000

_MARK = re.compile(rb"""["'](ue_list|cell_metrics|rlc_metrics)\\?["'] ?:""")
#: A report starts on a line that is not indented, or straight after another.
_START = re.compile(r"(?m)^(?:[^\s{][^{\n]*)?\{|\}\{")
_MOST_FRAME_BYTES = 16 << 20
_KEYS = (*fields.UE_KEYS, "pci", "ri")
_ENB_KEYS = {
    "ue_rnti": "rnti",
    "dl_cqi": "cqi",
    "dl_bitrate": "dl_brate",
    "ul_bitrate": "ul_brate",
    "ul_snr": "pusch_snr_db",
    "ul_phr": "last_phr",
    "ul_bsr": "bsr",
}
_NO_RLC = [None] * len(RLC_KEYS)
_COLUMNS = (*_KEYS, *RLC_KEYS, "report", "dl_delay_ms", "cell_dl_prbs", "cell_peak_prbs")
#: Reports of different cells that are this close belong to one period.
_TOGETHER_S = 0.005
#: With a mean of this many PRBs in one slot, a slot that never has any is no downlink slot.
_BUSY_PRBS = 5


def is_frames(head: bytes) -> bool:
    return b"{" in head and _MARK.search(head) is not None


def read_frames(path: Path, head: bytes, period_ms: int | None) -> Reports:
    walk = _Walk()
    for frame in _objects(path, b"{'" in head, walk.skipped):
        walk.take(frame)
        if len(walk.values) > MAX_ROWS * len(_COLUMNS):
            raise UserError(f"{path}: has over {MAX_ROWS:,} rows; split the file")
    if not walk.values:
        raise NoHeaderError(
            path, "has JSON metrics, but none of a UE with a number as its rnti", ENABLE
        )
    columns = dict(
        zip(_COLUMNS, np.frombuffer(walk.values).reshape(-1, len(_COLUMNS)).T, strict=True)
    )
    columns["dl_ri"] = np.where(np.isnan(columns["dl_ri"]), columns["ri"], columns["dl_ri"])
    report, stamps = columns["report"].astype(np.int64), np.round(1000 * np.array(walk.times))
    rates = np.concatenate([columns["dl_brate"], columns["ul_brate"]])
    times, period, warnings = _cell_times(stamps, rates, period_ms)
    # The stack times its packets by the host's clock, and the cell's may run at another speed.
    speed = np.ones(len(times))
    if times is not stamps and len(times) > 1:
        speed = np.nan_to_num(np.gradient(times) / np.gradient(stamps).clip(1), nan=1)
    kpis = from_fields(times[report], columns.__getitem__)
    kpis[:, Kpi.NUM_UES] = np.bincount(report)[report]
    ratios = [Ratio(float(times[max(at, 0)]), snssai, share) for at, snssai, share in walk.ratios]
    return Reports(
        "json",
        kpis,
        _counters(columns, speed[report]),
        period_ms=period,
        skipped=walk.skipped,
        warnings=warnings,
        carrier=walk.carrier(),
        ratios=ratios,
    )


class _Walk:
    """Gathers a row of ``_COLUMNS`` for each UE of each report, as frames pass."""

    def __init__(self) -> None:
        self.values = array("d")
        self.times: list[float] = []
        self.ratios: list[tuple[int, Snssai, Share]] = []
        self.skipped = Counter[str]()
        self._bearers: dict[float, list[float]] = {}
        self._slots: list[float] = []
        self._kinds: set[str] = set()

    def take(self, frame: dict[str, Any]) -> None:
        if isinstance(bearer := frame.get("rlc_metrics"), dict):
            self._take_bearer(bearer)
        elif frame.get("cmd") == fields.SET_RATIO:
            self._take_ratio(frame)
        elif "ue_list" in frame or "cell_metrics" in frame:
            self._take_cells(frame, [frame])
        elif cells := json_objects(frame.get("cells", frame.get("cell_list"))):
            self._take_cells(frame, [cell.get("cell_container", cell) for cell in cells])
        else:  # a recorder may have wrapped the frame, as it is or as text
            for inner in frame.values():
                if isinstance(inner, str) and inner.startswith("{"):
                    try:
                        inner = json.loads(inner)
                    except (ValueError, RecursionError):
                        self.skipped["damaged report"] += 1
                if isinstance(inner, dict) and ("timestamp" in inner or "cmd" in inner):
                    self.take(inner)

    def carrier(self) -> dict[str, Any]:
        """The spacing is the usual one for the duplexing, and a special slot ends a downlink."""
        if "lte" in self._kinds:
            return {"radio": "lte"}
        if "fdd" in self._kinds and not self._slots:
            return {"radio": "nr15", "tdd": "fdd"}
        slots = "".join("D" if prbs else "U" for prbs in self._slots).replace("DU", "SU")
        shown = max(self._slots, default=0) >= _BUSY_PRBS and re.fullmatch(r"(D+SU+){1,2}", slots)
        return {"radio": "nr30"} | ({"tdd": slots} if shown else {})

    def _take_cells(self, frame: dict[str, Any], cells: list[Any]) -> None:
        if not (cells := [c for c in json_objects(cells) if "ue_list" in c or "cell_metrics" in c]):
            return
        stamp = frame.get("timestamp")
        time = (fields.json_time(stamp) or np.nan) if isinstance(stamp, str) else json_number(stamp)
        time = np.nan if np.isinf(time) else time / 1000 if time > 1e11 else time
        if cells[0] is not frame or not self.times or not abs(time - self.times[-1]) < _TOGETHER_S:
            self.times.append(time)
        for cell in cells:
            prbs = self._used_prbs(cell.get("cell_metrics"))
            for entry in json_objects(cell.get("ue_list")):
                self._take_ue(entry.get("ue_container", entry), cell, prbs)
        self._bearers = {}

    def _take_ue(self, ue: Any, cell: dict[str, Any], prbs: list[float | None]) -> None:
        delay = None
        if isinstance(ue, dict) and "ue_rnti" in ue:
            self._kinds.add("lte")
            bearers = [one.get("bearer_container") for one in json_objects(ue.get("bearer_list"))]
            delays = [json_number(one.get("dl_latency")) for one in json_objects(bearers)]
            delay = 1000 * max(delays, default=0) or None
            ue = {_ENB_KEYS.get(key, key): ue[key] for key in ue} | {"pci": cell.get("pci")}
        if not isinstance(ue, dict) or type(ue.get("rnti")) not in (int, float):
            self.skipped["no timestamp or UE"] += 1
            return
        rlc = self._bearers.get(json_number(ue.get("ue")), _NO_RLC)
        row = (*map(ue.get, _KEYS), *rlc, len(self.times) - 1, delay, *prbs)
        self.values.extend(map(json_number, row))

    def _used_prbs(self, totals: Any) -> list[float | None]:
        """A cell's mean PRBs over the slots of its TDD pattern, and in the busiest of them."""
        used = totals.get(fields.SLOT_PRBS) if isinstance(totals, dict) else None
        if not isinstance(used, list) or not used:
            # The releases that have this key also have the slots, unless the cell is FDD.
            if isinstance(totals, dict) and "pucch_tot_rb_usage_avg" in totals:
                self._kinds.add("fdd")
            return [None, None]
        used = list(map(json_number, used))
        self._slots = list(map(max, self._slots, used)) if len(self._slots) == len(used) else used
        return [sum(used) / len(used), max(used)]

    def _take_bearer(self, report: dict[str, Any]) -> None:
        """A UE's bearers are summed."""
        if bearer := fields.rlc_report(report):
            sums = self._bearers.setdefault(bearer[0], [0.0] * len(RLC_KEYS))
            sums[:] = map(add, sums, bearer[1])

    def _take_ratio(self, frame: dict[str, Any]) -> None:
        """A command has no time of its own, so it gets that of the report before it."""
        try:
            members, least, most = fields.ratio_command(frame)
        except ValueError:  # a reply, or a command that no base station takes
            return
        if least <= most:
            share = Share(least / 100, most / 100)
            self.ratios += [(len(self.times) - 1, snssai, share) for _, snssai in members]


def _objects(path: Path, quoted_by_python: bool, skipped: Counter[str]) -> Iterator[dict[str, Any]]:
    """Each outermost object, whatever lies between them: nothing, commas or a script's words."""
    decode, text = json.JSONDecoder().raw_decode, ""
    for block in chain(Blocks(path, 1 << 20), [b""]):
        text += (block.replace(b"'", b'"') if quoted_by_python else block).decode("latin-1")
        at = text.find("{")
        while at >= 0:
            try:
                frame, end = decode(text, at)
            except (ValueError, RecursionError):
                if not (following := _START.search(text, at + 1)):
                    break
                skipped["damaged report"] += 1
                at = following.end() - 1
            else:
                yield frame
                at = text.find("{", end)
        text = text[at:] if at >= 0 else ""
        if len(text) > _MOST_FRAME_BYTES:
            raise UserError(
                f"{path}: a JSON object goes on for over 16 MiB; save one report a line"
            )
    skipped["cut last report"] += bool(text)


def _cell_times(
    stamps: Floats, rates: Floats, period_ms: int | None
) -> tuple[Floats, int | None, list[str]]:
    """Each report's time on the cell's own clock, the period if it is known, and any warning.

    Timestamps are the host's, but rates are per second of the cell, which with a virtual radio
    runs at any speed.
    """
    if not np.isfinite(stamps).any():
        step = period_ms or USUAL_PERIOD_MS
        return step * np.arange(1.0, len(stamps) + 1), step, assumed_period(period_ms)
    steps = np.diff(stamps)
    shown = clock.find_period(steps)
    period = period_ms or clock.period_of_rates(rates, shown)
    if period is None or clock.keeps_time(steps, period):
        return stamps, period or shown, []
    warning = (
        f"its reports cover {period} ms each but were not stamped at that pace, "
        "as with a virtual radio; times and delays are given on the cell's clock"
    )
    return clock.one_period_apart(stamps, period), period, [warning]


def _counters(columns: dict[str, Floats], speed: Floats) -> dict[str, Floats]:
    queued, refused, discarded, delay_us, queued_bytes = (columns[key] for key in RLC_KEYS)
    offered, dropped, delay_ms = fields.rlc_service(queued, refused, discarded, delay_us)
    delay_sum = delay_ms * speed
    delay = delay_sum / np.where(queued > 0, queued, np.nan)
    return {
        "dl_delay_ms": np.where(np.isnan(queued), columns["dl_delay_ms"], delay),
        "dl_delay_sum_ms": delay_sum,
        "dl_offered_packets": offered,
        "dl_dropped_packets": dropped,
        "dl_offered_bytes": queued_bytes * (1 + refused / np.maximum(queued, 1)),
        "cell_dl_prbs": columns["cell_dl_prbs"].copy(),
        "cell_peak_prbs": columns["cell_peak_prbs"].copy(),
    }
