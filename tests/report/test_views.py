import os
import shutil
import threading
import urllib.error
import urllib.request

import pytest

from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.simulated import Resources, run_simulated
from sliceloop.loop.recording import CellRecording
from sliceloop.report.dashboard import serving
from sliceloop.report.history import history
from sliceloop.report.page import Chart
from sliceloop.report.views import latest_state

LAPTOP, PHONE = 1280, 375
SCENARIO = Scenario(seconds=10, cells=[{"users": [1, 1, 1]}])


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(params=[LAPTOP, PHONE])
def page(browser, request):
    page = browser.new_page(viewport={"width": request.param, "height": 800})
    page.set_default_timeout(90_000)
    faults, requests = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    page.close()
    assert not faults
    assert all(url.startswith(("file:", "data:", "blob:", "http://127.0.0.1:")) for url in requests)


def test_a_report_compares_runs_and_keeps_names_as_text(cli, page, tmp_path):
    runs = [tmp_path / "<img src=x onerror=alert(1)>", tmp_path / "plain"]
    for seed, run in enumerate(runs):
        summary = run_simulated(SCENARIO.changed(seed=seed), run)
    assert cli("report", *runs, "--out", tmp_path / "both.html").code == 0
    assert "--force" in cli("report", *runs, "--out", tmp_path / "both.html").err
    page.goto((tmp_path / "both.html").as_uri())
    page.locator("figure .main-svg").last.wait_for()
    assert page.get_by_text("Each UE's slice").count() == len(runs)
    assert page.locator("img").count() == 0
    results = page.locator("table").first.inner_text()
    assert runs[0].name in results
    assert f"{summary['score']:.3f}" in results


def test_the_dashboard_follows_a_run_from_before_it_starts(page, tmp_path):
    run = tmp_path / "run"
    with serving(run, "127.0.0.1:0") as url:
        page.goto(url)
        page.get_by_text("Waiting for the run to start").wait_for()
        thread = threading.Thread(
            target=run_simulated, args=(SCENARIO, run, False, Resources(speed=5))
        )
        thread.start()
        page.get_by_text("Commands not yet confirmed: none").wait_for()
        page.get_by_text("CPU limit (line)").wait_for()
        thread.join()
        assert page.locator("table tr").count() == 4
    page.get_by_text("The run finished").wait_for()


def test_the_dashboard_only_serves_its_own_views(tmp_path):
    run_simulated(SCENARIO, tmp_path)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def status(url, **options):
        try:
            return opener.open(urllib.request.Request(url, **options)).status
        except urllib.error.HTTPError as error:
            return error.code

    with serving(tmp_path, "127.0.0.1:0") as url:
        assert status(url + "view.json?recording=../..") == 200
        assert status(url + "run.json") == 404
        assert status(url, method="POST") == 501
        assert status(url, headers={"Host": "elsewhere.example"}) == 403
        with pytest.raises(UserError, match="cannot listen"), serving(tmp_path, url[7:-1]):
            pass


def charts(blocks):
    return {block.caption: block.figure for block in blocks if isinstance(block, Chart)}


def test_long_and_cut_recordings_are_drawn_in_bounded_parts(tmp_path):
    run_simulated(SCENARIO.changed(seconds=1500), tmp_path)
    for name in ("periods.jsonl", "cpu-embb.csv"):
        os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 20)
    whole = charts(history(CellRecording(tmp_path)))
    latest = charts(history(CellRecording(tmp_path), latest_s=60))
    assert len(whole["Downlink queues"].data[0].x) <= 2400
    assert list(latest["Downlink queues"].data[0].x[[0, -1]]) == [1439.75, 1499.5]
    cpu = "CPU limit (line) and use (shaded)"
    assert {trace.name: len(trace.x) for trace in whole[cpu].data}["embb"] == 1499
    assert {len(trace.x) for trace in latest[cpu].data} == {60}


@pytest.mark.parametrize("count", [1, 4, 16])
@pytest.mark.parametrize("policy", ["configured", "none"])
def test_the_views_name_the_users_own_slices(tmp_path, count, policy):
    names = [f"tenant{number}" for number in range(count)]
    ues = [{"slice": name, "traffic": "call"} for name in names]
    scenario = Scenario(
        seconds=2,
        slices={name: {"min_share": 0.05} for name in names},
        cells=[{"radio": "nr30", "prbs": 106, "sharing": True, "ues": ues}],
    )
    run_simulated(scenario.changed(policy=policy), tmp_path)
    drawn = charts(history(CellRecording(tmp_path)))
    rates = drawn["Downlink rate"].data
    assert [trace.name for trace in rates] == names
    assert len({trace.line.color for trace in rates}) == count
    state, *_, table = latest_state(CellRecording(tmp_path))
    assert [row[3] for row in table.rows] == names
    assert "Each UE's class, blank while unknown" not in drawn
    assert "Each UE's slice" not in drawn
    assert ("No slicing" if policy == "none" else "tenant0 5% to 100%") in state


@pytest.mark.parametrize("name", ["run.json", "periods.jsonl"])
def test_a_report_never_replaces_the_runs_own_record(cli, released, name):
    run = released / "simulate"
    assert "being read" in cli("report", run, "-o", run / name, "--force").err
    assert cli("report", run, "--force").code == cli("report", run, "--force").code == 0


def test_user_planes_without_a_cell_differ_in_colour(released, tmp_path):
    for number in (1, 2):
        shutil.copy(released / "run/bob/alice-home-1/cpu-embb.csv", tmp_path / f"cpu-{number}.csv")
    (figure,) = charts(history(CellRecording(tmp_path))).values()
    assert len({trace.line.color for trace in figure.data if trace.mode == "lines"}) == 2


def test_uplink_traffic_has_a_chart(tmp_path):
    traffic = [{"play": "constant", "mbps": 2, "direction": "uplink"}]
    cell = {"radio": "nr30", "ues": [{"slice": "cameras", "traffic": traffic}]}
    run_simulated(Scenario(seconds=3, slices={"cameras": {}}, cells=[cell]), tmp_path)
    drawn = charts(history(CellRecording(tmp_path)))
    (cameras,) = drawn["Uplink rate"].data
    assert 2 <= sum(cameras.y[2:]) / len(cameras.y[2:]) < 3
