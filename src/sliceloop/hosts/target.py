"""What every kind of CPU limit offers: a cgroup, a systemd unit, a container or a pod."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Status


class TargetGoneError(UserError):
    """The target does not exist, or no longer does. A target that is only unreachable is not."""


class CpuCounters(NamedTuple):
    """Running totals of CPU seconds, and of CFS periods run and throttled."""

    used_s: float
    periods: int
    throttled: int


class Target(Protocol):
    """Something with a CPU limit.

    Attributes:
        name: For messages.
        instance: Differs for a target made anew under the same name.
        folder: Its cgroup's folder, where that is on this machine.
        resolution: Limits are multiples of this many millicores.
        least: The least limit that it can safely be given.
        configured: Its limit by its own description, which may not be the one in force.
        cores: Its host's cores, above which a limit gives nothing and may be refused.
        lag_s: A guess at how long a write takes to be in force, until that has been measured.
    """

    name: str
    instance: str
    folder: Path | None
    resolution: float = 1.0
    least: float = 0.0
    configured: float = math.inf
    cores: int = os.cpu_count() or 1
    lag_s: float = 0.0

    def read(self) -> tuple[float, Status]:
        """The limit in millicores, infinite if there is none, and how it is known."""

    def write(self, millicores: float) -> None:
        """Ask for a limit."""

    def counters(self) -> CpuCounters: ...

    def snapshot(self) -> dict[str, Any]:
        """The limit as ``restore`` needs it, in plain JSON. Refuses a target that control harms."""

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Put the limit back. Raises unless it is then in force."""

    def was_given(self, millicores: float) -> bool:
        """Whether a new limit in its cgroup is one that someone chose for it."""
        return True

    def adopt(self, millicores: float) -> None:
        """Leave nothing behind that could later undo this limit, which someone else has set."""
        return

    def close(self) -> None:
        """Release what the target holds open, which for most is nothing."""
        return


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
