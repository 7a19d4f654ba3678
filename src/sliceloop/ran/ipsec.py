"""IPsec between the gNB's host and the RIC's, as TRACTOR+ protects its E2 interface."""

import re
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Self

from pydantic import Field, IPvAnyAddress, model_validator

from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.files.output import check_output, replacing
from sliceloop.system.programs import require, run_program

NAME = "sliceloop-e2"

_KEY_BYTES = 32
_DISCARD_PORT = 9
_PROBE_S = 0.5

_CONNECTION = """\
# The {role} end of the tunnel. Install as /etc/swanctl/conf.d/{name}.conf, and keep it private.
connections {{
  {name} {{
    version = 2
    local_addrs = {local}
    remote_addrs = {remote}
    proposals = aes256gcm16-prfsha384-ecp384
    keyingtries = 0
    dpd_delay = 10s
    local {{
      auth = psk
      id = {role}.{name}
    }}
    remote {{
      auth = psk
      id = {other}.{name}
    }}
    children {{
      {name} {{
        mode = tunnel
        local_ts = {local}
        remote_ts = {remote}
        esp_proposals = aes256gcm16-ecp384
        start_action = {start}
        dpd_action = {revive}
      }}
    }}
  }}
{bypass}}}
secrets {{
  ike-{name} {{
    id-gnb = gnb.{name}
    id-ric = ric.{name}
    secret = 0x{key}
  }}
}}
"""

_SSH_BYPASS = """\
  # SSH stays outside the tunnel, so it works while only one host is set up.
  {name}-ssh {{
    remote_addrs = 127.0.0.1
    children {{
      to {{
        local_ts = {local}[tcp]
        remote_ts = {remote}[tcp/{ssh}]
        mode = pass
        start_action = trap
      }}
      from {{
        local_ts = {local}[tcp/{ssh}]
        remote_ts = {remote}[tcp]
        mode = pass
        start_action = trap
      }}
    }}
  }}
"""

_FIREWALL = """\
# Only IPsec and SSH pass between the two hosts, whether or not strongSwan is running.
# The first two lines let this file be loaded again.
table inet {name}
delete table inet {name}
table inet {name} {{
  # These run before and after NAT, so they cover a RIC or a gNB in a container too.
  chain incoming {{
    type filter hook prerouting priority mangle
    {ip} saddr {remote} {ip} daddr {local} jump from_peer
  }}
  chain outgoing {{
    type filter hook postrouting priority srcnat + 100
    {ip} saddr {local} {ip} daddr {remote} jump to_peer
  }}
  chain from_peer {{
    {decrypted} accept
    {later_fragment} accept comment "only the first fragment has ports"
    goto unprotected
  }}
  chain to_peer {{
    {encrypted} accept
    goto unprotected
  }}
  chain unprotected {{
    meta l4proto esp accept
    udp dport {{ 500, 4500 }} accept
    icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept
    tcp dport {ssh} accept
    tcp sport {ssh} tcp flags & (syn | ack) != syn accept
    counter drop
  }}
{bypass}}}
"""

_SSH_MARK = """\
  # This mark keeps SSH off the route into the tunnel, which may be dead.
  chain ssh {{
    type route hook output priority mangle
    {ip} daddr {remote} tcp dport {ssh} meta mark set 0x42
    {ip} daddr {remote} tcp sport {ssh} meta mark set 0x42
  }}
"""

_SERVICE = """\
[Unit]
Description=Drop E2 traffic that IPsec does not protect
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target
After=local-fs.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/nft -f /etc/{name}.nft

[Install]
WantedBy=multi-user.target
"""

_AFTER_FLUSH = """\
# nftables.service flushes every table, so this one is loaded again each time.
[Service]
ExecStartPost=/usr/sbin/nft -f /etc/{name}.nft
ExecReload=/usr/sbin/nft -f /etc/{name}.nft
ExecStopPost=/usr/sbin/nft -f /etc/{name}.nft
"""

_USERSPACE = """\
# ESP in user space. Install as /etc/strongswan.d/{name}.conf, and restart strongSwan.
charon {{
  plugins {{
    kernel-libipsec {{
      load = 2
      allow_peer_ts = yes
    }}
    # The daemon's own packets must not follow the route into the tunnel.
    kernel-netlink {{
      fwmark = !0x42
    }}
    socket-default {{
      fwmark = 0x42
    }}
  }}
}}
"""


class Tunnel(Config):
    """IKEv2 with a shared key and AES-256-GCM, for every protocol between two hosts.

    A firewall table drops whatever else the two would exchange, but for SSH.

    Attributes:
        userspace: For kernels and containers without ESP. It applies to all of a daemon's tunnels.
    """

    gnb: IPvAnyAddress
    ric: IPvAnyAddress
    userspace: bool = False
    ssh_port: int = Field(default=22, ge=1, le=65535)

    @model_validator(mode="after")
    def _check_hosts(self) -> Self:
        if self.gnb == self.ric or self.gnb.version != self.ric.version:
            raise ValueError("the gNB and the RIC need two addresses of one IP version")
        for host in (self.gnb, self.ric):
            if host.is_unspecified or host.is_multicast or "%" in str(host):
                raise ValueError(f"{host} cannot end a tunnel; give the host's own address")
        return self

    def write(self, out: Path, force: bool = False) -> list[Path]:
        """Write each host's files, with a fresh key, under ``out/gnb`` and ``out/ric``."""
        key = secrets.token_hex(_KEY_BYTES)
        texts = {
            out / role / name: text
            for role, other in (("gnb", "ric"), ("ric", "gnb"))
            for name, text in self._files(role, other, key).items()
        }
        for path in texts:
            check_output(path, (), force)
        for path, text in texts.items():
            with replacing(path, mode=0o600 if key in text else None) as draft:
                draft.write_text(text, encoding="utf-8")
        return list(texts)

    def _files(self, role: str, other: str, key: str) -> dict[str, str]:
        """One host's files, by their paths under /etc."""
        v6 = self.gnb.version == 6
        fields = {"name": NAME, "role": role, "other": other, "key": key, "ssh": self.ssh_port}
        fields |= {"local": getattr(self, role), "remote": getattr(self, other)}
        fields["ip"] = "ip6" if v6 else "ip"
        fields["later_fragment"] = "frag frag-off != 0" if v6 else "ip frag-off & 0x1fff != 0"
        files = {f"systemd/system/{NAME}.service": _SERVICE.format(name=NAME)}
        files[f"systemd/system/nftables.service.d/{NAME}.conf"] = _AFTER_FLUSH.format(name=NAME)
        if self.userspace:  # It has no traps, so one end must dial.
            start, revive = ("start", "restart") if role == "gnb" else ("none", "clear")
            fields |= {"decrypted": 'iifname "ipsec*"', "encrypted": 'oifname "ipsec*"'}
            policies, marks = "", _SSH_MARK.format(**fields)
            files[f"strongswan.d/{NAME}.conf"] = _USERSPACE.format(name=NAME)
        else:
            start = revive = "trap"
            fields |= {"decrypted": "meta ipsec exists", "encrypted": "rt ipsec exists"}
            policies, marks = _SSH_BYPASS.format(**fields), ""
        connection = _CONNECTION.format(start=start, revive=revive, bypass=policies, **fields)
        firewall = _FIREWALL.format(bypass=marks, **fields)
        return files | {f"{NAME}.nft": firewall, f"swanctl/conf.d/{NAME}.conf": connection}


@dataclass(frozen=True)
class TunnelCheck:
    """The tunnel protects the link if there are no ``problems``.

    Attributes:
        packets_in: Decrypted while the check ran; ``packets_out`` were encrypted.
    """

    problems: list[str]
    packets_in: int = 0
    packets_out: int = 0


def check_tunnel(peer: str, seconds: float = 10.0, uri: str | None = None) -> TunnelCheck:
    """Ask this host's strongSwan whether all traffic with ``peer`` is encrypted, and flowing.

    The firewall must also be ready to drop that traffic when the tunnel goes down.

    Twice a second, until both counters move, an empty datagram goes to the peer's discard port.
    That raises a tunnel which waits for traffic, and draws an answer on an idle link.

    Args:
        uri: strongSwan's control socket, if not the usual one.
    """
    try:
        address = ip_address(peer)
    except ValueError:
        raise UserError(f"{peer!r} is no IP address; give the other host's") from None
    require("swanctl", "strongswan-swanctl")
    require("nft", "nftables")
    command = ["swanctl", "--list-sas", "--raw", "--ike", NAME, *(["--uri", uri] if uri else [])]
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    end, first = time.monotonic() + seconds, read_status(run_program(*command), peer)
    while True:
        source = None
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((peer, _DISCARD_PORT))
            source = probe.getsockname()[0]
            probe.send(b"")
        time.sleep(_PROBE_S)
        now = read_status(run_program(*command), peer, source)
        moved = (
            max(0, now.packets_in - first.packets_in),
            max(0, now.packets_out - first.packets_out),
        )
        silent = [way for way, count in zip(("in", "out"), moved, strict=True) if not count]
        problems = now.problems or [f"no packet went {way} through the tunnel" for way in silent]
        if not problems or time.monotonic() >= end:
            return TunnelCheck(problems + _firewall_problems(str(address)), *moved)


def _firewall_problems(peer: str) -> list[str]:
    if f"daddr {peer} jump to_peer" in run_program("nft", "list", "ruleset", "inet"):
        return []
    return [f"nothing blocks the link while the tunnel is down; run systemctl restart {NAME}"]


def read_status(listing: str, peer: str, source: str | None = None) -> TunnelCheck:
    """Judge the output of ``swanctl --list-sas --raw``. Packets are totals."""
    children = [
        dict(re.findall(r"([\w-]+)=(\[.*?\]+(?= [\w-]+=|$)|\S+)", child))
        for ike in listing.splitlines()
        if " version=2 state=ESTABLISHED " in ike
        for child in re.findall(r"\{(name=[^{}]*state=INSTALLED[^{}]*)\}", ike)
    ]
    if not children:
        return TunnelCheck([f"{NAME} is not up; on both hosts, run swanctl --load-all"])
    problems = []
    for child in children:
        cipher = f"{child.get('protocol')} {child.get('encr-alg')}-{child.get('encr-keysize')}"
        if cipher != "ESP AES_GCM_16-256":
            problems.append(f"the tunnel uses {cipher}, not AES-256-GCM")
        for key, host in (("remote-ts", peer), ("local-ts", source)):
            if host and not _covers(child[key], host):
                problems.append(f"the tunnel covers {child[key]}, not all traffic of {host}")
    totals = (sum(int(child[f"packets-{way}"]) for child in children) for way in ("in", "out"))
    return TunnelCheck(problems, *totals)


def _covers(selectors: str, host: str) -> bool:
    """A selector that ends in ``[tcp]`` or the like would leave SCTP out."""
    whole = [text for text in selectors[1:-1].split() if re.fullmatch(r"[\da-f.:]+/\d+", text)]
    return any(ip_address(host) in ip_network(text) for text in whole)
