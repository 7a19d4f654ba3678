"""The joint defaults against the two papers' methods, and against our own loops run apart.

Usage: python benchmarks/joint_loop.py $DATA/tractor_plus/chunks [LIKE_CELLS [LEAST_MILLICORES]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from sliceloop.cli.common import print_table
from sliceloop.core.slices import CLASSES, PAPER_TUPLES, SLICES
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.simulated import Resources, run_simulated
from sliceloop.files.days import recording_day
from sliceloop.files.labels import labelled_files
from sliceloop.report.tables import figure_table

#: The days that tuned the default policy or the headroom.
TUNING_DAYS = ("first", "03_03", "05_18", "11_18")
BETA = 0.1
PAPERS = {"classifier": "cnn", "policy": "dqn", "cpu": "ppo", "joint": False}


def manifest(chunks, folder, tuning):
    kept = [e for e in labelled_files(chunks) if (recording_day(e.path) in TUNING_DAYS) == tuning]
    path = Path(folder, f"manifest-{tuning}.csv")
    path.write_text("file,class\n" + "".join(f"{e.path},{CLASSES[e.label]}\n" for e in kept))
    return path


def run(traces, copies, plane, arms, seed):
    cells = [
        {"name": "_".join(map(str, users)), "users": users, "copies": copies, "traces": traces}
        for users in PAPER_TUPLES
    ]
    scenario = Scenario(seconds=300, seed=seed, cells=cells, user_plane=plane, compare=arms)
    return run_simulated(scenario, resources=Resources(workers=1))["arms"]


def tune_papers(traces, plane):
    """For each slice, the cheaper of the gain and the offset at which PPO holds its paper's β.

    Where demand passes the greatest limit so often that ours misses that β, ours is the target.
    """
    ours = run(traces, 1, plane, {"ours": {"joint": False}}, seed=1)["ours"]["slices"]
    targets = [max(BETA, part["beta"]) for part in ours.values()]
    print("β to hold:", np.round(targets, 3))
    best = [(np.inf, 1.0, 0.0)] * len(SLICES)
    for key, span in (("cpu_setting", (0.8, 4)), ("cpu_offset", (0, 1280))):
        low, high = (np.full(len(SLICES), float(edge)) for edge in span)
        for _ in range(6):
            middle = (low + high) / 2
            found = run(traces, 1, plane, {"tried": PAPERS | {key: middle.tolist()}}, seed=1)
            for i, part in enumerate(found["tried"]["slices"].values()):
                (high if part["beta"] <= targets[i] else low)[i] = middle[i]
                if part["beta"] <= targets[i]:
                    knobs = (middle[i], 0.0) if key == "cpu_setting" else (1.0, middle[i])
                    best[i] = min(best[i], (part["mean_millicores"], *knobs))
    if np.isinf(best).any():
        sys.exit("PPO holds β nowhere in the span that was searched")
    _, gains, offsets = np.array(best).T.round(2).tolist()
    print("gains:", gains, "offsets:", offsets)
    return {"cpu_setting": gains, "cpu_offset": offsets}


def main(chunks, like_cells=200, least=50):
    plane = {"like_cells": like_cells, "limits": {"low": least}}
    with tempfile.TemporaryDirectory() as folder:
        tuning, held_out = (manifest(chunks, folder, side) for side in (True, False))
        arms = {
            "papers_untuned": PAPERS,
            "papers_tuned_on_other_days": PAPERS | tune_papers(tuning, plane),
            "papers_tuned_on_other_seeds": PAPERS | tune_papers(held_out, plane),
            "apart": {"joint": False},
            "joint": {},
        }
        found = run(held_out, 5, plane, arms, seed=0)
        strict = plane | {"limits": {"low": least, "beta": 0.01}}
        found |= run(held_out, 5, strict, {"apart_beta_001": {"joint": False}}, seed=0)
    print_table(*figure_table("", found))
    for name, arm in found.items():
        print(name, "β by slice:", [round(part["beta"], 3) for part in arm["slices"].values()])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))
