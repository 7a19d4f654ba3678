"""Targets that clamp, lag or ignore cuts, as in kubernetes/kubernetes issues 118371 and 128769."""

import math

import numpy as np
import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuObservation, CpuSpec
from sliceloop.hosts.writer import Descent, LimitWriter
from sliceloop.loop.cpu import CpuTally


class Awkward:
    name, resolution, lag_s = "mock", 1.0, 0.0

    def __init__(self, lag=0, least=0, most=math.inf, ignores_cuts=False):
        self.lag, self.least, self.most, self.ignores_cuts = lag, least, most, ignores_cuts
        self.now, self.limit, self.queue, self.writes, self.deepest = 0, 1000.0, [], [], 0

    def write(self, millicores):
        self.writes.append(millicores)
        self.queue.append((self.now + self.lag, millicores))
        self.deepest = max(self.deepest, len(self.queue))

    def read(self):
        while self.queue and self.queue[0][0] <= self.now:
            asked = min(max(self.queue.pop(0)[1], self.least), self.most)
            self.limit = max(asked, self.limit) if self.ignores_cuts else asked
        return self.limit, "applied"


def drive(target, wishes):
    keeper, tally, true = LimitWriter(target), CpuTally(CpuSpec()), []
    for target.now, wish in enumerate(wishes):
        keeper.refresh(target.now)
        tally(CpuObservation(target.now, keeper.limit, 10))
        true.append(target.limit)
        keeper.ask(wish, target.now)
    return keeper, tally.result(), true


@pytest.mark.parametrize(
    "fault", [{"lag": 5}, {"least": 600, "most": 1400}, {"ignores_cuts": True}], ids=str
)
def test_commands_never_pile_up_and_savings_come_from_limits_read_back(fault):
    target = Awkward(**fault)
    wishes = np.random.default_rng(0).uniform(100, 2000, 300)
    _, result, true = drive(target, wishes)
    assert target.deepest <= 2
    assert result.mean_millicores == pytest.approx(np.mean(true))
    assert len(set(true)) > 2


def test_an_ignored_cut_is_retried_slowly_and_reported_once(caplog):
    target = Awkward(ignores_cuts=True)
    keeper, result, _ = drive(target, [200] * 60)
    assert result.mean_millicores == 1000
    assert len(target.writes) == 6
    assert keeper.counts["unapplied"] == 5
    assert caplog.text.count("asked for 200 millicores but has 1000") == 1


def test_a_raise_overtakes_a_cut_that_is_still_on_its_way():
    target = Awkward(lag=5)
    drive(target, [200, 300, 4000, 3000])
    assert target.writes == [200, 4000]


def test_an_unchanged_limit_is_not_written_again():
    target = Awkward()
    keeper, *_ = drive(target, [500, 500, 503, 500, 700])
    assert target.writes == [500, 700]
    assert keeper.counts["skipped"] == 3


@pytest.mark.parametrize("theirs", [math.inf, 1000, 200])
@pytest.mark.parametrize("lag", [0, 3])
def test_a_limit_that_someone_else_set_stays(theirs, lag):
    target = Awkward(lag)
    keeper, *_ = drive(target, [500] * 5)
    assert not keeper.yielded
    target.limit = theirs
    keeper.refresh(5)
    keeper.ask(600, 5)
    assert keeper.yielded
    assert target.writes == [500]


@pytest.mark.parametrize("lag", [1, 5, 12])
def test_a_slow_targets_own_late_writes_are_timed_and_are_not_taken_for_an_operators(lag):
    keeper, *_ = drive(Awkward(lag), np.random.default_rng(0).uniform(100, 2000, 300))
    assert not keeper.yielded
    assert min(lag, 10) >= keeper.lag_s >= min(lag, 10) - 2 * (lag > 1)


def test_the_mean_limit_weighs_each_by_its_time():
    keeper = LimitWriter(Awkward())
    keeper.refresh(0)
    keeper.ask(2000, 0.75)
    keeper.refresh(0.75)
    keeper.refresh(1)
    assert keeper.take_mean() == 1250


def test_cuts_wait_and_are_gradual_but_a_burst_is_undone_at_once():
    descent = Descent(1000, watch=3, cut=0.5)
    limits = [descent.allow(wish) for wish in (100, 100, 100, 100, 100, 100, 900, 100)]
    assert limits == [1000, 1000, 500, 250, 125, 100, 900, 100]


def test_limits_below_ten_millicores_are_never_asked_for():
    with pytest.raises(UserError, match="low"):
        CpuSpec(low=5)
