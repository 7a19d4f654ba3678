import contextlib
import gzip
import struct

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from traffic import builders as b

from sliceloop.core.errors import UserError
from sliceloop.files.blocks import Blocks
from sliceloop.traffic.capture import read as capture
from sliceloop.traffic.read import open_recording, read_trace

SIZES, UPLINK, MICROS = [100, 1400, 60, 900], [True, False, True, False], [0, 1500, 250_000, 10**6]
EPOCH = 1_700_000_000 * 10**6

LINKS = {
    "ethernet": (1, b.ethernet),
    "double VLAN": (1, lambda ip: bytes(12) + b"\x88\xa8\0\1\x81\0\0\2" + b.ether_type(ip) + ip),
    "MPLS": (1, lambda ip: bytes(12) + b"\x88\x47\0\1\0\x40\0\2\1\x40" + ip),
    "PPPoE": (1, b.pppoe),
    "raw": (101, bytes),
    "loopback": (0, lambda ip: b"\2\0\0\0" + ip),
    "cooked": (113, b.cooked),
    "cooked v2": (276, lambda ip: b.ether_type(ip) + bytes(18) + ip),
    "PCAPdroid": (1, lambda ip: b.trailer_frame(ip, 10_001, "App")),
    "PCAPdroid past the snap length": (1, bytes),
}


@pytest.fixture
def save(tmp_path):
    def write(content):
        (path := tmp_path / "capture").write_bytes(content)
        return path

    return write


def frames(wrap=b.ethernet, **ends):
    rows = zip(MICROS, SIZES, UPLINK, strict=True)
    return [(EPOCH + micros, wrap(b.packet(size, up, **ends))) for micros, size, up in rows]


def assert_is_the_sample(trace):
    assert trace.sizes.tolist() == SIZES
    assert trace.uplink.tolist() == UPLINK
    assert trace.times.tolist() == [micros / 1e6 for micros in MICROS]


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("ends", [{}, {"ue": b.UE6, "server": b.SERVER6}], ids=["v4", "v6"])
@pytest.mark.parametrize(
    ("snap", "order", "pack"), [(65_535, "<", bytes), (68, ">", gzip.compress)]
)
def test_every_link_gives_the_same_trace(save, link, ends, snap, order, pack):
    kind, wrap = LINKS[link]
    assert_is_the_sample(read_trace(save(pack(b.pcap(frames(wrap, **ends), kind, snap, order)))))


@pytest.mark.parametrize("ends", [{}, {"ue": b.UE6, "server": b.SERVER6}], ids=["v4", "v6"])
def test_n3_gives_the_inner_packets_and_believes_the_session_container(save, ends):
    inner = frames(bytes, ports=(443, 50_000), **ends)  # the UE is the server here
    tunnelled = [(time, b.n3(ip, up)) for (time, ip), up in zip(inner, UPLINK, strict=True)]
    again_on_n6 = [(time + 5, b.ethernet(ip)) for time, ip in inner]
    assert_is_the_sample(read_trace(save(b.pcap(tunnelled + again_on_n6))))


@pytest.mark.parametrize("extensions", [True, False])
def test_several_ues_on_n3_are_listed_and_their_server_is_not_chosen(save, extensions):
    ues = ("10.45.0.2", "10.45.0.3")
    packets = [b.n3(b.packet(99, up, ue), up, extensions) for ue in ues for up in (True, False)]
    path = save(b.pcap(enumerate(packets)))
    with pytest.raises(UserError, match=r"10\.45\.0\.2 \(2 packets\), 10\.45\.0\.3"):
        read_trace(path)
    assert read_trace(path, "10.45.0.3").uplink.tolist() == [True, False]
    assert len(read_trace(path, "10.45.0.0/24")) == 4


def test_ue_is_found_without_ports_and_across_its_ipv6_addresses(save):
    assert_is_the_sample(read_trace(save(b.pcap(frames(ports=(40_000, 40_001))))))
    owns = [(b.UE, b.SERVER), (b.UE6, b.SERVER6), ("2001:db8:1::99", b.SERVER6)]
    packets = [b.ethernet(b.packet(80, True, *ends)) for ends in owns]
    assert read_trace(save(b.pcap(enumerate(packets)))).uplink.tolist() == [True] * 3


def test_two_equal_hosts_are_not_guessed_between(save):
    path = save(b.pcap(frames(server="10.45.0.1", ports=(40_000, 40_001))))
    with pytest.raises(UserError, match="cannot tell which address is the UE"):
        read_trace(path)
    with pytest.raises(UserError, match=r"no packet is from or to 10\.9\.9\.9.*10\.45\.0\.2"):
        read_trace(path, "10.9.9.9")


@pytest.mark.parametrize("order", "<>")
def test_interfaces_and_sections_keep_their_own_clocks(save, order):
    up, down = b.packet(100, True), b.packet(200, False)
    first = [(0, EPOCH, b.ethernet(up)), (1, EPOCH * 1000 + 123_456_789, b.cooked(down))]
    second = [(0, (EPOCH // 10**6 + 2) * 1024 + 512, up)]
    content = b.pcapng([(1, 6), (113, 9)], first, order) + b.pcapng([(101, 0x8A)], second, ">")
    trace = read_trace(save(content))
    assert trace.times.tolist() == [0, 0.123456789, 2.5]
    assert trace.sizes.tolist() == [100, 200, 100]


def test_offloaded_packet_takes_its_size_from_the_frame(save):
    ip = bytearray(b.packet(9000, True))
    ip[2:4] = bytes(2)
    assert read_trace(save(b.pcap([(0, b.ethernet(bytes(ip)))], snap=64))).sizes.tolist() == [9000]


def both_formats():
    return [b.pcap(frames()), b.pcapng([(1, 6)], [(0, *frame) for frame in frames()])]


@pytest.mark.parametrize("content", both_formats(), ids=["pcap", "pcapng"])
def test_block_edges_change_nothing(save, monkeypatch, content):
    monkeypatch.setattr(capture, "Blocks", lambda path, size=37: Blocks(path, size))
    assert_is_the_sample(read_trace(save(content)))


@pytest.mark.parametrize("content", both_formats(), ids=["pcap", "pcapng"])
@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)], ids=["plain", "gz"])
def test_cut_file_gives_what_came_before(save, content, pack):
    facts = open_recording(save(pack(content)[:-30])).describe()
    assert (facts["packets"], facts["skipped"]) == (3, {"cut last record": 1})


def test_absurd_record_length_stops_the_walk(save):
    facts = open_recording(save(b.pcap(frames()) + struct.pack("<4I", 0, 0, 2**31, 9))).describe()
    assert facts["packets"] == 4
    assert "damaged" in next(iter(facts["skipped"]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b.pcap([]), "no records"),
        (b.pcap(frames(), link=127), "unsupported link type 127"),
        (b.pcap(frames(), snap=20), "snap length"),
        (bytes(range(256)) * 9, "is not UTF-8 text"),
        (b"\x1f\x8b" + bytes(range(99)), "damaged gzip"),
    ],
    ids=range(6),
)
def test_useless_files_name_the_cause(save, content, cause):
    with pytest.raises(UserError, match=cause):
        read_trace(save(content))


@given(
    st.sampled_from([*both_formats(), b.pcap([(0, b.n3(b.packet(60, True), True))] * 3)]),
    st.lists(st.tuples(st.integers(4, 400), st.integers(0, 255)), max_size=12),
    st.integers(0, 3000),
)
def test_damage_never_crashes(tmp_path_factory, content, changes, length):
    damaged = bytearray(content)
    for at, value in changes:
        damaged[at % len(damaged)] = value
    (path := tmp_path_factory.mktemp("damage") / "capture").write_bytes(damaged[: length + 200])
    with contextlib.suppress(UserError):
        trace = read_trace(path)
        assert (np.diff(trace.times) >= 0).all()
        assert (trace.sizes > 0).all()


@pytest.mark.parametrize(
    ("name", "ue", "packets", "uplink_bytes", "downlink_bytes", "seconds"),
    [
        ("http.pcap.gz", None, 43, 2043, 22_446, 30.393704),
        ("nanosecs_big_endian.pcap", None, 10, 346, 1712, 0.000804603),
        ("many_interfaces-1.pcapng", None, 64, 9698, 5380, 2.590777),
        ("raw_ip.pcap", None, 100, 10_107, 20_255, 341_296_282.240509),
        ("sll2.pcap", None, 3, 0, 151, 0.00048),
        ("SllPacket.pcap", None, 1, 0, 1280, 0),
        ("gtp-u.pcap", None, 102, 4284, 4284, 49.790683),
        ("gtp.pcap", "2001:507:0:1:200:8600:0:1", 2, 0, 992, 921_159_902.215271),
        ("pcapdroid_trailer.pcap", None, 24, 706, 12_442, 2.875),
        ("pcapdroid_apps.pcapng", None, 24, 706, 12_442, 2.875),
    ],
)
def test_real_captures(cli, data, name, ue, packets, uplink_bytes, downlink_bytes, seconds):
    facts = cli(
        "trace", "info", data / "captures" / name, *(["--ue", ue] * bool(ue)), "--json"
    ).json
    found = [facts[key] for key in ("packets", "uplink_bytes", "downlink_bytes", "duration_s")]
    assert found == [packets, uplink_bytes, downlink_bytes, pytest.approx(seconds, abs=1e-6)]


@pytest.mark.parametrize(
    ("name", "ue"),
    [
        ("nb6-http.pcap", "95.136.242.99"),
        ("VlanPackets.pcap", "10.118.10.1"),
        ("gtp.pcap", "202.11.40.158"),
    ],
)
def test_real_captures_of_several_hosts_list_them(cli, data, name, ue):
    outcome = cli("trace", "info", data / "captures" / name)
    assert outcome.code == 2
    assert f"{ue} (" in outcome.err


@pytest.mark.parametrize("name", ["nb6-http.pcap", "VlanPackets.pcap"])
def test_pppoe_and_vlan_agree_with_dpkt(data, name):
    expected = []
    with (data / "captures" / name).open("rb") as file:
        for _, frame in dpkt.pcap.Reader(file):
            layer = dpkt.ethernet.Ethernet(frame)
            while not isinstance(layer, dpkt.ip.IP | bytes):
                layer = layer.data
            expected += [layer.len] if isinstance(layer, dpkt.ip.IP) else []
    assert capture.read_capture(data / "captures" / name).sizes.tolist() == expected


@pytest.mark.parametrize("app", ["Example Video Streaming", "café call", "10202", "unknown", "Ex*"])
def test_both_pcapdroid_formats_agree_on_each_app(data, app):
    names = ("pcapdroid_trailer.pcap", "pcapdroid_apps.pcapng")
    one, other = (read_trace(data / "captures" / name, apps=[app]) for name in names)
    assert len(one) == {"E": 12, "c": 10, "1": 10, "u": 2}[app[0]]
    for column in ("times", "sizes", "uplink"):
        assert getattr(one, column).tolist() == getattr(other, column).tolist()


def test_app_filter_explains_a_capture_without_apps(save):
    with pytest.raises(UserError, match="has no app data"):
        read_trace(save(b.pcap(frames())), apps=["Chrome"])
    with pytest.raises(UserError, match="no app is 'Chrome'; it has 'App'"):
        read_trace(save(b.pcap(frames(LINKS["PCAPdroid"][1]))), apps=["Chrome"])


def exported(protocol, content):
    """As OCUDU writes link type 252."""
    name = protocol + bytes(-len(protocol) % 4)
    return struct.pack("!HH", 12, len(name)) + name + bytes(4) + content


@pytest.mark.parametrize(("link", "wrap"), [(156, bytes), (252, lambda gtp: exported(b"gtp", gtp))])
def test_a_gnbs_own_n3_capture(save, link, wrap):
    tunnelled = [b.n3(b.packet(size, up), up)[42:] for size, up in ((100, True), (900, False))]
    echo = struct.pack("!BBHI", 0x32, 1, 4, 0) + bytes(4)
    recording = open_recording(save(b.pcap(enumerate(map(wrap, [*tunnelled, echo])), link)))
    trace = recording.trace()
    assert (trace.sizes.tolist(), trace.uplink.tolist()) == ([100, 900], [True, False])
    assert recording.describe()["skipped"] == {"not IP": 1}


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b.pcap([(0, bytes(40))], 149), "MAC or RLC PDUs.*n3_enable"),
        (b.pcap([(0, bytes(40))], 152), "NGAP signalling"),
        (b.pcap([(0, exported(b"mac-nr-framed", bytes(40)))], 252), "MAC or RLC PDUs"),
        (b.pcap([(0, exported(b"f1ap", bytes(40)))], 252), "F1AP signalling"),
        (b"time;nof_ue;dl_brate\n0;1;5\n", "is a KPI log"),
    ],
    ids=range(5),
)
def test_a_stacks_other_files_are_named(save, content, kind):
    with pytest.raises(UserError, match=kind):
        read_trace(save(content))


def test_a_public_n3_capture(data):
    facts = open_recording(data / "outside/srsran-n3/gnb_n3.pcap").describe()
    keys = ("uplink_packets", "uplink_bytes", "downlink_packets", "downlink_bytes")
    assert ([facts[key] for key in keys], facts["ue"]) == ([9, 7902, 1, 878], ("10.0.255.2",))
