"""E2AP messages as a name and a dictionary of information elements (IEs), through pycrate."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from sliceloop.ran.e2 import asn
from sliceloop.ran.e2.asn import MalformedError
from sliceloop.ran.e2.sctp import MAX_BYTES
from sliceloop.system.extras import needs_extra

with needs_extra("e2"):
    from pycrate_asn1dir import E2AP
    from pycrate_asn1rt.asnobj import ASN1Obj

ASN1Obj._SILENT = True  # or it prints every IE that it does not know

#: The limit for all but indications. A setup request takes about 2 KiB per cell.
MAX_OTHER_BYTES = 64 << 10
_MAX_IES = 32
_INDICATION = b"\x00\x05"  # an initiating message of procedure 5

_PDU = E2AP.E2AP_PDU_Descriptions.E2AP_PDU
CODING = threading.Lock()  # pycrate keeps the message in hand in global objects


class Ie(IntEnum):
    """The ids of the IEs in use, which E2AP 2 and 3 share."""

    CAUSE = 1
    NODE = 3
    RIC = 4
    FUNCTION = 5
    FUNCTIONS_ACCEPTED = 9
    FUNCTIONS_ADDED = 10
    FUNCTIONS_DELETED = 11
    FUNCTIONS_MODIFIED = 12
    ACTION = 15
    ACTIONS_ADMITTED = 17
    ACK_REQUEST = 21
    CONTROL_HEADER = 22
    CONTROL_MESSAGE = 23
    INDICATION_HEADER = 25
    INDICATION_MESSAGE = 26
    INDICATION_TYPE = 28
    REQUEST = 29
    SUBSCRIPTION = 30
    CONTROL_OUTCOME = 32
    COMPONENTS_UPDATED = 33
    COMPONENTS_UPDATED_ACK = 35
    TRANSACTION = 49
    COMPONENTS_ADDED = 50
    COMPONENTS_ADDED_ACK = 52
    COMPONENTS_REMOVED = 54
    COMPONENTS_REMOVED_ACK = 56
    SUBSCRIPTIONS_TO_DELETE = 60


#: The id and criticality that wrap each kind of list item.
_ITEMS = {
    "RANfunctionID-Item": (6, "ignore"),
    "RANfunction-Item": (8, "ignore"),
    "RICaction-Admitted-Item": (14, "ignore"),
    "RICaction-ToBeSetup-Item": (19, "ignore"),
    "E2nodeComponentConfigUpdateAck-Item": (36, "reject"),
    "E2nodeComponentConfigAddition-Item": (51, "reject"),
    "E2nodeComponentConfigAdditionAck-Item": (53, "reject"),
    "E2nodeComponentConfigRemovalAck-Item": (57, "reject"),
    "RICsubscription-withCause-Item": (61, "ignore"),
}


@dataclass(frozen=True)
class Message:
    """A message by its E2AP name, such as ``RICindication``, with IE values as pycrate has them."""

    name: str
    ies: Mapping[Any, Any]

    def __getitem__(self, ie: Ie) -> Any:
        if ie not in self.ies:
            raise MalformedError(f"{self.name} lacks its {ie.name.lower()}")
        return self.ies[ie]

    def items(self, ie: Ie) -> list[dict[str, Any]]:
        """The items of a list IE, which may be absent."""
        return unwrap(self.ies.get(ie, ()))

    @property
    def instance(self) -> int:
        """Which of our requests this answers."""
        return int(self[Ie.REQUEST]["ricInstanceID"])

    @property
    def cause(self) -> str:
        return ": ".join(map(str, self.ies.get(Ie.CAUSE, ("no cause given",))))

    def reply(self, name: str, ies: Mapping[Ie, Any] = {}) -> "Message":
        """An answer, carrying the ids by which the peer will match it to this message."""
        ids = (Ie.TRANSACTION, Ie.REQUEST, Ie.FUNCTION)
        return Message(name, {**{ie: self.ies[ie] for ie in ids if ie in self.ies}, **ies})


def request(name: str, instance: int, function: int, ies: Mapping[Ie, Any] = {}) -> Message:
    """A request of ours to one of a node's RAN functions."""
    number = {"ricRequestorID": 1, "ricInstanceID": instance}
    return Message(name, {Ie.REQUEST: number, Ie.FUNCTION: function, **ies})


def wrap(kind: str, items: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Make a list IE's value."""
    number, criticality = _ITEMS[kind]
    return [{"id": number, "criticality": criticality, "value": (kind, item)} for item in items]


def unwrap(items: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [value for item in items if isinstance(value := item["value"][1], dict)]


def decode(data: bytes) -> Message:
    """Decode a message, or raise ``MalformedError``. Any thread may call this."""
    # Every node shares pycrate, so what would occupy it for long is turned away first.
    limit = MAX_BYTES if data.startswith(_INDICATION) else MAX_OTHER_BYTES
    if len(data) > limit:
        raise MalformedError(f"a message is over the limit of {limit >> 10} KiB")
    envelope = asn.decode("Envelope", data)
    if (count := asn.decode("Contents", envelope["body"][:3])["count"]) > _MAX_IES:
        raise MalformedError(f"a message holds {count} IEs")
    with asn.reading("E2AP message"):
        with CODING:
            _PDU.from_aper(data)
            name, body = _PDU.get_val()[1]["value"]
        ies = {ie["id"]: ie["value"][1] for ie in body["protocolIEs"]}
    if len(ies) < count:
        raise MalformedError(f"{name} repeats an IE")
    return Message(name, ies)


def encode(message: Message) -> bytes:
    """Encode a message with its IEs in the standard's order, leaving out empty lists."""
    kind, procedure, fields = _LAYOUTS[message.name]
    ies = [
        {"id": field["id"], "criticality": field["criticality"], "value": (_name(field), value)}
        for field in fields
        if (value := message.ies.get(field["id"], [])) != []
    ]
    head = {key: procedure[key] for key in ("procedureCode", "criticality")}
    with CODING:
        _PDU.set_val((kind, {**head, "value": (message.name, {"protocolIEs": ies})}))
        return bytes(_PDU.to_aper())


def _name(row: Mapping[str, Any], column: str = "Value") -> str:
    return str(row[column].get_typeref()._name)


def _table(container: Any) -> list[dict[str, Any]]:
    rows = container._cont["value"]._const_tab.get_val()
    return [*(rows.root or ()), *(rows.ext or ())]


#: For each message: its kind, its procedure and its IEs, from pycrate's copy of the standard.
_LAYOUTS = {
    _name(procedure, column): (
        kind,
        procedure,
        _table(procedure[column].get_typeref()._cont["protocolIEs"]._cont),
    )
    for procedure in _table(_PDU._cont["initiatingMessage"])
    for kind in _PDU._cont
    if (column := kind[0].upper() + kind[1:]) in procedure
}
