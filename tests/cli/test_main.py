import subprocess
import sys

import pytest

from sliceloop.cli.main import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_has_help(cli, name):
    outcome = cli(name, "--help")
    assert outcome.code == 0
    assert f"sliceloop {name}" in outcome.out


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "sliceloop", "--help"]
    imported = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert not any(f" {name}\n" in imported for name in ("numba", "polars", "pydantic"))


def test_numba_is_not_imported_until_compiled_code_is_called():
    modules = "sliceloop.twin.cell, sliceloop.report.runs, sliceloop.loop.export"
    code = f"import sys, {modules}; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_doctor_says_how_to_get_what_is_missing(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    features = {found["feature"]: found for found in cli("doctor", "--json").json["features"]}
    assert not features["Dask clusters"]["ready"]
    assert ".[cluster]" in features["Dask clusters"]["fix"]
    assert "ready    The twin" in cli("doctor").out


@pytest.mark.parametrize(
    "line",
    [
        "trace plot FILE -o",
        "kpi plot FILE -o",
        "kpi convert FILE -o",
        "prb transitions FILE -o",
        "prb train FILE -o",
        "cpu fit FILE -o",
        "cpu microopt FILE -o",
        "cpu train --log FILE -o",
        "classifier predict FILE -o",
        "twin check FILE FILE --plot",
    ],
)
def test_no_command_replaces_the_file_that_it_reads(cli, released, line):
    file = released / "simulate/1010123456002_metrics.csv"
    before = file.read_bytes()
    outcome = cli(*(file if word == "FILE" else word for word in line.split()), file, "--force")
    assert "being read" in outcome.err
    assert file.read_bytes() == before
