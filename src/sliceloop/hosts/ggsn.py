"""A real GTP user plane to try controllers on: Debian's osmo-ggsn, cut off from every network."""

import os
import socket
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.hosts.host import Host
from sliceloop.hosts.sandbox import private_cgroup, private_network, remove_abandoned
from sliceloop.hosts.video import PACKET_BYTES, TimedStream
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

CONTROL_PORT, USER_PORT = 2123, 2152
TEID = 1
_SERVER, _PORT = "10.45.0.0", 5004  # the TUN device's own address
#: osmo-ggsn puts a GTP-U header with a sequence number before a packet's IP and UDP headers.
_FROM_GGSN = 12 + 28

_CREATE_REQUEST, _ACCEPTED = 16, 128
_CAUSE, _DATA_TEID, _END_USER_ADDRESS = 1, 16, 128
#: Elements below 128 carry no length (3GPP 29.060 section 7.7). A response has these.
_FIXED_LENGTHS = {1: 1, 8: 1, 14: 1, 16: 4, 17: 4, 20: 1, 127: 4}
_IPV4 = b"\xf1\x21"


@dataclass(frozen=True)
class Ggsn:
    """A running user plane with one UE attached.

    Attributes:
        host: Its cgroup and TUN device, for ``HostPlant``.
        downlink: Sends to the UE, through the user plane, and times what comes out as GTP-U.
        uplink: The same from the UE. With GTP-U's headers, its packets are 1,400 bytes too.
        radio: The SGSN's GTP-U socket, with the ``ue`` address and uplink ``teid`` that it got.
        attached: When the UE attached, on the monotonic clock.
    """

    host: Host
    downlink: TimedStream
    uplink: TimedStream
    radio: socket.socket
    ue: str
    teid: bytes
    attached: float

    def calm_in(self, seconds: float) -> float:
        """How long to wait, so that a run of this length misses the one spin of the GGSN.

        A minute after it has answered the attach, osmo-ggsn 1.9.0 takes a core for up to a second.
        """
        age = time.monotonic() - self.attached
        return max(62 - age, 0) if age + seconds > 58 else 0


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
            control, radio, server = (
                stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(3)
            )
            control.bind((_SGSN, CONTROL_PORT))
            radio.bind((_SGSN, USER_PORT))
            control.settimeout(30)
            control.sendto(create_request(_SGSN, _APN), (_GGSN, CONTROL_PORT))
            (ue, teid), attached = granted(control.recv(2048)), time.monotonic()
            server.bind((_SERVER, _PORT))
            downlink = TimedStream((ue, _PORT), _TUN, radio, added=_FROM_GGSN)
            stack.callback(downlink.close)
            header = _uplink_header(ue, teid)
            uplink = TimedStream((_GGSN, USER_PORT), None, server, header, -len(header))
            stack.callback(uplink.close)
            uplink.send_from(_SGSN)
        cgroup = stack.enter_context(private_cgroup(f"{_CGROUP_PREFIX}{os.getpid()}", pid))
        host = Host(cgroup=cgroup, tun=_TUN, tun_pid=pid, elastic=False, control=True)
        # Nothing here can be harmed, so every controller acts from its first second.
        yield Ggsn(host.changed(watch=0, cut=1), downlink, uplink, radio, ue, teid, attached)


def create_request(sgsn: str, apn: str) -> bytes:
    """A Create PDP Context Request (3GPP 29.060 section 7.3.1) for an IPv4 UE of PLMN 001/01."""
    address = socket.inet_aton(sgsn)
    elements = [
        b"\x02" + bytes.fromhex("00010100000000f1"),  # IMSI 001010000000001
        b"\x0e\x00",  # recovery
        b"\x0f\xfc",  # selection mode
        b"\x10" + TEID.to_bytes(4),  # data TEID
        b"\x11" + TEID.to_bytes(4),  # control TEID
        b"\x14\x05",  # NSAPI
        _sized(_END_USER_ADDRESS, _IPV4),
        _sized(131, bytes([len(apn)]) + apn.encode()),
        _sized(133, address),  # for signalling
        _sized(133, address),  # for user traffic
        _sized(134, b"\x91\x00\x10"),  # MSISDN
        _sized(135, b"\x00\x0b\x92\x1f"),  # QoS profile
    ]
    body = struct.pack("!HBB", 1, 0, 0) + b"".join(elements)
    return struct.pack("!BBHI", 0x32, _CREATE_REQUEST, len(body), 0) + body


def granted(response: bytes) -> tuple[str, bytes]:
    """The UE's address and uplink TEID in a Create PDP Context Response (section 7.3.2)."""
    elements, rest = {}, response[12:]
    while rest and (rest[0] >= 128 or rest[0] in _FIXED_LENGTHS):
        start = 3 if rest[0] >= 128 else 1
        end = start + _FIXED_LENGTHS.get(rest[0], int.from_bytes(rest[1:3]))
        elements[rest[0]], rest = rest[start:end], rest[end:]
    cause, address = elements.get(_CAUSE, b""), elements.get(_END_USER_ADDRESS, b"")
    if cause != bytes([_ACCEPTED]) or len(address) != len(_IPV4) + 4:
        raise UserError(f"the GGSN refused the UE, with cause {int.from_bytes(cause)}")
    return socket.inet_ntoa(address[len(_IPV4) :]), elements.get(_DATA_TEID, b"")


def _uplink_header(ue: str, teid: bytes) -> bytes:
    """The GTP-U, IP and UDP headers of a packet from the UE to the server."""
    size = PACKET_BYTES - 28 - 8
    ends = socket.inet_aton(ue) + socket.inet_aton(_SERVER)
    start = struct.pack("!BBHIBB", 0x45, 0, size, 0, 64, socket.IPPROTO_UDP)
    checksum = -int.from_bytes(start + ends) % 0xFFFF
    udp = struct.pack("!4H", _PORT, _PORT, size - 20, 0)
    return struct.pack("!BBH4s", 0x30, 255, size, teid) + start + checksum.to_bytes(2) + ends + udp


def _sized(kind: int, value: bytes) -> bytes:
    return struct.pack("!BH", kind, len(value)) + value
