"""What this machine can run, and how to get the rest."""

import importlib.util
import os
import shutil
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sliceloop.core.compiler import can_cache
from sliceloop.system.extras import install_command

_EXTRAS = {
    "train": (
        "Training networks, PPO and classifiers",
        ("torch", "stable_baselines3"),
    ),
    "cluster": ("Dask clusters", ("distributed",)),
    "e2": ("E2 messages", ("pycrate_asn1dir", "asn1tools")),
}
_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Finding:
    """``fix`` says how to get a feature that is not ready."""

    feature: str
    ready: bool
    fix: str


def examine() -> list[Finding]:
    """Look at packages, programs and the kernel. Nothing is changed, and nothing is dialled."""
    return list(_findings())


def _findings() -> Iterator[Finding]:
    core = _installed("numba", "polars", "plotly")
    yield Finding("The twin, saved controllers, SCOPE and OCUDU", core, "reinstall sliceloop")
    yield Finding(
        "Keeping compiled code between runs",
        core and can_cache(),
        "set NUMBA_CACHE_DIR to a folder that you can write",
    )
    for extra, (feature, modules) in _EXTRAS.items():
        yield Finding(feature, _installed(*modules), install_command(extra))
    yield Finding(
        "E2 over SCTP", _has_sctp(), "run `sudo modprobe sctp`, or use a kernel that has it"
    )
    yield Finding(
        "CPU limits on cgroups", _can_limit(), "run as root on Linux, with the cpu controller on"
    )
    yield Finding(
        "CPU limits on systemd units",
        Path("/run/systemd/system").is_dir(),
        "use a host that runs systemd",
    )
    docker = os.access("/var/run/docker.sock", os.W_OK)
    yield Finding(
        "CPU limits on Docker containers", docker, "start Docker, and join the docker group"
    )
    yield Finding("CPU limits on Kubernetes pods", bool(shutil.which("kubectl")), "install kubectl")
    yield _program("Fetching datasets", "git", "git")
    yield _program("The user-plane testbed", "osmo-ggsn", "osmo-ggsn iproute2")
    yield _program("IPsec", "swanctl nft", "strongswan-swanctl charon-systemd nftables")


def _installed(*modules: str) -> bool:
    return all(importlib.util.find_spec(module) for module in modules)


def _program(feature: str, programs: str, packages: str) -> Finding:
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    found = all(shutil.which(program, path=path) for program in programs.split())
    return Finding(feature, found, f"sudo apt install {packages}")


def _has_sctp() -> bool:
    try:
        socket.socket(type=socket.SOCK_STREAM, proto=socket.IPPROTO_SCTP).close()
    except (OSError, AttributeError):
        return False
    return True


def _can_limit() -> bool:
    if (controllers := _CGROUPS / "cgroup.controllers").is_file():
        return "cpu" in controllers.read_text().split() and os.access(_CGROUPS, os.W_OK)
    return os.access(_CGROUPS / "cpu/cpu.cfs_quota_us", os.W_OK)
