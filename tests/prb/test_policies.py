import logging
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import EMBB, MMTC, URLLC, Sla, Slice
from sliceloop.experiment.prb.trials import Trial, TwinTestbed, run_trial
from sliceloop.experiment.scenario.outcome import SimulatedCell
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.kpi.schema import Kpi
from sliceloop.loop.controller import SliceController
from sliceloop.loop.runner import run_loop
from sliceloop.prb.features import LAG, SCALE, LoadTracker
from sliceloop.prb.goals import Goals
from sliceloop.prb.load import configure, load_policy
from sliceloop.prb.splits import best_split, covering_splits
from sliceloop.traffic.trace import Trace
from sliceloop.twin.cell import Twin, TwinConfig, Ue

BUILT_IN = ("default", "dqn", "tabular", "expert", "random", "proportional", "headroom")
CELLS = [
    Cell(),
    Cell(prbs=25),
    Cell(prbs=100, period_ms=1000),
    Cell(prbs=11, radio="nr15", sharing=False),
    Cell(prbs=51, radio="nr30", sharing=False),
    Cell(prbs=273, radio="nr30", sharing=False),
]


def seen(slices, cell=CELLS[0], split=None, **kpis):
    """An observation in which every KPI that is not named is missing."""
    table = np.full((len(slices), len(Kpi)), np.nan)
    for name, values in kpis.items():
        table[:, Kpi[name.upper()]] = values
    return Observation(0, cell, np.arange(len(slices)), table, np.array(slices, np.int64), split)


def steady(label, mbps):
    times = np.arange(0, 60, 1200 * 8e-6 / mbps)
    return Trace(times, np.full(len(times), 1200), np.zeros(len(times), bool), label=label)


def settled(name, observation, periods=40):
    policy = load_policy(name)
    for period in range(periods):
        split = policy.decide(observation, period / 4)
        observation = replace(observation, split=split)
    return split


@pytest.mark.parametrize("name", BUILT_IN)
@given(st.sampled_from(CELLS), st.integers(0, 100), st.integers(0, 2**16))
def test_every_split_fits_whatever_is_reported(name, cell, count, seed):
    rng, policy, split = np.random.default_rng(seed), load_policy(name, seed), None
    values = [np.nan, np.inf, -5, 0, 0.3, 9, 1835, 2e5, 1e12]
    for period in range(4):
        ues = np.flatnonzero(rng.random(count) < 0.8)
        kpis, slices = rng.choice(values, (len(ues), len(Kpi))), rng.integers(3, size=len(ues))
        split = policy.decide(Observation(period, cell, ues, kpis, slices, split), period)
        assert sum(cell.check_split(split)) == cell.rbgs


@pytest.mark.parametrize("cell", CELLS[:3] + CELLS[4:], ids=str)
@pytest.mark.parametrize("busy", [MMTC, URLLC, EMBB])
def test_default_gives_a_backlogged_slice_the_most(cell, busy):
    load = np.arange(3) == busy
    rate = 0.1 * cell.prbs * load
    observation = seen([0, 1, 2], cell, tx_brate=rate, dl_buffer=120_000 * load, dl_cqi=8)
    assert np.argmax(settled("default", observation)) == busy


def test_default_gives_urllc_more_on_a_worse_channel():
    good, poor = (
        settled("default", seen([1, 2], tx_brate=[1, 5], dl_buffer=[0, 1e5], dl_cqi=[cqi, 8]))
        for cqi in (13, 5)
    )
    assert good[URLLC] < poor[URLLC]


def test_default_follows_rates_alone_as_kpm_reports_them():
    light, heavy = (settled("default", seen([0, 1, 2], tx_brate=[0, x, 5])) for x in (0.1, 3))
    assert light[URLLC] < heavy[URLLC]
    assert light[EMBB] > Cell().start_split[EMBB]


def test_zero_throughput_with_granted_prbs_warns_and_starves_nobody(caplog):
    def call(mbps, granted):
        kpis = {"tx_brate": [mbps, 5], "sum_granted_prbs": [granted, 5000], "dl_buffer": [0, 1e5]}
        return settled("default", seen([1, 2], dl_cqi=9, **kpis), periods=240)[URLLC]

    working, idle = call(3.0, 2400), call(0, 0)
    assert not caplog.records
    with caplog.at_level(logging.WARNING):
        broken = call(0, 2400)
    assert idle < broken == pytest.approx(working, abs=1)
    assert ["read zero" in record.message for record in caplog.records] == [True]


def test_default_reads_nothing_that_only_a_twin_knows():
    steps = []
    run_trial(TwinTestbed(seconds=20), Trial((1, 2, 3), 0, "default"), lambda *s: steps.append(s))
    policy = load_policy("default")
    for observation, command in steps:
        plain = replace(observation, labels=None, service=None)
        assert policy.decide(plain, plain.time) == command.split
    assert len({command.split for _, command in steps}) > 2


def test_goals_trade_urllc_against_embb():
    def service(goals):
        trials = [Trial((1, 2, 4), seed, goals.name()) for seed in range(4)]
        served = [run_trial(TwinTestbed(seconds=60), trial).service for trial in trials]
        urllc = sum((one["urllc"] for one in served[1:]), served[0]["urllc"]).downlink
        return urllc.delay_ms(95), sum(one["embb"].downlink.delivered_bytes for one in served)

    tight, usual, greedy = map(
        service, (Goals(delay_budget_ms=10), Goals(), Goals(weights=(1, 1, 5)))
    )
    assert tight[0] < usual[0] < greedy[0]
    assert tight[1] < usual[1] < greedy[1]


def test_history_follows_a_ue_through_a_move_and_a_short_absence():
    tracker = LoadTracker(Cell())
    tracker.update(seen([0, 0], tx_brate=[0, 4]))
    moved = replace(seen([2, 0], tx_brate=0), ues=np.array([1, 0]))
    scales = tracker.update(moved)[:, SCALE]
    assert scales[EMBB] > 2 * scales[MMTC]
    scales = tracker.update(seen([0], tx_brate=0))[:, SCALE]
    assert scales[EMBB] > 2 * scales[MMTC]
    for _ in range(13):
        scales = tracker.update(seen([0], tx_brate=0))[:, SCALE]
    assert scales[EMBB] == 0
    scales = tracker.update(moved)[:, SCALE]
    assert scales[EMBB] == scales[MMTC]


def test_a_call_keeps_its_prbs_through_a_missing_report():
    policy, both = load_policy("default"), seen([2, 1], tx_brate=[5, 2], dl_buffer=[1e5, 0])
    before = [policy.decide(both, 0) for _ in range(40)][-1]
    after = policy.decide(seen([2], tx_brate=5, dl_buffer=1e5), 0)
    assert after[URLLC] >= before[URLLC] > 2


@pytest.mark.parametrize("slices", [[], [0, 0, 0], [0, 1, 2], [2]])
def test_an_idle_cell_is_ready_for_any_slice_to_start(slices):
    assert settled("default", seen(slices, tx_brate=0.001, dl_buffer=0)) == (3, 5, 9)


def test_a_silent_urllc_ue_gets_what_a_light_download_leaves():
    assert settled("default", seen([1, 2], tx_brate=[0, 1], dl_buffer=0))[URLLC] >= 5


def with_deadline(delay_ms):
    slices = [Slice(name="web"), Slice(name="robots", downlink=Sla(delay_ms=delay_ms))]
    return seen([0, 1], Cell(slices=slices), tx_brate=[12, 2], dl_buffer=[1e5, 0])


def test_the_delay_budget_is_the_slices_own_unless_it_is_given():
    tight, loose = (settled("default", with_deadline(ms)) for ms in (10, 150))
    assert tight[1] > loose[1]
    assert settled("default,delay_budget_ms=10", with_deadline(150)) == tight
    with pytest.raises(UserError, match="over robots's delay_ms"):
        configure(with_deadline(10).cell, "default,delay_budget_ms=150")


@pytest.mark.parametrize("name", ["default", "default,delay_budget_ms=5"])
@pytest.mark.parametrize("cell", [Cell(), Cell(sharing=True)], ids=["hard", "sharing"])
def test_a_urllc_load_that_only_just_fits_is_carried(cell, name):
    ues = [Ue(steady(label, mbps)) for label, mbps in ((URLLC, 7), (EMBB, 20))]
    twin = Twin(ues, TwinConfig(cell=cell, seconds=40, channel="cqi7", uplink=False))
    run_loop(twin, SliceController.named(name, "none", twin.capabilities))
    assert twin.deliveries()["urllc"].late_share < 0.05


def test_calls_that_nearly_fill_the_cell_keep_it_when_commands_are_late():
    def late_share(policy):
        calls = {"slice": "urllc", "count": 3, "traffic": [{"play": "poisson", "mbps": 2.7}]}
        download = {"slice": "embb", "traffic": [{"play": "constant", "mbps": 30}]}
        scenario = Scenario(
            seconds=60,
            cells=[{"ues": [calls, download]}],
            radio={"channel": "cqi7", "command_delay_ms": 200, "uplink": False},
            controllers={"policy": policy, "classifier": "none"},
        )
        return SimulatedCell(scenario).run().service["urllc"].downlink.late_share

    assert late_share("default") < late_share("1,15,1") + 0.1


@pytest.mark.parametrize("name", ["default", "expert", "proportional"])
@pytest.mark.parametrize("count", [1, 2, 4, 16])
def test_any_named_slices_are_split(name, count):
    cell = Cell(prbs=100, slices=[Slice(name=f"s{index}") for index in range(count)])
    busy = np.arange(count) == count // 2
    split = settled(name, seen(range(count), cell, tx_brate=8 * busy, dl_buffer=1e5 * busy))
    assert sum(cell.check_split(split)) == cell.rbgs
    assert name == "expert" or np.argmax(split) == count // 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, "only on the slices mmtc") for name in ("dqn", "tabular", "random", "headroom")),
        ("default,weights=1:2:1", "a weight for each of a, b"),
        ("3,5,9", "give 2 whole RBG counts"),
    ],
)
def test_a_policy_that_cannot_work_on_the_slices_is_refused_before_the_run(name, cause):
    with pytest.raises(UserError, match=cause):
        configure(Cell(slices=[Slice(name="a"), Slice(name="b")]), name)


@pytest.mark.parametrize("delay_ms", [0, 250])
def test_late_commands_are_noticed(delay_ms):
    loads, lags = LoadTracker(Cell()), []

    def watch(observation, command):
        lags.append(loads.update(observation)[0, LAG])
        loads.asked(command.split)

    run_trial(
        TwinTestbed(seconds=20, command_delay_ms=delay_ms), Trial((1, 2, 3), 0, "default"), watch
    )
    assert lags[-1] == bool(delay_ms)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("defualt", "did you mean 'default'"),
        ("missing.npz", "unknown policy"),
        ("default,budget=3", "unknown key 'budget'"),
        ("default,weights=1:x", "weights=1:2:1"),
        ("default,delay_budget_ms=-1", "delay_budget_ms"),
        ("dqn,weights=1:2:1", "takes no settings"),
    ],
)
def test_a_wrong_name_is_explained(name, cause):
    with pytest.raises(UserError, match=cause):
        load_policy(name)


@given(st.integers(1, 4), st.integers(4, 12), st.integers(0, 2**16))
def test_the_search_finds_the_best_of_all_splits(slices, rbgs, seed):
    values = np.random.default_rng(seed).normal(size=(slices, rbgs + 1))
    every = [split for split in product(range(1, rbgs + 1), repeat=slices) if sum(split) == rbgs]
    assert best_split(values) == max(every, key=lambda split: values[range(slices), split].sum())


@pytest.mark.parametrize("rbgs", range(3, 26))
def test_covering_splits_give_each_slice_every_size(rbgs):
    covering = covering_splits(rbgs)
    assert {sum(split) for split in covering} == {rbgs}
    assert all(set(sizes) == set(range(1, rbgs - 1)) for sizes in zip(*covering, strict=True))
