import math

import pytest

from sliceloop.report.tables import figure_table, late_note, number


@pytest.mark.parametrize(
    ("value", "spec", "shown"),
    [(-0.001, ".2f", "0.00"), (-0.3, "+.0f", "+0"), (-0.02, "+.0%", "-2%"), (3, "d", "3")],
)
def test_a_figure_that_rounds_to_zero_has_no_minus(value, spec, shown):
    assert number(value, spec) == shown


def test_uplink_columns_are_there_only_with_uplink_traffic():
    silent = {"late_share": 0.1, "uplink_late_share": math.nan, "uplink_drop_share": None}
    assert figure_table("", {"web": silent})[0] == ["", "Late"]
    cameras = {"uplink_late_share": 0.5, "uplink_drop_share": 0.25}
    header, rows = figure_table("", {"web": silent, "cameras": cameras})
    assert header == ["", "Late", "Up late", "Up dropped"]
    assert rows[1] == ["cameras", "–", "50.0%", "25.0%"]


def test_a_late_share_comes_with_its_threshold(cli, tmp_path):
    out = cli("simulate", "--users", "1,1,1", "--seconds", 1, "-o", tmp_path).out
    assert "later than the slice's delay_ms (50 unless" in out
    assert late_note([figure_table("", {"plane": {"beta": 0.1}})]) == []
