"""The LTE cell's set-up and controls, and its KPIs as SCOPE counts them."""

import math
from collections.abc import Sequence

import numpy as np

from sliceloop.core.arrays import Array, Floats, Ints, Record, inner, kernel, pinned
from sliceloop.core.cell import Shares, Split
from sliceloop.core.link import UPLINK_TBS_INDEX, lte_blocks
from sliceloop.core.slices import SCHEDULERS
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.twin.config import TwinConfig
from sliceloop.twin.lte import state
from sliceloop.twin.lte.downlink import run_downlink, set_masks
from sliceloop.twin.lte.uplink import pending_bytes, run_uplink, uplink_tables
from sliceloop.twin.queues import clear_blocks, report
from sliceloop.twin.radio import Radio
from sliceloop.twin.state import CHANCES, NEVER, Bearers

_MASK_MS = (13, 265)  # SCOPE rereads its masks on a timer whose phase differs from run to run
_MOVE_MS = 500  # the recorded moves took 0.2 to 3.7 s
_POWER_HEADROOM_DB = 31
_LEAST_UPLINK_MBPS = 0.1  # SCOPE raises any smaller rate but zero to this


class LteRadio(Radio):
    """Only the downlink is sliced."""

    kpis = frozenset(NAMES)
    records = (state.LINK, state.SLICE, state.BEARER)
    headers = state.PDCP_HEADER
    queue = (128, NEVER)
    request_period_ms = 40  # the eNB takes the CQI's period, whatever its configuration says

    def __init__(self, config: TwinConfig, limits: Sequence[int | None], uplink: bool) -> None:
        super().__init__(config, limits, uplink)
        cell, down = self.cell, self.down
        self.tables = lte_blocks(cell.prbs, config.capacity), uplink_tables(cell.prbs)
        for name in ("rbgs", "rbg_size", "sharing"):
            down.link[name] = getattr(cell, name)
        schedulers = [one.scheduler for one in cell.slices] if cell.sliced else ["water-filling"]
        down.slices["scheduler"] = [SCHEDULERS.index(name) for name in schedulers]
        down.ues["max_rbgs"] = down.slices["max_rbgs"] = down.slices["rbgs"] = cell.rbgs
        down.slices["prbs"] = cell.prbs
        order = config.mask_order if cell.sliced else ()
        down.slices["mask"] = [*map(cell.index, order)] or range(len(down.slices))
        self.up.ues["request_at"] = -1

    def delays_ms(self, rng: np.random.Generator) -> tuple[int, int]:
        return int(rng.integers(*_MASK_MS, endpoint=True)), _MOVE_MS

    def divide(self, split: Split | None, shares: Shares) -> Shares:
        cell, slices = self.cell, self.down.slices
        least = split or tuple(int(share.least * cell.rbgs + 1e-6) for share in shares)
        set_masks(self.down.link, slices, least)
        if cell.sharing:
            slices["max_rbgs"] = [round(share.most * cell.rbgs) for share in shares]
            dedicated = [int(one.dedicated_share * cell.rbgs + 1e-6) for one in cell.slices]
            slices["dedicated"] = np.minimum(dedicated, least)
            widest = np.minimum(slices["max_rbgs"] * cell.rbg_size, cell.prbs)
            slices["prbs"] = np.where(slices["prbs"] > 0, slices["prbs"], widest)
        return shares

    def cap(self, index: int, share: float) -> None:
        self.down.ues["max_rbgs"][index] = max(round(share * self.cell.rbgs), share > 0)

    def connect(self, index: int, connected: bool, tick: int) -> None:
        super().connect(index, connected, tick)
        self.up.ues["reported"][index : index + 1] = 0

    def set_conditions(self, conditions: Array) -> None:
        _set_conditions(self.down.ues, self.up.ues, conditions, self.tables[0].best)

    def run(self, down: Array, up: Array, start: int, stop: int) -> None:
        pinned(run_downlink)(self.down, self.tables[0], down, start, stop)
        if len(self.up.ues):
            pinned(run_uplink)(self.up, self.tables[1], up, start, stop)

    def report(self, kpis: Floats, service: Floats, who: Ints, now_ms: int) -> None:
        _report(self.down, self.up.ues, kpis, service, who, now_ms)


@kernel
def _set_conditions(down: Array, up: Array, conditions: Array, best: Array) -> None:
    for i in range(len(down)):
        down[i]["quality"] = conditions[i]["cqi"]
        down[i]["cqi"] = min(max(int(conditions[i]["cqi"] + 0.5), 1), 15)
        down[i]["failures"] = conditions[i]["downlink_errors"] * CHANCES
    for i in range(len(up)):
        up[i]["quality"] = conditions[i]["uplink_db"]
        up[i]["tbs_index"] = min(best[conditions[i]["uplink_cqi"], -1], UPLINK_TBS_INDEX)
        up[i]["failures"] = conditions[i]["uplink_errors"] * CHANCES


@pinned
@kernel
def _report(
    down: Bearers, up: Array, kpis: Floats, service: Floats, who: Ints, now_ms: int
) -> None:
    link, row = down.link[0], 0
    for index in range(len(down.ues)):
        ue = down.ues[index]
        if not ue["connected"]:
            continue
        out = kpis[row]
        out[Kpi.TIMESTAMP.value], out[Kpi.POWER_MULTIPLIER.value] = link["epoch_ms"] + now_ms, 1
        out[Kpi.SCHEDULING_POLICY.value] = down.slices[ue["slice"]]["scheduler"]
        out[Kpi.DL_MCS.value] = _mean(ue, float(ue["mcs_sum"]))
        out[Kpi.DL_N_SAMPLES.value], out[Kpi.DL_BUFFER.value] = ue["samples"], ue["buffer"]
        ue["samples"] = ue["first_worker"] = 0
        report(down, index, kpis, service, who, row)
        if len(up):
            _report_uplink(up[index], out, 8e-3 / link["period_ms"])
        else:
            for column in range(Kpi.UL_MCS.value, Kpi.PHR.value + 1):
                out[column] = math.nan
            out[Kpi.UL_TURBO_ITERS.value] = math.nan
        row += 1


@inner
def _report_uplink(ue: Record, out: Floats, mbps_per_byte: float) -> None:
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
    clear_blocks(ue)
    ue["samples"] = ue["first_worker"] = 0
    ue["sinr_sum"] = 0


@inner
def _mean(ue: Record, weighted_sum: float) -> float:
    """SCOPE's means read zero when its first PHY worker handled none of the period's blocks."""
    samples: int = ue["samples"]
    return weighted_sum / samples if ue["first_worker"] else 0.0
