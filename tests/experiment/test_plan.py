import json

import pytest

import sliceloop as sl
from sliceloop.cli.main import main
from sliceloop.core.link import cell_mbps
from sliceloop.experiment.plan import scaled
from sliceloop.ran.ocudu.config import read_gnb_config

CELL = {"radio": "nr30", "prbs": 51, "modulation": "qam64", "layers": 1, "bler": 0}
FULL = cell_mbps(sl.Cell(**CELL))

FILE = """
seconds = 10
tolerance = 0.1
[slices.video]
snssai = "1:00002a"
downlink = { mbps = 12 }
[slices.web]
snssai = "1"
[[cells]]
radio = "nr30"
prbs = 51
modulation = "qam64"
layers = 1
bler = 0
[[cells.ues]]
slice = "video"
count = 3
channel = "cqi9"
traffic = [{ play = "constant", mbps = 4 }]
[[cells.ues]]
slice = "web"
channel = "cqi9"
traffic = [{ play = "constant", mbps = 20 }]
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "cell.toml").write_text(FILE)
    return tmp_path / "cell.toml"


def planned(scenario, policy=None, **options):
    return sl.plan(scenario, policy, trials=1, executor=sl.Executor(1), **options)


@pytest.mark.parametrize(("policy", "share"), [("configured", 0.5), ("default", 1), ("static", 1)])
def test_headroom_is_the_rate_that_the_policy_can_give_over_the_guarantee(file, policy, share):
    found = planned(file, policy)
    assert found.headroom == pytest.approx(share * FULL[9] / 12, rel=0.08)
    assert found.met == found.slices["video"].met == (share == 1)
    assert (found.first_to_fail, found.first_cause) == ("video", "downlink rate")
    assert found.static_met
    assert found.static_best_effort_mbps == pytest.approx(FULL[9] - 12, rel=0.05)


def test_it_counts_the_ues_that_still_fit(file):
    assert planned(file, "priority", more=("video",)).more_ues == {"video": 1}


def test_only_guaranteed_traffic_is_scaled(file):
    twice = scaled(sl.Scenario.read(file), 2)
    assert twice.slices[0].downlink.mbps == 24
    assert [ue.traffic[0].mbps for ue in twice.cells[0].ues] == [8, 20]


def test_a_deadline_alone_has_no_headroom_and_a_short_run_is_remarked(file):
    sla = {"delay_ms": 20, "reliability": 0.99999}
    scenario = sl.Scenario.read(file).changed(slices={"video": {"downlink": sla}, "web": {}})
    found = planned(scenario, "priority")
    assert (found.met, found.headroom, found.first_to_fail) == (True, None, None)
    assert "too few to support a violation share of 10%" in found.notes[0]
    assert "too few to support a reliability of 0.99999" in found.notes[1]


def test_a_deadline_that_was_seldom_judged_is_remarked(file):
    slices = {"video": {"downlink": {"mbps": 11, "delay_ms": 0.1}}, "web": {}}
    found = planned(sl.Scenario.read(file).changed(slices=slices), "priority")
    assert found.met
    assert "video offered more than its mbps in 100% of its seconds" in found.notes[1]


def test_a_minimum_that_caps_is_remarked(file):
    slices = {"video": {"downlink": {"delay_ms": 50}}, "web": {"min_share": 0.1}}
    found = planned(sl.Scenario.read(file).changed(slices=slices), "configured")
    assert "web's min_share of 10% is also its cap" in found.notes[0]


def test_the_configuration_never_replaces_the_policys_source(file, tmp_path, capsys):
    source = tmp_path / "mine.py"
    source.write_text("def decide(observation, now):\n    return None\n")
    with pytest.raises(SystemExit, match="2"):
        main(["plan", str(file), "--policy", f"{source}:decide", "--yaml", str(source), "--force"])
    assert source.read_text().startswith("def decide")


def test_static_is_an_arm_of_a_comparison_and_a_policy_of_a_run(file):
    results = sl.compare(file, ["configured", "static"], trials=2, executor=sl.Executor(1))
    shares = {name: one["violation_share"] for name, one in results.summary["policies"].items()}
    assert shares["static"] == 0 < shares["configured"]
    assert sl.run(file, "static").summary["violation_share"] == 0


def test_static_does_not_starve_best_effort_for_nothing(file):
    file.write_text(FILE.replace("mbps = 4 }", "mbps = 20 }"))
    found = sl.plan(file, "configured", trials=1)
    assert (found.met, found.static_met) == (False, True)
    assert found.static_best_effort_mbps > 0.7 * (FULL[9] - 12)


def test_a_testbeds_plan_sees_only_what_its_stack_reports(file):
    scenario = sl.Scenario.read(file).changed(seconds=2).on(sl.Ocudu("ws://127.0.0.1:1"))
    assert sl.plan(scenario, trials=1).static.radio.stack == "ocudu"


def test_static_finds_a_split_of_hard_slices(file):
    scenario = sl.Scenario.read(file)
    hard = scenario.changed(cells=[{"radio": "lte", "ues": scenario.cells[0].ues}])
    found = planned(hard, "configured")
    assert (found.met, found.static_met) == (False, True)


def test_the_command_writes_a_configuration_that_reads_back(file, tmp_path, capsys):
    out = tmp_path / "slicing.yml"
    with pytest.raises(SystemExit, match="0"):
        main(["plan", str(file), "--trials", "1", "--workers", "1", "--json", "--yaml", str(out)])
    summary = json.loads(capsys.readouterr().out)
    assert summary["met"] is summary["slices"]["video"]["met"] is True
    video, web = read_gnb_config([out]).cell.slices
    assert (video.snssai, web.snssai) == ((1, 42), (1, None))
    assert video.scheduler_priority == summary["static"]["video"]["scheduler_priority"] > 0


@pytest.mark.parametrize(
    ("changes", "more", "cause"),
    [
        ({"slices": {"video": {}, "web": {}}}, (), "no slice has an SLA"),
        ({"slices": {"video": {}, "web": {}, "x": {"uplink": {"mbps": 1}}}}, (), "any traffic"),
        ({}, ("vidoe",), "did you mean 'video'"),
    ],
)
def test_a_plan_with_nothing_to_judge_is_refused(file, changes, more, cause):
    with pytest.raises(sl.UserError, match=cause):
        planned(sl.Scenario.read(file).changed(**changes), more=more)
