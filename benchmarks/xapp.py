"""Measures `sliceloop xapp scope` from outside, as a base station sees it.

python benchmarks/xapp.py latency --cells 1 --ues 10
python benchmarks/xapp.py memory --hours 24
python benchmarks/xapp.py score --speed 1
"""

import argparse
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sliceloop.core.radio import Observation
from sliceloop.experiment.simulate import Simulation, simulate
from sliceloop.kpi.schema import Kpi
from sliceloop.kpi.write import scope_rows
from sliceloop.ran.scope.reports import chunks
from sliceloop.twin.cell import TwinConfig

SLICELOOP = [sys.executable, "-c", "from sliceloop.cli.main import main; main()"]
PERIOD_S = 0.25
WARM_PERIODS = 12
SO_TIMESTAMP = 29  # on Linux; Python has no name for it


@contextmanager
def xapp(cells: int, *options: str) -> Iterator[tuple[subprocess.Popen[str], list[int], Path]]:
    """A controlling xApp that is ready to decide, its ports and its run folder."""
    with tempfile.TemporaryDirectory() as folder:
        out, log = Path(folder, "run"), Path(folder, "log")
        command = [*SLICELOOP, "xapp", "scope", "--control", "--dialect", "paper", "-o", str(out)]
        command += ["--listen", "127.0.0.1:0"] * cells + ["--json", *options]
        with log.open("w") as said:
            state = os.environ | {"SLICELOOP_STATE": str(Path(folder, "state"))}
            process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=said, text=True, env=state
            )
        try:
            while not (out / "run.json").exists():
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            lines = [line for line in log.read_text().splitlines() if "listening" in line]
            yield process, [int(line.rpartition(":")[2]) for line in lines], out
        finally:
            process.terminate()
            process.wait()


def recorded(ues: int, seconds: float) -> list[Observation]:
    """The twin under the default controller, so that each report confirms the last control."""
    users = (ues - 2 * (ues // 3), ues // 3, ues // 3)
    periods: list[Observation] = []
    simulation = Simulation(users=users, twin=TwinConfig(seconds=seconds))
    simulate(simulation, watchers=[lambda seen, _: periods.append(seen)])
    return periods


def reports(periods: list[Observation]) -> Iterator[bytes]:
    """Each UE's last two rows, in the fork's chunks.

    Each period shows another UE in a wrong slice, so that every report calls for a control.
    """
    before = [b""] * len(periods[0].ues)
    for number, seen in enumerate(periods):
        kpis, ue = seen.kpis.copy(), number % len(before)
        wrong = (seen.slices[ue] + 1) % 3
        kpis[ue, [Kpi.SLICE_ID, Kpi.SLICE_PRB]] = wrong, seen.cell.slice_prbs(seen.split)[wrong]
        rows = scope_rows(kpis).splitlines(keepends=True)
        yield b"".join(chunks(b"".join(map(bytes.__add__, before, rows))))
        before = rows


def dial(port: int) -> socket.socket:
    link = socket.create_connection(("127.0.0.1", port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
    return link


def first_arrival(link: socket.socket) -> float | None:
    """Empty a link, and say when the kernel got its first byte.

    Stations that woke for each control would take the xApp's core, which real ones cannot.
    """
    try:
        _, ((*_, stamp),), *_ = link.recvmsg(1, 64, socket.MSG_DONTWAIT | socket.MSG_PEEK)
    except BlockingIOError:
        return None
    link.recv(1 << 16)
    seconds, microseconds = struct.unpack("ll", stamp)
    return seconds + microseconds / 1e6


def latency(cells: int, ues: int, seconds: float, spread: bool, policy: str) -> dict[str, float]:
    """From the last byte of a report to the first byte of the control that it causes.

    ``cpu_ms`` is all that the xApp spends on a period, recording included. ``busiest_ms`` is its
    busiest thread's part, which bounds the last cell's wait on a free core. The percentiles include
    each cell's first control, which waits for its original settings to reach the disk;
    ``later_p99_ms`` leaves out the first seconds.
    """
    stream, delays = list(reports(recorded(ues, seconds))), []
    # A queued move must not be mistaken for the answer to the next report.
    options = "--gap-ms", "0", "--policy", policy
    with xapp(cells, *options) as (child, ports, _):
        links, sent = [dial(port) for port in ports], {}
        start = time.perf_counter() + 1
        for period, report in enumerate([*stream, b""]):
            if period == WARM_PERIODS:
                cpu, early = cpu_seconds(child.pid), len(delays) + cells
            for index, link in enumerate(links):
                due = start + (period + spread * index / cells) * PERIOD_S
                if (pause := due - time.perf_counter()) > 0:
                    time.sleep(pause)
                if arrived := first_arrival(link):
                    delays.append(arrived - sent[link])
                sent[link] = time.time()
                link.sendall(report)
        spent = [now - cpu.get(thread, 0) for thread, now in cpu_seconds(child.pid).items()]
    each = 1000 * np.array(spent) / (len(stream) - WARM_PERIODS)
    p50, p99, worst = np.percentile(np.array(delays) * 1000, [50, 99, 100]).round(2).tolist()
    figures = {"p50_ms": p50, "p99_ms": p99, "max_ms": worst}
    figures["later_p99_ms"] = round(1000 * np.percentile(delays[early:], 99), 2)
    figures |= {"cpu_ms": round(each.sum(), 2), "busiest_ms": round(each.max(), 2)}
    return {"controls": len(delays), **figures}


def cpu_seconds(pid: int) -> dict[Path, float]:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return {thread: int(thread.read_text().split()[0]) / 1e9 for thread in threads}


def memory(hours: int, ues: int) -> dict[str, object]:
    """Resident memory after each simulated hour. Every hour has new IMSIs."""
    minutes = recorded(ues, 300)
    kpis, resident = np.stack([seen.kpis for seen in minutes]), []
    with xapp(1) as (process, (port,), out), dial(port) as link:
        start = time.perf_counter()
        for _ in range(hours):
            for _ in range(12):
                rows = scope_rows(kpis.reshape(-1, len(Kpi)))
                link.sendall(b"".join(chunks(rows)))
                last = b'"time":%a' % float(kpis[-1, 0, Kpi.TIMESTAMP] / 1000)
                kpis[:, :, Kpi.TIMESTAMP] += 300_000
            while last not in tail(out / "periods.jsonl"):
                time.sleep(0.05)
            kpis[:, :, Kpi.IMSI] += ues
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            resident.append(round(pages * 4096 / 1e6))
        rate = hours * 3600 / PERIOD_S * ues / (time.perf_counter() - start)
    return {"resident_mb": resident, "rows_per_s": round(rate)}


def tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 100_000))
        return file.read()


def score(users: str, seed: int, speed: float, slow_moves: bool) -> dict[str, float]:
    """The same two minutes through `sliceloop gnb` and sockets, and in one process."""
    common = ["--users", users, "--seed", str(seed), "--seconds", "120", "--json"]
    with xapp(1, "--gap-ms", str(50 / speed)) as (_, (port,), out):
        options = ["--connect", f"127.0.0.1:{port}", "--speed", str(speed)]
        options += ["--slow-moves"] * slow_moves
        live = json.loads(subprocess.check_output([*SLICELOOP, "gnb", *options, *common]))
        again = [*SLICELOOP, "simulate", "--out", str(out.with_name("twin")), *common]
        inside = json.loads(subprocess.check_output(again))
    return {"sockets": round(live["score"], 4), "in_process": round(inside["score"], 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["latency", "memory", "score"])
    parser.add_argument("--cells", type=int, default=1)
    parser.add_argument("--ues", type=int, default=10, help="per cell")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--spread", action="store_true", help="cells report in turn, not at once")
    parser.add_argument("--policy", default="default", help="module:Class runs in its own process")
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--users", default="1,2,3")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--speed", type=float, default=1)
    parser.add_argument("--slow-moves", action="store_true")
    given = parser.parse_args()
    if given.what == "latency":
        print(
            json.dumps(latency(given.cells, given.ues, given.seconds, given.spread, given.policy))
        )
    elif given.what == "memory":
        print(json.dumps(memory(given.hours, given.ues)))
    else:
        print(json.dumps(score(given.users, given.seed, given.speed, given.slow_moves)))


if __name__ == "__main__":
    main()
