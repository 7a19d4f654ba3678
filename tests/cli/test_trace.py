import csv

import numpy as np
import pytest
from scipy import stats
from traffic import builders as b

from sliceloop.core.slices import EMBB, URLLC
from sliceloop.files.labels import labelled_files
from sliceloop.traffic.read import read_trace
from sliceloop.traffic.stress import Flood

TEN_YEARS = 315_360_000


@pytest.fixture
def capture(tmp_path):
    packets = [(0, 100, True, "Tube"), (119, 1400, False, "Tube"), (120, 200, False, "Call")]
    packets += [(130, 90, True, "Call"), (TEN_YEARS, 60, True, "Mail")]
    frames = [
        (seconds * 10**6, b.trailer_frame(b.packet(size, up), ord(app[0]), app))
        for seconds, size, up, app in packets
    ]
    (path := tmp_path / "phone.pcap").write_bytes(b.pcap(frames))
    return path


@pytest.mark.parametrize("layout", ["sliceloop", "tractor"])
@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_import_keeps_the_packets(cli, capture, layout, name):
    out = capture.with_name(name)
    assert cli("trace", "import", capture, "-o", out, "--format", layout).code == 0
    before, after = read_trace(capture), read_trace(out)
    for column in ("times", "sizes", "uplink"):
        assert getattr(after, column).tolist() == getattr(before, column).tolist()


def test_tractor_layout_has_its_columns_in_place_and_nothing_private(cli, capture):
    cli("trace", "import", capture, "-o", out := capture.with_name("a.csv"), "--format", "tractor")
    row = list(csv.reader(out.read_text().splitlines()))[2]
    assert (float(row[2]), row[3], int(row[6]) - 70) == (119, "172.30.1.250", 1400 - 28)
    assert not any(secret in out.read_text() for secret in (b.UE, b.SERVER, "sss", "Tube"))


def test_import_overwrites_nothing_unasked(cli, capture):
    (out := capture.with_name("a.csv")).write_text("mine")
    assert cli("trace", "import", capture, "-o", out).code == 2
    assert out.read_text() == "mine"
    assert cli("trace", "import", capture, "-o", out, "--force").code == 0
    assert "being read" in cli("trace", "import", out, "-o", out, "--force").err
    assert "start it with embb" in cli("trace", "import", out, "-o", "b.csv", "--class", "embb").err


def test_app_map_makes_a_labelled_folder(cli, capture, tmp_path):
    (table := tmp_path / "apps.csv").write_text("App;Class\ntube;eMBB\n")
    out = tmp_path / "traces"
    assert cli("trace", "import", capture, "-o", out, "--map", table, "--map", "C*=urllc").code == 0
    found = {entry.label: read_trace(entry.path).sizes.tolist() for entry in labelled_files(out)}
    assert found == {EMBB: [100, 1400], URLLC: [200, 90]}


def test_split_cuts_two_minutes_and_skips_years_of_silence(cli, capture, tmp_path):
    files = cli("trace", "split", capture, "-o", tmp_path / "c", "--class", "embb", "--json").json
    names = [(entry["file"].rpartition("/")[2], entry["packets"]) for entry in files["files"]]
    last = f"embb_phone_part{TEN_YEARS // 120 + 1}.csv"
    assert names == [("embb_phone_part1.csv", 2), ("embb_phone_part2.csv", 2), (last, 1)]


def test_plot_of_ten_years_is_small_and_escapes_names(cli, capture, tmp_path):
    named = capture.rename(capture.with_name("<img src=x>.pcap"))
    assert cli("trace", "plot", named, "-o", page := tmp_path / "a.html").code == 0
    assert "&lt;img src=x&gt;" in page.read_text()
    assert "<img src=x>" not in page.read_text()
    assert page.stat().st_size < 10**7


def test_flood_has_the_papers_statistics_and_follows_its_seed():
    trace = Flood().trace(2, seed=1)
    assert stats.kstest(np.diff(trace.times), "expon", args=(0, 33e-6)).pvalue > 0.01
    assert (trace.sizes.mean(), trace.sizes.std()) == pytest.approx((404, 10), abs=0.2)
    assert trace.uplink.all()
    assert np.array_equal(trace.times, Flood().trace(2, seed=1).times)
    assert trace.times[0] != Flood().trace(2, seed=2).times[0]


def test_hog_grows_sizes_from_its_start_and_keeps_the_rest(cli, tmp_path):
    assert cli("trace", "synth", "call", "-o", tmp_path, "--seconds", 60).code == 0
    base = tmp_path / "urllc_call.csv"
    options = ("--start", 30, "--size", 300, "--deviation", 20)
    assert cli("trace", "synth", "hog", "--base", base, "-o", tmp_path, *options).code == 0
    before, after = read_trace(base), read_trace(tmp_path / "urllc_call_hog.csv")
    assert np.array_equal(before.times, after.times)
    assert np.array_equal(before.uplink, after.uplink)
    growth, late = after.sizes - before.sizes, before.times >= 30
    assert not growth[~late].any()
    assert (growth[late].mean(), growth[late].std()) == pytest.approx((300, 20), abs=3)


def test_flood_joins_a_trace_at_its_start_time(cli, capture, tmp_path):
    options = ("--base", capture, "--start", 5, "--seconds", 0.1, "--downlink")
    assert cli("trace", "synth", "flood", "-o", tmp_path / "a.csv", *options).code == 0
    trace = read_trace(tmp_path / "a.csv")
    assert len(trace.window(5, 0.1)) == len(trace) - 5 > 2500
    assert trace.uplink.sum() == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["hog"], "--base"),
        (["flod"], "did you mean 'flood'"),
        (["flood", "--seconds", 80_000], "packets"),
        (["video", "--gap-us", 3], "gap_us"),
    ],
)
def test_synth_refusals(cli, tmp_path, arguments, cause):
    assert cause in cli("trace", "synth", *arguments, "-o", tmp_path).err
