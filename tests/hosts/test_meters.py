import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import dpkt
import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuSpec
from sliceloop.hosts.host import Host
from sliceloop.hosts.meters import GrowingCapture, SessionGauge, TunCounters
from sliceloop.hosts.plant import HostPlant

METRIC = "fivegs_upffunction_upf_sessionnbr"


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(self.server.text.encode())


@pytest.fixture
def metrics():
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        server.text = f"# TYPE {METRIC} gauge\n{METRIC} 3\n{METRIC}_total 9\n"
        server.url = f"http://127.0.0.1:{server.server_port}/metrics"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_sessions_are_summed_over_labels(metrics):
    gauge = SessionGauge(metrics.url, METRIC, 30)
    assert gauge.read() == 3
    metrics.text = f'{METRIC}{{dnn="a b"}} 2\n{METRIC}{{dnn="c"}} 5 1700000000\n'
    assert gauge.read() == 7


@pytest.mark.parametrize("text", ["", "<html>", f"{METRIC} NaN", f"{METRIC} -1", f"{METRIC} x"])
def test_a_page_without_a_count_is_a_lost_signal(metrics, text):
    metrics.text = text
    with pytest.raises(OSError, match="metrics"):
        SessionGauge(metrics.url, METRIC, 30).read()


def test_a_lost_signal_raises_the_limit_until_it_returns(metrics, confine):
    group, _ = confine("sleep", "3600")
    host = Host(cgroup=group.path, prometheus=metrics.url, mbps_per_session=5, control=True)
    with HostPlant(host, CpuSpec(low=20, high=400), start=20) as plant:
        good, metrics.text = metrics.text, ""
        assert plant.observe().stale
        plant.apply(CpuCommand(20))
        assert group.read()[0] == 400
        metrics.text = good
        while (seen := plant.observe()).stale:
            pass
        assert (seen.users, seen.offered) == (3, 15)
        plant.apply(CpuCommand(20))
        assert group.read()[0] == 20


def test_a_missing_signal_stops_the_start_and_changes_nothing(confine):
    group, _ = confine("sleep", "3600")
    with pytest.raises(UserError, match="no network device ogstun7"):
        HostPlant(Host(cgroup=group.path, tun="ogstun7", control=True), CpuSpec()).__enter__()
    assert group.read()[0] == 150


def test_dropped_packets_count_as_demand(tmp_path):
    counters = TunCounters("ogstun")
    counters._table = tmp_path / "dev"
    counters._table.write_text("\n\n  ogstun:500 5 0 0 0 0 0 0 10000 10 0 4 0 0 0 0\n")
    assert counters.totals() == (500 + 14_000, 500 + 10_000, 500)


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_a_growing_capture_gives_throughput_and_goes_stale(tmp_path, writer):
    packet = dpkt.ip.IP(src=bytes([10, 0, 0, 1]), dst=bytes([10, 0, 0, 2]), data=bytes(980))
    whole, ends = io.BytesIO(), []
    writing = writer(whole, linktype=101)
    for index in range(301):
        writing.writepkt(bytes(packet)[:40], 1000 + index / 100)
        ends.append(whole.tell())
    path = tmp_path / "growing"
    path.write_bytes(b"")
    capture = GrowingCapture(path)
    path.write_bytes(whole.getvalue()[: ends[100] + 7])
    assert capture.read()[1] == pytest.approx(100_000, rel=0.02)
    path.write_bytes(whole.getvalue())
    assert capture.read()[1] == pytest.approx(100_000)
    with pytest.raises(OSError, match="no new packets"):
        capture.read()


@pytest.mark.parametrize(("up", "down"), [(10**6, 0), (10**6, 10**6), (0, 10**6)])
def test_a_starved_uplink_is_degraded_though_the_tun_device_drops_nothing(
    confine, monkeypatch, tmp_path, up, down
):
    """Uplink packets are lost in the GTP socket, so the device counts only those forwarded."""
    table, real = tmp_path / "dev", TunCounters.totals

    def totals(self):
        self._table = table
        return real(self)

    monkeypatch.setattr(TunCounters, "totals", totals)
    group, _ = confine("sh", "-c", "while :; do :; done")
    host = Host(cgroup=group.path, tun="ogstun", elastic=False, control=True)
    table.write_text("\n\nogstun:0 0 0 0 0 0 0 0 0 0 0 0\n")
    with HostPlant(host, CpuSpec(low=20, high=400), start=20) as plant:
        table.write_text(f"\n\nogstun:{up} {up // 1000} 0 0 0 0 0 0 {down} {down // 1000} 0 0\n")
        seen = plant.observe()
    assert seen.throttled >= 0.5
    assert plant.spec.degraded(seen) == bool(up)


def test_forty_bytes_of_an_ipv6_packet_give_its_size(tmp_path):
    packet = dpkt.ip6.IP6(src=bytes(15) + b"a", dst=bytes(15) + b"b", nxt=17, plen=960)
    (path := tmp_path / "growing").touch()
    capture = GrowingCapture(path)
    with path.open("wb") as file:
        writing = dpkt.pcap.Writer(file, linktype=101)
        for second in range(101):
            writing.writepkt(bytes(packet), 1000 + second)
    assert capture.read()[1] == pytest.approx(1000, rel=0.02)
