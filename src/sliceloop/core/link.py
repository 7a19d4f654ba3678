"""What a cell carries, by CQI. The twin and the policies that run live share this one model."""

from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from sliceloop.core import nr
from sliceloop.core.arrays import Array, Floats
from sliceloop.core.carrier import Carrier
from sliceloop.core.cell import Shares, percentages
from sliceloop.core.slices import Direction

#: Bits per resource element at CQI 0 to 15 (3GPP 36.213 table 7.2.3-1).
_EFFICIENCY = np.array(
    [
        *(0, 0.1523, 0.2344, 0.3770, 0.6016, 0.8770, 1.1758, 1.4766),
        *(1.9141, 2.4063, 2.7305, 3.3223, 3.9023, 4.5234, 5.1152, 5.5547),
    ]
)
_ELEMENTS_PER_PRB = 150  # reproduces the MCS in SCOPE's logs
_CRC_BITS = 24
_IP_SHARE = 0.99  # of a block that is full of large packets

#: Rows of ``LteBlocks.needed`` after the 16 CQIs.
HIGHEST_MCS, UPLINK = 16, 17

#: SCOPE caps the uplink at MCS 16.
UPLINK_TBS_INDEX = 15


def cell_mbps(cell: Carrier, direction: Direction = "downlink") -> Floats:
    """The IP rate of one backlogged UE that has the whole cell, at each CQI from 0 to 15.

    >>> round(float(cell_mbps(Carrier(radio="nr30", prbs=51, modulation="qam64"))[9]), 1)
    18.7
    """
    return bytes_per_prb(cell, direction) * cell.prbs * 8e-3 * _IP_SHARE


def bytes_per_prb(cell: Carrier, direction: Direction = "downlink") -> Floats:
    """What one PRB of the whole band carries in an average millisecond, at CQI 0 to 15."""
    uplink = direction == "uplink"
    if cell.radio == "lte":
        return np.asarray(lte_blocks(cell.prbs).block[-1, _tbs_indices(cell, uplink)] / cell.prbs)
    slots, block, *_ = nr.frames(cell)[uplink]
    each_slot = block[slots["kind"], :, slots["prbs"]].mean(axis=0)
    return np.asarray(each_slot * cell.slots_per_ms * (1 - cell.bler) / cell.prbs)


def cqi_of_mcs(cell: Carrier, mcs: Floats) -> Floats:
    """The CQI, with a fraction, at which the uplink has this MCS. It indexes ``cell_mbps``."""
    return np.interp(mcs, *_lowest_cqis(cell))


@lru_cache(maxsize=64)
def _lowest_cqis(cell: Carrier) -> tuple[Array, Array]:
    """Each MCS that the uplink takes, and the lowest CQI that has it."""
    if cell.radio == "lte":
        steps = (indices := _tbs_indices(cell, uplink=True)) + (indices > 10)
    else:
        steps = nr.MCS_OF_CQI[cell.modulation]
    distinct, first = np.unique(steps[1:], return_index=True)
    return distinct, first + 1


def grants_per_slot(cell: Carrier) -> int:
    """The grants on one link after which OCUDU starts no further slice's turn in a slot.

    It gives each link half the control channel's elements, and reckons two for a grant.
    """
    return max(cell.prbs // 6 * nr.control_symbols(cell) // 4, 1)


def prb_limits(cell: Carrier, shares: Shares) -> list[tuple[int, int]]:
    """Each slice's least and greatest PRBs in a slot: whole percent, rounded down as by OCUDU."""
    return [(low * cell.prbs // 100, high * cell.prbs // 100) for low, high in percentages(shares)]


class LteBlocks(NamedTuple):
    """Lookup tables for one LTE carrier.

    Attributes:
        block: Bytes, by [PRBs, TBS index].
        best: The highest TBS index that the channel allows, by [CQI, PRBs].
        needed: The fewest PRBs that hold a backlog, or all of them, by [CQI, bytes].
    """

    block: Array
    best: Array
    needed: Array


@lru_cache(maxsize=64)
def lte_blocks(prbs: int, capacity: float = 1) -> LteBlocks:
    """``capacity`` multiplies what every block carries."""
    with files(__package__).joinpath("transport_blocks.txt").open() as file:
        standard = np.loadtxt(file, dtype=np.int32)
    # The table's entry for one PRB at index 6 belongs to a voice mode, and schedulers avoid it.
    standard[0, 6] = standard[0, 5]
    counts = np.arange(prbs + 1)
    block = np.vstack([np.zeros_like(standard[0]), standard[:prbs]])
    allowed_bits = np.outer(_EFFICIENCY, counts * _ELEMENTS_PER_PRB) - _CRC_BITS
    best = np.maximum((8 * block <= allowed_bits[:, :, None]).sum(axis=2) - 1, 0)
    # This block fits with only 0.4% to spare, and the real eNB was recorded taking the one below.
    best[8, 15:16] -= 1
    block = np.rint(block * capacity).astype(np.int32)
    largest = np.vstack([block[counts, best], block[:, -1], block[:, UPLINK_TBS_INDEX]])
    backlogs = np.arange(block.max() + 2)
    needed = [np.searchsorted(np.maximum.accumulate(row), backlogs) for row in largest]
    return LteBlocks(block, best.astype(np.int32), np.minimum(needed, prbs).astype(np.int16))


def _tbs_indices(cell: Carrier, uplink: bool) -> Array:
    best = lte_blocks(cell.prbs).best[:, -1]
    return np.minimum(best, UPLINK_TBS_INDEX) if uplink else best
