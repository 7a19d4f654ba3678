"""The NR cell's set-up, controls and KPIs."""

import math
from collections.abc import Sequence

import numpy as np

from sliceloop.core import nr
from sliceloop.core.arrays import Array, Floats, Ints, kernel, pinned
from sliceloop.core.cell import Shares, Split, percentages
from sliceloop.core.link import grants_per_slot, prb_limits
from sliceloop.core.slices import Share
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.twin.config import TwinConfig
from sliceloop.twin.nr.scheduler import BEARER, LINK, SLICE, run_link
from sliceloop.twin.queues import clear_blocks, report
from sliceloop.twin.radio import Radio
from sliceloop.twin.state import CHANCES, NEVER, Bearers

_COMMAND_MS = 6
#: These describe srsLTE's workings, and OCUDU has none like them.
UNREPORTED = tuple(
    kpi.value
    for kpi in (
        *(Kpi.POWER_MULTIPLIER, Kpi.SCHEDULING_POLICY, Kpi.DL_N_SAMPLES, Kpi.UL_N_SAMPLES),
        *(Kpi.UL_RSSI, Kpi.PHR, Kpi.DL_PMI, Kpi.UL_N, Kpi.UL_TURBO_ITERS),
    )
)


class NrRadio(Radio):
    """The same ratios bind both links."""

    kpis = frozenset(name for kpi, name in enumerate(NAMES) if kpi not in UNREPORTED)
    records = (LINK, SLICE, BEARER)
    headers = nr.PACKET_HEADER
    queue = (16_384, 4096 * 1507)
    request_period_ms = 20

    def __init__(self, config: TwinConfig, limits: Sequence[int | None], uplink: bool) -> None:
        super().__init__(config, limits, uplink)
        cell = self.cell
        down, up = nr.frames(cell)
        block = np.rint(down.block * config.capacity).astype(np.int32)
        self.tables = down._replace(block=block), up
        self._limits = np.array(prb_limits(cell, cell.configured))
        dedicated = [round(100 * one.dedicated_share) * cell.prbs // 100 for one in cell.slices]
        for link in (self.down, self.up):
            link.link["most_grants"], link.link["uplink"] = grants_per_slot(cell), link is self.up
            link.slices["dedicated"] = dedicated if cell.sliced else 0
            link.slices["most"] = link.slices["prbs"] = link.ues["most_prbs"] = cell.prbs
            link.slices["weight"], link.slices["served_at"] = 1, -NEVER
            link.ues["served_at"], link.ues["request_due"] = -1, NEVER
        chances = np.flatnonzero(self.tables[1].slots["prbs"])
        self.up.ues["request_slot"] = np.resize(chances, len(self.up.ues))

    def delays_ms(self, rng: np.random.Generator) -> tuple[int, int]:
        return _COMMAND_MS, _COMMAND_MS

    def divide(self, split: Split | None, shares: Shares) -> Shares:
        """As in OCUDU, a slice whose limits change loses its dedicated PRBs for good."""
        percents, self._limits = percentages(shares), self._limits.copy()  # a preview shares them
        _set_limits(
            self.down.slices, self.up.slices, self._limits, np.array(percents), self.cell.prbs
        )
        return tuple(Share(low / 100, high / 100) for low, high in percents)

    def cap(self, index: int, share: float) -> None:
        self.set("most_prbs", index, int(share * self.cell.prbs + 1e-6))

    def connect(self, index: int, connected: bool, tick: int) -> None:
        super().connect(index, connected, tick)
        self.set("harqs", index, 0)
        self._count_members()

    def move(self, index: int, target: int) -> None:
        if target != self.down.ues["slice"][index]:
            super().move(index, target)
            self.set("mean_rate", index, 0)
            self._count_members()

    def set_conditions(self, conditions: Array) -> None:
        _set_conditions(self.down.ues, self.up.ues, conditions, self.cell.bler)

    def run(self, down: Array, up: Array, start: int, stop: int) -> None:
        pinned(run_link)(self.down, self.tables[0], down, start, stop)
        if len(self.up.ues):
            pinned(run_link)(self.up, self.tables[1], up, start, stop)

    def report(self, kpis: Floats, service: Floats, who: Ints, now_ms: int) -> None:
        _report(self.down, self.up.ues, kpis, service, who, now_ms, self.cell.layers)

    def _count_members(self) -> None:
        ues = self.down.ues
        members = np.bincount(ues["slice"], ues["connected"], len(self.down.slices))
        self.down.slices["members"] = self.up.slices["members"] = members


@pinned
@kernel
def _set_limits(down: Array, up: Array, limits: Ints, percents: Ints, prbs: int) -> None:
    for s in range(len(down)):
        least, most = percents[s, 0] * prbs // 100, percents[s, 1] * prbs // 100
        if least != limits[s, 0] or most != limits[s, 1]:
            down[s]["dedicated"] = up[s]["dedicated"] = 0
        limits[s, 0], limits[s, 1] = least, most
        down[s]["least"], down[s]["most"], down[s]["prbs"] = least, most, least or most
        # In the uplink, limits shrink with the PRBs that the control channel takes.
        up[s]["least"] = least * (prbs - nr.PUCCH_PRBS) // prbs
        up[s]["most"] = most * (prbs - nr.PUCCH_PRBS) // prbs


@kernel
def _set_conditions(down: Array, up: Array, conditions: Array, bler: float) -> None:
    for i in range(len(down)):
        down[i]["quality"] = conditions[i]["cqi"]
        down[i]["cqi"] = min(max(int(conditions[i]["cqi"] + 0.5), 1), 15)
        down[i]["failures"] = max(conditions[i]["downlink_errors"], bler) * CHANCES
    for i in range(len(up)):
        up[i]["quality"], up[i]["cqi"] = conditions[i]["uplink_db"], conditions[i]["uplink_cqi"]
        up[i]["failures"] = max(conditions[i]["uplink_errors"], bler) * CHANCES


@pinned
@kernel
def _report(
    down: Bearers, up: Array, kpis: Floats, service: Floats, who: Ints, now_ms: int, layers: int
) -> None:
    link, row = down.link[0], 0
    for index in range(len(down.ues)):
        ue = down.ues[index]
        if not ue["connected"]:
            continue
        out = kpis[row]
        out[Kpi.TIMESTAMP.value], out[Kpi.DL_RI.value] = link["epoch_ms"] + now_ms, layers
        out[Kpi.DL_MCS.value] = ue["mcs_sum"] / max(ue["blocks"], 1)
        out[Kpi.DL_BUFFER.value] = ue["backlog"]
        report(down, index, kpis, service, who, row)
        if len(up):
            ue = up[index]
            latest = ue["report_bytes"][ue["reports"] - 1] if ue["reports"] else ue["reported"]
            out[Kpi.UL_BUFFER.value] = max(latest - ue["granted_bytes"], 0)
            out[Kpi.UL_MCS.value] = ue["mcs_sum"] / max(ue["blocks"], 1)
            out[Kpi.RX_BRATE.value] = ue["bytes"] * 8e-3 / link["period_ms"]
            out[Kpi.RX_PKTS.value] = ue["blocks"]
            out[Kpi.RX_ERRORS.value] = 100 * ue["failed"] / max(ue["blocks"], 1)
            out[Kpi.UL_SINR.value] = ue["quality"] if ue["blocks"] else 0.0
            clear_blocks(ue)
        else:
            for column in range(Kpi.UL_MCS.value, Kpi.PHR.value):
                out[column] = math.nan
        for column in UNREPORTED:
            out[column] = math.nan
        row += 1
