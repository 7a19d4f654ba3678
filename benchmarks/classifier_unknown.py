"""Scores unknown, and accuracy under TCP, on days and test traffic held out of training.

    python benchmarks/classifier_unknown.py $DATA

Every model here is trained without the test days. Beside each stands the plain alternative: the
same network trained without test traffic, saying unknown below a confidence. That threshold is set
on the test days themselves, in its favour, so that it calls 3% of their phone traffic unknown.
"""

import json
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from sliceloop.classify.load import KPI_SETS
from sliceloop.classify.predict import runs_by_ue
from sliceloop.classify.recipes import stream_recipe
from sliceloop.classify.recording import Recording, cut_down, merged
from sliceloop.cli.common import print_table
from sliceloop.core.cell import Cell
from sliceloop.core.slices import EMBB, UNKNOWN, URLLC
from sliceloop.experiment.classifier.corpus import Corpus
from sliceloop.experiment.classifier.outcomes import predict
from sliceloop.experiment.classifier.scores import score
from sliceloop.experiment.classifier.training import train
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import Kpi
from sliceloop.papers.classifier import tractor
from sliceloop.traffic.play import Stream
from sliceloop.traffic.read import read_trace
from sliceloop.traffic.transfers import as_transfers
from sliceloop.twin.cell import Twin, TwinConfig, Ue

TEST_DAYS = ("third", "03_03")
MODELS = (("scope", 250), ("ocudu", 250), ("kpm", 1000))
#: Whole cells, as a scenario has them by default.
LTE, NR = Cell(sliced=False), Cell(radio="nr30", prbs=51, sliced=False)
#: Mbit/s and packet bytes. No rate within 15% of these was used to choose the design.
RATES = ((0.055, 153), (0.11, 153), (0.5, 200), (2, 728), (4, 1428))
SECONDS = 60
#: The share of a stream's packets that each untrained kind keeps, by their times.
SHAPES = {
    "On and off every 5 s": lambda t: t % 10 < 5,
    "A burst each second": lambda t: t % 1 < 0.1,
    "A ramp": lambda t: t / SECONDS,
}


def through(cell, source, seconds, label=UNKNOWN, seed=0):
    twin = Twin([Ue(source)], TwinConfig(cell=cell, seconds=seconds, seed=seed))
    rows = np.concatenate([obs.kpis for obs in iter(twin.observe, None)])
    return Recording.of_twin(source.name, label, "", rows)


def stream(kind, mbps, size, uplink):
    return Stream(kind, None, mbps * 125_000 / size, size, uplink, uplink).window(0, SECONDS)


def generated():
    """Test traffic has no true class, so only unknown counts as right."""
    traces, random = {}, np.random.default_rng(0)
    for kind, rate in product(("constant", "poisson"), RATES):
        down, up = (stream(kind, *rate, uplink) for uplink in (False, True))
        traces.setdefault("Constant or Poisson, downlink", []).append(down)
        traces.setdefault("Constant or Poisson, uplink", []).append(up)
        traces.setdefault(f"{kind.title()}, both ways", []).append(down.overlay(up))
        for name, shape in SHAPES.items():
            kept = random.random(len(down)) < shape(down.times)
            traces.setdefault(name, []).append(down.select(kept))
    return {
        name: [through(cell, one, SECONDS) for one in found for cell in (LTE, NR)]
        for name, found in traces.items()
    }


def real(paths, label=None, ues=None):
    """Each UE's rows from its first traffic to its last. Without ``label``, its slice is right."""
    for log in map(read_log, paths):
        for rows, fresh in runs_by_ue(log):
            busy = np.flatnonzero(log.kpis[rows, Kpi.TX_BRATE] > 0.01)
            if len(busy) and (ues is None or log.ues[rows[0]] in ues(log.path)):
                part = slice(busy[0], busy[-1] + 1)
                kpis = log.kpis[rows[part]]
                own = int(kpis[0, Kpi.SLICE_ID]) if label is None else label
                yield Recording("", own, "", kpis, fresh[part], log.period_ms)


def full_buffers(frames):
    ues = json.loads(frames.with_name("setup.json").read_text())["ues"]
    return [ue["rnti"] for ue in ues if "dl" in ue["full_buffer"]]


def recorded(data):
    scope, ocudu = data / "scope_enb", data / "ocudu_du"
    frames = [*ocudu.glob("steps_*/frames*"), *ocudu.glob("trace[BCE]_none/frames*")]
    return {
        "Real ColO-RAN, MGEN": [*real(data.glob("outside/coloran/*/*/slices_bs1"))],
        "Real SCOPE, UDP": [*real([scope / "saturated_sweep/metrics"], EMBB)],
        "Real SCOPE, TCP": [*real([scope / "tcp_one_flow/metrics"], EMBB)],
        "Real OCUDU, full buffers": [*real(frames, EMBB, full_buffers)],
    }


def phones(data):
    found = {"LTE with TCP": [], "NR with TCP": []}
    for seed, file in enumerate(tractor.tractor_traces(data)):
        if file.group in TEST_DAYS:
            trace = read_trace(file.path)
            source = trace if file.label == URLLC else as_transfers(trace, 20, 1)
            for recordings, cell in zip(found.values(), (LTE, NR), strict=True):
                recordings.append(through(cell, source, trace.duration + 1, file.label, seed))
    return found


def figures(model, on_phones, on_tests, threshold=0.0):
    def said(recordings):
        kpis, period_ms = model.card.kpis, model.card.period_ms
        usable = (
            one for one in recordings if not np.isnan(one.kpis[:, model.card.columns]).all(0).any()
        )
        for one in (predict(model, cut_down(one, kpis, period_ms)) for one in usable):
            yield replace(one, classes=np.where(one.confidence < threshold, UNKNOWN, one.classes))

    found = {}
    for name, recordings in on_phones.items():
        scores = score([*said(recordings)])
        found[f"{name}: accuracy"] = scores.accuracy
        found[f"{name}: in-call"] = scores.in_call_accuracy
        found[f"{name}: unknown"] = scores.unknown_share
    for name, recordings in on_tests.items():
        right = [
            (o.classes == UNKNOWN) | (merged(o.classes) == o.recording.label)
            for o in said(recordings)
        ]
        found[name] = np.concatenate(right).mean() if right else np.nan
    one_way = [
        *said(on_tests["Constant or Poisson, downlink"] + on_tests["Constant or Poisson, uplink"])
    ]
    found["One-way flows ever moved"] = np.mean(
        [np.isin(o.classes, (URLLC, EMBB)).any() for o in one_way]
    )
    return found


def main(data):
    logs = tractor.logged(data)
    training = [one for one in logs + tractor.replayed(data) if one.group not in TEST_DAYS]
    scored = [one for one in logs if one.group in TEST_DAYS and tractor.is_scored(one)]
    on_phones, on_tests = {"Real logs": scored, **phones(data)}, generated() | recorded(data)
    recipe, columns = stream_recipe().changed(calibration_folds=0), {}
    for kpis, period_ms in MODELS:
        corpus = Corpus.of(training, kpis, period_ms)
        columns[f"{kpis}-{period_ms}"] = figures(train(corpus, recipe), on_phones, on_tests)
        plain = train(corpus, recipe.changed(test_flows=0))
        cut = [cut_down(one, KPI_SETS[kpis], period_ms) for one in scored]
        confidence = np.concatenate([predict(plain, one).confidence[one.active] for one in cut])
        columns[f"{kpis}, threshold"] = figures(
            plain, on_phones, on_tests, np.quantile(confidence, 0.03)
        )
        columns[f"{kpis}, never"] = figures(plain, on_phones, on_tests)
    names = next(iter(columns.values()))
    print_table(
        ["", *columns], [[n, *(f"{one[n]:.3f}" for one in columns.values())] for n in names]
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
