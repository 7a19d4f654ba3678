"""PPO on the moving tenants, as a baseline for the ``default`` policy.

    python benchmarks/ppo_tenants.py $DATA WORK train [STEPS]
    python benchmarks/ppo_tenants.py $DATA WORK plain|shares [STEPS]
    python benchmarks/ppo_tenants.py $DATA WORK tuning|test

``train`` prints its learning curve. Its agent is given what the rules know: the rate of each CQI,
the tenants in order of need, and minimums that are sized to that need. ``plain`` leaves every
setting of the environment and of PPO at its default, and ``shares`` all but the action. They see
only the tuning side. The last form runs the agents in WORK on the trials of ``slas.py``.
"""

import math
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import slas
import torch
from sla_scenarios import Data, tenants
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import sliceloop as sl
from sliceloop.core.link import cell_mbps

TENANTS, MBPS = 5, 2.0
FULL_MBPS = cell_mbps(tenants(Data("testbed", "testbed", None, ())).shape()).clip(0.1)
#: A tenant's minimum as a multiple of its need. One more choice shuts it out.
MARGINS = (0, 1.0, 1.15, 1.35, 1.7)
ACTIONS = gymnasium.spaces.MultiDiscrete([len(MARGINS) + 1] * TENANTS + [2])
#: Leaving best effort nothing costs as much as violating this share of seconds.
BEST_EFFORT = 0.02
POINTS = 5


def ranked(observation):
    """The tenants from the neediest on, and the share of the cell that each needs."""
    needs = MBPS / FULL_MBPS[observation.kpis[:TENANTS, sl.Kpi.DL_CQI].astype(int)]
    order = np.argsort(-needs, kind="stable")
    return order, needs[order]


class View:
    """Each tenant's need, and its surplus over each of the last one, two and three periods."""

    def __init__(self):
        self.surplus = np.zeros((3, TENANTS))

    def __call__(self, observation):
        latest = observation.kpis[:TENANTS, sl.Kpi.TX_BRATE] / MBPS - 1
        self.surplus = latest + np.vstack([np.zeros(TENANTS), self.surplus[:2]])
        order, needs = ranked(observation)
        return np.append(np.log(6 * needs), np.tanh(self.surplus[:, order]))


def act(observation, action):
    prbs, shares = observation.cell.prbs, {"internet": (0, 1 - action[-1])}
    spare = 1.0
    for index, need, choice in zip(*ranked(observation), action[:-1], strict=True):
        shut = choice == len(MARGINS)
        whole = 0 if shut else math.ceil(MARGINS[choice] * need * prbs)
        least = min(math.ceil(100 * whole / prbs) / 100, spare)
        shares[f"tenant{index + 1}"], spare = (least, 1 - shut), max(spare - least, 0)
    return shares


class Reward:
    """The rate clause over the last second, and how much of an equal share best effort got."""

    def __init__(self):
        self.rates = [MBPS] * 3

    def __call__(self, observation, info):
        mbps = info["service"]["downlink_mbps"]
        self.rates = [*self.rates[-3:], mbps[:TENANTS]]
        violated = np.count_nonzero(sum(self.rates) < 4 * 0.95 * MBPS) / TENANTS
        equal = FULL_MBPS[int(observation.kpis[-1, sl.Kpi.DL_CQI])] / (TENANTS + 1)
        return 10 * (BEST_EFFORT * min(mbps[-1] / equal, 1) - violated)


def environment(scenario):
    task = {"observe": View, "reward": Reward, "action": act, "action_space": ACTIONS}
    return gymnasium.make("sliceloop/Slicing-v0", scenario=scenario, stack="ocudu", **task)


def evaluate(model, scenario):
    """The violation share and best effort's rate, on 24 episodes that training does not play."""
    batch = make_vec_env(lambda: environment(scenario), 24, seed=10**6)
    views, ended = batch.reset(), [False]
    while not ended[0]:
        views, _, ended, infos = batch.step(model.predict(views, deterministic=True)[0])
    figures = [(i["violation_share"], i["slices"]["internet"]["downlink_mbps"]) for i in infos]
    return np.mean(figures, axis=0)


def train(scenario, file, steps):
    torch.set_num_threads(1)
    batch = make_vec_env(lambda: environment(scenario.changed(seconds=30)), 32, seed=0)
    settings = {"gamma": 0.8, "gae_lambda": 0.8, "n_steps": 128, "batch_size": 512, "n_epochs": 6}
    model = PPO("MlpPolicy", batch, ent_coef=0.003, seed=0, device="cpu", **settings)
    for point in range(POINTS):
        model.lr_schedule = lambda _, point=point: 1.5e-3 * 0.8**point
        model.learn(steps // POINTS, reset_num_timesteps=False).save(file)
        share, mbps = evaluate(model, scenario)
        print(
            f"{model.num_timesteps:>9,} steps, {time.process_time():4.0f} s of CPU: "
            f"{100 * share:.2f}% violated, best effort {mbps:.2f} Mbit/s",
            flush=True,
        )


def plain(scenario, file, steps, **task):
    torch.set_num_threads(1)
    env = gymnasium.make("sliceloop/Slicing-v0", scenario=scenario, **task)
    sl.save_agent(PPO("MlpPolicy", env, seed=0).learn(steps), env, file, force=True)
    print(f"{steps:,} steps took {time.process_time():.0f} s of CPU, imports and saving included")


if __name__ == "__main__":
    root, work, part, *steps = sys.argv[1:]
    tuning, file = tenants(Data.of(root, "tuning", work)), Path(work, "ppo.zip")
    if part == "train":
        train(tuning, file, int(steps[0]) if steps else 5 * 158_333)
    elif part == "plain":
        plain(tuning, Path(work, "plain.npz"), int(steps[0]) if steps else 30_000)
    elif part == "shares":
        plain(tuning, Path(work, "shares.npz"), int(steps[0]) if steps else 100_000, action=part)
    else:
        if file.exists():
            sl.save_agent(PPO.load(file), environment(tuning), file.with_suffix(".npz"), force=True)
        agents = {one.stem: one for one in sorted(Path(work).glob("*.npz"))}
        # How much of the plain agent's result is owed to the default action alone.
        usual = gymnasium.make("sliceloop/Slicing-v0", scenario=tuning)
        agents["constant"] = sl.as_policy(lambda view: [0.5] * TENANTS + [0], usual)
        policies = {"configured": "configured", **slas.CONTROLLERS, **agents}
        slas.pool = sl.Executor(1)
        for baseline in ("configured", "default"):
            slas.show("tenants", [tenants(Data.of(root, part, work))], policies, 24, baseline)
