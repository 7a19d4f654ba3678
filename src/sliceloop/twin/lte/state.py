"""The fields that SCOPE's schedulers add to the twin's records, and how srsLTE counts."""

import numpy as np

from sliceloop.core.arrays import Array, Record, inner
from sliceloop.twin import state
from sliceloop.twin.settings import MAX_UES
from sliceloop.twin.state import FLOAT, INDEX, INT, UE_INDEX, record

PDCP_HEADER = 2
#: From an uplink grant to the eNB acting on what it carried. Bursts in real logs are nine long.
GRANT_LOOP = 9
PIPELINE = 16  # the next power of two
#: How many TTIs ahead the uplink plans: the bits of ``wakes``.
CALENDAR = 64

#: Both links have the same records, so that what they share is compiled only once.
LINK = record(
    state.LINK,
    [
        ("rbgs", INT),
        ("rbg_size", INT),
        ("sharing", INT),
        ("calendar", UE_INDEX, (CALENDAR, MAX_UES + 1)),  # the uplink's UEs to look at, by TTI
        ("due", UE_INDEX, CALENDAR),  # how many they are
    ],
)

#: Sizes are RBGs. All but the first three matter only with sharing.
SLICE = record(
    state.SLICE,
    [
        ("scheduler", INT),  # SCOPE's code
        ("mask", INDEX),  # the slice whose RBGs lie at this one's place in the order
        ("rbgs", INT),  # its mask or, with sharing, its minimum
        ("dedicated", INT),
        ("max_rbgs", INT),
        ("allotted", INT),  # in this TTI
        ("unmet", INT),  # what it could use beyond that
    ],
)

BEARER = record(
    state.BEARER,
    [
        ("samples", INT),  # the period's blocks, weighed as SCOPE's PHY workers do
        ("first_worker", INT),  # those that the first worker handled
        # The downlink.
        ("max_rbgs", INT),  # in one grant
        ("buffer", INT),  # its backlog in bytes when the period's report read it
        ("grants", INT),  # since it joined
        ("need_prbs", INT),  # what it asks for in this TTI
        ("want_rbgs", INT),  # what its slice's scheduler would give it
        # The uplink.
        ("wakes", INT),  # bit ``tti % CALENDAR`` is set if it is in the calendar for that TTI
        ("reported", INT),  # the eNB's idea of its backlog, in bytes
        ("in_flight", INT),  # the bytes granted against that and not yet received
        ("report_due", INT),  # whether new data calls for a buffer report
        ("last_report", INT),  # the TTI of its last one
        ("request_at", INT),  # the TTI of its planned scheduling request
        ("asking", INT),  # whether the eNB has such a request unanswered
        ("tbs_index", INT),  # the highest that its channel allows
        ("sinr_sum", FLOAT),  # in dB, weighed as ``samples``
        # Its grants on their way, by ``tti % PIPELINE``, and the buffer report in each block.
        *((name, np.int32, PIPELINE) for name in ("grant_bytes", "grant_prbs", "grant_mcs")),
        ("report", np.int32, PIPELINE),
    ],
)


@inner
def buffer_state(ue: Record) -> int:
    """Bytes queued as RLC reports them: with its header and 1.5 bytes between packets."""
    packets: int = ue["packets"]
    backlog: int = ue["backlog"]
    return backlog + (3 * (packets - 1) >> 1) + 3 if packets else 0


@inner
def count_block(ue: Record, tti: int, size: int, mcs: int) -> int:
    """Count a block, of no size if it failed, and return its weight in the period's means."""
    first_worker = tti & 1
    weight = 3 + first_worker
    ue["blocks"] += 1
    ue["bytes"] += size
    ue["failed"] += size == 0
    ue["samples"] += weight
    ue["first_worker"] += first_worker
    ue["mcs_sum"] += weight * mcs
    return weight


@inner
def smallest_block(sizes: Array, highest: int, needed: int) -> int:
    """The lowest TBS index up to ``highest`` whose block still holds ``needed`` bytes."""
    index = highest
    while index > 0 and sizes[index - 1] >= needed:
        index -= 1
    return index
