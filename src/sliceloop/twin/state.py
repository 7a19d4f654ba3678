"""The records that the cell's compiled kernels work on. Times are TTIs, that is milliseconds."""

import numpy as np

from sliceloop.core.arrays import Array, Record, inner, kernel

MTU = 1500
_IP_HEADER = 20
PDCP_HEADER = 2

#: From an uplink grant to the gNB acting on what it carried. Bursts in real logs are nine long.
GRANT_LOOP = 9
_PIPELINE = 16  # the next power of two


#: Delays are counted to the millisecond below this, and in coarse bins above.
EXACT_DELAYS = 4096
COARSE_BIN_MS = 64
DELAY_BINS = 2 * EXACT_DELAYS


# Unsigned, which spares every lookup its check for a negative index.
_INDICES = ("slice", "home", "cqi", "head", "waiting")


def _record(integers: str, *others: tuple[str, type] | tuple[str, type, int]) -> np.dtype[np.void]:
    names = integers.split()
    fields = [(name, np.uint32 if name in _INDICES else np.int64) for name in names]
    return np.dtype([*fields, *others], align=True)


CELL = _record(
    "seed prbs rbgs rbg_size sharing lte queue_packets period_ms epoch_ms "
    "next_downlink next_uplink next_forwarded logged"
)

#: ``rbgs`` is the slice's mask or, with sharing, its minimum.
SLICE = _record("scheduler priority dedicated rbgs max_rbgs prbs waiting allotted unmet")

#: ``samples`` weighs each block as SCOPE's two PHY workers do; ``first_worker`` counts one's.
#: ``failures`` is how many of ``CHANCES`` blocks fail.
_BLOCKS = "failures failed blocks bytes samples first_worker mcs_sum"
_QUEUE = "head packets backlog started"

RECEIVER = _record(
    f"connected imsi rnti slice label home late_ms cqi max_rbgs {_QUEUE} {_BLOCKS} "
    "reading grants request want requested granted "
    "offered dropped late delivered delivered_bytes delay_sum delay_max",
    ("mean_cqi", np.float64),
)

#: ``reported`` is the gNB's idea of the backlog, ``in_flight`` what it has granted against it.
#: Bit ``tti % 32`` of ``wakes`` is set if the UE is in the calendar for that TTI.
SENDER = _record(
    f"wakes {_QUEUE} {_BLOCKS} reported in_flight report_due last_report request_at requested "
    "tbs_index",
    ("sinr_loss", np.float64),
    ("sinr_sum", np.float64),
    ("grant_bytes", np.int32, _PIPELINE),
    ("grant_prbs", np.int32, _PIPELINE),
    ("grant_mcs", np.int32, _PIPELINE),
    ("report", np.int32, _PIPELINE),
)

#: What the channel does to one UE in one period. Errors are shares of blocks.
CONDITIONS = np.dtype(
    [
        (name, np.float64)
        for name in (
            "cqi",
            "downlink_errors",
            "uplink_loss_db",
            "uplink_tbs_index",
            "uplink_errors",
        )
    ]
)
CHANCES = 1024

#: ``left`` is what has still to be sent of a queued packet.
QUEUED = np.dtype([("born", np.int32), ("size", np.int16), ("left", np.int16)], align=True)

#: Columns of an array of arrivals, which is sorted by ``TTI``. Delay counts from ``BORN``, which
#: is earlier if a user plane held the packet up. A negative size means that it was lost there.
TTI, UE, SIZE, BORN = range(4)
NEVER = 2**31 - 1

#: Downlink totals per home slice.
TOTALS = _record("offered offered_bytes dropped dropped_bytes late delivered_bytes")


@inner
def draw(cell: Record, key: int, choices: int) -> int:
    """A random choice from a hash of ``key``, a time, so that no decision shifts later draws."""
    mixed: int = ((key + cell["seed"]) * 0x9E3779B1) & 0xFFFFFFFF
    mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF
    return (mixed * choices) >> 32


@inner
def fails(cell: Record, counters: Record, index: int, tti: int) -> bool:
    """Whether interference spoils this UE's block. What it carried stays queued."""
    failures: int = counters["failures"]
    return failures > 0 and draw(cell, tti * 128 + index, CHANCES) < failures


@inner
def first_fragment(size: int) -> tuple[int, int]:
    """The IP bytes of a datagram's first fragment, and of the datagram that remains."""
    return (size, 0) if size <= MTU else (MTU, size - MTU + _IP_HEADER)


@inner
def push(queue: Record, ring: Array, born: int, size: int, limit: int) -> bool:
    """Queue a packet unless ``limit`` are waiting already. One that is partly sent has left."""
    if queue["packets"] - queue["started"] >= limit:
        return False
    packet = ring[(queue["head"] + queue["packets"]) & (len(ring) - 1)]
    packet["born"], packet["size"], packet["left"] = born, size, size + PDCP_HEADER
    queue["packets"] += 1
    queue["backlog"] += size + PDCP_HEADER
    return True


@inner
def send(queue: Record, ring: Array, room: int) -> int:
    """Send from the head packet. Return the room left, which is negative if it did not all fit."""
    packet = ring[queue["head"]]
    left: int = packet["left"]
    sent = min(room, left)
    packet["left"] -= sent
    queue["backlog"] -= sent
    queue["started"] = sent < left
    if sent == left:
        queue["head"] = (queue["head"] + 1) & (len(ring) - 1)
        queue["packets"] -= 1
    return room - left


@inner
def buffer_state(queue: Record) -> int:
    """Bytes queued as RLC reports them: with its header and 1.5 bytes between packets."""
    packets: int = queue["packets"]
    backlog: int = queue["backlog"]
    return backlog + (3 * (packets - 1) >> 1) + 3 if packets else 0


@inner
def count_block(counters: Record, tti: int, size: int, mcs: int) -> int:
    """Count a block, of no size if it failed, and return its weight in the period's means."""
    first_worker = tti & 1
    weight = 3 + first_worker
    counters["blocks"] += 1
    counters["bytes"] += size
    counters["failed"] += size == 0
    counters["samples"] += weight
    counters["first_worker"] += first_worker
    counters["mcs_sum"] += weight * mcs
    return weight


@inner
def smallest_block(sizes: Array, highest: int, needed: int) -> int:
    """The lowest TBS index up to ``highest`` whose block still holds ``needed`` bytes."""
    index = highest
    while index > 0 and sizes[index - 1] >= needed:
        index -= 1
    return index


@kernel
def delay_bin(delay_ms: int) -> int:
    if delay_ms < EXACT_DELAYS:
        return delay_ms
    return min(EXACT_DELAYS + (delay_ms - EXACT_DELAYS) // COARSE_BIN_MS, DELAY_BINS - 1)
