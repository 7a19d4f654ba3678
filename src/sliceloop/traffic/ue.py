"""Which addresses in a capture are the UE's, and so which way each packet goes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import numpy as np

from sliceloop.core.arrays import Array, Bools, Ints
from sliceloop.core.errors import UserError
from sliceloop.traffic.packets import (
    FROM_SERVER,
    SENT_BY_UE,
    SENT_TO_UE,
    TO_SERVER,
    TRACTOR_NETWORK,
    TRACTOR_UE,
    TUNNELLED,
    Packets,
)

_PCAPDROID = ("10.215.173.1", "fd00:2:fd00:1:fd00:1:fd00:1")
_PRIVATE = [
    ip_network(block)
    for block in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
]
_CLIENT = "the one busy client"
_DOMINANT = 0.9
_BATCH = 1 << 20


@dataclass(frozen=True)
class FoundUe:
    """A UE and its packets.

    Attributes:
        reason: How it was recognised, in words.
        packets: Which of the file's packets are its own.
        uplink: Which of the file's packets it sent.
    """

    addresses: tuple[str, ...]
    reason: str
    packets: Bools
    uplink: Bools


def find_ue(packets: Packets, wanted: str | None = None) -> FoundUe:
    """The UE that ``wanted`` names, or else the one that the packets point to.

    Args:
        wanted: Addresses or prefixes, joined by commas.
    """
    hosts = _Hosts(packets)
    chosen, reason = (hosts.named(wanted), "given") if wanted else hosts.guess()
    sent, received = chosen[packets.sources], chosen[packets.destinations]
    # A host that talks to itself is its own UE on the client's side.
    inside = sent & received
    own = (sent ^ received) | (inside & _has(packets, TO_SERVER | FROM_SERVER))
    if (own & (tunnelled := _has(packets, TUNNELLED))).any():
        own &= tunnelled  # a capture on the core can see each packet again outside the tunnel
    if not own.any():
        raise UserError(
            f"{packets.path}: source and destination are both the UE, so no packet has a "
            "direction; capture on the link between the UE and the network"
        )
    uplink = sent & ~(inside & _has(packets, FROM_SERVER))
    addresses = tuple(packets.addresses[index] for index in np.flatnonzero(chosen).tolist())
    return FoundUe(addresses, reason, own, uplink)


def _has(packets: Packets, bits: int) -> Bools:
    return np.asarray(packets.hints & bits != 0)


def _parse(address: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(address)
    except ValueError:
        return None  # a name that Wireshark resolved


def _is_host(address: IPv4Address | IPv6Address | None) -> bool:
    if address is None:
        return True
    local = address.is_loopback or address.is_link_local or address.is_unspecified
    return not (local or address.is_multicast or str(address) == "255.255.255.255")


class _Hosts:
    """The file's addresses. Arrays here have one entry for each."""

    def __init__(self, packets: Packets) -> None:
        self.packets = packets
        self.parsed = [_parse(address) for address in packets.addresses]
        tunnelled = _has(packets, TUNNELLED)
        # On an N3 link the rest is signalling between the gNB and the core.
        self.tunnelled = tunnelled.mean() >= 0.1
        self.rows = tunnelled if self.tunnelled else np.ones_like(tunnelled)
        sent = self._count(packets.sources, self.rows)
        self.counts = sent + self._count(packets.destinations, self.rows)

    def _count(self, ends: Array, rows: Bools) -> Ints:
        counts = np.zeros(len(self.parsed), np.int64)
        for start in range(0, len(ends), _BATCH):  # bincount would widen every index at once
            part = slice(start, start + _BATCH)
            counts += np.bincount(ends[part][rows[part]], minlength=len(counts))
        return counts

    def _votes(self, as_source: int, as_destination: int) -> Ints:
        packets = self.packets
        sending = self._count(packets.sources, self.rows & _has(packets, as_source))
        return sending + self._count(
            packets.destinations, self.rows & _has(packets, as_destination)
        )

    def named(self, wanted: str) -> Bools:
        chosen = np.zeros(len(self.parsed), bool)
        for name in wanted.replace(",", " ").split():
            try:
                block = ip_network(name, strict=False)
                found = [address is not None and address in block for address in self.parsed]
            except ValueError:
                found = [name.lower() == address.lower() for address in self.packets.addresses]
            if not any(found):
                raise self._refusal(f"no packet is from or to {name}", self.counts > 0)
            chosen |= found
        return chosen

    def guess(self) -> tuple[Bools, str]:
        addresses = self.packets.addresses
        if (vpn := np.isin(addresses, _PCAPDROID)).any():
            return vpn, "PCAPdroid's address for the phone"
        if {TRACTOR_UE, TRACTOR_NETWORK} <= set(addresses):
            return np.isin(addresses, TRACTOR_UE), "TRACTOR's address for the phone"
        hosts = np.array([_is_host(address) for address in self.parsed]) & (self.counts > 0)
        hosts = hosts if hosts.any() else self.counts > 0
        v6 = np.array([isinstance(address, IPv6Address) for address in self.parsed])
        chosen, reasons = np.zeros_like(hosts), []
        # A phone has an address in each family, and each is found on its own.
        for family in (hosts & ~v6, hosts & v6):
            if not family.any():
                continue
            if found := self._within(family):
                chosen |= found[0]
                reasons.append(found[1])
            elif self.counts[family].sum() > (1 - _DOMINANT) * self.counts[hosts].sum():
                raise self._refusal("cannot tell which address is the UE", hosts)
        if self.tunnelled:  # every packet in a tunnel is some UE's
            ends = self.packets.sources, self.packets.destinations
            others = self.rows & ~chosen[ends[0]] & ~chosen[ends[1]]
            if (others & hosts[ends[0]] & hosts[ends[1]]).any():
                raise self._refusal("holds several UEs", hosts)
        return chosen, "; ".join(dict.fromkeys(reasons))

    def _within(self, family: Bools) -> tuple[Bools, str] | None:
        marked = family & (self._votes(SENT_BY_UE, SENT_TO_UE) > 0)
        if marked.any():
            if len(set(self._devices(marked))) > 1:
                raise self._refusal("holds several UEs", marked)
            return marked, "marked in the packets"
        # Every packet has two ends, so an address in all of them has half of the count.
        everything = self.counts[family].sum() / 2
        for candidates, reason in self._evidence(family, everything):
            if not candidates.any():
                continue
            devices = np.array(self._devices(candidates))
            busiest = devices == devices[self.counts[candidates].argmax()]
            count = self.counts[candidates][busiest].sum()
            if count >= _DOMINANT * self.counts[candidates].sum() and count >= everything / 2:
                candidates[candidates] = busiest
                return candidates, reason
            if self.counts[candidates].sum() >= everything / 2 and reason == _CLIENT:
                return None  # several clients: their shared server must not pass for the UE
        return None

    def _evidence(self, family: Bools, everything: float) -> Iterator[tuple[Bools, str]]:
        clients = self._votes(TO_SERVER, FROM_SERVER) > self._votes(FROM_SERVER, TO_SERVER)
        yield family & clients, _CLIENT
        private = np.array([_is_private(address) for address in self.parsed])
        yield family & private, "the one busy private address"
        if not (family & private).any() or private[self.counts.argmax()]:
            yield family & (self.counts >= _DOMINANT * everything), "in nearly every packet"

    def _devices(self, chosen: Bools) -> Sequence[str]:
        """A name for each chosen address's device, which may use many within one IPv6 /64."""
        indices = np.flatnonzero(chosen).tolist()
        return [
            address.packed[:8].hex()
            if isinstance(address := self.parsed[i], IPv6Address)
            else str(i)
            for i in indices
        ]

    def _refusal(self, cause: str, candidates: Bools) -> UserError:
        order = [i for i in np.argsort(-self.counts, kind="stable") if candidates[i]]
        listed = [f"{self.packets.addresses[i]} ({self.counts[i]} packets)" for i in order[:10]]
        more = f" and {len(order) - 10} more" if len(order) > 10 else ""
        return UserError(
            f"{self.packets.path}: {cause}; choose with --ue ADDRESS (in `trace import`, if this "
            f"command lacks it) among {', '.join(listed)}{more}"
        )


def _is_private(address: IPv4Address | IPv6Address | None) -> bool:
    return address is not None and any(address in block for block in _PRIVATE)
