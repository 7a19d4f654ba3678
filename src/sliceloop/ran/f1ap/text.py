"""F1AP messages in OCUDU's log, where they look like JSON but repeat keys and omit names."""

import re
from collections.abc import Iterator

from sliceloop.ran.f1ap.contexts import PROCEDURES, Field, Message, message_of

_MESSAGE = re.compile(rb'\n\{\s+"\w+": \{\s+"procedureCode": (\d{1,3}),(.*?)\n\}', re.S)
_FIELD = re.compile(rb'"(id|Value|dRBID)": (\d{1,12})\b|"sST": "(\w\w)"(?:,\s+"sD": "(\w{6})")?')
_LONGEST = 1 << 20


def split(data: bytes) -> tuple[list[Message | None], bytes]:
    """The whole messages in a piece of the log, and its end, which may begin another."""
    whole, end, rest = data.rpartition(b"\n}")
    start = rest.rfind(b"\n{")
    rest = rest[start:] if 0 <= start > len(rest) - _LONGEST else rest[-1:]
    found = ((int(one[1]), one[2]) for one in _MESSAGE.finditer(whole + end))
    return [message_of(code, _fields(text)) for code, text in found if code in PROCEDURES], rest


def _fields(text: bytes) -> Iterator[Field]:
    for key, number, sst, sd in _FIELD.findall(text):
        if key:
            yield key.decode().lower(), int(number)
        else:
            yield "snssai", bytes.fromhex((sst + sd).decode())
