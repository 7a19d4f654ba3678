"""The NR twin against recordings of OCUDU's own scheduler, replayed with their commands.

Usage: python benchmarks/twin_ocudu.py $DATA [--held-out] [--plot docs/twin-ocudu.png]

The recordings in HELD_OUT were not opened while the twin was written, and are scored apart.
"""

import argparse
import gzip
import json
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command
from sliceloop.core.slices import Slice
from sliceloop.kpi.schema import Kpi
from sliceloop.traffic.library import draw_users, open_library
from sliceloop.traffic.play import Phase
from sliceloop.twin.cell import Twin, TwinConfig, Ue

HELD_OUT = ("tenants1", "traceD", "traceE", "steps_fdd", "steps_six_ues")
#: The users and the seed of each set of traces.
TRACES = {
    "A": ((1, 3, 4), 0),
    "B": ((1, 3, 4), 1),
    "C": ((1, 6, 3), 2),
    "D": ((1, 1, 2), 3),
    "E": ((1, 6, 3), 4),
}
STEP_MS = 10  # commands are replayed to this precision
SETTLE_S = 0.5


def full_buffer(home, cqi, direction="downlink"):
    """The rig kept 60 kB queued for such a UE."""
    flood = Phase(play="constant", mbps=70, packet_bytes=1500, direction=direction).open(home)
    return Ue(flood, home=home, channel=cqi, queue_packets=40)


def carrier(slices, table="qam64", fdd=False, sliced=True):
    shape = {"radio": "nr15", "prbs": 52} if fdd else {"radio": "nr30", "prbs": 51}
    return Cell(**shape, modulation=table, bler=0, slices=slices, sliced=sliced, period_ms=STEP_MS)


def replay(cell, ues, seconds, commands=(), kpi=Kpi.TX_BRATE):
    """The twin, and a KPI by step and UE. A command is a second, a slice and its two ratios."""
    twin = Twin(ues, TwinConfig(cell=cell, seconds=seconds, uplink_sinr_db=22))
    shares, commands, rows = list(cell.configured), list(commands), []
    while True:
        while commands and commands[0][0] * 1000 < twin.now_ms + STEP_MS / 2:
            _, index, low, high = commands.pop(0)
            shares[index] = (low / 100, high / 100)
        twin.apply(Command(shares=tuple(shares)))
        if (observation := twin.observe()) is None:
            return twin, np.array(rows)
        rows.append(observation.kpis[:, kpi])


def mean_between(rates, start_s, stop_s):
    return rates[max(round(start_s * 1000 / STEP_MS), 0) : round(stop_s * 1000 / STEP_MS)].mean(0)


class Recording:
    def __init__(self, folder):
        self.setup = json.loads((folder / "setup.json").read_text())
        settings, self.ues = self.setup["cell"], self.setup["ues"]
        names = {1: "embb", 2: "urllc", 3: "mmtc"}
        listed = settings.get("slicing") or [{"sst": sst} for sst in names]
        slices = []
        for entry in listed:
            limits = entry.get("sched_cfg", {})
            slices.append(
                Slice(
                    name=names[entry["sst"]],
                    min_share=limits.get("min_prb_policy_ratio", 0) / 100,
                    max_share=limits.get("max_prb_policy_ratio", 100) / 100,
                    scheduler_priority=limits.get("priority", 0),
                )
            )
        table, fdd = settings["pdsch"]["mcs_table"], settings["common_scs"] == 15
        self.cell = carrier(slices, table, fdd, sliced=bool(settings.get("slicing")))
        self.commands, self.reports = [], []
        for line in gzip.decompress((folder / "frames.jsonl.gz").read_bytes()).splitlines():
            entry = json.loads(line)
            second, frame = entry["sim_s"], json.loads(entry["frame"])
            if "policies" in frame:
                ratios = frame["policies"]
                index = self.cell.index(names[ratios["rRMPolicyMemberList"][0]["sst"]])
                low, high = ratios["min_prb_policy_ratio"], ratios["max_prb_policy_ratio"]
                self.commands.append((second, index, low, high))
            elif second > 0 and (ues := frame.get("cells", [{}])[0].get("ue_list")):
                self.reports.append((second, {ue["rnti"]: ue for ue in ues}))

    def members(self, sources=(), channel=None):
        ues, sources = [], list(sources)
        for ue in self.ues:
            home, cqi = self.cell.index(ue["slice"]), channel or f"cqi{ue['cqi']}"
            if ue["full_buffer"]:
                ues.append(
                    full_buffer(home, cqi, {"dl": "downlink", "ul": "uplink"}[ue["full_buffer"][0]])
                )
            else:
                idle = Phase(play="constant", mbps=1e-6).open(0)
                ues.append(Ue(sources.pop(0) if sources else idle, home=home, channel=cqi))
        return ues

    def mbps(self, start_s, stop_s, key="dl_brate"):
        """Each UE's mean over the reports that lie wholly between two seconds."""
        rows = [ues for second, ues in self.reports if start_s + 0.25 <= second <= stop_s]
        return np.array([np.mean([row[ue["rnti"]][key] for row in rows]) / 1e6 for ue in self.ues])


def sweep(folder):
    """The real and the twin's Mbit/s of a full buffer, at CQI 1 to 15."""
    real = Recording(folder)
    _, rates = replay(real.cell, real.members(channel=lambda times: times // 1 + 1), 15)
    spans = [(cqi + 0.2, cqi + 1) for cqi in range(15)]
    return np.array([(real.mbps(*span)[0], mean_between(rates, *span)[0]) for span in spans])


def steps(folder):
    """The real and the twin's Mbit/s of each busy slice, under each setting of ratios."""
    real = Recording(folder)
    times = np.array([second for second, *_ in real.commands])
    starts = times[np.diff(times, prepend=-9) > 1]
    stops = np.append(starts[1:], starts[-1] + 1.9)
    members = real.members()
    _, rates = replay(real.cell, members, stops[-1], real.commands)
    busy = [[ue.home == home and bool(ue.queue_packets) for ue in members] for home in range(3)]
    pairs = []
    for span in zip(starts + SETTLE_S, stops, strict=True):
        both = np.array([real.mbps(*span), mean_between(rates, *span)])
        pairs += [both[:, mask].sum(axis=1) for mask in busy if any(mask)]
    return np.array(pairs)


def upload(folder):
    """The real and the twin's Mbit/s of a full uplink buffer, in each second."""
    real = Recording(folder)
    seconds = int(real.reports[-1][0])
    _, rates = replay(real.cell, real.members(), seconds, real.commands, Kpi.RX_BRATE)
    ends = [second for second, _ in real.reports if 1 < second <= seconds]
    return np.array(
        [
            (real.mbps(end - 1.01, end, "ul_brate")[0], mean_between(rates, end - 1, end)[0])
            for end in ends[::4]
        ]
    )


def tenants(folder, arm):
    """The real and the twin's Mbit/s, by second and slice. The last slice is best effort."""
    cqis = pl.read_csv(folder / "cqi.csv").to_numpy()[:, 1:]
    ues = [full_buffer(i, lambda t, i=i: cqis[t.astype(int), i]) for i in range(cqis.shape[1])]
    ues.append(full_buffer(len(ues), "cqi9"))
    commands = folder / f"{arm}_commands.csv.gz"
    rows = pl.read_csv(commands).rows() if commands.exists() else []
    cell = carrier([Slice(name=f"slice{i}") for i in range(len(ues))])
    _, rates = replay(cell, ues, len(cqis), [(t, s - 1, low, high) for t, s, low, high in rows])
    reports = pl.read_csv(folder / f"{arm}.csv.gz").sort("time_s", "slice")
    real = reports["mbps"].to_numpy().reshape(-1, len(ues))
    ends = reports["time_s"].to_numpy()[:: len(ues)]
    # Seconds are made of four of the real reports, on both sides.
    twin = np.array([mean_between(rates, end - 0.25, end) for end in ends[: 4 * len(cqis) - 4]])
    return tuple(x[: len(twin)].reshape(-1, 4, len(ues)).mean(axis=1) for x in (real, twin))


def violation_share(mbps, guarantee):
    return float((mbps[:, :-1] < 0.95 * guarantee).mean())


@cache
def sources(data, letter):
    users, seed = TRACES[letter]
    return draw_users(open_library(data / "tractor_plus/chunks"), users, 60, seed)


def late_share(data, name):
    """The real and the twin's share of URLLC packets that were later than 50 ms."""
    real = Recording(data / "ocudu_du" / name)
    twin, _ = replay(real.cell, real.members(sources(data, name[5])), 60, real.commands)
    return real.setup["service"]["urllc"]["late_pct"] / 100, twin.deliveries()["urllc"].late_share


def close_late(real, twin):
    return abs(twin - real) <= 0.005 or real / 1.5 <= twin <= real * 1.5


def close_violation(real, twin):
    return abs(twin - real) <= max(0.02, real / 4)


def misranked(arms):
    """Of the pairs of arms that really differ twofold, those that the twin orders otherwise."""
    pairs = [sorted(pair) for pair in combinations(arms, 2)]
    apart = [(low, high) for low, high in pairs if high[0] > 0 and high[0] >= 2 * low[0]]
    return sum(high[1] <= low[1] for low, high in apart), len(apart)


def errors(pairs):
    """Relative errors. A real rate under 0.1 Mbit/s counts as that much."""
    return np.abs(pairs[:, 1] - pairs[:, 0]) / np.maximum(pairs[:, 0], 0.1)


def measure(data, held_out):
    def folders(pattern):
        found = sorted((data / "ocudu_du").glob(pattern))
        return [path for path in found if path.name.startswith(HELD_OUT) == held_out]

    points = {"CQI sweeps": [], "Ratio steps": [], "Tenants": [], "late": []}
    for folder in folders("cqi_*"):
        points["CQI sweeps"].append(pairs := sweep(folder))
        print(f"{folder.name}: worst error {errors(pairs).max():.1%}")
    for folder in folders("steps_*"):
        points["Ratio steps"].append(pairs := steps(folder))
        print(f"{folder.name}: worst error {errors(pairs).max():.1%}")
    found = errors(np.vstack(points["Ratio steps"]))
    median, p90 = np.quantile(found, [0.5, 0.9])
    print(f"{len(found)} slice rates: median error {median:.1%}, 90th percentile {p90:.1%}")
    for folder in folders("xapp_uplink"):
        found = errors(upload(folder))
        print(f"{folder.name}: median {np.median(found):.1%}, worst {found.max():.1%}")
    for folder in folders("tenants*"):
        for path in sorted(set(folder.glob("*.csv.gz")) - set(folder.glob("*_commands.csv.gz"))):
            real, twin = tenants(folder, arm := path.name.split(".")[0])
            points["Tenants"].append(pairs := np.column_stack([real.mean(0), twin.mean(0)]))
            line = f"{folder.name} {arm}: worst slice {errors(pairs).max():.1%}"
            for mbps in (2, 3):
                both = violation_share(real, mbps), violation_share(twin, mbps)
                line += f"; violations at {mbps} Mbit/s {both[0]:.1%} / {both[1]:.1%}"
                line += "" if close_violation(*both) else " MISS"
            print(line)
    for letter in TRACES:
        arms = {path.name: late_share(data, path.name) for path in folders(f"trace{letter}_*")}
        for name, (real, twin) in arms.items():
            print(
                f"{name}: URLLC late {real:.2%} / {twin:.2%}",
                "" if close_late(real, twin) else "MISS",
            )
        if arms:
            points["late"].append(np.array(list(arms.values())))
            print(
                "trace{}: {} of {} twofold pairs misranked".format(
                    letter, *misranked(arms.values())
                )
            )
    return points


def plot(built, held_out, path):
    import matplotlib.pyplot as plt

    figure, (rates, late) = plt.subplots(1, 2, figsize=(8, 3.7), layout="constrained")
    for colour, name in enumerate(built):
        axes, scale, least = (late, 100, 0.01) if name == "late" else (rates, 1, 0.3)
        for points, marker in ((built, "o"), (held_out, "x")):
            if points[name]:
                real, twin = np.maximum(np.vstack(points[name]) * scale, least).T
                label = {"x": "Held out", "o": "Trace runs"}[marker] if name == "late" else name
                label = None if axes is rates and marker == "x" else label
                axes.plot(real, twin, marker, color=f"C{colour}", markersize=4, label=label)
    for axes, title, unit in ((rates, "Slice rate", "Mbit/s"), (late, "URLLC late share", "%")):
        axes.axline((1, 1), (10, 10), color="grey", linewidth=0.7, zorder=0)
        axes.set(title=title, xlabel=f"OCUDU, {unit}", ylabel=f"Twin, {unit}")
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
        axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    print("Figures are real / twin.")
    built = measure(options.data, held_out=False)
    if options.held_out or options.plot:
        print("\nHeld out:")
        apart = measure(options.data, held_out=True)
    if options.plot:
        plot(built, apart, options.plot)
