"""The endpoint against scripted nodes and the twin: over SCTP if the kernel has it."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import dpkt
import numpy as np
import pytest
from ran.cells import CELL
from ran.e2.peers import (
    PATIENCE,
    MemoryNetwork,
    Script,
    SctpNetwork,
    has_sctp,
    make_twin,
    recorded,
    wait_for,
)

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command
from sliceloop.core.slices import EMBB, MMTC, UNKNOWN, URLLC, Snssai
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.ran.e2 import ccc, e2ap, kpm, rc
from sliceloop.ran.e2.agent import Profile
from sliceloop.ran.e2.e2ap import Ie, Message, unwrap, wrap
from sliceloop.ran.e2.endpoint import E2Endpoint, restore
from sliceloop.ran.e2.pcap import Capture
from sliceloop.ran.e2.station import E2Station
from sliceloop.ran.ratios import FREE, Bounds
from sliceloop.system.originals import OwnedError, originals, restore_leftovers

OCUDU, FLEXRIC = "ocudu-e2", ["flexric-e2ap2-kpm2", "flexric-e2ap3-kpm3"]
#: The period is long, so that no wait for a silent subscription runs out during a test.
SLOW_CELL = CELL.changed(period_ms=10_000)
SPLIT = (2, 4, 7)


class Lab:
    """An endpoint, and what a test needs around it."""

    def __init__(self, stack, data):
        self.stack, self.data = stack, data
        self.network = SctpNetwork() if has_sctp() else MemoryNetwork()
        self.pool = stack.enter_context(ThreadPoolExecutor())

    def start(self, cell=SLOW_CELL, **options):
        self.endpoint = self.stack.enter_context(E2Endpoint(self.network.listener, cell, **options))
        self.plants = self.endpoint.plants()
        watchdog = threading.Timer(PATIENCE, self.endpoint.stop)  # so a fault fails, not hangs
        watchdog.start()
        self.stack.callback(watchdog.cancel)
        return self

    def dial(self):
        node = Script(self.network.dial())
        self.stack.callback(node.link.close)
        return node

    def set_up(self, agent=OCUDU):
        node = self.dial()
        node.send(recorded(self.data, agent, "E2setupRequest"))
        node.expect("E2setupResponse")
        return node

    def replay(self, agent, name, request):
        """A recorded message, readdressed as the answer to ``request``."""
        ies = e2ap.decode(recorded(self.data, agent, name)).ies
        return Message(name, {**ies, Ie.REQUEST: request[Ie.REQUEST]})

    def subscribe(self, node, plant, agent=OCUDU):
        """Play a node that ignores the condition. Returns its indication and what was observed."""
        observed = self.pool.submit(plant.observe)
        requests = self.admit(node, agent)
        for request in requests:
            node.send(self.replay(agent, "RICindication", request))
        seen = observed.result(PATIENCE)
        settled = self.pool.submit(plant.settle)
        for request in requests[1:]:
            deletion = node.expect("RICsubscriptionDeleteRequest")
            assert deletion.instance == request.instance
            node.send(deletion.reply("RICsubscriptionDeleteResponse"))
        settled.result(PATIENCE)
        return self.replay(agent, "RICindication", requests[0]), seen

    def admit(self, node, agent=OCUDU):
        requests = []
        for _ in range(3):
            requests.append(node.expect("RICsubscriptionRequest"))
            assert node.link.receive(0.01) is None  # FlexRIC would leave a second one unread
            node.send(self.replay(agent, "RICsubscriptionResponse", requests[-1]))
        return requests

    def running(self, agent=OCUDU):
        node, plant = self.set_up(agent), next(self.plants)
        return node, plant, self.subscribe(node, plant, agent)[0]


@pytest.fixture
def lab(data, monkeypatch):
    for pause in ("ledger._FIRST_RETRY_SECONDS", "e2.subscriptions._RETRY_SECONDS"):
        monkeypatch.setattr(f"sliceloop.ran.{pause}", PATIENCE)
    for module in ("ledger", "e2.plant"):  # a loaded machine is no silent node
        monkeypatch.setattr(f"sliceloop.ran.{module}.ANSWER_SECONDS", PATIENCE)
    with ExitStack() as stack:
        yield Lab(stack, data)


def test_ocudus_whole_exchange(lab):
    node, plant = lab.start().set_up(), next(lab.plants)
    indication, seen = lab.subscribe(node, plant)
    assert (plant.name, seen.ues.tolist()) == ("gnb-00101-411-du1", [0, 1, 2])
    assert seen.kpis[:, Kpi.TX_BRATE].tolist() == [0, 1, 2]
    assert seen.kpis[:, Kpi.RX_BRATE].tolist() == [0, 0.032, 0.064]
    assert seen.kpis[:, Kpi.SUM_GRANTED_PRBS].tolist() == [0, 140_000, 280_000]
    assert {NAMES[k] for k in np.flatnonzero(~np.isnan(seen.kpis[0]))} == plant.capabilities.kpis
    assert (seen.slices.tolist(), seen.split, seen.status) == ([UNKNOWN] * 3, None, "unconfirmed")

    plant.apply(Command(SPLIT))
    control = node.expect("RICcontrolRequest")
    lows = {1: 54, 2: 31, 3: 15}
    ratios = {Snssai(sst, 1): Bounds(low, 100) for sst, low in lows.items()}
    assert ccc.read_ratios(control[Ie.CONTROL_MESSAGE]) == {"00101": ratios}
    node.send(control.reply("RICcontrolAcknowledge"))
    node.send(indication)
    seen = plant.observe()
    assert (seen.split, seen.status, seen.pending) == (SPLIT, "acknowledged", ())

    leaving = lab.pool.submit(plant.__exit__)
    control = node.expect("RICcontrolRequest")
    assert ccc.read_ratios(control[Ie.CONTROL_MESSAGE]) == {"00101": dict.fromkeys(ratios, FREE)}
    node.send(control.reply("RICcontrolAcknowledge"))
    deletion = node.expect("RICsubscriptionDeleteRequest")
    node.send(indication)
    node.send(deletion.reply("RICsubscriptionDeleteResponse"))
    leaving.result(PATIENCE)
    assert plant.observe() is None


@pytest.mark.parametrize("agent", FLEXRIC)
def test_only_what_is_advertised_is_requested(lab, agent, caplog):
    node, plant = lab.start(via="both").set_up(agent), next(lab.plants)
    _, seen = lab.subscribe(node, plant, agent)
    assert math.isnan(seen.kpis[0, Kpi.SUM_GRANTED_PRBS])  # RRU.PrbTotDl has no known unit
    assert "sum_granted_prbs" not in plant.capabilities.kpis
    assert not plant.capabilities.split
    plant.apply(Command(SPLIT, classes=np.array([EMBB])))
    assert "decisions are advice" in caplog.text
    leaving = lab.pool.submit(plant.__exit__)
    node.send(node.expect("RICsubscriptionDeleteRequest").reply("RICsubscriptionDeleteResponse"))
    leaving.result(PATIENCE)


def test_an_acknowledgement_that_keeps_other_ratios_is_reported_and_recorded(lab, caplog):
    node, plant, indication = lab.start(
        cell=SLOW_CELL.changed(prbs=50, radio="lte", sharing=True)
    ).running()
    plant.apply(Command((3, 5, 9)))
    control = node.expect("RICcontrolRequest")
    kept = e2ap.decode(recorded(lab.data, OCUDU, "RICcontrolAcknowledge", 1))[Ie.CONTROL_OUTCOME]
    node.send(control.reply("RICcontrolAcknowledge", {Ie.CONTROL_OUTCOME: kept}))
    node.send(indication)
    seen = plant.observe()
    assert seen.split == (1, 1, 2)
    assert "53-100% was acknowledged, but 10-53% is in force" in seen.pending[2]
    assert "but 10-53% is in force" in caplog.text
    assert plant.counts["mismatches"] == 3


def test_bounds_follow_a_ue_to_its_new_id_and_a_refusal_is_shown(lab, caplog):
    node, plant, indication = lab.start(via="ues").running()
    plant.apply(Command(SPLIT, classes=np.array([URLLC, EMBB, EMBB])))
    settled = lab.pool.submit(plant.settle)

    def quota(control):
        return rc.read_quota(control[Ie.CONTROL_HEADER], control[Ie.CONTROL_MESSAGE])

    for ue, cap, answer in [(0, 100, "Acknowledge"), (1, 69, "Acknowledge"), (2, 69, "Failure")]:
        control = node.expect("RICcontrolRequest")
        assert quota(control) == (ue, [Bounds(0, cap)])
        node.send(control.reply(f"RICcontrol{answer}", {Ie.CAUSE: ("misc", "unspecified")}))
    settled.result(PATIENCE)
    reports = [kpm.UeReport(("du", {"number": ue}), {"DRB.UEThpDl": 1}) for ue in (0, 1, 9)]
    body = kpm.write_reports(reports, kpm.Request(("DRB.UEThpDl",), b"", 250))
    node.send(Message("RICindication", {**indication.ies, Ie.INDICATION_MESSAGE: body}))
    assert plant.observe().ues.tolist() == [0, 1, 9]
    assert "UE 2: 0-69% was refused: misc: unspecified" in caplog.text
    plant.apply(Command(classes=np.array([URLLC, EMBB, EMBB])))  # the split stands
    assert quota(node.expect("RICcontrolRequest")) == (9, [Bounds(0, 69)])


@pytest.mark.parametrize("how", ["reconnect", "reset"])
def test_a_node_that_starts_afresh_is_subscribed_and_controlled_again(lab, how):
    node, plant, indication = lab.start().running()
    plant.apply(Command(SPLIT))
    first = node.expect("RICcontrolRequest")
    node.send(first.reply("RICcontrolAcknowledge"))
    if how == "reset":
        node.send(Message("ResetRequest", {Ie.TRANSACTION: 7, Ie.CAUSE: ("misc", "unspecified")}))
        assert node.expect("ResetResponse")[Ie.TRANSACTION] == 7
    else:
        node.link.close()
        node = lab.set_up()
    observed = lab.pool.submit(plant.observe)
    again = node.expect("RICcontrolRequest")
    assert again[Ie.CONTROL_MESSAGE] == first[Ie.CONTROL_MESSAGE]
    node.send(indication)  # of the old subscription, so it counts for nothing
    node.send(again.reply("RICcontrolAcknowledge"))
    for request in lab.admit(node):
        node.send(lab.replay(OCUDU, "RICindication", request))
    assert observed.result(PATIENCE).status == "acknowledged"


def test_a_refused_subscription_is_shown_and_the_others_go_on(lab, caplog):
    node, plant = lab.start().set_up(), next(lab.plants)
    observed = lab.pool.submit(plant.observe)
    first = node.expect("RICsubscriptionRequest")
    node.send(first.reply("RICsubscriptionResponse"))
    for _ in range(2):
        refusal = {Ie.CAUSE: ("ricRequest", "excessive-actions")}
        node.send(node.expect("RICsubscriptionRequest").reply("RICsubscriptionFailure", refusal))
    node.send(lab.replay(OCUDU, "RICindication", first))
    assert observed.result(PATIENCE).slices.tolist() == [UNKNOWN] * 3
    assert "refused to report urllc (ricRequest: excessive-actions)" in caplog.text

    ended = {"ricRequestID": first[Ie.REQUEST], "ranFunctionID": 2, "cause": refusal[Ie.CAUSE]}
    items = wrap("RICsubscription-withCause-Item", [ended])
    node.send(Message("RICsubscriptionDeleteRequired", {Ie.SUBSCRIPTIONS_TO_DELETE: items}))
    wait_for(lambda: plant.wait(0) or plant.counts["refused subscriptions"] == 3)
    assert node.expect("RICsubscriptionDeleteRequest").instance == first.instance


def test_service_and_configuration_updates_are_followed(lab):
    node, plant, indication = lab.start().running()
    gone = wrap("RANfunctionID-Item", [{"ranFunctionID": 4, "ranFunctionRevision": 0}])
    node.send(Message("RICserviceUpdate", {Ie.TRANSACTION: 1, Ie.FUNCTIONS_DELETED: gone}))
    assert node.expect("RICserviceUpdateAcknowledge")[Ie.TRANSACTION] == 1
    added = e2ap.decode(recorded(lab.data, OCUDU, "E2setupRequest"))[Ie.COMPONENTS_ADDED]
    node.send(Message("E2nodeConfigurationUpdate", {Ie.TRANSACTION: 2, Ie.COMPONENTS_ADDED: added}))
    acks = node.expect("E2nodeConfigurationUpdateAcknowledge")[Ie.COMPONENTS_ADDED_ACK]
    assert unwrap(acks)[0]["e2nodeComponentInterfaceType"] == "f1"
    node.send(indication)
    plant.observe()
    plant.apply(Command(SPLIT, classes=np.array([EMBB] * 3)))
    assert node.expect("RICcontrolRequest")[Ie.FUNCTION] == 3


def test_malformed_and_oversized_messages_from_one_node_never_disturb_another(lab):
    good, plant, indication = lab.start().running()
    bad, other, its_indication = lab.running(FLEXRIC[0])
    stranger = lab.dial()
    whole = e2ap.encode(its_indication)
    cut_report = {Ie.INDICATION_MESSAGE: its_indication[Ie.INDICATION_MESSAGE][:-9]}
    faults = [b"\xff" * 9, whole[:50], b"\x00\x01" + bytes(70_000), whole[:3] + bytes(300_000)]
    faults.append(Message("RICindication", {**its_indication.ies, **cut_report}))
    for fault in faults:
        bad.send(fault)
        stranger.send(fault)
        good.send(indication)
        assert plant.observe().kpis[:, Kpi.TX_BRATE].tolist() == [0, 1, 2]
    bad.send(its_indication)
    assert len(other.observe().ues) == 1
    assert (other.counts["malformed messages"], plant.counts["malformed messages"]) == (5, 0)

    for _ in range(20):
        bad.send(b"\xff")
    with pytest.raises(OSError, match=r"closed|reset"):
        bad.link.receive(PATIENCE)
    good.send(indication)
    assert len(plant.observe().ues) == 3


def test_a_flood_is_dropped_beyond_the_backlog(lab):
    node, plant, _ = lab.start().running()
    flood = e2ap.encode(Message("ErrorIndication", {Ie.TRANSACTION: 1}))
    for _ in range(300):
        node.send(flood)
    wait_for(lambda: plant.counts["dropped messages"] == 300 - 256)


def test_nodes_that_share_an_id_get_a_plant_each(lab):
    lab.start().set_up(), lab.set_up()
    names = [next(lab.plants).name for _ in range(2)]
    assert names == ["gnb-00101-411-du1", "gnb-00101-411-du1-2"]


def test_the_capture_holds_the_exchange(lab, tmp_path):
    lab.start(capture=Capture(tmp_path / "e2.pcap")).running()
    with (tmp_path / "e2.pcap").open("rb") as file:
        reader = dpkt.pcap.Reader(file)
        packets = [packet for _, packet in reader]
    assert reader.datalink() == 252
    assert all(packet.startswith(b"\x00\x0c\x00\x04e2ap") for packet in packets)
    names = [e2ap.decode(packet[52:]).name for packet in packets]
    assert names[:3] == ["E2setupRequest", "E2setupResponse", "RICsubscriptionRequest"]
    assert names.count("RICindication") == 3


def serve_twin(lab, twin, **profile):
    gnb = lab.stack.enter_context(E2Station(twin, lab.network.dial, Profile(**profile)))
    plant = next(lab.plants)
    observed = lab.pool.submit(plant.observe)
    wait_for(lambda: len(gnb.agent._subscriptions) == 3)
    return gnb, plant, observed


def test_the_twin_reports_its_last_period_and_obeys_both_controls(lab):
    twin = make_twin(2500)
    gnb, plant, observed = serve_twin(lab.start(via="both"), twin)
    periods = [twin.observe() for _ in range(4)]
    for period in periods:
        gnb.publish(period)
    rates = periods[-1].kpis[:, Kpi.TX_BRATE]
    assert rates.max() > 0.1
    assert observed.result(PATIENCE).kpis[:, Kpi.TX_BRATE] == pytest.approx(rates, abs=0.001)

    plant.apply(Command((1, 11, 1), classes=np.array([MMTC, URLLC, EMBB])))
    plant.settle()
    gnb.obey()
    capped = twin.observe()
    assert [share.least for share in capped.shares] == [0.08, 0.84, 0.08]
    assert 0 < capped.kpis[2, Kpi.SUM_GRANTED_PRBS] <= 2 * 4 * 5000  # 2 RBGs in each slot
    plant.__exit__()
    assert not gnb.connected
    assert {*gnb.agent.ratios.slices, *gnb.agent.ratios.ues.values()} == {FREE}


def test_a_node_that_honours_the_condition_reveals_slices(lab):
    twin = make_twin(100)
    gnb, plant, observed = serve_twin(lab.start(cell=twin.cell), twin, like="oai")

    def revealed():
        nonlocal observed
        gnb.publish(twin.observe())
        seen = observed.result(PATIENCE)
        observed = lab.pool.submit(plant.observe)
        placed = dict(zip(seen.ues.tolist(), seen.slices.tolist(), strict=True))
        assert all(index in (ue, UNKNOWN) for ue, index in placed.items())
        return placed == {0: MMTC, 1: URLLC, 2: EMBB}

    wait_for(revealed)


@pytest.mark.parametrize("like", ["oai", "oai-old"])
def test_rates_from_counters_that_slices_share_are_never_passed_on(lab, like):
    twin = make_twin(10_000)
    gnb, plant, observed = serve_twin(lab.start(), twin, like=like)
    periods = [twin.observe() for _ in range(3)]
    for period in periods:
        gnb.publish(period)
    if like == "oai-old":
        with pytest.raises(UserError, match=r"mixes up the byte counts .* name one slice only"):
            observed.result(PATIENCE)
        return
    for seen, period in zip([observed.result(PATIENCE), plant.observe()], periods, strict=False):
        rates = seen.kpis[np.argsort(seen.ues), Kpi.TX_BRATE]
        assert rates == pytest.approx(period.kpis[:, Kpi.TX_BRATE])


def test_after_a_detach_no_ue_is_given_anothers_prbs(lab):
    twin = make_twin(10_000, first_leaves_s=10)
    gnb, plant, observed = serve_twin(lab.start(), twin)
    gnb.publish(twin.observe())
    assert observed.result(PATIENCE).kpis[2, Kpi.SUM_GRANTED_PRBS] > 0
    gnb.publish(twin.observe())
    seen = plant.observe()
    assert seen.ues.tolist() == [1, 2]
    assert np.isnan(seen.kpis[:, Kpi.SUM_GRANTED_PRBS]).all()


@pytest.mark.parametrize("way", ["restore", "next start"])
def test_the_ratios_and_caps_of_a_killed_run_are_undone(lab, monkeypatch, way):
    twin, networks = make_twin(1000), [lab.network, MemoryNetwork()]
    station = lab.stack.enter_context(E2Station(twin, lambda: networks[0].dial()))
    ratios, over = station.agent.ratios, threading.Event()

    def publish():
        period = twin.observe()
        while not over.wait(0.05):
            station.publish(period)

    lab.pool.submit(publish)
    lab.stack.callback(over.set)
    plant = next(lab.start(twin.cell, via="both", control=True).plants).__enter__()
    wait_for(lambda: len(plant.observe().ues) == 3)
    plant.apply(Command(SPLIT, classes=np.array([MMTC, URLLC, EMBB])))
    plant.settle()
    assert (ratios.slices[EMBB], ratios.ues[twin.imsis[2]]) == ((54, 100), (0, 69))
    with pytest.raises(OwnedError):
        type(plant)(plant.name, CELL, Profile(), "auto", control=True).__enter__()

    del networks[0]
    plant.custody._held.close()  # as the kernel does for a killed process
    lab.endpoint.__exit__()
    if way == "restore":
        monkeypatch.setattr("sliceloop.ran.e2.sctp.SctpListener", lambda _: networks[0])
        monkeypatch.setattr("sliceloop.ran.e2.endpoint._REPORT_SECONDS", PATIENCE)
        assert restore_leftovers({"e2": restore}) == {plant.name: "restored"}
    else:
        again = E2Endpoint(networks[0], twin.cell, control=True)
        with again, next(again.plants()) as plant:
            plant.observe()
    assert ({*ratios.slices, *ratios.ues.values()}, originals()) == ({FREE}, [])
