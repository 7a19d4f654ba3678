import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop import UserError
from sliceloop.traffic.play import Phase

kinds = st.sampled_from(["constant", "poisson"])


@pytest.mark.parametrize("play", ["constant", "poisson"])
def test_test_traffic_has_its_rate_size_and_direction(play):
    trace = Phase(play=play, mbps=2, packet_bytes=250, direction="uplink").open(1).window(5, 50)
    assert trace.sizes.sum() * 8e-6 / 50 == pytest.approx(2, rel=0.02)
    assert trace.uplink.all() and set(trace.sizes) == {250}
    gaps = np.diff(trace.times)
    assert gaps.std() / gaps.mean() == pytest.approx(int(play == "poisson"), abs=0.03)


@given(kinds, st.floats(0.001, 20), st.integers(0, 2**70), st.integers(0, 30_000))
def test_packets_do_not_depend_on_how_time_is_cut(play, mbps, seed, cut_ms):
    source, cut = Phase(play=play, mbps=mbps).open(seed), cut_ms / 1000
    pieces = source.window(0, cut).times, source.window(cut, 30 - cut).times + cut
    assert np.allclose(np.concatenate(pieces), source.window(0, 30).times, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"play": "constant"}, "give mbps"),
        ({"play": "call", "mbps": 1}, "mbps"),
        ({"play": "poisson", "mbps": 1e6}, "packets a second"),
        ({"play": "call", "true_class": "urlc"}, "did you mean 'urllc'"),
    ],
)
def test_a_mistake_is_named(table, cause):
    with pytest.raises(UserError, match=cause):
        Phase(**table)
