import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.link import cell_mbps
from sliceloop.core.radio import Command, Service
from sliceloop.core.slices import EMBB, MMTC, URLLC, Slice
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.baselines import RandomWalk
from sliceloop.prb.load import configure
from sliceloop.traffic.interference import Interferer
from sliceloop.traffic.models import APPLICATIONS, Application
from sliceloop.traffic.source import Part, Playlist
from sliceloop.traffic.trace import Trace
from sliceloop.twin.cell import Twin, TwinConfig, Ue


def packets(times, size=1400, label=EMBB, uplink=False):
    times = np.asarray(times, float)
    return Trace(times, np.full(len(times), size), np.full(len(times), uplink), "made", label)


def flood(label=EMBB, seconds=4, uplink=False):
    return packets(np.arange(0, seconds, 1e-4), label=label, uplink=uplink)


def run(ues, policy=None, **config):
    twin = Twin(
        ues, TwinConfig(**{"seconds": 4, "channel": "cqi9", "command_delay_ms": 0, **config})
    )
    periods = []
    while (seen := twin.observe()) is not None:
        periods.append(seen)
        if policy:
            twin.apply(Command(policy.decide(seen, seen.time)))
    return twin, periods


def settled(periods, kpi):
    """Each UE's mean once its first grants, which follow other rules, are over."""
    return np.mean([seen.kpis[:, kpi] for seen in periods[4:]], axis=0)


def one_slice(scheduler, **more):
    return Cell(slices=[Slice(name="all", scheduler=scheduler)], **more)


cells = st.builds(
    lambda carrier, sharing: Cell(prbs=carrier[0], radio=carrier[1], sharing=sharing),
    st.sampled_from([(25, "lte"), (50, "lte"), (100, "lte"), (51, "nr30"), (273, "nr30")]),
    st.booleans(),
)
members = st.lists(
    st.builds(
        Ue,
        st.builds(Application, st.sampled_from(list(APPLICATIONS)), st.integers(0, 9)),
        slice=st.integers(0, 2),
        join_s=st.sampled_from([0, 0, 0.6]),
        leave_s=st.sampled_from([2.1, 99, 99]),
    ),
    min_size=1,
    max_size=8,
)
channels = st.sampled_from(["testbed", "fading", "cqi1", "cqi15"])
seeds = st.integers(0, 2**31)


@given(members, cells, channels, seeds, st.integers(0, 400))
def test_bytes_are_conserved(ues, cell, channel, seed, delay):
    config = {"cell": cell, "channel": channel, "seed": seed, "command_delay_ms": delay}
    twin, periods = run(ues, RandomWalk(seed), **config, lookahead_s=1, record_packets=True)
    totals = list(twin.deliveries().values())
    for total in totals:
        assert (
            total.offered_bytes == total.delivered_bytes + total.dropped_bytes + total.queued_bytes
        )
        assert total.offered == len(total.delays) + total.dropped
    delivered = sum(total.delivered_bytes for total in totals)
    logged = twin.take_packets()
    assert logged[logged[:, 3] >= 0, 2].sum() == delivered
    assert sum(seen.service[:, Service.DELIVERED_BYTES].sum() for seen in periods) == delivered
    assert sum(seen.kpis[:, Kpi.TX_BRATE].sum() for seen in periods) * 31250 >= delivered


@given(members, cells, channels, seeds)
def test_no_slice_exceeds_its_prbs(ues, cell, channel, seed):
    for seen in run(ues, RandomWalk(seed), cell=cell, channel=channel, seed=seed)[1]:
        granted = np.bincount(seen.slices, seen.kpis[:, Kpi.SUM_GRANTED_PRBS], 3)
        assert granted.sum() <= cell.prbs * 250 * cell.slots_per_ms
        if cell.radio == "lte" and not cell.sharing:
            assert (granted <= np.array(cell.slice_prbs(seen.split)) * 250).all()


@given(members, channels, seeds, st.sampled_from([0, 1.3, 30]))
def test_equal_seeds_agree_however_traffic_is_read(ues, channel, seed, lookahead):
    first = run(ues, RandomWalk(seed), channel=channel, seed=seed)[1]
    second = run(ues, RandomWalk(seed), channel=channel, seed=seed, lookahead_s=lookahead)[1]
    assert all(np.array_equal(a.kpis, b.kpis) for a, b in zip(first, second, strict=True))


@given(members, seeds)
def test_every_policy_meets_the_same_traffic_and_channel(ues, seed):
    first, second = (
        run(ues, policy, channel="fading", seed=seed)[1] for policy in (None, RandomWalk(1))
    )
    for a, b in zip(first, second, strict=True):
        assert np.array_equal(a.kpis[:, Kpi.DL_CQI], b.kpis[:, Kpi.DL_CQI])
        assert np.array_equal(a.service[:, Service.OFFERED], b.service[:, Service.OFFERED])


def test_the_testbed_channel_draws_cqis_from_6_to_9_by_seed():
    first, second = (
        run([Ue(packets([]))] * 100, channel="testbed", seed=seed, seconds=0.25)[1][0].kpis[
            :, Kpi.DL_CQI
        ]
        for seed in (0, 1)
    )
    assert set(first) == {6, 7, 8, 9}
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(("channel", "mcs", "mbps"), [("cqi9", 18, 4.584), ("cqi6", 10, 2.216)])
def test_a_backlogged_ue_fills_its_slice_and_borrows_nothing(channel, mcs, mbps):
    periods = run([Ue(flood())], split=(6, 6, 5), channel=channel)[1]
    assert settled(periods, Kpi.SUM_GRANTED_PRBS) == 14 * 250
    assert settled(periods, Kpi.TX_BRATE) == pytest.approx(mbps)
    assert settled(periods, Kpi.DL_MCS) == pytest.approx(mcs, abs=1)


def test_the_whole_band_peaks_as_the_testbed_does():
    periods = run([Ue(flood()), Ue(flood(uplink=True))], cell=one_slice("water-filling"))[1]
    assert 15.2 < settled(periods, Kpi.TX_BRATE)[0] < 15.6
    assert settled(periods, Kpi.TX_PKTS)[0] == pytest.approx(233, abs=1)
    assert 15.0 < settled(periods, Kpi.RX_BRATE)[1] < 15.3


def test_the_queue_holds_128_packets_and_drops_new_ones():
    twin, _ = run([Ue(packets([0.1] * 200))])
    assert twin.deliveries()["embb"].dropped == 72


def test_large_datagrams_are_fragmented():
    total = run([Ue(packets([0.1], size=4000))])[0].deliveries()["embb"]
    assert (total.offered, total.delivered_bytes) == (3, 4040)


@pytest.mark.parametrize(("size", "granted"), [(100, 3), (300, 50)])
def test_water_filling_overshoots_unless_the_request_is_a_multiple_of_three(size, granted):
    warm_up = np.arange(60) / 100
    ue = Ue(packets([*warm_up, 1.101], size))
    assert run([ue], cell=one_slice("water-filling"))[1][4].kpis[0, Kpi.SUM_GRANTED_PRBS] == granted


@pytest.mark.parametrize(
    ("scheduler", "starved"), [("proportional", True), ("water-filling", False)]
)
def test_under_proportional_a_heavy_ue_holds_up_a_light_one(scheduler, starved):
    light = packets(np.arange(0, 4, 0.01), 200, URLLC)
    cell = Cell(slices=[one.changed(scheduler=scheduler) for one in Cell().slices])
    twin, _ = run([Ue(flood(), 2), Ue(light, 2)], cell=cell, split=(1, 1, 15))
    assert (twin.deliveries()["urllc"].delay_ms(50) > 5) == starved


def test_round_robin_and_the_uplink_share_evenly():
    ues = [Ue(flood())] * 3 + [Ue(flood(uplink=True))] * 3
    periods = run(ues, cell=one_slice("round-robin"))[1]
    uplink = settled(periods, Kpi.RX_BRATE)[3:]
    assert uplink == pytest.approx([uplink.mean()] * 3, rel=0.1)
    downlink = settled(run(ues[:3], cell=one_slice("round-robin"))[1], Kpi.TX_BRATE)
    assert downlink == pytest.approx([downlink.mean()] * 3, rel=0.1)


@pytest.mark.parametrize(("size", "blocks"), [(60, 2), (800, 11)])
def test_one_uplink_packet_draws_the_grants_seen_in_real_logs(size, blocks):
    assert run([Ue(packets([0.1], size, uplink=True))])[1][0].kpis[0, Kpi.RX_PKTS] == blocks


def test_a_command_takes_effect_after_its_delay():
    twin = Twin([Ue(flood())], TwinConfig(command_delay_ms=350))
    twin.observe()
    twin.apply(Command((6, 6, 5)))
    before, during, after = twin.observe(), twin.observe(), twin.observe()
    assert (before.split, during.split) == ((3, 5, 9), (6, 6, 5))
    granted = [seen.kpis[0, Kpi.SUM_GRANTED_PRBS] for seen in (before, during, after)]
    assert granted == [26 * 250, 26 * 100 + 14 * 150, 14 * 250]


def test_ues_join_change_class_move_and_leave():
    traffic = Playlist([Part(0, packets([], label=MMTC)), Part(0.5, flood(URLLC))])
    twin = Twin(
        [Ue(traffic, join_s=0.25, leave_s=1.25, imsi=7)],
        TwinConfig(seconds=1.5, command_delay_ms=0),
    )
    periods = [twin.observe() for _ in range(4)]
    twin.apply(Command(moves={7: URLLC, 8: EMBB}))
    periods += iter(twin.observe, None)
    assert [seen.labels.tolist() for seen in periods] == [[], [0], [0], [1], [1], []]
    assert [seen.slices.tolist() for seen in periods] == [[], [0], [0], [0], [1], []]
    assert twin.deliveries()["urllc"].queued_bytes == 0


def test_packets_stuck_in_the_queue_count_as_late():
    twin, _ = run([Ue(packets([3.0] * 100, label=URLLC))], channel="cqi1", split=(15, 1, 1))
    assert twin.deliveries()["urllc"].late_share == 1
    assert twin.deliveries()["urllc"].delay_ms(99) == 1000


def test_sharing_lends_spare_prbs_up_to_the_limits():
    twin = Twin([Ue(flood(URLLC))], TwinConfig(cell=Cell(sharing=True), command_delay_ms=0))
    granted = []
    for limit in (
        lambda: None,
        lambda: twin.apply(Command(shares=[(0, 1), (0, 8 / 17), (0, 1)])),
        lambda: twin.cap_ue(twin.imsis[0], 2 / 17),
    ):
        limit()
        granted.append([twin.observe() for _ in range(2)][1].kpis[0, Kpi.SUM_GRANTED_PRBS])
    assert granted == [50 * 250, 24 * 250, 6 * 250]
    both = run([Ue(flood(URLLC)), Ue(flood())], cell=Cell(sharing=True), split=(1, 4, 12))[1]
    assert (settled(both, Kpi.SUM_GRANTED_PRBS) >= [12 * 250, 35 * 250]).all()


def test_a_preview_matches_what_follows_and_changes_nothing():
    twin = Twin([Ue(flood()), Ue(Application("call"))], TwinConfig(command_delay_ms=0))
    twin.observe()
    twin.preview((15, 1, 1))
    foreseen = twin.preview((1, 4, 12))
    twin.apply(Command((1, 4, 12)))
    assert np.array_equal(foreseen.service, twin.observe().service)


@pytest.mark.parametrize(
    ("link", "fall", "errors"),
    [
        ("downlink", [Kpi.DL_CQI, Kpi.DL_MCS, Kpi.TX_BRATE], Kpi.TX_ERRORS),
        ("uplink", [Kpi.UL_SINR, Kpi.UL_MCS, Kpi.RX_BRATE], Kpi.RX_ERRORS),
    ],
)
def test_interference_shows_in_the_kpis(link, fall, errors):
    ues = [Ue(flood(uplink=link == "uplink"))]
    noisy = run(ues, interferers=[Interferer(waveform="noise", link=link, power_db=0)])[1]
    clean = run(ues)[1]
    assert all(settled(noisy, kpi) < settled(clean, kpi) for kpi in fall)
    assert settled(noisy, errors) > settled(clean, errors) == 0


@pytest.mark.parametrize(
    ("ues", "config", "cause"),
    [
        ([Ue(flood())] * 101, {}, "1 to 100 UEs"),
        ([Ue(flood(), imsi=1)] * 2, {}, "same IMSI"),
        ([Ue(flood(), slice=3)], {}, "starts in slice 3"),
        ([Ue(flood(), join_s=2, leave_s=1)], {}, "before it leaves"),
        ([Ue(flood())], {"channel": "cqi16"}, "unknown channel"),
        ([Ue(flood())], {"seconds": 1e9}, "seconds"),
    ],
)
def test_mistakes_are_named(ues, config, cause):
    with pytest.raises(UserError, match=cause):
        Twin(ues, TwinConfig(**config))


def granted_shares(cell, command=None):
    twin = Twin([Ue(flood(URLLC)), Ue(flood())], TwinConfig(cell=cell, channel="cqi9"))
    twin.apply(command or Command())
    seen = [twin.observe() for _ in range(4)][-1]
    return seen, seen.kpis[:, Kpi.SUM_GRANTED_PRBS] / seen.kpis[:, Kpi.SUM_GRANTED_PRBS].sum()


def test_a_cell_with_sharing_starts_as_configured_and_obeys_shares():
    mmtc, urllc, embb = Cell().slices
    cell = Cell(sharing=True, slices=[mmtc, urllc.changed(max_share=0.3), embb])
    seen, granted = granted_shares(cell)
    assert (seen.shares, seen.split) == (cell.configured, None)
    assert granted == pytest.approx([0.3, 0.7], abs=0.02)
    shares = ((0, 1), (0.6, 1), (0, 0.12))
    seen, granted = granted_shares(cell, Command(shares=shares))
    assert seen.shares == shares
    assert granted == pytest.approx([0.9, 0.1], abs=0.02)


def test_priority_is_strict():
    assert granted_shares(configure(Cell(), "priority"))[1].tolist() == [1, 0]


def test_no_fragment_of_a_datagram_that_was_cut_short_counts_as_delivered():
    total = run([Ue(packets([0.1] * 2, size=4000))], queue_packets=4)[0].deliveries()["embb"]
    assert (total.offered, total.dropped, total.delivered_bytes) == (6, 3, 4040)


def test_an_uplink_packet_waits_up_to_40_ms_for_its_request():
    twin, _ = run([Ue(packets(np.arange(200) * 0.101, 60, uplink=True))], seconds=21)
    assert [twin.service()["embb"].uplink.delay_ms(rank) for rank in (0, 100)] == [10, 49]


def test_fifteen_prbs_at_cqi_8_get_the_recorded_mcs():
    periods = run([Ue(flood(URLLC))], channel="cqi8")[1]
    assert settled(periods, Kpi.DL_MCS) == 14


@pytest.mark.parametrize("prbs", [6, 15, 75])
def test_every_lte_bandwidth_carries_both_links(prbs):
    cell = one_slice("round-robin", prbs=prbs)
    found = run([Ue(flood()), Ue(flood(uplink=True))], cell=cell)[0].service()["all"].figures()
    for link in ("downlink", "uplink"):
        assert found[f"{link}_mbps"] == pytest.approx(cell_mbps(cell, link)[9], rel=0.1)


def test_commands_take_their_measured_time_by_default():
    def delay_ms(seed):
        twin = Twin([Ue(flood())], TwinConfig(seed=seed, seconds=0.5))
        twin.apply(Command((6, 6, 5)))
        granted = sum(seen.kpis[0, Kpi.SUM_GRANTED_PRBS] for seen in iter(twin.observe, None))
        return (granted - 14 * 500) / (26 - 14)

    delays = [delay_ms(seed) for seed in range(40)]
    assert 10 < min(delays) < 50 < 220 < max(delays) <= 265


def test_the_lte_uplink_weakens_below_the_logged_cqis():
    good, weak = (run([Ue(flood(uplink=True))], channel=name)[1] for name in ("cqi6", "cqi2"))
    assert settled(good, Kpi.RX_BRATE) > 15 > 7 > settled(weak, Kpi.RX_BRATE)


def test_an_lte_run_compiles_neither_nr_nor_tcp():
    program = """
from sliceloop.traffic.models import Application
from sliceloop.twin import cell, flows, nr
cell.Twin([cell.Ue(Application("call"))]).observe()
assert not any(one.dispatcher().signatures for one in (nr.scheduler.run_link, flows._run))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
