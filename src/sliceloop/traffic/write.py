"""Traces as CSV files, which hold no payload and no real address."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from sliceloop.core.errors import UserError
from sliceloop.core.slices import class_from_prefix, class_name
from sliceloop.files.blocks import write_blocks
from sliceloop.files.labels import declare_class, suffix
from sliceloop.files.output import check_output
from sliceloop.traffic.packets import TRACTOR_NETWORK, TRACTOR_OVERHEAD, TRACTOR_UE
from sliceloop.traffic.stress import LARGEST, SMALLEST
from sliceloop.traffic.trace import Trace

#: ``tractor`` is the layout that TRACTOR's own replayer reads by position.
Layout = Literal["sliceloop", "tractor"]

MAX_CHUNKS = 10_000
_BATCH = 500_000


def file_name(trace: Trace, ending: str = "") -> str:
    """A name that starts with the trace's class, which is how a folder of traces shows it."""
    own = [trace.label] if isinstance(trace.label, str) else []
    named = class_from_prefix(trace.name, own) == trace.label
    prefix = "" if named or trace.label is None else f"{class_name(trace.label)}_"
    return f"{prefix}{trace.name}{ending}.csv"


def place(traces: Sequence[Trace], out: Path) -> dict[Path, Trace]:
    """The traces under their file names: ``out`` itself, or names within it if it is a folder."""
    if out.is_dir() or not out.suffix:
        return {out / file_name(trace): trace for trace in traces}
    if len(traces) > 1:
        raise UserError(f"{out}: one file cannot hold {len(traces)} classes; name a folder")
    return {out: traces[0]}


def chunk_files(trace: Trace, folder: Path, seconds: float = 120.0) -> dict[Path, Trace]:
    """The trace's chunks under their file names. A chunk with no packet gets no file."""
    files = {}
    for number, chunk in trace.chunks(seconds):
        files[folder / file_name(trace, f"_part{number + 1}")] = chunk
        if len(files) > MAX_CHUNKS:
            raise UserError(f"{trace.name}: over {MAX_CHUNKS:,} chunks; make them longer")
    return files


def write_traces(
    files: Mapping[Path, Trace],
    layout: Layout = "sliceloop",
    force: bool = False,
    inputs: Sequence[Path | str | None] = (),
) -> None:
    """Write every trace, or none if a file or an input is in the way. A name may end in ``.gz``."""
    for path, trace in files.items():
        if suffix(path) != ".csv":
            raise UserError(f"{path}: a trace is a CSV file; end its name with .csv or .csv.gz")
        if not len(trace):
            raise UserError(f"{path}: the trace holds no packet; make it longer")
        check_output(path, inputs, force)
    for path, trace in files.items():
        write_blocks(path, map(str.encode, _text(trace, layout)))
        declare_class(path, trace.label)


def _text(trace: Trace, layout: Layout) -> Iterator[str]:
    for start in range(0, len(trace), _BATCH):
        part = slice(start, start + _BATCH)
        times, sizes = trace.times[part], trace.sizes[part]
        ways = trace.uplink[part].astype(np.uint8)
        if layout == "tractor":
            ends = pl.Series([TRACTOR_NETWORK, TRACTOR_UE])
            columns = {
                "App name": "unknown",
                "No.": np.arange(len(times)) + start + 1,
                "Time": times - trace.times[0],
                "Source": ends.gather(ways),
                "Destination": ends.gather(1 - ways),
                "Protocol": "UDP",
                # Its receiver ignores an empty datagram, and its sender fails on one too large.
                "Length": sizes.clip(SMALLEST + 1, LARGEST) + TRACTOR_OVERHEAD,
            }
        else:
            directions = pl.Series(["downlink", "uplink"]).gather(ways)
            columns = {"time_s": times, "direction": directions, "ip_bytes": sizes}
        yield pl.DataFrame(columns).write_csv(include_header=not start, float_precision=9)
