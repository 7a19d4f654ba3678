"""SCOPE's three downlink schedulers, defects included.

Each sets ``want_rbgs`` from ``need_prbs`` for one slice's waiting UEs, given in this TTI's order.
"""

import numpy as np

from sliceloop.core.arrays import Array, inner

#: SCOPE's codes; the third is proportional.
ROUND_ROBIN, WATER_FILLING = 0, 1

_DECAY = np.exp(-np.arange(64.0))


@inner
def round_robin(ues: Array, order: Array, count: int, rbg_size: int) -> None:
    """Each wants what its backlog needs at its CQI; those last in order may find nothing left."""
    for k in range(count):
        ue = ues[order[k]]
        ue["want_rbgs"] = rbgs_for(ue["need_prbs"], rbg_size)


@inner
def water_filling(ues: Array, order: Array, count: int, rbg_size: int, rbgs: int) -> None:
    """Deal one RBG a turn.

    SCOPE counts a request down by an unsigned subtraction that only reaches zero from a multiple
    of the RBG size. Any other request is served until the slice is empty.
    """
    if count == 1:  # the common case, without the turns
        ue = ues[order[0]]
        whole = rbgs_for(ue["need_prbs"], rbg_size)
        ue["want_rbgs"] = whole if whole * rbg_size == ue["need_prbs"] else rbgs
        return
    for k in range(count):
        ues[order[k]]["want_rbgs"] = 0
    dealing = True
    while dealing:
        dealing = False
        for k in range(count):
            ue = ues[order[k]]
            if rbgs > 0 and ue["want_rbgs"] * rbg_size != ue["need_prbs"]:
                ue["want_rbgs"] += 1
                rbgs -= 1
                dealing = True


@inner
def proportional(ues: Array, order: Array, count: int, rbg_size: int, prbs: int) -> None:
    """Share PRBs by a softmax over requests, then give leftovers to the least satisfied.

    This is not proportional fair: the largest request takes nearly everything. If every share
    rounds down to zero, SCOPE skips the leftovers and serves nobody.
    """
    largest = requested = 0
    for k in range(count):
        largest = max(largest, ues[order[k]]["need_prbs"])
        requested += ues[order[k]]["need_prbs"]
    if count == 1 or requested <= prbs:  # nothing to share
        round_robin(ues, order, count, rbg_size)
        return
    total = 0.0
    for k in range(count):
        total += _softmax_weight(largest - ues[order[k]]["need_prbs"])
    given = 0
    for k in range(count):
        ue = ues[order[k]]
        share = int(_softmax_weight(largest - ue["need_prbs"]) / total * prbs)
        ue["want_rbgs"] = min(share, ue["need_prbs"])
        given += ue["want_rbgs"]
    while 0 < given < prbs:
        neediest, granted, requested = -1, 1, 1
        for k in range(count):
            ue = ues[order[k]]
            ahead = granted * ue["need_prbs"] - ue["want_rbgs"] * requested
            if ahead > 0 or (ahead == 0 and order[k] < neediest):  # ties go to the lowest RNTI
                neediest, granted, requested = order[k], ue["want_rbgs"], ue["need_prbs"]
        if neediest < 0:
            break
        ues[neediest]["want_rbgs"] += 1
        given += 1
    for k in range(count):
        ue = ues[order[k]]
        ue["want_rbgs"] = rbgs_for(ue["want_rbgs"], rbg_size)


@inner
def _softmax_weight(below_largest: int) -> float:
    weight: float = _DECAY[min(below_largest, len(_DECAY) - 1)]
    return weight


@inner
def rbgs_for(prbs: int, rbg_size: int) -> int:
    # Unsigned numbers divide faster.
    return int(np.int64(np.uint32(prbs + rbg_size - 1) // np.uint32(rbg_size)))


@inner
def share_spare(slices: Array, rbgs: int, first: int) -> None:
    """Cut each slice's ``allotted`` demand to its minimum plus its turns at what is spare.

    Only the slices of the highest priority that still want RBGs take turns.
    """
    spare = rbgs
    for s in range(len(slices)):
        part = slices[s]
        part["unmet"] = min(part["allotted"], part["max_rbgs"])
        part["allotted"] = min(part["unmet"], part["rbgs"])
        part["unmet"] -= part["allotted"]
        spare -= max(part["allotted"], part["dedicated"])
    while spare > 0:
        highest = -1
        for s in range(len(slices)):
            if slices[s]["unmet"] > 0:
                highest = max(highest, slices[s]["priority"])
        if highest < 0:
            break
        for turn in range(len(slices)):
            part = slices[(first + turn) % len(slices)]
            if spare > 0 and part["unmet"] > 0 and part["priority"] == highest:
                part["unmet"] -= 1
                part["allotted"] += 1
                spare -= 1
