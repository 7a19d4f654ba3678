"""The records that the compiled kernels of both radios work on.

Time is counted in ticks from the run's start. A tick is a slot: 1 ms, or 0.5 ms at 30 kHz.
Sizes are bytes. The counters of a period are cleared when it is reported.
"""

from typing import Any, NamedTuple

import numpy as np

from sliceloop.core.arrays import Array, Record, inner
from sliceloop.twin.settings import MAX_UES

INT = np.int64
FLOAT = np.float64
#: Unsigned, which spares every lookup its check for a negative index.
INDEX = np.uint32
#: For lists of UEs.
UE_INDEX = np.min_scalar_type(MAX_UES)
NEVER = 2**31 - 1
#: A block fails in ``failures`` of this many draws.
CHANCES = 1 << 20
#: Enough bins for any duration; see ``duration_bin``.
DURATION_BINS = 24 * 256

#: Columns of an array of arrivals, which is sorted by ``TICK`` and ends with one at ``NEVER``.
#: Delay counts from ``BORN``, which is earlier if a user plane held the packet up. A negative
#: ``SIZE`` means that it was lost there. A sender that wants to hear of it gives it a ``TAG``.
TICK, UE, SIZE, BORN, TAG = range(5)
#: An orphan is a fragment that is still sent, although the rest of its datagram was dropped.
UNTAGGED, ORPHAN = -1, -2

#: Columns of the packet log. A dropped packet's delay is -1.
LOG_COLUMNS = ("ue", "arrival_ms", "bytes", "delay_ms")

Fields = list[tuple[Any, ...]]


def record(*parts: Fields) -> np.dtype[np.void]:
    return np.dtype([field for part in parts for field in part], align=True)


#: One direction of a cell.
LINK: Fields = [
    ("seed", INT),
    ("prbs", INT),
    ("per_ms", INT),  # ticks in a millisecond
    ("period_ms", INT),
    ("epoch_ms", INT),  # the Unix time of tick 0
    ("header", INT),  # what the radio's layers add to each packet
    ("byte_limit", INT),  # of each UE's queue
    ("request_period", INT),  # ticks between a UE's chances to ask for an uplink grant
    ("next", INT),  # the first row of the arrivals that is still to come
    ("next_forwarded", INT),  # likewise, in front of the user planes
    ("queued", INT),  # packets in all the rings
    ("logged", INT),  # rows of ``log`` in use
    ("answered", INT),  # rows of ``outcomes`` in use
    ("order", UE_INDEX, MAX_UES),  # the UEs now being served, first to last
]

#: One slice on one link.
SLICE: Fields = [
    ("prbs", INT),  # its size, as the ``slice_prb`` KPI gives it
    ("priority", INT),  # the highest is served first
    ("count", INDEX),  # how many of ``waiting`` are in use
    ("waiting", UE_INDEX, MAX_UES),  # its UEs that have something to send, ascending
]

#: One UE on one link.
BEARER: Fields = [
    ("packets", INT),  # queued and not yet sent to their end
    ("held", INT),  # sent, but not yet delivered; they come first in the ring
    ("head", INDEX),  # the ring position of the oldest packet
    ("slice", INDEX),  # where it is scheduled
    ("home", INDEX),  # where its service counts
    ("cqi", INDEX),  # from 1 to 15
    ("backlog", INT),  # bytes still to send, headers included
    ("begun", INT),  # bytes of the first of ``packets`` that have been sent
    ("limit", INT),  # the most packets that may wait
    ("connected", INT),
    ("late_ticks", INT),  # its home slice's deadline
    ("failures", INT),  # see ``CHANCES``
    ("imsi", INT),
    ("label", INT),  # its true class
    ("quality", FLOAT),  # as reported: the downlink's mean CQI, or the uplink's SINR in dB
    # The period's transport blocks.
    ("blocks", INT),
    ("failed", INT),
    ("bytes", INT),  # of the blocks that arrived, padding included
    ("mcs_sum", INT),
    ("requested", INT),  # the PRBs that its backlog needed, summed over ticks
    ("granted", INT),  # the PRBs that it got, summed over ticks
    # The period's IP packets, as in ``Service``. Delays are ticks.
    ("offered", INT),
    ("dropped", INT),
    ("late", INT),
    ("delivered", INT),
    ("delivered_bytes", INT),
    ("delay_sum", INT),
    ("delay_max", INT),
]

PACKET = record([("born", np.int32), ("tag", np.int32), ("size", np.int32)])

#: What the UEs of one home slice have got on one link since the start, as in ``Delivery``.
COUNTS = ("offered", "offered_bytes", "dropped", "dropped_bytes", "late", "delivered_bytes")
TOTALS = record(
    [(name, INT) for name in COUNTS],
    [
        ("row", INT),  # its row of ``seconds``, or -1 if it has no SLA
        ("queued", INT),  # its packets that are neither delivered nor dropped
        ("counted_to", INT),  # the tick up to which ``busy`` has been counted
        ("delays", INT, DURATION_BINS),
    ],
)

#: One second of a slice with an SLA, on one link.
SECOND = record(
    [
        ("offered_bytes", INT),
        ("delivered_bytes", INT),
        ("offered", np.int32),
        ("late", np.int32),  # of the packets offered in this second
        ("busy", np.int32),  # ticks in which it had a packet waiting
        ("held_back", np.int32),  # 0, or for how many seconds it is known to have been, up to this
    ]
)

#: What the channel does to one UE in one period. Errors are shares of blocks.
CONDITIONS = record(
    [(name, FLOAT) for name in ("cqi", "downlink_errors", "uplink_db", "uplink_errors")],
    [("uplink_cqi", INT)],  # the CQI that the uplink's SINR is worth
)


class Bearers(NamedTuple):
    """The arrays of one link. Each radio adds fields of its own to the first three.

    Attributes:
        link: One ``LINK``.
        slices: A ``SLICE`` for each that is scheduled.
        ues: A ``BEARER`` for each.
        rings: Each UE's ``PACKET`` records. Their number is a power of two.
        totals: ``TOTALS`` by home slice.
        seconds: ``SECOND`` by slice with an SLA and by second.
        log: Rows of ``LOG_COLUMNS`` in ticks, or none if packets are not recorded.
        outcomes: The tag of each tagged packet, and the tick of its delivery or -1 for a drop.
    """

    link: Array
    slices: Array
    ues: Array
    rings: Array
    totals: Array
    seconds: Array
    log: Array
    outcomes: Array


@inner
def draw(link: Record, key: int, choices: int) -> int:
    """A random choice from a hash of ``key``, a time, so that no decision shifts later draws."""
    mixed: int = ((key + link["seed"]) * 0x9E3779B1) & 0xFFFFFFFF
    mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF
    return (mixed * choices) >> 32


@inner
def fails(link: Record, ue: Record, index: int, tick: int) -> bool:
    """Whether this UE's block in this tick is lost."""
    failures: int = ue["failures"]
    return failures > 0 and draw(link, tick * MAX_UES + index, CHANCES) < failures


@inner
def duration_bin(ticks: int) -> int:
    """Exact below 512 ticks, and then 256 bins for each doubling."""
    shift = 0
    while ticks >> shift >= 512:
        shift += 1
    return (shift << 8) + (ticks >> shift)
