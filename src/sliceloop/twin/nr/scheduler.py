"""OCUDU's scheduler, for either link, a slot at a time.

In each slot, slices take turns: first those below their minimum, then all up to their maximum.
Within a turn, UEs go by proportional fairness. A UE gets one grant a slot, so a minimum is also
the cap of a slice with one busy UE, unless that slice's two turns happen to be adjacent.
"""

import math
from typing import Any

import numpy as np

from sliceloop.core.arrays import Array, Record, inner, kernel
from sliceloop.core.nr import BLOCK_HEADER, DECODE_SLOTS, Frame
from sliceloop.core.slices import MAX_SLICES
from sliceloop.twin import state as shared
from sliceloop.twin.queues import admit, deliver, send
from sliceloop.twin.state import FLOAT, INT, NEVER, TICK, UE, Bearers, fails, record

_REQUEST_BYTES = 512
_HARQS, _REPORTS = 16, 8
_MOST_UES_A_TURN, _LEAST_PRBS_EACH = 8, 4
_RATE_MEMORY = 0.99  # what remains of a UE's mean rate after each of its slice's turns
_PRB_DECAY = np.append(0.9 ** np.arange(255), 0)

LINK = record(
    shared.LINK,
    [
        ("uplink", INT),
        ("most_grants", INT),  # see ``grants_per_slot``
        ("grants", INT),  # given in this slot
        ("free", INT),  # PRBs left in this slot
        ("turns", INT, 2 * MAX_SLICES),  # this slot's, as ``_rank`` gives them, first to last
    ],
)
SLICE = record(
    shared.SLICE,
    [
        ("dedicated", INT),  # PRBs in each slot, as are the next three
        ("least", INT),
        ("most", INT),
        ("used", INT),
        ("members", INT),  # its connected UEs
        ("served_at", INT),  # the slot of its last grant
        ("recent_prbs", FLOAT),  # its mean PRBs a slot, as of the slot after that
        ("weight", FLOAT),  # of a new byte in ``mean_rate``; it grows, so that old ones fade
    ],
)
BEARER = record(
    shared.BEARER,
    [
        ("pending", INT),  # the bytes that the scheduler knows of in this slot
        ("need", INT),  # the PRBs that would hold them
        ("most_prbs", INT),  # in one grant
        ("served_at", INT),  # the slot of its last grant
        ("sent", INT),  # packets since the start
        ("mean_rate", FLOAT),  # in units of its slice's ``weight``
        ("rank", FLOAT),  # in this turn; the highest goes first
        # Failed blocks, oldest first. Each holds back the packets from its own on.
        ("harqs", INT),
        ("harq_due", INT, _HARQS),  # the slot from which the scheduler knows
        ("harq_bytes", INT, _HARQS),  # still to send again
        ("harq_packet", INT, _HARQS),  # ``sent`` before it was filled
        # In the uplink, a report says how many bytes in all must be granted to empty the queue.
        ("granted_bytes", INT),  # since the start
        ("reported", INT),  # the last report that the scheduler has
        ("reports", INT),  # those still on their way, oldest first
        ("report_due", INT, _REPORTS),
        ("report_bytes", INT, _REPORTS),
        ("request_slot", INT),  # its chance to ask for a grant, in each ``request_period``
        ("request_due", INT),  # the slot from which the scheduler knows that it has asked
    ],
)


@kernel
def run_link(state: Bearers, frame: Frame, arrivals: Array, start: int, stop: int) -> None:
    """Simulate slots ``[start, stop)``."""
    link, cycle = state.link[0], np.uint32(len(frame.slots))
    slot, following = start, link["next"]
    while True:
        # A packet that arrives during one slot is first scheduled in the next.
        while arrivals[following, TICK] < slot:
            if link["uplink"]:
                _plan_request(state, frame, arrivals[following])
            admit(state, arrivals[following])
            following += 1
        if slot == stop:
            break
        if not link["queued"]:
            slot = min(arrivals[following, TICK] + 1, stop)
            continue
        now = frame.slots[np.uint32(slot) % cycle]
        if not now["wait"]:
            _schedule(state, frame, now, slot)
        slot = min(slot + max(now["wait"], 1), stop)
    link["next"] = following


@inner
def _schedule(state: Bearers, frame: Frame, now: Record, slot: int) -> None:
    link, slices = state.link[0], state.slices
    link["grants"], link["free"] = 0, now["prbs"]
    if not _list_waiting(state, frame, now, slot):
        return
    count, turns = _order_turns(state, slot), link["turns"]
    unreserved = link["prbs"]
    for s in range(len(slices)):
        unreserved -= slices[s]["dedicated"]
    place = 0
    while place < count and link["free"] and link["grants"] < link["most_grants"]:
        turn = np.uint32(~turns[place] & 63)
        part, place = slices[turn >> 1], place + 1
        least, most = part["least"], part["most"]
        floor, ceiling = least * (turn & 1), most if turn & 1 or not _two_turns(part) else least
        if place < count and (~turns[place] & 63) >> 1 == turn >> 1:
            ceiling, place = most, place + 1
        # A slice that did not fill its first turn loses its second.
        if part["count"] and part["used"] >= floor:
            reserved = max(part["dedicated"], part["used"])
            budget = min(ceiling - part["used"], unreserved + reserved - part["used"], link["free"])
            if budget > 0:
                _take_turn(state, frame, now, part, budget, slot)
                unreserved -= max(part["dedicated"], part["used"]) - reserved
    for s in range(len(slices)):
        if slices[s]["used"]:
            slices[s]["recent_prbs"] = 0.9 * _recent_prbs(slices[s], slot) + 0.1 * slices[s]["used"]
            slices[s]["served_at"] = slot


@inner
def _list_waiting(state: Bearers, frame: Frame, now: Record, slot: int) -> int:
    """Find each slice's UEs that the scheduler knows to have data, and return their number.

    Scheduling requests are answered here, since they come before any slice and count for none.
    """
    link, known, total = state.link[0], slot - now["lead"], 0
    for s in range(len(state.slices)):
        state.slices[s]["count"] = state.slices[s]["used"] = 0
    for index in range(len(state.ues)):
        ue = state.ues[index]
        if not ue["packets"] + ue["harqs"]:
            continue
        ue["pending"] = _reported(ue, known) if link["uplink"] else ue["backlog"]
        if ue["harqs"] == _HARQS:
            ue["pending"] = 0
        if ue["pending"] or ue["harqs"]:
            part = state.slices[ue["slice"]]
            part["waiting"][part["count"]] = index
            part["count"] += 1
            total += 1
            whole = frame.block[now["kind"], ue["cqi"], np.uint32(link["prbs"])]
            ue["requested"] += math.ceil(min(ue["pending"] / whole, 1.0) * link["prbs"])
        elif ue["request_due"] <= known and link["free"] and link["grants"] < link["most_grants"]:
            prbs = _prbs_for(frame, now, ue, _REQUEST_BYTES, link["free"])
            _transmit(state, frame, now, index, prbs, -1, slot)
    return total


@inner
def _order_turns(state: Bearers, slot: int) -> int:
    """Sort the slices' turns into ``turns``, and return their number."""
    link, slices, count, any_two = state.link[0], state.slices, 0, False
    for s in range(len(slices)):
        any_two |= slices[s]["count"] > 0 and _two_turns(slices[s])
    for s in range(len(slices)):
        part = slices[s]
        # An idle slice matters only by coming between the two turns of another.
        if not (part["most"] and (part["count"] or (any_two and part["members"]))):
            continue
        rank = _rank(part, slot)
        for second in range(1 + _two_turns(part)):
            below_least = part["least"] > 0 and not second
            turn, place = (below_least << 23 | rank) << 6 | (63 - 2 * s - second), count
            while place > 0 and link["turns"][place - 1] < turn:
                link["turns"][place] = link["turns"][place - 1]
                place -= 1
            link["turns"][place] = turn
            count += 1
    return count


@inner
def _rank(part: Record, slot: int) -> int:
    """By configured priority, then the longest unserved, then the fewest recent PRBs."""
    unserved = min(slot - part["served_at"], 255)
    recent = min(int(_recent_prbs(part, slot) + 0.5), 127)
    return int(part["priority"] << 15 | unserved << 7 | (127 - recent))


@inner
def _recent_prbs(part: Record, slot: int) -> float:
    return float(
        part["recent_prbs"] * _PRB_DECAY[np.uint32(min(slot - part["served_at"] - 1, 255))]
    )


@inner
def _two_turns(part: Record) -> bool:
    return bool(0 < part["least"] < part["most"])


@inner
def _take_turn(
    state: Bearers, frame: Frame, now: Record, part: Record, budget: int, slot: int
) -> None:
    """Give up to ``budget`` PRBs to one slice: for retransmissions first, then for new data."""
    link, ues, count = state.link[0], state.ues, 0
    order, before = link["order"], link["free"]
    for k in range(part["count"]):
        index: Any = np.int64(part["waiting"][k])  # each type of index is compiled anew
        ue = ues[index]
        if ue["served_at"] == slot:
            continue
        harq = 0
        while harq < ue["harqs"] and ue["harq_due"][harq] > slot - now["lead"]:
            harq += 1
        if harq < ue["harqs"] and budget and ue["most_prbs"]:
            prbs = _prbs_for(frame, now, ue, ue["harq_bytes"][harq], min(budget, ue["most_prbs"]))
            _transmit(state, frame, now, index, prbs, harq, slot)
            budget -= prbs
        elif ue["pending"] and ue["most_prbs"]:
            order[count] = index
            count += 1
    if count and budget and link["grants"] < link["most_grants"]:
        chosen = _choose(state, frame, now, count, budget)
        each, unused = budget // chosen, 0
        _fade_rates(ues, part, ues[order[0]]["slice"])
        for k in range(chosen):
            index = np.int64(order[k])
            ue = ues[index]
            offered = budget if k == chosen - 1 else each + unused
            prbs = min(ue["need"], offered)
            ue["mean_rate"] += part["weight"] * _transmit(state, frame, now, index, prbs, -1, slot)
            budget, unused = budget - prbs, offered - prbs
    part["used"] += before - link["free"]


@inner
def _choose(state: Bearers, frame: Frame, now: Record, count: int, budget: int) -> int:
    """Move the best UEs to the front of ``order`` until they would fill the turn; count them."""
    link, ues = state.link[0], state.ues
    order = link["order"]
    if count > 1:
        for k in range(count):
            ues[order[k]]["rank"] = _fairness(frame, ues[order[k]])
    sharers = min(max(count >> 2, 1), _MOST_UES_A_TURN, link["most_grants"] - link["grants"])
    each = max(budget // sharers, _LEAST_PRBS_EACH) if sharers > 1 else budget
    chosen = filled = 0
    while chosen < count and filled < budget and link["grants"] + chosen < 2 * link["most_grants"]:
        best = chosen
        for k in range(chosen + 1, count):
            ahead = ues[order[k]]["rank"] - ues[order[best]]["rank"]
            if ahead > 0 or (ahead == 0 and order[k] < order[best]):
                best = k
        order[chosen], order[best] = order[best], order[chosen]
        ue = ues[order[chosen]]
        need = _prbs_for(frame, now, ue, ue["pending"] + BLOCK_HEADER, ue["most_prbs"])
        ue["need"] = min(max(need, 2 - link["uplink"]), ue["most_prbs"])
        filled += min(ue["need"], each)
        chosen += 1
    return chosen


@inner
def _fairness(frame: Frame, ue: Record) -> float:
    """The rate that a UE could have, over the square of the rate that it has had.

    OCUDU would also weigh the next packet's delay, but its RLC never tells the scheduler of that.
    """
    return float(frame.merit[ue["cqi"]] / ue["mean_rate"] ** 2) if ue["mean_rate"] else 1e300


@inner
def _fade_rates(ues: Array, part: Record, s: int) -> None:
    part["weight"] *= 1 / _RATE_MEMORY
    if part["weight"] > 1e20:
        for index in range(len(ues)):
            if ues[index]["slice"] == s:
                rate = ues[index]["mean_rate"] / part["weight"]
                ues[index]["mean_rate"] = rate if rate > 1e-100 else 0.0
        part["weight"] = 1


@inner
def _prbs_for(frame: Frame, now: Record, ue: Record, size: int, most: int) -> int:
    """The fewest PRBs whose block holds ``size`` bytes, or else ``most``."""
    blocks = frame.block[now["kind"], ue["cqi"]]
    if blocks[most] < size:
        return most
    prbs = int(size / blocks[most] * most)
    while prbs > 0 and blocks[prbs - 1] >= size:
        prbs -= 1
    while blocks[prbs] < size:
        prbs += 1
    return prbs


@inner
def _transmit(
    state: Bearers, frame: Frame, now: Record, index: int, prbs: int, harq: int, slot: int
) -> int:
    """Send a new block, or with ``harq`` from 0 up a failed one again. Return its size.

    A block is sent until it arrives, as RLC's acknowledged mode ensures, and packets keep order.
    """
    link, ue = state.link[0], state.ues[index]
    size: int = frame.block[now["kind"], ue["cqi"], np.uint32(prbs)]
    failed = fails(link, ue, index, slot)
    link["grants"] += 1
    link["free"] -= prbs
    ue["served_at"] = slot
    ue["granted"] += prbs
    ue["blocks"] += 1
    ue["mcs_sum"] += frame.mcs[now["kind"], ue["cqi"]]
    if harq >= 0:
        size = min(size, ue["harq_bytes"][harq])
    else:
        if failed:
            harq = ue["harqs"]
            ue["harq_bytes"][harq], ue["harq_packet"][harq] = size, ue["sent"]
            ue["harqs"] += 1
        # Even the smallest block makes progress, or a cell edge on one PRB would never drain.
        room = max(size - BLOCK_HEADER, 1)
        while room > 0 and ue["packets"]:
            room = send(state, index, room)
            ue["sent"] += room >= 0
        ue["granted_bytes"] += size
        ue["request_due"] = NEVER
    if failed:
        ue["failed"] += 1
        ue["harq_due"][harq] = slot + now["feedback"]
        return size
    ue["bytes"] += size
    if harq >= 0:
        _repair(ue, harq, size)
    while ue["held"] > (ue["sent"] - ue["harq_packet"][0] if ue["harqs"] else 0):
        deliver(state, index, slot + 1)
    if link["uplink"]:
        last = min(ue["reports"], _REPORTS - 1)
        ue["report_due"][last] = slot + DECODE_SLOTS
        ue["report_bytes"][last] = ue["granted_bytes"] + ue["backlog"]
        ue["reports"] = last + 1
    return size


@inner
def _repair(ue: Record, harq: int, size: int) -> None:
    """A retransmission arrived. It may be only part of the block, if the slice has shrunk."""
    ue["harq_bytes"][harq] -= size
    if not ue["harq_bytes"][harq]:
        ue["harqs"] -= 1
        for k in range(harq, ue["harqs"]):
            ue["harq_due"][k], ue["harq_bytes"][k] = ue["harq_due"][k + 1], ue["harq_bytes"][k + 1]
            ue["harq_packet"][k] = ue["harq_packet"][k + 1]


@inner
def _reported(ue: Record, known: int) -> int:
    """The uplink bytes that were reported by slot ``known`` and have not been granted."""
    while ue["reports"] and ue["report_due"][0] <= known:
        ue["reported"] = ue["report_bytes"][0]
        ue["reports"] -= 1
        for k in range(ue["reports"]):
            ue["report_due"][k] = ue["report_due"][k + 1]
            ue["report_bytes"][k] = ue["report_bytes"][k + 1]
    return int(max(ue["reported"] - ue["granted_bytes"], 0))


@inner
def _plan_request(state: Bearers, frame: Frame, arrival: Record) -> None:
    """A UE whose queue was empty asks for a grant at its next chance."""
    ue, earliest = state.ues[arrival[UE]], arrival[TICK] + 1
    if not ue["packets"]:
        chance = earliest + (ue["request_slot"] - earliest) % state.link[0]["request_period"]
        ue["request_due"] = chance + frame.slots[chance % len(frame.slots)]["wait"] + DECODE_SLOTS
