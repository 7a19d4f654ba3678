import csv
import json
import math
import shutil
import signal
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.errors import UserError
from sliceloop.hosts.cgroup import Hierarchy
from sliceloop.hosts.ggsn import granted, running_ggsn
from sliceloop.hosts.meters import TunCounters
from sliceloop.hosts.video import PACKET_BYTES


@pytest.fixture
def osmo(root):
    if not shutil.which("osmo-ggsn"):
        pytest.skip("needs osmo-ggsn")


def cgroup_of(process):
    return Hierarchy.find().cpu / f"sliceloop-testbed-{process.pid}"


def test_packets_cross_the_ggsn_both_ways_and_nothing_is_left(osmo, wait_for):
    namespace = Path("/proc/thread-self/ns/net").readlink()
    with running_ggsn() as ggsn:
        assert Path("/proc/thread-self/ns/net").readlink() == namespace
        assert Path(f"/proc/{ggsn.host.tun_pid}/ns/net").readlink() != namespace
        counters = TunCounters(ggsn.host.tun, ggsn.host.tun_pid)
        for stream, total in ((ggsn.downlink, 1), (ggsn.uplink, 2)):
            assert stream.move(50 * PACKET_BYTES) == 50 * PACKET_BYTES
            wait_for(lambda total=total: counters.totals()[total] >= 50 * (PACKET_BYTES - 36))
            time.sleep(0.2)
            assert [0 < delay < math.inf for delay in stream.take_delays()] == [True, True]
        assert counters.totals()[1] == pytest.approx(50 * (2 * PACKET_BYTES - 36), abs=400)
    assert not ggsn.host.cgroup.exists()
    assert not Path(f"/proc/{ggsn.host.tun_pid}").exists()


def test_an_interrupted_testbed_reports_its_whole_runs_and_cleans_up(
    osmo, start_cli, wait_for, tmp_path
):
    out = tmp_path / "run"
    options = ("--controller", "default", "--seconds", 10, "--calibration", 6, "--bitrate", 0.5)
    process = start_cli("cpu", "testbed", *options, "--runs", 5, "--beta", 0.1, "-o", out)
    wait_for(lambda: (out / "run2-1-default.csv").exists() or process.poll() is not None)
    ggsn = (cgroup_of(process) / "cgroup.procs").read_text().strip()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    assert not cgroup_of(process).exists()
    assert not Path(f"/proc/{ggsn}").exists()
    summary = json.loads((out / "summary.json").read_text())
    assert summary["interrupted"]
    assert summary["controllers"]["default"]["mean_millicores"] < summary["setup"]["spec"]["high"]
    assert summary["controllers"]["default"]["p99_ms"] > 0
    rows = list(csv.DictReader((out / "run1-1-default.csv").read_text().splitlines()))
    assert max(float(row["throughput_mbps"]) for row in rows) > 1
    assert "default limit" in (out / "report.html").read_text()


def test_a_killed_testbed_takes_its_ggsn_along(osmo, start_cli, wait_for, tmp_path):
    process = start_cli("cpu", "testbed", "--controller", "default", "-o", tmp_path / "run")
    wait_for((tmp_path / "run/calibration.csv").exists)
    process.kill()
    process.wait()
    wait_for(lambda: not (cgroup_of(process) / "cgroup.procs").read_text())
    with running_ggsn():
        assert not cgroup_of(process).exists()


@given(st.binary(max_size=60))
def test_a_garbled_response_is_a_refusal(response):
    with pytest.raises(UserError, match="refused"):
        granted(response)
