import pytest

from sliceloop.core.userplane import CpuObservation, CpuSpec
from sliceloop.experiment.cpu.trial import Purpose, VideoHost, draw_trials
from sliceloop.loop.cpu import CpuTally
from sliceloop.loop.cpu_setup import describe_setup


def test_beta_weighs_seconds_by_traffic_under_either_rule():
    periods = [(10, 9.5, 5), (30, 28, 5), (60, 5, 5), (0, 0, 0)]
    betas = []
    for spec in (CpuSpec(), CpuSpec(floor_mbps=1)):
        tally = CpuTally(spec)
        for offered, served, users in periods:
            tally(CpuObservation(0, 500, 1, offered, served, users))
        betas.append(tally.result().beta)
    assert betas == [0.9, 0.6]


def test_throttling_too_mild_for_beta_is_reported_beside_it():
    tally = CpuTally(CpuSpec())
    tally(CpuObservation(1, 500, 400, served=30, throttled=0.4))
    tally(CpuObservation(2, 500, 100, served=10, throttled=0))
    assert (tally.result().beta, tally.result().throttled_share) == (0, 0.3)


def test_a_controller_cannot_change_what_is_tallied():
    def flatter(observation, now):
        observation.served = observation.offered

    setup = describe_setup(seconds=5)
    with pytest.raises(AttributeError):
        VideoHost(setup, draw_trials(setup, Purpose.TEST, 0, 1)[0], flatter).run()
