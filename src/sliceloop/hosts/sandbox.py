"""A network namespace and a cgroup that last only as long as a block."""

import ctypes
import errno
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.hosts.cgroup import Hierarchy
from sliceloop.system.programs import require, run_program

_CLONE_NEWNET = 0x40000000


@contextmanager
def private_network() -> Iterator[None]:
    """Put this thread in a new network namespace that has only loopback.

    Sockets and processes made in the block stay in it afterwards. It has no name, so the kernel
    removes it with the last of them.
    """
    require("ip", "iproute2")
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as original:
        if libc.unshare(_CLONE_NEWNET):
            cause = os.strerror(ctypes.get_errno())
            raise UserError(f"cannot make a network namespace: {cause}; run as root")
        try:
            run_program("ip", "link", "set", "lo", "up")
            yield
        finally:
            libc.setns(original.fileno(), _CLONE_NEWNET)


@contextmanager
def private_cgroup(name: str, pid: int) -> Iterator[Path]:
    """Move a process into a new cgroup, and yield the folder that holds its limit.

    The cgroup has the greatest CPU weight, so that its limit binds and its neighbours do not.
    """
    mounts = Hierarchy.find()
    with ExitStack() as stack:
        for root in dict.fromkeys((mounts.cpu, mounts.accounting)):
            (root / name).mkdir()
            stack.callback(_remove, root / name)
            (root / name / "cgroup.procs").write_text(str(pid))
        if mounts.v2:
            (mounts.cpu / "cgroup.subtree_control").write_text("+cpu")
        weight, most = ("cpu.weight", 10_000) if mounts.v2 else ("cpu.shares", 262_144)
        (mounts.cpu / name / weight).write_text(str(most))
        yield mounts.cpu / name


def remove_abandoned(prefix: str) -> None:
    """Remove the empty cgroups ``prefix`` + PID whose maker was killed."""
    mounts = Hierarchy.find()
    for root in (mounts.cpu, mounts.accounting):
        for folder in root.glob(f"{prefix}[0-9]*"):
            if not Path("/proc", folder.name.removeprefix(prefix)).exists():
                with suppress(OSError):
                    folder.rmdir()


def _remove(folder: Path) -> None:
    for pid in (folder / "cgroup.procs").read_text().split():
        with suppress(ProcessLookupError):
            (folder.parent / "cgroup.procs").write_text(pid)
    for _ in range(100):
        try:
            return folder.rmdir()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            time.sleep(0.02)  # a process that is exiting can be neither moved nor listed
    return folder.rmdir()
