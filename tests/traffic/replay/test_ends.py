"""Replays on loopback. Nothing here asserts how punctual they are."""

import itertools
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from sliceloop.core.errors import UserError
from sliceloop.traffic.replay import wire
from sliceloop.traffic.replay.ends import Replay
from sliceloop.traffic.replay.feed import Feed
from sliceloop.traffic.replay.flow import Patience
from sliceloop.traffic.replay.handshake import answer, call
from sliceloop.traffic.trace import Trace

QUICK = Patience(wait_s=20, drain_s=0.3)
LOOPBACK = ("127.0.0.1", 0)


def sample(count=40, seconds=0.2, name="a"):
    sizes = 40 + 250 * np.arange(count)
    return Trace(np.linspace(0, seconds, count), sizes, np.arange(count) % 4 == 0, name, 2)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture
def bound(monkeypatch):
    """An address that is held from now on, and given to the end that asks to listen there."""
    real, sock = wire.open_socket, wire.open_socket(LOOPBACK)
    address = sock.getsockname()
    monkeypatch.setattr(wire, "open_socket", lambda at: sock if at == address else real(at))
    with sock:
        yield wire.show(address)


def test_both_ends_report_both_directions(pool, bound):
    traces = [sample(), sample(20, name="b")]
    gnb = pool.submit(Replay(traces, patience=QUICK).as_gnb, bound)
    summaries = Replay(traces, patience=QUICK).as_ue(bound), gnb.result()
    assert summaries[0]["ues"] == summaries[1]["ues"]
    assert [(s["outcome"], s["lost"], s["sent"]) for s in summaries] == [
        ("complete", 0, 15),
        ("complete", 0, 45),
    ]
    for trace, ue in zip(traces, summaries[0]["ues"], strict=True):
        assert ue["uplink"]["received_bytes"] == trace.sizes[trace.uplink].sum()
        assert ue["downlink"]["received_bytes"] == trace.sizes[~trace.uplink].sum()
        assert ue["uplink"]["timing_error_ms"]["p50"] >= 0


def test_lost_repeated_and_delayed_datagrams_are_accounted_for(monkeypatch):
    real, controls, payloads = wire.send, itertools.count(), []

    def unreliable(sock, payload, address):
        if wire.decode(payload):
            return next(controls) % 3 == 0 or real(sock, payload, address)
        way, number, stamp = wire.HEADER.unpack_from(payload)
        payloads.append(payload[wire.HEADER.size :])
        older = wire.HEADER.pack(way, number, stamp - 9_000_000 & wire.STAMP_MASK) + payloads[-1]
        return number % 5 == 0 or (real(sock, older, address) and real(sock, older, address))

    monkeypatch.setattr(wire, "send", unreliable)
    replay = Replay([sample()], patience=QUICK)
    summary = replay.on_loopback()
    assert (summary["outcome"], summary["sent"], summary["lost"]) == ("complete", 40, 8)
    assert summary["delay_ms"]["p50"] > 8000
    assert summary["late_share"] == 1
    packets = replay.packets()
    assert packets["bytes"].sort().to_list() == sample().sizes.tolist()
    assert (packets["delay_ms"].null_count(), packets["direction"].n_unique()) == (8, 2)
    assert len({payload[:3] for payload in payloads}) > 35


def slow_uplink(monkeypatch, wait):
    """Make the gNB end hear each control message later, by ``wait(time)``."""
    real = wire.messages

    def messages(sockets, seconds):
        for sock, message, sender, arrived in real(sockets, seconds):
            if message["say"] == "hello":
                arrived += wait(arrived)
                time.sleep(max(0, arrived - time.monotonic()))
            yield sock, message, sender, arrived

    monkeypatch.setattr(wire, "messages", messages)


def clock_bias_ms(pool, shared_clock):
    """How far the two ends' ideas of the start differ. Downlink delays read that much too long."""
    with wire.open_socket(LOOPBACK) as gnb, wire.open_socket(LOOPBACK) as ue:
        answered = pool.submit(answer, [sample()], gnb, 20, shared_clock)
        _, start = call([sample()], [ue], gnb.getsockname(), 20)
        return 1000 * (answered.result()[1] - start)


def test_a_shared_clock_is_right_on_a_path_that_is_slower_one_way(pool, monkeypatch):
    slow_uplink(monkeypatch, lambda _: 0.02)
    assert clock_bias_ms(pool, False) == pytest.approx(10, abs=3)
    assert clock_bias_ms(pool, True) == pytest.approx(0, abs=0.1)


def test_the_wait_for_a_scheduling_request_hardly_biases_the_clocks(pool, monkeypatch):
    slow_uplink(monkeypatch, lambda now: -now % 0.04)
    assert min(clock_bias_ms(pool, False) for _ in range(2)) < 2.5


def test_clocks_that_disagree_are_not_trusted(pool, monkeypatch):
    epochs = itertools.count()
    monkeypatch.setattr("sliceloop.traffic.replay.handshake._epoch", lambda: next(epochs))
    with wire.open_socket(LOOPBACK) as gnb:
        pool.submit(answer, [sample()], gnb, 2)
        with pytest.raises(UserError, match="clocks differ by about"):
            Replay([sample()], shared_clock=True).as_ue(wire.show(gnb.getsockname()))


def test_ues_greet_one_at_a_time(pool, monkeypatch):
    real, said = wire.send, []

    def noting(sock, payload, address):
        said.append(wire.decode(payload))
        return real(sock, payload, address)

    monkeypatch.setattr(wire, "send", noting)
    with ExitStack() as stack:
        gnb, *ues = (stack.enter_context(wire.open_socket(LOOPBACK)) for _ in range(5))
        pool.submit(answer, [sample()] * 4, gnb, 20, True)
        call([sample()] * 4, ues, gnb.getsockname(), 20)
    turns = [key for key, _ in itertools.groupby(one.get("index") for one in said)]
    assert turns == [0, None, 1, None, 2, None, 3, None]


def test_nothing_but_hellos_go_to_an_end_that_never_answers():
    with wire.open_socket(LOOPBACK) as deaf:
        replay = Replay([sample(), sample()], patience=Patience(wait_s=0.3))
        with pytest.raises(UserError, match="nothing was replayed"):
            replay.as_ue(wire.show(deaf.getsockname()))
        said = [wire.decode(got[0])["say"] for got in iter(lambda: wire.receive(deaf), None)]
    assert set(said) == {"hello"}
    assert len(said) <= 4


def test_gnb_end_does_not_start_without_its_cookie(pool):
    with wire.open_socket(LOOPBACK) as gnb, wire.open_socket(LOOPBACK) as ue:
        hello = {"index": 0, "count": 1, "name": "", "label": 0, "digest": "", "packets": 1}
        for payload in (
            b"noise",
            wire.encode("hello", session=["nonsense"]),
            wire.encode("hello", session="s", seconds=1, clock=0, **hello),
            wire.encode("start", session="s", cookie="guess", at=0.0),
        ):
            wire.send(ue, payload, gnb.getsockname())
        with pytest.raises(UserError, match="no replay began"):
            answer(None, gnb, 0.3)


def test_different_traffic_is_refused(pool, bound):
    gnb = pool.submit(Replay([sample(41)], patience=Patience(wait_s=2)).as_gnb, bound)
    with pytest.raises(UserError, match="different traffic"):
        Replay([sample()], patience=QUICK).as_ue(bound)
    assert isinstance(gnb.exception(), UserError)


def test_stops_when_the_other_end_goes_silent(pool):
    trace = sample(200, seconds=600)
    with wire.open_socket(LOOPBACK) as gnb:
        pool.submit(answer, [trace], gnb, 20)
        replay = Replay([trace], patience=Patience(timeout_s=0.3))
        summary = replay.as_ue(wire.show(gnb.getsockname()))
    assert summary["outcome"] == "peer silent"
    assert summary["sent"] < summary["planned"]
    assert summary["lost"] is None


def test_ctrl_c_stops_the_other_end_too(pool, bound):
    def interrupt(played, total):
        if played > 0:
            raise KeyboardInterrupt

    traces = [sample(200, seconds=600)]
    gnb = pool.submit(Replay(traces).as_gnb, bound)
    assert Replay(traces, progress=interrupt).as_ue(bound)["outcome"] == "interrupted"
    assert gnb.result()["outcome"] == "peer stopped"


def test_feed_gives_a_cell_both_directions(pool):
    trace = sample()
    with Feed(LOOPBACK, QUICK) as feed:
        ue = pool.submit(Replay([trace], patience=QUICK).as_ue, wire.show(feed.address))
        (source,) = feed.accept()
        assert feed.done.wait(30)
    got = source.window(0, 60)
    assert (source.name, source.label, ue.result()["lost"]) == ("a", 2, 0)
    assert (got.sizes.tolist(), got.uplink.tolist()) == (
        trace.sizes.tolist(),
        trace.uplink.tolist(),
    )
    assert (got.times >= trace.times - 0.1).all()


def stand_in(end, trace, sock, peer):
    """Follows the start rule of TRACTOR's replayer, and gives the sizes that it received."""
    ours, received = trace.uplink == (end == "ue"), []
    sock.settimeout(20)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        if end == "ue" and not ours[0]:
            sender.sendto(b"Start", peer)
        if end == "gnb" or not ours[0]:
            received.append(sock.recv(65_535))
        for size in trace.sizes[ours]:
            sender.sendto(bytes(int(size) - 28), peer)
            time.sleep(0.002)
        received = [data for data in received if data != b"Start"]
        received += [sock.recv(65_535) for _ in range((~ours).sum() - len(received))]
    return [len(data) + 28 for data in received]


@pytest.mark.parametrize(("end", "other"), [("ue", "gnb"), ("gnb", "ue")])
@pytest.mark.parametrize("uplink_first", [True, False])
def test_pairs_with_a_stand_in_for_tractors_replayer(pool, bound, end, other, uplink_first):
    trace = replace(sample(12), uplink=sample(12).uplink == uplink_first)
    ours = trace.uplink == (end == "ue")
    with wire.open_socket(LOOPBACK) as sock:
        theirs = pool.submit(stand_in, other, trace, sock, wire.resolve(bound))
        replay = Replay([trace], patience=Patience(drain_s=0.8))
        summary = replay.opposite_tractor(end, bound, wire.show(sock.getsockname()))
        assert theirs.result() == trace.sizes[ours].tolist()
    inward = summary["ues"][0]["downlink" if end == "ue" else "uplink"]
    assert (summary["outcome"], inward["lost"], inward["delay_ms"]) == ("complete", 0, None)
    assert inward["received_bytes"] == trace.sizes[~ours].sum()


def test_stops_when_tractors_replayer_owes_packets():
    with wire.open_socket(LOOPBACK) as deaf:
        replay = Replay([sample(6000, seconds=600)], patience=Patience(timeout_s=0.2))
        summary = replay.opposite_tractor("ue", "127.0.0.1:0", wire.show(deaf.getsockname()))
    assert summary["outcome"] == "peer silent"


def test_command_draws_a_user_tuple_and_writes_its_packets(cli, tmp_path):
    command = ("replay", "loopback", "--users", "1,2,1", "--seconds", 0.5, "--late-ms", 60_000)
    command += ("--packets", tmp_path / "packets.csv", "--json")
    summary = cli(*command).json
    assert [ue["class"] for ue in summary["ues"]] == ["mmtc", "urllc", "urllc", "embb"]
    assert summary["sent"] == summary["planned"] == len(pl.read_csv(tmp_path / "packets.csv")) > 0
    assert summary["late_share"] == summary["loss_share"]
    assert "already exists" in cli(*command).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ue", "--users", "1,0,0"], "no default destination"),
        (["ue", "--users", "0,2,0", "--seconds", 5, "--peer", "nowhere"], "HOST:PORT"),
        (["ue", "--tractor", "--peer", "127.0.0.1:9"], "both --listen and --peer"),
        (["gnb", "--bind", "127.0.0.1"], "takes no --bind"),
        (["loopback"], "name traces"),
        (["loopback", "--users", "999,0,0"], "up to 256"),
    ],
)
def test_refusals(cli, arguments, cause):
    assert cause in cli("replay", *arguments).err


def test_a_span_of_years_is_refused():
    with pytest.raises(UserError, match="--seconds"):
        Replay([sample(seconds=3e8)])
