import numpy as np
import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuObservation, CpuSpec
from sliceloop.cpu.load import load_cpu_controller

SPEC = CpuSpec(low=20, high=1000, delay=0)
STEP = [33] * 30 + [122] * 10 + [33] * 30


def drive(needs, lag_s, name="default", spec=SPEC):
    """The commands for needs that are always met."""
    controller = load_cpu_controller(name, spec)
    return [
        controller.decide(
            CpuObservation(now, 1000, need, throttled=0, peak=1.1 * need, lag_s=lag_s), now
        )
        for now, need in enumerate(needs)
    ]


def test_with_a_fast_path_it_comes_down_promptly_after_a_burst():
    commands = drive(STEP, 0.001)
    assert all(command.fast for command in commands)
    assert all(33 < command.millicores < 66 for command in commands[42:])


def test_a_miss_never_leaves_the_limit_far_above_all_that_was_needed():
    controller, limit = load_cpu_controller("default,fast=0", SPEC), 1000
    for now, need in enumerate(STEP):
        used = min(need, limit)
        seen = CpuObservation(now, limit, used, throttled=need > limit, peak=used, lag_s=0)
        limit = SPEC.snap(controller.decide(seen, now).millicores)
    assert 33 < limit < 2 * 33


def test_with_no_fast_path_only_a_burst_that_recurs_holds_the_limit_up():
    once, twice = drive(STEP, 1)[-1], drive(STEP + STEP, 1)[-1]
    assert once.millicores < 2 * 33 < 122 < twice.millicores


def test_a_deadline_with_no_fast_path_is_watched_at_the_safe_limit_first():
    limits = [one.millicores for one in drive([33] * 12, 1, "load", SPEC.changed(wait_ms=20))]
    assert limits[:9] == [1000] * 9
    assert limits[-1] < 100


def test_a_slower_actuator_gets_a_wider_margin():
    needs = 500 * np.exp(np.random.default_rng(0).normal(0, 0.06, 200).cumsum())
    spare = {}
    for lag_s in (0.2, 8):
        commands = drive(needs.tolist(), lag_s)
        assert not any(command.fast for command in commands)
        spare[lag_s] = np.mean([command.millicores for command in commands][50:] - needs[50:])
    assert spare[8] > 1.5 * spare[0.2] > 0


def test_only_a_wait_shorter_than_the_reaction_costs_headroom():
    def last(name, wait_ms):
        return drive(STEP, 0, name, SPEC.changed(wait_ms=wait_ms))[-1].millicores

    for name in ("default", "load,fast=1"):
        assert last(name, 5) > last(name, 15) > last(name, 25) == last(name, None)
    assert last("load", 25) > 2 * last("load", None)


def test_fast_is_on_or_off():
    with pytest.raises(UserError, match="0 or 1"):
        load_cpu_controller("default,fast=2", SPEC)
