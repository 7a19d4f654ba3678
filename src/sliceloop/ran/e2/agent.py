"""A gNB-DU's side of E2, in front of the twin. Does no I/O."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from sliceloop.core.arrays import Floats
from sliceloop.core.radio import Observation
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.e2 import asn, ccc, kpm, measurements, plmn, rc
from sliceloop.ran.e2.asn import MalformedError
from sliceloop.ran.e2.e2ap import Ie, Message, unwrap, wrap
from sliceloop.ran.ratios import Slicing
from sliceloop.ran.twin_ratios import TwinRatios, TwinRlc
from sliceloop.twin.cell import Twin

_KPM, _RC, _CCC = 2, 3, 4
_GNB_ID_BITS, _CELL_ID_BITS = 22, 36
_RATE_KPIS = [Kpi.TX_BRATE, Kpi.RX_BRATE]

#: Measurements by UE number and name.
_Values = dict[int, dict[str, float]]


class Profile(Slicing):
    """How the node behaves.

    Attributes:
        like: OAI reports only the UEs of the subscribed S-NSSAI, and takes no PRB control.
            ``oai-old`` also mixes up the byte counts of UEs in different slices.
    """

    gnb_id: int = Field(default=411, ge=0, lt=1 << _GNB_ID_BITS)
    like: Literal["ocudu", "oai", "oai-old"] = "ocudu"


@dataclass
class _Subscriber:
    asked: Message
    action: int
    request: kpm.Request
    periods: int = 0


class Agent:
    """Answers a RIC. A UE's E2 id is its index among the twin's UEs."""

    def __init__(self, twin: Twin, profile: Profile) -> None:
        self.ratios = TwinRatios(twin, profile.plmn, 1 if profile.like == "ocudu" else None)
        self._twin, self._profile = twin, profile
        self._numbers = {imsi: number for number, imsi in enumerate(twin.imsis)}
        self._subscriptions: dict[tuple[int, ...], _Subscriber] = {}
        everything = (*measurements.KNOWN, *measurements.RLC)
        self._offered = everything if profile.like == "ocudu" else measurements.RATES
        self._rlc, self._counts = TwinRlc(), list[list[float]]()
        self._bytes: dict[int, Floats] = defaultdict(lambda: np.zeros(2))
        self._reported: dict[int, Floats] = defaultdict(lambda: np.zeros(2))

    @property
    def subscribed(self) -> bool:
        return bool(self._subscriptions)

    def forget(self) -> None:
        self._subscriptions.clear()

    def setup_request(self) -> Message:
        network, gnb_id = self._profile.plmn, self._profile.gnb_id
        functions = {_KPM: (kpm.OIDS[0], kpm.definition(self._offered))}
        if self._profile.like == "ocudu":
            cell = gnb_id << (_CELL_ID_BITS - _GNB_ID_BITS)
            functions[_RC] = rc.OID, rc.definition()
            functions[_CCC] = ccc.OID, ccc.definition(network, cell)
        offers = (
            {
                "ranFunctionID": number,
                "ranFunctionDefinition": definition,
                "ranFunctionRevision": 0,
                "ranFunctionOID": oid,
            }
            for number, (oid, definition) in functions.items()
        )
        gnb = {"plmn-id": plmn.to_octets(network), "gnb-id": ("gnb-ID", (gnb_id, _GNB_ID_BITS))}
        # A component is mandatory, but the twin has no F1 Setup to quote.
        unquoted = {"e2nodeComponentRequestPart": b"", "e2nodeComponentResponsePart": b""}
        component = {
            "e2nodeComponentInterfaceType": "f1",
            "e2nodeComponentID": ("e2nodeComponentInterfaceTypeF1", {"gNB-DU-ID": 1}),
            "e2nodeComponentConfiguration": unquoted,
        }
        ies: dict[Ie, Any] = {
            Ie.TRANSACTION: 0,
            Ie.NODE: ("gNB", {"global-gNB-ID": gnb, "gNB-DU-ID": 1}),
            Ie.FUNCTIONS_ADDED: wrap("RANfunction-Item", offers),
            Ie.COMPONENTS_ADDED: wrap("E2nodeComponentConfigAddition-Item", [component]),
        }
        return Message("E2setupRequest", ies)

    def answer(self, message: Message) -> Message | None:
        """Act on a request and return its answer. Other messages get none."""
        if message.name == "ResetRequest":
            self.forget()
            return message.reply("ResetResponse")
        procedures = {
            "RICsubscriptionRequest": (self._subscribe, "action-not-supported"),
            "RICsubscriptionDeleteRequest": (self._unsubscribe, "request-id-unknown"),
            "RICcontrolRequest": (self._control, "control-message-invalid"),
        }
        if message.name not in procedures:
            return None
        act, cause = procedures[message.name]
        try:
            with asn.reading(message.name):
                return act(message)
        except MalformedError:
            failure = message.name.replace("Request", "Failure")
            return message.reply(failure, {Ie.CAUSE: ("ricRequest", cause)})

    def indications(self, observation: Observation, unix_time: float) -> list[Message]:
        """The reports that fall due after one of the twin's periods."""
        due, cell = [], observation.cell
        numbers = [self._numbers[imsi] for imsi in observation.ues.tolist()]
        for number, mbps in zip(numbers, observation.kpis[:, _RATE_KPIS], strict=True):
            self._bytes[number] += mbps * cell.period_ms * 125
        self._counts = self._rlc.counts(observation).tolist()
        measure = self._as_ocudu if self._profile.like == "ocudu" else self._as_oai
        for subscription in self._subscriptions.values():
            subscription.periods += 1
            if subscription.periods >= round(subscription.request.period_ms / cell.period_ms):
                subscription.periods = 0
                if values := measure(observation, numbers, subscription.request):
                    due.append(self._indication(subscription, values, unix_time))
        return due

    def _as_ocudu(self, observation: Observation, numbers: list[int], _: kpm.Request) -> _Values:
        """Every UE's last period alone, with the PRBs found at its index in a packed list."""
        rows = [
            measurements.measure(row, observation.cell) | measurements.measure_rlc(*counts)
            for row, counts in zip(observation.kpis, self._counts, strict=True)
        ]
        prbs = dict(enumerate(row[measurements.PRBS_PER_SLOT] for row in rows))
        return {
            number: row | {measurements.PRBS_PER_SLOT: prbs.get(number, math.nan)}
            for number, row in zip(numbers, rows, strict=True)
        }

    def _as_oai(self, observation: Observation, numbers: list[int], asked: kpm.Request) -> _Values:
        """The rates of the UEs in exactly one S-NSSAI, from differences of 32-bit byte counts."""
        wanted = asked.condition.ljust(4, b"\xff")  # an SST alone means that there is no SD
        snssais = [snssai and snssai.octets for snssai in self.ratios.snssais]
        pairs = zip(numbers, observation.slices.tolist(), strict=True)
        values = {}
        for place, number in enumerate(ue for ue, index in pairs if snssais[index] == wanted):
            key = place if self._profile.like == "oai-old" else number
            kbps = (self._bytes[number] - self._reported[key]) % 2**32 * 8 / asked.period_ms
            self._reported[key] = self._bytes[number].copy()
            values[number] = dict(zip(measurements.RATES, kbps.tolist(), strict=True))
        return values

    def _indication(self, subscription: _Subscriber, values: _Values, unix_time: float) -> Message:
        reports = (kpm.UeReport(("du", {"number": ue}), each) for ue, each in values.items())
        ies: dict[Ie, Any] = {
            Ie.ACTION: subscription.action,
            Ie.INDICATION_TYPE: "report",
            Ie.INDICATION_HEADER: kpm.write_header(unix_time),
            Ie.INDICATION_MESSAGE: kpm.write_reports(reports, subscription.request),
        }
        return subscription.asked.reply("RICindication", ies)

    def _subscribe(self, message: Message) -> Message:
        details = message[Ie.SUBSCRIPTION]
        (action,) = unwrap(details["ricAction-ToBeSetup-List"])
        wanted = kpm.read_request(
            details["ricEventTriggerDefinition"], action["ricActionDefinition"]
        )
        if message[Ie.FUNCTION] != _KPM or not set(wanted.names) <= set(self._offered):
            raise MalformedError("not advertised")
        key = tuple(message[Ie.REQUEST].values())
        self._subscriptions[key] = _Subscriber(message, action["ricActionID"], wanted)
        admitted = wrap("RICaction-Admitted-Item", [{"ricActionID": action["ricActionID"]}])
        return message.reply("RICsubscriptionResponse", {Ie.ACTIONS_ADMITTED: admitted})

    def _unsubscribe(self, message: Message) -> Message:
        del self._subscriptions[tuple(message[Ie.REQUEST].values())]
        return message.reply("RICsubscriptionDeleteResponse")

    def _control(self, message: Message) -> Message:
        function, body = message[Ie.FUNCTION], message[Ie.CONTROL_MESSAGE]
        if self._profile.like != "ocudu" or function not in (_RC, _CCC):
            raise MalformedError("not advertised")
        if function == _RC:
            number, quotas = rc.read_quota(message[Ie.CONTROL_HEADER], body)
            self.ratios.set_ue(self._twin.imsis[number], quotas[0])
            return message.reply("RICcontrolAcknowledge")
        for network, ratios in ccc.read_ratios(body).items():
            self.ratios.set_slices(network, ratios)
        return message.reply("RICcontrolAcknowledge", {Ie.CONTROL_OUTCOME: ccc.write_outcome(body)})
