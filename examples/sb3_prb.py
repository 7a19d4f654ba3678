"""Train Stable-Baselines3's PPO on a scenario, save the agent, and enter it in a comparison.

    python sb3_prb.py [STEPS]

The saved ``ppo.npz`` then serves as ``--policy ppo.npz`` in every command, live ones included.
"""

import sys

import gymnasium
from stable_baselines3 import PPO

import sliceloop as sl

SCENARIO = sl.Scenario(seconds=60, cells=[{"users": (1, 3, 4)}], user_plane={"plant": "none"})


def train(steps, file):
    env = gymnasium.make("sliceloop/Slicing-v0", scenario=SCENARIO, stack="scope")
    # A split is felt within a few periods, so a short horizon learns sooner.
    model = PPO("MlpPolicy", env, gamma=0.5, n_steps=min(steps, 2048), seed=0, device="cpu")
    return sl.save_agent(model.learn(steps), env, file)


if __name__ == "__main__":
    agent = train(int(sys.argv[1]) if sys.argv[1:] else 50_000, "ppo.npz")
    policies = {"none": "none", "priority": "priority", "default": "default", "agent": agent}
    table = sl.compare(SCENARIO, policies, trials=5, seed=1000).table
    print(table.filter(slice="urllc", figure="late_share"))
    print(table.filter(slice="embb", figure="downlink_mbps"))
