"""The description of a live user plane: where its limit is, and where its signals are."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from sliceloop.core.config import Config
from sliceloop.core.userplane import WATCH
from sliceloop.hosts.cgroup import Cgroup
from sliceloop.hosts.systemd import SystemdUnit
from sliceloop.hosts.target import Target

_TARGETS = ("cgroup", "pid", "unit", "container", "pod")


class Host(Config):
    """A live user plane. Name exactly one target; every signal is optional.

    Attributes:
        cgroup: A cgroup's folder, or its path inside the hierarchy.
        pid: A process that has a cgroup to itself.
        unit: A systemd unit.
        container: A Docker container's name or id.
        pod: ``NAMESPACE/POD`` or ``NAMESPACE/POD/CONTAINER``.
        docker_socket: Where Docker listens.
        kubeconfig: In place of kubectl's own.
        lower_request: Lets a pod's request fall with its limit, which frees the CPU for other pods.
            They may then keep it. Otherwise the limit stays above the request.
        tun: The user plane's TUN device, whose counters give throughput and demand.
        tun_pid: A process in the TUN device's network namespace, if that is not ours.
        elastic: Senders slow down when packets are lost, as TCP and QUIC do. Demand is then hidden
            while the process is throttled. False suits a constant-rate UDP downlink.
        prometheus: The URL of a metrics page that counts sessions.
        sessions_metric: The name of that count. The default is Open5GS's.
        mbps_per_session: Each session's target throughput. Sessions times this is the demand,
            wherever no TUN device reveals it.
        capture: A capture that is being written, whose packets give throughput.
        period_s: Time between decisions.
        watch: Periods for which the safe limit stays, at the start and after a restart.
        cut: The most that a limit falls below the least of the last 60, as a share of that.
        control: Whether limits are written. Otherwise the run only observes.
    """

    cgroup: Path | None = None
    pid: int | None = Field(default=None, gt=0)
    unit: str | None = Field(default=None, pattern=r"^[\w:@.\\-]+$")
    container: str | None = Field(default=None, min_length=1)
    pod: str | None = None
    docker_socket: Path = Path("/var/run/docker.sock")
    kubeconfig: Path | None = None
    lower_request: bool = False
    tun: str | None = None
    tun_pid: int | None = Field(default=None, gt=0)
    elastic: bool = True
    prometheus: str | None = Field(default=None, pattern=r"^https?://")
    sessions_metric: str = "fivegs_upffunction_upf_sessionnbr"
    mbps_per_session: float | None = Field(default=None, gt=0)
    capture: Path | None = None
    period_s: float = Field(default=1, ge=0.1, le=3600)
    watch: int = Field(default=WATCH, ge=0)
    cut: float = Field(default=0.3, gt=0, le=1)
    control: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _TARGETS) != 1:
            raise ValueError(f"name exactly one of {', '.join(_TARGETS)}")
        if self.mbps_per_session and not self.prometheus:
            raise ValueError("mbps_per_session needs a prometheus page that counts sessions")
        if self.tun and self.capture:
            raise ValueError("tun and capture both give throughput; name one")
        return self

    def open_target(self) -> Target:
        if self.pid is not None:
            return Cgroup.of_process(self.pid)
        if self.unit is not None:
            return SystemdUnit(self.unit)
        if self.container is not None:
            from sliceloop.hosts.docker import DockerContainer

            return DockerContainer(self.container, self.docker_socket)
        if self.pod is not None:
            from sliceloop.hosts.kubernetes import Pod

            return Pod(self.pod, self.kubeconfig, self.lower_request)
        return Cgroup(self.cgroup or Path("/"))

    def address_of(self, target: Target) -> dict[str, str]:
        """The fields with which any later process, in any folder, finds ``target`` again."""
        if self.unit is not None:
            return {"unit": self.unit}
        if self.container is not None:
            return {
                "container": target.instance,
                "docker_socket": str(self.docker_socket.resolve()),
            }
        if self.pod is not None:
            config = {"kubeconfig": str(self.kubeconfig.resolve())} if self.kubeconfig else {}
            return {"pod": self.pod, **config}
        return {"cgroup": str(target.folder)}
