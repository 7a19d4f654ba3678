"""The joint defaults against simple rules, the two papers' methods, and our own loops run apart.

Usage: python benchmarks/joint_loop.py $DATA/tractor_plus/chunks [unsliced] [sliced]

± is half the 95% interval of the paired difference from ``joint``.
"""

import sys

import numpy as np

import sliceloop as sl
from sliceloop.cli.common import print_table
from sliceloop.core.slices import PAPER_TUPLES, SLICES
from sliceloop.experiment.scenario.simulated import Resources, run_simulated

#: The days that tuned neither the default policy nor the headroom.
DAYS = ("second", "third")
BETA, SECONDS = 0.1, 300
PAPERS = sl.Controllers(classifier="cnn", policy="dqn", cpu="ppo", joint=False)
JOINT = sl.Controllers()
#: With no slicing all UEs share the first user plane, which may then take the CPU of all three.
POOLED = {"limits": {"high": 12_000}}
FIGURES = {
    "score": ".3f",
    "urllc_late_share": ".4f",
    "embb_bytes": ".4g",
    "mean_millicores": ".0f",
    "mean_usage": ".0f",
}


def cell(users):
    return {"name": "_".join(map(str, users)), "users": users, "traces": chunks, "days": DAYS}


def tried(chosen, plane=None):
    """A summary on seeds that no test uses."""
    cells = list(map(cell, PAPER_TUPLES))
    scenario = sl.Scenario(
        seconds=SECONDS, seed=100, cells=cells, controllers=chosen, user_plane=plane or {}
    )
    return run_simulated(scenario, resources=Resources(workers=1))


def tuned(chosen, targets):
    """For each slice, the cheaper of the gain and the offset at which it holds its target β."""
    best = [(np.inf, 1.0, 0.0)] * len(SLICES)
    for key, span in (("cpu_setting", (0.8, 4)), ("cpu_offset", (0, 1280))):
        low, high = (np.full(len(SLICES), float(edge)) for edge in span)
        for _ in range(6):
            middle = (low + high) / 2
            found = tried(chosen.changed(joint=False, **{key: middle.tolist()}))
            for i, part in enumerate(found["slices"].values()):
                (high if part["beta"] <= targets[i] else low)[i] = middle[i]
                if part["beta"] <= targets[i]:
                    knobs = (middle[i], 0.0) if key == "cpu_setting" else (1.0, middle[i])
                    best[i] = min(best[i], (part["mean_millicores"], *knobs))
    if np.isinf(best).any():
        sys.exit(f"{chosen.cpu} holds β nowhere in the span that was searched")
    _, gains, offsets = np.array(best).T.round(2).tolist()
    print(chosen.cpu, "gains:", gains, "offsets:", offsets, flush=True)
    return chosen.changed(cpu_setting=gains, cpu_offset=offsets)


def show(arms, plane=None):
    scenarios = [
        sl.Scenario(seconds=SECONDS, seed=seed, cells=[cell(users)], user_plane=plane or {})
        for seed, users in enumerate(PAPER_TUPLES)
    ]
    summary = sl.compare(scenarios, {"joint": JOINT, **arms}, 5, executor=sl.Executor(1)).summary
    rows = []
    for name, found in summary["policies"].items():
        gaps = summary["differences"].get(name, {})
        cells = [
            f"{found[key]:{spec}}" + (f" (± {gaps[key]['ci95']:{spec}})" if key in gaps else "")
            for key, spec in FIGURES.items()
        ]
        planes = [
            f"{s['beta']:.3f} at {s['mean_millicores']:.0f}" for s in found["slices"].values()
        ]
        rows.append([name, *cells, ", ".join(planes)])
    print_table(["", *FIGURES, "each plane's β and limit"], rows)
    sys.stdout.flush()


def unsliced():
    """No slicing and a = d, raised to our CPU by the gain or the offset that leaves fewer late."""
    plain = sl.Controllers(policy="none", cpu="load", joint=False)
    ours = tried(JOINT, POOLED)["mean_millicores"]
    own = tried(plain, POOLED)["slices"][SLICES[0]]["mean_millicores"]
    raised = (
        plain.changed(cpu_setting={SLICES[0]: ours / own}),
        plain.changed(cpu_offset={SLICES[0]: ours - own}),
    )
    best = min(raised, key=lambda one: tried(one, POOLED)["urllc_late_share"])
    print("gain:", best.cpu_setting, "offset:", best.cpu_offset)
    show({"no slicing, a = d": best}, POOLED)


def sliced():
    """Strict priority with a = d and our headroom, our loops apart, and the papers' methods."""
    apart = sl.Controllers(joint=False)
    # Where demand passes the greatest limit so often that ours misses β, ours is the target.
    targets = [max(BETA, part["beta"]) for part in tried(apart)["slices"].values()]
    print("β to hold:", np.round(targets, 3), flush=True)
    simple = tuned(sl.Controllers(policy="priority", cpu="load"), targets)
    show({"apart": apart, "priority, a = d": simple, "papers": tuned(PAPERS, targets)})


if __name__ == "__main__":
    chunks, *wanted = sys.argv[1:]
    for part in (unsliced, sliced):
        if part.__name__ in wanted or not wanted:
            part()
