import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command
from sliceloop.core.slices import Sla, Slice
from sliceloop.loop.tally import headline
from sliceloop.traffic.play import Phase
from sliceloop.traffic.source import SILENCE, Part, Playlist
from sliceloop.twin.cell import Twin, TwinConfig, Ue


def constant(mbps, direction="downlink"):
    return Phase(play="constant", mbps=mbps, direction=direction).open(0)


def service(source, seconds=10, radio="nr30", **promise):
    cell = Cell(radio=radio, prbs=50, slices=[Slice(name="a", **promise), Slice(name="b")])
    twin = Twin([Ue(source, home=0)], TwinConfig(cell=cell, seconds=seconds, channel="cqi9"))
    list(iter(twin.observe, None))
    return twin.service()


@pytest.mark.parametrize(
    ("offered", "share", "sla", "rate", "delay"),
    [
        (1, 0.1, Sla(mbps=5), 0, None),  # it is slow, but nothing is held back
        (4, 0.1, Sla(mbps=5), 1, None),
        (9, 0.2, Sla(mbps=5), 0, None),  # it is held back, but gets what is promised
        (9, 0.2, Sla(mbps=5, delay_ms=10), 0, 0),  # it offers more than is owed
        (9, 0.2, Sla(delay_ms=10), None, 1),
        (1, 1.0, Sla(mbps=5, delay_ms=2), 0, 1),
        (1, 1.0, Sla(delay_ms=2, reliability=0.5), None, 0),
        (1, 0.0, Sla(mbps=5, delay_ms=10), 1, 1),  # no packet ever leaves the queue
    ],
)
def test_each_clause_fails_as_defined(offered, share, sla, rate, delay):
    found = service(constant(offered), max_share=share, downlink=sla)["a"].figures()
    assert found.get("downlink_rate_violation_share") == rate
    assert found.get("downlink_delay_violation_share") == delay
    assert found["violation_share"] == max(rate or 0, delay or 0)


@pytest.mark.parametrize("radio", ["lte", "nr30"])
def test_the_uplink_has_its_own_clauses_and_figures(radio):
    light, heavy = (
        service(constant(mbps, "uplink"), radio=radio, uplink=Sla(mbps=20))["a"].figures()
        for mbps in (2, 40)
    )
    assert light["uplink_mbps"] == pytest.approx(2, rel=0.01)
    assert (light["violation_share"], heavy["violation_share"]) == (0, 1)
    assert light["uplink_late_share"] < 0.1 < 0.9 < heavy["uplink_late_share"]


def test_only_seconds_with_traffic_count_and_only_slices_with_an_sla():
    source = Playlist([Part(0, constant(1)), Part(2.5, SILENCE)])
    both = service(source, downlink=Sla(delay_ms=1))
    assert (both["a"].violated_s, both["a"].traffic_s) == (3, 3)
    assert "violation_share" not in both["b"].figures()
    assert headline(both) == {"violation_share": 1}


def test_runs_add_up_and_stay_small():
    first = service(constant(40), downlink=Sla(mbps=50))["a"]
    second = service(constant(1), 30, downlink=Sla(mbps=50))["a"]
    total = sum([first, second] * 100, second)
    assert (first + second).figures()["violation_share"] == 0.25
    assert (first + second).wholes()["violation_share"] == 40
    assert len(total.downlink.delays) == 100 * len(first.downlink.delays) + 101 * len(
        second.downlink.delays
    )
    assert len(pickle.dumps(total)) < 25_000


@settings(max_examples=40)
@given(
    st.integers(0, 99),
    st.sampled_from([0.3, 3, 8]),
    st.lists(st.integers(1, 6), min_size=1, max_size=8),
)
def test_violations_agree_with_a_count_over_the_packet_log(seed, mbps, sizes):
    sla = Sla(mbps=3, delay_ms=20, reliability=0.9)
    cell = Cell(slices=[Slice(name="a", downlink=sla)])
    played = Phase(play="poisson", mbps=mbps).open(seed).window(0, 6)
    config = TwinConfig(cell=cell, seconds=9, channel="cqi9", record_packets=True, seed=seed)
    twin = Twin([Ue(played)], config)
    for period, _ in enumerate(iter(twin.observe, None)):
        twin.apply(Command((sizes[period // 3 % len(sizes)],)))
    _, born, size, delay = twin.take_packets().T
    assert len(born) == len(played)
    sent, waiting, held = delay >= 0, np.zeros(9000, bool), np.zeros(9000, bool)
    for start, wait in zip(born, delay, strict=True):
        waiting[start : start + max(wait, 0)] = True
        held[slice(start + 100, start + wait) if wait >= 0 else start] = True
    failed = traffic = 0
    for second, (busy, back) in enumerate(
        zip(waiting.reshape(9, -1), held.reshape(9, -1), strict=True)
    ):
        own = born // 1000 == second
        served = size[sent & ((born + delay - 1) // 1000 == second)].sum()
        slow = back.any() and served * 8e-3 < 0.95 * 3 * busy.sum()
        late = 10 * (own & (~sent | (delay > 20))).sum() > own.sum()
        failed += slow or (late and size[own].sum() * 8e-6 <= 3)
        traffic += own.any() or busy.any()
    found = twin.service()["a"]
    assert (found.violated_s, found.traffic_s) == (failed, traffic)


def test_excused_seconds_are_reported():
    sla = Sla(mbps=5, delay_ms=10)
    over, under = (service(constant(mbps), downlink=sla)["a"].figures() for mbps in (9, 1))
    assert (over["excused_share"], under["excused_share"]) == (1, 0)
    assert "excused_share" not in service(constant(9), downlink=Sla(delay_ms=10))["a"].figures()


@pytest.mark.parametrize(("share", "violated"), [(1, False), (0, True)])
def test_a_ue_that_leaves_is_owed_only_its_late_packets(share, violated):
    part = Slice(name="a", max_share=share, uplink=Sla(delay_ms=100, reliability=1))
    ues = [Ue(constant(2, "uplink"), join_s=i, leave_s=i + 1.5) for i in range(5)]
    twin = Twin(ues, TwinConfig(cell=Cell(radio="nr30", slices=[part]), seconds=7))
    list(iter(twin.observe, None))
    found = twin.service()["a"]
    assert (found.violated_s > 0, found.uplink.dropped > 0) == (violated, violated)
