"""A pod's CPU limit, changed in place through its ``resize`` subresource."""

import math
import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Status
from sliceloop.hosts.cgroup import Cgroup, container_cgroup
from sliceloop.hosts.target import CpuCounters
from sliceloop.hosts.unix_http import call
from sliceloop.system.programs import daemon, require

_NAME = r"[a-z0-9][a-z0-9.-]*"
# A plain merge patch would replace the list of containers, and so reset the request.
_STRATEGIC = "application/strategic-merge-patch+json"


class Pod:
    """One container of a pod, named ``NAMESPACE/POD`` or ``NAMESPACE/POD/CONTAINER``.

    A private ``kubectl proxy`` carries the requests, so every kind of kubeconfig login works.
    Usage comes from the container's cgroup, so the controller runs on the pod's node.
    """

    resolution = 1.0

    def __init__(self, pod: str, kubeconfig: Path | None = None) -> None:
        named = re.fullmatch(rf"({_NAME})/({_NAME})(?:/({_NAME}))?", pod)
        if named is None:
            raise UserError(f"{pod!r} names no pod; write NAMESPACE/POD[/CONTAINER]")
        require("kubectl", "it, with a kubeconfig for the cluster")
        self.name = f"pod {pod}"
        self._url = f"/api/v1/namespaces/{named[1]}/pods/{named[2]}"
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._address = folder / "proxy"
            command = ["kubectl", "proxy", f"--unix-socket={self._address}"]
            command += [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
            log = folder / "log"
            stack.enter_context(daemon(command, log, lambda: b"Starting" in log.read_bytes()))
            found = self._get()
            self._container = self._choose(found, named[3])
            self.instance = f"{found['metadata']['uid']} {self._container}"
            self._guaranteed = found["status"]["qosClass"] == "Guaranteed"
            self._original = self._resources(found["spec"]["containers"])
            self._cgroup = self._find_cgroup(found)
            self.folder = self._cgroup.folder if self._cgroup else None
            self.close = stack.pop_all().close

    def read(self) -> tuple[float, Status]:
        """From the cgroup if it is here: a kubelet's report can lag, or claim an unenforced cut."""
        if self._cgroup is not None and self._cgroup.path.is_dir():
            return self._cgroup.read()
        found = self._get()
        self._cgroup = self._find_cgroup(found)
        if reported := self._resources(found["status"].get("containerStatuses", [])):
            return _millicores(reported["limits"]), "applied"
        return _millicores(self._resources(found["spec"]["containers"])["limits"]), "acknowledged"

    def write(self, millicores: float) -> None:
        """The request follows the limit as far as it must, since the QoS class may not change."""
        limit = round(millicores)
        request = min(_millicores(self._original["requests"]), limit - 1)
        request = limit if self._guaranteed else request
        self._resize({"limits": f"{limit}m", "requests": f"{request:.0f}m"})

    def counters(self) -> CpuCounters:
        if self._cgroup is None or not self._cgroup.path.is_dir():
            raise OSError(f"{self.name} has no cgroup on this machine; run on the pod's node")
        return self._cgroup.counters()

    def snapshot(self) -> dict[str, Any]:
        container = self._entry(self._get()["spec"]["containers"])
        if not self._resources([container]):
            raise UserError(
                f"{self.name} has no CPU limit, and Kubernetes cannot remove one again; "
                "give it a limit in its manifest"
            )
        restart = {"resourceName": "cpu", "restartPolicy": "RestartContainer"}
        if restart in container.get("resizePolicy", []):
            raise UserError(
                f"{self.name} restarts at every resize; set its CPU resizePolicy to NotRequired"
            )
        return self._resources([container])

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        self._resize(snapshot)
        self._original = dict(snapshot)

    def _resize(self, cpu: Mapping[str, str]) -> None:
        resources = {kind: {"cpu": quantity} for kind, quantity in cpu.items()}
        patch = {"spec": {"containers": [{"name": self._container, "resources": resources}]}}
        call(self._address, "PATCH", f"{self._url}/resize", patch, _STRATEGIC)

    def _get(self) -> Any:
        return call(self._address, "GET", self._url)

    def _choose(self, found: Any, wanted: str | None) -> str:
        names: list[str] = [container["name"] for container in found["spec"]["containers"]]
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

    def _find_cgroup(self, found: Any) -> Cgroup | None:
        runtime_id = self._entry(found["status"].get("containerStatuses", [])).get("containerID")
        return container_cgroup(runtime_id.rpartition("/")[2]) if runtime_id else None


def _millicores(quantity: str) -> float:
    """The API server gives CPU in canonical form: whole cores, thousands of them, or millicores."""
    scale = {"m": 1, "k": 1e6}.get(quantity[-1], 1000)
    return math.ceil(float(quantity.rstrip("mk")) * scale)
