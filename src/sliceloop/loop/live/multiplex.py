"""Serves many cells from one thread.

With a thread each, cells that report together fight over the interpreter, and all answer late.
"""

import selectors
import threading
import time
from collections.abc import Mapping, Sequence

from sliceloop.core.radio import Watcher
from sliceloop.loop.live.base import Pollable
from sliceloop.loop.live.cell import LiveCell
from sliceloop.system.signals import Stop

_POLL_S = 0.05


def multiplex(
    cells: Mapping[LiveCell, Pollable],
    watchers: Sequence[Watcher],
    stop: Stop,
    idle: threading.Event,
) -> None:
    """Give each cell that has work one step in turn, until ``stop``.

    Args:
        idle: Set whenever no cell has work, which is the time for other threads to do theirs.
    """
    wake_at = dict.fromkeys(cells, 0.0)
    with selectors.DefaultSelector() as selector:
        for cell, plant in cells.items():
            if plant.descriptor is not None:
                selector.register(plant.descriptor, selectors.EVENT_READ, cell)
        while not stop.asked:
            pause = min(min(wake_at.values()) - time.monotonic(), _POLL_S)
            if not (events := selector.select(0)) and pause > 0:
                idle.set()
                events = selector.select(pause)
            now = time.monotonic()
            due = [key.data for key, _ in events] + [c for c, at in wake_at.items() if at <= now]
            for cell in dict.fromkeys(due):
                idle.clear()
                cell.step(0, watchers)
                wake_at[cell] = min(cells[cell].wake_at, cell.stale_at)
