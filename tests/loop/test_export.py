import re

import numpy as np
import polars as pl
import pytest
from ran.scope.rig import IMSI, Station, Xapp, dial, lines, row

from sliceloop.experiment.compare import compare
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.simulated import record_simulated
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import Kpi
from sliceloop.loop.export import export_run
from sliceloop.loop.folder import Run


def everything(folder):
    return "".join(f"{p.name}{p.read_text() if p.is_file() else ''}" for p in folder.rglob("*"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("sliceloop.ran.scope.plant._RESTORE_S", 0.1)
    options = {"control": True, "classifier": "ran.scope.plugins:AllUrllc"}
    with Xapp(tmp_path / "run", **options) as xapp:
        station = Station(xapp, [0, 0], ignores=lambda control: True)
        station.step(8)
    return xapp.out


def test_an_export_names_no_subscriber_or_host_and_keeps_every_kpi(run, tmp_path):
    (run / "notes.txt").write_text(f"{IMSI} is my phone")
    out, key = tmp_path / "shared", tmp_path / "key.csv"
    assert export_run(run, out, key) == {"ues": 2, "left_out": ["events.jsonl", "notes.txt"]}
    assert "0123456" not in everything(out)
    assert "127.0.0.1" not in everything(out)
    assert key.stat().st_mode & 0o777 == 0o600
    real = dict(map(int, line.split(",")) for line in key.read_text().split()[1:])
    before, after = read_log(run), read_log(out)
    for pseudonym, ue in real.items():
        rows = after.kpis[after.ues == pseudonym].copy()
        rows[:, Kpi.IMSI] = ue
        assert np.array_equal(rows, before.kpis[before.ues == ue])
    assert [real[ue] for ue in lines(out / "periods.jsonl")[0]["ues"]] == [IMSI, IMSI + 1]
    assert set(map(int, Run.open(out).summary["ues"])) == set(real)


def test_cells_are_renamed(tmp_path):
    with Xapp(tmp_path / "run", cells=2) as xapp:
        for plant in xapp.plants:
            with dial(plant.route.address) as link:
                link.sendall(row(0))
    export_run(xapp.out, tmp_path / "shared")
    cells = Run.open(tmp_path / "shared").summary["cells"]
    assert [len(read_log(tmp_path / "shared" / name)) for name in cells] == [1, 1]
    assert list(cells) == ["cell1", "cell2"]


def test_a_log_saved_in_another_layout_exports_alike(run, tmp_path):
    log = run / f"{IMSI}_metrics.csv"
    log.write_text(log.read_text().replace(",", ";"))
    export_run(run, tmp_path / "shared")
    assert len(read_log(tmp_path / "shared")) == 16
    assert "0123456" not in everything(tmp_path / "shared")


def test_nothing_is_overwritten_and_the_key_stays_out(run, tmp_path):
    out = tmp_path / "shared"
    for target, key in ((run, None), (tmp_path, None), (out, out / "key"), (out, run / "run.json")):
        with pytest.raises(ValueError, match="choose a new"):
            export_run(run, target, key)


def test_each_arm_keeps_its_own_logs(released, tmp_path):
    run = Run.open(released / "run")
    copy = run.export(tmp_path / "shared", tmp_path / "key.csv")
    real = dict(line.split(",") for line in (tmp_path / "key.csv").read_text().split())
    assert not re.search("alice|bob|carol", everything(copy.path))
    for arm, figures in copy.summary["arms"].items():
        for cell, found in figures["cells"].items():
            assert found == run.summary["arms"][real[arm]]["cells"][real[cell]]
            ours, theirs = copy.recordings[arm, cell], run.recordings[real[arm], real[cell]]
            assert ours.periods.drop("ues").equals(theirs.periods.drop("ues"))
    assert len(copy.recordings) == 4


def test_names_without_a_dot_are_withheld_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "alice_home_log").write_text("time_s,cqi\n0,9\n1,10\n")
    ues = [{"slice": "alicebots", "traffic": "call", "channel": "alice_home_log"}]
    scenario = Scenario(
        seconds=2,
        slices={"alicebots": {"snssai": "2:0a11ce", "downlink": {"mbps": 1}}, "Alice2": {}},
        cells=[{"name": "alice-home", "radio": "nr30", "prbs": 51, "sharing": True, "ues": ues}],
        user_plane={"plant": "twin"},
    )

    def alice_policy(observation, now):
        return [(0.5, 1), (0, 1)]

    copy = record_simulated(scenario.changed(policy=alice_policy)).export("shared")
    assert not re.search("alice|a11ce", everything(copy.path), re.IGNORECASE)
    names = [one["name"] for one in copy.config["slices"]]
    assert copy.slices["slice"].to_list() == names == ["slice1", "slice2"]
    assert set(copy.ues["slice"]) == {copy.config["cells"][0]["ues"][0]["slice"]} == {"slice1"}
    assert set(copy.cpu["slice"]) == {"slice1", "slice2"}


def test_an_export_of_built_in_traffic_can_be_repeated(cli, tmp_path):
    cli("simulate", "--users", "1,1,1", "--seconds", 2, "-o", tmp_path / "run")
    assert cli("export", tmp_path / "run", "-o", tmp_path / "shared").code == 0
    again = cli("rerun", tmp_path / "shared", "-o", tmp_path / "again", "--json")
    assert again.json == {"same": True, "different": []}


@pytest.mark.parametrize("name", ["cell", "alice"])
def test_an_export_of_copied_cells_can_be_repeated(cli, tmp_path, name):
    scenario = Scenario(seconds=2, cells=[{"name": name, "copies": 2, "users": (1, 1, 1)}])
    copy = record_simulated(scenario).export(tmp_path / "shared")
    assert "alice" not in everything(copy.path)
    assert cli("rerun", copy.path, "-o", tmp_path / "again", "--json").json["different"] == []


def test_a_comparison_exports_without_its_names(tmp_path):
    scenario = Scenario(
        seconds=2,
        slices={"alicebots": {"downlink": {"mbps": 1}}, "rest": {}},
        cells=[{"ues": [{"slice": "alicebots", "traffic": "call"}]}],
    )
    policies = {"alice": lambda observation, now: (9, 8), "none": "none"}
    figures = {"alice_figure": lambda observation: 1.0}
    places = {"alice_day": scenario, "alice_night": scenario}
    results = compare(places, policies, 2, figures=figures, out=tmp_path / "run")
    copy = Run.open(tmp_path / "run").export(tmp_path / "shared")
    assert "alice" not in everything(copy.path)
    assert copy.summary["policies"].keys() == {"arm1", "none"}
    trials = pl.read_csv(copy.path / "trials.csv")
    assert trials["slice1_downlink_mbps"].equals(results.trials["alicebots_downlink_mbps"])
    assert set(trials["scenario"]) == {"scenario1", "scenario2"}
    assert "slice1" in copy.report().read_text()
