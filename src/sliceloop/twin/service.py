"""Reads each slice's service out of a running radio."""

from dataclasses import replace

import numpy as np

from sliceloop.core.arrays import Array
from sliceloop.core.slices import DIRECTIONS
from sliceloop.twin.delivery import Delivery, Durations, SliceService, violations
from sliceloop.twin.queues import HELD_MS
from sliceloop.twin.radio import Radio, waiting
from sliceloop.twin.state import COUNTS, PACKET, Bearers


def slice_service(radio: Radio, home: int, now: int) -> SliceService:
    """What the UEs whose home this slice is have got by tick ``now``."""
    part, per_ms = radio.cell.slices[home], radio.cell.slots_per_ms
    sent, tables = [], []
    for link, direction in zip(radio.links, DIRECTIONS, strict=False):
        busy = (link.ues["home"] == home) & (link.ues["packets"] + link.ues["held"] > 0)
        each = [waiting(link, index) for index in np.flatnonzero(busy).tolist()]
        queued = np.concatenate(each) if each else np.empty(0, PACKET)
        born, totals = queued["born"].astype(np.int64), link.totals[home]
        overdue = born[now - born > part.late_ms(direction) * per_ms]
        counts = {name: int(totals[name]) for name in COUNTS}
        counts["late"] += len(overdue)
        delays = Durations.of(totals["delays"], now - born, per_ms)
        sent.append(Delivery(**counts, queued_bytes=int(queued["size"].sum()), delays=delays))
        if part.has_sla:
            tables.append(_seconds(link, home, born, overdue, now))
    service = SliceService(now / per_ms / 1000, sent[0], sent[1] if len(sent) > 1 else None)
    if not tables:
        return service
    had_traffic = np.any([(table["offered"] > 0) | (table["busy"] > 0) for table in tables], axis=0)
    failed, given = np.zeros((2, 3, len(had_traffic)), bool), np.zeros((2, 2), bool)
    for k, table in enumerate(tables):
        if sla := part.sla(DIRECTIONS[k]):
            failed[k] = violations(table, sla, 1000 * per_ms, now)
            given[k] = bool(sla.mbps), bool(sla.delay_ms)
    failed, excused = failed[:, :2], int(failed[:, 2].any(axis=0).sum())
    return replace(
        service,
        violated_s=int(failed.any(axis=(0, 1)).sum()),
        traffic_s=int(had_traffic.sum()),
        clause_s=np.where(given, failed.sum(axis=2), np.nan).ravel(),
        excused_s=excused if given.all(axis=1).any() else None,
    )


def _seconds(link: Bearers, home: int, born: Array, overdue: Array, now: int) -> Array:
    """The slice's ``SECOND`` records, with the packets that still wait counted in."""
    per_ms, totals = int(link.link["per_ms"][0]), link.totals[home]
    starts = np.arange(0, now, 1000 * per_ms)
    stops = np.minimum(starts + 1000 * per_ms, now)
    seconds: Array = link.seconds[totals["row"], : len(starts)].copy()
    if len(born):
        seconds["late"] += np.bincount(overdue // (1000 * per_ms), minlength=len(starts))
        seconds["busy"] += np.maximum(stops - np.maximum(starts, totals["counted_to"]), 0)
        seconds["held_back"] += stops > born.min() + HELD_MS * per_ms
    return seconds
