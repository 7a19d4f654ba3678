"""Train Stable-Baselines3's PPO on a scenario, and enter the agent in a comparison.

    python sb3_prb.py [STEPS]

The same object runs on a testbed: ``sl.run(SCENARIO.on(plant), agent, control=True)``. It reads
only rates and buffers, and takes a KPI that a base station lacks as zero.
"""

import sys

import gymnasium
import numpy as np
from stable_baselines3 import PPO

import sliceloop as sl

SCENARIO = sl.Scenario(seconds=60, cells=[{"users": (1, 3, 4)}], user_plane={"plant": "none"})


def observe(observation):
    """For each slice: its UEs, downlink Mbit/s and queued megabits, on a log scale."""
    kpis = np.nan_to_num(observation.kpis)
    members = observation.slices == np.arange(len(observation.cell.slices))[:, None]
    by_ue = [np.ones(len(kpis)), kpis[:, sl.Kpi.TX_BRATE], kpis[:, sl.Kpi.DL_BUFFER] * 8e-6]
    return np.log1p(members @ np.column_stack(by_ue)).ravel()


class Agent:
    """A policy that sees what the environment showed, and answers as it was trained to."""

    def __init__(self, policy):
        self.policy = policy

    def decide(self, observation, now):
        weights, _ = self.policy.predict(observe(observation), deterministic=True)
        return observation.cell.apportion(weights + 1)


def train(steps):
    env = gymnasium.make("sliceloop/Slicing-v0", scenario=SCENARIO, observe=observe)
    # A split is felt within a few periods, so a short horizon learns sooner.
    model = PPO("MlpPolicy", env, gamma=0.5, n_steps=min(steps, 2048), seed=0, device="cpu")
    return Agent(model.learn(steps).policy)


if __name__ == "__main__":
    agent = train(int(sys.argv[1]) if sys.argv[1:] else 50_000)
    policies = {"none": "none", "priority": "priority", "default": "default", "agent": agent}
    table = sl.compare(SCENARIO, policies, trials=5, seed=1000).table
    print(table.filter(slice="urllc", figure="late_share"))
    print(table.filter(slice="embb", figure="downlink_mbps"))
