"""Replays traffic through the twin, under slice sizes and channels that real logs lack."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from sliceloop.classify.recording import UNLIKE, Recording
from sliceloop.core.arrays import Floats
from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command
from sliceloop.core.slices import EMBB, MMTC, SCHEDULERS, Slice
from sliceloop.traffic.play import Phase, Stream
from sliceloop.traffic.source import Source
from sliceloop.traffic.trace import Trace
from sliceloop.traffic.transfers import as_transfers
from sliceloop.twin.cell import Twin, TwinConfig
from sliceloop.twin.ue import Ue

LTE = Cell()
#: Without sharing, so that a slice's size binds even when it is alone.
NR = Cell(prbs=51, radio="nr30", sharing=False)
WIDE_NR = NR.changed(prbs=106, layers=2)
#: The cell of each replay of a capture, and whether its bursts become TCP transfers.
_REPLAYS = ((LTE, False), (LTE, False), (LTE, True), (NR, False), (NR, True), (WIDE_NR, True))
_CELLS = (LTE, NR, LTE, WIDE_NR)

_LEAST_S, _MOST_S = 2.0, 120.0
_USUAL_CQIS = (6, 9)
_ALL_CQIS = (1, 15)
_CONFIGS = (
    TwinConfig(command_delay_ms=0),
    TwinConfig(command_delay_ms=0, request_period_ms=20, uplink_sinr_db=33),  # as TRACTOR's logs
)

_RTT_MS = (10, 100)
_FLOW_MBPS = (0.005, 50.0)
_FLOW_PACKETS_PER_S = (1, 4000)
_FLOW_PERIODS, _FLOW_S = 120, (5, 60)
_FLOWS_TOGETHER = 3
_PINGS_PER_S, _PING_BYTES = (0.5, 30), 84
_ACKS = (0.005, 0.08)  # a stream that is this share of the other passes for TCP's answers
_TCP_SHARE, _UPLINK_SHARE = 0.1, 0.3


def replays(trace: Trace, random: np.random.Generator) -> list[Floats]:
    """A capture's KPI rows on LTE and NR, every 250 ms.

    A trace does not say which packets are TCP's, so only a phone's eMBB and mMTC traffic reacts.
    """
    found = []
    for cell, reacts in _REPLAYS:
        source: Source = trace
        if reacts and trace.label in (MMTC, EMBB):
            source = as_transfers(trace, round(_spread(random, *_RTT_MS)), random.choice([1, 4]))
        found += replay([source], trace.duration + cell.period_s, cell, random)
    return found


def replay(
    sources: Sequence[Source], seconds: float, cell: Cell, random: np.random.Generator
) -> list[Floats]:
    """The KPI rows of UEs in one slice, whose size and CQI are drawn anew every 2 to 120 s.

    Small slices come up most, as they distort KPIs most. Half the CQIs are the testbed's 6 to 9.
    """
    holds = np.exp(random.uniform(np.log(_LEAST_S), np.log(_MOST_S), int(seconds / _LEAST_S) + 1))
    ends = np.cumsum(holds)
    rbgs = np.exp(random.uniform(0, np.log(cell.rbgs + 1), len(holds))).astype(int) * len(sources)
    splits = [(size,) for size in rbgs.clip(max=cell.rbgs).tolist()]
    usual, rare = (
        random.integers(low, high + 1, len(holds)) for low, high in (_USUAL_CQIS, _ALL_CQIS)
    )
    cqis = np.where(random.random(len(holds)) < 0.5, usual, rare)
    scheduler = SCHEDULERS[random.integers(len(SCHEDULERS))]
    alone = cell.changed(slices=[Slice(name="alone", scheduler=scheduler)])
    twin = Twin(
        [Ue(one, 0, lambda t: cqis.take(ends.searchsorted(t), mode="clip")) for one in sources],
        _CONFIGS[random.integers(2)].changed(
            cell=alone, seconds=seconds, split=splits[0], seed=int(random.integers(2**31))
        ),
    )
    rows, stage = [], 0
    while (observation := twin.observe()) is not None:
        rows.append(observation.kpis)
        if observation.time > ends[stage] and stage + 1 < len(ends):
            stage += 1
            twin.apply(Command(split=splits[stage]))
    return list(np.stack(rows, axis=1))


@lru_cache(maxsize=2)  # every fold of an evaluation uses the same
def unlike_recordings(count: int, period_ms: int, tcp: bool, seed: int) -> list[Recording]:
    """Test traffic as iperf and MGEN send it, from which a model learns to say unknown.

    Args:
        tcp: Whether bulk TCP is among it.
    """
    random, recordings = np.random.default_rng([seed, 1]), list[Recording]()
    period_ms = int(np.clip(period_ms, 10, 10_000))
    seconds = float(np.clip(_FLOW_PERIODS * period_ms / 1000, *_FLOW_S))
    while len(recordings) < count:
        cell = _CELLS[random.integers(len(_CELLS))].changed(period_ms=period_ms)
        sources = [
            _bulk(random) if tcp and random.random() < _TCP_SHARE else _flow(random, seconds)
            for _ in range(random.integers(_FLOWS_TOGETHER) + 1)
        ]
        recordings += [
            Recording.of_twin(source.name, UNLIKE, "", rows, period_ms)
            for source, rows in zip(sources, replay(sources, seconds, cell, random), strict=True)
        ]
    return recordings


def tcp_recordings(count: int, seconds: float, seed: int = 0) -> list[Recording]:
    """Bulk transfers and adaptive video, which are eMBB. They belong to no recording day."""
    random, recordings = np.random.default_rng([seed, 2]), []
    for number in range(count):
        video = Phase(play="dash", rtt_ms=round(_spread(random, *_RTT_MS))).open(number)
        source = video if number % 3 == 0 else _bulk(random)
        (rows,) = replay([source], seconds, _CELLS[number % len(_CELLS)], random)
        recordings.append(Recording.of_twin(source.name, EMBB, "tcp", rows))
    return recordings


def _bulk(random: np.random.Generator) -> Source:
    return Phase(
        play="tcp",
        direction="uplink" if random.random() < _UPLINK_SHARE else "downlink",
        rtt_ms=round(_spread(random, *_RTT_MS)),
        flows=random.choice([1, 1, 4]),
    ).open(0)


def _flow(random: np.random.Generator, seconds: float) -> Trace:
    """Constant or Poisson packets one way, perhaps beside a ping, or constant ones both ways.

    Poisson packets both ways are left out: no KPI tells them from a call.
    """

    def packets(kind: str, rate: float, size: int, uplink: bool) -> Trace:
        return Stream(kind, None, rate, size, uplink, int(random.integers(2**31))).window(
            0, seconds
        )

    def rate_and_size() -> tuple[float, int]:
        size = round(_spread(random, *((1000, 1500) if random.random() < 0.5 else (60, 1000))))
        return np.clip(_spread(random, *_FLOW_MBPS) * 125_000 / size, *_FLOW_PACKETS_PER_S), size

    back = random.choice(["nothing", "ping", "stream"], p=[0.6, 0.17, 0.23])
    kind = "constant" if back == "stream" or random.random() < 0.5 else "poisson"
    main, uplink = rate_and_size(), random.random() < _UPLINK_SHARE
    trace = packets(kind, *main, uplink)
    if back == "ping":
        answer = _spread(random, *_PINGS_PER_S), _PING_BYTES
    else:
        answer = main if random.random() < 0.5 else rate_and_size()
    share = math.prod(answer) / math.prod(main)
    if back == "nothing" or (back == "stream" and _ACKS[0] < min(share, 1 / share) < _ACKS[1]):
        return trace
    return trace.overlay(packets("constant", *answer, not uplink))


def _spread(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
