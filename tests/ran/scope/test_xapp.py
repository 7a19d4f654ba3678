"""The xApp against a scripted base station."""

import urllib.request

import pytest
from ran.scope.rig import IMSI, Station, Xapp, dial, free_address, lines, messages, row, until
from rich.console import Console

from sliceloop.cli.live_view import draw
from sliceloop.kpi.read import read_log

FIXED = {"control": True, "policy": "1,6,10", "classifier": "none"}
ALL_URLLC = {"control": True, "policy": "expert", "classifier": "ran.scope.plugins:AllUrllc"}


def test_without_control_it_records_its_wishes_and_sends_nothing(tmp_path):
    with Xapp(tmp_path, **FIXED | {"control": False}) as xapp:
        station = Station(xapp, [0, 1, 2])
        station.step(5)
        with (console := Console(width=120)).capture() as screen:
            console.print(draw(xapp.run))
    assert not station.obey()
    assert "split 3,5,9 (applied); would ask for split 1,6,10" in screen.get()
    periods = lines(tmp_path / "periods.jsonl")
    assert [(p["split"], p["asked"]) for p in periods] == [([3, 5, 9], [1, 6, 10])] * 5
    assert len(read_log(tmp_path)) == xapp.summary["rows"] == 15


def test_a_change_is_sent_once_and_the_split_found_is_restored(tmp_path):
    with Xapp(tmp_path, **FIXED) as xapp:
        station = Station(xapp, [0, 2], split=(5, 6, 6))
        station.step(20)
        assert xapp.seen[-1][0].split == station.split == (1, 6, 10)
    assert [control.split for control in station.obey()] == [(1, 6, 10), (5, 6, 6)]


def test_the_configured_split_is_restored_where_kpis_did_not_reveal_one(tmp_path):
    scope = {"listen": "127.0.0.1:0", "dialect": "paper", "resting_split": (4, 4, 9)}
    with Xapp(tmp_path, scope, **FIXED) as xapp:
        station = Station(xapp, [2], split=(5, 6, 6))
        station.step(3)
    assert xapp.seen[0][0].split is None
    assert station.obey()[-1].split == (4, 4, 9)


def test_a_split_that_is_ignored_is_repeated_reported_and_not_recorded(tmp_path):
    with Xapp(tmp_path, **FIXED) as xapp:
        station = Station(xapp, [0, 1, 2], ignores=lambda control: True)
        station.step(40)
        assert len(station.controls) == 4, "at 0, 1, 3 and 7 s"
    assert "split 1,6,10 was not applied: the KPIs show 3,5,9" in messages(tmp_path)
    assert {tuple(period["split"]) for period in lines(tmp_path / "periods.jsonl")} == {(3, 5, 9)}
    assert xapp.summary["pending"] == ("split 1,6,10 (no effect)",)


def test_control_follows_a_ue_that_reattaches_and_a_refusal_is_shown(tmp_path):
    with Xapp(tmp_path, **ALL_URLLC) as xapp:
        station = Station(xapp, [0, 0], ignores=lambda control: IMSI + 1 in control.moves)
        station.step(24)
        assert station.slices == [1, 0]
        station.rnti, station.ignores = 90, lambda control: False
        station.step(16)
    assert station.slices == [1, 1]
    assert max(len(control.moves) for control in station.controls) == 1
    assert f"moving UE {IMSI + 1} to slice 1 was not applied" in messages(tmp_path)
    assert xapp.summary["pending"] == ()
    assert len(list(tmp_path.glob("*_metrics.csv"))) == 2


def test_control_resumes_with_fresh_state_after_a_break_in_mid_line(tmp_path):
    with Xapp(tmp_path, **FIXED | {"policy": "ran.scope.plugins:Counting"}) as xapp:
        station = Station(xapp, [0, 1, 2])
        station.step(4)
        station.link.sendall(station.report()[:40])
        station.link.close()
        for _ in range(2):
            dial(xapp.address).close()
        station.period += 40
        station.connect()
        station.step(2)
        assert station.split == (2, 1, 14)
    assert (xapp.summary["rows"], xapp.summary["counts"]["cut lines"]) == (18, 1)
    assert "damaged rows" not in xapp.summary["counts"]


def test_another_connection_does_not_displace_the_connector(tmp_path):
    with Xapp(tmp_path, **FIXED | {"policy": "ran.scope.plugins:Counting"}) as xapp:
        station = Station(xapp, [0, 1, 2])
        station.step()
        others = [dial(xapp.address) for _ in range(20)]
        others[-1].sendall(b"GET / HTTP/1.1\r\n\r\n")
        until(lambda: xapp.plant.counts["damaged rows"])
        station.step(2)
        assert station.split == (3, 1, 13)


def test_a_peer_that_stops_reading_holds_nothing_up(tmp_path):
    with Xapp(tmp_path, **FIXED | {"policy": "random"}) as xapp, dial(xapp.address) as link:
        period = 0
        while not xapp.plant.counts["blocked controls"] and period < 50_000:
            link.sendall(b"".join(row(period + step, prbs=0) for step in range(1000)))
            period += 1000
            until(lambda period=period: len(xapp.seen) == period)
    assert "the peer has stopped reading" in messages(tmp_path)
    assert xapp.summary["rows"] == period


def test_stale_kpis_bring_the_safe_split(tmp_path):
    with Xapp(tmp_path, **FIXED, stale_s=0.1, safe_split=(5, 6, 6)) as xapp:
        station = Station(xapp, [0, 1, 2])
        station.step(2)
        until(lambda: station.obey() and station.split == (5, 6, 6))
        station.step(2)
        assert station.split == (1, 6, 10)
    assert "KPIs are stale" in messages(tmp_path)


def test_a_dead_throughput_counter_is_reported_and_starves_no_slice(tmp_path):
    def granted(period):
        busy = row(period, 0, 2, 2, 26).replace(b",,0,0,,", b",,6000,6000,,")
        return busy + row(period, 1, 2)

    with Xapp(tmp_path, classifier="none") as xapp, dial(xapp.address) as link:
        link.sendall(b"".join(map(granted, range(240))))
    assert "throughput has read zero" in messages(tmp_path)
    assert xapp.summary["asked"][2] >= 9


def test_cells_have_their_own_folders_and_metrics_name_no_ue(tmp_path):
    address = free_address()
    with Xapp(tmp_path, cells=2, metrics=address) as xapp:
        for count, plant in enumerate(xapp.plants, 1):
            with dial(plant.route.address) as link:
                link.sendall(b"junk\n" + b"".join(row(period, mbps=2) for period in range(count)))
        until(lambda: [cell.rows for cell in xapp.run.cells] == [1, 2])
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        text = opener.open(f"http://{address}/metrics").read().decode()
    for expected in (
        'sliceloop_rows_total{node="cell1"} 2.0',
        'sliceloop_events_total{event="damaged_rows",node="cell0"} 1.0',
        'sliceloop_kpi_mean{kpi="tx_brate",node="cell0",slice="mmtc"} 2.0',
        'sliceloop_split_rbgs{node="cell0",slice="embb",state="asked"}',
        "sliceloop_decision_seconds_count",
        "process_resident_memory_bytes",
    ):
        assert expected in text
    assert "0123456" not in text
    assert [len(read_log(tmp_path / name)) for name in xapp.summary["cells"]] == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--control"], "--dialect"),
        (["--policy", "expret"], "did you mean 'expert'"),
        (["--safe-split", "9,9,9"], "does not fit the cell"),
        (["--safe-split", "half"], "is no split"),
        (["--policy", "9,9,9"], "does not fit the cell"),
        (["--listen", "nowhere"], "is no address"),
        (["--files", "missing"], "has no slicing folder"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_folder(cli, tmp_path, arguments, said):
    common = ["--listen", "127.0.0.1:0", "--out", tmp_path / "run", "--seconds", 0.1]
    outcome = cli("xapp", "scope", *common, *arguments)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert said in outcome.err
    assert not (tmp_path / "run").exists()
