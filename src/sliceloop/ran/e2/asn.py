"""Encodes and decodes the types of ``service_models.asn``."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from sliceloop.system.extras import needs_extra

with needs_extra("e2"):
    import asn1tools

_PARSING = threading.Lock()  # pyparsing is not safe across threads


class MalformedError(ValueError):
    """A peer's message cannot be understood."""


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Blame the peer for whatever goes wrong while its message is taken apart.

    On bad bytes the ASN.1 libraries raise built-in exceptions of many kinds beside their own.
    """
    try:
        yield
    except MalformedError:
        raise
    except Exception as error:
        raise MalformedError(f"malformed {what} ({error!r:.120})") from error


def encode(name: str, value: Any) -> bytes:
    return bytes(codec().encode(name, value))


def decode(name: str, data: bytes) -> Any:
    with reading(name):
        return codec().decode(name, data)


@lru_cache(maxsize=32)
def codec(echo_bytes: int = 0) -> Any:
    """The compiled schema. The first call takes a fifth of a second.

    With ``echo_bytes``, each ``Echo`` is that many bytes that are already encoded.
    """
    with _PARSING:
        schema = copy.deepcopy(_schema())
    if echo_bytes:
        schema["ServiceModels"]["types"]["Echo"] = {"type": "OCTET STRING", "size": [echo_bytes]}
    return asn1tools.compile_dict(schema, "per")


@cache
def _schema() -> Any:
    return asn1tools.parse_string((files(__package__) / "service_models.asn").read_text("utf-8"))
