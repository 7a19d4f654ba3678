"""Finds the user's IP packet in each frame: under the link layer, and inside any GTP-U tunnel."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sliceloop.core.arrays import Array, Bools, Ints
from sliceloop.traffic.capture.frames import Bytes, Frames
from sliceloop.traffic.packets import SENT_BY_UE, SENT_TO_UE, TUNNELLED, port_hints

_IPV4, _IPV6, _PPPOE, _MPLS = 0x0800, 0x86DD, 0x8864, 0x8847
_VLANS = (0x8100, 0x88A8, 0x9100)
_PPP_IP = (0x0021, 0x0057)
_TCP, _UDP = 6, 17
_IPV6_OPTIONS, _IPV6_FRAGMENT = (0, 43, 60), 44
_GTP_PORT, _G_PDU, _PDU_SESSION = 2152, 0xFF, 0x85
_MOST_NESTED = 8
_ETHERNET = 1
#: srsRAN writes N3 as bare GTP-U, and OCUDU under Wireshark's tags that name a protocol.
_BARE_GTP, _EXPORTED = 156, 252
_PROTOCOL_NAME = 12
#: What the stacks' other captures hold. srsRAN uses link types that are for private use.
_NOT_USER_PLANE: dict[int | str, str] = {
    **dict.fromkeys((147, 149, 157, "udp", "mac-"), "MAC or RLC PDUs"),
    **dict.fromkeys((148, 151), "NAS signalling"),
    150: "S1AP signalling",
    **{
        key: f"{name.upper()} signalling"
        for link, name in enumerate(("ngap", "e1ap", "f1ap", "e2ap"), 152)
        for key in (link, name)
    },
    "xnap": "XnAP signalling",
}
#: Starts the cause under which such frames are skipped.
STACKS_OWN = "a base station's "

#: By link type: the header's length, and where in it the EtherType is, if it has one.
_LINKS: dict[int, tuple[int, int | None]] = {
    0: (4, None),  # BSD loopback
    _ETHERNET: (14, 12),
    12: (0, None),  # raw IP, as are 14, 101, 228 and 229
    14: (0, None),
    101: (0, None),
    108: (4, None),  # OpenBSD loopback
    113: (16, 14),  # Linux cooked
    228: (0, None),
    229: (0, None),
    276: (20, 0),  # Linux cooked, version 2
}


@dataclass
class IpHeaders:
    """The IP header found in each frame.

    Attributes:
        valid: Whether there is one, captured as far as its addresses.
        at: Where it starts.
        payloads: Where the transport header starts.
        protocols: The transport protocol, or -1 in a fragment that has no transport header.
    """

    valid: Bools
    at: Ints
    v6: Bools
    sizes: Ints
    payloads: Ints
    protocols: Ints

    @property
    def sources(self) -> Ints:
        """Where the source address is."""
        return self.at + np.where(self.v6, 8, 12)

    @property
    def destinations(self) -> Ints:
        return self.at + np.where(self.v6, 24, 16)


def dissect(frames: Frames, skipped: Counter[str]) -> tuple[IpHeaders, Array]:
    """Each frame's innermost IP header and its hints. Frames without one go into ``skipped``."""
    block = frames.block
    at, is_ip, is_gtp = _under_link(frames, skipped)
    headers = _ip_headers(block, at, frames.ends, frames.starts + frames.lengths)
    headers.valid &= is_ip
    hints = frames.hints.copy()
    source, destination = _ports(block, headers, frames.ends)
    tunnel = (headers.protocols == _UDP) & ((source == _GTP_PORT) | (destination == _GTP_PORT))
    if len(rows := np.flatnonzero(tunnel & headers.valid)):
        _open_tunnels(frames, headers, hints, rows, headers.payloads[rows] + 8)
    if len(bare := np.flatnonzero(is_gtp)):
        _open_tunnels(frames, headers, hints, bare, at[bare])
    if len(rows) or len(bare):
        source, destination = _ports(block, headers, frames.ends)
    lost = (is_ip | is_gtp) & ~headers.valid
    cut = lost & (frames.ends - frames.starts < frames.lengths)
    skipped["cut before the IP addresses by the snap length"] += int(cut.sum())
    skipped["not IP"] += int((lost & ~cut).sum())
    return headers, hints | port_hints(source, destination)


def _under_link(frames: Frames, skipped: Counter[str]) -> tuple[Ints, Bools, Bools]:
    """Where each frame's payload starts, whether that may be IP, and whether it is bare GTP-U."""
    block, at = frames.block, frames.starts.copy()
    types, readable = np.full(len(at), _IPV4), np.ones(len(at), bool)
    is_gtp = frames.links == _BARE_GTP
    for link in np.unique(frames.links).tolist():
        rows = frames.links == link
        if link not in _LINKS:
            readable[rows] = False
            if link == _EXPORTED:
                at[rows], is_gtp[rows] = _under_tags(block, at[rows], skipped)
            elif link != _BARE_GTP:
                skipped[_cause(link, f"unsupported link type {link}")] += int(rows.sum())
            continue
        length, type_at = _LINKS[link]
        if type_at is not None:
            types[rows] = block.raw(">u2", at[rows] + type_at)
        at[rows] += length
    for _ in range(_MOST_NESTED):
        tagged, labelled = np.isin(types, _VLANS), types == _MPLS
        if not (tagged | labelled).any():
            break
        types[tagged] = block.raw(">u2", at[tagged] + 2)
        types[labelled] = np.where(block.raw("u1", at[labelled] + 2) & 1, _IPV4, _MPLS)
        at[tagged | labelled] += 4
    pppoe = types == _PPPOE
    types[pppoe] = np.where(np.isin(block.raw(">u2", at[pppoe] + 6), _PPP_IP), _IPV4, 0)
    at[pppoe] += 8
    is_ip = (types == _IPV4) | (types == _IPV6)

    # PCAPdroid leaves the Ethernet header off a packet that would outgrow the snap length.
    odd = np.flatnonzero(~is_ip & (frames.links == _ETHERNET))
    bare = _ip_headers(block, frames.starts[odd], frames.ends[odd], frames.starts[odd])
    odd = odd[bare.valid & (bare.sizes == frames.lengths[odd])]
    at[odd], is_ip[odd] = frames.starts[odd], True
    skipped["not IP"] += int((readable & ~is_ip).sum())
    return at, is_ip & readable, is_gtp


def _under_tags(block: Bytes, at: Ints, skipped: Counter[str]) -> tuple[Ints, Bools]:
    """Where each exported PDU starts, and whether it is GTP-U."""
    names, more = np.zeros(len(at), "S4"), np.ones(len(at), bool)
    for _ in range(2 * _MOST_NESTED):
        tags = block.raw(">u2", at)
        names = np.where(more & (tags == _PROTOCOL_NAME), block.raw("S4", at + 4), names)
        at = np.where(more, at + 4 + block.ints(">u2", at + 2), at)
        if not (more := more & (tags != 0)).any():
            break
    for name, count in zip(*np.unique(names[names != b"gtp"], return_counts=True), strict=True):
        skipped[_cause(name.decode("latin-1"), f"unsupported link type {_EXPORTED}")] += int(count)
    return at, names == b"gtp"


def _cause(kind: int | str, otherwise: str) -> str:
    return STACKS_OWN + _NOT_USER_PLANE[kind] if kind in _NOT_USER_PLANE else otherwise


def _ip_headers(block: Bytes, at: Ints, ends: Ints, wire_ends: Ints) -> IpHeaders:
    first = block.ints("u1", at)
    v6 = first >> 4 == 6
    lengths = np.where(v6, 40, (first & 15) * 4)
    stated = block.ints(">u2", at + np.where(v6, 4, 2))
    # Segmentation offload and jumbograms leave the length field zero.
    sizes = np.where(stated == 0, wire_ends - at, stated + 40 * v6)
    protocols = block.ints("u1", at + np.where(v6, 6, 9))
    sizes[v6 & (stated == 0) & (protocols == 59)] = 40  # really empty: "no next header"
    valid = (v6 | (first >> 4 == 4)) & (lengths >= 20) & (sizes >= lengths) & (sizes < 1 << 24)
    valid &= at + np.where(v6, 40, 20) <= ends
    protocols[~v6 & (block.raw(">u2", at + 6) & 0x1FFF != 0)] = -1
    payloads = at + lengths
    for _ in range(_MOST_NESTED):
        rows = np.flatnonzero(v6 & np.isin(protocols, (*_IPV6_OPTIONS, _IPV6_FRAGMENT)))
        if not len(rows):
            break
        extension, fragment = payloads[rows], protocols[rows] == _IPV6_FRAGMENT
        later = fragment & (block.raw(">u2", extension + 2) >> 3 != 0)
        protocols[rows] = np.where(later, -1, block.ints("u1", extension))
        payloads[rows] += 8 + np.where(fragment, 0, 8 * block.ints("u1", extension + 1))
    return IpHeaders(valid, at, v6, sizes, payloads, protocols)


def _ports(block: Bytes, headers: IpHeaders, ends: Ints) -> tuple[Ints, Ints]:
    """Source and destination ports, zero where there are none."""
    has = ((headers.protocols == _TCP) | (headers.protocols == _UDP)) & (
        headers.payloads + 4 <= ends
    )
    both = block.ints(">u4", headers.payloads) * has
    return both >> 16, both & 0xFFFF


def _open_tunnels(frames: Frames, headers: IpHeaders, hints: Array, rows: Ints, gtp: Ints) -> None:
    """Replace each G-PDU's header with that of the packet it carries (3GPP TS 29.281)."""
    block = frames.block
    flags = block.ints("u1", gtp)
    carries = ((flags >> 4 == 3) & (block.raw("u1", gtp + 1) == _G_PDU)) | (
        gtp + 2 > frames.ends[rows]
    )
    rows, gtp, flags = rows[carries], gtp[carries], flags[carries]
    at = gtp + np.where(flags & 7, 12, 8)
    following = np.where(flags & 4, block.ints("u1", gtp + 11), 0)
    directions = np.zeros(len(rows), np.uint8)
    for _ in range(_MOST_NESTED):
        if not len(more := np.flatnonzero(following)):
            break
        session = more[following[more] == _PDU_SESSION]
        uplink = block.raw("u1", at[session] + 1) >> 4 == 1  # the PDU type of TS 38.415
        directions[session] = np.where(uplink, SENT_BY_UE, SENT_TO_UE)
        at[more] += 4 * block.ints("u1", at[more])
        following[more] = block.raw("u1", at[more] - 1)
    inner = _ip_headers(block, at, frames.ends[rows], (frames.starts + frames.lengths)[rows])

    # A host that ends the tunnel is in the network, so the other end is the UE.
    unknown = (directions == 0) & headers.valid[rows] & ~inner.v6 & ~headers.v6[rows]
    for hint, outside, inside in (
        (SENT_BY_UE, headers.destinations[rows], inner.destinations),
        (SENT_TO_UE, headers.sources[rows], inner.sources),
    ):
        directions[unknown & (block.raw("u4", outside) == block.raw("u4", inside))] = hint
    hints[rows] = directions | TUNNELLED
    for name, values in vars(inner).items():
        getattr(headers, name)[rows] = values
