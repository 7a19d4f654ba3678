import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import sliceloop  # noqa: F401
from sliceloop.core.userplane import CpuSpec


@pytest.mark.parametrize("options", [{}, {"slices": 3, "budget": 3000, "spec": CpuSpec(step=500)}])
def test_the_environment_keeps_gymnasiums_rules(options):
    check_env(gymnasium.make("sliceloop/Cpu-v0", **options).unwrapped)


def test_an_episode_pays_equation_1_and_keeps_to_the_budget():
    env = gymnasium.make("sliceloop/Cpu-v0", slices=2, budget=3000, seconds=20)
    first, info = env.reset(seed=1)
    assert info["limit"] == (500, 500)
    assert not np.array_equal(first, env.reset(seed=2)[0])
    for step in range(1, 21):
        state, reward, _, truncated, info = env.step(np.array([0.25, 0.75], np.float32))
        assert reward == pytest.approx(1 - np.abs(state[::2] - [0.25, 0.75]).mean())
        assert truncated == (step == 20)
    assert info["limit"] == pytest.approx((500 + 2000 / 6, 500 + 10_000 / 6))
