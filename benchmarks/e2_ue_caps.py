"""What per-UE caps do on a twin whose UEs all share one round-robin slice.

The controller sees the two KPM rates once a second, as under ``sliceloop xapp e2 --via ues``.

    python benchmarks/e2_ue_caps.py [--traces DIR] [--trials N] [--prbs N]
"""

import argparse
from pathlib import Path

import numpy as np

from sliceloop.core.slices import PAPER_TUPLES
from sliceloop.loop.kpm_bridge import KpmBridge
from sliceloop.loop.tally import headline
from sliceloop.ran.e2.measurements import measure
from sliceloop.ran.ratios import NR_CELL
from sliceloop.traffic.library import TRIAL_SECONDS, draw_users, open_library
from sliceloop.twin.cell import Twin, TwinConfig
from sliceloop.twin.ue import Ue


def trial(twin: Twin, bridge: KpmBridge) -> dict[str, float]:
    while seen := twin.observe():
        reports = {
            ue: {name: [value] for name, value in measure(row, twin.cell).items()}
            for ue, row in zip(seen.ues.tolist(), seen.kpis, strict=True)
        }
        for ue, bounds in bridge.decide(reports, seen.time).ues.items():
            twin.cap_ue(ue, bounds.high / 100)
    return headline(twin.service())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path)
    parser.add_argument("--trials", type=int, default=3, help="for each of the paper's nine tuples")
    parser.add_argument("--prbs", type=int, default=52, help="at 15 kHz spacing")
    options = parser.parse_args()
    cell, library = NR_CELL.changed(prbs=options.prbs, radio="nr15"), open_library(options.traces)
    ways = {
        "no caps": (cell, "none"),
        "default": (cell, "default"),
        "--no-sharing": (cell.changed(sharing=False), "default"),
    }
    figures = ("urllc_late_share", "urllc_p99_ms", "embb_bytes")
    print("caps", *figures, sep="\t")
    for name, way in ways.items():
        runs = []
        for seed, users in enumerate(PAPER_TUPLES * options.trials, start=100):
            ues = [Ue(source, 0) for source in draw_users(library, users, TRIAL_SECONDS, seed)]
            config = TwinConfig(cell=cell, seconds=TRIAL_SECONDS, seed=seed)
            runs.append(trial(Twin(ues, config), KpmBridge(*way)))
        print(name, *(f"{np.mean([run[key] for run in runs]):.4g}" for key in figures), sep="\t")


if __name__ == "__main__":
    main()
