"""An offline learner, d3rlpy's IQL, on a dataset exported from runs of the moving tenants.

    python benchmarks/offline.py $DATA WORK

It needs d3rlpy, which pins an old Gymnasium but works with ours: install it with --no-deps.
"""

import logging
import os
import sys
from pathlib import Path

import d3rlpy
import gymnasium
import slas
import structlog
from sla_scenarios import Data, tenants

import sliceloop as sl

root, work = sys.argv[1:]
os.environ["MINARI_DATASETS_PATH"] = str(Path(work, "minari").resolve())
scenario = tenants(Data.of(root, "tuning", work))
env = gymnasium.make("sliceloop/Slicing-v0", scenario=scenario, action="shares", stack="ocudu")
runs = [sl.run(scenario, "default", seed=seed) for seed in range(100, 140)]
print(sl.export_dataset(runs, env, "tenants-v0").total_steps, "transitions")

structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
d3rlpy.seed(0)
dataset, _ = d3rlpy.datasets.get_minari("tenants-v0")
scaler = d3rlpy.preprocessing.StandardObservationScaler()
learner = d3rlpy.algos.IQLConfig(gamma=0.5, observation_scaler=scaler).create()
quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
learner.fit(dataset, 5000, 1000, **quiet)

agent = sl.as_policy(lambda view: learner.predict(view[None])[0], env)
slas.pool = sl.Executor(1)
policies = {"configured": "configured", "default": "default", "iql": agent}
slas.show("tenants", [tenants(Data.of(root, "test", work))], policies, 24)
