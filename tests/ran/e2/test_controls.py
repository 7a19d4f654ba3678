import itertools
from collections import Counter

import numpy as np
import pytest
from ran.cells import CELL, configured

from sliceloop.core.radio import Command
from sliceloop.core.slices import EMBB, MMTC, UNKNOWN, URLLC, Slice
from sliceloop.ran.e2 import kpm, rc
from sliceloop.ran.e2.controls import Controls
from sliceloop.ran.e2.e2ap import Ie, unwrap
from sliceloop.ran.e2.measurements import DELAY, VOLUME
from sliceloop.ran.e2.node import Node
from sliceloop.ran.e2.subscriptions import Subscriptions
from sliceloop.ran.ratios import FREE, NR_CELL

SPLIT, HARD = (2, 4, 7), CELL.changed(sharing=False)
INSTANCES = itertools.count(1)


def acknowledge(controls, command):
    controls.want(command.as_shares(HARD), command)
    requests = list(iter(lambda: controls.next_request(0, INSTANCES), None))
    for request in requests:
        controls.handle(request.reply("RICcontrolAcknowledge"), 0)
    return requests


def acknowledged(via, home=UNKNOWN):
    controls = Controls("gnb", HARD, "00101", via, Counter())
    controls.offer(Node("gnb", ratios={4: [{}]}, quotas=frozenset({3})))
    controls.see(
        {ue: kpm.UeReport(("du", {"number": ue}), {}) for ue in (5, 6)}, np.array([home] * 2)
    )
    acknowledge(controls, Command(SPLIT, classes=np.array([MMTC, EMBB])))
    return controls


def test_a_cap_that_is_acknowledged_but_not_obeyed_is_reported(caplog):
    controls = acknowledged("ues")
    for now in (0, 1, 2):  # measurements may still be from before the cap
        controls.audit(now, np.array([90.0, np.nan]))
        assert controls.in_force()[::2] == (SPLIT, "acknowledged")
    for now in (3, 4):
        controls.audit(now, np.array([90.0, np.nan]))
        assert controls.in_force()[::2] == (None, "unconfirmed")
    assert controls.pending == ("gnb: UE 5: 0-22% was acknowledged, but it uses 90%",)
    assert caplog.text.count("but it uses 90%") == 1
    controls.audit(5, np.array([22.0, 70.0]))
    assert controls.in_force()[::2] == (SPLIT, "acknowledged")


def test_a_slice_is_held_to_its_maximum_where_its_ues_are_known():
    controls = acknowledged("slices", EMBB)
    for now in (0, 5):
        controls.audit(now, np.array([45.0, 45.0]))
    assert controls.pending == ("gnb: embb (SST 1 SD 1): 54-54% was acknowledged, but it uses 90%",)


def test_an_unchanged_command_sends_nothing():
    assert not acknowledge(acknowledged("both"), Command(SPLIT, classes=np.array([MMTC, EMBB])))


def test_a_fallback_lifts_the_caps():
    controls = acknowledged("ues")
    requests = acknowledge(controls, Command(SPLIT))
    quotas = [rc.read_quota(r[Ie.CONTROL_HEADER], r[Ie.CONTROL_MESSAGE]) for r in requests]
    assert quotas == [(5, [FREE]), (6, [FREE])]
    assert controls.in_force()[::2] == (None, "unconfirmed")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (CELL, ["01000001", "02000001", "03000001"]),
        (
            configured(embb={"snssai": "1"}, urllc={"snssai": "1:42"}),
            ["01", "0100002a", "03000001"],
        ),
        (NR_CELL, ["01", "02", "03"]),
        (NR_CELL.changed(slices=[Slice(name="robots"), Slice(name="rest")]), ["01"]),
    ],
)
def test_an_sd_is_sent_exactly_where_it_was_given_and_silence_is_explained(cell, expected, caplog):
    subscriptions, conditions = Subscriptions("gnb", cell, Counter()), []
    subscriptions.start(2, ("DRB.UEThpDl",))
    while request := subscriptions.next_request(0, INSTANCES):
        details = request[Ie.SUBSCRIPTION]
        (action,) = unwrap(details["ricAction-ToBeSetup-List"])
        parts = details["ricEventTriggerDefinition"], action["ricActionDefinition"]
        conditions.append(kpm.read_request(*parts).condition.hex())
        subscriptions.handle(request.reply("RICsubscriptionResponse"), 0)
    assert conditions == expected
    for now in (10, 20, 30):
        subscriptions.tick(now)
        assert caplog.text.count("enable_rlc") == (now > 15)


@pytest.mark.parametrize(("delay", "cap"), [(20, 100), (90, 40), (np.nan, 40)])
def test_a_deadlines_minimum_caps_the_others_only_while_its_packets_wait(delay, cap):
    cell = configured(urllc={"downlink": {"delay_ms": 15}})
    controls = Controls("gnb", cell, "00101", "ues", Counter())
    controls.offer(Node("gnb", quotas=frozenset({3})))
    values = {VOLUME: 50, DELAY: delay}  # in tenths of a millisecond
    reports = {ue: kpm.UeReport(("du", {"number": ue}), values) for ue in (5, 6)}
    controls.see(reports, np.array([URLLC, EMBB]))
    shares = cell.check_shares([(0, 1), (0.6, 1), (0, 1)])
    _, last = acknowledge(controls, Command(shares=shares, classes=np.array([UNKNOWN] * 2)))
    assert rc.read_quota(last[Ie.CONTROL_HEADER], last[Ie.CONTROL_MESSAGE]) == (6, [(0, cap)])
