import numpy as np
import pytest

from sliceloop.core.userplane import CpuObservation, CpuSpec
from sliceloop.cpu.load import load_cpu_controller
from sliceloop.experiment.cpu.trial import Purpose, VideoHost, draw_trials
from sliceloop.loop.cpu import CpuTally
from sliceloop.loop.cpu_setup import describe_setup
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
