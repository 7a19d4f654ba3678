"""The downlink, a millisecond at a time: RLC queues, slice masks and transport blocks."""

from typing import NamedTuple

import numpy as np

from sliceloop.core.arrays import Array, Record, inner, kernel
from sliceloop.core.link import HIGHEST_MCS, Link
from sliceloop.twin.schedulers import (
    ROUND_ROBIN,
    WATER_FILLING,
    proportional,
    rbgs_for,
    round_robin,
    share_spare,
    water_filling,
)
from sliceloop.twin.state import (
    BORN,
    SIZE,
    TTI,
    UE,
    buffer_state,
    count_block,
    delay_bin,
    draw,
    fails,
    first_fragment,
    push,
    send,
    smallest_block,
)

_FIRST_GRANTS = 50  # SCOPE serves these by round robin, whatever the slice's scheduler
_RLC_HEADER = 2
_SYSTEM_RBGS = 2

#: Columns of the packet log. A dropped packet's delay is -1.
LOG_COLUMNS = ("ue", "arrival_ms", "bytes", "delay_ms")


class Downlink(NamedTuple):
    """The arrays that ``run_downlink`` changes; ``sliceloop.twin.state`` has their records.

    Attributes:
        waiting: For each slice, its UEs that have packets queued, ascending.
        order: One slice's waiting UEs in this TTI's order.
        totals: By the UEs' home slices.
        delays: A histogram for each row of ``totals``.
    """

    cell: Array
    slices: Array
    ues: Array
    rings: Array
    waiting: Array
    order: Array
    totals: Array
    delays: Array


@kernel
def run_downlink(
    state: Downlink, link: Link, arrivals: Array, log: Array, start: int, stop: int
) -> None:
    """Simulate TTIs ``[start, stop)``. Packets are written to ``log`` unless it is empty."""
    cell, slices = state.cell[0], state.slices
    _list_waiting(state)
    tti, following = start, cell["next_downlink"]
    while True:
        if tti == stop and draw(cell, tti, 2):
            _read_buffers(state.ues)
        # A packet that arrives during one TTI is first scheduled in the next.
        while arrivals[following, TTI] < tti:
            _admit(state, log, arrivals[following])
            following += 1
        if tti == stop:
            break
        if cell["sharing"]:
            _sum_demand(state, link)
            share_spare(slices, cell["rbgs"], tti)
        first, idle = 0, True
        for s in range(len(slices)):
            rbgs = slices[s]["allotted"] if cell["sharing"] else slices[s]["rbgs"]
            if slices[s]["waiting"]:
                _serve(state, link, log, s, first, rbgs, tti)
                idle = False
            first += rbgs
        tti = min(arrivals[following, TTI] + 1, stop) if idle else tti + 1
    cell["next_downlink"] = following
    if not draw(cell, stop, 2):
        _read_buffers(state.ues)


@inner
def _serve(
    state: Downlink, link: Link, log: Array, s: int, first: int, rbgs: int, tti: int
) -> None:
    """Give out one slice's RBGs, which begin at ``first``, for one TTI."""
    cell, ues, order = state.cell[0], state.ues, state.order
    scheduler, count = state.slices[s]["scheduler"], state.slices[s]["waiting"]
    size = cell["rbg_size"]
    _line_up(state, s, tti)
    for k in range(count):
        ue = ues[order[k]]
        if scheduler == ROUND_ROBIN:
            ue["request"] = _prbs_at_cqi(ue, link)
        else:
            ue["request"] = max(size, _needed(link, HIGHEST_MCS, buffer_state(ue)))
    if scheduler == ROUND_ROBIN:
        round_robin(ues, order, count, size)
    elif scheduler == WATER_FILLING:
        water_filling(ues, order, count, size, rbgs)
    else:
        proportional(ues, order, count, size, _prbs(cell, first, rbgs))

    free = first
    for k in range(count):
        ue = ues[order[k]]
        want = ue["want"]
        if ue["grants"] < _FIRST_GRANTS and scheduler != ROUND_ROBIN:
            want = rbgs_for(_prbs_at_cqi(ue, link), size)
        else:
            ue["requested"] += ue["request"]
        taken = min(want, ue["max_rbgs"], first + rbgs - free)
        if taken > 0:
            prbs = _prbs(cell, free, taken)
            ue["granted"] += prbs
            if not (free < _SYSTEM_RBGS and cell["lte"] and _broadcasts(tti)):
                _transmit(state, link, log, order[k], prbs, tti)
            free += taken


@inner
def _admit(state: Downlink, log: Array, arrival: Record) -> None:
    index, born, rest = arrival[UE], arrival[BORN], abs(arrival[SIZE])
    limit = state.cell[0]["queue_packets"] if arrival[SIZE] > 0 else 0
    ue = state.ues[index]
    totals = state.totals[ue["home"]]
    if ue["connected"] and not ue["packets"] and limit and rest:
        _start_waiting(state, index)
    while rest > 0 and ue["connected"]:
        size, rest = first_fragment(rest)
        ue["offered"] += 1
        totals["offered"] += 1
        totals["offered_bytes"] += size
        if not push(ue, state.rings[index], born, size, limit):
            _drop(state, log, index, born, size)


@inner
def _drop(state: Downlink, log: Array, index: int, born: int, size: int) -> None:
    ue = state.ues[index]
    totals = state.totals[ue["home"]]
    ue["dropped"] += 1
    ue["late"] += 1
    totals["dropped"] += 1
    totals["dropped_bytes"] += size
    totals["late"] += 1
    _record(state.cell[0], log, index, born, size, -1)


@inner
def _list_waiting(state: Downlink) -> None:
    for s in range(len(state.slices)):
        state.slices[s]["waiting"] = 0
    for index in range(len(state.ues)):
        if state.ues[index]["packets"]:
            _start_waiting(state, index)


@inner
def _start_waiting(state: Downlink, index: int) -> None:
    s = state.ues[index]["slice"]
    waiting, place = state.waiting[s], int(state.slices[s]["waiting"])
    state.slices[s]["waiting"] += 1
    while place > 0 and waiting[place - 1] > index:
        waiting[place] = waiting[place - 1]
        place -= 1
    waiting[place] = index


@inner
def _stop_waiting(state: Downlink, index: int) -> None:
    s = state.ues[index]["slice"]
    waiting = state.waiting[s]
    state.slices[s]["waiting"] -= 1
    for place in range(state.slices[s]["waiting"]):
        waiting[place] = waiting[place + (waiting[place] >= index)]


@inner
def _line_up(state: Downlink, s: int, tti: int) -> None:
    """Put a slice's waiting UEs in order, going round from a random UE of the cell."""
    waiting, count = state.waiting[s], state.slices[s]["waiting"]
    if count == 1:
        state.order[0] = waiting[0]
        return
    chosen, passed = draw(state.cell[0], tti, len(state.ues)), 0
    for k in range(count):
        passed += waiting[k] < chosen
    for k in range(count):
        state.order[k] = waiting[np.uint32(k + passed - count * (k + passed >= count))]


@inner
def _read_buffers(ues: Array) -> None:
    """SCOPE reads them at any moment of a TTI, so half the readings miss that TTI's arrivals."""
    for i in range(len(ues)):
        ues[i]["reading"] = buffer_state(ues[i])


@inner
def _sum_demand(state: Downlink, link: Link) -> None:
    size = state.cell[0]["rbg_size"]
    for s in range(len(state.slices)):
        demand = 0
        for k in range(state.slices[s]["waiting"]):
            ue = state.ues[state.waiting[s, k]]
            demand += min(rbgs_for(_prbs_at_cqi(ue, link), size), ue["max_rbgs"])
        state.slices[s]["allotted"] = demand


@inner
def _transmit(state: Downlink, link: Link, log: Array, index: int, prbs: int, tti: int) -> None:
    ue, ring = state.ues[index], state.rings[index]
    sizes = link.block[np.uint32(prbs)]
    tbs_index = smallest_block(
        sizes, link.best[ue["cqi"], np.uint32(prbs)], _with_header(buffer_state(ue))
    )
    block = 0 if fails(state.cell[0], ue, index, tti) else sizes[tbs_index]
    count_block(ue, tti, block, tbs_index + (tbs_index > 9) + (tbs_index > 15))
    ue["grants"] += 1

    totals = state.totals[ue["home"]]
    room = block - (_with_header(block) - block) - _RLC_HEADER
    gap = 2  # length fields take 1.5 bytes each, so two and one by turns
    while room > 0 and ue["packets"]:
        born, size = ring[ue["head"]]["born"], ring[ue["head"]]["size"]
        room = send(ue, ring, room)
        if room >= 0:
            delay = tti - born
            ue["delivered"] += 1
            ue["delivered_bytes"] += size
            ue["delay_sum"] += delay
            ue["delay_max"] = max(ue["delay_max"], delay)
            ue["late"] += delay > ue["late_ms"]
            totals["late"] += delay > ue["late_ms"]
            totals["delivered_bytes"] += size
            state.delays[ue["home"], delay_bin(delay)] += 1
            _record(state.cell[0], log, index, born, size, delay)
            room -= gap
            gap = 3 - gap
    if not ue["packets"]:
        _stop_waiting(state, index)


@inner
def _record(cell: Record, log: Array, index: int, born: int, size: int, delay: int) -> None:
    if len(log):
        row = cell["logged"]
        log[row, 0], log[row, 1], log[row, 2], log[row, 3] = index, born, size, delay
        cell["logged"] += 1


@inner
def _broadcasts(tti: int) -> bool:
    """Whether system information takes the first RBGs: 17 of 250 TTIs, as in saturated logs."""
    return tti % 20 == 5 or (tti % 160 < 60 and tti % 20 == 10)


@inner
def _prbs(cell: Record, first_rbg: int, rbgs: int) -> int:
    size: int = cell["rbg_size"]
    total: int = cell["prbs"]
    return min((first_rbg + rbgs) * size, total) - first_rbg * size


@inner
def _prbs_at_cqi(ue: Record, link: Link) -> int:
    return _needed(link, ue["cqi"], _with_header(buffer_state(ue)))


@inner
def _needed(link: Link, row: int, size: int) -> int:
    prbs: int = link.needed[np.uint32(row), np.uint32(min(size, link.needed.shape[1] - 1))]
    return prbs


@inner
def _with_header(size: int) -> int:
    """Add the MAC subheader."""
    return size + (2 if size < 128 else 3)


@kernel
def flush(state: Downlink, log: Array, index: int) -> None:
    """Drop all that is queued for a UE."""
    ue, ring = state.ues[index], state.rings[index]
    while ue["packets"]:
        packet = ring[ue["head"]]
        _drop(state, log, index, packet["born"], packet["size"])
        send(ue, ring, packet["left"])


@kernel
def set_masks(cell: Array, slices: Array, split: tuple[int, ...] | Array) -> None:
    """Lay the slices side by side from the first RBG."""
    first = 0
    for s in range(len(split)):
        slices[s]["rbgs"], slices[s]["prbs"] = split[s], _prbs(cell[0], first, split[s])
        first += split[s]
