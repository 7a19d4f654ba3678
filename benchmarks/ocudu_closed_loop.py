"""The closed loop over a real WebSocket against no control and fixed splits, on the twin.

The controller sees only OCUDU's JSON and guesses each UE's slice from its class, unless ``--known``
tells it as ``--ue-slice`` would. Scores come from the twin, by true class. Every policy meets the
same traffic and channel.

    python benchmarks/ocudu_closed_loop.py [--traces DIR] [--trials N] [--no-sharing] [--known]
"""

import argparse
from pathlib import Path

import numpy as np

from sliceloop.core.cell import Cell
from sliceloop.core.slices import PAPER_TUPLES
from sliceloop.experiment.stats import estimate
from sliceloop.loop.controller import SliceController
from sliceloop.loop.tally import Tally
from sliceloop.ran.ocudu.plant import OcuduPlant
from sliceloop.ran.ocudu.station import FIRST_RNTI, OcuduStation
from sliceloop.ran.ratios import NR_CELL, Slicing
from sliceloop.traffic.library import draw_users, open_library
from sliceloop.twin.cell import Twin, TwinConfig
from sliceloop.twin.ue import Ue

FIGURES = ("score", "urllc_late_share", "urllc_p99_ms", "embb_bytes")


def trial(policy: str, ues: list[Ue], config: TwinConfig, known: bool = False) -> dict[str, float]:
    """One run in lockstep: the twin waits for each period's commands to be acknowledged."""
    twin, tally, cell = Twin(ues, config), Tally(config.cell), config.cell
    with OcuduStation(twin, "127.0.0.1:0") as server:
        pairs = zip(cell.slices, server.ratios.snssais, strict=True)
        cell = cell.changed(slices=[one.changed(snssai=snssai) for one, snssai in pairs])
        homes = dict(enumerate((ue.home_as(ue.traffic.label, cell) for ue in ues), FIRST_RNTI))
        members = {n: [ue for ue in homes if homes[ue] == i] for i, n in enumerate(cell.names)}
        slicing = Slicing(ue_slices=members if known else {})
        plant = OcuduPlant(f"ws://127.0.0.1:{server.port}", cell, slicing, measure_period=False)
        controller = SliceController.named(policy, "default", plant.capabilities, cell.period_ms)
        with plant:
            while not server.connected:
                plant.wait(0.01)
            while truth := twin.observe():
                tally(truth)
                server.publish(truth)
                seen = plant.observe()
                plant.apply(controller.decide(seen, seen.time))
                plant.settle()
                server.obey()
    summary = tally.summary(twin.service())
    return {name: summary[name] for name in FIGURES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path)
    parser.add_argument("--trials", type=int, default=3, help="for each of the paper's nine tuples")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--prbs", type=int, default=NR_CELL.prbs)
    parser.add_argument("--radio", default=NR_CELL.radio)
    parser.add_argument("--sharing", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--known", action="store_true")
    options = parser.parse_args()
    cell = Cell(prbs=options.prbs, radio=options.radio, sharing=options.sharing)
    library, runs = open_library(options.traces), []
    for seed, users in enumerate(PAPER_TUPLES * options.trials):
        ues = [Ue(source) for source in draw_users(library, users, options.seconds, seed)]
        runs.append((ues, TwinConfig(cell=cell, seconds=options.seconds, seed=seed)))
    fixed = [",".join(map(str, split)) for split in (cell.start_split, cell.apportion([1, 1, 1]))]
    results = {
        policy: [trial(policy, *run, options.known) for run in runs]
        for policy in ("default", "configured", *fixed)
    }
    print("policy", *FIGURES, "default's gain in score", sep="\t")
    for policy, trials in results.items():
        means = (f"{np.mean([run[name] for run in trials]):.4g}" for name in FIGURES)
        pairs = zip(results["default"], trials, strict=True)
        gain = estimate([ours["score"] - theirs["score"] for ours, theirs in pairs])
        print(policy, *means, f"{gain.mean:+.4f} ± {gain.ci95:.4f}", sep="\t")


if __name__ == "__main__":
    main()
