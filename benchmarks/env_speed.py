"""The environments' steps a second, beside other radio environments where they are installed.

    python benchmarks/env_speed.py $DATA WORK [PROCESSES ...]

Actions are random, so every step commands the cell, and episodes' set-up is included. A rate by CPU
time divides by that of the busiest process. Peers: pip install mobile-env linkgym
"""

import importlib.util
import os
import sys
import time

import gymnasium
import numpy as np
from sla_scenarios import Data, factory

import sliceloop as sl

STEPS = 481  # an episode and its reset


class Timed(gymnasium.Wrapper):
    def cpu_seconds(self):
        return time.process_time()


def rates(env, steps=STEPS):
    """By CPU time and by the clock: the medians of three rounds, after one to warm up."""
    env.action_space.seed(0)
    actions, found = [env.action_space.sample() for _ in range(steps)], []
    for _ in range(4):
        env.reset(seed=0)
        used, began = np.array(env.call("cpu_seconds")), time.perf_counter()
        for action in actions:
            env.step(action)
        found.append(((env.call("cpu_seconds") - used).max(), time.perf_counter() - began))
    env.close()
    return "{:,.0f} steps/s by CPU time, {:,.0f} by the clock".format(
        *env.num_envs * steps / np.median(found[1:], axis=0)
    )


def main(data, processes):
    cell = {"users": (1, 3, 4), "traces": data.traces}
    alone = {"user_plane": {"plant": "none"}, "controllers": {"classifier": "none"}}
    print(f"Load average {os.getloadavg()[0]:.1f}")
    for name, id, each, options in (
        ("Prb-v0, (1,3,4)", "Prb-v0", 16, cell),
        (
            "The same with its uplink",
            "Slicing-v0",
            16,
            {"scenario": sl.Scenario(cells=[cell], **alone)},
        ),
        ("The NR factory", "Slicing-v0", 4, {"scenario": factory(data), "action": "shares"}),
    ):
        for workers in processes:
            env = sl.make_vec(f"sliceloop/{id}", each * workers, [Timed], workers, **options)
            print(f"{name}, {workers} process(es): {rates(env)}", flush=True)
    if importlib.util.find_spec("mobile_env"):
        for size in ("small", "medium"):
            env = gymnasium.make_vec(f"mobile_env:mobile-{size}-central-v0", 1, wrappers=[Timed])
            print(f"mobile-env {size}, 1 process: {rates(env, 101)}", flush=True)
    if importlib.util.find_spec("linkgym"):
        env = gymnasium.make_vec("linkgym:linkgym/LinkAdaptation-v0", 1, wrappers=[Timed])
        print(f"linkgym, 1 process: {rates(env, 1001)}")


if __name__ == "__main__":
    main(Data.of(sys.argv[1], "test", sys.argv[2]), [int(n) for n in sys.argv[3:]] or (1, 2))
