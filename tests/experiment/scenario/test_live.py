"""One scenario on each kind of base station, with the twin behind a stand-in."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from ran.e2.peers import MemoryNetwork
from ran.interrupt import interrupting
from ran.scope.rig import free_address

import sliceloop as sl
from sliceloop.cli.gnb import e2, ocudu
from sliceloop.experiment.gnb import serve
from sliceloop.experiment.scenario.build import build_plant
from sliceloop.ran.e2 import sctp
from sliceloop.ran.scope.station import ConnectorStation, Quirks
from sliceloop.system.originals import originals
from sliceloop.system.signals import Stop

FOUR = """
seconds = 600
[slices.robots]
snssai = "2:000001"
min_share = 0.2
[slices.cameras]
snssai = "1:000002"
[slices.meters]
snssai = "3:000001"
[slices.web]
snssai = "1:000001"
[[cells]]
period_ms = 250
ues = [
  { slice = "robots", traffic = "call" }, { slice = "cameras", traffic = "call" },
  { slice = "meters", traffic = "background" }, { slice = "web", traffic = "download" },
]
"""
NR = 'radio = "nr30"\nprbs = 51\nsharing = true\n'
CONFIGURED = [(0.2, 1), (0, 1), (0, 1), (0, 1)]


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr("sliceloop.loop.live.guard._DEADLINE", 200)


@contextmanager
def base_station(kind, tmp_path, monkeypatch):
    """Yield the scenario on a stand-in of this kind, and the twin that stands behind it."""
    (file := tmp_path / "four.toml").write_text(FOUR + NR * (kind != "scope"))
    scenario, address, stop = sl.Scenario.read(file), free_address(), Stop()
    twin = build_plant(scenario.changed(policy="configured")).twin
    if kind == "scope":
        radio = sl.Scope(listen=address, dialect="paper", gap_ms=5)
        station = ConnectorStation(twin, address, Quirks())
    elif kind == "ocudu":
        radio, station = (
            sl.Ocudu(f"ws://{address}"),
            ocudu(file, address).make_station(twin),
        )
    else:
        network = MemoryNetwork()
        monkeypatch.setattr(sctp, "SctpListener", lambda _: network)
        monkeypatch.setattr(sctp, "dial", lambda *_: network.dial())
        monkeypatch.setattr(sctp, "require_sctp", lambda: None)
        radio, station = sl.E2(), e2(file).make_station(twin)
    with station, ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve, twin, station, 1, stop)
        try:
            yield scenario.on(radio), twin
        finally:
            stop()
        serving.result()


def recording(kind, out):
    return out / "gnb-00101-411-du1" if kind == "e2" else out


@pytest.mark.parametrize("kind", ["scope", "ocudu", "e2"])
def test_a_notebooks_policy_drives_four_slices_and_gives_them_back(kind, tmp_path, monkeypatch):
    def policy(observation, now):
        if observation.cell.sharing:
            return {"web": (0.1, 0.4)}
        return {"robots": 8, "cameras": 4, "meters": 1, "web": 4}

    def obeyed(text):
        last = json.loads(text.rpartition("\n")[0].rpartition("\n")[2] or "{}")
        return last.get("split") == [8, 4, 1, 4] or [0.1, 0.4] in (last.get("shares") or ())

    out = tmp_path / "run"
    with base_station(kind, tmp_path, monkeypatch) as (scenario, twin):
        with interrupting(obeyed, recording(kind, out)):
            run = sl.run(scenario, policy, out=out, control=True)
        assert not originals()
    assert obeyed((recording(kind, out) / "periods.jsonl").read_text())
    assert run.slices["slice"].to_list() == ["robots", "cameras", "meters", "web"]
    assert list(run.inputs) == [str(tmp_path / "four.toml"), __file__]
    left = twin.observe()
    assert (
        left.split == twin.cell.start_split if kind == "scope" else list(left.shares) == CONFIGURED
    )


def test_a_policy_that_fails_in_every_period_fails_the_call(tmp_path, monkeypatch):
    out = tmp_path / "run"
    with (
        base_station("ocudu", tmp_path, monkeypatch) as (scenario, _),
        interrupting(bool, out),
        pytest.raises(sl.RunFailedError, match=r"failed in every period.*ZeroDivision") as failed,
    ):
        sl.run(scenario, lambda observation, now: 1 / 0, out=out, control=True)
    assert failed.value.run.periods["asked_shares"][0].to_list() == list(map(list, CONFIGURED))


def test_the_xapp_takes_the_file_and_exits_1_if_its_policy_always_fails(cli, tmp_path, monkeypatch):
    (policy := tmp_path / "mine.py").write_text("def decide(observation, now): return 'lots'")
    out = tmp_path / "run"
    options = ["--scenario", tmp_path / "four.toml", "--policy", f"{policy}:decide", "--out", out]
    with base_station("ocudu", tmp_path, monkeypatch) as (scenario, _), interrupting(bool, out):
        outcome = cli("xapp", "ocudu", "--url", scenario.radio.urls[0], *options)
    assert outcome.code == 1
    assert "controller errors" in outcome.out
    run = sl.Run(out)
    assert (run.kind, str(policy) in run.inputs) == ("xapp ocudu", True)
    assert sl.Scenario(**run.config).shape().names == ("robots", "cameras", "meters", "web")


def test_a_run_that_gets_no_report_fails(cli, tmp_path):
    scenario = sl.Scenario(seconds=0.1, radio=sl.Scope(listen="127.0.0.1:0"))
    with pytest.raises(sl.RunFailedError, match="no report arrived"):
        sl.run(scenario, stale_s=0.1)
    command = ["xapp", "scope", "--listen", "127.0.0.1:0", "--seconds", 0.1, "-o", tmp_path]
    assert cli(*command).code == 0, "too short for any report to be overdue"
    assert cli(*command, "--stale-s", 0.1, "--force").code == 1
    assert "recorded no KPI reports" in cli("twin", "fit", tmp_path, "-o", tmp_path / "a.toml").err


@pytest.mark.parametrize(("stale_s", "code"), [(0.1, 1), (2, 0)])
def test_a_run_that_gets_no_report_replaces_no_earlier_run(cli, tmp_path, stale_s, code):
    cli("simulate", "--users", "1,1,1", "--seconds", 1, "-o", tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    command = ["xapp", "scope", "--listen", "127.0.0.1:0", "--seconds", 0.1, "-o", tmp_path]
    outcome = cli(*command, "--stale-s", stale_s, "--force")
    assert (outcome.code, "Recorded in" in outcome.out) == (code, False)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("policy", "said"), [("9,9,9", "does not fit"), ("priority", "cannot run live"), ("expert", "")]
)
def test_a_check_judges_the_controllers_and_reaches_nothing(cli, tmp_path, policy, said):
    (file := tmp_path / "lab.toml").write_text('[radio]\nplant = "scope"\nfiles = "missing"')
    outcome = cli("run", file, "--check", "--policy", policy)
    assert outcome.code == (2 if said else 0)
    assert said in outcome.err
