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
_EVERY_S = 1.0


@contextmanager
def reporting_status(live: "LiveRun") -> Iterator[Callable[[], None]]:
    """Yield a function that writes the file whenever that is due. Only a kill leaves it behind."""
    path, due = live.folder.file(STATUS), 0.0

    def tick() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _EVERY_S
            with suppress(OSError):  # a full disk must not end control
                write_json(path, _status(live))

    try:
        yield tick
    finally:
        with suppress(OSError):
            path.unlink()


def _status(live: "LiveRun") -> dict[str, Any]:
    cells = list(live.cells)  # another thread may be adding one
    loops = {
        loop.name: {
            "heard_at": loop.heard_at,
            "trouble": loop.guard.trouble,
            "remedy": loop.guard.remedy,
            "fault": loop.guard.fault,
            "fallbacks": dict(loop.guard.counts),
        }
        for loop in live.loops
    }
    for cell in cells:
        loops[cell.name]["slas"] = {
            name: [one.state, str(one), cell.watch.figures(name).get("violation_share")]
            for name, one in cell.slas.items()
        }
    for plane in live.planes:
        loops[plane.name]["cpu"] = plane.describe()
    changes = live.promises.changes
    return {
        "time": time.time(),
        "control": live.config.control,
        "policy": describe(live.config.policy) if live.stack.plants else None,
        "stopping": live.stop.asked,
        "changed_at": changes[-1]["time"] if changes else None,
        "refusal": live.promises.refusal,
        "loops": loops,
    }
