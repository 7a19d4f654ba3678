import pytest

import sliceloop as sl

CELL = "[[cells]]\nusers = [1, 1, 1]\n"


def read(folder, text):
    (folder / "s.toml").write_text(text)
    return sl.Scenario.read(folder / "s.toml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('radio = "nr30"', "radio is a table"),
        ("seed = true", "seed needs a number"),
        ('a1 = "x.json"', "a1: needs a list"),
        ("[[cells]]\nusers = [1, 1]", "count mMTC, URLLC and eMBB"),
        ('[[cells]]\n[[cells.ues]]\ntraffic = "constnat"', "did you mean 'constant'"),
        ('[slices.a]\nname = "b"', "from its heading"),
        ("[slices.a]\ndownlink = { mbps = 1, reliability = 0.9 }", "within delay_ms"),
        ('[slices.embb]\n[slices.mmtc]\n[radio]\nplant = "scope"', "give radio.numbering"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(sl.UserError, match=cause):
        read(tmp_path, text)


def test_what_is_no_scenario_is_a_user_error(tmp_path):
    for given, cause in [(tmp_path / "none.toml", "No such file"), ({"seconds": 1}, "a Scenario")]:
        with pytest.raises(sl.UserError, match=cause):
            sl.run(given)


def test_a_split_may_be_a_list(tmp_path):
    assert read(tmp_path, CELL + "[controllers]\npolicy = [3, 5, 9]").controllers.policy == "3,5,9"


def test_a_folder_of_channels_is_among_the_inputs(tmp_path):
    (tmp_path / "walks").mkdir()
    (tmp_path / "walks/a.csv").write_text("time_s,cqi\n0,2\n1,3\n")
    scenario = read(tmp_path, CELL + '[radio]\nchannel = "walks"')
    assert tmp_path / "walks/a.csv" in scenario.inputs()


def test_a_package_is_found_from_the_file_and_its_imports_are_inputs(tmp_path, monkeypatch):
    for folder, split in [(tmp_path / "sub", (2, 6, 9)), (tmp_path, (9, 6, 2))]:
        (folder / "own_lab").mkdir(parents=True)
        (folder / "own_lab/values.py").write_text(f"SPLIT = {split}")
        (folder / "own_lab/pol.py").write_text(
            "from .values import SPLIT\ndef f(seen, now, weights): return SPLIT"
        )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "w.txt").touch()
    policy = '[controllers]\npolicy = "own_lab.pol:f,weights=w.txt"'
    scenario = read(tmp_path / "sub", f"seconds = 2\n{CELL}{policy}")
    assert [file.name for file in scenario.inputs()] == ["s.toml", "w.txt", "pol.py", "values.py"]
    assert sl.run(scenario).summary["slices"] == sl.run(scenario, (2, 6, 9)).summary["slices"]


def test_cpu_figures_leave_out_the_start():
    limits = {"mmtc": 100, "urllc": 1200, "embb": 1500}
    chosen = {"cpu": "static", "cpu_setting": limits}
    scenario = sl.Scenario(seconds=6, cells=[{"users": (1, 1, 1)}], controllers=chosen)
    slices = sl.run(scenario).summary["slices"]
    assert {name: slices[name]["mean_millicores"] for name in limits} == limits
