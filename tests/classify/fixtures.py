import shutil

import numpy as np
import pytest

from sliceloop.classify.recording import Recording
from sliceloop.core.cell import Cell
from sliceloop.core.radio import Observation
from sliceloop.experiment.simulate import Simulation, simulate
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import Kpi
from sliceloop.twin.cell import TwinConfig

UES = ("mmtc=background", "urllc=call", "embb=video") * 2


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Three minutes of six UEs, two of each class, placed by true class."""
    folder = tmp_path_factory.mktemp("classify") / "run"
    twin = TwinConfig(seconds=180, seed=3)
    simulate(Simulation(ues=UES, policy="expert", classifier="none", twin=twin), folder)
    return folder


@pytest.fixture(scope="session")
def logs(run):
    """The run's logs, named by class."""
    folder = run.parent / "logs"
    folder.mkdir()
    for index, (file, ue) in enumerate(zip(sorted(run.glob("*.csv")), UES, strict=True)):
        shutil.copy(file, folder / f"{ue.partition('=')[0]}_{index // 3}.csv")
    return folder


@pytest.fixture(scope="session")
def rows(logs):
    """KPI rows by class name."""
    return {name: read_log(logs / f"{name}_0.csv").kpis for name in ("mmtc", "urllc", "embb")}


@pytest.fixture
def observe():
    def make(time, ues, kpis, period_ms=250, labels=None, slices=None):
        slices = np.zeros(len(ues), int) if slices is None else np.array(slices)
        kpis = np.array(kpis, float).reshape(-1, len(Kpi))
        cell = Cell(period_ms=period_ms)
        return Observation(time, cell, np.array(ues, int), kpis, slices, None, labels=labels)

    return make


@pytest.fixture
def recording():
    """A recording with these rates in Mbit/s, and no other KPI."""

    def make(label, down, up=None, group="day", simulated=False):
        kpis = np.full((len(down), len(Kpi)), np.nan)
        kpis[:, Kpi.TX_BRATE], kpis[:, Kpi.RX_BRATE] = down, down if up is None else up
        return Recording(group, label, group, kpis, np.arange(len(down)) == 0, 250, simulated)

    return make
