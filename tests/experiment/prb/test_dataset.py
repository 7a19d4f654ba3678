import polars as pl
import pytest

from sliceloop.kpi.schema import SCOPE_HEADERS


@pytest.mark.parametrize(
    ("folder", "count", "state"),
    [("coloran-folder", 12, (1, 1, 2, 13, 2)), ("commag-15prb", 9, (1, 1, 1, 2, 4))],
)
def test_public_datasets_as_downloaded(cli, data, tmp_path, folder, count, state):
    assert cli("prb", "transitions", data / "outside" / folder, "-o", tmp_path / "a.csv").code == 0
    assert [row[1:6] for row in pl.read_csv(tmp_path / "a.csv").rows()] == [state] * count


def log(folder, *prbs):
    rows = [
        dict.fromkeys(SCOPE_HEADERS, 1)
        | {"Timestamp": 250 * period, "IMSI": 10**12 + 1 + ue, "slice_id": ue, "slice_prb": count}
        for period in range(5)
        for ue, count in enumerate(prbs)
    ]
    pl.DataFrame(rows).write_csv(folder / "log.csv")
    return folder / "log.csv"


def test_a_size_that_the_log_leaves_open_is_asked_for(cli, tmp_path):
    path = log(tmp_path, 6, 12)
    assert "25 or 50 PRBs" in cli("prb", "transitions", path).err
    options = "--prbs", 25, "--numbering", "urllc,mmtc,embb", "-o", tmp_path / "a.csv"
    assert cli("prb", "transitions", path, *options).code == 0
    assert pl.read_csv(tmp_path / "a.csv").row(0)[1:6] == (1, 1, 0, 6, 3)


def test_two_slices_are_refused_as_such(cli, tmp_path):
    assert "has 2 slices" in cli("prb", "transitions", log(tmp_path, 21, 29)).err
