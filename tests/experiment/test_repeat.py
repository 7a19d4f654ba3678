import pytest

import sliceloop as sl


@pytest.mark.parametrize("name", ["simulate", "run", "prb-compare", "cpu-compare", "prb-improve"])
def test_a_released_run_is_repeated_with_the_same_settings(released, tmp_path, name):
    sl.rerun(released / name, tmp_path / "again")
    before, again = sl.Run(released / name), sl.Run(tmp_path / "again")
    assert again.kind == before.kind
    assert before.summary.keys() <= again.summary.keys()
    assert (len(again.periods), len(again.kpis)) == (len(before.periods), len(before.kpis))


def test_a_released_run_meets_the_same_packets_again(released, tmp_path):
    sl.rerun(released / "simulate", tmp_path / "again")
    runs = sl.Run(released / "simulate"), sl.Run(tmp_path / "again")
    # The built-in call now holds its rate, and so is drawn differently.
    others = (run.slices.remove(slice="urllc") for run in runs)
    before, again = (slices["offered_bytes"].to_list() for slices in others)
    assert before == again


def test_unfinished_released_rounds_resume(released, cli):
    folder = released / "prb-improve-unfinished"
    saved = {path: path.read_bytes() for path in folder.glob("round-*/trials/*.npz")}
    options = "--users", "1,1,1", "--trials", 3, "--exploring", 2, "--rounds", 2, "-o", folder
    assert "seconds is 5" in cli("prb", "improve", *options, "--seconds", 6).err
    summary = cli("prb", "improve", *options, "--seconds", 5, "--json").json
    whole = sl.Run(released / "prb-improve").summary
    assert summary["rounds"][0] == whole["rounds"][0]
    assert summary["trials"] == whole["trials"] > len(saved)
    assert saved == {path: path.read_bytes() for path in saved}


def test_a_comparison_comes_out_the_same_unless_the_users_code_changed(tmp_path):
    code, file = tmp_path / "mine.py", tmp_path / "s.toml"
    code.write_text("def split(observation, now, first): return first, 5, 6\n")
    file.write_text(
        'seconds = 3\ncompare.a.policy = "mine:split,first=2"\n[[cells]]\nusers = [1, 1, 1]\n'
    )
    sl.compare(file, trials=2, out=tmp_path / "first")
    file.unlink()
    assert sl.rerun(tmp_path / "first", tmp_path / "second") == []
    code.write_text("def split(observation, now, first): return 1, 1, 1\n")
    with pytest.raises(sl.UserError, match=r"mine\.py: is gone or has changed"):
        sl.rerun(tmp_path / "first", tmp_path / "third")


def test_a_run_of_an_object_says_that_it_cannot_be_repeated(tmp_path):
    run = sl.run(sl.Scenario(seconds=1, cells=[{"users": (1, 1, 1)}]), lambda _, now: None)
    with pytest.raises(sl.UserError, match="was a Python object"):
        sl.rerun(run, tmp_path / "again")


def test_a_changed_channel_file_stops_a_resume(cli, tmp_path):
    channel = tmp_path / "channel.csv"
    channel.write_text("time_s,cqi\n0,9\n1,9\n")
    options = "--users", "1,1,1", "--trials", 2, "--exploring", 0, "--seconds", 2
    command = "prb", "improve", *options, "--channel", channel, "-o", tmp_path / "rounds"
    assert cli(*command, "--rounds", 1).code == 0
    channel.write_text("time_s,cqi\n0,3\n1,3\n")
    assert "input files have changed" in cli(*command, "--rounds", 2).err
