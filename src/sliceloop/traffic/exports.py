"""Packet lists in CSV: our own traces, TRACTOR's, and exports from Wireshark or tshark."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Array, Floats
from sliceloop.core.errors import UserError
from sliceloop.files.kinds import kind_of
from sliceloop.files.tables import Column, CsvTable, NoHeaderError, read_table
from sliceloop.files.values import SECONDS
from sliceloop.traffic.packets import (
    SENT_BY_UE,
    SENT_TO_UE,
    TRACTOR_NETWORK,
    TRACTOR_OVERHEAD,
    TRACTOR_UE,
    Packets,
    port_hints,
)

_log = logging.getLogger(__name__)

_TIMES = ("time_s", "timestamp", "frame.time_epoch", "frame.time_relative", "frame.time")
_TITLED_TIMES = ("epoch time", "relative time", "absolute time", "utc time", "arrival time")
_COLUMNS = (
    Column(
        "time", (*_TIMES, *_TITLED_TIMES, "date and time", "_ws.col.Time"), "time", units=SECONDS
    ),
    Column("source", ("src", "ip.src", "source address", "src ip", "_ws.col.Source"), "text"),
    Column(
        "destination",
        ("dst", "dest", "ip.dst", "destination address", "dst ip", "_ws.col.Destination"),
        "text",
    ),
    Column("length", ("frame.len", "len", "size", "bytes", "packet length", "frame length")),
    Column("ip_bytes", ("ip.len", "total length", "ip length")),
    Column("direction", (), "text"),
    Column("delta", ("delta time", "frame.time_delta_displayed", "frame.time_delta")),
    Column("number", ("no", "frame.number")),
    Column("source6", ("ipv6.src",), "text"),
    Column("destination6", ("ipv6.dst",), "text"),
    Column("protocol", ("_ws.col.Protocol",), "text"),
    Column("info", ("_ws.col.Info",), "text"),
    Column("app", ("app name",), "text"),
    Column("connection", ("firstseen",), "text"),
)
_DIRECTIONS = dict.fromkeys(("uplink", "up", "ul", "out", "outbound"), 0)
_DIRECTIONS |= dict.fromkeys(("downlink", "down", "dl", "in", "inbound"), 1)
_LINK_PROTOCOLS = ("ARP", "RARP", "STP", "LLDP", "CDP", "EAPOL", "LLC", "LOOP", "802.11")
_LINK_ADDRESS = r"(?i)^(([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|.*_([0-9a-f]{2}:)*[0-9a-f]{2}|broadcast)$"
_PORTS = r"(?:^|\] )(\d+)\s*(?:→|>|\\\S+)\s*(\d+)"
_LARGEST = 1 << 24


def read_export(path: Path, link_header: int = 0) -> Packets:
    """The IP packets in a CSV file.

    Args:
        link_header: Bytes to take off each ``Length`` of a Wireshark export: 14 for Ethernet.
    """
    table = _read(path)
    times = _seconds(table)
    frame = table.frame.with_columns(time=times, line=table.lines)
    if "number" in table and not frame["number"].has_nulls() and frame["number"].is_unique().all():
        frame = frame.sort("number")  # undoes a sort by some other column
    skipped = table.skipped.copy()
    frame = _keep(frame, pl.col("time").is_finite(), "no time", skipped)
    if "source" in table:
        frame = _keep(_plain_addresses(frame), _is_ip(frame), "not IP", skipped)
    else:
        frame = _ends_from_directions(path, frame)
    ends = pl.concat([frame["source"], frame["destination"]])
    addresses, numbers = _number(ends)
    tractor = 2 * (ends == TRACTOR_UE).sum() > len(frame) and TRACTOR_NETWORK in addresses
    sizes, basis = _sizes(path, frame, TRACTOR_OVERHEAD if tractor else link_header)
    if basis == "whole frames" and "not IP" in skipped:
        _log.warning(
            "%s: has link-level rows, so Length includes a link header; pass --link-header 14 "
            "for Ethernet, or export the column ip.len",
            path,
        )
    times = frame["time"].to_numpy()
    if "source" in table and "time" in table and not tractor and _are_deltas(path, frame):
        times = np.cumsum(times)
    if len(times) > 3 and times.min() == times.max() > 0:
        raise UserError(f"{path}: every time is the same, as if rounded; export the file again")
    kind = "TRACTOR CSV" if tractor else "Wireshark CSV" if "source" in table else "trace CSV"
    sources, destinations = np.split(numbers, 2)
    if tractor:  # a few rows have one address at both ends, and its replayer goes by the source
        phone, network = addresses.index(TRACTOR_UE), addresses.index(TRACTOR_NETWORK)
        destinations = np.where(sources == phone, network, phone).astype(np.int32)
    packets = Packets(path, kind, times, sizes, sources, destinations, _hints(frame), addresses)
    if "app" in table and frame["app"].null_count() < len(frame):
        names, apps = _number(frame["app"].fill_null("unknown"))
        packets = replace(packets, apps=apps, app_names=[(name,) for name in names])
    return replace(packets, size_basis=basis, skipped=skipped)


def _read(path: Path) -> CsvTable:
    try:
        table = read_table(path, _COLUMNS)
    except NoHeaderError as error:
        _refuse_other_kind(path)
        raise UserError(
            f"{path}: {error.cause}; give a pcap, a pcapng, or a UTF-8 CSV file with the columns "
            "Time, Source, Destination and Length"
        ) from None
    if "connection" in table:
        raise UserError(
            f"{path}: PCAPdroid's CSV lists connections, not packets; export a PCAP file instead"
        )
    needs = {"Time": ["time", "delta"], "Length": ["length", "ip_bytes"]}
    if "source" in table or "direction" not in table:
        needs |= {"Source": ["source"], "Destination": ["destination"]}
    if missing := [title for title, names in needs.items() if not any(n in table for n in names)]:
        _refuse_other_kind(path)
        raise UserError(
            f"{path}: no column for {', '.join(missing)}; a trace needs Time, Source, "
            "Destination and Length, or give the capture itself"
        )
    if not len(table):
        raise UserError(f"{path}: holds no whole row; export at least one packet")
    return table


def _refuse_other_kind(path: Path) -> None:
    if kind := kind_of(path):
        raise UserError(f"{path}: {kind[0]}, and holds no packets; {kind[1]}") from None


def _keep(frame: pl.DataFrame, test: pl.Expr, cause: str, skipped: Counter[str]) -> pl.DataFrame:
    kept = frame.filter(test)
    if len(kept) < len(frame):
        skipped[cause] += len(frame) - len(kept)
    return kept


def _seconds(table: CsvTable) -> Floats:
    if "time" not in table:
        return np.cumsum(table.numbers("delta"))
    times = table.frame["time"]
    if times.dtype == pl.Datetime:
        nanoseconds = times.dt.epoch("ns")
        return np.asarray((nanoseconds - nanoseconds.min()).to_numpy() / 1e9)
    if len(unreadable := (~times.is_finite()).arg_true()):
        line = table.lines[unreadable[0]]
        raise UserError(f"{table.path}: line {line} has no readable time; correct or delete it")
    seconds = times.to_numpy()
    if np.nanmax(seconds, initial=0) > 1e11:
        raise UserError(f"{table.path}: times reach {np.nanmax(seconds):.3g}; give them in seconds")
    return seconds


def _are_deltas(path: Path, frame: pl.DataFrame) -> bool:
    """Whether Wireshark showed each packet's time since the one before."""
    times = frame["time"].to_numpy()
    if len(times) < 3 or times.min() < 0 or times.min() > 86_400:
        return False
    steps = np.diff(times)
    steady = len(times) > 3 and times[0] == 0 < times[1] and np.ptp(times[1:]) <= times[1] / 100
    back = steps[steps < 0]
    wanders = 20 * len(back) >= np.count_nonzero(steps) and -4 * back.sum() > np.ptp(times)
    if steady or (wanders and times[0] == 0):
        return True
    if wanders and "number" in frame:
        raise UserError(
            f"{path}: Time seems to count from packets that were not exported; in Wireshark "
            "choose View, Time Display Format, Seconds Since First Captured Packet"
        )
    return False


def _plain_addresses(frame: pl.DataFrame) -> pl.DataFrame:
    """One address per end. tshark puts IPv6 in other columns, and a tunnel's inner one last."""
    for end in ("source", "destination"):
        address = pl.coalesce(f"{end}6", end) if f"{end}6" in frame else pl.col(end)
        frame = frame.with_columns(address.alias(end))
        if frame[end].str.contains(",", literal=True).any():
            frame = frame.with_columns(pl.col(end).str.split(",").list.last())
    return frame


def _is_ip(frame: pl.DataFrame) -> pl.Expr:
    seen = pl.concat([frame["source"].unique(), frame["destination"].unique()]).drop_nulls()
    link_level = seen.filter(seen.str.contains(_LINK_ADDRESS)).to_list()
    test = ~pl.col("source").is_in(link_level) & ~pl.col("destination").is_in(link_level)
    if "protocol" in frame:
        test &= ~pl.col("protocol").is_in(_LINK_PROTOCOLS).fill_null(False)
    return test


def _ends_from_directions(path: Path, frame: pl.DataFrame) -> pl.DataFrame:
    downlink = frame["direction"].str.to_lowercase().replace_strict(_DIRECTIONS, default=None)
    if downlink.has_nulls():
        line = frame["line"][downlink.is_null().arg_true()[0]]
        raise UserError(f"{path}: line {line} has no direction; write uplink or downlink")
    ends = pl.Series(["ue", "network"])
    return frame.with_columns(
        source=ends.gather(downlink), destination=ends.gather(1 - downlink), uplink=downlink == 0
    )


def _number(values: pl.Series) -> tuple[list[str], Array]:
    names = values.unique().sort()
    return names.to_list(), values.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)


def _sizes(path: Path, frame: pl.DataFrame, overhead: int) -> tuple[Array, str]:
    if not len(frame):
        raise UserError(f"{path}: no row has a time and IP addresses; export IP packets")
    basis = "IP bytes"
    if "length" not in frame:
        sizes = frame["ip_bytes"]
    elif "ip_bytes" in frame and frame["ip_bytes"].is_finite().any():
        # ip.len is empty for IPv6, whose frames have the same link header.
        header = (frame["length"] - frame["ip_bytes"]).drop_nans().drop_nulls().mode().min()
        sizes = frame["ip_bytes"].fill_nan(None).fill_null(frame["length"] - header)
    else:
        sizes = frame["length"] - overhead
        basis = f"Length less {overhead}" if overhead else "whole frames"
    values = sizes.to_numpy()
    if not (sound := (values > 0) & (values < _LARGEST) & (np.floor(values) == values)).all():
        line = frame["line"][int(sound.argmin())]
        raise UserError(f"{path}: line {line} has no possible length; correct or delete it")
    return values.astype(np.int32), basis


def _hints(frame: pl.DataFrame) -> Array:
    if "uplink" in frame:
        return np.where(frame["uplink"].to_numpy(), SENT_BY_UE, SENT_TO_UE).astype(np.uint8)
    if "info" not in frame:
        return np.zeros(len(frame), np.uint8)
    ports = frame["info"].str.extract_groups(_PORTS).struct.unnest()
    return port_hints(*ports.cast(pl.Int64, strict=False).fill_null(0).to_numpy().T)
