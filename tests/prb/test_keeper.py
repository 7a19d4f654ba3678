from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.cell import Cell, percentages
from sliceloop.core.errors import UserError
from sliceloop.core.link import cell_mbps
from sliceloop.core.radio import Observation
from sliceloop.core.slices import Slice
from sliceloop.experiment.scenario.outcome import SimulatedCell
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.load import configure, load_policy
from sliceloop.prb.needs import NeedsTracker, promises

NR = {"radio": "nr30", "prbs": 51, "modulation": "qam64", "layers": 1, "bler": 0}
LTE = {"radio": "lte", "prbs": 50}


def ue(name, cqi, mbps, count=1, **phase):
    traffic = [{"play": "constant", "mbps": mbps, **phase}]
    return {"slice": name, "channel": f"cqi{cqi}", "traffic": traffic, "count": count}


def rate(mbps, link="downlink", **more):
    return {link: {"mbps": mbps}, **more}


def run(slices, ues, policy="default", carrier=NR, **settings):
    """Each slice's figures, and every period's observation and command."""
    scenario = Scenario(
        seconds=20,
        slices=slices,
        cells=[carrier | {"ues": ues}],
        controllers={"policy": policy},
        user_plane={"plant": "none"},
        **settings,
    )
    steps = []
    outcome = SimulatedCell(scenario).run([lambda *step: steps.append(step)])
    return outcome.summary()["slices"], steps


def kept(figures):
    """Whether at most the first two seconds failed, which no controller can see coming."""
    return figures["violation_share"] <= 0.1


WEAK = {"weak": rate(4), "strong": rate(4), "web": {}}
WEAK_UES = [ue("weak", 5, 20), ue("strong", 13, 30), ue("web", 10, 20)]


@pytest.mark.parametrize("delay_ms", [0, 250])
def test_a_tenant_that_an_equal_share_fails_gets_its_rate(delay_ms):
    before, _ = run(WEAK, WEAK_UES, "configured")
    after, steps = run(WEAK, WEAK_UES, radio={"command_delay_ms": delay_ms})
    assert before["weak"]["violation_share"] > 0.9
    assert kept(after["weak"])
    assert kept(after["strong"])
    assert after["web"]["downlink_mbps"] > 2
    assert [share.least > 0 for share in steps[-1][0].shares] == [True, False, False]


def test_what_no_one_needs_goes_to_the_best_channel():
    slices = {"weak": rate(2), "strong": rate(1), "fair": rate(1)}
    ues = [ue("weak", 4, 20), ue("strong", 15, 40), ue("fair", 8, 20)]
    before, after = (run(slices, ues, policy)[0] for policy in ("configured", "default"))
    assert [kept(figures["weak"]) for figures in (before, after)] == [False, True]
    assert all(map(kept, after.values()))
    carried = [sum(one["downlink_mbps"] for one in arm.values()) for arm in (before, after)]
    assert carried[1] > 0.97 * carried[0]


def test_a_minimum_for_a_deadline_is_no_reason_to_favour_a_channel():
    slices = {"robots": {"downlink": {"mbps": 1, "delay_ms": 5}}, "a": {}, "b": {}}
    robots = ue("robots", 7, 0.2, count=4, packet_bytes=200)
    _, steps = run(slices, [robots, ue("a", 15, 40), ue("b", 8, 20)])
    assert [share.least > 0 for share in steps[-1][0].shares] == [True, False, False]


@pytest.mark.parametrize(
    ("slices", "ues"),
    [
        ({"a": {}, "b": {}}, [ue("a", 5, 20), ue("b", 9, 20)]),
        ({"a": rate(3), "b": {}}, [ue("a", 12, 30), ue("b", 9, 20)]),
        ({"a": rate(15), "b": {}}, [ue("a", 9, 30), ue("b", 9, 0.01)]),
        ({"mmtc": {}}, [ue("mmtc", 9, 0.01), ue("urllc", 9, 1), ue("embb", 9, 30)]),
    ],
    ids=["no SLA", "safe", "alone", "call and download"],
)
def test_nothing_is_commanded_while_the_slas_are_safe(slices, ues):
    _, steps = run(slices, ues)
    assert {(command.split, command.shares) for _, command in steps} == {(None, None)}


def test_a_minimum_is_lifted_when_the_others_fall_silent():
    quiet = {"play": "constant", "mbps": 0.01, "start_s": 8}
    ues = [WEAK_UES[0], *({**one, "traffic": [*one["traffic"], quiet]} for one in WEAK_UES[1:])]
    _, steps = run(WEAK, ues, radio={"queue_packets": 128})
    last, _ = steps[-1]
    assert any(command.shares for _, command in steps)
    assert last.shares == last.cell.configured
    assert last.kpis[0, Kpi.TX_BRATE] > 0.97 * cell_mbps(last.cell, "downlink")[5]


@pytest.mark.parametrize("carrier", [NR, LTE], ids=["ocudu", "scope"])
@pytest.mark.parametrize("first", ["a", "b"])
def test_slas_that_cannot_all_fit_yield_by_priority(first, carrier):
    slices = {name: rate(8, priority=1 if name == first else 2) for name in "ab"} | {"web": {}}
    figures, _ = run(slices, [ue("a", 7, 20), ue("b", 8, 20), ue("web", 9, 20)], carrier=carrier)
    assert [kept(figures[name]) for name in "ab"] == [name == first for name in "ab"]


def test_on_hard_slices_a_hopeless_sla_is_served_as_best_effort():
    robots = {"priority": 1, "downlink": {"mbps": 2, "delay_ms": 15}}
    slices = {"robots": robots, "greedy": rate(60, priority=2), "web": {}}
    ues = [ue("robots", 9, 0.4, 4, packet_bytes=200), ue("greedy", 9, 60), ue("web", 9, 4)]
    figures, _ = run(slices, ues, carrier=LTE)
    assert kept(figures["robots"])
    assert figures["web"]["downlink_mbps"] > 3.9


@pytest.mark.parametrize(("offered", "least"), [(4, 3.9), (20, 6)])
def test_on_hard_slices_a_flood_takes_no_more_than_its_part_of_best_effort(offered, least):
    figures, _ = run({"a": {}, "b": {}}, [ue("a", 9, 60), ue("b", 9, offered)], carrier=LTE)
    assert figures["b"]["downlink_mbps"] > least
    assert figures["a"]["downlink_mbps"] + figures["b"]["downlink_mbps"] > 13


def test_a_tenant_that_floods_gets_its_rate_and_harms_no_one():
    slices = {"flood": {"priority": 1, "downlink": {"mbps": 2, "delay_ms": 20}}, "video": rate(11)}
    ues = [ue("flood", 9, 40), ue("video", 9, 11)]
    assert not kept(run(slices, ues, "priority")[0]["video"])
    assert all(map(kept, run(slices, ues)[0].values()))


@pytest.mark.parametrize("sharing", [True, False])
def test_the_uplink_is_served_too(sharing):
    carrier = NR | {"sharing": sharing}
    mbps = 0.6 * cell_mbps(Cell(**NR), "uplink")[9]
    slices = {"camera": rate(mbps, "uplink"), "a": {}, "b": {}}
    ues = [ue(name, 9, mbps if name == "camera" else 15, direction="uplink") for name in slices]
    assert not kept(run(slices, ues, "configured", carrier)[0]["camera"])
    assert kept(run(slices, ues, carrier=carrier)[0]["camera"])


def test_a_urllc_load_that_fits_is_carried_beside_a_download():
    ues = [ue("urllc", 9, 14), ue("embb", 9, 30)]
    assert run({"urllc": {}}, ues, "configured")[0]["urllc"]["late_share"] > 0.9
    figures, _ = run({"urllc": {}}, ues)
    assert figures["urllc"]["late_share"] < 0.05
    assert figures["embb"]["downlink_mbps"] > 4


def test_configured_limits_of_best_effort_and_maximums_stand():
    slices = {"weak": rate(4, max_share=0.65), "strong": rate(9), "web": {"min_share": 0.1}}
    figures, steps = run(slices, WEAK_UES)
    commands = [command.shares for _, command in steps if command.shares]
    assert commands
    assert all(weak.most <= 0.65 and web.most >= 0.1 for weak, _, web in commands)
    assert figures["web"]["downlink_mbps"] > 0.09 * cell_mbps(Cell(**NR))[10]


def test_a_configured_minimum_that_only_caps_is_lifted():
    slices = {"robots": {"downlink": {"delay_ms": 15}}, "web": {"min_share": 0.1}}
    ues = [ue("robots", 9, 0.2, count=2, packet_bytes=200), ue("web", 9, 30)]
    capped, lifted = (run(slices, ues, policy)[0] for policy in ("configured", "default"))
    assert capped["web"]["downlink_mbps"] < 4 < 16 < lifted["web"]["downlink_mbps"]
    assert kept(lifted["robots"])


def test_the_capacity_is_learnt_from_a_full_link():
    _, steps = run(WEAK, WEAK_UES, "configured")
    cell = steps[0][0].cell
    tracker = NeedsTracker(cell, promises(cell))
    for observation, _ in steps:
        kpis = observation.kpis.copy()
        kpis[:, Kpi.TX_BRATE] *= 0.8
        tracker.update(replace(observation, kpis=kpis))
    assert tracker.capacity == pytest.approx([0.8, 1], abs=0.04)


def test_a_ue_that_has_lost_its_link_is_no_reason_to_limit_another():
    cell = Cell(**NR, slices=[Slice(name="video", **rate(12)), Slice(name="web")])
    kpis, policy = np.zeros((3, len(Kpi))), load_policy("default")
    kpis[:, Kpi.DL_CQI], kpis[:, Kpi.DL_BUFFER] = 9, (0, 6e6, 0)
    kpis[:, Kpi.TX_BRATE] = 12, 0, 0.1
    observation = Observation(0, cell, np.arange(3), kpis, np.array([0, 1, 1]), None)
    assert {policy.decide(observation, period / 4) for period in range(20)} == {None}


def test_a_slice_that_a_configured_priority_starves_is_helped():
    slices = {"video": rate(4), "web": {"scheduler_priority": 5}}
    figures, _ = run(slices, [ue("video", 9, 4), ue("web", 9, 30)])
    assert kept(figures["video"])


@pytest.mark.parametrize("link", ["downlink", "uplink"])
@pytest.mark.parametrize("name", ["video", "web"])
def test_a_lone_transfer_keeps_its_rate(name, link):
    slices = {"robots": {"downlink": {"delay_ms": 10}}, "video": rate(6, link), "web": {}}
    transfer = {"slice": name, "channel": "cqi9", "traffic": [{"play": "tcp", "direction": link}]}
    ues = [transfer, *(ue(one, 9, 0.02, packet_bytes=200) for one in slices)]
    free, controlled = (run(slices, ues, policy)[0] for policy in ("configured", "default"))
    assert controlled[name][f"{link}_mbps"] > 0.97 * free[name][f"{link}_mbps"] > 3


def test_weights_are_refused_where_they_would_do_nothing():
    with pytest.raises(UserError, match="give each slice a priority"):
        configure(Cell(**NR), "default,weights=1:2:1")


def test_a_rate_is_held_where_no_buffers_are_reported():
    default = load_policy("default")

    def blind(observation, now):
        kpis = observation.kpis.copy()
        kpis[:, [Kpi.DL_BUFFER, Kpi.UL_BUFFER]] = np.nan
        return default.decide(replace(observation, kpis=kpis), now)

    figures, _ = run(WEAK, WEAK_UES, blind)
    assert kept(figures["weak"])
    assert kept(figures["strong"])


def test_it_reads_only_what_ocudu_reports():
    _, steps = run(WEAK, WEAK_UES)
    reported = [Kpi.TX_BRATE, Kpi.RX_BRATE, Kpi.DL_BUFFER, Kpi.UL_BUFFER, Kpi.DL_CQI, Kpi.UL_MCS]
    policy = load_policy("default")
    for observation, command in steps:
        kpis = np.full_like(observation.kpis, np.nan)
        kpis[:, reported] = observation.kpis[:, reported]
        plain = replace(observation, kpis=kpis, labels=None, service=None, homes=None)
        assert policy.decide(plain, plain.time) == command.shares


def random_cell(rng, count):
    slices = []
    for index in range(count):
        slas = [None, {"mbps": rng.uniform(0.1, 9)}, {"delay_ms": 9}, {"mbps": 2, "delay_ms": 30}]
        least = rng.choice([0, 0, 0.9 / count])
        slices.append(
            Slice(
                name=f"s{index}",
                downlink=rng.choice(slas),
                uplink=rng.choice(slas),
                priority=rng.choice([None, 1, 2]),
                min_share=least,
                max_share=rng.choice([1, 1, least]),
                scheduler_priority=rng.choice([0, 0, 5]),
            )
        )
    return Cell(radio="nr30", prbs=rng.choice([11, 51, 273]), slices=slices)


@given(st.integers(1, 16), st.integers(0, 40), st.integers(0, 2**16))
def test_every_command_fits_whatever_is_reported(count, ues, seed):
    rng, policy = np.random.default_rng(seed), load_policy("default")
    cell, values = random_cell(rng, count), [np.nan, np.inf, -5, 0, 0.3, 2, 9, 1835, 2e5, 1e12]
    for period in range(5):
        kpis, slices = rng.choice(values, (ues, len(Kpi))), rng.integers(-1, count, size=ues)
        shares = policy.decide(Observation(period, cell, np.arange(ues), kpis, slices, None), 0)
        shares = cell.check_shares(shares or cell.configured)
        assert sum(least for least, _ in percentages(shares)) <= 100
        assert all(a.most <= b.most for a, b in zip(shares, cell.configured, strict=True))
