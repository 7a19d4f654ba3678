"""The xApp against the twin, through real sockets and files."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ran.scope.rig import Xapp, dial, free_address, listening, process, row, until

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Service
from sliceloop.core.slices import MMTC, URLLC
from sliceloop.experiment.gnb import Gnb, run_gnb
from sliceloop.experiment.simulate import Simulation
from sliceloop.kpi.schema import Kpi
from sliceloop.loop.controller import SliceController
from sliceloop.loop.runner import run_loop
from sliceloop.loop.tally import Tally
from sliceloop.ran.scope.plant import ScopeConfig, ScopePlant
from sliceloop.ran.scope.station import ConnectorStation, FileStation, Quirks
from sliceloop.system.signals import Stop
from sliceloop.traffic.models import Application
from sliceloop.traffic.replay.ends import Replay
from sliceloop.twin.cell import TwinConfig

UES = ("embb=download", "mmtc=background", "urllc=call")
CALL_AT_10_S = Gnb(simulation=Simulation(ues=UES, twin=TwinConfig(seconds=40)), stagger_s=5)


def in_step(twin, station, xapp):
    """Step the twin only once the xApp has answered, so that a loaded machine changes nothing."""
    tally, history, sent = Tally(Cell()), [], xapp.plant.counts
    obeyed = 0

    def arrived():
        return obeyed + b"".join(station.reads.copy()).count(b"END")

    until(lambda: station.connected)
    while observation := twin.observe():
        tally(observation)
        history.append(observation)
        station.publish(observation)
        until(lambda: len(xapp.seen) == len(history))
        if isinstance(station, ConnectorStation):
            until(lambda: arrived() >= sent["controls sent"])
            obeyed = arrived()
        station.obey()
    return tally, history


@pytest.mark.parametrize("route", ["connector", "files"])
def test_a_call_moves_to_urllc_and_the_score_is_the_in_process_one(tmp_path, route):
    twin, expected = CALL_AT_10_S.build()[0], Tally(Cell())
    run_loop(twin, SliceController.named("default", "default", twin.capabilities), expected)
    twin, root = CALL_AT_10_S.build()[0], tmp_path / "scope_config"
    if route == "files":
        xapp = Xapp(tmp_path / "run", {"files": root}, control=True)
        with FileStation(twin, root) as station, xapp:
            tally, history = in_step(twin, station, xapp)
    else:
        scope = {"listen": "127.0.0.1:0", "dialect": "paper", "gap_ms": 2}
        xapp = Xapp(tmp_path / "run", scope, control=True)
        with xapp, ConnectorStation(twin, xapp.address) as station:
            tally, history = in_step(twin, station, xapp)
    assert tally.score == pytest.approx(expected.score, abs=0.01)
    assert [history[39].slices[2], history[-1].slices[2]] == [MMTC, URLLC]
    moved = np.array([seen.slices[2] == URLLC for seen in history[40:]])
    delays = np.array([seen.service[2, Service.DELAY_MAX_MS] for seen in history[40:]])
    assert np.mean(delays[moved]) < np.mean(delays[~moved]) / 2
    assert xapp.summary["rows"] == 3 * 160


def test_the_command_speaks_scope_unless_told_otherwise(cli, tmp_path):
    with Xapp(tmp_path / "xapp") as xapp:
        arguments = ("--connect", xapp.address, "--seconds", 5, "--speed", 100, "--json")
        summary = cli("gnb", *arguments, "--out", tmp_path / "gnb").json
    assert summary["periods"] == xapp.summary["periods"] == 20
    assert xapp.summary["counts"]["duplicate rows"] == 3 * (2 * 39 - 20)
    for log in (tmp_path / "gnb").glob("*_metrics.csv"):
        assert np.array_equal(numbers(log), numbers(tmp_path / "xapp" / log.name), equal_nan=True)


def test_stock_scope_gives_the_classes_that_the_fork_gives(cli, tmp_path):
    classes = {}
    for dialect in ("fork", "stock"):
        with Xapp(tmp_path / dialect) as xapp:
            traffic = [word for ue in UES for word in ("--ue", ue)]
            options = ("--dialect", dialect, "--placed", "--seconds", 30, "--speed", 1000)
            assert cli("gnb", "--connect", xapp.address, *traffic, *options).code == 0
        decided = {round(seen.kpis[0, 0]): command.classes for seen, command in xapp.seen}
        classes[dialect] = list(decided.values())[-80:]
    assert xapp.summary["counts"]["idle rows supplied"] > 80
    assert np.mean(np.equal(classes["fork"], classes["stock"])) > 0.9


def test_a_stock_cell_whose_ues_are_all_idle_is_not_stale():
    config = ScopeConfig(listen="127.0.0.1:0", dialect="stock", cell=Cell(period_ms=20))
    with ScopePlant(config) as plant, dial(plant.route.address) as link:
        link.sendall(row(0, mbps=2).replace(b",,0,0,,", b",,9,9,,"))
        assert [plant.observe().kpis[0, Kpi.TX_BRATE] for _ in range(4)] == [2, 0, 0, 0]
        link.close()
        until(lambda: not (plant.wait(0.2) and plant.observe()))


FOUR_SLICES = """
seconds = 4
slices = { robots = { min_share = 0.4 }, cameras = {}, meters = {}, internet = {} }
[[cells]]
prbs = 25
ues = [
    { slice = "robots", traffic = "call" },
    { slice = "cameras", traffic = "call" },
    { slice = "internet", traffic = "download" },
]
"""


def test_one_scenario_gives_both_ends_four_slices_on_25_prbs(cli, tmp_path):
    (file := tmp_path / "four.toml").write_text(FOUR_SLICES)
    command = ("xapp", "scope", "--scenario", file, "--listen", "127.0.0.1:0", "--seconds", 600)
    command += ("--control", "--dialect", "fork", "--policy", "2,3,1,7", "--json")
    with process(*command, "--out", tmp_path / "run") as child:
        address = listening(child)
        until((tmp_path / "run" / "events.jsonl").exists)
        station = ("--scenario", file, "--connect", address, "--dialect", "fork")
        assert cli("gnb", *station, "--speed", 2).code == 0
        child.terminate()
        summary = json.loads(child.communicate()[0])
    assert (summary["split"], summary["status"]) == ([2, 3, 1, 7], "applied")


def numbers(log):
    return np.genfromtxt(log, delimiter=",", skip_header=1)


def test_slow_moves_reread_one_ue_per_period(tmp_path):
    twin = Gnb(simulation=Simulation(users=(8, 0, 0))).build()[0]
    with FileStation(twin, tmp_path, Quirks(slow_moves=True)) as station:
        moves = "".join(f"{imsi:015d}::2\n" for imsi in twin.imsis)
        (tmp_path / "slicing" / "ue_imsi_slice.txt").write_text(moves)
        moved = [0]
        for _ in range(100):
            station.obey()
            moved.append(int((twin.observe().slices == 2).sum()))
    assert set(np.diff(moved)) == {0, 1}
    assert moved[-1] == 8


def test_a_real_stations_folder_is_not_taken_over(cli, tmp_path):
    (tmp_path / "slicing").mkdir()
    outcome = cli("gnb", "--files", tmp_path, "--seconds", 1)
    assert outcome.code == 2
    assert "holds other files" in outcome.err


def test_replays_feed_the_twin_in_turn(tmp_path):
    address, root = free_address(), tmp_path / "scope_config"
    gnb = Gnb(simulation=Simulation(users=(1, 0, 0)), feed=address, replays=2)
    stop = Stop()
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(run_gnb, gnb, lambda twin: FileStation(twin, root), stop=stop)
        try:
            for ues in (1, 2):
                calls = [Application("call", seed, URLLC) for seed in range(ues)]
                assert Replay(calls, 1.0).as_ue(address)["outcome"] == "complete"
            summary = serving.result(60)
        finally:
            stop()
    assert summary["slices"]["urllc"]["delivered_bytes"] > 0
    assert len(list(root.glob("metrics/csv/*.csv"))) == 2
