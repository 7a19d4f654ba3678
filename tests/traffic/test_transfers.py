import numpy as np
import pytest

from sliceloop.core.errors import UserError
from sliceloop.traffic.play import Phase
from sliceloop.traffic.source import Part, Playlist
from sliceloop.traffic.trace import Trace
from sliceloop.traffic.transfers import as_transfers, connections_of


def starts(seed, seconds, **keys):
    return connections_of(Phase(play="tcp", **keys).open(seed), 0, seconds)[0].starts


@pytest.mark.parametrize("keys", [{"megabytes": 1, "every_s": 0.5}, {"on_s": 0.2, "off_s": 0.3}])
def test_demand_depends_on_the_seed_alone(keys):
    short, long = starts(1, 100, **keys), starts(1, 1000, **keys)
    assert np.array_equal(short, long[long < 100])
    assert len(long) == pytest.approx(2000, rel=0.1)
    assert starts(2, 100, **keys)[1] != short[1]


def test_a_phase_ends_an_endless_flow_but_not_a_sized_one():
    bulk, sized = Phase(play="tcp").open(0), Phase(play="tcp", megabytes=9).open(0)
    found = connections_of(Playlist([Part(0, bulk), Part(5, sized), Part(6, bulk)]), 10, 30)
    assert [(*one.starts, *one.stops) for one in found] == [(10, 15), (15, np.inf), (16, 30)]


def test_only_a_captures_large_bursts_and_their_acknowledgements_become_transfers():
    burst = [(1 + k / 1000, *row) for k in range(50) for row in ((1500, False), (52, True))]
    others = [(0.5, 52, True), (1.01, 300, True), (3, 1400, False)]
    reacting = as_transfers(Trace(*map(np.array, zip(*sorted(burst + others), strict=True))), 20, 1)
    assert reacting.window(0, 9).sizes.tolist() == [52, 300, 1400]
    (found,) = connections_of(reacting, 0, 9)
    assert (found.uplink, *found.starts, *found.sizes) == (False, 1, 50 * 1448)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"play": "tcp", "mbps": 1}, "mbps is only for constant and poisson"),
        ({"play": "call", "react": True}, "react is only for files"),
        ({"play": "a.pcap", "rtt_ms": 9}, "rtt_ms is only for tcp and dash"),
        ({"play": "tcp", "on_s": 1}, "on_s and off_s together"),
        ({"play": "tcp", "every_s": 1}, "give megabytes"),
        ({"play": "constnat", "mbps": 1}, "did you mean 'constant'"),
        ({"play": "constant"}, "give mbps"),
    ],
)
def test_mistakes_are_named(keys, cause):
    with pytest.raises(UserError, match=cause):
        Phase(**keys)
