"""CFS bandwidth limits and usage, in cgroup v1 and v2."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Status
from sliceloop.hosts.target import CpuCounters, Target, TargetGoneError, boot_id

_LEAST_QUOTA_US = 1000


@dataclass(frozen=True)
class Hierarchy:
    """Where the CPU controller is mounted. In v1, usage and pressure have other mounts."""

    cpu: Path
    accounting: Path
    v2: bool
    unified: Path | None = None

    @classmethod
    def find(cls) -> "Hierarchy":
        v1: dict[str, Path] = {}
        unified = None
        for line in Path("/proc/self/mounts").read_text().splitlines():
            _, place, kind, options, *_ = line.split()
            if kind == "cgroup":
                v1 = dict.fromkeys(options.split(","), Path(place)) | v1
            elif kind == "cgroup2":
                unified = unified or Path(place)
        if "cpu" in v1 and "cpuacct" in v1:
            return cls(v1["cpu"], v1["cpuacct"], v2=False, unified=unified)
        if unified is None:
            raise UserError("no cgroup with a CPU controller is mounted; CPU control needs Linux")
        return cls(unified, unified, v2=True)


class Cgroup(Target):
    """A cgroup, named by its folder or by its path inside the hierarchy."""

    def __init__(self, path: Path, hierarchy: Hierarchy | None = None) -> None:
        self._hierarchy = mounts = hierarchy or Hierarchy.find()
        inside = path.resolve().is_relative_to(mounts.cpu)
        folder = (path if inside else mounts.cpu / str(path).lstrip("/")).resolve()
        if not folder.is_dir() or not folder.is_relative_to(mounts.cpu):
            raise TargetGoneError(f"{path}: no such cgroup; name a folder under {mounts.cpu}")
        if folder == mounts.cpu:
            raise UserError(f"{path}: the root cgroup takes no limit; name the user plane's own")
        self.path = folder
        self.folder: Path | None = folder
        self.name = f"cgroup {folder}"
        self.instance = f"{boot_id()} {folder} {folder.stat().st_ino}"
        within = folder.relative_to(mounts.cpu)
        self._accounting = mounts.accounting / within
        self.usage_file = self._accounting / ("cpu.stat" if mounts.v2 else "cpuacct.usage")
        self.pressure_file = (mounts.unified or mounts.cpu) / within / "cpu.pressure"
        self._lineage = [folder, *folder.parents[: len(within.parts)]]
        self._burst = folder / ("cpu.max.burst" if mounts.v2 else "cpu.cfs_burst_us")
        self._pid: int | None = None
        self._used, self._processes, self._own_burst_us = math.nan, set[int](), 0

    @classmethod
    def of_process(cls, pid: int) -> "Cgroup":
        """The cgroup that a process is in, provided that it holds no unrelated process."""
        mounts = Hierarchy.find()
        fix = "give it a cgroup of its own, as `systemd-run --scope COMMAND` does"
        path = cgroup_path(pid, mounts)
        if path == Path("/"):
            raise UserError(f"process {pid} is in the root cgroup; {fix}")
        group = cls(mounts.cpu / path.relative_to("/"), mounts)
        for other in group._members():
            if not _descends(other, pid):
                raise UserError(
                    f"process {pid} shares {group.path} with process {other}, which a limit "
                    f"would slow too; {fix}, or name the cgroup itself"
                )
        group._pid = pid
        return group

    def read(self) -> tuple[float, Status]:
        """The limit in force, which is a parent's where that is lower."""
        with self._explained():
            return min(map(self._limit, self._lineage)), "applied"

    def own_limit(self) -> float:
        return self._limit(self.path)

    def period_ms(self) -> float:
        return self._quota(self.path)[1] / 1000

    def used_s(self, usage: bytes) -> float:
        """The CPU time in ``usage_file``, whose first line in v2 is ``usage_usec``."""
        return int(usage.split()[1]) / 1e6 if self._hierarchy.v2 else int(usage) / 1e9

    def write(self, millicores: float) -> None:
        with self._explained():
            _, period = self._quota(self.path)
            self._set_quota(max(round(millicores * period / 1000), _LEAST_QUOTA_US))

    def counters(self) -> CpuCounters:
        with self._explained():
            stat = dict(map(str.split, (self.path / "cpu.stat").read_text().splitlines()))
            used, processes = self.used_s(self.usage_file.read_bytes()), set(self._members())
        before, idle = self._processes, used == self._used
        self._used, self._processes = used, processes
        # Version 1 lists no process of another PID namespace, so an empty list is no proof.
        if not processes and (before or idle):
            if self._pid:
                raise TargetGoneError(f"process {self._pid} has ended")
            raise OSError(f"{self.path} holds no process")
        if before and before.isdisjoint(processes):
            raise OSError("its process has restarted")
        return CpuCounters(used, int(stat.get("nr_periods", 0)), int(stat.get("nr_throttled", 0)))

    def snapshot(self) -> dict[str, Any]:
        if self._hierarchy.v2 and not (self.path / "cpu.max").exists():
            raise UserError(
                f"{self.path}: has no CPU controller; write +cpu to its parent's "
                "cgroup.subtree_control, or name its systemd unit"
            )
        with self._explained():
            self._own_burst_us = self._burst_us()
            return {"quota_us": self._quota(self.path)[0], "burst_us": self._own_burst_us}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        with self._explained():
            self._own_burst_us = snapshot["burst_us"]
            self._set_quota(snapshot["quota_us"])

    def adopt(self, millicores: float) -> None:
        with self._explained():
            self._set_quota(self._quota(self.path)[0])  # This gives its burst allowance back.

    def _members(self) -> list[int]:
        members: list[int] = []
        for listing in self.path.rglob("cgroup.procs"):
            with suppress(OSError):  # A child cgroup may be removed at any moment.
                members += map(int, listing.read_text().split())
        return members

    def _limit(self, folder: Path) -> float:
        quota, period = self._quota(folder)
        return 1000 * quota / period if quota > 0 else math.inf

    def _quota(self, folder: Path) -> tuple[int, int]:
        """Quota and period in microseconds. A quota of -1 is none."""
        if not self._hierarchy.v2:
            quota, period = (folder / f"cpu.cfs_{part}_us" for part in ("quota", "period"))
            return int(quota.read_text()), int(period.read_text())
        if folder.is_dir() and not (folder / "cpu.max").exists():
            return -1, 100_000
        most, length = (folder / "cpu.max").read_text().split()
        return -1 if most == "max" else int(most), int(length)

    def _burst_us(self) -> int:
        return int(self._burst.read_text()) if self._burst.exists() else 0

    def _set_quota(self, quota_us: int) -> None:
        """The kernel refuses a burst above the quota, so that follows it, up to its own size."""
        burst = self._burst_us()
        if 0 < quota_us < burst:
            self._burst.write_text(str(quota_us))
        if self._hierarchy.v2:
            (self.path / "cpu.max").write_text("max" if quota_us < 0 else str(quota_us))
        else:
            (self.path / "cpu.cfs_quota_us").write_text(str(quota_us))
        if burst < (most := min(self._own_burst_us, math.inf if quota_us < 0 else quota_us)):
            self._burst.write_text(str(most))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self.path.is_dir():
                raise TargetGoneError(f"{self.path}: the cgroup was removed") from error
            fixes: dict[type[OSError], str] = {
                PermissionError: "run as root, or as the cgroup's owner",
                FileNotFoundError: f"make {self._accounting} too, and put the process in both",
            }
            fix = fixes.get(type(error), "keep limits between its parent's and its children's")
            raise UserError(f"{error.filename or self.path}: {error.strerror}; {fix}") from error


def cgroup_path(pid: int, mounts: Hierarchy) -> Path:
    """A process's path inside the CPU hierarchy."""
    try:
        lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        raise TargetGoneError(f"no process has the id {pid}") from None
    entries = [line.split(":", 2) for line in lines]
    wanted = "" if mounts.v2 else "cpu"
    return next(Path(path) for _, names, path in entries if wanted in names.split(","))


def container_cgroup(container_id: str) -> Cgroup | None:
    """A container's cgroup, if it runs on this machine. Runtimes end its name with its id."""
    mounts = Hierarchy.find()
    ends = (container_id, f"{container_id}.scope")
    named = mounts.cpu.rglob(f"*{container_id}*")
    folder = next((p for p in named if p.name.endswith(ends) and "conmon" not in p.name), None)
    return None if folder is None else Cgroup(folder, mounts)


def _descends(pid: int, ancestor: int) -> bool:
    """A process that has just ended counts as a descendant."""
    while pid not in (ancestor, 0):
        try:
            pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        except (FileNotFoundError, ProcessLookupError):
            return True
    return pid == ancestor
