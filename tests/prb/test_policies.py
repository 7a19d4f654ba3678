import logging
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import EMBB, MMTC, URLLC
from sliceloop.experiment.prb.trials import Trial, TwinTestbed, run_trial
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.goals import Goals
from sliceloop.prb.load import load_policy
from sliceloop.prb.loads import LAG, SCALE, Loads
from sliceloop.prb.splits import best_split, covering_splits

BUILT_IN = ("default", "dqn", "tabular", "expert", "random", "proportional", "headroom")
CELLS = [
    Cell(),
    Cell(prbs=25),
    Cell(prbs=100, period_ms=1000),
    Cell(prbs=11, radio="nr15"),
    Cell(prbs=51, radio="nr30", sharing=True),
    Cell(prbs=273, radio="nr30"),
]


def seen(slices, cell=CELLS[0], split=None, **kpis):
    """An observation in which every KPI that is not named is missing."""
    table = np.full((len(slices), len(Kpi)), np.nan)
    for name, values in kpis.items():
        table[:, Kpi[name.upper()]] = values
    return Observation(0, cell, np.arange(len(slices)), table, np.array(slices, np.int64), split)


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
        served = [run_trial(TwinTestbed(seconds=60), trial).deliveries for trial in trials]
        urllc = sum((one["urllc"] for one in served[1:]), served[0]["urllc"])
        return urllc.delay_ms(95), sum(one["embb"].delivered_bytes for one in served)

    tight, usual, greedy = map(
        service, (Goals(delay_budget_ms=10), Goals(), Goals(weights=(1, 1, 5)))
    )
    assert tight[0] < usual[0] < greedy[0]
    assert tight[1] < usual[1] < greedy[1]


def test_history_follows_a_ue_and_is_dropped_when_it_leaves():
    loads = Loads(Cell())
    loads.update(seen([0, 0], tx_brate=[0, 4]))
    moved = replace(seen([2, 0], tx_brate=0), ues=np.array([1, 0]))
    scales = loads.update(moved)[:, SCALE]
    assert scales[EMBB] > 2 * scales[MMTC]
    loads.update(seen([0], tx_brate=0))
    scales = loads.update(moved)[:, SCALE]
    assert scales[EMBB] == scales[MMTC]


@pytest.mark.parametrize("delay_ms", [0, 250])
def test_late_commands_are_noticed(delay_ms):
    loads, lags = Loads(Cell()), []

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
        ("default,weights=1:2", "weights=1:2:1"),
        ("default,delay_budget_ms=-1", "delay_budget_ms"),
        ("dqn,weights=1:2:1", "takes no settings"),
    ],
)
def test_a_wrong_name_is_explained(name, cause):
    with pytest.raises(UserError, match=cause):
        load_policy(name)


@given(st.integers(3, 25), st.integers(0, 2**16))
def test_the_search_finds_the_best_of_all_splits(rbgs, seed):
    values = np.random.default_rng(seed).normal(size=(3, rbgs + 1))
    every = [(m, u, rbgs - m - u) for m in range(1, rbgs) for u in range(1, rbgs - m)]
    assert best_split(values) == max(every, key=lambda split: values[[0, 1, 2], split].sum())
    covering = covering_splits(rbgs)
    assert set(covering) <= set(every)
    assert all(set(sizes) == set(range(1, rbgs - 1)) for sizes in zip(*covering, strict=True))
