"""The UEs of one DU, with their ids and the slices of their bearers. Does no I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from sliceloop.core.slices import Snssai


class Ie(IntEnum):
    """The information elements that hold a UE's ids, and a bearer's slice."""

    CU_ID = 40
    DU_ID = 41
    OLD_DU_ID = 47
    RNTI = 95
    BEARER = 164


class Procedure(IntEnum):
    """The procedures that matter."""

    F1_SETUP = 1
    CONTEXT_SETUP = 5
    CONTEXT_RELEASE = 6
    MODIFICATION = 7
    FIRST_UPLINK = 11
    DOWNLINK = 12


PROCEDURES = frozenset(Procedure)
_IDS = (Ie.CU_ID, Ie.DU_ID, Ie.OLD_DU_ID, Ie.RNTI)
_LOST_BEARERS = (14, 16, 32)  # the IEs of one that failed to be set up, or is released

#: One of a message's values, with its ASN.1 name in lower case. An S-NSSAI is its octets.
Field = tuple[str, Any]


@dataclass
class Message:
    """What a message of one of the procedures says.

    Attributes:
        bearers: The slice of each data bearer that it sets up, or None for one that is lost.
    """

    procedure: int
    ids: dict[int, int]
    bearers: dict[int, Snssai | None]


def message_of(procedure: int, fields: Iterable[Field]) -> Message | None:
    """A message from its fields in their order, or None if they cannot be read."""
    message, ie, bearer = Message(procedure, {}, {}), 0, 0
    try:
        for name, value in fields:
            if name == "id":
                ie = value
            elif name == "value" and ie in _IDS:
                message.ids[ie] = value
            elif name == "drbid":
                bearer = value
                message.bearers |= {bearer: None} if ie in _LOST_BEARERS else {}
            elif name == "snssai" and ie == Ie.BEARER:
                sd = f":0x{value[1:].hex()}" if value[1:] else ""
                message.bearers[bearer] = Snssai.parse(f"{value[0]}{sd}")
    except Exception:  # on bad bytes, pycrate raises built-in exceptions of many kinds
        return None
    return message


@dataclass(eq=False)
class _Context:
    ids: dict[int, int] = field(default_factory=dict)
    bearers: dict[int, Snssai] = field(default_factory=dict)


class Contexts:
    """A bearer counts from its request, since the answer may long stay in the gNB's buffer."""

    def __init__(self) -> None:
        self._by_id: dict[tuple[int, int], _Context] = {}

    def slices(self, kind: Ie, number: int) -> set[Snssai]:
        """The slices of the UE with this id."""
        context = self._by_id.get((kind, number))
        return set(context.bearers.values()) if context else set()

    def take(self, message: Message) -> None:
        ids = dict(message.ids)
        old = self._by_id.get((Ie.DU_ID, ids.pop(Ie.OLD_DU_ID, -1)))
        # A handover's or a resumption's request has only the CU's id, and its answer the others.
        known = (self._by_id.get((kind, ids.get(kind, -1))) for kind in (Ie.DU_ID, Ie.CU_ID))
        context = next(filter(None, known), None)
        sets_up_anew = message.procedure == Procedure.CONTEXT_SETUP and Ie.DU_ID not in ids
        if context is None or sets_up_anew or message.procedure == Procedure.FIRST_UPLINK:
            context = _Context()
        if message.procedure == Procedure.CONTEXT_RELEASE:
            self._forget(context)
            return
        if old:  # a re-establishment, under a new RNTI
            context.bearers = dict(old.bearers)
        for key in ids.items():
            if (other := self._by_id.get(key)) and other is not context:
                self._forget(other)
            self._by_id[key] = context
        context.ids |= ids
        both = context.bearers | message.bearers
        context.bearers = {bearer: snssai for bearer, snssai in both.items() if snssai}

    def _forget(self, context: _Context) -> None:
        for key in context.ids.items():
            self._by_id.pop(key, None)
