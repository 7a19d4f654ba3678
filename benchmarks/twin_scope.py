"""The LTE twin against packet delays recorded on SCOPE's own eNB, replayed with their commands.

Usage: python benchmarks/twin_scope.py $DATA [--plot docs/twin-scope.png]

The F runs were not opened while the twin was corrected.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command
from sliceloop.core.slices import LATE_MS, URLLC, class_from_prefix
from sliceloop.traffic.read import read_trace
from sliceloop.twin.cell import Twin, TwinConfig, Ue

ARMS = {"default": "default", "expert": "expert", "unsliced": "no slicing"}
MASK_MS = 140  # the middle of the times that a mask took to be read


def urllc_delays(data, name):
    """The real and the twin's downlink delays in ms. A lost packet's is infinite."""
    folder = data / "scope_enb" / name
    run = json.loads((folder / "run.json").read_text())
    ues, real = [], []
    for imsi, ue in run["ues"].items():
        trace = read_trace(data / "tractor_plus/chunks" / ue["trace"]).window(0, run["seconds"])
        ues.append(Ue(trace, home=class_from_prefix(ue["trace"])))
        if ues[-1].home == URLLC:
            real.append(pl.read_csv(folder / f"down_{imsi}.csv.gz")["delay_ms"].fill_null(np.inf))
    commands = pl.read_csv(folder / "commands.csv").filter(kind="split")
    # The masks are written one by one, so a row may catch them half changed.
    commands = commands.filter([sum(map(int, row.split())) == 17 for row in commands["value"]])
    times = commands["unix_s"].to_numpy() - run["time_zero_unix_s"] + MASK_MS / 1000
    cell = Cell(period_ms=10, sliced="unsliced" not in name)
    config = TwinConfig(cell=cell, channel="cqi8", command_delay_ms=0, record_packets=True)
    twin = Twin(ues, config.changed(seconds=run["seconds"] + 2))
    while True:
        latest = int(times.searchsorted(twin.now_ms / 1000)) - 1
        twin.apply(Command(tuple(map(int, commands["value"][latest].split()))))
        if twin.observe() is None:
            break
    index, _, _, delay = twin.take_packets().T
    delay = delay[np.array([ue.home == URLLC for ue in ues])[index]]
    return np.concatenate(real), np.where(delay < 0, np.inf, delay)


def main(data, plot):
    runs = {(mix, arm): urllc_delays(data, f"{mix}_{arm}") for mix in "EF" for arm in ARMS}
    for (mix, arm), both in runs.items():
        late = " / ".join(f"{(delays > LATE_MS).mean():.1%}" for delays in both)
        p99 = " / ".join(f"{np.quantile(delays[delays < np.inf], 0.99):.0f}" for delays in both)
        print(f"{mix}_{arm}, real / twin: URLLC late {late}, p99 {p99} ms")
    if not plot:
        return
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained", sharey=True)
    grid = np.geomspace(1, 1000, 200)
    titles = ("Two URLLC UEs and one eMBB", "One URLLC UE and two eMBB (held out)")
    for axes, mix, title in zip(panels, "EF", titles, strict=True):
        for colour, (arm, label) in enumerate(ARMS.items()):
            for delays, style, who in zip(
                runs[mix, arm], ("-", ":"), ("SCOPE", "twin"), strict=True
            ):
                later = 100 * (delays[:, None] > grid).mean(axis=0)
                axes.loglog(grid, later, style, color=f"C{colour}", label=f"{label}, {who}")
        axes.set(title=title, xlabel="Downlink delay, ms", ylim=(0.05, 110))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
    panels[0].set_ylabel("URLLC packets later or lost, %")
    panels[1].legend(frameon=False, fontsize="small")
    figure.savefig(plot, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot", type=Path)
    main(**vars(parser.parse_args()))
