"""OCUDU's JSON frames, read and written for both ends of the WebSocket."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.radio import Observation, Service
from sliceloop.core.slices import Snssai
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.ran.ratios import Bounds, downlink_slots
from sliceloop.ran.rows import IDENTITY

SUBSCRIBE, UNSUBSCRIBE = "metrics_subscribe", "metrics_unsubscribe"
SET_RATIO = "rrm_policy_ratio_set"

#: A UE takes about 1.5 KiB, and OCUDU serves at most 1024.
MAX_FRAME_BYTES = 16 << 20

#: A KPI's key in ``ue_list``, and how many of OCUDU's units make one of ours.
_PLAIN = {
    Kpi.RNTI: ("rnti", 1),
    Kpi.DL_MCS: ("dl_mcs", 1),
    Kpi.DL_BUFFER: ("dl_bs", 1),
    Kpi.TX_BRATE: ("dl_brate", 1e6),
    Kpi.DL_CQI: ("cqi", 1),
    Kpi.DL_RI: ("dl_ri", 1),
    Kpi.UL_MCS: ("ul_mcs", 1),
    Kpi.UL_BUFFER: ("bsr", 1),
    Kpi.RX_BRATE: ("ul_brate", 1e6),
    Kpi.UL_SINR: ("pusch_snr_db", 1),
    Kpi.PHR: ("last_phr", 1),
}
#: The KPIs that come from each direction's counts of good and bad transport blocks.
_BLOCKS = {
    "dl": (Kpi.DL_N_SAMPLES, Kpi.TX_PKTS, Kpi.TX_ERRORS),
    "ul": (Kpi.UL_N_SAMPLES, Kpi.RX_PKTS, Kpi.RX_ERRORS),
}
_NO_CQI = -1
_SLOT_PRBS = "pdsch_prbs_used_per_tdd_slot_idx"
_RATIO_KEYS = ("min_prb_policy_ratio", "max_prb_policy_ratio")

#: What RLC metrics tell of ``Observation.service``.
RLC_COLUMNS = [Service.OFFERED, Service.DROPPED, Service.DELAY_SUM_MS]

KPIS = IDENTITY | {NAMES[kpi] for kpi in (*_PLAIN, *_BLOCKS["dl"], *_BLOCKS["ul"])}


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
    """One bearer's downlink over a period, as ``RLC_COLUMNS``. ``ue`` is as in ``ue_list``."""

    ue: int
    counts: tuple[float, float, float]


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
    cells = [c for c in _objects(frame.get("cells")) if "cell_metrics" in c or "ue_list" in c]
    ues = {
        (str(ue.get("pci")), ue["rnti"]): ue
        for cell in cells
        for ue in _objects(cell.get("ue_list"))
        if type(ue.get("rnti")) is int and 0 <= ue["rnti"] <= 0xFFFF
    }
    if not cells:
        return None
    totals = cells[0].get("cell_metrics")
    used = totals.get(_SLOT_PRBS) if isinstance(totals, dict) else None
    slot_prbs = tuple(map(_number, used)) if isinstance(used, list) else ()
    return Metrics(_read_time(frame.get("timestamp")), ues, slot_prbs)


def read_object(text: str | bytes) -> dict[str, Any]:
    """A frame's JSON object, which is empty if the frame holds anything else."""
    try:
        frame = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return frame if isinstance(frame, dict) else {}


def fill_kpis(kpis: Floats, metrics: Metrics) -> None:
    """Copy a report into one row per UE. What is absent stays NaN, and junk becomes infinite."""

    def column(key: str) -> Floats:
        return np.array([_number(ue.get(key)) for ue in metrics.ues.values()], float)

    for kpi, (key, units) in _PLAIN.items():
        kpis[:, kpi] = column(key) / units
    kpis[kpis[:, Kpi.DL_CQI] == _NO_CQI, Kpi.DL_CQI] = np.nan
    for link, (samples, packets, errors) in _BLOCKS.items():
        bad = column(f"{link}_nof_nok")
        with np.errstate(invalid="ignore", over="ignore"):
            kpis[:, samples] = kpis[:, packets] = blocks = column(f"{link}_nof_ok") + bad
            kpis[:, errors] = 100 * bad / np.maximum(blocks, 1)


def metrics_frames(observation: Observation, indices: list[int], unix_time: float) -> list[str]:
    """A twin's period: an RLC report for each UE, and then the scheduler's.

    The twin counts PRBs by period, so they are spread evenly over the downlink slots.

    Args:
        indices: The DU's index of each UE.
    """
    cell, kpis, frames = observation.cell, observation.kpis, list[dict[str, Any]]()
    if observation.service is not None:
        for ue, row in zip(indices, observation.service[:, RLC_COLUMNS].tolist(), strict=True):
            offered, dropped, delay_ms = row
            sent = {"num_sdus": round(offered - dropped), "num_dropped_sdus": round(dropped)}
            sent |= {"num_discarded_sdus": 0, "sum_sdu_latency_us": round(1000 * delay_ms)}
            frames.append({"rlc_metrics": {"du_id": 0, "ue_id": ue, "drb_id": 1, "tx": sent}})
    report: dict[str, Any] = {"cell_metrics": {"pci": 1}}
    if cell.tdd != "fdd":
        mean = min(cell.prbs, int(kpis[:, Kpi.SUM_GRANTED_PRBS].sum() / downlink_slots(cell)))
        report["cell_metrics"][_SLOT_PRBS] = [mean * (slot != "U") for slot in cell.tdd]
    if indices:
        report["ue_list"] = list(map(_ue_entry, indices, kpis.tolist()))
    stamp = {"timestamp": _write_time(unix_time)}
    return [json.dumps(frame | stamp) for frame in [*frames, {"cells": [report]}]]


def command_frame(command: str) -> str:
    return json.dumps({"cmd": command})


def ratio_frame(plmn: str, snssai: Snssai, bounds: Bounds) -> str:
    member = {"plmn": plmn, "sst": snssai.sst} | ({} if snssai.sd is None else {"sd": snssai.sd})
    policy = {"resourceType": "PRB", "rRMPolicyMemberList": [member]}
    ratios = dict(zip(_RATIO_KEYS, bounds, strict=True))
    return json.dumps({"cmd": SET_RATIO, "policies": {**policy, **ratios, "dedicated_ratio": 0}})


def read_ratio(frame: Mapping[str, Any]) -> list[tuple[str, Snssai, Bounds]]:
    """The PLMN, slice and bounds of each member of a ratio command, or a ``ValueError``."""
    policy = frame.get("policies")
    if not isinstance(policy, dict) or policy.get("resourceType") != "PRB":
        raise ValueError("'policies' must be an object whose 'resourceType' is PRB")
    bounds = Bounds(policy.get(_RATIO_KEYS[0], 0), policy.get(_RATIO_KEYS[1], 100))
    for key, ratio in zip(_RATIO_KEYS, bounds, strict=True):
        if type(ratio) is not int or not 0 <= ratio <= 100:
            raise ValueError(f"'{key}' is {ratio!r}; give a whole number from 0 to 100")
    members = _objects(policy.get("rRMPolicyMemberList"))
    shapes = {(type(m.get("plmn")), type(m.get("sst")), type(m.get("sd", 0))) for m in members}
    if shapes != {(str, int, int)}:
        raise ValueError("'rRMPolicyMemberList' must list objects with 'plmn' and a whole 'sst'")
    return [(m["plmn"], Snssai(m["sst"], m.get("sd")), bounds) for m in members]


def reply_frame(reply: Reply, unix_time: float) -> str:
    error = {} if reply.error is None else {"error": reply.error}
    return json.dumps({"cmd": reply.command, **error, "timestamp": _write_time(unix_time)})


def _read_bearer(report: Any) -> BearerReport | None:
    sent = report.get("tx") if isinstance(report, dict) else None
    if not isinstance(sent, dict) or type(report.get("ue_id")) is not int:
        return None
    keys = ("num_sdus", "num_dropped_sdus", "num_discarded_sdus", "sum_sdu_latency_us")
    queued, refused, discarded, delay_us = numbers = [_number(sent.get(key)) for key in keys]
    if not all(0 <= number < math.inf for number in numbers):
        return None
    return BearerReport(report["ue_id"], (queued + refused, refused + discarded, delay_us / 1000))


def _ue_entry(index: int, row: list[float]) -> dict[str, float]:
    entry: dict[str, float] = {"ue": index, "pci": 1, "cqi": _NO_CQI}
    for kpi, (key, units) in _PLAIN.items():
        if not math.isnan(row[kpi]):
            entry[key] = row[kpi] if kpi == Kpi.UL_SINR else round(row[kpi] * units)
    for link, (_, packets, errors) in _BLOCKS.items():
        if not math.isnan(row[packets] + row[errors]):
            bad = entry[f"{link}_nof_nok"] = round(row[packets] * row[errors] / 100)
            entry[f"{link}_nof_ok"] = round(row[packets]) - bad
    return entry


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _number(value: Any) -> float:
    if value is None:
        return math.nan
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else math.inf


def _read_time(stamp: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(stamp)
    except (TypeError, ValueError):
        return None
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    return moment.timestamp() if 1970 <= moment.year < 2200 else None


def _write_time(unix_time: float) -> str:
    moment = datetime.fromtimestamp(round(unix_time, 3), UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="milliseconds")
