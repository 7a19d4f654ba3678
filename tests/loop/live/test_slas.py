"""Live verdicts against the twin's own, and against what OCUDU's real DU did."""

import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ran.ocudu.test_recorded_du import Recording, replayed

from sliceloop import Cell, Kpi, Observation, Scenario, Sla, Slice
from sliceloop.core.radio import Service
from sliceloop.loop.live.slas import STATES, SlaWatch
from sliceloop.loop.verdicts import judged

TRIAL = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "live_slas.py"))["trial"]
CALLS = [{"play": "poisson", "mbps": 0.4, "packet_bytes": 200}]
UPLOAD = [{"play": "constant", "mbps": 9, "direction": "uplink"}]
LAB = Scenario(
    seconds=12,
    slices={
        "robots": {"snssai": "2", "downlink": {"delay_ms": 15}},
        "near": {"snssai": "1:1", "downlink": {"mbps": 3}},
        "far": {"snssai": "1:2", "downlink": {"mbps": 3.5}},
        "camera": {"snssai": "1:3", "uplink": {"mbps": 30}},
        "internet": {"snssai": "1"},
    },
    cells=[
        {
            "radio": "nr30",
            "prbs": 51,
            "ues": [
                {"slice": "robots", "traffic": CALLS, "channel": "cqi12"},
                {"slice": "near", "traffic": "tcp", "channel": "cqi15"},
                {"slice": "far", "traffic": "tcp", "channel": "cqi3"},
                {"slice": "camera", "traffic": UPLOAD, "channel": "cqi2"},
                {"slice": "internet", "traffic": "tcp", "channel": "cqi12"},
            ],
        }
    ],
)


def verdicts(watch):
    slices = judged({"slices": {name: watch.figures(name) for name in watch.states}}, 0.2)["slices"]
    return {name: (one["met"], one["cause"]) for name, one in slices.items()}


@pytest.mark.parametrize("route", ["websocket", "e2 slices", "scope"])
def test_the_live_verdict_brackets_the_twins_own(route):
    service, watch, _ = TRIAL(LAB, route, "configured")
    for name, seconds in watch.seconds.items():
        assert seconds["violated"] <= service[name].violated_s
        assert service[name].violated_s <= seconds["violated"] + seconds["unjudged"]
    camera = {"websocket": (False, "uplink rate"), "e2 slices": (None, None), "scope": (True, None)}
    assert verdicts(watch) == {
        "robots": (None, None),
        "near": (True, None),
        "far": (False, "downlink rate"),
        "camera": camera[route],
    }
    assert ("cannot show that 99% met 15 ms" in str(watch.states["robots"])) == (route != "scope")


@pytest.mark.parametrize("route", ["websocket", "e2 slices", "e2 ues", "scope"])
def test_by_every_route_the_default_mends_a_guarantee_that_the_configuration_fails(route):
    rates = {"far": 3 if route == "scope" else 3.5, "near": 3}
    slices = [s.changed(uplink=None) for s in LAB.slices]
    slices = [s.changed(downlink=Sla(mbps=rates[s.name])) if s.name in rates else s for s in slices]
    left, mended = (TRIAL(LAB.changed(slices=slices), route, p) for p in ("configured", "default"))
    assert left[0]["far"].violated_s >= 11
    assert sum(one.violated_s for one in mended[0].values()) <= 3
    assert mended[0]["internet"].figures()["downlink_mbps"] > 1
    assert not mended[2]["mismatches"]


def one_slice(sla, periods, period_ms=250, home=0):
    """The watch after periods of one UE's rate, queue, packets, drops and mean delay."""
    cell = Cell(radio="nr30", period_ms=period_ms, slices=[Slice(name="a", downlink=sla)])
    watch = SlaWatch(cell)
    for mbps, queued, packets, dropped, mean_ms in periods:
        kpis, service = np.zeros((1, len(Kpi))), np.full((1, len(Service)), np.nan)
        kpis[0, [Kpi.TX_BRATE, Kpi.DL_BUFFER]] = mbps, queued
        columns = [Service.OFFERED, Service.DROPPED, Service.DELAY_SUM_MS]
        service[0, columns] = packets, dropped, packets * mean_ms
        watch(Observation(0, cell, np.array([7]), kpis, np.array([home]), None, service=service))
    return watch


@pytest.mark.parametrize(
    ("sla", "period", "state"),
    [
        (Sla(delay_ms=15), (1, 0, 100, 0, 2), "unjudged"),
        (Sla(delay_ms=15), (1, 0, 100, 0, 20), "violated"),
        (Sla(delay_ms=15), (1, 0, 100, 2, 2), "violated"),
        (Sla(delay_ms=100, reliability=0.9), (1, 0, 100, 0, 2), "kept"),
        (Sla(delay_ms=15), (0, 9000, 0, 0, 0), "violated"),
        (Sla(delay_ms=15), (0, 0, 0, 0, 0), "idle"),
        (Sla(delay_ms=15), (1, 0, 0, 0, 0), "unjudged"),  # RLC's reports have stopped
        (Sla(mbps=5), (1, 0, 100, 0, 2), "kept"),
        (Sla(mbps=5), (1, 90_000, 20, 0, 700), "violated"),
        (Sla(mbps=5), (5, 900_000, 100, 0, 1400), "kept"),
        (Sla(mbps=5), (np.nan, np.nan, np.nan, np.nan, np.nan), "unjudged"),
    ],
)
def test_a_second_gets_only_the_state_that_its_counters_support(sla, period, state):
    assert one_slice(sla, [period] * 8).states["a"].state == state


def test_a_burst_that_leaves_in_the_next_period_is_not_called_late():
    burst = [(0, 10_000, 50, 0, 0), (0.3, 0, 1, 0, 250), (0, 0, 0, 0, 0), (0, 0, 0, 0, 0)]
    assert one_slice(Sla(delay_ms=15), burst).states["a"].state == "unjudged"


def test_over_kpm_a_slice_that_is_shut_out_with_a_full_queue_is_not_called_idle():
    cell = Cell(radio="nr30", period_ms=1000, slices=[Slice(name="a", downlink=Sla(mbps=5))])
    watch, kpis = SlaWatch(cell), np.full((1, len(Kpi)), np.nan)
    for mbps, delay_ms, drops in [(1, 9000, 3), (0, np.nan, 0), (0, np.nan, 0)]:
        (kpis := kpis.copy())[0, [Kpi.TX_BRATE, Kpi.RX_BRATE]] = mbps, 0
        told = {"dl_offered_bytes": mbps * 125e3, "dl_delay_ms": delay_ms, "dl_drop_ratio": drops}
        counters = {key: np.array([value], float) for key, value in told.items()}
        seen = Observation(0, cell, np.array([7]), kpis, np.array([0]), None, counters=counters)
        assert watch(seen) == ["violated"]


def test_a_slice_is_not_called_idle_while_its_ues_may_be_among_the_unknown():
    watch = one_slice(Sla(mbps=5), [(1, 90_000, 20, 0, 700)] * 4, home=-1)
    assert str(watch.states["a"]) == "not judgeable (no UE is known to be in it)"


@given(
    st.lists(st.tuples(*[st.sampled_from([0, 1, 40, 1e6, np.nan])] * 5), max_size=9),
    st.sampled_from([250, 1000, 3000]),
)
def test_every_second_is_counted_once_whatever_is_reported(periods, period_ms):
    seconds = one_slice(Sla(mbps=2, delay_ms=20), periods, period_ms).seconds["a"]
    assert sum(seconds[state] for state in STATES) == len(periods) * period_ms // 1000


def test_the_real_dus_counters_find_the_seconds_in_which_its_packets_were_late(data, tmp_path):
    real = Recording(data, "traceB_default", tmp_path)
    calls = [ue["rnti"] for ue in real.setup["ues"] if ue["slice"] == "urllc"]
    cell = Cell(radio="nr30", slices=[Slice(name="calls", downlink=Sla(delay_ms=30))])
    watch, states = SlaWatch(cell), []
    for seen in replayed(real.frames(start=0), real.cell)[0][1:]:
        slices = np.where(np.isin(seen.ues, calls), 0, -1)
        states += (
            watch(Observation(0, cell, seen.ues, seen.kpis, slices, None, service=seen.service))
            or ()
        )
    truth = real.truth().filter(pl.col("rnti").is_in(calls))
    worst_ms = truth.group_by(pl.col("start_ms") // 1000).agg(pl.max("delay_max_ms"))
    late = {second for second, ms in worst_ms.iter_rows() if ms and ms > 30}
    violated = {second for second, state in enumerate(states) if state == "violated"}
    assert violated
    assert all(late & {second, second + 1} for second in violated)  # its seconds start later
    assert "kept" not in states


@pytest.mark.parametrize("arm", ["free", "few_minimums_3mbps"])
def test_the_real_dus_tenants_get_the_violations_that_their_rates_show(data, arm):
    rows = pl.read_csv(data / "ocudu_du" / "tenants0" / f"{arm}.csv.gz").filter(pl.col("slice") < 6)
    rates = rows["mbps"].to_numpy()[: len(rows) // 20 * 20].reshape(-1, 5)
    cell = Cell(radio="nr30", slices=[Slice(name=n, downlink=Sla(mbps=3)) for n in "abcde"])
    watch = SlaWatch(cell)
    for mbps in rates:
        kpis = np.zeros((5, len(Kpi)))
        kpis[:, Kpi.TX_BRATE], kpis[:, Kpi.DL_BUFFER] = mbps, 60_000  # as the rig kept them
        watch(Observation(0, cell, np.arange(5), kpis, np.arange(5), None))
    short = (rates.reshape(-1, 4, 5).mean(axis=1) < 0.95 * 3).sum()
    assert sum(one["violated"] for one in watch.seconds.values()) == pytest.approx(short, abs=6)
