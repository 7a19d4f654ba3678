"""A cell's TCP flows: their set-up, their turns with the radio, and their results."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sliceloop.core.arrays import Array, kernel
from sliceloop.traffic.transfers import Connection
from sliceloop.twin import tcp
from sliceloop.twin.delivery import Durations, SliceService, Video
from sliceloop.twin.forwarding import UserPlanes, forward
from sliceloop.twin.lte.downlink import run_downlink
from sliceloop.twin.lte.uplink import run_uplink
from sliceloop.twin.nr.scheduler import run_link
from sliceloop.twin.radio import Radio
from sliceloop.twin.state import NEVER, TAG, Bearers
from sliceloop.twin.tcp import ENDLESS, Senders, hear, offer

_LONGEST_STEP_MS = 10


class Flows:
    """The connections of a cell's UEs, each given with its UE's index."""

    def __init__(self, connections: Sequence[tuple[int, Connection]], radio: Radio) -> None:
        per_ms = self._per_ms = radio.cell.slots_per_ms
        flows, jobs = np.zeros(len(connections), tcp.FLOW), [np.empty(0, tcp.JOB)]
        for flow, (ue, one) in zip(flows, connections, strict=True):
            own = np.zeros(len(one.starts), tcp.JOB)
            own["start"] = np.rint(one.starts * 1000 * per_ms)
            own["stop"] = np.rint(np.minimum(one.stops * 1000 * per_ms, NEVER))
            own["bytes"] = np.ceil(one.sizes).clip(1, ENDLESS)
            flow["ue"], flow["uplink"], flow["fresh"] = ue, one.uplink, one.fresh
            flow["rtt"], flow["job"] = one.rtt_ms * per_ms, sum(map(len, jobs))
            flow["last_job"] = flow["job"] + len(own) - 1
            flow["dry_at"] = flow["counted_to"] = own["start"][0]
            flow["wake"] = own["start"][0] + flow["rtt"] // 2
            flow["bitrates"] = len(one.bitrates_mbps)
            flow["mbps"][: flow["bitrates"]] = sorted(one.bitrates_mbps)
            jobs.append(own)
        self._first_jobs = flows["job"].copy()
        self._step = per_ms * min(int(flows["rtt"].min()) // 2 // per_ms, _LONGEST_STEP_MS)
        self._cursors = np.zeros(2, np.int64)
        self.tokens = len(flows) * tcp.TOKENS
        self._state = Senders(
            flows,
            np.concatenate(jobs),
            np.zeros(self.tokens, tcp.TOKEN),
            np.full((tcp.CALENDAR, 2), -1, np.int32),
            np.zeros(len(radio.cell.slices), tcp.RESULTS),
            np.empty((2, 0, TAG + 1), np.int32),
            np.zeros(2, np.int64),
        )
        radio.down, radio.up = (
            link._replace(outcomes=np.empty((self.tokens, 2), np.int32)) for link in radio.links
        )

    def load(self, down: Array, up: Array) -> None:
        """Take the next window of the packets that do not react."""
        self._fixed, self._cursors[:] = (down, up), 0
        if self._state.out.shape[1] < (rows := self.tokens + max(len(down), len(up))):
            self._state = self._state._replace(out=np.empty((2, rows, TAG + 1), np.int32))

    def run(self, radio: Radio, planes: UserPlanes | None, start: int, stop: int) -> None:
        """Simulate ticks ``[start, stop)`` of the flows and the radio."""
        lte, nr = (radio.tables, None) if radio.cell.radio == "lte" else (None, radio.tables)
        ahead = planes and (planes.state, planes.room_for(self._state.out.shape[1]))
        links, span = (radio.down, radio.up), (start, stop, self._step)
        _run(self._state, *links, self._fixed, self._cursors, span, lte, nr, ahead)

    def copy(self) -> Self:
        """Flows that can be run on trial, with a copy of the radio."""
        other, state = copy.copy(self), self._state
        other._state = Senders._make(map(np.copy, state._replace(out=state.out[:0])))
        other._state, other._cursors = other._state._replace(out=state.out), self._cursors.copy()
        return other

    def add_results(
        self, service: SliceService, home: int, homes: Array, ends: Array
    ) -> SliceService:
        """A slice's service with its transfers and video. ``ends`` holds each UE's last tick."""
        state, per_s = self._state, 1000 * self._per_ms
        done, sized = state.results[home], False
        watched, stalled, stalls = (int(done[name]) for name in ("watched", "stalled", "stalls"))
        unfinished = [np.empty(0, np.int64)]
        for flow, first in zip(state.flows, self._first_jobs, strict=True):
            job, end = state.jobs[first], ends[flow["ue"]]
            if homes[flow["ue"]] != home:
                continue
            if flow["bitrates"]:
                end = min(end, job["stop"])
                watched += max(end - flow["counted_to"], 0)
                stalled += max(end - flow["dry_at"], 0)
                stalls += end > flow["dry_at"] and flow["estimate_mbps"] > 0
            elif job["bytes"] < ENDLESS:
                starts, sized = state.jobs["start"][flow["job"] : flow["last_job"] + 1], True
                unfinished.append(end - starts[starts < end])
        if sized or done["completions"].any():
            times = Durations.of(done["completions"], np.concatenate(unfinished), self._per_ms)
            service = replace(service, transfers=times, unfinished=sum(map(len, unfinished)))
        if watched:
            played = int(done["segments"]), float(done["mbps_sum"]), int(stalls)
            seconds = float(stalled / per_s), float(watched / per_s)
            service = replace(service, video=Video(*played, *seconds))
        return service


@kernel
def _run(
    state: Senders,
    down: Bearers,
    up: Bearers,
    fixed: tuple[Array, Array],
    cursors: Array,
    span: tuple[int, int, int],
    lte: Any,
    nr: Any,
    planes: Any,
) -> None:
    """What is None is not compiled."""
    for start in range(span[0], span[1], span[2]):
        stop = min(start + span[2], span[1])
        offer(state, down, fixed, cursors, start, stop)
        arriving = state.out
        down.link[0]["next"] = down.link[0]["next_forwarded"] = 0
        up.link[0]["next"] = up.link[0]["next_forwarded"] = 0
        if planes is not None:
            forward(planes[0], (down, up), (arriving[0], arriving[1]), planes[1], start, stop)
            arriving = planes[1]
        if lte is not None:
            run_downlink(down, lte[0], arriving[0], start, stop)
            run_uplink(up, lte[1], arriving[1], start, stop)
        if nr is not None:
            run_link(down, nr[0], arriving[0], start, stop)
            run_link(up, nr[1], arriving[1], start, stop)
        hear(state, down, 0, start, stop)
        hear(state, up, 1, start, stop)
