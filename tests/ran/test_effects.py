import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from ran.cells import CELL
from ran.ocudu.stations import station
from ran.ocudu.test_recorded_du import Recording

from sliceloop import Command, Kpi
from sliceloop.core.slices import Share, Snssai
from sliceloop.ran.effects import Effects, Use
from sliceloop.ran.ocudu import messages
from sliceloop.ran.ocudu.plant import OcuduPlant
from sliceloop.ran.ratios import Bounds, Slicing


@pytest.mark.parametrize(
    ("bounds", "before", "after", "backlogged", "said"),
    [
        ((0, 20), 80, 19, False, "a: 0-20% took effect: its use went from 80% to 19%"),
        ((50, 100), 20, 49, True, "a: 50-100% took effect: its use went from 20% to 49%"),
        ((0, 20), 80, 80, False, "a: 0-20% was acknowledged, but it uses 80%"),
        ((50, 100), 20, 20, True, "a: 50-100% was acknowledged, but it uses 20% and has a backlog"),
        ((0, 50), 80, 2, False, None),  # its traffic may have ended
        ((0, 50), 10, 10, False, None),
        ((50, 100), 10, 10, False, None),
    ],
)
def test_a_limit_is_remarked_on_once_and_only_where_it_shows(
    bounds, before, after, backlogged, said, caplog
):
    effects = Effects(Counter(), margin=5)
    effects.see(0, [Use("a", None, before, backlogged)])
    for now, percent in enumerate([before, *[after] * 6], 1):  # the first report lags
        effects.see(now, [Use("a", Bounds(*bounds), percent, backlogged)])
    assert caplog.messages == [said] * bool(said)


def replay(real, slices):
    """What is said of a recorded run's ratios, with the UEs taken to be in these slices."""
    counts, cell, now = Counter(), real.cell, 0
    effects, bounds, estimates = Effects(counts, 100 / cell.rbgs, 0.2), {}, []
    for line in real.lines:
        if "policies" in line["frame"]:
            bounds |= {s: ratio for _, s, ratio in messages.read_ratio(json.loads(line["frame"]))}
        elif isinstance(report := messages.read_frame(line["frame"]), messages.Metrics):
            messages.fill_kpis(kpis := np.full((len(report.ues), len(Kpi)), np.nan), report)
            used = messages.used_percent(kpis, cell, report)
            rows = zip(slices, used.tolist(), kpis[:, Kpi.DL_BUFFER] > 15_000, strict=False)
            effects.see(now := now + 0.25, [Use(str(s), bounds.get(s), *row) for s, *row in rows])
            estimates += [used] * (line["sim_s"] > 0.3)
    return counts, np.array(estimates)


def test_the_real_dus_ratios_are_seen_in_effect_and_its_prbs_are_estimated(data, tmp_path):
    real = Recording(data, "steps_cqi9", tmp_path)
    counts, used = replay(real, [Snssai(ue["sst"], ue["sd"]) for ue in real.setup["ues"]])
    assert (counts["limits seen in effect"] >= 5, counts["mismatches"]) == (True, 0)
    granted = real.truth().group_by("rnti").agg(pl.mean("dl_prbs")).sort("rnti")["dl_prbs"]
    assert used.mean(axis=0) == pytest.approx(granted.to_numpy() / (51 * 350) * 100, abs=2)


def test_a_gnb_that_acknowledges_a_maximum_and_ignores_it_is_found_out():
    def talk(client):
        for _ in CELL.slices:
            client.send(json.dumps({"cmd": json.loads(client.recv())["cmd"]}))
        ue = {"rnti": 70, "dl_brate": 31e6, "dl_mcs": 13, "dl_bs": 0}
        for second in range(5):
            stamp = f"2027-01-01T00:00:0{second}"
            client.send(json.dumps({"timestamp": stamp, "cells": [{"ue_list": [ue]}]}))

    slicing = Slicing(ue_slices={"embb": [70]})
    with station(talk) as url:
        plant = OcuduPlant(url, CELL, slicing, measure_period=False)
        plant.apply(Command(shares=(Share(), Share(), Share(0, 0.2))))
        first, *_, last = (plant.observe() for _ in range(5))
        plant.custody.release(())
    assert (first.status, first.pending, last.status) == ("acknowledged", (), "unconfirmed")
    assert "embb (SST 1 SD 1): 0-20% was acknowledged, but it uses" in last.pending[0]
