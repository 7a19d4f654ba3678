import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuObservation, CpuSpec
from sliceloop.cpu.load import NAMES, load_cpu_controller

WIDE = CpuSpec(low=10, high=1e6, beta=0.05, delay=0)


reading = st.one_of(st.sampled_from([0.0, math.nan]), st.floats(1e-6, 1e7))


@pytest.mark.parametrize("name", NAMES)
@given(st.lists(st.tuples(*[reading] * 4, st.sampled_from([0, 1, math.nan])), max_size=12))
def test_any_readings_give_an_allowed_limit(name, readings):
    spec = CpuSpec(step=500)
    controller = load_cpu_controller(name, spec)
    for time, values in enumerate(readings):
        command = controller.decide(CpuObservation(time, math.inf, *values), time)
        assert spec.snap(command.millicores) in range(500, 4001, 500)


def test_names_and_settings_are_checked():
    with pytest.raises(UserError, match="did you mean 'static'"):
        load_cpu_controller("statik", WIDE)
    with pytest.raises(UserError, match="no setting"):
        load_cpu_controller("default", WIDE, setting=2)
    static = load_cpu_controller("static", WIDE, setting=700)
    assert static.decide(CpuObservation(0, 1, 1), 0).millicores == 700


def test_settings_follow_a_name():
    seen = CpuObservation(0, 1000, 100, offered=100, served=100)
    wanted = {"load": 130, "load,setting=2": 260, "load,gain=2,offset=40": 300}
    for name, millicores in wanted.items():
        command = load_cpu_controller(name, CpuSpec()).decide(seen, 0)
        assert command.millicores == pytest.approx(millicores)
    for name, cause in {"load,ofset=1": "'offset'", "vpa,memory=long": "give a number"}.items():
        with pytest.raises(UserError, match=cause):
            load_cpu_controller(name, CpuSpec())
