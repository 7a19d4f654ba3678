"""OCUDU's JSON frames, read and written for both ends of the WebSocket."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.cell import Cell
from sliceloop.core.link import cell_mbps, cqi_of_mcs
from sliceloop.core.radio import Observation, Service
from sliceloop.core.slices import Snssai
from sliceloop.kpi.fields import (
    BLOCK_FIELDS,
    NO_CQI,
    RATIO_KEYS,
    SLOT_PRBS,
    UE_FIELDS,
    fill_from_fields,
    json_number,
    json_objects,
    json_time,
    ratio_command,
    rlc_report,
    rlc_service,
)
from sliceloop.kpi.fields import SET_RATIO as SET_RATIO
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.ran.ratios import Bounds
from sliceloop.ran.rows import IDENTITY

SUBSCRIBE, UNSUBSCRIBE = "metrics_subscribe", "metrics_unsubscribe"

#: A UE takes about 1.5 KiB, and OCUDU serves at most 1024.
MAX_FRAME_BYTES = 16 << 20

#: What RLC metrics tell of ``Observation.service``.
RLC_COLUMNS = [Service.OFFERED, Service.DROPPED, Service.DELAY_SUM_MS]

KPIS = IDENTITY | {NAMES[kpi] for kpi in (*UE_FIELDS, *BLOCK_FIELDS["dl"], *BLOCK_FIELDS["ul"])}


@dataclass(frozen=True)
class Metrics:
    """One scheduler report.

    Attributes:
        ues: Each entry of ``ue_list``, by PCI and RNTI.
        slot_prbs: On TDD, the mean downlink PRBs used in each slot of the first cell's pattern.
    """

    time: float | None
    ues: Mapping[tuple[str, int], Mapping[str, Any]]
    slot_prbs: tuple[float, ...] = ()


@dataclass(frozen=True)
class BearerReport:
    """One bearer's downlink over a period, as ``RLC_COLUMNS`` and then the bytes that it queued.

    ``ue`` is as in ``ue_list``.
    """

    ue: int
    counts: tuple[float, float, float, float]


@dataclass(frozen=True)
class Reply:
    command: str
    error: str | None


def read_frame(text: str | bytes) -> Metrics | BearerReport | Reply | None:
    """What a frame from the base station holds, or None for any other shape."""
    frame = read_object(text)
    if isinstance(frame.get("cmd"), str):
        return Reply(frame["cmd"], str(frame["error"]) if "error" in frame else None)
    if "rlc_metrics" in frame:
        return _read_bearer(frame["rlc_metrics"])
    cells = [c for c in json_objects(frame.get("cells")) if "cell_metrics" in c or "ue_list" in c]
    ues = {
        (str(ue.get("pci")), ue["rnti"]): ue
        for cell in cells
        for ue in json_objects(cell.get("ue_list"))
        if type(ue.get("rnti")) is int and 0 <= ue["rnti"] <= 0xFFFF
    }
    if not cells:
        return None
    totals = cells[0].get("cell_metrics")
    used = totals.get(SLOT_PRBS) if isinstance(totals, dict) else None
    slot_prbs = tuple(map(json_number, used)) if isinstance(used, list) else ()
    return Metrics(json_time(frame.get("timestamp")), ues, slot_prbs)


def is_of_another_layer(text: str | bytes) -> bool:
    """Whether it is a sound report that we have no use for, such as the MAC's latencies."""
    frame = read_object(text)
    return "timestamp" in frame and frame.keys().isdisjoint(("cells", "rlc_metrics"))


def read_object(text: str | bytes) -> dict[str, Any]:
    """A frame's JSON object, which is empty if the frame holds anything else."""
    try:
        frame = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return frame if isinstance(frame, dict) else {}


def fill_kpis(kpis: Floats, metrics: Metrics) -> None:
    """Copy a report into one row per UE. What is absent stays NaN, and junk becomes infinite."""
    ues = metrics.ues.values()
    fill_from_fields(kpis, lambda key: np.array([json_number(ue.get(key)) for ue in ues], float))


def used_percent(kpis: Floats, cell: Cell, metrics: Metrics) -> Floats:
    """An estimate of each row's share of the downlink PRBs, from its rate, MCS and rank.

    No report has a UE's PRBs. On TDD it has the cell's, and the estimates are scaled to those.
    """
    cqi = cqi_of_mcs(cell, kpis[:, Kpi.DL_MCS])
    whole_mbps = np.interp(cqi, np.arange(1, 16), _cell_mbps(cell)) / cell.layers
    used: Floats = 100 * kpis[:, Kpi.TX_BRATE] / whole_mbps / np.fmax(kpis[:, Kpi.DL_RI], 1)
    if len(metrics.slot_prbs) == len(cell.tdd) and cell.tdd != "fdd" and used.sum() > 0:
        slots = len(cell.tdd) - cell.tdd.count("U")
        used *= min(100 * sum(metrics.slot_prbs) / slots / cell.prbs, 100) / used.sum()
    return used


@lru_cache(maxsize=64)
def _cell_mbps(cell: Cell) -> Floats:
    return cell_mbps(cell)[1:]


def metrics_frames(
    observation: Observation, indices: list[int], rlc: Floats, unix_time: float
) -> list[str]:
    """A twin's period: an RLC report for each UE, and then the scheduler's.

    The twin counts PRBs by period, so they are spread evenly over the downlink slots.

    Args:
        indices: The DU's index of each UE.
        rlc: Each UE's row of ``BearerReport.counts``.
    """
    cell, kpis, frames = observation.cell, observation.kpis, list[dict[str, Any]]()
    for ue, (offered, dropped, delay_ms, size) in zip(indices, rlc.tolist(), strict=True):
        sent = {"num_sdus": round(offered - dropped), "num_sdu_bytes": round(size)}
        sent |= {"num_dropped_sdus": round(dropped), "num_discarded_sdus": 0}
        sent |= {"sum_sdu_latency_us": round(1000 * delay_ms)}
        frames.append({"rlc_metrics": {"du_id": 0, "ue_id": ue, "drb_id": 1, "tx": sent}})
    report: dict[str, Any] = {"cell_metrics": {"pci": 1}}
    if cell.tdd != "fdd":
        mean = min(cell.prbs, int(kpis[:, Kpi.SUM_GRANTED_PRBS].sum() / cell.downlink_slots))
        report["cell_metrics"][SLOT_PRBS] = [mean * (slot != "U") for slot in cell.tdd]
    if indices:
        report["ue_list"] = list(map(_ue_entry, indices, kpis.tolist()))
    stamp = {"timestamp": _write_time(unix_time)}
    return [json.dumps(frame | stamp) for frame in [*frames, {"cells": [report]}]]


def command_frame(command: str) -> str:
    return json.dumps({"cmd": command})


def ratio_frame(plmn: str, snssai: Snssai, bounds: Bounds) -> str:
    member = {"plmn": plmn, "sst": snssai.sst} | ({} if snssai.sd is None else {"sd": snssai.sd})
    policy = {"resourceType": "PRB", "rRMPolicyMemberList": [member]}
    ratios = dict(zip(RATIO_KEYS, bounds, strict=True))
    return json.dumps({"cmd": SET_RATIO, "policies": {**policy, **ratios, "dedicated_ratio": 0}})


def read_ratio(frame: Mapping[str, Any]) -> list[tuple[str, Snssai, Bounds]]:
    """The PLMN, slice and bounds of each member of a ratio command, or a ``ValueError``."""
    members, least, most = ratio_command(frame)
    if frame["policies"].get("resourceType") != "PRB":
        raise ValueError("'resourceType' must be PRB")
    if not all(isinstance(plmn, str) for plmn, _ in members):
        raise ValueError("'rRMPolicyMemberList' must list objects with a 'plmn'")
    return [(plmn, snssai, Bounds(least, most)) for plmn, snssai in members]


def reply_frame(reply: Reply, unix_time: float) -> str:
    error = {} if reply.error is None else {"error": reply.error}
    return json.dumps({"cmd": reply.command, **error, "timestamp": _write_time(unix_time)})


def _read_bearer(report: Any) -> BearerReport | None:
    if (bearer := rlc_report(report)) is None:
        return None
    ue, (*numbers, size) = bearer
    if not all(0 <= number < math.inf for number in numbers):
        return None
    return BearerReport(ue, (*rlc_service(*numbers), size if 0 <= size < math.inf else math.nan))


def _ue_entry(index: int, row: list[float]) -> dict[str, float]:
    entry: dict[str, float] = {"ue": index, "pci": 1, "cqi": NO_CQI}
    for kpi, (key, units) in UE_FIELDS.items():
        if not math.isnan(row[kpi]):
            entry[key] = row[kpi] if kpi == Kpi.UL_SINR else round(row[kpi] * units)
    for link, (_, packets, errors) in BLOCK_FIELDS.items():
        if not math.isnan(row[packets] + row[errors]):
            bad = entry[f"{link}_nof_nok"] = round(row[packets] * row[errors] / 100)
            entry[f"{link}_nof_ok"] = round(row[packets]) - bad
    return entry


def _write_time(unix_time: float) -> str:
    moment = datetime.fromtimestamp(round(unix_time, 3), UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="milliseconds")
