"""A Docker container's CPU limit, through the Engine API."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Status
from sliceloop.hosts.api import Api
from sliceloop.hosts.cgroup import Cgroup, container_cgroup
from sliceloop.hosts.target import CpuCounters, Target, TargetGoneError


class DockerContainer(Target):
    """Keeps to the style that the container has, ``NanoCpus`` or ``CpuQuota``.

    Docker refuses a change of style. A container with no limit gets a quota, because only a quota
    can be cleared again: zero means unchanged, and -1 means none.
    """

    #: With the systemd cgroup driver, runc rounds a quota up to a whole percent of a core.
    resolution = 10.0

    def __init__(self, container: str, address: Path) -> None:
        self._api = Api(address)
        self.cores = self._api("GET", "/info")["NCPU"]
        try:
            described = self._api("GET", f"/containers/{quote(container, safe='')}/json")
        except TargetGoneError:
            raise TargetGoneError(f"{container}: no such container; see `docker ps`") from None
        self.name, self.instance = f"container {container}", described["Id"]
        self._url = f"/containers/{described['Id']}"
        self._nano = bool(described["HostConfig"].get("NanoCpus"))
        self._period = described["HostConfig"].get("CpuPeriod") or 100_000
        cgroup = container_cgroup(described["Id"])
        self.folder = cgroup.folder if cgroup else None

    def read(self) -> tuple[float, Status]:
        if self.folder is not None and self.folder.is_dir():
            return Cgroup(self.folder).read()
        (value,) = self._limit().values()
        limit = value / 1e6 if self._nano else 1000 * value / self._period
        return limit if limit > 0 else math.inf, "acknowledged"

    def write(self, millicores: float) -> None:
        if self._nano:
            self._update({"NanoCpus": round(millicores * 1e6)})
        else:
            self._update({"CpuQuota": max(round(millicores * self._period / 1000), 1000)})

    def counters(self) -> CpuCounters:
        url = f"{self._url}/stats?stream=false&one-shot=true"
        stats = self._api("GET", url)["cpu_stats"]
        used, throttling = stats["cpu_usage"]["total_usage"], stats["throttling_data"]
        if not used:
            raise OSError(f"{self.name} is not running")
        return CpuCounters(used / 1e9, throttling["periods"], throttling["throttled_periods"])

    def snapshot(self) -> dict[str, Any]:
        parts = self._api("GET", "/version").get("Components", [])
        if any(part["Name"] == "Podman Engine" for part in parts):
            raise UserError(
                f"{self.name}: an update through Podman's Docker interface can erase its restart "
                "policy; name its systemd unit with --unit, or its cgroup with --cgroup"
            )
        return self._limit()

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        self._update(snapshot)
        if (limit := self._limit()) != snapshot:
            raise OSError(f"Docker still reports {limit}")

    def close(self) -> None:
        self._api.close()

    def _limit(self) -> dict[str, Any]:
        config = self._api("GET", f"{self._url}/json")["HostConfig"]
        if self._nano:
            return {"NanoCpus": config["NanoCpus"]}
        return {"CpuQuota": config.get("CpuQuota") or -1}

    def _update(self, limit: Mapping[str, Any]) -> None:
        self._api("POST", f"{self._url}/update", json=dict(limit))
