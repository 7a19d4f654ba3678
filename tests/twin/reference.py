"""OCUDU's downlink scheduler with no block errors, written plainly to check the kernel."""

from collections import deque
from dataclasses import dataclass, field

from sliceloop.core import nr
from sliceloop.core.link import grants_per_slot


@dataclass
class Receiver:
    cqi: int
    arrivals: deque  # of (slot, bytes)
    queue: deque = field(default_factory=deque)  # of [slot, bytes left]
    mean_rate: float = 0
    prbs: int = 0
    delays: list = field(default_factory=list)


@dataclass
class Part:
    dedicated: int
    least: int
    most: int
    priority: int
    ues: list
    served_at: int = -1000
    mean_prbs: float = 0
    used: int = 0


def simulate(cell, parts, slots):
    frame = nr.frames(cell)[0]
    for slot in range(slots):
        for part in parts:
            part.mean_prbs = 0.9 * part.mean_prbs + 0.1 * part.used
            part.used = 0
            for ue in part.ues:
                while ue.arrivals and ue.arrivals[0][0] < slot:
                    born, size = ue.arrivals.popleft()
                    ue.queue.append([born, size + nr.PACKET_HEADER])
        now, served = frame.slots[slot % len(frame.slots)], []
        queue = turns(parts, slot)
        while queue:
            part, low, high = queue.pop(0)
            if queue and queue[0][0] is part:
                high = queue.pop(0)[2]
            kept = sum(max(p.dedicated, p.used) for p in parts if p is not part)
            free = now["prbs"] - sum(p.used for p in parts)
            budget = min(high - part.used, cell.prbs - kept - part.used, free)
            if budget > 0 and part.used >= low:
                blocks = frame.block[now["kind"]]
                serve(part, budget, served, grants_per_slot(cell), blocks, frame.merit, slot)


def turns(parts, slot):
    found = []
    for part in parts:
        if not (part.ues and part.most):
            continue
        two = 0 < part.least < part.most
        for low, high in [(0, part.least), (part.least, part.most)] if two else [(0, part.most)]:
            unserved, recent = min(slot - part.served_at, 255), min(int(part.mean_prbs + 0.5), 127)
            found.append(((high <= part.least, part.priority, unserved, -recent), part, low, high))
    return [turn[1:] for turn in sorted(found, key=lambda turn: turn[0], reverse=True)]


def serve(part, budget, served, most_grants, blocks, merit, slot):
    waiting = [ue for ue in part.ues if ue.queue and id(ue) not in served]
    if not waiting or len(served) >= most_grants:
        return
    waiting.sort(key=lambda ue: ue.mean_rate**2 / merit[ue.cqi])
    each = max(budget // min(max(len(waiting) // 4, 1), 8, most_grants - len(served)), 4)
    chosen = []
    for ue in waiting[: 2 * most_grants - len(served)]:
        if sum(min(need, each) for _, need in chosen) >= budget:
            break
        size = sum(left for _, left in ue.queue) + nr.BLOCK_HEADER
        enough = [prbs for prbs, block in enumerate(blocks[ue.cqi]) if block >= size]
        chosen.append((ue, max(min(enough, default=len(blocks[0]) - 1), 2)))
    for ue in part.ues:
        ue.mean_rate *= 0.99
    given = 0
    for number, (ue, need) in enumerate(chosen, 1):
        so_far = budget if number == len(chosen) else number * (budget // len(chosen))
        prbs = min(need, so_far - given)
        given += prbs
        ue.prbs += prbs
        ue.mean_rate += 0.01 * blocks[ue.cqi, prbs]
        served.append(id(ue))
        room = max(blocks[ue.cqi, prbs] - nr.BLOCK_HEADER, 1)
        while ue.queue and room >= ue.queue[0][1]:
            born, left = ue.queue.popleft()
            room -= left
            ue.delays.append(slot + 1 - born)
        if ue.queue:
            ue.queue[0][1] -= room
    part.used += given
    part.served_at = slot
