import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import sliceloop as sl
from sliceloop.loop.recording import CellRecording
from sliceloop.report.history import history
from sliceloop.report.page import Chart
from sliceloop.report.series import thinned

SCENARIO = sl.Scenario(seconds=10, cells=[{"users": [1, 1, 1]}], user_plane={"plant": "none"})


@given(st.lists(st.integers(-99, 99) | st.none(), min_size=1, max_size=300), st.integers(2, 50))
def test_thinning_keeps_extremes_and_gaps_and_invents_nothing(values, most):
    y = np.array(values, float)
    line = thinned(np.arange(len(y)), y, most)
    np.testing.assert_array_equal(line["y"], y[line["x"].astype(int)])
    assert len(line["y"]) <= 1.5 * most + 3
    assert np.isnan(line["y"]).any() == np.isnan(y).any()
    for extreme in (np.fmax, np.fmin):
        np.testing.assert_array_equal(extreme.reduce(line["y"]), extreme.reduce(y))


def test_an_outage_is_a_gap_and_a_long_run_keeps_its_peak(tmp_path):
    sl.run(SCENARIO, out=tmp_path)
    file = tmp_path / "periods.jsonl"
    usual = json.loads(file.read_text().splitlines()[-1])
    periods = [usual | {"time": n / 4 + 600 * (n >= 3000)} for n in range(6000)]
    periods[1234] |= {"delay_max_ms": [50_000] * 3}
    file.write_text("".join(json.dumps(one) + "\n" for one in periods))

    blocks = history(CellRecording(tmp_path))
    assert "Reports have a gap from 750 s to 1350 s." in blocks
    assert any(f"mmtc {usual['mbps'][0]:.2f}," in one for one in blocks if isinstance(one, str))
    charts = {one.caption: one.figure for one in blocks if isinstance(one, Chart)}
    assert np.nanmax(charts["Longest downlink delay in each period"].data[0].y) == 50_000
    rate, strip = charts["Downlink rate"].data[0], charts["Each UE's slice"].data[0]
    for x, values in ((rate.x, rate.y), (strip.x, strip.z[0])):
        inside = values[(x > 750 - 0.01) & (x < 1350)]
        assert len(inside) and np.isnan(inside).all()
    assert all(
        one.layout.xaxis.title.text and one.layout.yaxis.title.text for one in charts.values()
    )


def test_the_worst_cell_leads_and_any_other_can_be_drawn(cli, tmp_path):
    quiet = {"name": "quiet", "users": [0, 1, 0], "copies": 13}
    crowded = {"name": "worst", "users": [0, 30, 0], "prbs": 15}
    sl.run(SCENARIO.changed(seconds=5, record=20, cells=[quiet, crowded]), out=tmp_path)
    page = sl.Run(tmp_path).report().read_text()
    assert page.index("<summary>worst<") < page.index("<summary>quiet-")
    assert "12 of the 14 recordings are drawn" in page
    assert cli("report", tmp_path, "--cell", "quiet-13", "--force").code == 0
    page = (tmp_path / "report.html").read_text()
    assert page.count("<summary>") == page.count("<summary>quiet-13<") == 1
    assert "quiet-12" in cli("report", tmp_path, "--cell", "nowhere", "--force").err
