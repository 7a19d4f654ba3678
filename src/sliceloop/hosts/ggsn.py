"""A real GTP user plane to try controllers on: Debian's osmo-ggsn, cut off from every network."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.hosts import gtp
from sliceloop.hosts.host import Host
from sliceloop.hosts.sandbox import private_cgroup, private_network, remove_abandoned
from sliceloop.hosts.video import UdpStream
from sliceloop.system.programs import daemon, require

_CGROUP_PREFIX = "sliceloop-testbed-"
_GGSN, _SGSN, _TUN, _APN = "127.0.0.7", "127.0.0.2", "tun0", "internet"
_CONFIGURATION = f"""\
log stderr
 logging color 0
 logging level set-all notice
ggsn testbed
 gtp state-dir {{folder}}
 gtp bind-ip {_GGSN}
 apn {_APN}
  gtpu-mode tun
  tun-device {_TUN}
  type-support v4
  ip prefix dynamic 10.45.0.0/24
  ip ifconfig 10.45.0.0/24
  no shutdown
 default-apn {_APN}
 no shutdown ggsn
"""


@dataclass(frozen=True)
class Ggsn:
    """A running user plane with one UE attached.

    Attributes:
        host: Its cgroup and TUN device, for ``HostPlant``.
        downlink: Sends to the UE, through the user plane.
        radio: Where the UE's packets come out, as GTP-U. It need not be read.
    """

    host: Host
    downlink: UdpStream
    radio: socket.socket


@contextmanager
def running_ggsn() -> Iterator[Ggsn]:
    """Start osmo-ggsn in a network namespace and a cgroup of its own, and remove all three."""
    require("osmo-ggsn", "it with: apt-get install osmo-ggsn")
    if os.geteuid():
        raise UserError("the testbed makes a network namespace and a cgroup; run it as root")
    remove_abandoned(_CGROUP_PREFIX)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        configuration, log = folder / "ggsn.cfg", folder / "log"
        configuration.write_text(_CONFIGURATION.format(folder=folder))
        with private_network():
            command = ["osmo-ggsn", "--config-file", str(configuration)]
            started = b"Successfully started"
            pid = stack.enter_context(daemon(command, log, lambda: started in log.read_bytes()))
            control, radio = (
                stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2)
            )
            control.bind((_SGSN, gtp.CONTROL_PORT))
            radio.bind((_SGSN, gtp.USER_PORT))
            control.settimeout(30)
            control.sendto(gtp.create_request(_SGSN, _APN), (_GGSN, gtp.CONTROL_PORT))
            ue = gtp.ue_address(control.recv(2048))
            downlink = stack.enter_context(closing(UdpStream(ue, 5004, _TUN)))
        cgroup = stack.enter_context(private_cgroup(f"{_CGROUP_PREFIX}{os.getpid()}", pid))
        host = Host(cgroup=cgroup, tun=_TUN, tun_pid=pid, elastic=False, control=True)
        yield Ggsn(host, downlink, radio)
