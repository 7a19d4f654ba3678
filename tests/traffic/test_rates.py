import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sliceloop as sl
from sliceloop.traffic.play import Phase


def write(path, mbps, step=0.25):
    rows = "".join(f"{row * step},{rate},{rate / 10}\n" for row, rate in enumerate(mbps))
    path.write_text("time_s,downlink_mbps,uplink_mbps\n" + rows)
    return path


def by_row(trace, rows, uplink=False):
    own = trace.select(trace.uplink == uplink)
    return np.bincount((own.times * 4).astype(int), own.sizes, rows) * 8e-6 * 4


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    mbps=st.lists(st.sampled_from([0, 0.05, 1, 7.5]), min_size=2, max_size=50),
    burst=st.sampled_from([None, 200, 20_000]),
    cut=st.floats(0.01, 20),
)
def test_every_row_keeps_its_bytes_in_any_windows(tmp_path_factory, mbps, burst, cut):
    path = write(tmp_path_factory.mktemp("rates") / "ue.csv", mbps)
    source = Phase(play="rates", rates=path, scale=2, burst_bytes=burst).open(1)
    whole, expected = source.window(0, 25), 2 * np.resize(mbps, 100)
    assert by_row(whole, 100) == pytest.approx(expected, abs=1e-4)
    assert by_row(whole, 100, uplink=True) == pytest.approx(expected / 10, abs=1e-4)
    assert whole.sizes[~whole.uplink].max(initial=0) <= 1200
    pieces = source.window(0, cut).times, source.window(cut, 25 - cut).times + cut
    assert np.concatenate(pieces) == pytest.approx(whole.times)


def test_bursts_have_their_mean_size_and_follow_the_seed(tmp_path):
    phase = Phase(play="rates", rates=write(tmp_path / "ue.csv", [20, 20]), burst_bytes=6000)
    first, second = (phase.open(seed).window(0, 10) for seed in (1, 2))
    down = first.select(~first.uplink)
    assert down.sizes.sum() / len(np.unique(down.times)) == pytest.approx(6000, rel=0.1)
    assert not np.array_equal(first.times, second.times)


def test_a_file_runs_on_the_scenarios_clock_and_copies_start_elsewhere(tmp_path):
    path = write(tmp_path / "ue.csv", np.eye(40)[20])
    ues = [{"slice": "a", "traffic": [{"play": "rates", "rates": path}], "count": 3, "join_s": 2}]
    run = sl.run(sl.Scenario(seconds=12, slices={"a": {}}, cells=[{"ues": ues}]), "none")
    peaks = run.ues.sort("mbps").group_by("ue").last().sort("ue")["time"].to_list()
    assert peaks[0] == 5.25 and len(set(peaks)) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_s,cqi\n0,7\n1,7\n", "holds no rates"),
        ("time_s,downlink_mbps\n0,1\n1,-1\n", "line 3 needs"),
        ("time_s,downlink_mbps\n1,1\n0,1\n", "line 3 needs"),
        ("time_s,downlink_mbps,uplink_mbps\n0,1,2\n1,3\n2,5,6\n", "line 3 has the wrong number"),
        ("time_s,downlink_mbps,upink_mbps\n0,1,2\n1,3,4\n", "did you mean 'uplink_mbps'"),
        ("time_s,Downlink (kbps),uplink_mbps\n0,1,2\n1,3,4\n", "did you mean 'downlink_mbps'"),
        ("# sliceloop rates 2\ntime_s,downlink_mbps\n0,1\n1,1\n", "newer format 2"),
        ("time_s,downlink_mbps\n0,1e6\n1,1\n", "at most 500,000 packets"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, text, cause):
    (tmp_path / "ue.csv").write_text(text)
    with pytest.raises(sl.UserError, match=cause):
        Phase(play="rates", rates=tmp_path / "ue.csv").open(0)
