"""Each UE's queue on one link, and the count of what becomes of its packets."""

import numpy as np

from sliceloop.core.arrays import Floats, Ints, Record, inner, kernel
from sliceloop.core.radio import Service
from sliceloop.kpi.schema import Kpi
from sliceloop.twin.state import (
    BORN,
    ORPHAN,
    SIZE,
    TAG,
    TICK,
    UE,
    Bearers,
    duration_bin,
)

MTU = 1500
#: A slice is held back while one of its packets has waited longer than this.
HELD_MS = 100
FIRST_RNTI = 70
_IP_HEADER = 20


@inner
def admit(state: Bearers, arrival: Record) -> None:
    """Queue a datagram's fragments. Unless all of them fit, all count as dropped."""
    link, index, born, rest = state.link[0], arrival[UE], arrival[BORN], abs(arrival[SIZE])
    ue, ring = state.ues[np.uint32(index)], state.rings[np.uint32(index)]
    if not ue["connected"]:
        return
    totals = state.totals[ue["home"]]
    # A packet that is partly sent has left the queue.
    room = min(ue["limit"] + (ue["begun"] > 0), len(ring) - ue["held"]) - ue["packets"]
    if arrival[SIZE] < 0 or ue["backlog"] + rest > link["byte_limit"]:
        room = 0
    fits = room > 0 and rest - _IP_HEADER <= room * (MTU - _IP_HEADER)
    while rest > 0:
        size, rest = (rest, 0) if rest <= MTU else (MTU, rest - MTU + _IP_HEADER)
        ue["offered"] += 1
        _count_offer(state, totals, born, 1, size)
        if room > 0:
            packet = ring[np.uint32((ue["head"] + ue["held"] + ue["packets"]) & (len(ring) - 1))]
            packet["born"], packet["size"] = born, size
            packet["tag"] = arrival[TAG] if fits else ORPHAN
            ue["packets"] += 1
            ue["backlog"] += size + link["header"]
            link["queued"] += 1
            room -= 1
        if not fits:
            _drop(state, index, born, size, arrival[TAG], arrival[TICK])
        else:
            if not totals["queued"]:
                totals["counted_to"] = max(totals["counted_to"], born)
            totals["queued"] += 1


@inner
def send(state: Bearers, index: int, room: int) -> int:
    """Send from the next packet. Return the room left, which is negative if it did not all fit."""
    ue, ring = state.ues[index], state.rings[index]
    packet = ring[np.uint32((ue["head"] + ue["held"]) & (len(ring) - 1))]
    left: int = packet["size"] + state.link[0]["header"] - ue["begun"]
    if room < left:
        ue["begun"] += room
        ue["backlog"] -= room
    else:
        ue["begun"] = 0
        ue["backlog"] -= left
        ue["packets"] -= 1
        ue["held"] += 1
    return room - left


@inner
def deliver(state: Bearers, index: int, tick: int) -> None:
    """The oldest packet, which has been sent, reaches the other end."""
    ue, packet = state.ues[index], _take(state, index)
    if packet["tag"] == ORPHAN:
        return
    born, size, totals = packet["born"], packet["size"], state.totals[ue["home"]]
    delay = tick - born
    late = delay > ue["late_ticks"]
    ue["delivered"] += 1
    ue["delivered_bytes"] += size
    ue["delay_sum"] += delay
    ue["delay_max"] = max(ue["delay_max"], delay)
    ue["late"] += late
    totals["late"] += late
    totals["delivered_bytes"] += size
    totals["delays"][np.uint32(duration_bin(delay))] += 1
    totals["queued"] -= 1
    if totals["row"] >= 0:
        _second(state, totals, born)["late"] += late
        _second(state, totals, tick - 1)["delivered_bytes"] += size
        count_busy(state, totals, tick)
        hold_back(state, totals, born + HELD_MS * state.link[0]["per_ms"], tick)
    _tell(state, index, born, size, packet["tag"], tick)


@inner
def hold_back(state: Bearers, totals: Record, start: int, stop: int) -> None:
    """Mark the seconds of ticks ``[start, stop)`` as ones in which the slice was held back."""
    if start < stop and totals["row"] >= 0:
        per_s = 1000 * state.link[0]["per_ms"]
        first, last = start // per_s, (stop - 1) // per_s
        # Going backward stops at once under a standing queue, whose seconds are marked already.
        for second in range(last, first - 1, -1):
            marks = state.seconds[totals["row"], second]
            if marks["held_back"] > second - first:
                break
            marks["held_back"] = second - first + 1


@kernel
def flush(state: Bearers, index: int, tick: int) -> None:
    """Empty the queue of a UE that leaves.

    Packets that are late already count as dropped. The rest were never owed, so they are taken
    back from what was offered.
    """
    ue = state.ues[index]
    totals = state.totals[ue["home"]]
    ue["held"] += ue["packets"]
    ue["packets"] = ue["backlog"] = ue["begun"] = 0
    while ue["held"]:
        packet = _take(state, index)
        if packet["tag"] == ORPHAN:
            continue
        totals["queued"] -= 1
        if totals["row"] >= 0:
            count_busy(state, totals, tick)
        if tick - packet["born"] > ue["late_ticks"]:
            _drop(state, index, packet["born"], packet["size"], packet["tag"], tick)
        else:
            _count_offer(state, totals, packet["born"], -1, -packet["size"])


@inner
def _count_offer(state: Bearers, totals: Record, born: int, packets: int, size: int) -> None:
    totals["offered"] += packets
    totals["offered_bytes"] += size
    if totals["row"] >= 0:
        second = _second(state, totals, born)
        second["offered"] += packets
        second["offered_bytes"] += size


@inner
def _take(state: Bearers, index: int) -> Record:
    ue, ring = state.ues[index], state.rings[index]
    packet = ring[ue["head"]]
    ue["held"] -= 1
    state.link[0]["queued"] -= 1
    # An empty ring starts again, so that a long one is only touched as far as it fills.
    ue["head"] = (ue["head"] + 1) & (len(ring) - 1) if ue["held"] + ue["packets"] else 0
    return packet


@inner
def _drop(state: Bearers, index: int, born: int, size: int, tag: int, tick: int) -> None:
    ue = state.ues[index]
    totals = state.totals[ue["home"]]
    ue["dropped"] += 1
    ue["late"] += 1
    totals["dropped"] += 1
    totals["dropped_bytes"] += size
    totals["late"] += 1
    if totals["row"] >= 0:
        _second(state, totals, born)["late"] += 1
        hold_back(state, totals, tick, tick + 1)
    _tell(state, index, born, size, tag, -1)


@inner
def _tell(state: Bearers, index: int, born: int, size: int, tag: int, tick: int) -> None:
    """Let the packet's sender and the log know when it was delivered."""
    link, log = state.link[0], state.log
    if tag >= 0:
        state.outcomes[link["answered"], 0], state.outcomes[link["answered"], 1] = tag, tick
        link["answered"] += 1
    row = link["logged"]
    if row < len(log):
        log[row, 0], log[row, 1], log[row, 2] = index, born, size
        log[row, 3] = tick - born if tick >= 0 else -1
        link["logged"] += 1


@inner
def _second(state: Bearers, totals: Record, tick: int) -> Record:
    second = np.uint32(tick) // np.uint32(1000 * state.link[0]["per_ms"])
    return state.seconds[np.uint32(totals["row"]), second]


@inner
def count_busy(state: Bearers, totals: Record, tick: int) -> None:
    """Count the ticks since ``counted_to`` as ones in which the slice had a packet waiting."""
    per_s = 1000 * state.link[0]["per_ms"]
    while totals["counted_to"] < tick:
        start = totals["counted_to"]
        totals["counted_to"] = min(tick, (start // per_s + 1) * per_s)
        _second(state, totals, start)["busy"] += totals["counted_to"] - start


@inner
def report(state: Bearers, index: int, kpis: Floats, service: Floats, who: Ints, row: int) -> None:
    """Fill one row with what both radios report of the downlink alike, and clear its counters.

    The rows of ``who`` get the UE's id, slice, label and home.
    """
    link, ue, out = state.link[0], state.ues[index], kpis[row]
    who[0, row], who[1, row] = ue["imsi"], ue["slice"]
    who[2, row], who[3, row] = ue["label"], ue["home"]
    out[Kpi.NUM_UES.value], out[Kpi.SLICING_ENABLED.value] = len(kpis), 1
    out[Kpi.IMSI.value], out[Kpi.RNTI.value] = ue["imsi"], FIRST_RNTI + index
    out[Kpi.SLICE_ID.value] = ue["slice"]
    out[Kpi.SLICE_PRB.value] = state.slices[ue["slice"]]["prbs"]
    out[Kpi.DL_CQI.value] = ue["quality"]
    out[Kpi.TX_BRATE.value] = ue["bytes"] * (8e-3 / link["period_ms"])
    out[Kpi.TX_PKTS.value] = ue["blocks"]
    out[Kpi.TX_ERRORS.value] = 100 * ue["failed"] / max(ue["blocks"], 1)
    out[Kpi.SUM_REQUESTED_PRBS.value] = ue["requested"]
    out[Kpi.SUM_GRANTED_PRBS.value] = ue["granted"]
    clear_blocks(ue)

    out = service[row]
    out[Service.OFFERED.value], out[Service.DROPPED.value] = ue["offered"], ue["dropped"]
    out[Service.LATE.value], out[Service.DELIVERED.value] = ue["late"], ue["delivered"]
    out[Service.DELIVERED_BYTES.value] = ue["delivered_bytes"]
    out[Service.DELAY_SUM_MS.value] = ue["delay_sum"] / link["per_ms"]
    out[Service.DELAY_MAX_MS.value] = ue["delay_max"] / link["per_ms"]
    ue["offered"] = ue["dropped"] = ue["late"] = ue["delivered"] = ue["delivered_bytes"] = 0
    ue["delay_sum"] = ue["delay_max"] = 0


@inner
def clear_blocks(ue: Record) -> None:
    ue["blocks"] = ue["failed"] = ue["bytes"] = ue["mcs_sum"] = ue["requested"] = ue["granted"] = 0
