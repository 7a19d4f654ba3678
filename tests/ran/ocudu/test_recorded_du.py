"""Both ends of the link against what OCUDU's real DU sent."""

import gzip
import json
from collections import Counter

import dpkt
import numpy as np
import polars as pl
import pytest
import yaml
from ran.ocudu.stations import sending, station
from websockets.sync.client import connect

from sliceloop.core.radio import Service
from sliceloop.experiment.scenario.build import build_plant
from sliceloop.experiment.scenario.nr import Ocudu
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.e2 import e2ap, kpm, measurements
from sliceloop.ran.ocudu.config import read_gnb_config
from sliceloop.ran.ocudu.plant import OcuduPlant
from sliceloop.ran.ocudu.station import OcuduStation
from sliceloop.ran.ratios import NR_CELL


class Recording:
    def __init__(self, data, name, tmp_path):
        self.folder = data / "ocudu_du" / name
        self.setup = json.loads((self.folder / "setup.json").read_text())
        with gzip.open(self.folder / "frames.jsonl.gz") as lines:
            self.lines = list(map(json.loads, lines))
        periods = {"periodicity": {"du_report_period": self.setup["du_report_period_ms"]}}
        self.config = tmp_path / "gnb.yml"
        self.config.write_text(yaml.dump({"cell_cfg": self.setup["cell"], "metrics": periods}))
        self.cell = read_gnb_config([self.config]).cell

    def frames(self, side="from_gnb", start=-np.inf, end=np.inf):
        return [x["frame"] for x in self.lines if x["dir"] == side and start <= x["sim_s"] < end]

    def truth(self):
        return pl.read_csv(self.folder / "truth.csv.gz", infer_schema_length=None)

    def twin(self):
        """The recorded cell and its full buffers, as ``gnb ocudu --scenario`` builds them."""
        flood = {"play": "constant", "mbps": 60}
        idle = {"play": "constant", "mbps": 0.001}
        ues = [
            {
                "slice": ue["slice"],
                "channel": f"cqi{ue['cqi']}",
                "traffic": [flood if "dl" in ue["full_buffer"] else idle],
            }
            for ue in self.setup["ues"]
        ]
        radio = Ocudu("ws://127.0.0.1:1", gnb_config=self.config)
        real = Scenario(radio=radio, cells=[{"ues": ues, "bler": 0, "radio": self.cell.radio}])
        return build_plant(real.on({"plant": "twin"})).twin


@pytest.fixture
def recording(data, tmp_path):
    return lambda name: Recording(data, name, tmp_path)


def replayed(frames, cell):
    count = sum('"cells"' in frame for frame in frames)
    with station(sending(frames)) as url, OcuduPlant(url, cell, measure_period=False) as plant:
        return [plant.observe() for _ in range(count)], plant.counts


def test_rlc_metrics_give_each_ues_packets(recording):
    real = recording("traceB_slices")
    periods, counts = replayed(real.frames(), real.cell)
    offered = Counter()
    for period in (period for period in periods if period.service is not None):
        offered.update(
            dict(zip(period.ues.tolist(), period.service[:, Service.OFFERED], strict=True))
        )
    truth = dict(real.truth().group_by("rnti").agg(pl.sum("offered_dl_pkts")).iter_rows())
    for ue in (ue["rnti"] for ue in real.setup["ues"] if not ue["full_buffer"]):
        assert offered[ue] == pytest.approx(truth[ue], rel=0.02)
    assert set(counts) == {"connections"}  # the MAC's reports are no fault


def test_rlc_metrics_give_a_full_buffers_delay(recording):
    real = recording("xapp_observe")
    periods, _ = replayed(real.frames(start=8, end=20), real.cell)
    offered, delay_ms = sum(
        p.service[2, [Service.OFFERED, Service.DELAY_SUM_MS]] for p in periods[1:]
    )
    queued_ms = 60_000 * 8 / 19e3  # 60 kB at 19 Mbit/s
    assert delay_ms / offered * real.setup["clock_speed"] == pytest.approx(queued_ms, rel=0.2)


@pytest.mark.parametrize("wrong", [{"prbs": 24}, {"tdd": "fdd"}, {"tdd": "DDDSU"}])
def test_reports_that_contradict_the_carrier_are_remarked_on(recording, wrong, caplog):
    _, counts = replayed(
        recording("xapp_observe").frames(start=8, end=10), NR_CELL.changed(**wrong)
    )
    assert counts["reports that contradict the carrier"] > 1
    assert caplog.text.count("uses up to 51 PRBs in a TDD pattern of 10 slots") == 1


def test_kpms_prbs_count_downlink_slots_only(recording):
    real, total = recording("e2_rc_hard"), []
    with gzip.open(real.folder / "e2.pcap.gz") as file:
        messages = [e2ap.decode(packet[52:]) for _, packet in dpkt.pcap.Reader(file)]
    for message in (message for message in messages if message.name == "RICindication"):
        reports = kpm.read_reports(message[e2ap.Ie.INDICATION_MESSAGE], measurements.KNOWN)
        kpis = np.zeros((len(reports), len(Kpi)))
        values = [report.values for report in reports.values()]
        measurements.fill_kpis(kpis, real.cell, measurements.KNOWN, values)
        total.append(kpis[:, Kpi.SUM_GRANTED_PRBS].max())
    granted = real.truth().filter(pl.col("rnti") == 17923, pl.col("dl_prbs") > 0)["dl_prbs"]
    assert np.percentile(total, 75) == pytest.approx(granted.quantile(0.75), rel=0.04)


def served(twin, steps):
    """The frames of two seconds that follow each list of commands."""
    with (
        OcuduStation(twin, "127.0.0.1:0") as gnb,
        connect(f"ws://127.0.0.1:{gnb.port}", proxy=None, max_queue=None) as client,
    ):
        for commands in steps:
            for command in ['{"cmd": "metrics_subscribe"}', *commands]:
                client.send(command)
                assert "error" not in client.recv(60)
            gnb.obey()
            for _ in range(8):
                gnb.publish(twin.observe())
            yield [client.recv(60) for _ in range(8 * (len(twin.ues) + 1))]


def reports(frames):
    return [json.loads(frame)["cells"][0] for frame in frames if '"cells"' in frame]


def mbps(frames):
    rates = [[ue["dl_brate"] / 1e6 for ue in cell["ue_list"]] for cell in reports(frames)]
    return np.median(rates[1:], axis=0)


def test_the_stand_in_answers_the_recorded_commands_with_the_recorded_rates(recording):
    errors, starts = [], range(0, 22, 2)
    for real in map(recording, ["steps_only_embb_busy", "steps_cqi9"]):
        steps = [real.frames("from_tester", start - 0.5, start + 1) for start in starts]
        for start, frames in zip(starts, served(real.twin(), steps), strict=True):
            theirs = mbps(real.frames(start=start + 0.3, end=start + 1.9))
            busy = theirs > 0.1
            errors += abs(mbps(frames)[busy] / theirs[busy] - 1).tolist()
    median, p90, worst = np.percentile(errors, [50, 90, 100])
    print(f"{len(errors)} rates: median error {median:.1%}, p90 {p90:.1%}, worst {worst:.1%}")
    assert (len(errors), median < 0.04, p90 < 0.1) == (44, True, True)


def test_the_stand_in_sends_only_keys_that_the_du_sent(recording):
    def keys(value, path=""):
        if isinstance(value, dict):
            return {key for name in value for key in keys(value[name], f"{path}/{name}")}
        return set().union(*(keys(v, path) for v in value)) if isinstance(value, list) else {path}

    real = recording("xapp_observe")
    (ours,), theirs = served(real.twin(), [[]]), real.frames(start=9, end=11)
    sent = keys(list(map(json.loads, ours)))
    assert sent <= keys(list(map(json.loads, theirs)))
    assert "/rlc_metrics/tx/sum_sdu_latency_us" in sent
    ours, theirs = (
        np.array(reports(side)[-1]["cell_metrics"]["pdsch_prbs_used_per_tdd_slot_idx"])
        for side in (ours, theirs)
    )
    assert np.array_equal(ours > 0, theirs > 0)
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.05)


def test_a_command_erases_the_stand_ins_dedicated_ratio_for_good(recording):
    real = recording("xapp_dedicated")
    commands = [frame for frame in real.frames("from_xapp") if "policies" in frame]
    ours = [mbps(frames)[2] for frames in served(real.twin(), [[], commands[:3], commands[3:]])]
    theirs = [mbps(real.frames(start=start, end=start + 2))[2] for start in (2, 9, 15)]
    assert ours == pytest.approx(theirs, rel=0.05)
    assert ours[2] > 1.5 * ours[0]  # under the same minimums and maximums
