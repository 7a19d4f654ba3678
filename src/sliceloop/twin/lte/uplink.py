"""The uplink: one unsliced round robin, driven by scheduling requests and buffer reports.

Real logs show up to eleven times the bytes that were sent, for two reasons that this follows.
A report gives the backlog from before its own block was filled, and the eNB never subtracts what
it has received, so it grants the same bytes again. And srsLTE unpacks the long report that fills
padding with a wrong shift: any backlog from 91 bytes up reads as 150,000, and the UE gets the whole
band until its next report arrives.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from sliceloop.core.arrays import Array, Record, inner, kernel
from sliceloop.core.link import UPLINK, UPLINK_TBS_INDEX, lte_blocks
from sliceloop.twin.interference import LTE_UPLINK_DB
from sliceloop.twin.lte.state import CALENDAR, GRANT_LOOP, buffer_state, count_block, smallest_block
from sliceloop.twin.queues import admit, deliver, send
from sliceloop.twin.state import TICK, UE, Bearers, draw, fails

_REQUEST_BYTES = 512
_REPORT_PERIOD = 20
_GRANT_TO_BLOCK = 4
_NO_REPORT, _FAILED = -1, -2
_NO_REPORT_BYTES = 256  # what the eNB adds when a full block leaves no room for a report
_HEADERS = 5
_LARGEST_REPORT = 150_000


class UplinkTables(NamedTuple):
    """What ``run_uplink`` looks up. The first two are as in ``LteBlocks``.

    Attributes:
        usable: The largest grant that SC-FDMA allows up to each PRB count.
        sinr: By PRB count, the decibels gained or lost as a UE spreads its power over a grant.
        levels: The bytes that each report level stands for.
        level_of: The report level of each backlog.
    """

    block: Array
    needed: Array
    usable: Array
    sinr: Array
    levels: Array
    level_of: Array


@cache
def uplink_tables(prbs: int) -> UplinkTables:
    counts, (block, _, needed) = np.arange(prbs + 1), lte_blocks(prbs)
    usable = np.maximum.accumulate(counts * (np.gcd(counts, 2**8 * 3**5 * 5**3) == counts))
    sinr = 40 - LTE_UPLINK_DB - 5 * np.log10(np.maximum(counts, 1))  # fitted to single-UE logs
    # Levels rise geometrically from 10 to 150,000 bytes (3GPP 36.321 table 6.1.3.1-1).
    levels = np.append(0, np.ceil(np.geomspace(10, _LARGEST_REPORT, 62))).astype(np.int64)
    level_of = np.searchsorted(levels[:-1], np.arange(_LARGEST_REPORT + 1), side="right")
    level_of[0] = 0
    return UplinkTables(block, needed, usable, sinr, levels, level_of.astype(np.int8))


@kernel
def run_uplink(
    state: Bearers, tables: UplinkTables, arrivals: Array, start: int, stop: int
) -> None:
    """Simulate TTIs ``[start, stop)``."""
    link = state.link[0]
    following = link["next"]
    for tti in range(start, stop):
        while arrivals[following, TICK] <= tti:
            _admit(state, arrivals[following])
            following += 1
        slot = tti & (CALENDAR - 1)
        count, free = link["due"][slot], link["prbs"]
        link["due"][slot] = 0
        first = draw(link, tti, count)
        for k in range(first, first + count):
            index = link["calendar"][slot, np.uint32(k - count * (k >= count))]
            ue = state.ues[index]
            ue["wakes"] &= ~(1 << slot)
            _receive(tables, ue, tti)
            _fill_block(state, tables, index, tti)
            _ask(state, index, tti)
            if pending_bytes(ue) and free:
                free -= _grant(state, tables, index, tti, free)
            if pending_bytes(ue):
                _wake(state, index, tti + 1)
    link["next"] = following


@inner
def _wake(state: Bearers, index: int, tti: int) -> None:
    """Look at a UE in that TTI. In all others it costs nothing."""
    ue, slot = state.ues[index], tti & (CALENDAR - 1)
    state.link[0]["calendar"][slot, state.link[0]["due"][slot]] = index
    state.link[0]["due"][slot] += 1 - (ue["wakes"] >> slot & 1)
    ue["wakes"] |= 1 << slot


@inner
def _admit(state: Bearers, arrival: Record) -> None:
    admit(state, arrival)
    state.ues[arrival[UE]]["report_due"] = 1
    _plan_request(state, arrival[UE], arrival[TICK])


@inner
def _plan_request(state: Bearers, index: int, tti: int) -> None:
    ue = state.ues[index]
    if ue["request_at"] < tti:
        ue["request_at"] = tti + 1 + (index - tti - 1) % state.link[0]["request_period"]
        _wake(state, index, ue["request_at"])


@inner
def _ask(state: Bearers, index: int, tti: int) -> None:
    """Send a planned scheduling request, or plan one for data that nothing else would fetch."""
    ue = state.ues[index]
    if ue["request_at"] == tti:
        ue["asking"] = 1
    elif ue["packets"] and not ue["in_flight"] + ue["reported"] + ue["asking"]:
        _plan_request(state, index, tti)


@inner
def _receive(tables: UplinkTables, ue: Record, tti: int) -> None:
    """The eNB takes in the block that it granted one loop ago."""
    slot = (tti - GRANT_LOOP) & (len(ue["report"]) - 1)
    block = ue["grant_bytes"][slot]
    if block:
        weight = count_block(
            ue, tti, block * (ue["report"][slot] != _FAILED), ue["grant_mcs"][slot]
        )
        ue["sinr_sum"] += weight * (tables.sinr[ue["grant_prbs"][slot]] + ue["quality"])
        ue["in_flight"] -= block
        ue["grant_bytes"][slot] = 0
        if ue["report"][slot] == _NO_REPORT:
            ue["reported"] += _NO_REPORT_BYTES
        elif ue["report"][slot] != _FAILED:
            ue["reported"] = ue["report"][slot]


@inner
def _fill_block(state: Bearers, tables: UplinkTables, index: int, tti: int) -> None:
    """The UE fills the block that it has just been granted."""
    ue = state.ues[index]
    slot = (tti - _GRANT_TO_BLOCK) & (len(ue["report"]) - 1)
    room = ue["grant_bytes"][slot] - _HEADERS
    if not ue["grant_bytes"][slot]:
        return
    if fails(state.link[0], ue, index, tti):
        ue["report"][slot] = _FAILED
        return

    level = tables.level_of[min(buffer_state(ue), _LARGEST_REPORT)]
    regular = ue["report_due"] or tti - ue["last_report"] >= _REPORT_PERIOD
    room -= 2 * regular
    while room > 0 and ue["packets"]:
        room = send(state, index, room) - 1
        if ue["held"]:
            deliver(state, index, tti + GRANT_LOOP - _GRANT_TO_BLOCK)
    ue["request_at"], ue["report_due"] = -1, 0
    if not regular and room < 2:
        ue["report"][slot] = _NO_REPORT
        return
    if not regular and room >= 4:
        level = min(level >> 2 << 4, len(tables.levels) - 1)
    ue["report"][slot], ue["last_report"] = tables.levels[level], tti


@inner
def _grant(state: Bearers, tables: UplinkTables, index: int, tti: int, free: int) -> int:
    """Grant up to ``free`` PRBs for what the eNB believes is waiting; return how many."""
    ue = state.ues[index]
    pending = pending_bytes(ue)
    # srsLTE's search stops one PRB late, then rounds up to a size that SC-FDMA allows.
    size = pending + 4
    if ue["tbs_index"] < UPLINK_TBS_INDEX:
        size = size * tables.block[-1, UPLINK_TBS_INDEX] // tables.block[-1, ue["tbs_index"]]
    prbs = tables.needed[UPLINK, min(size, tables.needed.shape[1] - 1)] + 1
    while prbs < free and tables.usable[prbs] != prbs:
        prbs += 1
    prbs = tables.usable[min(prbs, free)]
    tbs_index = smallest_block(tables.block[prbs], ue["tbs_index"], pending)
    slot = tti & (len(ue["report"]) - 1)
    ue["grant_bytes"][slot] = tables.block[prbs, tbs_index]
    ue["grant_prbs"][slot], ue["grant_mcs"][slot] = prbs, tbs_index + (tbs_index > 10)
    ue["in_flight"] += tables.block[prbs, tbs_index]
    ue["asking"] = 0
    _wake(state, index, tti + _GRANT_TO_BLOCK)
    _wake(state, index, tti + GRANT_LOOP)
    return int(prbs)


@inner
def pending_bytes(ue: Record) -> int:
    """What the eNB believes is waiting and not yet granted: the ``ul_buffer`` KPI."""
    if ue["reported"] == 0:
        return _REQUEST_BYTES if ue["asking"] else 0
    return int(max(ue["reported"] - ue["in_flight"], 0))
