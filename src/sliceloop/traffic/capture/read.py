"""Reads a capture a block at a time, keeping 23 bytes of each packet."""

from collections import Counter, defaultdict
from ipaddress import ip_address
from itertools import chain
from pathlib import Path

import numpy as np

from sliceloop.core.arrays import Array, Bools, Ints
from sliceloop.core.errors import UserError
from sliceloop.files.blocks import Blocks
from sliceloop.traffic.capture import pcap, pcapng
from sliceloop.traffic.capture.frames import NO_APP, Bytes, Container, Frames
from sliceloop.traffic.capture.headers import STACKS_OWN, dissect
from sliceloop.traffic.packets import Packets
from sliceloop.traffic.trace import MAX_PACKETS

MAX_ADDRESSES = 1_000_000


def is_capture(path: Path) -> bool:
    """Whether a file's content is pcap or pcapng, whatever its name."""
    magic = next(iter(Blocks(path, 4096)), b"")[:4]
    return magic in pcap.MAGICS or magic == pcapng.MAGIC


def read_capture(path: Path) -> Packets:
    """Every IP packet in a capture. A cut or damaged file gives those before the fault."""
    source = Blocks(path)
    blocks = iter(source)
    first = next(blocks)
    container: Container = pcapng.Pcapng() if first.startswith(pcapng.MAGIC) else pcap.Pcap()
    collector = _Collector(path, container.skipped)
    for data in chain([first], blocks):
        for frames in container.feed(data):
            collector.add(frames)
        if container.damaged:
            container.skipped["damaged record, with everything after it"] += 1
            break
    else:
        if container.rest or source.cut:
            container.skipped["cut last record"] += 1
    return collector.finish(container)


class _Collector:
    def __init__(self, path: Path, skipped: Counter[str]) -> None:
        self.path, self.skipped = path, skipped
        self.columns: dict[str, list[Array]] = defaultdict(list)
        self.addresses: dict[bytes, int] = {}
        self.uids: dict[int, int] = {}
        self.origin = 0
        self.count = 0

    def add(self, frames: Frames) -> None:
        headers, hints = dissect(frames, self.skipped)
        if not (rows := headers.valid).any():
            return
        if not self.count:  # Unix time in a float would lose the nanoseconds
            self.origin = int(frames.seconds[rows][0])
        self.count += int(rows.sum())
        v6 = headers.v6[rows]
        uids, apps = np.unique(frames.uids[rows], return_inverse=True)
        app_ids = np.array([self.uids.setdefault(uid, len(self.uids)) for uid in uids.tolist()])
        columns: dict[str, Array] = {
            "times": (frames.seconds[rows] - self.origin) + frames.fractions[rows],
            "sizes": headers.sizes[rows].astype(np.int32),
            "sources": self._number(frames.block, headers.sources[rows], v6),
            "destinations": self._number(frames.block, headers.destinations[rows], v6),
            "hints": hints[rows],
            "apps": app_ids[apps].astype(np.uint16),
        }
        for name, values in columns.items():
            self.columns[name].append(values)
        if self.count > MAX_PACKETS or len(self.addresses) > MAX_ADDRESSES:
            raise UserError(
                f"{self.path}: over {MAX_PACKETS:,} packets or {MAX_ADDRESSES:,} addresses; "
                "cut it with editcap -c, or keep one UE with tcpdump -r FILE -w OUT host ADDRESS"
            )

    def _number(self, block: Bytes, at: Ints, v6: Bools) -> Array:
        """The index in ``addresses`` of the address at each offset."""
        numbers = np.empty(len(at), np.int32)
        for rows, kind in ((~v6, "u4"), (v6, "V16")):
            found, inverse = np.unique(block.raw(kind, at[rows]), return_inverse=True)
            known = [self.addresses.setdefault(a.tobytes(), len(self.addresses)) for a in found]
            numbers[rows] = np.array(known, np.int32)[inverse]
        return numbers

    def finish(self, container: Container) -> Packets:
        skipped = +self.skipped
        if not self.count:
            if own := next((cause for cause in skipped if cause.startswith(STACKS_OWN)), None):
                raise UserError(
                    f"{self.path}: holds {own}, not a UE's IP packets; record N3 instead, with "
                    "pcap.n3_enable (gtpu_enable up to srsRAN 24.04) or tcpdump on UDP port 2152"
                )
            causes = ", ".join(f"{cause}: {count}" for cause, count in skipped.items())
            other_link = any("link type" in cause for cause in skipped)
            found = "has a link type that is not read" if other_link else "holds no IP packet"
            raise UserError(
                f"{self.path}: {found} ({causes or 'no records'}); capture N3, or on an "
                "Ethernet, raw IP or cooked interface with a snap length of at least 128"
            )
        columns = {name: np.concatenate(self.columns.pop(name)) for name in list(self.columns)}
        apps = columns.pop("apps")
        return Packets(
            self.path,
            container.name,
            addresses=[str(ip_address(address)) for address in self.addresses],
            apps=None if set(self.uids) == {NO_APP} else apps,
            app_names=[_names(uid, container.apps.get(uid, ())) for uid in self.uids],
            size_basis="IP bytes",
            skipped=skipped,
            **columns,
        )


def _names(uid: int, names: tuple[str, ...]) -> tuple[str, ...]:
    return ("unknown",) if uid in (NO_APP, -1) else (*filter(None, names), str(uid))
