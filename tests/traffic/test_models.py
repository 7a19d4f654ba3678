import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop import Scenario, run
from sliceloop.core.errors import UserError
from sliceloop.core.slices import EMBB, MMTC, URLLC
from sliceloop.traffic.library import draw_users, open_library
from sliceloop.traffic.models import APPLICATIONS, Application


@given(st.sampled_from(list(APPLICATIONS)), st.integers(0, 3), st.integers(1, 299))
def test_windows_join_up(name, seed, cut):
    source = Application(name, seed)
    whole, first, rest = source.window(0, 300), source.window(0, cut), source.window(cut, 300 - cut)
    assert np.array_equal(whole.sizes, np.concatenate([first.sizes, rest.sizes]))
    assert (np.diff(whole.times) >= 0).all()
    assert whole.sizes.min() >= 20


def test_seeds_differ_and_rates_resemble_the_applications():
    def mbps(name, uplink):
        traces = [Application(name, seed).window(0, 120) for seed in range(40)]
        assert len({len(trace) for trace in traces}) > 30
        return np.mean([t.sizes[t.uplink == uplink].sum() for t in traces]) * 8e-6 / 120

    assert mbps("call", True) > 0.3 > 10 * mbps("video", True)
    assert mbps("download", False) > mbps("video", False) > 20 * mbps("background", False)


@pytest.fixture
def folder(tmp_path):
    for name, seconds in (("urll_long", 160), ("embb_short", 10)):
        rows = [f"App,{t},{t},172.30.1.250,172.30.1.1,UDP,{142 + t}" for t in range(seconds + 1)]
        header = "App name,No.,Time,Source,Destination,Protocol,Length"
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *rows, ""]))
    return tmp_path


def test_each_ue_draws_its_own_stretch(folder):
    drawn = draw_users(open_library(folder), (0, 6, 1), 120, seed=0)
    assert [source.label for source in drawn] == [URLLC] * 6 + [EMBB]
    stretches = [source.window(0, 120) for source in drawn]
    assert [len(stretch) for stretch in stretches] == [120] * 6 + [11]
    assert len({stretch.sizes[0] for stretch in stretches[:6]}) > 3


def test_a_long_run_keeps_drawing(folder):
    (source,) = draw_users(open_library(folder), (0, 1, 0), 3600, seed=0)
    assert len(source.window(3000, 600)) == pytest.approx(600, abs=5)


def test_a_missing_class_is_named(folder):
    with pytest.raises(UserError, match="holds no mmtc trace"):
        open_library(folder).draw(MMTC, 120, np.random.default_rng(0))


@pytest.mark.parametrize(("radio", "prbs"), [("lte", 50), ("nr30", 51)])
def test_the_default_classifier_knows_a_built_in_call(radio, prbs):
    cell = {"radio": radio, "prbs": prbs, "ues": [{"traffic": "call", "count": 6}]}
    scenario = Scenario(seconds=120, cells=[cell], user_plane={"plant": "none"})
    assert run(scenario).summary["slices"]["urllc"]["placed_share"] > 0.8
