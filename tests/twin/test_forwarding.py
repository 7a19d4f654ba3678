"""A user plane in front of an ample cell."""

import pytest

import sliceloop as sl


def served(cpu, *phases, delay=0, cost=1, **plane):
    ue = {"slice": "all", "channel": "cqi15", "traffic": phases}
    limits = {"low": 10, "high": 1000, "cost": cost, "delay": delay}
    scenario = sl.Scenario(
        seconds=20,
        slices={"all": {}},
        cells=[{"radio": "nr30", "prbs": 273, "tdd": "fdd", "ues": [ue]}],
        user_plane={"plant": "twin", "like_cells": 1, "cost_noise": 0, "limits": limits} | plane,
        controllers={"policy": "none", "cpu": cpu},
    )
    return sl.run(scenario).summary["slices"]["all"]


def constant(mbps, start_s=0, **more):
    return {"play": "constant", "mbps": mbps, "start_s": start_s, **more}


def test_the_fast_path_answers_a_step_unless_limits_lag():
    step = constant(20), constant(80, 10.5)
    fast, slow = served("default", *step), served("default", *step, delay=1)
    assert fast["p99_ms"] < 20 < 500 < slow["p99_ms"]
    assert fast["mean_usage"] < fast["mean_millicores"] < 1.25 * fast["mean_usage"]


def test_the_fast_path_takes_a_raise_back_within_the_second():
    bursts = [constant(mbps, at + 0.3 * (mbps < 80)) for at in range(2, 20, 2) for mbps in (80, 20)]
    seen = served("default", constant(20), *bursts)
    assert seen["p99_ms"] < 25
    assert seen["mean_millicores"] < 1.5 * seen["mean_usage"]


def test_the_uplink_costs_cpu_and_waits_in_a_buffer_of_its_own():
    upload = constant(20, direction="uplink")
    seen = served("static,millicores=100", upload, cost=10, uplink_buffer_mb=0.5)
    assert seen["mean_usage"] == pytest.approx(100, rel=0.02)
    assert seen["uplink_mbps"] == pytest.approx(10.5, rel=0.03)
    assert seen["uplink_p50_ms"] == pytest.approx(0.5 * 8 / 10 * 1000, rel=0.15)


def test_small_packets_can_cost_as_much_as_large_ones():
    small = constant(2, packet_bytes=150)
    assert served("static", small)["mean_usage"] == pytest.approx(2, rel=0.02)
    assert served("static", small, least_bytes=1500)["mean_usage"] == pytest.approx(20, rel=0.02)


def test_a_starved_plane_fills_its_buffer_and_loses_the_rest():
    starved = served("static,millicores=200", constant(40), cost=10, buffer_mb=0.5)
    assert starved["downlink_mbps"] == pytest.approx(21, rel=0.03)  # The first second is ample.
    assert starved["p50_ms"] == pytest.approx(0.5 * 8 / 20 * 1000, rel=0.15)


def test_waking_costs_cpu():
    usage = served("static", constant(20), overhead=7)["mean_usage"]
    assert usage == pytest.approx(27, rel=0.02)
