import numpy as np
import pytest

from sliceloop.core.errors import UserError
from sliceloop.twin.channel import channel_files, make_channel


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
