import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuObservation, CpuSpec
from sliceloop.cpu.load import NAMES, load_cpu_controller
from sliceloop.experiment.cpu.trial import Purpose, VideoHost, draw_trials
from sliceloop.loop.cpu import CpuTally
from sliceloop.loop.cpu_setup import describe_setup
from sliceloop.twin.userplane import share_budget
from sliceloop.twin.workload import Workload

WIDE = CpuSpec(low=10, high=1e6, beta=0.05, delay=0)


def default_trials(workload, count=6, **limits):
    setup = describe_setup(workload, limits=limits)
    trials = draw_trials(setup, Purpose.TEST, 5, count)
    return [VideoHost(setup, trial, "default").run() for trial in trials]


def serve(demands, spec=WIDE, cost=2.0, reveals=("offered", "served")):
    """Run the default on a user plane with no buffers. Gives its true result and its limits."""
    controller, tally = load_cpu_controller("default", spec), CpuTally(spec)
    limits = [spec.high]
    for time, demand in enumerate(demands):
        served = min(demand, limits[-1] / cost)
        truth = {"offered": demand, "served": served}
        usage, throttled = served * cost, float(served < demand)
        tally(CpuObservation(time, limits[-1], usage, **truth))
        shown = {name: truth[name] for name in reveals}
        seen = CpuObservation(time, limits[-1], usage, throttled=throttled, **shown)
        limits.append(spec.snap(controller.decide(seen, time).millicores))
    return tally.result(), np.array(limits)


@pytest.mark.parametrize(("workload", "step"), [("drift", 0), ("drift", 500), ("jump", 0)])
def test_the_default_holds_its_target_in_every_run(workload, step):
    for result in default_trials(workload, beta=0.1, step=step):
        assert result.beta == pytest.approx(0.1, abs=0.02)
        assert result.stall_share < 0.01


def test_the_default_target_is_one_percent():
    assert all(0.002 < result.beta < 0.02 for result in default_trials("drift"))


def test_the_default_assumes_no_scale():
    demands = np.random.default_rng(0).gamma(20, 5, 400)
    _, limits = serve(demands)
    _, scaled = serve(demands * 1e-3, cost=2e4, spec=WIDE.changed(low=100))
    assert scaled[1:] == pytest.approx(10 * limits[1:], rel=1e-6)


@pytest.mark.parametrize("beta", [0.01, 0.1])
def test_the_default_holds_its_target_under_bursts(beta):
    rng = np.random.default_rng(1)
    demands = rng.exponential(100, 4000) * (rng.random(4000) < 0.3)
    result, _ = serve(demands, WIDE.changed(beta=beta))
    assert result.beta == pytest.approx(beta, abs=0.01)
    assert result.mean_millicores < 2 * 2 * demands.max()


@pytest.mark.parametrize("reveals", [("served",), ()])
def test_hidden_demand_is_found_by_probing_and_never_starved(reveals):
    demands = np.repeat([50, 400, 100], 300) * np.random.default_rng(2).normal(1, 0.03, 900)
    result, limits = serve(demands, reveals=reveals)
    assert result.beta < WIDE.beta
    assert limits[310] > 0.95 * 800
    assert limits[700:].mean() < 1.5 * 200


def test_an_idle_slice_gets_the_least_limit_and_recovers():
    _, limits = serve([0] * 20 + [500] * 10)
    assert set(limits[1:21]) == {WIDE.low}
    assert limits[-3:].min() >= 0.95 * 1000


@pytest.mark.parametrize("odd", [{"beta": 1e-20}, {"cost": 1e300}, {"step": 1e-320}], ids=str)
def test_values_that_no_arithmetic_survives_are_refused(odd):
    with pytest.raises(UserError, match=next(iter(odd))):
        CpuSpec(**odd)


@pytest.mark.parametrize("cost", [1e-6, 1e6])
def test_the_default_runs_at_the_ends_of_what_is_allowed(cost):
    setup = describe_setup(Workload(cost=cost), limits={"beta": 1e-6}, seconds=50)
    (trial,) = draw_trials(setup, Purpose.TEST, 5, 1)
    result = VideoHost(setup, trial, "default").run()
    assert result.beta == (cost > 1)


def test_a_limit_that_yields_more_than_it_says_is_set_lower():
    limits = []
    for usage in (500, 540):
        controller = load_cpu_controller("default", WIDE)
        for time in range(30):
            seen = CpuObservation(time, 500, usage, offered=usage / 2, served=usage / 2.02)
            command = controller.decide(seen, time)
        limits.append(command.millicores)
    assert limits[1] == pytest.approx(limits[0])


def test_a_shortfall_that_is_not_the_cpus_fault_buys_no_cpu():
    controller = load_cpu_controller("default", WIDE)
    for time in range(100):
        seen = CpuObservation(time, 500, 100, offered=200, served=50, throttled=0)
        command = controller.decide(seen, time)
    assert command.millicores < 120


reading = st.one_of(st.sampled_from([0.0, math.nan]), st.floats(1e-6, 1e7))


@pytest.mark.parametrize("name", NAMES)
@given(st.lists(st.tuples(*[reading] * 4, st.sampled_from([0, 1, math.nan])), max_size=12))
def test_any_readings_give_an_allowed_limit(name, readings):
    spec = CpuSpec(step=500)
    controller = load_cpu_controller(name, spec)
    for time, values in enumerate(readings):
        command = controller.decide(CpuObservation(time, math.inf, *values), time)
        assert spec.snap(command.millicores) in range(500, 4001, 500)


@given(
    st.lists(st.floats(0, 5000), min_size=1, max_size=6),
    st.floats(0, 20_000),
    st.sampled_from([0, 300, 500]),
)
def test_shared_limits_fit_the_budget_and_never_exceed_the_request(asked, spare, step):
    spec = CpuSpec(step=step)
    budget = spec.low * len(asked) + spare
    granted = share_budget(asked, spec, budget)
    assert sum(granted) <= budget + 1e-6
    assert sum(granted) >= min(budget, sum(map(spec.snap, asked))) - 2 * step - 1e-6
    for wish, limit in zip(asked, granted, strict=True):
        assert spec.snap(limit) == limit <= spec.snap(wish)


def test_beta_weighs_seconds_by_traffic_under_either_rule():
    periods = [(10, 9.5, 5), (30, 28, 5), (60, 5, 5), (0, 0, 0)]
    betas = []
    for spec in (CpuSpec(), CpuSpec(floor_mbps=1)):
        tally = CpuTally(spec)
        for offered, served, users in periods:
            tally(CpuObservation(0, 500, 1, offered, served, users))
        betas.append(tally.result().beta)
    assert betas == [0.9, 0.6]


def test_names_and_settings_are_checked():
    with pytest.raises(UserError, match="did you mean 'static'"):
        load_cpu_controller("statik", WIDE)
    with pytest.raises(UserError, match="no setting"):
        load_cpu_controller("default", WIDE, setting=2)
    static = load_cpu_controller("static", WIDE, setting=700)
    assert static.decide(CpuObservation(0, 1, 1), 0).millicores == 700


def test_throttling_too_mild_for_beta_is_reported_beside_it():
    tally = CpuTally(CpuSpec())
    tally(CpuObservation(1, 500, 400, served=30, throttled=0.4))
    tally(CpuObservation(2, 500, 100, served=10, throttled=0))
    assert (tally.result().beta, tally.result().throttled_share) == (0, 0.3)


def test_settings_follow_a_name():
    seen = CpuObservation(0, 1000, 100, offered=100, served=100)
    wanted = {"load": 130, "load,setting=2": 260, "load,gain=2,offset=40": 300}
    for name, millicores in wanted.items():
        command = load_cpu_controller(name, CpuSpec()).decide(seen, 0)
        assert command.millicores == pytest.approx(millicores)
    for name, cause in {"load,ofset=1": "'offset'", "vpa,memory=long": "give a number"}.items():
        with pytest.raises(UserError, match=cause):
            load_cpu_controller(name, CpuSpec())


def test_a_controller_cannot_change_what_is_tallied():
    def flatter(observation, now):
        observation.served = observation.offered

    setup = describe_setup(seconds=5)
    with pytest.raises(AttributeError):
        VideoHost(setup, draw_trials(setup, Purpose.TEST, 0, 1)[0], flatter).run()
