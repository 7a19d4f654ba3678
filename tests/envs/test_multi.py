import numpy as np
import pytest
from envs.test_slicing import make, streams

import sliceloop as sl

checks = pytest.importorskip("pettingzoo.test")


@pytest.mark.filterwarnings("error")
def test_it_passes_pettingzoos_checkers():
    checks.parallel_api_test(sl.SliceAgents(streams(1)), 10)
    checks.parallel_seed_test(lambda: sl.SliceAgents(streams(1)), 10)


def test_the_agents_parts_make_up_the_single_agents_step():
    many, one = sl.SliceAgents(streams(), action="shares"), make(streams(), action="shares")
    many.reset(seed=1), one.reset(seed=1)
    action = np.array([[0.3, 0], [0, -1], [0, 0], [0, -0.5]])
    for _ in range(4):
        views, rewards, _, _, infos = many.step(dict(zip(many.agents, action, strict=True)))
        view, reward, *_ = one.step(action.ravel())
    assert np.concatenate(list(views.values())).tolist() == view.tolist() == many.state().tolist()
    assert sum(rewards.values()) == pytest.approx(reward)
    assert (rewards["cam"], infos["cam"]["violated"]) == (pytest.approx(-1 / 3), 1)


def test_a_function_gives_each_slice_its_own_or_all_the_same():
    env = sl.SliceAgents(streams(), lambda o: o.kpis[:, [sl.Kpi.SLICE_ID]], lambda o: o.time)
    assert env.reset(seed=0)[0]["calls"].tolist() == [2]
    assert set(env.step(dict.fromkeys(env.agents, 0))[1].values()) == {0.5}
    with pytest.raises(sl.UserError, match="an action for each"):
        env.step({"web": 0})
