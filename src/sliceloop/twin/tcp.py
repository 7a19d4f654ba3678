"""TCP senders and receivers as Linux has them, and a DASH player on top.

Packets are numbered as in QUIC, and links keep their order, so an acknowledgement tells exactly
what was lost, as selective ones do. Half of a flow's base round trip follows each of its packets'
trips over the radio. Nothing that the radio does can therefore come back to it sooner than that,
and the radio and the senders can take turns in steps of that length.
"""

from typing import NamedTuple

import numpy as np

from sliceloop.core.arrays import Array, Record, inner, kernel
from sliceloop.traffic.transfers import TCP_HEADERS
from sliceloop.twin.cubic import FIRST_WINDOW, MOST_WINDOW, back_off, grow, hystart
from sliceloop.twin.queues import HELD_MS, MTU, count_busy, hold_back
from sliceloop.twin.state import (
    BORN,
    DURATION_BINS,
    FLOAT,
    INT,
    NEVER,
    SIZE,
    TAG,
    TICK,
    UE,
    Bearers,
    duration_bin,
    record,
)

SEGMENT_BYTES = MTU - TCP_HEADERS
#: Tokens for each flow. The last two stand for its request and its timer.
TOKENS = 2048
#: Ticks that the calendar looks ahead.
CALENDAR = 2048
MOST_BITRATES = 16
VIDEO_SEGMENT_S = 2
ENDLESS = 1 << 60
IDLE, ASKING, SENDING = range(3)

_FREE, _DATA, _ACK = range(3)
_REQUEST, _TIMER = TOKENS - 2, TOKENS - 1
_LEAST_RTO_MS, _MOST_RTO_MS, _SYN_RTO_MS = 200, 120_000, 1000
_VIDEO_BUFFER_S, _VIDEO_SAFETY = 30, 0.9

#: Times are ticks, and amounts are segments.
FLOW = record(
    [
        ("ue", INT),
        ("uplink", INT),  # the link of its data
        ("rtt", INT),  # beyond the radio
        ("fresh", INT),  # as in ``Connection``
        ("job", INT),  # its row of ``jobs``
        ("last_job", INT),
        ("stage", INT),  # IDLE, ASKING or SENDING
        ("wake", INT),  # when its timer runs out
        ("began", INT),  # when the present transfer was asked for
        ("hops", INT),  # trips over the radio that its request has still to make
        ("asked_at", INT),  # when it began the present one
        ("alive", INT),  # its data and acknowledgements on their way
        # The sender. Its counts run on from one transfer to the next.
        ("total", INT),  # that the receiver must get to finish the present transfer
        ("last_bytes", INT),  # of that transfer's last packet
        ("sent", INT),  # and so the next packet's number
        ("acked", INT),  # the number after the last that was acknowledged
        ("arrived", INT),  # as last heard from the receiver, as is ``lost``
        ("lost", INT),
        ("recover", INT),  # losses below this number belong to the last congestion event
        ("probes", INT),  # timeouts in a row
        ("sent_at", INT),  # its last packet
        ("peak", INT),  # the most that it has had in flight in this transfer
        ("cwnd", FLOAT),
        ("ssthresh", FLOAT),
        ("srtt", FLOAT),
        ("min_rtt", INT),
        ("epoch", INT),  # when Cubic's curve began, or -1
        ("w_max", FLOAT),
        ("plateau", FLOAT),  # the window at which the curve is flat, ``plateau_s`` after ``epoch``
        ("plateau_s", FLOAT),
        ("w_reno", FLOAT),  # the window that Reno would have
        ("round_end", INT),  # HyStart's round ends with this packet
        ("round_start", INT),
        ("round_rtt", INT),  # the least in this round
        ("round_acks", INT),
        ("train_end", INT),  # the last of this round's unbroken acknowledgements
        # The receiver.
        ("expected", INT),  # the next packet's number
        ("received", INT),
        ("missed", INT),
        ("unacked", INT),
        # The video player.
        ("bitrates", INT),  # how many of ``mbps`` are in use; 0 for any other flow
        ("mbps", FLOAT, MOST_BITRATES),
        ("chosen_mbps", FLOAT),
        ("estimate_mbps", FLOAT),  # 0 until the first segment has come
        ("dry_at", INT),  # when the buffer runs out
        ("counted_to", INT),  # up to when ``watched`` has been counted
    ]
)
#: A transfer, in ticks. ``bytes`` is ``ENDLESS`` for one that runs until ``stop``.
JOB = record([("start", INT), ("bytes", INT), ("stop", INT)])
#: A packet, which then becomes its own acknowledgement. ``next`` links the calendar's lists.
TOKEN = record(
    [("number", INT), ("received", INT), ("missed", INT)],
    [(name, np.int32) for name in ("sent_at", "next", "role", "dropped")],
)
#: By home slice, as in ``Video``, with times in ticks.
RESULTS = record(
    [(name, INT) for name in ("segments", "stalls", "stalled", "watched")],
    [("mbps_sum", FLOAT), ("completions", INT, DURATION_BINS)],
)


class Senders(NamedTuple):
    """A cell's TCP flows.

    Attributes:
        tokens: ``TOKENS`` for each flow. A packet's tag is its token's index.
        calendar: The first and the last token that is due in each coming tick, or -1.
        out: For each link, the arrivals of the present step.
        rows: For each link, how many rows of ``out`` are in use.
    """

    flows: Array
    jobs: Array
    tokens: Array
    calendar: Array
    results: Array
    out: Array
    rows: Array


@kernel
def offer(
    state: Senders, down: Bearers, fixed: tuple[Array, Array], cursors: Array, start: int, stop: int
) -> None:
    """Fill ``out`` with the arrivals of ticks ``[start, stop)``: the flows', and the ``fixed``."""
    per_ms, tokens = down.link[0]["per_ms"], state.tokens
    for f in range(len(state.flows)):
        if state.flows[f]["wake"] < stop:
            _post(state, f * TOKENS + _TIMER, max(state.flows[f]["wake"], start))
    state.rows[0] = state.rows[1] = 0
    for tick in range(start, stop):
        for link in range(2):
            while fixed[link][cursors[link], TICK] <= tick:
                row = fixed[link][cursors[link]]
                _emit(state, link, row[TICK], row[UE], row[SIZE], row[TAG])
                cursors[link] += 1
        due = state.calendar[tick & (CALENDAR - 1)]
        while due[0] >= 0:
            tag = due[0]
            due[0] = tokens[np.uint32(tag)]["next"]
            flow, place = state.flows[np.uint32(tag) // np.uint32(TOKENS)], tag & (TOKENS - 1)
            results, wake = state.results[down.ues[np.uint32(flow["ue"])]["home"]], flow["wake"]
            _step(state, flow, tag, place, results, tick, per_ms)
            if flow["wake"] < stop and (flow["wake"] != wake or place == _TIMER):
                _post(state, tag - place + _TIMER, max(flow["wake"], tick))
    state.out[0, state.rows[0], TICK] = state.out[1, state.rows[1], TICK] = NEVER


@inner
def hear(state: Senders, link: Bearers, uplink: int, start: int, stop: int) -> None:
    """Take in what one link did to the flows' packets in ticks ``[start, stop)``."""
    per_ms = link.link[0]["per_ms"]
    for row in range(link.link[0]["answered"]):
        tag, tick = link.outcomes[row, 0], link.outcomes[row, 1]
        rtt = state.flows[np.uint32(tag) // np.uint32(TOKENS)]["rtt"]
        state.tokens[np.uint32(tag)]["dropped"] = tick < 0
        _post(state, tag, tick + (rtt + uplink >> 1) if tick >= 0 else stop)
    link.link[0]["answered"] = 0
    for f in range(len(state.flows)):
        flow = state.flows[f]
        ue = link.ues[flow["ue"]]
        totals = link.totals[ue["home"]]
        if (
            flow["stage"] == IDLE
            or flow["uplink"] != uplink
            or not ue["connected"]
            or totals["row"] < 0
        ):
            continue
        hold_back(link, totals, max(flow["began"] + 1000 * per_ms, start), stop)
        # While the other link holds up its handshake, its data is as good as waiting on this one.
        if flow["stage"] == ASKING and start - flow["asked_at"] > flow["rtt"] + HELD_MS * per_ms:
            if not totals["queued"]:
                totals["counted_to"] = max(totals["counted_to"], start)
            count_busy(link, totals, stop)
            hold_back(link, totals, start, stop)


@inner
def _post(state: Senders, tag: int, tick: int) -> None:
    due = state.calendar[tick & (CALENDAR - 1)]
    state.tokens[np.uint32(tag)]["next"] = -1
    if due[0] < 0:
        due[0] = tag
    else:
        state.tokens[np.uint32(due[1])]["next"] = tag
    due[1] = tag


@inner
def _emit(state: Senders, link: int, tick: int, ue: int, size: int, tag: int) -> None:
    row = state.out[np.uint32(link), np.uint32(state.rows[np.uint32(link)])]
    row[TICK], row[UE], row[SIZE], row[BORN], row[TAG] = tick, ue, size, tick, tag
    state.rows[np.uint32(link)] += 1


@inner
def _step(
    state: Senders, flow: Record, tag: int, place: int, results: Record, now: int, per_ms: int
) -> None:
    """One of a flow's tokens falls due."""
    token, base, probe = state.tokens[np.uint32(tag)], tag - place, False
    if place == _TIMER:
        flow["wake"], probe = NEVER, flow["stage"] == SENDING
        if flow["stage"] == IDLE:
            _begin(flow, state.jobs[flow["job"]], now, per_ms)
    elif place == _REQUEST:
        if token["dropped"]:
            flow["wake"] = now + _SYN_RTO_MS * per_ms
            return
        flow["hops"] -= 1
    elif token["role"] == _DATA and not token["dropped"] and _receive(flow, token):
        _emit(state, 1 - flow["uplink"], now, flow["ue"], TCP_HEADERS, tag)
    else:
        if token["role"] == _ACK and not token["dropped"]:
            _acknowledge(flow, token, now, per_ms)
        token["role"] = _FREE
        flow["alive"] -= 1
    if flow["stage"] == ASKING and place >= _REQUEST:
        if flow["hops"]:
            link, flow["asked_at"] = flow["uplink"] ^ (flow["hops"] & 1), now
            _emit(state, link, now, flow["ue"], TCP_HEADERS, base + _REQUEST)
        else:
            _open(flow, state.jobs[flow["job"]], now, per_ms)
    if flow["stage"] == SENDING:
        if now >= state.jobs[flow["job"]]["stop"]:
            flow["total"] = min(flow["total"], flow["arrived"] + flow["sent"] - flow["acked"])
        if flow["received"] >= flow["total"]:
            _finish(state, flow, results, now, per_ms)
        else:
            _send(state, flow, base, probe, now, per_ms)


@inner
def _begin(flow: Record, job: Record, now: int, per_ms: int) -> None:
    """A download takes a request, and a new connection a handshake before that."""
    first = flow["estimate_mbps"] == 0
    flow["stage"], flow["began"] = ASKING, job["start"] if first else now - (flow["rtt"] >> 1)
    flow["hops"] = 1 - flow["uplink"]
    if flow["sent"] == 0 or (flow["fresh"] and first):
        flow["hops"] += 2
        flow["cwnd"], flow["ssthresh"], flow["w_max"] = FIRST_WINDOW, ENDLESS, 0
        flow["srtt"], flow["min_rtt"], flow["epoch"] = 0, NEVER, -1
    if flow["bitrates"]:
        # The highest bitrate that the last segments' rates allow, or half that on a low buffer.
        low = flow["dry_at"] - now < 2 * VIDEO_SEGMENT_S * 1000 * per_ms
        allowed = flow["estimate_mbps"] * (0.5 if low else _VIDEO_SAFETY)
        flow["chosen_mbps"] = flow["mbps"][0]
        for k in range(flow["bitrates"]):
            if flow["mbps"][k] <= allowed:
                flow["chosen_mbps"] = flow["mbps"][k]


@inner
def _open(flow: Record, job: Record, now: int, per_ms: int) -> None:
    """The request has reached the sender."""
    size = (
        int(flow["chosen_mbps"] * 125_000 * VIDEO_SEGMENT_S) + 1
        if flow["bitrates"]
        else job["bytes"]
    )
    flow["stage"], flow["probes"], flow["round_end"], flow["peak"] = SENDING, 0, 0, 0
    flow["total"] = flow["received"] + (size - 1) // SEGMENT_BYTES + 1
    flow["last_bytes"] = (size - 1) % SEGMENT_BYTES + 1 + TCP_HEADERS
    # The request acknowledges all that came before it.
    flow["acked"] = flow["expected"] = flow["sent"]
    flow["arrived"], flow["lost"] = flow["received"], flow["missed"]
    idle = now - flow["sent_at"]
    timeouts = int(idle / (flow["srtt"] + _LEAST_RTO_MS * per_ms))
    if timeouts and flow["cwnd"] > FIRST_WINDOW:
        flow["ssthresh"] = max(flow["ssthresh"], 0.75 * flow["cwnd"])
        flow["cwnd"] = max(flow["cwnd"] / (1 << min(timeouts, 16)), FIRST_WINDOW)
    if flow["epoch"] >= 0:
        flow["epoch"] += idle


@inner
def _send(state: Senders, flow: Record, base: int, probe: bool, now: int, per_ms: int) -> None:
    """Fill the window. If all that was sent has been lost, wait for a probe's or timeout's time."""
    if probe and flow["probes"]:
        if flow["probes"] == 1:
            back_off(flow)
        flow["cwnd"], flow["w_max"], flow["recover"] = 1, 0, flow["sent"]
    flow["probes"] += probe
    flying = flow["sent"] - flow["acked"]
    wanted = flow["total"] - flow["arrived"] - flying
    for k in range(max(min(wanted, int(flow["cwnd"]) - flying), int(probe))):
        tag = base + flow["sent"] % _REQUEST
        token = state.tokens[np.uint32(tag)]
        if token["role"] != _FREE:  # it still acknowledges the last transfer
            break
        token["number"], token["sent_at"], token["role"] = flow["sent"], now, _DATA
        size = flow["last_bytes"] if k == wanted - 1 else MTU
        _emit(state, flow["uplink"], now, flow["ue"], size, tag)
        flow["sent"] += 1
        flow["alive"] += 1
        flow["sent_at"] = now
    if not flow["alive"]:
        wait = int(2 * flow["srtt"]) if flow["srtt"] else _SYN_RTO_MS * per_ms
        if flow["probes"]:
            wait = (int(flow["srtt"]) + _LEAST_RTO_MS * per_ms) << min(flow["probes"] - 1, 10)
        flow["wake"] = flow["sent_at"] + min(wait, _MOST_RTO_MS * per_ms)


@inner
def _receive(flow: Record, token: Record) -> bool:
    """Whether to acknowledge: every second packet, after a gap, and when no other is coming."""
    gap = token["number"] - flow["expected"]
    if gap >= 0:
        flow["missed"] += gap
        flow["expected"] = token["number"] + 1
        flow["received"] = min(flow["received"] + 1, flow["total"])
    flow["unacked"] += 1
    if flow["unacked"] < 2 and not gap and flow["expected"] < flow["sent"]:
        return False
    token["role"], token["received"], token["missed"] = _ACK, flow["received"], flow["missed"]
    flow["unacked"] = 0
    return True


@inner
def _acknowledge(flow: Record, token: Record, now: int, per_ms: int) -> None:
    if token["number"] < flow["acked"]:
        return
    flying, new = flow["sent"] - flow["acked"], token["received"] - flow["arrived"]
    lost, rtt = token["missed"] > flow["lost"], now - token["sent_at"]
    flow["acked"], flow["probes"] = token["number"] + 1, 0
    flow["arrived"], flow["lost"] = token["received"], token["missed"]
    flow["srtt"] += (rtt - flow["srtt"]) * (0.125 if flow["srtt"] else 1.0)
    flow["min_rtt"], flow["peak"] = min(flow["min_rtt"], rtt), max(flow["peak"], flying)
    if token["number"] <= flow["recover"] and flow["recover"]:
        return
    if lost:
        back_off(flow)
        flow["cwnd"], flow["recover"] = flow["ssthresh"], flow["sent"]
    elif flow["cwnd"] < flow["ssthresh"]:
        hystart(flow, rtt, now, per_ms)
        if flow["cwnd"] < 2 * flow["peak"]:
            flow["cwnd"] = min(flow["cwnd"] + new, flow["ssthresh"], MOST_WINDOW)
    elif flying >= int(flow["cwnd"]):
        grow(flow, new, now, per_ms)


@inner
def _finish(state: Senders, flow: Record, results: Record, now: int, per_ms: int) -> None:
    """The receiver has it all. Plan the next transfer, or the video's next segment."""
    job, lead = state.jobs[flow["job"]], flow["rtt"] >> 1
    done = now - lead
    flow["stage"], flow["wake"] = IDLE, NEVER
    if flow["bitrates"] and now < job["stop"]:
        flow["wake"] = max(now, _play(flow, results, done, per_ms) + lead)
        return
    if job["bytes"] < ENDLESS:
        results["completions"][duration_bin(done - flow["began"])] += 1
    flow["job"] += 1
    if flow["job"] <= flow["last_job"]:
        flow["wake"] = max(now, state.jobs[flow["job"]]["start"] + lead)


@inner
def _play(flow: Record, results: Record, now: int, per_ms: int) -> int:
    """Add a segment to the player's buffer, and return when there is room for the next."""
    per_s = 1000 * per_ms
    results["segments"] += 1
    results["mbps_sum"] += flow["chosen_mbps"]
    results["watched"] += now - flow["counted_to"]
    results["stalled"] += max(now - flow["dry_at"], 0)
    results["stalls"] += now > flow["dry_at"] and flow["estimate_mbps"] > 0
    mbps = flow["chosen_mbps"] * VIDEO_SEGMENT_S * per_s / max(now - flow["began"], 1)
    # A harmonic mean, which one fast segment cannot carry far.
    flow["estimate_mbps"] = 2 / (1 / mbps + 1 / (flow["estimate_mbps"] or mbps))
    flow["counted_to"], flow["dry_at"] = now, max(flow["dry_at"], now) + VIDEO_SEGMENT_S * per_s
    return int(flow["dry_at"] - (_VIDEO_BUFFER_S - VIDEO_SEGMENT_S) * per_s)
