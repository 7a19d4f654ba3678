"""What a base station's counters show of the service that each slice got.

They are sums over a period, and the clauses of an SLA are about packets. So each period gives two
accounts: the best service that the counters allow, and the worst.
"""

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.radio import Observation, Service
from sliceloop.core.slices import DIRECTIONS
from sliceloop.kpi.schema import Kpi
from sliceloop.twin.queues import HELD_MS, MTU

#: What ``twin.delivery.violations`` reads of a second. ``busy`` is in seconds.
FIELDS = ("offered", "offered_bytes", "late", "delivered_bytes", "busy", "held_back")

_STANDING_BYTES = 2 * MTU  # less can be a packet that came just before each report
_IP_SHARES = (0.99, 0.97)  # of a rate that counts the radio's headers, at best and at worst
_SLOW_MS = HELD_MS / 2  # the last packet of a burst waits twice the mean


class Evidence:
    """Follows the UEs of one cell from period to period.

    Attributes:
        rlc: The last period's downlink packets offered and dropped, and their summed delay in ms,
            by [that, slice]. KPM counts no packets, so its bytes stand in as full ones.
    """

    def __init__(self) -> None:
        self._rows: dict[int, int] = {}
        self._last = np.zeros((3, 2, 1))  # the last column is a UE that has just come
        self.rlc = np.zeros((3, 0))

    def of(self, obs: Observation) -> Floats:
        """One period's accounts by [``FIELDS``, best or worst, link, slice]."""
        period_s, ues = obs.cell.period_s, obs.ues.tolist()
        before, age_ms, earlier = self._last[..., [self._rows.get(ue, -1) for ue in ues]]
        rates = obs.kpis[:, [Kpi.TX_BRATE, Kpi.RX_BRATE]].T
        buffers = obs.kpis[:, [Kpi.DL_BUFFER, Kpi.UL_BUFFER]].T
        sent = np.fmax(rates, 0) * 125_000 * period_s
        packets, dropped, delay_ms, rlc_bytes = _rlc(obs)
        # RLC may have missed what was sent: a report is lost, or KPM had no arrival to divide by.
        timed = ~np.isnan(delay_ms) & ((packets + delay_ms > 0) | (sent <= MTU))
        blind = ~timed & np.isnan(buffers)
        lost, waited_ms = np.fmax(dropped, 0), np.fmax(delay_ms, 0)

        # With no buffer reported, a queue shows only while it overflows or nothing is sent.
        shown = (sent == 0) * (before + np.fmax(rlc_bytes, 0)) + (lost > 0) * 2 * _STANDING_BYTES
        queued = np.where(np.isnan(buffers), shown, buffers)
        standing = np.minimum(before, queued)
        stands = standing > _STANDING_BYTES
        age_ms = stands * (age_ms + 1000 * period_s)
        queue_ms = np.minimum(1000 * period_s * standing / np.maximum(sent, 1), age_ms)

        offered_bytes = np.where(np.isnan(rlc_bytes), sent + queued - before, rlc_bytes).clip(0)
        offered = np.where(timed, packets, offered_bytes / MTU)
        # Delays are summed as packets leave, and those may have come in the period before.
        gone = np.maximum(np.maximum(offered - lost, earlier), sent / MTU).clip(1)
        mean_ms = waited_ms / gone
        wait_ms = np.maximum(queue_ms, mean_ms)
        self._rows = {ue: row for row, ue in enumerate(ues)}
        self._last = np.pad([queued, age_ms, offered - lost], ((0, 0), (0, 0), (0, 1)))

        waiting = np.maximum(before, queued)
        active = (sent + offered + waiting > 0) | np.isnan(rates)
        held = (wait_ms > HELD_MS) | (lost > 0)
        slow = np.where(timed, wait_ms > _SLOW_MS, waiting > _STANDING_BYTES)
        maybe_held = held | stands | slow | (blind & active)
        # Packets that came together and left in turn were there for nearly twice their mean wait.
        busy_s = np.where(stands, period_s, np.minimum(mean_ms / 500 * gone / (gone + 1), period_s))

        slices = obs.cell.slices
        late_ms = np.array([[one.late_ms(link) for one in slices] + [1] for link in DIRECTIONS])
        late_ms, counted = late_ms[:, obs.slices], np.maximum(offered, gone * active)
        # At most this many packets can have been late, or their delays would add up to more.
        delayed = waited_ms / late_ms if obs.service is None else waited_ms // late_ms
        most_late = np.where(timed & ~stands, lost + delayed, counted)
        seen_late = lost + (wait_ms > late_ms) * (counted - lost) / 2
        if obs.service is not None and not np.isnan(late := obs.service[:, Service.LATE]).any():
            most_late[0] = seen_late[0] = np.where(stands[0], seen_late[0].clip(late), late)
        dropped_bytes = lost * offered_bytes / (offered - lost).clip(1)
        least_bytes = np.fmax(rlc_bytes, 0)  # a rate may be mostly padding
        best = counted, offered_bytes + dropped_bytes, seen_late, sent * _IP_SHARES[0], busy_s, held
        fewest = np.where(timed, offered, counted)
        worst = fewest, least_bytes, most_late, sent * _IP_SHARES[1], active * period_s, maybe_held

        members = obs.slices[:, None] == np.arange(len(slices))
        self.rlc = np.array([timed[0] * offered[0], lost[0], waited_ms[0]]) @ members
        each = np.array([best, worst]).swapaxes(0, 1)
        accounts: Floats = each @ members
        busy = FIELDS.index("busy")
        accounts[busy] = _most(each[busy], obs.slices, len(slices))
        return accounts


def _rlc(obs: Observation) -> Floats:
    """Packets offered and dropped, their summed delay and the bytes queued, by [that, link, UE]."""
    found = np.full((4, 2, len(obs.ues)), np.nan)
    found[3, 0] = obs.counters.get("dl_offered_bytes", np.nan)
    if obs.service is not None:
        found[:3, 0] = obs.service[:, [Service.OFFERED, Service.DROPPED, Service.DELAY_SUM_MS]].T
    elif "dl_delay_ms" in obs.counters:
        taken = found[3, 0] / MTU
        dropped = taken * np.fmax(obs.counters.get("dl_drop_ratio", 0), 0)
        found[:3, 0] = taken + dropped, dropped, taken * np.fmax(obs.counters["dl_delay_ms"], 0)
    return found


def _most(values: Floats, slices: Ints, count: int) -> Floats:
    most = np.zeros((count + 1, *values.shape[:-1]))  # the last takes the UEs of no known slice
    np.maximum.at(most, slices, np.moveaxis(values, -1, 0))
    return np.moveaxis(most[:-1], 0, -1)
