"""Turns a period's counters into KPIs, the way SCOPE does."""

import math

from sliceloop.core.arrays import Array, Floats, Ints, Record, inner, kernel
from sliceloop.core.radio import Service
from sliceloop.kpi.schema import Kpi
from sliceloop.twin.downlink import Downlink
from sliceloop.twin.state import CHANCES
from sliceloop.twin.uplink import pending_bytes

_POWER_HEADROOM_DB = 31
_LEAST_UPLINK_MBPS = 0.1  # SCOPE raises any smaller rate but zero to this


@kernel
def set_conditions(downlink: Array, uplink: Array, conditions: Array) -> None:
    """Set each UE's channel for the coming period."""
    for i in range(len(downlink)):
        downlink[i]["mean_cqi"] = conditions[i]["cqi"]
        downlink[i]["cqi"] = min(max(int(conditions[i]["cqi"] + 0.5), 1), 15)
        downlink[i]["failures"] = conditions[i]["downlink_errors"] * CHANCES
    for i in range(len(uplink)):
        uplink[i]["sinr_loss"] = conditions[i]["uplink_loss_db"]
        uplink[i]["tbs_index"] = conditions[i]["uplink_tbs_index"]
        uplink[i]["failures"] = conditions[i]["uplink_errors"] * CHANCES


@kernel
def take_counters(
    state: Downlink, uplink: Array, kpis: Floats, service: Floats, who: Ints, tti: int
) -> None:
    """Move the connected UEs' counters into ``kpis`` and ``service``, which start at zero.

    The rows of ``who`` get ids, slices, labels and homes. With no ``uplink``, its KPIs are missing.
    """
    cell, slices, downlink = state.cell, state.slices, state.ues
    mbps_per_byte = 8e-3 / cell[0]["period_ms"]
    row = 0
    for i in range(len(downlink)):
        ue = downlink[i]
        if not ue["connected"]:
            continue
        who[0, row], who[1, row], who[2, row] = ue["imsi"], ue["slice"], ue["label"]
        who[3, row] = ue["home"]
        out = kpis[row]
        out[Kpi.TIMESTAMP.value] = cell[0]["epoch_ms"] + tti
        out[Kpi.NUM_UES.value] = len(kpis)
        out[Kpi.IMSI.value], out[Kpi.RNTI.value] = ue["imsi"], ue["rnti"]
        out[Kpi.SLICING_ENABLED.value] = out[Kpi.POWER_MULTIPLIER.value] = 1
        out[Kpi.SLICE_ID.value] = ue["slice"]
        out[Kpi.SLICE_PRB.value] = slices[ue["slice"]]["prbs"]
        out[Kpi.SCHEDULING_POLICY.value] = slices[ue["slice"]]["scheduler"]
        out[Kpi.DL_CQI.value] = ue["mean_cqi"]
        _take_downlink(ue, out, mbps_per_byte)
        _take_service(ue, service[row])
        if len(uplink):
            _take_uplink(uplink[i], out, mbps_per_byte)
        else:
            for column in range(Kpi.UL_MCS.value, Kpi.PHR.value + 1):
                out[column] = math.nan
            out[Kpi.UL_TURBO_ITERS.value] = math.nan
        row += 1


@inner
def _take_downlink(ue: Record, out: Floats, mbps_per_byte: float) -> None:
    out[Kpi.DL_MCS.value] = _mean(ue, float(ue["mcs_sum"]))
    out[Kpi.DL_N_SAMPLES.value] = ue["samples"]
    out[Kpi.DL_BUFFER.value] = ue["reading"]
    out[Kpi.TX_BRATE.value] = ue["bytes"] * mbps_per_byte
    out[Kpi.TX_PKTS.value] = ue["blocks"]
    out[Kpi.TX_ERRORS.value] = 100 * ue["failed"] / max(ue["blocks"], 1)
    out[Kpi.SUM_REQUESTED_PRBS.value] = ue["requested"]
    out[Kpi.SUM_GRANTED_PRBS.value] = ue["granted"]
    _clear_blocks(ue)
    ue["requested"] = ue["granted"] = 0


@inner
def _take_uplink(ue: Record, out: Floats, mbps_per_byte: float) -> None:
    out[Kpi.UL_BUFFER.value] = pending_bytes(ue)
    if ue["blocks"]:
        out[Kpi.UL_MCS.value] = _mean(ue, float(ue["mcs_sum"]))
        out[Kpi.UL_N_SAMPLES.value] = ue["samples"]
        out[Kpi.RX_BRATE.value] = max(
            ue["bytes"] * mbps_per_byte, _LEAST_UPLINK_MBPS * (ue["bytes"] > 0)
        )
        out[Kpi.RX_ERRORS.value] = 100 * ue["failed"] / ue["blocks"]
        out[Kpi.RX_PKTS.value] = ue["blocks"]
        out[Kpi.UL_SINR.value] = _mean(ue, ue["sinr_sum"])
        out[Kpi.PHR.value] = _POWER_HEADROOM_DB
        out[Kpi.UL_TURBO_ITERS.value] = _mean(ue, float(ue["samples"]))
    _clear_blocks(ue)
    ue["sinr_sum"] = 0


@inner
def _clear_blocks(ue: Record) -> None:
    ue["blocks"] = ue["failed"] = ue["bytes"] = 0
    ue["samples"] = ue["first_worker"] = ue["mcs_sum"] = 0


@inner
def _take_service(ue: Record, out: Floats) -> None:
    out[Service.OFFERED.value] = ue["offered"]
    out[Service.DROPPED.value] = ue["dropped"]
    out[Service.LATE.value] = ue["late"]
    out[Service.DELIVERED.value] = ue["delivered"]
    out[Service.DELIVERED_BYTES.value] = ue["delivered_bytes"]
    out[Service.DELAY_SUM_MS.value] = ue["delay_sum"]
    out[Service.DELAY_MAX_MS.value] = ue["delay_max"]
    ue["offered"] = ue["dropped"] = ue["late"] = ue["delivered"] = ue["delivered_bytes"] = 0
    ue["delay_sum"] = ue["delay_max"] = 0


@inner
def _mean(counters: Record, weighted_sum: float) -> float:
    """SCOPE's means read zero when its first PHY worker handled none of the period's blocks."""
    samples: int = counters["samples"]
    return weighted_sum / samples if counters["first_worker"] else 0.0
