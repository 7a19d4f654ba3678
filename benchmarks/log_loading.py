"""Times ``read_log`` beside ``pandas.read_csv``, in one process and after a warm-up.

Usage: python benchmarks/log_loading.py $DATA/tractor/logs \\
    $DATA/ocudu_du/traceB_slices/frames.jsonl.gz
"""

import json
import logging
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import pandas as pd

from sliceloop.files.blocks import Blocks
from sliceloop.files.labels import data_files
from sliceloop.kpi.convert import convert
from sliceloop.kpi.read import read_log


def compare(job: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    """The best of five turns each, taken alternately."""
    turns: list[list[tuple[float, float]]] = [[], []]
    for _ in range(5):
        for times, load in zip(turns, (ours, theirs), strict=True):
            wall, cpu = time.perf_counter(), time.process_time()
            load()
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
    (wall, cpu), (their_wall, their_cpu) = (map(min, zip(*times, strict=True)) for times in turns)
    print(
        f"{job:26} sliceloop {wall:.3f} s, pandas {their_wall:.3f} s: "
        f"{their_wall / wall:.1f} times as fast, {their_cpu / cpu:.1f} by CPU"
    )


def compare_folder(kind: str, folder: Path) -> None:
    files = data_files(folder)
    compare(
        f"{kind}, file by file",
        lambda: [len(read_log(file)) for file in files],
        lambda: [len(pd.read_csv(file)) for file in files],
    )
    compare(
        f"{kind}, as one table",
        lambda: read_log(folder),
        lambda: pd.concat(map(pd.read_csv, files)),
    )


def time_large_inputs(file: Path, scratch: Path) -> None:
    """CPU time for a long log with and without one damaged line, and to convert many short ones."""
    header, *rows = b"".join(Blocks(file)).splitlines(keepends=True)
    many = list(islice(cycle(rows), 100_000))
    for name, lines in (("clean", many), ("one damaged line", [*many[:9], b"1,2\n", *many[9:]])):
        (path := scratch / "long.txt").write_bytes(header + b"".join(lines))
        start = time.process_time()
        read_log(path)
        print(f"100,000 rows, {name}: {time.process_time() - start:.2f} s of CPU")
    for count in (300, 3000):
        (folder := scratch / str(count)).mkdir()
        for number in range(count):
            (folder / f"{number}.csv").write_bytes(header + b"".join(rows[:20]))
        start = time.process_time()
        convert(read_log(folder), scratch / f"converted{count}")
        print(f"convert {count} logs: {time.process_time() - start:.1f} s of CPU")


def time_frames(recording: Path, scratch: Path) -> None:
    """A minute of OCUDU's frames, repeated. pandas makes only the table of ``ue_list``."""
    lines = b"".join(Blocks(recording)).splitlines()
    minute = "".join(json.dumps(json.loads(json.loads(line)["frame"])) + "\n" for line in lines)
    (path := scratch / "frames.jsonl").write_text(10 * minute)

    def with_pandas() -> pd.DataFrame:
        with path.open() as file:
            reports = [frame for frame in map(json.loads, file) if "cells" in frame]
        return pd.json_normalize(reports, ["cells", "ue_list"], "timestamp")

    logging.disable(logging.WARNING)  # the repeats step back in time
    compare("ten minutes of JSON", lambda: read_log(path), with_pandas)
    with path.open("a") as file:
        file.writelines([minute] * 90)
    start = time.process_time()
    read_log(path)
    print(f"{path.stat().st_size / 1e6:.0f} MB of JSON: {time.process_time() - start:.1f} s of CPU")


def main() -> None:
    folder = Path(sys.argv[1])
    log = read_log(folder)
    print(f"{len(log.files)} files, {len(log):,} rows")
    compare_folder("as stored", folder)
    with tempfile.TemporaryDirectory() as scratch:
        for number, file in enumerate(data_files(folder)):
            Path(scratch, f"{number}.csv").write_bytes(b"".join(Blocks(file)))
        compare_folder("plain", Path(scratch))
        time_large_inputs(log.files[0].path, Path(scratch))
        for recording in sys.argv[2:]:
            time_frames(Path(recording), Path(scratch))


if __name__ == "__main__":
    main()
