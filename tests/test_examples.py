import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sliceloop as sl

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_stable_baselines_agent_is_compared_and_survives_missing_kpis():
    pytest.importorskip("stable_baselines3")
    example = runpy.run_path(EXAMPLES / "sb3_prb.py")
    agent, answers = example["train"](64), []
    scenario = example["SCENARIO"].changed(seconds=2)
    results = sl.compare(scenario, {"agent": agent}, trials=2, executor=sl.Executor(1))
    assert len(results.trials.filter(policy="agent")) == 2

    def blind(observation, now):
        kpis = np.full_like(observation.kpis, np.nan)
        unplaced = np.full_like(observation.slices, -1)
        answers.append(agent.decide(replace(observation, kpis=kpis), now))
        answers.append(agent.decide(replace(observation, slices=unplaced), now))

    sl.run(scenario, blind)
    assert {sum(answer) for answer in answers} == {17}
