"""The state of a live run now, kept in a file for the dashboard until the run ends."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from sliceloop.files.output import write_json
from sliceloop.system.plugins import describe

if TYPE_CHECKING:
    from sliceloop.loop.live.run import LiveRun

STATUS = ".status.json"
STATUS_S = 1.0


@contextmanager
def reporting_status(live: "LiveRun") -> Iterator[Callable[[], None]]:
    """Yield a function that writes the file whenever that is due. Only a kill leaves it behind."""
    path, due = live.folder.file(STATUS), 0.0

    def tick() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + STATUS_S
            with suppress(OSError):  # a full disk must not end control
                write_json(path, _status(live))

    try:
        yield tick
    finally:
        with suppress(OSError):
            path.unlink()


def _status(live: "LiveRun") -> dict[str, Any]:
    loops = {
        loop.name: {
            "heard_at": loop.heard_at,
            "trouble": loop.guard.trouble,
            "fault": loop.guard.fault,
            "fallbacks": dict(loop.guard.counts),
        }
        for loop in live.loops
    }
    for cell in live.cells:
        slas = {name: [one.state, str(one)] for name, one in cell.slas.items()}
        loops[cell.name] |= {"slas": slas, "slices": {n: cell.watch.figures(n) for n in slas}}
    return {
        "time": time.time(),
        "control": live.config.control,
        "policy": describe(live.config.policy) if live.stack.plants else None,
        "sla_changes": len(live.promises.changes),
        "refusal": live.promises.refusal,
        "loops": loops,
    }
