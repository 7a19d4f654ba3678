"""An NR carrier's slots and transport blocks, by 3GPP TS 38.214 and OCUDU's default settings."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sliceloop.core.arrays import Array, Floats, Ints
from sliceloop.core.carrier import Carrier

#: PDCP, RLC and MAC headers for each packet, and for the segment or report in each block.
PACKET_HEADER, BLOCK_HEADER = 8, 5
#: From the start of an uplink slot until the scheduler knows what it carried.
DECODE_SLOTS = 2
#: The kinds of slot, which differ in symbols or in MCS.
FULL, WITH_CSI, SPECIAL, UPLINK = range(4)

#: One slot of one link. Times are in slots.
SLOT = np.dtype(
    [
        ("kind", np.uint32),
        ("prbs", np.int64),  # free for user data; none in a slot of the other link
        ("wait", np.int64),  # until the next slot that has any
        ("lead", np.int64),  # how long before it the scheduler decided its grants
        ("feedback", np.int64),  # until the scheduler learns that one of its blocks failed
    ],
    align=True,
)

# Tables 5.1.3.1-1 and -2: for each modulation order, the code rates in 1024ths, in MCS order.
_CODE_RATES: dict[str, dict[int, tuple[float, ...]]] = {
    "qam64": {
        2: (120, 157, 193, 251, 308, 379, 449, 526, 602, 679),
        4: (340, 378, 434, 490, 553, 616, 658),
        6: (438, 466, 517, 567, 616, 666, 719, 772, 822, 873, 910, 948),
    },
    "qam256": {
        2: (120, 193, 308, 449, 602),
        4: (378, 434, 490, 553, 616, 658),
        6: (466, 517, 567, 616, 666, 719, 772, 822, 873),
        8: (682.5, 711, 754, 797, 841, 885, 916.5, 948),
    },
}
#: The MCS with the efficiency of each CQI from 0 to 15 (tables 5.2.2.1-2 and -3).
MCS_OF_CQI = {
    "qam64": np.array([0, 0, 0, 2, 4, 6, 8, 11, 13, 15, 18, 20, 22, 24, 26, 28]),
    "qam256": np.array([0, 0, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27]),
}
_HIGHEST_MCS_WITH_CSI = {"qam64": 26, "qam256": 24}
# Table 5.1.3.2-1: the sizes of small blocks, in bits.
_SMALL_BLOCKS = np.array(
    [
        *range(24, 193, 8),
        *range(208, 385, 16),
        *range(408, 577, 24),
        *range(608, 769, 32),
        *(808, 848, 888, 928, 984, 1032, 1064),
        *range(1128, 1353, 32),
        *range(1416, 1929, 64),
        *range(2024, 2281, 64),
        *range(2408, 2857, 64),
        *(2976, 3104, 3240, 3368, 3496, 3624, 3752, 3824),
    ]
)

_SYMBOLS, _SUBCARRIERS = 14, 12
_LEAD_SLOTS = 4  # OCUDU's least k1 and k2
_FRAME_MS = 10  # the period of the synchronisation block and of random access
_CSI_MS, _CSI_SLOTS = 20, 3  # one slot for measuring and two for tracking
# PRBs that user data cannot have, as OCUDU's own reports of a 51-PRB cell show them.
_SSB_PRBS, PUCCH_PRBS, _PRACH_PRBS = 21, 4, 24


class Frame(NamedTuple):
    """One link of a carrier.

    Attributes:
        slots: ``SLOT`` records, which repeat.
        block: A transport block's bytes, by [kind of slot, CQI, PRBs].
        mcs: By [kind of slot, CQI].
        merit: By CQI, the rate that OCUDU's fairness reckons with, up to a constant.
    """

    slots: Array
    block: Array
    mcs: Array
    merit: Array


@lru_cache(maxsize=64)
def frames(carrier: Carrier) -> tuple[Frame, Frame]:
    """The downlink and the uplink. UEs send one layer."""
    table, control = carrier.modulation, control_symbols(carrier)
    usual = MCS_OF_CQI[table]
    mcs = np.array([usual, (usual - 1).clip(0, _HIGHEST_MCS_WITH_CSI[table]), usual, usual])
    # With up to two layers, data fills the half of each downlink DMRS symbol that is left.
    dmrs = _SUBCARRIERS // (2 if carrier.layers <= 2 else 1)
    full = _elements(control, _SYMBOLS, dmrs)
    special = _elements(control, carrier.special_symbols, dmrs)
    shapes = [(elements, carrier.layers) for elements in (full, full, special)]
    shapes.append((_elements(0, _SYMBOLS, _SUBCARRIERS), 1))
    prbs = np.arange(carrier.prbs + 1)
    block = np.array(
        [
            block_bytes(table, row[:, None], elements * prbs, layers)
            for row, (elements, layers) in zip(mcs, shapes, strict=True)
        ],
        np.int32,
    )
    down, up = _slots(carrier)
    return (
        Frame(down, block, mcs, _efficiency("qam256")[MCS_OF_CQI["qam256"]]),
        Frame(up, block, mcs, _efficiency(table)[usual]),
    )


def control_symbols(carrier: Carrier) -> int:
    """OCUDU gives the control channel two symbols, or one on a carrier above 50 MHz."""
    return 1 if carrier.prbs * carrier.slots_per_ms > 270 else 2


def block_bytes(table: str, mcs: Ints, elements: Ints, layers: int) -> Ints:
    """The transport block in that many resource elements (TS 38.214 section 5.1.3.2).

    >>> int(block_bytes("qam64", np.array(28), np.array(156 * 273), 1)) * 8
    237776
    """
    rate = np.concatenate(list(_CODE_RATES[table].values()))[mcs] / 1024
    bits = np.maximum(elements * _efficiency(table)[mcs] * layers, 25)
    step = 2 ** np.maximum(3, np.floor(np.log2(bits)) - 6)
    small = _SMALL_BLOCKS.take(_SMALL_BLOCKS.searchsorted(bits // step * step), mode="clip")
    step = 2 ** (np.floor(np.log2(bits - 24)) - 5)
    checked = np.maximum(3840, step * np.floor((bits - 24) / step + 0.5)) + 24
    code_blocks = np.ceil(checked / np.where(rate <= 0.25, 3816, 8424))
    code_blocks = np.where((rate > 0.25) & (checked <= 8448), 1, code_blocks)
    large = 8 * code_blocks * np.ceil(checked / (8 * code_blocks)) - 24
    return np.asarray(np.where(bits <= 3824, small, large) // 8 * (elements > 0), np.int64)


def _efficiency(table: str) -> Floats:
    """Bits for each resource element and layer, by MCS."""
    rates = _CODE_RATES[table]
    return np.array([order * rate / 1024 for order in rates for rate in rates[order]])


def _elements(first: int, stop: int, dmrs: int) -> int:
    """Data elements in one PRB between two symbols (TS 38.211 table 7.4.1.1.2-3, position 2)."""
    return _SUBCARRIERS * (stop - first) - dmrs * (1 + (stop >= 8) + (stop >= 10))


def _slots(carrier: Carrier) -> tuple[Array, Array]:
    per_ms, fdd = carrier.slots_per_ms, carrier.tdd == "fdd"
    length = math.lcm(1 if fdd else len(carrier.tdd), _CSI_MS * per_ms)
    letters = np.resize(list("D" if fdd else carrier.tdd), length)
    sends, receives = letters != "U", (letters == "U") | fdd
    down, up = np.zeros((2, length), SLOT)
    down["kind"], up["kind"] = np.where(letters == "S", SPECIAL, FULL), UPLINK
    down["prbs"], up["prbs"] = sends * carrier.prbs, receives * (carrier.prbs - PUCCH_PRBS)
    for slots, taken, usable, which in (
        (down, _SSB_PRBS, sends, 0),
        (up, _PRACH_PRBS, receives, -1),
    ):
        for start in range(0, length, _FRAME_MS * per_ms):
            if len(found := start + np.flatnonzero(usable[start : start + _FRAME_MS * per_ms])):
                slots["prbs"][found[which]] -= min(taken, slots["prbs"][found[which]] * 2 // 3)
        slots["wait"] = _until(usable)
    for start in range(0, length, _CSI_MS * per_ms):
        found = start + np.flatnonzero(letters[start : start + _CSI_MS * per_ms] == "D")
        down["kind"][found[2 : 2 + _CSI_SLOTS]] = WITH_CSI
    down["feedback"] = _LEAD_SLOTS + np.roll(up["wait"], -_LEAD_SLOTS) + DECODE_SLOTS
    up["feedback"] = DECODE_SLOTS
    up["lead"] = _LEAD_SLOTS + np.roll(_until(sends[::-1])[::-1], _LEAD_SLOTS)
    return down, up


def _until(marked: Array) -> Ints:
    """From each slot to the next marked one, going round."""
    slots, places = np.arange(len(marked)), np.flatnonzero(np.tile(marked, 2))
    return np.asarray(places[places.searchsorted(slots)] - slots)
