import pytest

import sliceloop as sl

HEADER = "time_s,slice,min_share,max_share\n"


def run(tmp_path, rows):
    (tmp_path / "shares.csv").write_text(HEADER + rows)
    scenario = sl.Scenario(
        seconds=1.5,
        slices={"a": {}, "b": {}},
        cells=[{"prbs": 25, "ues": [{"slice": "a", "traffic": "call"}]}],
    )
    return sl.run(scenario, str(tmp_path / "shares.csv"))


def test_shares_hold_from_their_second(tmp_path):
    rows = "0,a,0.23,0.23\n0,b,0.5,0.5\n0,B,0.69,0.69\n1,b,0.08,0.08\n"
    assert run(tmp_path, rows).periods["split"].to_list()[1:] == [[3, 9]] * 3 + [[3, 1]] * 2


def test_a_wrong_row_is_named(tmp_path):
    with pytest.raises(sl.UserError, match="line 3 needs"):
        run(tmp_path, "0,a,0,1\n0,b,0.5,0.2\n")
    with pytest.raises(sl.UserError, match="has no rows"):
        run(tmp_path, "")


def test_a_scenarios_timetable_is_shown_without_its_folder(tmp_path):
    recorded = run(tmp_path, "0,a,0.5,1\n")
    assert "<td>shares.csv</td>" in recorded.report().read_text()
    assert "shares.csv" in sl.compare(sl.Scenario(**recorded.config), trials=2).summary["policies"]
