"""Fit a twin to one arm of a real recording, and predict the other arms.

Usage: python benchmarks/twin_fit.py $DATA [--held-out] [--only NAME] [--speed]

Each error stands beside that of assuming that the other arm carries what the fitted one did.
The recordings in HELD_OUT were not opened while the fit was designed, and are scored apart.
"""

import argparse
import json
import logging
import tempfile
import time
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import polars as pl

import sliceloop as sl
from sliceloop.core.slices import LATE_MS, SLICES, class_from_prefix
from sliceloop.experiment.static import outcomes

HELD_OUT = ("F", "traceD", "traceE", "steps_fdd", "steps_six_ues", "sched2")
LEAST_MBPS = 0.1  # a smaller real rate counts as this much
TRIALS = 3


def predict(scenario, policy, **changes):
    (pooled,) = outcomes([scenario.changed(policy=policy, **changes)], TRIALS, sl.Executor(1))
    return pooled.summary()["slices"]


def scope_arms(data, mix, work):
    """For each arm: its fit, its real rates, its URLLC delays, and how to predict it."""
    for folder in sorted((data / "scope_enb").glob(f"{mix}_*")):
        arm = folder.name[2:].removesuffix("_repeat")
        if not (policy := {"default": "default", "expert": "3,5,9", "unsliced": "none"}.get(arm)):
            continue
        run, ues = json.loads((folder / "run.json").read_text()), {}
        for imsi, ue in run["ues"].items():
            ues.setdefault(SLICES[class_from_prefix(ue["trace"])], []).append(int(imsi))
        packets = {
            name: pl.concat(pl.read_csv(folder / f"down_{ue}.csv.gz") for ue in own)
            for name, own in ues.items()
        }
        mbps = {k: v.drop_nulls()["ip_bytes"].sum() * 8e-6 / 90 for k, v in packets.items()}
        delays = packets["urllc"]["delay_ms"]
        urllc = (delays.fill_null(np.inf) > LATE_MS).mean(), delays.quantile(0.99)
        named = ues if policy == "none" else None
        fit = sl.fit_twin(folder / "metrics", work / f"{folder.name}.toml", ue_slices=named)
        yield folder.name, fit, mbps, urllc, lambda scenario, p=policy: predict(scenario, p)


def ocudu_fit(folder, work, name, **options):
    """As a lab would: from the frames, the gNB's configuration, and each UE's slice."""
    setup, ues = json.loads((folder / "setup.json").read_text()), {}
    for ue in setup["ues"]:
        ues.setdefault(ue["slice"], []).append(ue["rnti"])
    (config := work / "gnb.yml").write_text(json.dumps({"cell_cfg": setup["cell"]}))
    options |= {"ue_slices": ues, "period_ms": 250, "gnb_config": config}
    return setup, sl.fit_twin(folder / "frames.jsonl.gz", work / f"{name}.toml", **options)


def logged_mbps(fit):
    ues = pl.DataFrame(list(fit.summary["ues"].values()))
    return dict(ues.group_by("slice").agg(pl.col("logged_mbps").sum()).rows())


def ocudu_arms(data, letter, work):
    """An arm under an xApp is predicted with the commands that the xApp sent."""
    for folder in sorted((data / "ocudu_du").glob(f"{letter}_*")):
        setup, fit = ocudu_fit(folder, work, folder.name)
        slices = {name: {} for name in SLICES}
        for one in setup["cell"].get("slicing", ()):
            limits = one.get("sched_cfg", {})
            slices[SLICES[3 - one["sst"]]] = {
                "min_share": limits.get("min_prb_policy_ratio", 0) / 100,
                "scheduler_priority": limits.get("priority", 0),
            }
        policy = fit.scenario.controllers.policy if "slicing" in setup["cell"] else "none"
        urllc = setup["service"]["urllc"]
        yield (
            folder.name,
            fit,
            logged_mbps(fit),
            (urllc["late_pct"] / 100, urllc["p99"]),
            lambda scenario, p=policy, s=slices: predict(scenario, p, slices=s),
        )


def errors(real, guess):
    return [abs(guess[name] - real[name]) / max(real[name], LEAST_MBPS) for name in real]


def rates(slices):
    return {name: figures["downlink_mbps"] for name, figures in slices.items()}


def report(name, found, more=""):
    twin, simple = np.array(found).T
    print(
        f"{name}: {len(twin)} slice rates. Twin: median {np.median(twin):.1%}, worst "
        f"{twin.max():.1%}, {np.mean(twin <= 0.1):.0%} within 10%. As fitted: median "
        f"{np.median(simple):.1%}, worst {simple.max():.1%}, {np.mean(simple <= 0.1):.0%}{more}"
    )


def across_arms(name, arms, verbose):
    """Pairs of arms count if their real figures differ twofold; late shares by 0.5 points too."""
    found, ranked = [], np.zeros((2, 2), int)
    for fitted, fit, carried, _, _ in arms:
        delays = []
        for other, _, mbps, real, run in arms:
            slices = run(fit.scenario)
            delays.append((real, (slices["urllc"]["late_share"], slices["urllc"]["p99_ms"])))
            if other != fitted:
                found += zip(errors(mbps, rates(slices)), errors(mbps, carried), strict=True)
        for figure, least in enumerate((0.005, 0)):
            for pair in combinations([(a[figure], b[figure]) for a, b in delays], 2):
                low, high = sorted(pair)
                if high[0] >= max(2 * low[0], low[0] + least):
                    ranked[figure] += high[1] > low[1], 1
        if verbose:
            shown = ", ".join(f"{b[0]:.1%}/{a[0]:.1%} {b[1]:.0f}/{a[1]:.0f}" for a, b in delays)
            print(f"  {fitted} {fit.summary['capacity']} {fit.summary['hidden_ues']}: {shown}")
    more = ". URLLC ranked rightly: late share {} of {}, p99 {} of {}".format(*ranked.ravel())
    report(name, found, more)


def across_steps(name, steps):
    """Each step is a fit of one setting of a saturated cell, its real rates, and its shares."""
    found = []
    for (fit, carried, _), (_, real, shares) in permutations(steps, 2):
        slices = {
            one.name: one.changed(min_share=least, max_share=most)
            for one, (least, most) in zip(fit.scenario.shape().slices, shares, strict=True)
        }
        run = sl.run(fit.scenario.changed(slices=slices, seconds=4), "configured")
        sent = run.ues.filter(pl.col("time") > 1).group_by("slice").agg(pl.col("mbps").sum() / 12)
        real = {key: mbps for key, mbps in real.items() if mbps or carried[key]}
        found += zip(errors(real, dict(sent.rows())), errors(real, carried), strict=True)
    report(name, found)


def as_step(fit):
    cell = fit.scenario.shape()
    return (
        fit,
        logged_mbps(fit),
        cell.configured if cell.sharing else cell.shares_of(cell.start_split),
    )


def scope_steps(data, work):
    folder = data / "scope_enb/saturated_sweep"
    first = sl.read_log(folder / "metrics").table["timestamp"].min() / 1000
    starts = pl.read_csv(folder / "commands.csv")["unix_s"].to_numpy() - first
    for step, start in enumerate(starts[1:][np.diff(starts[1:], append=np.inf) > 1]):
        span = {"start_s": start + 1, "seconds": 4}
        yield as_step(sl.fit_twin(folder / "metrics", work / f"sweep{step}.toml", **span))


def ocudu_steps(folder, work):
    log = sl.read_log(folder / "frames.jsonl.gz", period_ms=250)
    first = log.table["timestamp"].min()
    times = (np.unique([one.time_ms for one in log.ratios]) - first) / 1000
    for step, start in enumerate(times[np.diff(times, append=np.inf) > 1]):
        span = {"start_s": start + 0.4, "seconds": 1.5}
        ratios = {
            one.snssai: one.share for one in log.ratios if one.time_ms < first + 1000 * start + 400
        }
        if sum(least for least, _ in ratios.values()) <= 1:  # a scenario cannot say more
            yield as_step(ocudu_fit(folder, work, f"{folder.name}{step}", **span)[1])


def coloran(data, work, held_out):
    """Each slice's rate over a whole excerpt, and on the quarter that the fit left out."""
    folder, fits = data / "outside/coloran", {}
    for logs in folder.glob("sched*/tr*"):
        if logs.parent.name.startswith(HELD_OUT) == held_out:
            fit = sl.fit_twin(logs, work / "coloran.toml", force=True)
            sent = sl.run(fit.scenario).ues.group_by("slice").agg(pl.col("mbps").sum())
            for name, total in sent.rows():
                whole = total / (4 * fit.scenario.seconds) / logged_mbps(fit)[name] - 1
                last = fit.summary["held_out"]["slices"][name]["error"]
                print(
                    f"ColO-RAN {logs.parent.name}, {name}: {whole:+.1%}, last quarter {last:+.1%}"
                )
    # EXPLORA's rows are samples of a steady slice, so they are laid end to end as one log.
    rows = pl.read_csv(folder / "explora.csv.gz")
    for config in json.loads((folder / "configs.json").read_text())["explora"][held_out::2]:
        count, own = config["ues_in_slice"], rows.filter(config=config["config"]).head(400)
        (logs := work / f"explora{config['config']}" / "slices_bs1").mkdir(parents=True)
        own.select(
            Timestamp=1.7e12 + pl.int_range(pl.len()) // count * 250,
            IMSI=1010123456002 + pl.int_range(pl.len()) % count,
            slice_id=config["slice_id"],
            scheduling_policy=config["scheduler"],
            slice_prb="slice_prb",
            dl_buffer="dl_buffer_bytes",
            tx_brate="tx_brate_mbps",
            tx_pkts="tx_pkts",
        ).write_csv(logs / "metrics.csv")
        fits[config["config"]] = sl.fit_twin(logs, logs.with_suffix(".toml"), prbs=50)
    found = [fit.summary["held_out"]["error"] for fit in fits.values()]
    print(f"EXPLORA, {len(found)} settings: median {np.median(found):.1%}, worst {max(found):.1%}")


def speed(work):
    for radio, prbs, seconds in (("lte", 50, 600), ("nr30", 106, 600), ("nr30", 106, 6000)):
        cells = [{"radio": radio, "prbs": prbs, "users": (2, 3, 5)}]
        scenario = sl.Scenario(seconds=seconds, cells=cells, user_plane={"plant": "none"})
        run = sl.run(scenario, classifier="none")
        start = time.process_time()
        fit = sl.fit_twin(run, work / "speed.toml", force=True)
        print(
            f"{radio}, ten UEs for {seconds} s: {time.process_time() - start:.1f} s of CPU, {fit}"
        )


def main(data, work, held_out, only, verbose):
    def wanted(name):
        return name.startswith(HELD_OUT) == held_out and name.startswith(only)

    for name in filter(wanted, "EF"):
        across_arms(name, list(scope_arms(data, name, work)), verbose)
    for name in filter(wanted, (f"trace{letter}" for letter in "ABCDE")):
        across_arms(name, list(ocudu_arms(data, name, work)), verbose)
    if wanted("saturated_sweep"):
        across_steps("saturated_sweep", list(scope_steps(data, work)))
    for folder in sorted((data / "ocudu_du").glob("steps_*")):
        if wanted(folder.name):
            across_steps(folder.name, list(ocudu_steps(folder, work)))
    if "coloran".startswith(only):
        coloran(data, work, held_out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default="")
    for flag in ("--held-out", "--verbose", "--speed"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        if options.speed:
            speed(Path(folder))
        else:
            main(options.data, Path(folder), options.held_out, options.only, options.verbose)
