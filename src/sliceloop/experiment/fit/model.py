"""What a fitted scenario says, and the first guess at it, from the log alone."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sliceloop.core.arrays import Bools, Floats
from sliceloop.core.link import bytes_per_prb, cqi_of_mcs
from sliceloop.experiment.fit.carrier import channels
from sliceloop.experiment.fit.demand import (
    LARGEST_PACKET,
    Demand,
    Queue,
    find_demand,
    steady,
)
from sliceloop.experiment.fit.history import History
from sliceloop.experiment.fit.slicing import Slicing
from sliceloop.kpi.schema import Kpi
from sliceloop.twin.interference import sinr_db
from sliceloop.twin.lte.radio import LteRadio
from sliceloop.twin.nr.radio import NrRadio

#: A UE with less of its traffic hidden than this is not remarked on.
HIDDEN_SHARE = 0.02


@dataclass(eq=False)
class Model:
    """All that the scenario says. Arrays of two axes are by period and UE.

    Attributes:
        uplink: The bytes of the uplink's blocks, of which each UE sent ``uplink_blocks``.
        uplink_held: Whether the uplink kept a steady backlog, which hides its demand.
        payload: For each UE, the share of its downlink blocks that is IP bytes.
        radio: The ``[radio]`` table.
    """

    history: History
    slicing: Slicing
    cqi: Floats
    demands: list[Demand]
    uplink: Floats
    uplink_blocks: Floats
    uplink_held: Bools
    payload: Floats
    uplink_payload: Floats
    radio: dict[str, Any]

    def hidden_share(self, ue: int) -> float:
        """As ``Demand.hidden_share``, on the link where it is greater."""
        held = self.uplink[self.uplink_held[:, ue], ue].sum() / max(self.uplink[:, ue].sum(), 1)
        return max(self.demands[ue].hidden_share, float(held))


def first_model(history: History, slicing: Slicing, capacity: float) -> Model:
    cell, counters = slicing.cell, history.log.counters
    cqi, lte = channels(history, cell), cell.radio == "lte"
    sent, queued = history.amounts(Kpi.TX_BRATE), history.filled(Kpi.DL_BUFFER)
    radio: dict[str, Any] = {"capacity": capacity}
    radio["channel"] = f"cqi{np.median(cqi):.0f}"  # for the UEs that the user adds
    limit = Queue(*LteRadio.queue, LteRadio.headers + 1.5)
    if not lte:
        limit = Queue(*NrRadio.queue, NrRadio.headers)
        mcs = history.kpi(Kpi.UL_MCS)[history.kpi(Kpi.RX_BRATE) > 0]
        if len(mcs := mcs[np.isfinite(mcs)]):
            radio["uplink_sinr_db"] = round(float(np.median(sinr_db(cqi_of_mcs(cell, mcs)))), 1)
    elif (packets := math.ceil(queued.max() / (LARGEST_PACKET + 50))) > limit.packets:
        radio["queue_packets"] = min(packets, 16_384)
        limit = replace(limit, packets=packets)
    if slicing.mask_order:
        radio["mask_order"] = slicing.mask_order

    lost = np.full(sent.shape, np.nan)
    if counters.keys() >= {"dl_offered_packets", "dl_dropped_packets"}:
        offered = history.grid(counters["dl_offered_packets"])
        lost = history.grid(counters["dl_dropped_packets"]) / np.maximum(offered, 1)
    ceiling = bytes_per_prb(cell)[cqi.astype(np.int64)] * cell.prbs * cell.period_ms
    each = np.array([sent, queued, history.filled(Kpi.TX_PKTS), lost, ceiling * capacity])
    demands = [find_demand(own.T, limit, history.period_s, history.fitted) for own in each.T]
    ones, uplink = np.ones(len(demands)), history.amounts(Kpi.RX_BRATE)
    blocks = history.filled(Kpi.RX_PKTS).sum(axis=0)
    reports = history.filled(Kpi.UL_BUFFER) * (not lte)  # SCOPE misreads them
    pairs = zip(reports.T, uplink.T, strict=True)
    held = np.column_stack([steady(*pair, history.period_s) for pair in pairs])
    payloads = 0.98 * ones, ones / (6 if lte else 1.1)  # SCOPE pads its uplink
    return Model(history, slicing, cqi, demands, uplink, blocks, held, *payloads, radio)
