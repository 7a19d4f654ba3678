"""A pod's CPU limit, changed in place through its ``resize`` subresource."""

import logging
import math
import re
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Status
from sliceloop.hosts.api import Api
from sliceloop.hosts.cgroup import Cgroup, container_cgroup
from sliceloop.hosts.target import CpuCounters, Target
from sliceloop.system.programs import daemon, require

_log = logging.getLogger(__name__)

#: Seconds that the kubelet gets to put the original limit back in force.
RESTORE_S = 15.0
_NAME = r"[a-z0-9][a-z0-9.-]*"
# A plain merge patch would replace the list of containers, and so reset the request.
_STRATEGIC = {"Content-Type": "application/strategic-merge-patch+json"}


class Pod(Target):
    """One container of a pod, named ``NAMESPACE/POD`` or ``NAMESPACE/POD/CONTAINER``.

    A private ``kubectl proxy`` carries the requests, so every kind of kubeconfig login works.
    Usage comes from the container's cgroup, so the controller runs on the pod's node.

    The kubelet admits a resize by its request. While that is unchanged, a raise is always granted.
    A lowered request may be given to other pods, so it falls only with ``lower_request``.
    """

    #: With the systemd cgroup driver, runc rounds a quota up to a whole percent of a core.
    resolution = 10.0
    lag_s = 2.0

    def __init__(self, pod: str, kubeconfig: Path | None, lower_request: bool) -> None:
        named = re.fullmatch(rf"({_NAME})/({_NAME})(?:/({_NAME}))?", pod)
        if named is None:
            raise UserError(f"{pod!r} names no pod; write NAMESPACE/POD[/CONTAINER]")
        require("kubectl", "it, with a kubeconfig for the cluster")
        self.name, self._lower_request = f"pod {pod}", lower_request
        self._pending, self._asked = "", math.nan
        self._url = f"/api/v1/namespaces/{named[1]}/pods/{named[2]}"
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            command = ["kubectl", "proxy", f"--unix-socket={folder / 'proxy'}"]
            command += [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
            log = folder / "log"
            stack.enter_context(daemon(command, log, lambda: b"Starting" in log.read_bytes()))
            self._api = stack.enter_context(closing(Api(folder / "proxy")))
            described = self._get()
            self._container = self._choose(described, named[3])
            self.instance = f"{described['metadata']['uid']} {self._container}"
            self._guaranteed = described["status"]["qosClass"] == "Guaranteed"
            self._cgroup = self._find_cgroup(described)
            self.folder = self._cgroup.folder if self._cgroup else None
            self._opened = stack.pop_all()

    def read(self) -> tuple[float, Status]:
        """From the cgroup if it is here: a kubelet's report can lag, or claim an unenforced cut."""
        if self._cgroup is not None and self._cgroup.path.is_dir():
            limit, status = self._cgroup.read()
            if abs(limit - self._asked) >= self.resolution:
                self._get()  # This logs the kubelet's reason, if it gives one.
            return limit, status
        pod = self._get()
        self._cgroup = self._find_cgroup(pod)
        self.folder = self._cgroup.folder if self._cgroup else self.folder
        if reported := self._resources(pod["status"].get("containerStatuses", [])):
            return _millicores(reported["limits"]), "applied"
        return _millicores(self._resources(pod["spec"]["containers"])["limits"]), "acknowledged"

    def write(self, millicores: float) -> None:
        """The request follows the limit as far as it must, since the QoS class may not change."""
        self._asked = limit = round(millicores)
        request = limit if self._guaranteed else min(self._request, limit - 1)
        self._resize({"limits": f"{limit}m", "requests": f"{request:.0f}m"})

    def counters(self) -> CpuCounters:
        if self._cgroup is None or not self._cgroup.path.is_dir():
            raise OSError(f"{self.name} has no cgroup on this machine; run on the pod's node")
        return self._cgroup.counters()

    def snapshot(self) -> dict[str, Any]:
        container = self._entry(self._get()["spec"]["containers"])
        if not (original := self._resources([container])):
            raise UserError(
                f"{self.name} has no CPU limit, and Kubernetes cannot remove one again; "
                "give it a limit in its manifest"
            )
        restart = {"resourceName": "cpu", "restartPolicy": "RestartContainer"}
        if restart in container.get("resizePolicy", []):
            raise UserError(
                f"{self.name} restarts at every resize; set its CPU resizePolicy to NotRequired"
            )
        if self._pending:
            raise UserError(f"{self.name} has a resize pending ({self._pending}); undo that first")
        self._request = _millicores(original["requests"])
        self.configured = _millicores(original["limits"])
        if not self._lower_request:
            # A limit equal to the request could change the QoS class.
            self.least = self.resolution * (self._request // self.resolution + 1)
            if self.least + self.resolution > self.configured:
                raise UserError(
                    f"{self.name} requests its whole CPU limit, and might not get back what it "
                    "gives up; request less in its manifest, or pass --lower-request"
                )
        return original

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        self._resize(snapshot)
        self._asked, deadline = math.nan, time.monotonic() + RESTORE_S
        while not self._in_force(snapshot):
            if time.monotonic() > deadline:
                raise OSError(self._pending or "the kubelet has not applied it yet")
            time.sleep(0.2)

    def was_given(self, millicores: float) -> bool:
        """An operator changes the pod's spec. Any other change is the kubelet's own."""
        given = self._resources(self._get()["spec"]["containers"]).get("limits", "0")
        return abs(_millicores(given) - millicores) < self.resolution

    def close(self) -> None:
        self._opened.close()

    def _in_force(self, cpu: Mapping[str, str]) -> bool:
        """Whether the kubelet has granted this request and limit. The API server cannot."""
        pod = self._get()
        status, generation = pod["status"], pod["metadata"].get("generation", 0)
        reported = self._resources(status.get("containerStatuses", []))
        limit, _ = self.read()
        return (
            not self._pending
            and status.get("observedGeneration", generation) >= generation
            and reported in ({}, cpu)
            # The kubelet may set no quota at all, as for a container with cores of its own.
            and (math.isinf(limit) or abs(limit - _millicores(cpu["limits"])) < self.resolution)
        )

    def _resize(self, cpu: Mapping[str, str]) -> None:
        resources = {kind: {"cpu": quantity} for kind, quantity in cpu.items()}
        patch = {"spec": {"containers": [{"name": self._container, "resources": resources}]}}
        self._api("PATCH", f"{self._url}/resize", json=patch, headers=_STRATEGIC)

    def _get(self) -> Any:
        pod, before = self._api("GET", self._url), self._pending
        self._pending = "; ".join(
            f"{condition.get('reason')}: {condition.get('message')}"
            for condition in pod["status"].get("conditions", [])
            if condition["type"] == "PodResizePending" and condition["status"] == "True"
        )
        if self._pending and not before:
            _log.warning("%s: the kubelet holds back a resize (%s)", self.name, self._pending)
        return pod

    def _choose(self, pod: Any, wanted: str | None) -> str:
        names: list[str] = [container["name"] for container in pod["spec"]["containers"]]
        if wanted in names or (wanted is None and len(names) == 1):
            return wanted or names[0]
        raise UserError(f"{self.name}: end the name with one container, of {', '.join(names)}")

    def _entry(self, containers: list[Any]) -> Any:
        return next((entry for entry in containers if entry["name"] == self._container), {})

    def _resources(self, containers: list[Any]) -> dict[str, Any]:
        """The CPU limit and request, or nothing where there is no limit."""
        resources = self._entry(containers).get("resources") or {}
        if "cpu" not in resources.get("limits", {}):
            return {}
        return {kind: resources.get(kind, {}).get("cpu", "0") for kind in ("limits", "requests")}

    def _find_cgroup(self, pod: Any) -> Cgroup | None:
        runtime_id = self._entry(pod["status"].get("containerStatuses", [])).get("containerID")
        return container_cgroup(runtime_id.rpartition("/")[2]) if runtime_id else None


def _millicores(quantity: str) -> float:
    """The API server gives CPU in canonical form: whole cores, thousands of them, or millicores."""
    scale = {"m": 1, "k": 1e6}.get(quantity[-1], 1000)
    return math.ceil(float(quantity.rstrip("mk")) * scale)
