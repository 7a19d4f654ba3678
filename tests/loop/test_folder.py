import json
import os
import subprocess
import sys

import polars as pl
import pytest

from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.simulated import record_simulated
from sliceloop.loop.folder import Run
from sliceloop.loop.layout import files_in

SIMULATE = ("simulate", "--users", "1,1,1", "--seconds", 1, "--classifier", "none")
ARMS = Scenario(
    seconds=2,
    cells=[{"name": "north", "copies": 2, "users": [1, 1, 1]}],
    compare={"a": {"classifier": "none"}, "b": {"classifier": "none", "policy": "expert"}},
)
KILLED = """
import os
from sliceloop.loop.folder import Run
with Run.create("run", "run", {}) as run:
    run.file("table.csv").write_text("old")
    run.file("a/north").mkdir()
    (run.file("a/north") / "5_metrics.csv").write_text("old")
    (run.path / ".draft-0123abcd-summary.json").write_text("old")
    os._exit(0)
"""


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder) if name != ".lock"}


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


@pytest.fixture
def old(tmp_path):
    with Run.create(tmp_path / "run", "prb improve", {"plan": {"rounds": 2, "seed": 1}}) as run:
        run.file("policy.npz").write_text("old")
        run.write_summary({"score": 1})
    return run.path


def test_force_removes_only_what_the_earlier_run_wrote(cli, tmp_path):
    record_simulated(ARMS, tmp_path).report()
    write(tmp_path, "notes.md", "key.csv", "a/north-1/notes.md", "a/north-1/9_metrics.csv")
    assert cli(*SIMULATE, "-o", tmp_path / "b/nested").code == 0
    kept = {k: v for k, v in contents(tmp_path).items() if v == b"mine" or "nested" in k}
    with Run.create(tmp_path, "simulate", {}, force=True):
        pass
    assert contents(tmp_path) == kept | {"run.json": (tmp_path / "run.json").read_bytes()}
    assert not (tmp_path / "a/north-2").exists()


def test_force_knows_the_files_of_a_killed_run(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path, check=True)
    write(tmp_path / "run", "notes.md", "a/north/notes.md", "copy/5_metrics.csv")
    with Run.create(tmp_path / "run", "run", {}, force=True):
        pass
    left = {"run.json", "notes.md", "a/north/notes.md", "copy/5_metrics.csv"}
    assert contents(tmp_path / "run").keys() == left


def test_the_log_of_a_ue_that_left_is_still_the_runs_own(tmp_path):
    with Run.create(tmp_path, "xapp scope", {}) as run:
        write(run.file("."), "5_metrics.csv", "periods.jsonl")
        run.write_summary({"ues": {}})
    assert "5_metrics.csv" in Run.open(tmp_path).files


def test_the_current_folder_can_be_replaced(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli(*SIMULATE, "-o", ".").code == 0
    write(tmp_path, "notes.md")
    assert cli(*SIMULATE, "-o", ".", "--force", "--seconds", 2).code == 0
    assert (tmp_path / "notes.md").read_text() == "mine"
    assert len(Run.open(".").periods) == 8


def test_an_input_is_never_removed(old):
    write(old, "mine.npz")
    before = contents(old)
    with pytest.raises(UserError, match=r"own input, policy\.npz"):
        Run.create(old, "simulate", {}, [old / "policy.npz"], force=True)
    assert contents(old) == before
    with Run.create(old, "simulate", {}, [old / "mine.npz"], force=True):
        assert (old / "mine.npz").read_text() == "mine"


@pytest.mark.parametrize(
    "name", ["packets.parquet", "report.html", "7_metrics.csv", "a/periods.jsonl", "other.txt"]
)
def test_a_users_file_is_never_written_over(old, name):
    write(old, name)
    before = contents(old)
    with (
        pytest.raises(UserError, match=f"{name}.*move it"),
        Run.create(old, "simulate", {}, force=True) as run,
    ):
        run.file("a")
        run.file("other.txt")
    assert contents(old) == before


def test_a_link_in_place_of_a_runs_file_stays(old, tmp_path):
    write(tmp_path, "elsewhere.npz")
    (old / "policy.npz").unlink()
    (old / "policy.npz").symlink_to(tmp_path / "elsewhere.npz")
    with Run.create(old, "simulate", {}, force=True):
        assert (old / "policy.npz").read_text() == "mine"


def test_a_run_that_fails_to_start_leaves_things_as_they_were(old, tmp_path):
    before = contents(old)
    for folder in (old, tmp_path / "new"):
        with pytest.raises(UserError), Run.create(folder, "simulate", {}, force=True) as run:
            run.write_summary({"complete": False})
            raise UserError("a typo")
    assert contents(old) == before
    assert not (tmp_path / "new").exists()


def test_ctrl_c_before_anything_is_recorded_keeps_the_earlier_run(old):
    before = contents(old)
    with pytest.raises(KeyboardInterrupt), Run.create(old, "simulate", {}, force=True):
        raise KeyboardInterrupt
    assert contents(old) == before


@pytest.mark.parametrize(
    "line",
    [
        "simulate --users 1,1,1 --seconds 1 --packets",
        "run cell.toml",
        "compare cell.toml --trials 2 --workers 1",
        "prb compare --policy expert --policy random --users 1,1,1 --trials 2 --seconds 2",
        "prb improve --rounds 2 --users 1,1,1 --trials 4 --exploring 0 --seconds 5",
        "cpu compare --controller default --trials 2 --seconds 30",
    ],
)
def test_each_command_lists_every_file_that_it_writes(cli, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cell.toml").write_text("seconds = 1\n[[cells]]\ncopies = 2\nusers = [1, 1, 1]")
    for force in ([], ["--force"]):
        assert cli(*line.split(), "-o", "run", *force).code == 0
        assert Run.open("run").files == list(contents(tmp_path / "run"))
        assert not any(name.startswith(".") for name in contents(tmp_path / "run"))


def test_a_run_that_fails_later_keeps_what_it_recorded(old):
    with pytest.raises(UserError), Run.create(old, "simulate", {}, force=True) as run:
        run.file("half.csv").write_text("new")
        raise UserError("the peer left")
    assert contents(old).keys() == {"run.json", "half.csv"}


@pytest.mark.parametrize("start", [Run.create, Run.resume])
@pytest.mark.parametrize("force", [False, True])
def test_a_folder_in_use_is_refused(tmp_path, start, force):
    with Run.create(tmp_path, "run", {}), pytest.raises(UserError, match="in use"):
        start(tmp_path, "run", {}, force=force)
    with start(tmp_path, "run", {}, force=True) as run:
        assert run.files


@pytest.mark.parametrize("text", ["[]", "3", "{}", "{", '{"format": "x"}'])
def test_another_programs_manifest_is_left_alone(tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(UserError, match=r"no run\.json of sliceloop's"):
        Run.create(tmp_path, "run", {}, force=True)
    assert contents(tmp_path) == {"run.json": text.encode()}


def test_a_resumed_run_keeps_its_files_and_may_only_grow(old):
    def resume(**plan):
        return Run.resume(old, "prb improve", {"plan": plan}, growing=["rounds"])

    with resume(rounds=3, seed=1):
        assert (old / "policy.npz").read_text() == "old"
    assert Run.open(old).files == ["policy.npz", "run.json", "summary.json"]
    with pytest.raises(UserError, match="whose rounds is 3"):
        resume(rounds=2, seed=1)
    with pytest.raises(UserError, match="whose seed is 1"):
        resume(rounds=3, seed=2)


def test_a_changed_or_added_input_stops_a_resume(tmp_path):
    write(tmp_path, "channel.csv")
    channel, model = tmp_path / "channel.csv", tmp_path / "model.npz"
    model.write_text("model")
    with Run.resume(tmp_path / "run", "run", {}, [channel]):
        pass
    with pytest.raises(UserError, match=r"changed since.*model\.npz"):
        Run.resume(tmp_path / "run", "run", {}, [channel, model])
    channel.write_text("other")
    with pytest.raises(UserError, match=r"changed since.*channel\.csv"):
        Run.resume(tmp_path / "run", "run", {}, [channel])


def test_the_tables_agree_with_the_summary():
    run = record_simulated(ARMS)
    assert list(run.recordings) == [(arm, f"north-{n}") for arm in "ab" for n in (1, 2)]
    assert (len(run.periods), len(run.ues), len(run.kpis), len(run.cpu)) == (32, 96, 96, 24)
    urllc = run.ues.filter(arm="b", home="urllc")
    late = run.slices.filter(arm="b", slice="urllc")["late_share"].item()
    assert late == run.summary["arms"]["b"]["slices"]["urllc"]["late_share"]
    assert urllc["late"].sum() / urllc["offered"].sum() == pytest.approx(late, abs=0.02)
    assert run.periods.filter(arm="b")["split"][-1].to_list() == [3, 5, 9]
    assert run.cpu.schema["limit_millicores"] == pl.Float64
    assert "<table>" in run._repr_html_() and len(repr(run)) < 200
    assert run.plot("b", "north-2").data


def test_a_temporary_folder_goes_with_its_run():
    run = record_simulated(ARMS)
    folder = run.path
    del run
    assert not folder.exists()


def test_a_line_that_is_not_whole_is_left_out(cli, tmp_path, caplog):
    cli(*SIMULATE, "-o", tmp_path)
    file = tmp_path / "periods.jsonl"
    os.truncate(file, file.stat().st_size - 1)
    assert len(Run.open(tmp_path).periods) == 3
    assert not caplog.records
    first, second, rest = file.read_text().split("\n", 2)
    file.write_text(f"{first[:20]}\n{second}\n{rest}")
    assert Run.open(tmp_path).periods["time"][0] == json.loads(second)["time"]
    assert "damaged line" in caplog.text
