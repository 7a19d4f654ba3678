"""Fit the built-in traffic models to TRACTOR's trace chunks, and print how well they match.

Usage: python scripts/fit_traffic.py $DATA/tractor_plus/chunks
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from sliceloop.core.slices import MMTC
from sliceloop.files.labels import labelled_files
from sliceloop.files.tables import Column, read_table
from sliceloop.traffic import models
from sliceloop.traffic.read import read_trace

MODEL_OF_APP = {
    **dict.fromkeys(["YouTube", "Netflix", "Pandora"], "video"),
    **dict.fromkeys(["Meet", "Messenger"], "call"),
    "OneDrive": "download",
    "Chrome": "browsing",
}
CREDIT = "Fitted to the phone traces of Groen et al., github.com/genesys-neu/oran-resource-opt"
VALUES = 16
DOWNLINK_EDGES = [1, 1e3, 1e4, 1e5, 1e6]
UPLINK_EDGES = [1, 1e3, 1e4, 1e5]


def traces_by_model(folder):
    found = defaultdict(list)
    for entry in labelled_files(folder):
        apps = read_table(entry.path, [Column("app name", kind="text")]).frame.to_series()
        name = "background" if entry.label == MMTC else MODEL_OF_APP.get(apps.mode().min())
        if name:
            found[name].append(read_trace(entry.path))
    return found


def equally_likely(sample):
    """The means of 16 equal parts of the sorted sample, which keep its mean."""
    if not len(sample):
        return [0] * VALUES
    parts = np.repeat(np.sort(sample), VALUES).reshape(VALUES, -1)
    return np.rint(parts.mean(axis=1)).astype(int).tolist()


def end_to_end(traces):
    starts = np.cumsum([0, *(np.ceil(trace.duration + 1e-6) for trace in traces)])
    times = np.concatenate([t.times + start for t, start in zip(traces, starts, strict=False)])
    sizes = np.concatenate([trace.sizes for trace in traces])
    return times, sizes, np.concatenate([trace.uplink for trace in traces])


def fit(traces):
    times, sizes, uplink = end_to_end(traces)
    slots = (times / models.SLOT_S).astype(int)
    down, up = (np.bincount(slots, sizes * part) for part in (~uplink, uplink))
    keys = np.digitize(down, DOWNLINK_EDGES) * 10 + np.digitize(up, UPLINK_EDGES)
    states = np.unique(keys, return_inverse=True)[1]
    every = range(states.max() + 1)

    runs = np.flatnonzero(np.diff(states, prepend=-1))
    visited, dwells = states[runs], np.diff(runs, append=len(states))
    transitions = np.zeros((len(every), len(every)), int)
    np.add.at(transitions, (visited, np.roll(visited, -1)), 1)
    model = {
        "minutes": round(times[-1] / 60),
        "transitions": transitions.tolist(),
        "dwell": [equally_likely(dwells[visited == state]) for state in every],
        "count": [],
        "size": [],
        "gap_us": [],
    }
    for part in (~uplink, uplink):
        counts, owner = np.bincount(slots, part), states[slots[part]]
        gaps, same_slot = np.diff(times[part]) * 1e6, np.diff(slots[part]) == 0
        model["count"].append([equally_likely(counts[states == state]) for state in every])
        model["size"].append([equally_likely(sizes[part][owner == state]) for state in every])
        model["gap_us"].append(
            [equally_likely(gaps[same_slot & (owner[1:] == state)]) for state in every]
        )
    return model


def describe(traces):
    times, sizes, uplink = end_to_end(traces)
    down, up = (np.bincount(times.astype(int), sizes * part) * 8e-6 for part in (~uplink, uplink))
    return (
        f"down {down.mean():.3f} Mbit/s, p99 second {np.percentile(down, 99):.2f}, "
        f"up {up.mean():.3f}, idle seconds {(down + up == 0).mean():.0%}"
    )


def main(folder):
    real = traces_by_model(folder)
    saved = {"credit": CREDIT, "applications": {name: fit(real[name]) for name in sorted(real)}}
    target = Path(models.__file__).with_name(models.PARAMETER_FILE)
    target.write_text(json.dumps(saved, separators=(",", ":")) + "\n")
    for name, traces in real.items():
        made = [models.Application(name, seed).window(0, 120) for seed in range(300)]
        print(
            f"{name}, {len(traces)} chunks\n  real:  {describe(traces)}\n  model: {describe(made)}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
