import pytest

from sliceloop.loop.folder import Run


@pytest.mark.parametrize(
    "command",
    [
        "prb compare --policy random --policy default --trials 1 --seconds 5 --seed 3",
        "prb improve --rounds 2 --users 1,1,1 --trials 4 --exploring 0 --seconds 10",
        "cpu compare --controller default --controller static --trials 2 --seconds 60 --seed 3",
    ],
)
def test_comparisons_and_rounds_repeat_and_can_be_drawn_again(cli, tmp_path, command):
    assert cli(*command.split(), "--out", tmp_path / "first").code == 0
    again = cli("rerun", tmp_path / "first", "--out", tmp_path / "second", "--json")
    assert again.json == {"same": True, "different": []}
    assert cli("report", tmp_path / "second", "--force").code == 0
    assert "<table>" in (tmp_path / "second/report.html").read_text()
    both = [tmp_path / "first", tmp_path / "second", "--out", tmp_path / "both.html"]
    assert cli("report", *both).code == 0


def test_a_live_run_cannot_be_repeated(cli, tmp_path):
    Run.create(tmp_path / "live", "xapp scope", {})
    assert "real peer" in cli("rerun", tmp_path / "live", "--out", tmp_path / "again").err
