"""Traces from captures and CSV files."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.core.arrays import Bools
from sliceloop.core.errors import UserError
from sliceloop.core.slices import UNKNOWN, Label, class_name
from sliceloop.files.labels import label_of, stem
from sliceloop.traffic.apps import classes_of, of_apps
from sliceloop.traffic.capture.read import is_capture, read_capture
from sliceloop.traffic.packets import Packets
from sliceloop.traffic.trace import Trace
from sliceloop.traffic.ue import FoundUe, find_ue

_log = logging.getLogger(__name__)

_YEAR_S = 365 * 86_400


def read_trace(
    path: Path | str, ue: str | None = None, *, apps: Sequence[str] = (), link_header: int = 0
) -> Trace:
    """One UE's packets from a capture or CSV file, in time order and timed from the first.

    Args:
        ue: The UE's addresses or prefixes, joined by commas. By default it is found.
        apps: Keep only these apps, by name, package, user id or ``*`` glob.
        link_header: Bytes to take off each ``Length`` of a Wireshark export.
    """
    return open_recording(path, ue, apps=apps, link_header=link_header).trace()


def open_recording(
    path: Path | str, ue: str | None = None, *, apps: Sequence[str] = (), link_header: int = 0
) -> "TraceFile":
    """As ``read_trace``, but keeping what the file says beyond the trace."""
    path = Path(path)
    if is_capture(path):
        packets = read_capture(path)
    else:
        from sliceloop.traffic.exports import read_export

        packets = read_export(path, link_header)
    of_wanted_apps = of_apps(packets, apps) if apps else True
    found = find_ue(packets, ue)
    if not (rows := found.packets & of_wanted_apps).any():
        raise UserError(f"{path}: the UE has no packet of {', '.join(apps)}; check --ue and --app")
    skipped = packets.skipped.copy()
    skipped["not the UE's"] = len(packets) - int(found.packets.sum())
    if causes := ", ".join(f"{cause} ({count})" for cause, count in (+skipped).items()):
        _log.warning("%s: left out: %s", path, causes)
    if (span := np.ptp(packets.times[rows])) > _YEAR_S:
        _log.warning("%s: spans %.0f years, as if its clock was set midway", path, span / _YEAR_S)
    return TraceFile(packets, found, rows, filtered=bool(ue or apps))


@dataclass(frozen=True)
class TraceFile:
    """A file's packets with the UE found.

    Attributes:
        rows: The packets that make the trace.
        filtered: Whether the caller named a UE or apps.
    """

    packets: Packets
    ue: FoundUe
    rows: Bools
    filtered: bool

    def trace(self) -> Trace:
        packets, rows = self.packets, self.rows
        times, sizes, uplink = packets.times[rows], packets.sizes[rows], self.ue.uplink[rows]
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            times, sizes, uplink = times[order], sizes[order], uplink[order]
        times -= times[0]
        times.round(9, out=times)
        path = packets.path
        return Trace(times, sizes.astype(np.int64), uplink, stem(path), label_of(path))

    def by_class(self, app_map: Mapping[str, Label]) -> list[Trace]:
        """One trace for each class that ``app_map`` gives to some of the apps."""
        classes = sorted(set(app_map.values()), key=str)
        labels = classes_of(self.packets, {app: classes.index(one) for app, one in app_map.items()})
        if unmapped := int((self.rows & (labels == UNKNOWN)).sum()):
            _log.warning("%s: left out %d packets of unmapped apps", self.packets.path, unmapped)
        return [
            replace(replace(self, rows=self.rows & (labels == label)).trace(), label=classes[label])
            for label in np.unique(labels[self.rows]).tolist()
            if label != UNKNOWN
        ]

    def describe(self) -> dict[str, Any]:
        """What ``trace info`` prints.

        ``packets`` counts the file's IP packets, or those that pass the filter if there is one.
        Bytes and duration are always the UE's.
        """
        packets, trace = self.packets, self.trace()
        uplink_bytes = int(trace.sizes.sum(where=trace.uplink))
        downlink_bytes = int(trace.sizes.sum()) - uplink_bytes
        mbps_per_byte = 8e-6 / trace.duration if trace.duration else np.nan
        return {
            "file": str(packets.path),
            "format": packets.format,
            "class": None if trace.label is None else class_name(trace.label),
            "ue": self.ue.addresses,
            "ue_found_by": self.ue.reason,
            "packets": len(trace) if self.filtered else len(packets),
            "uplink_packets": int(trace.uplink.sum()),
            "downlink_packets": int((~trace.uplink).sum()),
            "other_packets": len(packets) - len(trace),
            "uplink_bytes": uplink_bytes,
            "downlink_bytes": downlink_bytes,
            "size_basis": packets.size_basis,
            "duration_s": trace.duration,
            "longest_silence_s": float(np.diff(trace.times).max(initial=0)),
            "mean_uplink_mbps": uplink_bytes * mbps_per_byte,
            "mean_downlink_mbps": downlink_bytes * mbps_per_byte,
            "apps": self._apps(),
            "skipped": dict(packets.skipped),
        }

    def _apps(self) -> list[dict[str, Any]]:
        if self.packets.apps is None:
            return []
        apps = self.packets.apps[self.rows]
        counts, sizes = np.bincount(apps), np.bincount(apps, self.packets.sizes[self.rows])
        return [
            {
                "name": self.packets.app_names[i][0],
                "packets": int(counts[i]),
                "bytes": int(sizes[i]),
            }
            for i in np.argsort(-sizes, kind="stable")
            if counts[i]
        ]
