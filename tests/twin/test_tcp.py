import os
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sliceloop.core.cell import Cell
from sliceloop.core.link import cell_mbps
from sliceloop.core.radio import Command
from sliceloop.core.slices import Sla, Slice
from sliceloop.core.userplane import CpuSpec
from sliceloop.traffic.play import Phase
from sliceloop.traffic.source import Part, Playlist
from sliceloop.traffic.trace import Trace
from sliceloop.traffic.transfers import as_transfers
from sliceloop.twin.cell import Twin, TwinConfig, Ue
from sliceloop.twin.forwarding import UserPlanes
from sliceloop.twin.settings import LikeCells

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/twin_tcp.py"))
NR = Cell(radio="nr30", prbs=51, slices=[Slice(name="all")])


def play(name="tcp", seed=0, **keys):
    return Phase(play=name, **keys).open(seed)


def figures(*ues, cell=NR, planes=None, seconds=40, **config):
    ues = [ue if isinstance(ue, Ue) else Ue(ue) for ue in ues]
    twin = Twin(ues, TwinConfig(cell=cell, channel="cqi9", seconds=seconds, **config), planes)
    list(iter(twin.observe, None))
    return twin.service()["all"].figures()


def capped(share, **more):
    return NR.changed(slices=[Slice(name="all", max_share=share, **more)])


def test_one_flow_has_the_rate_and_round_trip_recorded_on_scope(data):
    for _, real_mbps, mbps, real_ms, ms in BENCHMARK["one_flow"](data):
        assert mbps == pytest.approx(real_mbps, rel=0.1)
        assert ms == pytest.approx(real_ms, rel=0.25)


@pytest.mark.skipif(os.geteuid() or not shutil.which("tc"), reason="needs root and tc")
def test_a_short_transfer_takes_as_long_as_on_linux():
    mbps = cell_mbps(BENCHMARK["CELL"])[BENCHMARK["CQI"]]
    empty_ms, twin_ms = (BENCHMARK["twin_transfer_ms"](size) for size in (1e-6, 0.1))
    with BENCHMARK["Linux"](mbps, 128, empty_ms / 2) as path:
        real_ms = min(path.transfer_ms(0.1) for _ in range(5))
    assert twin_ms == pytest.approx(real_ms, rel=0.25)


@pytest.mark.parametrize("direction", ["downlink", "uplink"])
@pytest.mark.parametrize("flows", [1, 4])
def test_bulk_flows_fill_a_small_slice_and_lose_little(direction, flows):
    found = figures(play(direction=direction, flows=flows), cell=capped(0.2), queue_packets=128)
    assert found[f"{direction}_mbps"] == pytest.approx(cell_mbps(NR, direction)[9] / 5, rel=0.1)
    assert 0 < found["drop_share" if direction == "downlink" else "uplink_drop_share"] < 0.02


def test_a_deep_queue_fills_to_the_socket_buffer_without_loss():
    found = figures(play(), seconds=60)
    assert found["drop_share"] == 0
    assert found["p95_ms"] == pytest.approx(3e6 * 8e-3 / found["downlink_mbps"], rel=0.1)


@pytest.mark.parametrize(("direction", "trips"), [("downlink", 2), ("uplink", 1.5)])
def test_a_tiny_transfer_takes_its_round_trips(direction, trips):
    found = figures(play(megabytes=1e-3, every_s=5, rtt_ms=600, direction=direction), seconds=200)
    assert 0 < found["transfer_p50_ms"] - trips * 600 < 60


def test_a_starved_transfer_counts_with_its_wait():
    found = figures(play(megabytes=1), cell=capped(0), seconds=4)
    assert found["transfer_p50_ms"] == 4000
    assert (found["transfers_per_s"], found["unfinished_share"]) == (0, 1)


@pytest.mark.parametrize("direction", ["downlink", "uplink"])
def test_a_flow_that_cannot_connect_violates_its_rate_but_a_distant_one_does_not(direction):
    promise = {direction: Sla(mbps=0.01)}
    shut_out = figures(play(direction=direction), cell=capped(0, **promise), seconds=5)
    distant = figures(play(direction=direction, rtt_ms=900), cell=capped(1, **promise), seconds=9)
    assert (shut_out["violation_share"], distant["violation_share"]) == (1, 0)


def test_video_follows_the_slice_and_stalls_below_its_lowest_bitrate():
    wide, narrow, starved = (
        figures(play("dash", bitrates_mbps=(1, 4, 12)), cell=capped(share), seconds=120)
        for share in (1, 0.2, 0.02)
    )
    assert [one["video_mbps"] for one in (wide, narrow, starved)] == pytest.approx([12, 4, 1], 0.1)
    assert wide["stalls_per_min"] == narrow["stalls_per_min"] == 0 < starved["stalls_per_min"]
    assert starved["stall_share"] == pytest.approx(1 - starved["downlink_mbps"] * 0.965, abs=0.05)


def test_a_flow_stops_with_its_phase_and_starts_once_its_ue_has_joined():
    phases = Playlist([Part(0, play()), Part(5, play("constant", mbps=1e-6))])
    found = figures(Ue(phases, join_s=1.1), seconds=20, queue_packets=128)
    assert found["downlink_mbps"] == pytest.approx(cell_mbps(NR)[9] / 4, rel=0.1)


def test_a_bulk_flow_on_a_short_slice_violates_its_rate_from_its_second_second():
    found = figures(play(), cell=capped(0.2, downlink=Sla(mbps=8)), seconds=10, queue_packets=30)
    assert found["violation_share"] >= 0.9
    assert figures(play(), cell=capped(0.2, downlink=Sla(mbps=5)))["violation_share"] == 0


def test_a_starved_user_plane_slows_the_sender():
    def mbps(millicores):
        spec = CpuSpec(low=10, high=millicores)
        return figures(play(), planes=UserPlanes(LikeCells(like_cells=1), spec, 1, 0))

    starved = mbps(20)
    assert starved["downlink_mbps"] == pytest.approx(20 / CpuSpec().cost, rel=0.15)
    assert starved["drop_share"] == 0
    assert mbps(4000)["downlink_mbps"] == pytest.approx(cell_mbps(NR)[9], rel=0.05)


def test_a_capture_that_reacts_delivers_its_bytes_where_its_packets_would_be_dropped():
    times = (np.arange(0, 20, 4)[:, None] + np.arange(400) / 4000).ravel()
    trace = Trace(times, np.full(len(times), 1500), np.zeros(len(times), bool))
    plain, reacting = (
        figures(source, cell=capped(0.1), queue_packets=128)
        for source in (trace, as_transfers(trace, 20, 1))
    )
    assert plain["drop_share"] > 0.5 > 0.1 > reacting["drop_share"]
    assert reacting["delivered_bytes"] == pytest.approx(trace.sizes.sum(), rel=0.01)
    assert reacting["transfers_per_s"] == 5 / 40


def test_a_preview_leaves_the_flows_alone():
    def run(peek):
        twin = Twin([Ue(play())], TwinConfig(cell=Cell(radio="nr30", prbs=51), seconds=2))
        return [(peek and twin.preview((1, 1, 11)), twin.observe().service)[1] for _ in range(8)]

    assert np.array_equal(run(True), run(False))


sources = st.one_of(
    st.builds(play, st.just("dash"), rtt_ms=st.integers(2, 200)),
    *(
        st.builds(
            lambda keys=keys, **more: play(**keys, **more),
            seed=st.integers(0, 9),
            direction=st.sampled_from(["downlink", "uplink"]),
            rtt_ms=st.integers(2, 1000),
            flows=st.integers(1, 3),
        )
        for keys in ({}, {"on_s": 0.3, "off_s": 0.1}, {"megabytes": 0.05, "every_s": 0.1})
    ),
)


@settings(max_examples=60)
@given(
    st.lists(st.builds(Ue, sources, leave_s=st.sampled_from([3.1, 99])), min_size=1, max_size=4),
    st.sampled_from([1, 5, None]),
    st.lists(st.sampled_from([0, 0.05, 1]), min_size=1, max_size=9),
)
def test_flows_conserve_bytes_however_their_slice_is_cut(ues, queue, shares):
    config = TwinConfig(cell=NR.changed(bler=0.2), seconds=8, queue_packets=queue, channel="fading")
    twin = Twin(ues, config)
    for period, _ in enumerate(iter(twin.observe, None)):
        twin.apply(Command(shares=((0, shares[period // 3 % len(shares)]),)))
    service = twin.service()["all"]
    for link in (service.downlink, service.uplink):
        assert link.offered_bytes == link.delivered_bytes + link.dropped_bytes + link.queued_bytes
    assert len(service.uplink.delays) + service.uplink.dropped == service.uplink.offered
