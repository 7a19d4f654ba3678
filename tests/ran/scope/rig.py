"""An xApp on a thread or in a process, and a scripted base station to dial it."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

from sliceloop.core.cell import Cell
from sliceloop.loop.live.base import LiveConfig
from sliceloop.loop.live.run import LiveRun, Stack
from sliceloop.ran.scope.controls import decode
from sliceloop.ran.scope.plant import ScopeConfig, ScopePlant

EPOCH = 1_670_000_000_000
IMSI = 1010123456002
SLICELOOP = (sys.executable, "-c", "from sliceloop.cli.main import main; main()")


def row(period, ue=0, ues=1, slice_id=0, prbs=9, rnti=70, mbps=0, scheduler=None):
    scheduler = slice_id if scheduler is None else scheduler
    return (
        f"{EPOCH + 250 * period},{ues},{IMSI + ue},{rnti},,1,{slice_id},{prbs},1,{scheduler},,"
        f"0,0,0,{mbps},0,0,9.5,,0,0,0,0,0,0,0,0,0,,0,0,,0,0,0,0\n"
    ).encode()


def until(condition, seconds=90):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "timed out"
        time.sleep(0.005)
    return value


def lines(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def messages(folder):
    return "\n".join(event["message"] for event in lines(folder / "events.jsonl"))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def dial(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=60)


class Xapp:
    """A live run on a thread. ``seen`` has every period that it has decided and acted on."""

    def __init__(self, out, scope=None, cells=1, **live):
        settings = scope or {"listen": "127.0.0.1:0", "dialect": "paper", "gap_ms": 0}
        self.plants = [
            ScopePlant(ScopeConfig(**settings), f"cell{n}", live.get("control", False))
            for n in range(cells)
        ]
        self.plant, self.out, self.seen, self.summary = self.plants[0], out, [], None
        config = LiveConfig(**{"stale_s": 600} | live)
        self.run = LiveRun(Stack("xapp scope", self.plants), config, out)
        self._thread = threading.Thread(target=self._run)

    def _run(self):
        self.summary = self.run.run([lambda *pair: self.seen.append(pair)])

    def __enter__(self):
        self._thread.start()
        until(lambda: len(self.run.cells) == len(self.plants) or not self._thread.is_alive())
        self.address = self.plant.route.address
        return self

    def __exit__(self, *_):
        self.run.stop()
        self._thread.join()


class Station:
    """A base station with state: it obeys controls, unless told to ignore some."""

    def __init__(self, xapp, slices, split=(3, 5, 9), ignores=lambda control: False):
        self.xapp, self.slices, self.split, self.ignores = xapp, list(slices), split, ignores
        self.period, self.rnti, self.controls, self._text = 0, 70, [], b""
        self.connect()

    def connect(self):
        self.link = dial(self.xapp.address)
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.link.setblocking(False)

    def report(self):
        prbs, count = Cell().slice_prbs(self.split), len(self.slices)
        self.period += 1
        return b"".join(
            row(self.period, ue, count, placed, prbs[placed], self.rnti + ue)
            for ue, placed in enumerate(self.slices)
        )

    def step(self, periods=1):
        for _ in range(periods):
            decided = len(self.xapp.seen)
            self.link.sendall(self.report())
            until(lambda decided=decided: len(self.xapp.seen) > decided)
            self.obey()

    def obey(self):
        try:
            self._text += self.link.recv(65536)
        except (BlockingIOError, ConnectionError):
            return self.controls
        *whole, self._text = self._text.split(b"END")
        for control in (decode(message, "paper") for message in whole):
            self.controls.append(control)
            if not self.ignores(control):
                self.split = control.split
                for imsi, target in control.moves.items():
                    self.slices[imsi - IMSI] = target
        return self.controls


@contextmanager
def process(*arguments, before=(), **options):
    child = subprocess.Popen(
        [*before, *SLICELOOP, *map(str, arguments)],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
    )
    try:
        yield child
    finally:
        child.kill()
        child.communicate()


def listening(child):
    """The address that an xApp process announces."""
    return child.stderr.readline().split("listening on ")[1].strip(' "}\n')
