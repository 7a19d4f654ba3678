import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import sliceloop as sl

OPTIONS = {
    "seconds": 1,
    "observation": "kpi",
    "action": "split",
    "wrappers": [lambda env: gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)],
}


def same(ours, theirs):
    if isinstance(ours, dict | tuple):
        keys = ours if isinstance(ours, dict) else range(len(ours))
        return len(ours) == len(theirs) and all(same(ours[key], theirs[key]) for key in keys)
    return data_equivalence(*(np.nan_to_num(one) for one in (ours, theirs)), exact=True)


def test_on_two_processes_it_gives_what_gymnasiums_own_gives():
    ours = sl.make_vec("sliceloop/Prb-v0", 5, workers=2, **OPTIONS)
    theirs = gymnasium.make_vec("sliceloop/Prb-v0", 5, **OPTIONS)
    theirs.action_space.seed(0)
    assert same(ours.reset(seed=3), theirs.reset(seed=3))
    for step in range(12):
        actions = theirs.action_space.sample()
        assert same(ours.step(actions), theirs.step(actions))
        if step in (1, 6):
            mask = np.array([step == 6, False, False, True, False])
            assert same(*(one.reset(options={"reset_mask": mask}) for one in (ours, theirs)))
    assert ours.get_attr("np_random_seed") == (3, 4, 5, 6, 7)

    ours.reset(seed=[0, 1, 2, 3, 4])
    actions[4] = np.nan
    with pytest.raises(sl.UserError, match="action space"):
        ours.step(actions)
    counted = gymnasium.wrappers.vector.RecordEpisodeStatistics(ours)
    assert not np.array_equal(counted.reset(seed=0)[0], theirs.reset(seed=1)[0])
    infos = [counted.step(np.zeros((5, 3)))[4] for _ in range(4)]
    assert infos[-1]["episode"]["l"].tolist() == [4] * 5

    ours._processes[0].terminate()
    with pytest.raises(sl.UserError, match="worker died"):
        ours.reset()
    assert ours.closed
