"""A systemd unit's CPUQuota."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sliceloop.core.radio import Status
from sliceloop.hosts.cgroup import Cgroup
from sliceloop.hosts.target import CpuCounters, Target, TargetGoneError, boot_id
from sliceloop.system.programs import require, run_program

_DROP_IN = "50-CPUQuota.conf"
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0}


class SystemdUnit(Target):
    """Sets the limit through systemd, because ``daemon-reload`` erases direct cgroup writes.

    The limit and usage are read from the unit's cgroup. The unit may restart during a run.
    """

    #: A reload rounds CPUQuota down to whole percents.
    resolution = 10.0

    def __init__(self, unit: str) -> None:
        require("systemctl", "systemd")
        self._unit = unit
        shown = self._show("Id", "LoadState", "ControlGroup")
        if shown["LoadState"] == "not-found":
            raise TargetGoneError(f"{unit}: no such systemd unit; see `systemctl list-units`")
        self._unit, self._path = shown["Id"], shown.get("ControlGroup")
        self.name = f"unit {self._unit}"
        self.instance = f"{boot_id()} {self._unit}"  # runtime properties last until reboot
        self.folder: Path | None = None
        with suppress(TargetGoneError):  # stopped, but its quota can still be restored
            self._cgroup()

    def read(self) -> tuple[float, Status]:
        try:
            return self._cgroup().read()
        except TargetGoneError:  # v1 has no cpu cgroup for a unit until it is first limited
            return self._quota_percent() * 10, "acknowledged"

    def write(self, millicores: float) -> None:
        self._set(millicores / 10)

    def counters(self) -> CpuCounters:
        try:
            return self._cgroup().counters()
        except TargetGoneError as error:  # it may be restarting, so this is a lost signal
            raise OSError(f"{self.name} has no cgroup now") from error

    def snapshot(self) -> dict[str, Any]:
        percent = self._quota_percent()
        return {"percent": None if math.isinf(percent) else percent, "drop_ins": self._drop_ins()}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        self._set(snapshot["percent"])
        # Left behind, our drop-in would override later edits to the unit until the next boot.
        ours = set(self._drop_ins()) - set(snapshot["drop_ins"])
        for path in ours:
            Path(path).unlink(missing_ok=True)
        if ours:
            run_program("systemctl", "daemon-reload")

    def adopt(self, millicores: float) -> None:
        """If it was written to the cgroup, the next reload would bring our last limit back."""
        self._set(None if math.isinf(millicores) else millicores / 10)

    def _cgroup(self) -> Cgroup:
        self._path = self._path or self._show("ControlGroup").get("ControlGroup")
        if not self._path:
            raise TargetGoneError(f"{self.name} is not running")
        cgroup = Cgroup(Path(self._path))
        self.folder = cgroup.folder
        return cgroup

    def _set(self, percent: float | None) -> None:
        # Older versions of systemd refuse two decimals, and the oldest refuse one.
        quota = "" if percent is None else f"{percent:.2f}".rstrip("0").rstrip(".") + "%"
        run_program("systemctl", "set-property", "--runtime", "--", self._unit, f"CPUQuota={quota}")

    def _show(self, *names: str) -> dict[str, str]:
        shown = run_program("systemctl", "show", "-p", ",".join(names), "--", self._unit)
        return dict(line.split("=", 1) for line in shown.splitlines())

    def _drop_ins(self) -> list[str]:
        paths = self._show("DropInPaths")["DropInPaths"].split()
        return [path for path in paths if path.startswith("/run/") and path.endswith(_DROP_IN)]

    def _quota_percent(self) -> float:
        """systemd shows the quota as CPU time per second, such as ``1s 500ms``."""
        span = self._show("CPUQuotaPerSecUSec")["CPUQuotaPerSecUSec"]
        if span == "infinity":
            return math.inf
        numbers = [(part.rstrip("usmin"), part) for part in span.split()]
        return 100 * sum(float(n) * _SECONDS[part.removeprefix(n)] for n, part in numbers)
