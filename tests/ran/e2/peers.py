"""Transports and scripted peers for the E2 tests."""

import json
import queue
import time
from dataclasses import replace

from ran.cells import CELL

from sliceloop.core.errors import UserError
from sliceloop.ran.e2 import e2ap, sctp
from sliceloop.traffic.models import Application
from sliceloop.twin.cell import Twin, TwinConfig
from sliceloop.twin.ue import Ue

PATIENCE = 120


def has_sctp():
    try:
        sctp.require_sctp()
    except UserError:
        return False
    return True


def recording(data, name):
    """Each line of a recording, with its message as ``bytes``."""
    lines = map(json.loads, (data / "protocol" / f"{name}.jsonl").read_text().splitlines())
    return [line | {"bytes": bytes.fromhex(line["hex"])} for line in lines]


def recorded(data, name, message, index=0):
    return [line["bytes"] for line in recording(data, name) if line["name"] == message][index]


def make_twin(period_ms, first_leaves_s=1e6):
    """A twin with a UE of each class, already compiled so that no wait has to cover that."""
    ues = [Ue(Application(name, 1)) for name in ("background", "call", "download")]
    ues[0] = replace(ues[0], leave_s=first_leaves_s)
    config = TwinConfig(cell=CELL.changed(period_ms=period_ms))
    Twin(ues, config).observe()
    return Twin(ues, config)


def wait_for(condition):
    limit = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.005)


class MemoryLink:
    local, peer = ("127.0.0.1", 36421), ("127.0.0.2", 50000)

    def __init__(self, inbox, outbox):
        self.inbox, self.outbox = inbox, outbox

    def receive(self, timeout):
        try:
            message = self.inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        if message is None:
            raise ConnectionError("closed by the peer")
        return message[: sctp.MAX_BYTES + 1]

    def send(self, message):
        self.outbox.put(message)

    def close(self):
        self.outbox.put(None)


class MemoryNetwork:
    """Stands in for SCTP. It is its own listener."""

    def __init__(self):
        self.listener, self.calls = self, queue.SimpleQueue()

    def dial(self):
        up, down = queue.SimpleQueue(), queue.SimpleQueue()
        self.calls.put(MemoryLink(up, down))
        return MemoryLink(down, up)

    def accept(self, timeout):
        try:
            return self.calls.get(timeout=timeout)
        except queue.Empty:
            return None

    def close(self):
        pass


class SctpNetwork:
    def __init__(self):
        self.listener = sctp.SctpListener("127.0.0.1:0")

    def dial(self):
        return sctp.dial("127.0.0.1", self.listener.port)


class Script:
    """A node that the test drives message by message."""

    def __init__(self, link):
        self.link = link

    def send(self, message):
        self.link.send(message if isinstance(message, bytes) else e2ap.encode(message))

    def expect(self, name):
        message = e2ap.decode(self.link.receive(PATIENCE))
        assert message.name == name
        return message
