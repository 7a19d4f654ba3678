"""Who an E2 node is and what it offers, and the answers to the procedures that tell us."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sliceloop.ran.e2 import asn, ccc, kpm, measurements, plmn, rc
from sliceloop.ran.e2.asn import MalformedError
from sliceloop.ran.e2.e2ap import Ie, Message, wrap

log = logging.getLogger(__name__)

_RIC_ID = (1, 20)  # a 20-bit 1
_COMPONENT_ACKS = {
    Ie.COMPONENTS_ADDED: (Ie.COMPONENTS_ADDED_ACK, "E2nodeComponentConfigAdditionAck-Item"),
    Ie.COMPONENTS_UPDATED: (Ie.COMPONENTS_UPDATED_ACK, "E2nodeComponentConfigUpdateAck-Item"),
    Ie.COMPONENTS_REMOVED: (Ie.COMPONENTS_REMOVED_ACK, "E2nodeComponentConfigRemovalAck-Item"),
}


@dataclass(frozen=True)
class Node:
    """A node's usable RAN functions, each keyed by its function id.

    Attributes:
        name: From its global id, such as ``gnb-00101-411-du1``.
        reports: The KPM measurements to request.
        ratios: The cells whose slice ratios CCC controls.
        quotas: The RC functions that take a PRB quota.
    """

    name: str
    reports: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    ratios: Mapping[int, list[ccc.CellId]] = field(default_factory=dict)
    quotas: frozenset[int] = frozenset()

    @classmethod
    def from_setup(cls, request: Message) -> "Node":
        with asn.reading("E2 node id"):
            kind, identity = request[Ie.NODE]
            name = "-".join([kind.lower(), *_name_parts(identity)])
        return cls(name).updated(request)

    def updated(self, message: Message) -> "Node":
        """The node after a setup request or a service update."""
        offers = _offers(message)
        gone = {item["ranFunctionID"] for item in offers + message.items(Ie.FUNCTIONS_DELETED)}
        node = Node(
            self.name,
            {number: names for number, names in self.reports.items() if number not in gone},
            {number: cells for number, cells in self.ratios.items() if number not in gone},
            self.quotas - gone,
        )
        for offer in offers:
            number, oid = offer["ranFunctionID"], offer.get("ranFunctionOID", "")
            try:
                node = node._with(number, oid, offer["ranFunctionDefinition"])
            except MalformedError as error:
                log.warning("%s: RAN function %d goes unused: %s", self.name, number, error)
        return node

    def _with(self, number: int, oid: str, definition: bytes) -> "Node":
        names = measurements.wanted(kpm.offered(definition)) if oid in kpm.OIDS else ()
        if set(measurements.RATES) <= set(names):
            return replace(self, reports={**self.reports, number: names})
        if oid == rc.OID and rc.offers_quota(definition):
            return replace(self, quotas=self.quotas | {number})
        is_ccc = oid.startswith(ccc.OID_START) and oid.endswith(ccc.OID_END)
        if is_ccc and (cells := ccc.controllable_cells(definition)):
            return replace(self, ratios={**self.ratios, number: cells})
        return self

    def __str__(self) -> str:
        names = ", ".join(next(iter(self.reports.values()), ())) or "no per-UE rates (KPM style 4)"
        offers = {"slice ratios": self.ratios, "per-UE bounds": self.quotas}
        controls = " and ".join(name for name, offered in offers.items() if offered)
        return f"{self.name} reports {names} and takes {controls or 'no PRB control'}"


def answer(request: Message, network: str) -> Message | None:
    """The acceptance of a procedure that a node begins, or None for any other message."""
    names = {
        "E2setupRequest": "E2setupResponse",
        "RICserviceUpdate": "RICserviceUpdateAcknowledge",
        "E2nodeConfigurationUpdate": "E2nodeConfigurationUpdateAcknowledge",
        "ResetRequest": "ResetResponse",
        "E2RemovalRequest": "E2RemovalResponse",
    }
    if request.name not in names:
        return None
    accepted = (
        {key: offer[key] for key in ("ranFunctionID", "ranFunctionRevision")}
        for offer in _offers(request)
    )
    ies: dict[Ie, Any] = {
        Ie.RIC: {"pLMN-Identity": plmn.to_octets(network), "ric-ID": _RIC_ID},
        Ie.FUNCTIONS_ACCEPTED: wrap("RANfunctionID-Item", accepted),
    }
    for changes, (ack, kind) in _COMPONENT_ACKS.items():
        ies[ack] = wrap(kind, map(_component_ack, request.items(changes)))
    return request.reply(names[request.name], ies)


def _offers(message: Message) -> list[dict[str, Any]]:
    return message.items(Ie.FUNCTIONS_ADDED) + message.items(Ie.FUNCTIONS_MODIFIED)


def _component_ack(component: Mapping[str, Any]) -> dict[str, Any]:
    identity = {
        key: component[key] for key in ("e2nodeComponentInterfaceType", "e2nodeComponentID")
    }
    return {**identity, "e2nodeComponentConfigurationAck": {"updateOutcome": "success"}}


def _name_parts(identity: Mapping[str, Any]) -> Iterator[str]:
    for key, value in identity.items():
        if isinstance(value, dict):
            yield from _name_parts(value)
        elif isinstance(value, bytes):
            yield plmn.from_octets(value[:3])
        elif isinstance(value, tuple):
            yield f"{value[1][0]:d}"
        else:
            yield f"{'du' if 'DU' in key else 'up'}{value:d}"
