import subprocess
import sys

import numpy as np
import pytest

from sliceloop.core.userplane import CpuObservation, CpuSpec
from sliceloop.cpu.load import load_ppo
from sliceloop.cpu.ppo import Ppo
from sliceloop.cpu.ppo_learner import PpoLearner

SPEC = CpuSpec()


def mean_action(policy, state):
    return Ppo(SPEC, policy).mean_action(state)


def test_numpy_gives_stable_baselines_actions():
    policy = load_ppo("ppo")
    reference = PpoLearner(SPEC, policy)._ppo
    for state in np.random.default_rng(0).uniform(0.2, 0.7, (10, 2)).tolist():
        expected, _ = reference.predict(np.array(state), deterministic=True)
        assert mean_action(policy, state) == pytest.approx(expected.item(), abs=1e-5)


def test_the_converged_policy_has_found_a_equals_d():
    for load in (0.15, 0.3, 0.5):
        assert mean_action(load_ppo("ppo-converged"), (load, load)) == pytest.approx(load, abs=0.03)


def test_a_shipped_policy_needs_no_pytorch():
    code = (
        "import sys; from sliceloop.cpu.load import *;"
        "load_cpu_controller('ppo', CpuSpec()).decide(CpuObservation(0, 500, 400), 0);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_offline_training_moves_the_action_towards_the_load(cli, tmp_path):
    log, model = tmp_path / "log.csv", tmp_path / "ppo.npz"
    log.write_text("CPU usage,Throughput\n" + "3200,1000\n" * 50)
    found = cli("cpu", "train", "--log", log, "--offline-steps", 1500, "-o", model, "--json").json
    assert (found["steps"], found["cost"]) == (1499, 3.2)
    assert mean_action(load_ppo(str(model)), (0.8, 0.8)) > 0.6  # it starts at 0
    assert "--force" in cli("cpu", "train", "-o", model).err


def test_equal_seeds_learn_the_same_policy(cli, tmp_path):
    actions = []
    for index, seed in enumerate((1, 1, 2)):
        model = tmp_path / f"{index}.npz"
        assert not cli(
            "cpu", "train", "--from", "ppo", "--steps", 70, "--seed", seed, "-o", model
        ).code
        actions.append(mean_action(load_ppo(str(model)), (0.3, 0.3)))
    assert actions[0] == actions[1] != actions[2]


def test_a_lost_signal_teaches_nothing():
    learner = PpoLearner(SPEC)
    for time, usage in enumerate((100, np.nan, 100)):
        learner.decide(CpuObservation(time, 500, usage), time)
    assert learner.steps == 0
