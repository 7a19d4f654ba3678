"""``HOST:PORT``, as users type it."""

from collections.abc import Iterator
from contextlib import contextmanager

from sliceloop.core.errors import UserError

LOOPBACK = "127.0.0.1"


def parse_address(text: str) -> tuple[str, int]:
    """Read ``HOST:PORT`` or ``[IPv6]:PORT``. A port alone is on loopback."""
    host, _, port = text.strip().rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) <= 65_535) or "/" in host:
        raise UserError(f"{text!r} is no address; write HOST:PORT, as in {LOOPBACK}:4200")
    return host.strip("[]") or LOOPBACK, int(port)


@contextmanager
def binding(address: str) -> Iterator[tuple[str, int]]:
    """Yield the host and port to listen on, and explain a failure to do so."""
    try:
        yield parse_address(address)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(f"cannot listen on {address}: {cause}; choose another address") from None
