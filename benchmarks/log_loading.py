"""Times ``read_log`` beside ``pandas.read_csv``, in one process and after a warm-up.

Usage: python benchmarks/log_loading.py $DATA/tractor/logs
"""

import gzip
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from sliceloop.files.labels import data_files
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


def main() -> None:
    folder = Path(sys.argv[1])
    log = read_log(folder)
    print(f"{len(log.files)} files, {len(log):,} rows")
    compare_folder("as stored", folder)
    with tempfile.TemporaryDirectory() as scratch:
        for number, file in enumerate(data_files(folder)):
            data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            Path(scratch, f"{number}.csv").write_bytes(data)
        compare_folder("plain", Path(scratch))


if __name__ == "__main__":
    main()
