import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import sliceloop


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"observation": "kpi", "action": "split"}])
def test_it_passes_the_checker(options):
    check_env(gymnasium.make("sliceloop/Prb-v0", **options).unwrapped)


@pytest.mark.parametrize("imports", ["sliceloop, gymnasium", "gymnasium, sliceloop"])
def test_importing_registers_the_ids_in_either_order(imports):
    code = (
        f"import {imports}; gymnasium.spec('sliceloop/Prb-v0'); gymnasium.spec('sliceloop/Cpu-v0')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_actions_move_one_rbg_and_empty_no_slice():
    env = gymnasium.make("sliceloop/Prb-v0", users=(1, 3, 4), seconds=1)
    assert env.reset(seed=0)[0].tolist() == [1, 3, 4, 3, 5]
    steps = [env.step(action) for action in (1, 2, 2, 6)]
    assert [step[0][3:].tolist() for step in steps] == [[2, 6], [1, 6], [1, 6], [1, 7]]
    assert [step[3] for step in steps] == [False, False, False, True]
    assert "urllc_late_share" in steps[-1][4]


def test_a_direct_split_shows_in_the_kpi_view():
    env = gymnasium.make("sliceloop/Prb-v0", users=(0, 1, 2), observation="kpi", action="split")
    env.reset(seed=0)
    view = env.step(np.array([-1, -1, 1], np.float32))[0].reshape(3, -1)
    assert view[:, 0].tolist() == [0, 1, 2]
    assert view[:, 1] * 17 == pytest.approx([1, 1, 15])


def test_a_vector_of_them_takes_numpy_seeds_and_reset_masks():
    batch = gymnasium.make_vec("sliceloop/Prb-v0", 2, seconds=2, observation="kpi")
    single = gymnasium.make("sliceloop/Prb-v0", seconds=2, observation="kpi")
    views = batch.reset(seed=[np.int64(0), np.int64(1)])[0]
    assert np.array_equal(views[0], single.reset(seed=np.int64(0))[0])
    views = batch.step(np.array([6, 6]))[0]
    again = batch.reset(options={"reset_mask": np.array([False, True])})[0]
    assert np.array_equal(again[0], views[0])
    assert not np.array_equal(again[1], views[1])


@pytest.mark.parametrize(
    ("kind", "action"),
    [("paper", -1), ("paper", 7), ("paper", 2.7), ("split", [0, np.nan, 0]), ("split", [0, 1])],
)
def test_an_action_outside_the_space_is_refused(kind, action):
    env = gymnasium.make("sliceloop/Prb-v0", seconds=1, action=kind).unwrapped
    env.reset(seed=0)
    with pytest.raises(sliceloop.UserError, match="action space"):
        env.step(action)


def test_a_negative_length_is_refused():
    with pytest.raises(sliceloop.UserError, match="seconds"):
        gymnasium.make("sliceloop/Prb-v0", seconds=-5)
