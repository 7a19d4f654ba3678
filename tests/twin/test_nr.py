import runpy
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from twin import reference

from sliceloop.core.cell import Cell
from sliceloop.core.link import cell_mbps, prb_limits
from sliceloop.core.radio import Command, Service
from sliceloop.core.slices import Slice
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.traffic.play import Phase
from sliceloop.traffic.trace import Trace
from sliceloop.twin.cell import Twin, TwinConfig, Ue

OCUDU = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/twin_ocudu.py"))
CELL = Cell(radio="nr30", prbs=51, modulation="qam64", bler=0)


def stream(mbps, direction="downlink", play="constant", size=1400, seed=0):
    return Phase(play=play, mbps=mbps, direction=direction, packet_bytes=size).open(seed)


def run(ues, cell=CELL, command=None, seconds=4, **config):
    twin = Twin(ues, TwinConfig(**{"cell": cell, "seconds": seconds, "channel": "cqi9"} | config))
    twin.apply(command or Command())
    return twin, list(iter(twin.observe, None))


def mbps(periods, kpi=Kpi.TX_BRATE):
    return np.mean([seen.kpis[:, kpi] for seen in periods[1:]], axis=0)


@st.composite
def slices(draw, count):
    found = []
    for index in range(count):
        least = draw(st.sampled_from([0, 0, 8, 100 // count]))
        found.append(
            Slice(
                name=str(index),
                dedicated_share=draw(st.sampled_from([0, 0, least])) / 100,
                min_share=least / 100,
                max_share=draw(st.sampled_from([100, 100, least, max(least, 40)])) / 100,
                scheduler_priority=draw(st.sampled_from([0, 0, 5])),
            )
        )
    return found


@settings(max_examples=60)
@given(
    st.integers(1, 6).flatmap(slices),
    st.sampled_from([("nr30", 51, "DDDDDDSUUU"), ("nr15", 25, "fdd"), ("nr30", 162, "DDSU")]),
    st.integers(1, 20),
    st.integers(0, 2**31),
)
def test_the_kernel_agrees_with_a_plain_scheduler(parts, carrier, count, seed):
    radio, prbs, tdd = carrier
    cell = Cell(radio=radio, prbs=prbs, tdd=tdd, bler=0, slices=parts, period_ms=200)
    rng, slots = np.random.default_rng(seed), 200 * cell.slots_per_ms
    plain = [
        reference.Part(
            round(100 * one.dedicated_share) * prbs // 100, *limits, one.scheduler_priority, []
        )
        for one, limits in zip(parts, prb_limits(cell, cell.configured), strict=True)
    ]
    ues, receivers = [], []
    for home, cqi in zip(
        rng.integers(len(parts), size=count), rng.integers(1, 16, count), strict=True
    ):
        born = np.sort(rng.integers(slots, size=rng.choice([0, 20, 300])))
        sizes = rng.integers(40, 1501, len(born))
        trace = Trace((born + 0.5) / (5 * slots), sizes, np.zeros(len(born), bool))
        ues.append(Ue(trace, home=int(home), channel=f"cqi{cqi}"))
        receivers.append(reference.Receiver(cqi, deque(zip(born, sizes, strict=True))))
        plain[home].ues.append(receivers[-1])
    reference.simulate(cell, plain, slots)
    seen = Twin(ues, TwinConfig(cell=cell)).observe()
    assert seen.kpis[:, Kpi.SUM_GRANTED_PRBS].tolist() == [ue.prbs for ue in receivers]
    assert seen.service[:, Service.DELIVERED].tolist() == [len(ue.delays) for ue in receivers]
    delays = seen.service[:, Service.DELAY_SUM_MS] * cell.slots_per_ms
    assert delays.tolist() == [sum(ue.delays) for ue in receivers]


@pytest.mark.parametrize("direction", ["downlink", "uplink"])
@pytest.mark.parametrize(
    "carrier",
    [
        {"radio": "nr30", "prbs": 106, "layers": 2},
        {"radio": "nr30", "prbs": 273, "layers": 4, "tdd": "DDDSU", "special_symbols": 10},
        {"radio": "nr15", "prbs": 11, "bler": 0.05},
        {"radio": "nr15", "prbs": 79, "tdd": "DSUUU", "modulation": "qam64"},
    ],
)
def test_a_full_buffer_gets_the_rate_that_policies_reckon_with(carrier, direction):
    expected = cell_mbps(cell := Cell(**carrier), direction)[9]
    twin, _ = run([Ue(stream(1.2 * expected, direction), home=2)], cell)
    found = twin.service()["embb"].figures()[f"{direction}_mbps"]
    assert found == pytest.approx(expected, rel=0.03)


def test_a_minimum_caps_a_lone_ue_once_another_slice_has_one():
    ues = [Ue(stream(30), home=2), Ue(stream(1e-6), home=1)]
    shares = ((0, 1), (0.31, 1), (0.54, 1))
    assert mbps(run(ues, command=Command(shares=shares))[1])[0] == pytest.approx(10.48, rel=0.01)
    assert mbps(run(ues[:1], command=Command(shares=shares))[1]) == pytest.approx(19.01, rel=0.01)


def test_dedicated_prbs_are_not_lent_until_a_command_changes_their_slice():
    mmtc, urllc, embb = CELL.slices
    cell = CELL.changed(slices=[mmtc.changed(dedicated_share=0.5, min_share=0.5), urllc, embb])
    rates = [
        mbps(run([Ue(stream(30), home=2)], cell, Command(shares=shares))[1])[0]
        for shares in (((0.5, 1), (0.1, 1), (0, 1)), ((0.4, 1), (0, 1), (0, 1)))
    ]
    assert rates == pytest.approx([10, 19], rel=0.03)


def test_minimums_that_exceed_the_cell_give_equal_parts():
    ues = [Ue(stream(30), home=home) for home in range(3)]
    rates = mbps(run(ues, command=Command(shares=((0.6, 1),) * 3))[1])
    assert rates == pytest.approx([6.3] * 3, rel=0.05)


def test_ratios_and_caps_bind_the_uplink():
    ues = [Ue(stream(30, "uplink"), home=0)]
    _, periods = run(ues, command=Command(shares=((0, 0.08), (0, 1), (0, 1))), uplink_sinr_db=22)
    assert mbps(periods, Kpi.RX_BRATE) == pytest.approx(1.32, rel=0.01)
    twin = Twin(ues, TwinConfig(cell=CELL, seconds=2, uplink_sinr_db=22))
    twin.cap_ue(twin.imsis[0], 3 / 51)
    assert mbps(list(iter(twin.observe, None)), Kpi.RX_BRATE) == pytest.approx(1.32, rel=0.01)


def test_delay_includes_the_wait_for_a_slot_air_time_and_retransmissions():
    def delays(direction="downlink", **carrier):
        source = stream(0.05, direction, "poisson", 100)
        service = run([Ue(source, home=1)], CELL.changed(**carrier), seconds=60)[0].service()
        link = getattr(service["urllc"], direction)
        return [link.delay_ms(rank) for rank in (0, 85, 99.9)]

    assert delays(tdd="fdd") == [1, 1, 1]
    assert delays() == [1, 2, 2.5]
    assert delays(tdd="fdd", bler=0.05)[1:] == [1, pytest.approx(7, abs=3)]
    assert delays("uplink")[2] == pytest.approx(26, abs=2)
    assert delays("uplink", tdd="fdd")[2] == pytest.approx(24, abs=1)


def test_the_uplink_follows_the_channel_and_reports_what_was_sent():
    cell = Cell(radio="nr30", prbs=106)
    weak, good = (run([Ue(stream(8, "uplink"))], cell, channel=c)[1] for c in ("cqi2", "cqi12"))
    assert mbps(good, Kpi.RX_BRATE) == pytest.approx(8.2, rel=0.05)
    assert mbps(weak, Kpi.RX_BRATE) < 4
    assert mbps(good, Kpi.UL_SINR) - mbps(weak, Kpi.UL_SINR) == pytest.approx(21)
    assert mbps(good, Kpi.RX_ERRORS) == pytest.approx(1, abs=0.7)


def test_the_queue_holds_six_megabytes():
    twin, periods = run([Ue(stream(100), home=2)])
    assert periods[-1].kpis[0, Kpi.DL_BUFFER] == pytest.approx(6.17e6, rel=0.01)
    assert twin.deliveries()["embb"].dropped > 0


def test_it_fills_the_kpis_that_it_claims_and_no_others():
    twin, periods = run([Ue(stream(1))])
    filled = {name for name, value in zip(NAMES, periods[0].kpis[0], strict=True) if value == value}
    assert filled == twin.capabilities.kpis


def test_full_buffer_rates_match_ocudus(data):
    for folder in (data / "ocudu_du").glob("cqi_*"):
        assert OCUDU["errors"](OCUDU["sweep"](folder)).max() < 0.03
    assert OCUDU["errors"](OCUDU["upload"](data / "ocudu_du/xapp_uplink")).max() < 0.08


def test_slice_rates_match_ocudus(data):
    pairs = np.vstack([OCUDU["steps"](folder) for folder in (data / "ocudu_du").glob("steps_*")])
    assert len(pairs) > 100
    assert (np.quantile(OCUDU["errors"](pairs), [0.5, 0.9]) < [0.04, 0.1]).all()


@pytest.mark.parametrize("arm", ["static", "all_minimums_3mbps", "few_minimums_3mbps"])
def test_tenants_fare_as_on_ocudu(data, arm):
    both = OCUDU["tenants"](data / "ocudu_du/tenants0", arm)
    assert OCUDU["errors"](np.column_stack([rates.mean(axis=0) for rates in both])).max() < 0.08
    assert OCUDU["close_violation"](*(OCUDU["violation_share"](rates, 3) for rates in both))


def test_arms_rank_as_on_ocudu(data):
    arms = [OCUDU["late_share"](data, run.name) for run in (data / "ocudu_du").glob("traceC_*")]
    assert all(OCUDU["close_late"](*arm) for arm in arms)
    assert OCUDU["misranked"](arms) == (0, 13)
