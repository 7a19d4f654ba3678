import csv
from datetime import datetime, timedelta

import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.slices import URLLC
from sliceloop.traffic.read import open_recording, read_trace

SECONDS = [0, 0.25, 0.5, 2.125, 2.25, 3.0]
UPLINK = [True, False, False, True, False, True]
LENGTHS = [74, 1514, 1514, 66, 590, 60]
MIDNIGHT = datetime(2024, 3, 31, 23, 59, 59)


def clock(layout):
    return [(MIDNIGHT + timedelta(seconds=s)).strftime(layout) for s in SECONDS]


TIMES = {
    "since start": SECONDS,
    "since previous": [b - a for a, b in zip([0, *SECONDS], SECONDS, strict=False)],
    "epoch": [1_700_000_000 + s for s in SECONDS],
    "time of day": clock("%H:%M:%S.%f"),
    "decimal comma": clock("%H:%M:%S,%f"),
    "date": clock("%Y-%m-%d %H:%M:%S.%f000"),
    "day of year": clock("%Y/%j %H:%M:%S.%f"),
    "ISO": clock("%Y-%m-%dT%H:%M:%S.%fZ"),
    "zone": clock("%Y-%m-%d %H:%M:%S.%f+0200"),
    "tshark": clock("%b %e, %Y %H:%M:%S.%f000 CEST"),
    "American": clock("%m/%d/%y %I:%M:%S.%f %p"),
}


def export(path, times=SECONDS, edit=lambda rows: rows):
    rows = []
    for number, (time, up, length) in enumerate(zip(times, UPLINK, LENGTHS, strict=True), 1):
        step = 1 if up else -1
        info = '{} → {} [ACK] "a, b"'.format(*(50_000, 443)[::step])
        rows.append([number, time, *("198.51.100.2", "203.0.113.9")[::step], "TCP", length, info])
    rows = edit([["No.", "Time", "Source", "Destination", "Protocol", "Length", "Info"], *rows])
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return path


def assert_is_the_sample(trace):
    assert trace.times.tolist() == pytest.approx(SECONDS, abs=1e-6)
    assert (trace.uplink.tolist(), trace.sizes.tolist()) == (UPLINK, LENGTHS)


@pytest.mark.parametrize("name", TIMES)
def test_every_time_format(tmp_path, name):
    assert_is_the_sample(read_trace(export(tmp_path / "a.csv", TIMES[name])))


@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: [row[::-1] for row in rows],
        lambda rows: [rows[0], *sorted(rows[1:], key=lambda row: row[5])],
        lambda rows: [*rows, [7, 4, "Intel_12:34:56", "Broadcast", "ARP", 42, "Who has?"]],
    ],
    ids=["columns reversed", "sorted by length", "with ARP"],
)
def test_every_arrangement(tmp_path, edit):
    assert_is_the_sample(read_trace(export(tmp_path / "a.csv", edit=edit)))


def test_steady_gaps_are_not_taken_for_one_moment(tmp_path):
    assert read_trace(export(tmp_path / "a.csv", [0, *[0.125] * 5])).duration == 0.625


def test_gaps_from_hidden_packets_are_refused(tmp_path):
    with pytest.raises(UserError, match="Time Display Format"):
        read_trace(export(tmp_path / "a.csv", [0.3, 0.1, 0.4, 0.1, 0.5, 0.2]))


def test_link_header_comes_off_only_when_given(tmp_path):
    path = export(tmp_path / "a.csv")
    assert open_recording(path).describe()["size_basis"] == "whole frames"
    assert read_trace(path, link_header=14).sizes.tolist() == [size - 14 for size in LENGTHS]


def test_tshark_fields_with_ipv6_and_a_tunnel(tmp_path):
    (path := tmp_path / "a.tsv").write_text(
        "frame.time_epoch\tip.src\tip.dst\tipv6.src\tipv6.dst\tip.len\tframe.len\n"
        "1.5\t10.0.0.2\t198.51.100.7\t\t\t100\t114\n"
        "2.5\t\t\t2001:db8::7\tfd00::2\t\t214\n"
    )
    trace = read_trace(path)
    assert (trace.sizes.tolist(), trace.uplink.tolist()) == ([100, 200], [True, False])


def test_tractor_trace_is_read_as_its_replayer_plays_it(tmp_path):
    (path := tmp_path / "urll_1.csv").write_text(
        "App name,No.,Time,Source,Destination,Protocol,Length\r\n"
        "Meet,1,28,172.30.1.1,172.30.1.250,UDP,142\r\n"
        "Meet,2,28.5,172.30.1.250,172.30.1.1,UDP,242\r\n"
        "Maps,3,29,172.30.1.250,172.30.1.250,STUN,96\r\n"
    )
    trace = read_trace(path)
    assert (trace.times.tolist(), trace.sizes.tolist()) == ([0, 0.5, 1], [100, 200, 54])
    assert (trace.uplink.tolist(), trace.label) == ([True, False, False], URLLC)
    assert len(read_trace(path, apps=["meet"])) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("IPProto,SrcIP,SrcPort,DstIp,Info,FirstSeen,LastSeen\n6,a,1,b,x,1,2\n", "connections"),
        ("Time,Source,Destination\n0,a,b\n", "no column for Length"),
        ("time_s,direction,ip_bytes\n0,uplink,-4\n", "line 2 has no possible length"),
        ("time_s,direction,ip_bytes\n0,up,40\nsoon,up,40\n", "line 3 has no readable time"),
        ("time_s,direction,ip_bytes\n0,sideways,40\n", "line 2 has no direction"),
        ("time_s,direction,ip_bytes\n" + "1.7E+09,up,40\n" * 4, "as if rounded"),
        ("time_s,direction,ip_bytes\n1700000000000,up,40\n", "in seconds"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, cause):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_trace(path)


def test_link_level_rows_show_that_length_holds_a_link_header(tmp_path, caplog):
    arp = [7, 4, "Intel_12:34:56", "Broadcast", "ARP", 42, "Who has?"]
    path = export(tmp_path / "a.csv", edit=lambda rows: [*rows, arp])
    read_trace(path, link_header=14)
    assert "--link-header" not in caplog.text
    read_trace(path)
    assert "--link-header 14" in caplog.text
