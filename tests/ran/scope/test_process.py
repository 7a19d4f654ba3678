"""The command as a process: signals, a full disk and hostile input."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from ran.scope.rig import dial, lines, listening, process, row, until

from sliceloop.kpi.read import read_log
from sliceloop.loop.folder import Run

XAPP = ("xapp", "scope", "--listen", "127.0.0.1:0", "--json")


def stream(periods, ues):
    return b"".join(row(period, ue, ues) for period in periods for ue in range(ues))


def usage(child):
    """CPU seconds and resident bytes."""
    fields = Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()
    ticks = int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK"), int(fields[21]) * os.sysconf("SC_PAGE_SIZE")


def test_a_burst_and_a_signal_during_start_up_lose_no_row(tmp_path):
    with process(*XAPP, "--out", tmp_path, "--control", "--dialect", "paper") as child:
        with dial(listening(child)) as link:
            link.sendall(stream(range(300), 30))
        child.send_signal(signal.SIGINT)
        summary = json.loads(child.communicate()[0])
    assert child.returncode == 0
    assert (summary["periods"], len(read_log(tmp_path))) == (300, 9000)


def test_it_neither_spins_nor_grows_and_a_hard_kill_leaves_a_readable_run(tmp_path):
    with process(*XAPP, "--out", tmp_path, "--log-json") as child:
        address = listening(child)
        with dial(address) as link:
            link.sendall(stream(range(4), 3))
            until(lambda: len(lines(tmp_path / "periods.jsonl")) == 4)
            _, before = usage(child)
            for _ in range(200):
                link.sendall(b"7" * 1_000_000)
            link.sendall(b"\n\xff\xfe,junk\n" + stream(range(4, 8), 3) + row(8)[:30])
        until(lambda: len(lines(tmp_path / "periods.jsonl")) == 8)
        started, after = usage(child)
        time.sleep(1)
        assert usage(child)[0] - started < 0.5
        assert after - before < 60e6
        child.kill()
        said = [json.loads(line)["message"] for line in child.stderr]
    for words in ("line of over", "damaged rows", "middle of a row", "disconnected"):
        assert any(words in message for message in said)
    assert Run.open(tmp_path).kind == "xapp scope"
    assert len(read_log(tmp_path)) == 24


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs root, to mount a small disk")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


def test_a_full_disk_is_reported_and_recording_resumes(small_disk):
    out, ballast = small_disk / "run", small_disk / "ballast"
    with process(*XAPP, "--out", out) as child, dial(listening(child)) as link:
        link.sendall(stream(range(4), 2))
        until(lambda: len(lines(out / "periods.jsonl")) == 4)
        with pytest.raises(OSError, match="No space"):
            ballast.write_bytes(bytes(256 * 1024))
        link.sendall(stream(range(4, 200), 2))
        assert any("No space left on device; the loop goes on" in line for line in child.stderr)
        ballast.unlink()
        link.sendall(stream(range(200, 204), 2))
        child.terminate()
        summary = json.loads(child.communicate()[0])
    log = read_log(out)
    assert (child.returncode, summary["periods"]) == (1, 204)
    assert summary["counts"]["unrecorded rows"] >= 408 - len(log) > 0
    assert not log.skipped
    assert lines(out / "periods.jsonl")[-1]["time"] == 1_670_000_000 + 203 / 4
