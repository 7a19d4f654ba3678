from pathlib import Path

import pytest

from sliceloop.files.days import recording_day


@pytest.mark.parametrize(
    ("path", "day"),
    [
        ("Trial4/embb_clean.csv", "third"),
        ("Trial6/mmtc_t6r_clean.csv.gz", "11_18"),
        ("Trial7/Raw/urll.csv", "first"),
        ("chunks/embb_03_03a_part2.csv", "03_03"),
        ("chunks/embb_2_part3.csv", "second"),
        ("Trial5/null_clean.csv", "ctrl"),
    ],
)
def test_replays_and_chunks_belong_to_their_captures_day(path, day):
    assert recording_day(Path(path)) == day
