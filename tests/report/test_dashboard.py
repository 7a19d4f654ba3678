"""What the dashboard says, in a browser, when things go wrong."""

import json
import os
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from ran.ocudu.stations import station
from report.test_views import browser, page  # noqa: F401 (fixtures)

import sliceloop as sl
from sliceloop.experiment.scenario.live import record_on_testbed
from sliceloop.loop.live.status import STATUS
from sliceloop.report.dashboard import serving
from sliceloop.report.server import view
from sliceloop.report.setting import how_it_ran
from sliceloop.system.signals import Stop

# ruff: noqa: F811

LAB = """
[slices]
north = { snssai = "1", downlink = { mbps = 3 } }
[[cells]]
period_ms = 250
[controllers]
stale_s = 1
[radio]
plant = "ocudu"
urls = ["URL"]
ue_slices = { north = [70] }
"""
REPORT = json.dumps({"cells": [{"ue_list": [{"rnti": 70, "dl_brate": 4e6, "dl_bs": 900_000}]}]})


@contextmanager
def xapp(tmp_path, policy, control):
    """Yield the dashboard's address, and the switch of the gNB."""
    up, stop = threading.Event(), Stop()

    def talk(client):
        while up.is_set():
            client.send(REPORT)
            with suppress(TimeoutError):
                client.send(client.recv(0.1))  # a command is its own acknowledgement

    with station(talk) as gnb, serving(tmp_path / "run", "127.0.0.1:0") as url:
        (file := tmp_path / "lab.toml").write_text(LAB.replace("URL", gnb))
        scenario = sl.Scenario.read(file).changed(policy=policy)

        def run():
            with suppress(sl.RunFailedError):
                record_on_testbed(scenario, tmp_path / "run", control, stop=stop)

        up.set()
        (thread := threading.Thread(target=run)).start()
        try:
            yield url, up
        finally:
            stop()
            thread.join()
            up.clear()


def says(page, text):
    page.get_by_text(text).wait_for()
    return page.locator("#headline").inner_text()


@pytest.mark.parametrize("page", [1280], indirect=True)
def test_a_base_station_is_lost_and_returns_and_its_sla_is_raised(page, tmp_path):
    with xapp(tmp_path, "proportional", control=True) as (url, up):
        page.goto(url)
        headline = says(page, "SLA of north: kept (downlink rate: 3.96 of 3 Mbit/s)")
        assert headline.startswith("Controlling with the policy proportional. The last KPIs are")
        up.clear()
        says(page, "no report for 1 s; falling back to the configured shares")
        headline = says(page, "SLA of north: not judgeable (KPIs are stale)")
        assert headline.endswith("In fallback.")
        assert float(headline.partition(" are ")[2].split()[0]) >= 1
        (file := tmp_path / "lab.toml").write_text(file.read_text().replace("= 3", "= 6"))
        says(page, "The SLAs were changed")
        up.set()
        assert "fallback" not in says(page, "SLA of north: violated (downlink rate: 3.96 of 6")
        says(page, "for stale KPIs")
    says(page, "The SLA of north is NOT met")
    page.wait_for_timeout(1500)  # the server has gone, and that is no news
    assert page.locator("#headline").inner_text().startswith("The run was stopped. It was contr")
    run = sl.Run(tmp_path / "run")
    assert run.summary["sla_changes"][0]["slices"]["north"]["downlink"]["mbps"] == 6
    assert run.periods["slas"].drop_nulls().to_list()[-1] == ["violated"]
    assert STATUS not in run.files


@pytest.mark.parametrize("page", [375], indirect=True)
def test_a_failing_controller_is_shown_with_its_error_as_text(page, tmp_path):
    def policy(observation, now):
        raise ValueError(f"<img src=x> for {observation.cell.slices[0].downlink.mbps:g} Mbit/s")

    with xapp(tmp_path, policy, control=False) as (url, _):
        page.goto(url)
        headline = says(page, "<img src=x> for 3 Mbit/s")
        assert headline.startswith("Observing with the policy <policy>, and sending nothing.")
        assert headline.endswith("It would fall back.")
        (file := tmp_path / "lab.toml").write_text(file.read_text().replace("= 3", "= 6"))
        says(page, "<img src=x> for 6 Mbit/s")
    assert says(page, "failed in every period").startswith("The run failed. It was observing")
    assert page.locator("img").count() == 0


def test_a_killed_run_is_not_called_running_and_two_cells_do_not_take_turns(tmp_path):
    ues = [{"slice": "north", "traffic": "tcp"}]
    cells = [{"radio": "nr30", "copies": 2, "ues": ues}]
    scenario = sl.Scenario(seconds=3, slices={"north": {"downlink": {"mbps": 900}}}, cells=cells)
    sl.run(scenario, "configured", out=tmp_path)
    assert view(tmp_path, "")["status"]["headline"][1] == "The run finished. It was simulating."
    (tmp_path / "summary.json").unlink()
    for cell in ("cell-1", "cell-2"):
        (tmp_path / cell / "periods.jsonl").touch()
    shown = view(tmp_path, "")
    assert (shown["shown"], view(tmp_path, "cell-2")["shown"]) == ("cell-1", "cell-2")
    assert shown["status"]["lines"][0][1].startswith("SLA of north: violated (downlink rate")
    os.utime(tmp_path / "cell-1/periods.jsonl", (0, time.time() - 60))
    assert "cell-1 is not reporting" in view(tmp_path, "cell-1")["status"]["lines"][0][1]
    for file in tmp_path.glob("*/periods.jsonl"):
        os.utime(file, (0, time.time() - 600))
    assert "silent for 10 min: it was killed" in view(tmp_path, "")["status"]["headline"][1]
    status = {"time": time.time() - 600, "control": True, "loops": {}}
    (tmp_path / STATUS).write_text(json.dumps(status))
    assert "`sliceloop restore` puts back" in view(tmp_path, "")["status"]["headline"][1]
    assert "Live on a testbed. Controlling. The run has not ended" in how_it_ran(sl.Run(tmp_path))
