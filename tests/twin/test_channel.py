import numpy as np
import pytest

from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.twin.channel import channel_files, make_channel
from sliceloop.twin.channel_file import read_channels


def test_a_file_holds_each_cqi_until_the_next_and_starts_again(tmp_path):
    (path := tmp_path / "drive.csv").write_text("time_s,cqi\n10,8\n11,0\n13,15\n")
    times = np.array([0, 0.75, 1, 2.5, 3, 4.9, 5])
    assert make_channel(str(path), 0, 0)(times).tolist() == [8, 8, 1, 1, 15, 15, 8]


def test_each_ue_draws_a_stretch_of_a_folder_by_the_seed(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "README.md").write_text("notes")
    for name, cqis in (("a.csv", range(1, 8)), ("more/b.csv", range(8, 16))):
        rows = "".join(f"{second},{cqi}\n" for second, cqi in enumerate(cqis))
        (tmp_path / name).write_text("time_s,cqi\n" + rows)
    assert channel_files(str(tmp_path)) == [tmp_path / "a.csv", tmp_path / "more/b.csv"]

    def firsts(seed):
        return [make_channel(str(tmp_path), seed, ue)(np.zeros(1))[0] for ue in range(200)]

    assert set(firsts(0)) == set(range(1, 16))
    assert firsts(0) == firsts(0) != firsts(1)


@pytest.mark.parametrize(
    ("rows", "cause"), [("0,16\n", "line 2"), ("1,5\n0,5\n", "line 3"), ("0,good\n", "line 2")]
)
def test_a_bad_row_is_named(tmp_path, rows, cause):
    (path := tmp_path / "drive.csv").write_text("time_s,cqi\n" + rows)
    with pytest.raises(UserError, match=cause):
        make_channel(str(path), 0, 0)


def test_gnettrack_plays_at_its_own_times_and_holds_a_missing_cqi(tmp_path):
    rows = [("30", "9"), ("31", "-"), ("33", "4"), ("33", "5"), ("34", "2147483647")]
    text = "".join(f"2019.12.14_10.16.{second}\t5G\t{cqi}\n" for second, cqi in rows)
    (tmp_path / "drive.txt").write_text("Timestamp\tNetworkTech\tCQI\n" + text)
    channel = make_channel(str(tmp_path / "drive.txt"), 0, 0)
    assert channel(np.arange(6.0)).tolist() == [9, 9, 9, 5, 5, 9]


@pytest.mark.parametrize(
    "text",
    [
        "4,9\n6,9\n7.5,1\n7.5,3\n",
        "Drive 1\n\nrow;CQI a;CQI b\n97;4;9\n98;6;9\n\n99;7,5;1\n100;7,5;3",
    ],
)
def test_columns_go_to_ues_in_turn_and_need_a_row_length(tmp_path, text):
    (path := tmp_path / "cqi.csv").write_text(text)
    found = [make_channel(f"{path},row_ms=125", 0, ue)(np.arange(3) / 4) for ue in range(3)]
    assert np.array(found).tolist() == [[5, 7.5, 5], [9, 2, 9], [5, 7.5, 5]]
    with pytest.raises(UserError, match="FILE,row_ms=N"):
        make_channel(str(path), 0, 0)


def test_a_scenario_finds_its_columns_beside_it(tmp_path):
    (tmp_path / "cqi.csv").write_text("3\n")
    (path := tmp_path / "a.toml").write_text(
        '[[cells]]\nusers = [1, 0, 0]\n[radio]\nchannel = "cqi.csv,row_ms=1"\n'
    )
    assert channel_files(Scenario.read(path).radio.channel) == [tmp_path / "cqi.csv"]


def test_public_channels(data):
    ((times, cqi),) = read_channels(data / "outside/gnettrack/drive.csv", None, 0)
    assert (times[-2], cqi.mean()) == (253, pytest.approx(12.6125))
    name, periods = f"{data}/outside/cqi-columns/cqi.csv,row_ms=1", np.arange(16) / 4
    means = [make_channel(name, 0, ue)(periods).mean() for ue in range(2)]
    assert means == pytest.approx([12.959, 3.6058], abs=1e-4)
