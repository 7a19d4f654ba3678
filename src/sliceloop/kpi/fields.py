"""What 5G stacks call our KPIs. Live routes and log readers share these maps."""

import math
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.slices import Snssai
from sliceloop.kpi.schema import Kpi

_Count = TypeVar("_Count", float, Floats)

#: A KPI's key in srsRAN's and OCUDU's ``ue_list``, and how many of their units make one of ours.
UE_FIELDS = {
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
BLOCK_FIELDS = {
    "dl": (Kpi.DL_N_SAMPLES, Kpi.TX_PKTS, Kpi.TX_ERRORS),
    "ul": (Kpi.UL_N_SAMPLES, Kpi.RX_PKTS, Kpi.RX_ERRORS),
}
UE_KEYS = (
    *(key for key, _ in UE_FIELDS.values()),
    *(f"{link}_nof_{outcome}" for link in BLOCK_FIELDS for outcome in ("ok", "nok")),
)
#: These stacks report no IMSI. A UE's id is its RNTI, plus this for each cell seen before its own.
IDS_PER_CELL = 100_000
NO_CQI = -1
SLOT_PRBS = "pdsch_prbs_used_per_tdd_slot_idx"
SET_RATIO = "rrm_policy_ratio_set"
RATIO_KEYS = ("min_prb_policy_ratio", "max_prb_policy_ratio")
#: What RLC counts of a bearer's downlink. All but the last are the arguments of ``rlc_service``.
RLC_KEYS = (
    "num_sdus",
    "num_dropped_sdus",
    "num_discarded_sdus",
    "sum_sdu_latency_us",
    "num_sdu_bytes",
)

#: KPM's measurements by their 3GPP names. Rates are kbit/s.
DOWNLINK, UPLINK = "DRB.UEThpDl", "DRB.UEThpUl"
#: ``RRU.PrbTotDl`` is never used, because OAI's builds send a count or a percentage under it.
PRBS_PER_SLOT = "RRU.PrbUsedDl"
KPM_FIELDS = {DOWNLINK: Kpi.TX_BRATE, UPLINK: Kpi.RX_BRATE, PRBS_PER_SLOT: Kpi.SUM_GRANTED_PRBS}


def fill_from_fields(kpis: Floats, column: Callable[[str], Floats]) -> None:
    """Fill rows of KPIs from ``column(key)``, which is NaN where a key of ``ue_list`` is absent."""
    for kpi, (key, units) in UE_FIELDS.items():
        kpis[:, kpi] = column(key) / units
    kpis[kpis[:, Kpi.DL_CQI] == NO_CQI, Kpi.DL_CQI] = np.nan
    for link, (samples, packets, errors) in BLOCK_FIELDS.items():
        bad = column(f"{link}_nof_nok")
        with np.errstate(invalid="ignore", over="ignore"):
            kpis[:, samples] = kpis[:, packets] = blocks = column(f"{link}_nof_ok") + bad
            kpis[:, errors] = 100 * bad / np.maximum(blocks, 1)


def rlc_report(report: Any) -> tuple[int, list[float]] | None:
    """The UE's index and the ``RLC_KEYS`` of a frame's ``rlc_metrics``, if it has that shape."""
    sent = report.get("tx") if isinstance(report, dict) else None
    if not isinstance(sent, dict) or type(report.get("ue_id")) is not int:
        return None
    return report["ue_id"], [json_number(sent.get(key)) for key in RLC_KEYS]


def rlc_service(
    queued: _Count, refused: _Count, discarded: _Count, delay_us: _Count
) -> tuple[_Count, _Count, _Count]:
    """The packets offered and dropped, and the sum of their delays in milliseconds."""
    return queued + refused, refused + discarded, delay_us / 1000


def ratio_command(frame: Mapping[str, Any]) -> tuple[list[tuple[Any, Snssai]], int, int]:
    """Each member's PLMN and slice, and their least and greatest percent, or a ``ValueError``."""
    policy = frame.get("policies")
    if not isinstance(policy, dict):
        raise ValueError("'policies' must be an object")
    least, most = map(policy.get, RATIO_KEYS, (0, 100))
    for key, ratio in zip(RATIO_KEYS, (least, most), strict=True):
        if type(ratio) is not int or not 0 <= ratio <= 100:
            raise ValueError(f"'{key}' is {ratio!r}; give a whole number from 0 to 100")
    members = json_objects(policy.get("rRMPolicyMemberList"))
    if {(type(m.get("sst")), type(m.get("sd", 0))) for m in members} != {(int, int)}:
        raise ValueError("'rRMPolicyMemberList' must list objects with a whole 'sst'")
    return [(m.get("plmn"), Snssai(m["sst"], m.get("sd"))) for m in members], least, most


def cell_offsets(pcis: Floats) -> Floats:
    """What each row's cell adds to its RNTI."""
    _, first, cells = np.unique(pcis, return_index=True, return_inverse=True)
    return np.asarray(IDS_PER_CELL * np.argsort(np.argsort(first))[cells], float)


def json_objects(value: Any) -> list[dict[str, Any]]:
    """The objects in a JSON list. Anything else holds none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def json_number(value: Any) -> float:
    """NaN for an absent value, and infinity for one that is no number."""
    if value is None:
        return math.nan
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else math.inf


def json_time(stamp: Any) -> float | None:
    """A frame's ISO timestamp in Unix seconds."""
    try:
        moment = datetime.fromisoformat(stamp)
    except (TypeError, ValueError):
        return None
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    return moment.timestamp() if 1970 <= moment.year < 2200 else None
