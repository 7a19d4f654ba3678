import json
import shutil

import pytest

import sliceloop as sl
from sliceloop.report.runs import write_report


def text_of(runs, tmp_path):
    write_report(runs, tmp_path / "page.html")
    return (tmp_path / "page.html").read_text().rpartition("<body>")[2]


@pytest.fixture(scope="module")
def cells():
    return sl.run(sl.Scenario(seconds=1, record=2, cells=[{"users": (1, 1, 1), "copies": 3}]))


def test_the_worst_cell_is_drawn_wherever_it_lies_and_the_rest_are_named(tmp_path):
    plans = [{"users": (0, 1, 0), "copies": 3}, {"name": "worst", "users": (0, 30, 0), "prbs": 6}]
    scenario = sl.Scenario(seconds=3, record=1, cells=plans)
    run, whole = sl.run(scenario), sl.run(scenario.changed(record=4))
    assert [cell for _, cell in run.recordings] == ["cell-1", "worst"]
    assert run.recordings["", "worst"].kpis.equals(whole.recordings["", "worst"].kpis)
    assert run.summary == whole.summary
    page = text_of([run.path], tmp_path)
    assert " open><summary>worst<" in page
    assert "Only 2 of the 4 cells were recorded" in page
    assert "--cell" not in page


def test_a_live_run_sums_its_cells_counts_and_its_score_is_not_ranked(cells, tmp_path):
    live = shutil.copytree(cells.path, tmp_path / "live")
    cell = {"score": 0.01, "slices": {"embb": {"score": 0.01}}, "counts": {"stale KPIs": 2}}
    summary = {"control": False, "cells": {"a": cell, "b": cell}}
    (live / "summary.json").write_text(json.dumps(summary))
    page = text_of([live, cells.path], tmp_path)
    assert "Live score, by slice" in page
    assert "most under" not in page
    assert "Fallbacks: 4 for stale KPIs." in page
