"""The downlink, a millisecond at a time: slice masks and transport blocks."""

import numpy as np

from sliceloop.core.arrays import Array, Record, inner, kernel
from sliceloop.core.link import HIGHEST_MCS, LteBlocks
from sliceloop.twin.lte.schedulers import (
    ROUND_ROBIN,
    WATER_FILLING,
    proportional,
    rbgs_for,
    round_robin,
    share_spare,
    water_filling,
)
from sliceloop.twin.lte.state import buffer_state, count_block, smallest_block
from sliceloop.twin.queues import admit, deliver, send
from sliceloop.twin.state import TICK, UE, Bearers, draw, fails

_FIRST_GRANTS = 50  # SCOPE serves these by round robin, whatever the slice's scheduler
_RLC_HEADER = 2
_SYSTEM_RBGS = 2


@kernel
def run_downlink(state: Bearers, blocks: LteBlocks, arrivals: Array, start: int, stop: int) -> None:
    """Simulate TTIs ``[start, stop)``."""
    link, slices = state.link[0], state.slices
    _list_waiting(state)
    tti, following = start, link["next"]
    while True:
        if tti == stop and draw(link, tti, 2):
            _read_buffers(state.ues)
        # A packet that arrives during one TTI is first scheduled in the next.
        while arrivals[following, TICK] < tti:
            _admit(state, arrivals[following])
            following += 1
        if tti == stop:
            break
        if link["sharing"]:
            _sum_demand(state, blocks)
            share_spare(slices, link["rbgs"], tti)
        first, idle = 0, True
        for place in range(len(slices)):
            s = int(slices[place]["mask"])
            rbgs = slices[s]["allotted"] if link["sharing"] else slices[s]["rbgs"]
            if slices[s]["count"]:
                _serve(state, blocks, s, first, rbgs, tti)
                idle = False
            first += rbgs
        tti = min(arrivals[following, TICK] + 1, stop) if idle else tti + 1
    link["next"] = following
    if not draw(link, stop, 2):
        _read_buffers(state.ues)


@inner
def _serve(state: Bearers, blocks: LteBlocks, s: int, first: int, rbgs: int, tti: int) -> None:
    """Give out one slice's RBGs, which begin at ``first``, for one TTI."""
    link, ues, order = state.link[0], state.ues, state.link[0]["order"]
    scheduler, count = state.slices[s]["scheduler"], state.slices[s]["count"]
    size = link["rbg_size"]
    _line_up(state, s, tti)
    for k in range(count):
        ue = ues[order[k]]
        if scheduler == ROUND_ROBIN:
            ue["need_prbs"] = _prbs_at_cqi(ue, blocks)
        else:
            ue["need_prbs"] = max(size, _needed(blocks, HIGHEST_MCS, buffer_state(ue)))
    if scheduler == ROUND_ROBIN:
        round_robin(ues, order, count, size)
    elif scheduler == WATER_FILLING:
        water_filling(ues, order, count, size, rbgs)
    else:
        proportional(ues, order, count, size, _prbs(link, first, rbgs))

    free = first
    for k in range(count):
        ue = ues[order[k]]
        want = ue["want_rbgs"]
        if ue["grants"] < _FIRST_GRANTS and scheduler != ROUND_ROBIN:
            want = rbgs_for(_prbs_at_cqi(ue, blocks), size)
        else:
            ue["requested"] += ue["need_prbs"]
        taken = min(want, ue["max_rbgs"], first + rbgs - free)
        if taken > 0:
            prbs = _prbs(link, free, taken)
            ue["granted"] += prbs
            if not (free < _SYSTEM_RBGS and _broadcasts(tti)):
                _transmit(state, blocks, order[k], prbs, tti)
            free += taken


@inner
def _admit(state: Bearers, arrival: Record) -> None:
    ue = state.ues[arrival[UE]]
    was_empty = not ue["packets"]
    admit(state, arrival)
    if was_empty and ue["packets"]:
        _start_waiting(state, arrival[UE])


@inner
def _list_waiting(state: Bearers) -> None:
    for s in range(len(state.slices)):
        state.slices[s]["count"] = 0
    for index in range(len(state.ues)):
        if state.ues[index]["packets"]:
            _start_waiting(state, index)


@inner
def _start_waiting(state: Bearers, index: int) -> None:
    s = state.ues[index]["slice"]
    waiting, place = state.slices[s]["waiting"], int(state.slices[s]["count"])
    state.slices[s]["count"] += 1
    while place > 0 and waiting[place - 1] > index:
        waiting[place] = waiting[place - 1]
        place -= 1
    waiting[place] = index


@inner
def _stop_waiting(state: Bearers, index: int) -> None:
    s = state.ues[index]["slice"]
    waiting = state.slices[s]["waiting"]
    state.slices[s]["count"] -= 1
    for place in range(state.slices[s]["count"]):
        waiting[place] = waiting[place + (waiting[place] >= index)]


@inner
def _line_up(state: Bearers, s: int, tti: int) -> None:
    """Put a slice's waiting UEs in order, going round from a random UE of the cell."""
    waiting, count = state.slices[s]["waiting"], state.slices[s]["count"]
    if count == 1:
        state.link[0]["order"][0] = waiting[0]
        return
    chosen, passed = draw(state.link[0], tti, len(state.ues)), 0
    for k in range(count):
        passed += waiting[k] < chosen
    for k in range(count):
        state.link[0]["order"][k] = waiting[np.uint32(k + passed - count * (k + passed >= count))]


@inner
def _read_buffers(ues: Array) -> None:
    """SCOPE reads them at any moment of a TTI, so half the readings miss that TTI's arrivals."""
    for i in range(len(ues)):
        ues[i]["buffer"] = buffer_state(ues[i])


@inner
def _sum_demand(state: Bearers, blocks: LteBlocks) -> None:
    size = state.link[0]["rbg_size"]
    for s in range(len(state.slices)):
        demand = 0
        for k in range(state.slices[s]["count"]):
            ue = state.ues[state.slices[s]["waiting"][k]]
            demand += min(rbgs_for(_prbs_at_cqi(ue, blocks), size), ue["max_rbgs"])
        state.slices[s]["allotted"] = demand


@inner
def _transmit(state: Bearers, blocks: LteBlocks, index: int, prbs: int, tti: int) -> None:
    ue = state.ues[index]
    sizes = blocks.block[np.uint32(prbs)]
    tbs_index = smallest_block(
        sizes, blocks.best[ue["cqi"], np.uint32(prbs)], _with_header(buffer_state(ue))
    )
    block = 0 if fails(state.link[0], ue, index, tti) else sizes[tbs_index]
    count_block(ue, tti, block, tbs_index + (tbs_index > 9) + (tbs_index > 15))
    ue["grants"] += 1

    room = block - (_with_header(block) - block) - _RLC_HEADER
    gap = 2  # length fields take 1.5 bytes each, so two and one by turns
    while room > 0 and ue["packets"]:
        room = send(state, index, room)
        if room >= 0:
            deliver(state, index, tti)
            room -= gap
            gap = 3 - gap
    if not ue["packets"]:
        _stop_waiting(state, index)


@inner
def _broadcasts(tti: int) -> bool:
    """Whether system information takes the first RBGs: 17 of 250 TTIs, as in saturated logs."""
    return tti % 20 == 5 or (tti % 160 < 60 and tti % 20 == 10)


@inner
def _prbs(link: Record, first_rbg: int, rbgs: int) -> int:
    size: int = link["rbg_size"]
    total: int = link["prbs"]
    return min((first_rbg + rbgs) * size, total) - first_rbg * size


@inner
def _prbs_at_cqi(ue: Record, blocks: LteBlocks) -> int:
    return _needed(blocks, ue["cqi"], _with_header(buffer_state(ue)))


@inner
def _needed(blocks: LteBlocks, row: int, size: int) -> int:
    prbs: int = blocks.needed[np.uint32(row), np.uint32(min(size, blocks.needed.shape[1] - 1))]
    return prbs


@inner
def _with_header(size: int) -> int:
    """Add the MAC subheader."""
    return size + (2 if size < 128 else 3)


@kernel
def set_masks(link: Array, slices: Array, split: tuple[int, ...] | Array) -> None:
    """Lay the slices side by side from the first RBG."""
    first = 0
    for place in range(len(split)):
        s = int(slices[place]["mask"])
        slices[s]["rbgs"], slices[s]["prbs"] = split[s], _prbs(link[0], first, split[s])
        first += split[s]
