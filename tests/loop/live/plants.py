"""Plants that report when a test says so, and a live run on a thread."""

import json
import threading
import time
from collections import Counter
from contextlib import contextmanager
from queue import Empty, Queue

import numpy as np

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Capabilities, Observation
from sliceloop.core.userplane import CpuObservation, CpuSpec
from sliceloop.cpu.load import load_cpu_controller
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.loop.live.base import LiveConfig, UserPlane
from sliceloop.loop.live.run import LiveRun, Stack

PERIOD_S = 1


class _Plant:
    def __init__(self, name):
        self.name, self.counts, self.time, self.is_open = name, Counter(), 0, False
        self.reports, self.commands = Queue(), Queue()

    def __enter__(self):
        self.is_open = True

    def __exit__(self, *_):
        self.is_open = False

    def stop(self):
        self.reports.put(None)

    def observe(self):
        report = self.reports.get()
        if isinstance(report, Exception):
            raise report
        return report

    def apply(self, command):
        self.commands.put(command)

    def step(self, **values):
        """Report one period, and give the command that it brings."""
        self.time += PERIOD_S
        self.reports.put(self.report(**values))
        return self.commands.get(timeout=60)

    def until(self, wanted):
        end = time.monotonic() + 90
        while self.step() != wanted:
            assert time.monotonic() < end, "timed out"
            time.sleep(0.05)


class Radio(_Plant):
    capabilities = Capabilities(frozenset(NAMES), split=True, moves=True)

    def __init__(self, **cell):
        super().__init__("gnb")
        self.cell, self.last = Cell(period_ms=1000 * PERIOD_S, **cell), None

    def wait(self, seconds):
        try:
            self.reports.queue.appendleft(self.reports.get(timeout=seconds))
        except Empty:
            return False
        return True

    def report(self, slices=(0,), queued=0, **known):
        kpis = np.zeros((len(slices), len(NAMES)))
        kpis[:, Kpi.DL_BUFFER] = queued
        ues = np.arange(1, len(slices) + 1)
        return Observation(self.time, self.cell, ues, kpis, np.array(slices), None, **known)

    def step(self, **values):
        self.last = super().step(**values)
        return self.last.split or self.last.shares


class Host(_Plant):
    spec, state = CpuSpec(low=20, high=1000), "controlling"

    def report(self):
        return CpuObservation(self.time, 1000, 300)

    def step(self):
        return super().step().millicores

    def plane(self, controller, name=""):
        return UserPlane(name, self, PERIOD_S, controller, load_cpu_controller)


@contextmanager
def running(out, radio=None, planes=(), **config):
    config = LiveConfig(**{"control": True, "classifier": "none", "stale_s": 600} | config)
    live = LiveRun(Stack("test", [radio] if radio else [], planes=planes), config, out)
    live.raised = None

    def run():
        try:
            live.run()
        except Exception as error:
            live.raised = error

    (thread := threading.Thread(target=run)).start()
    try:
        yield live
    finally:
        live.stop()
        thread.join()


def events(out, kind):
    lines = map(json.loads, (out / "events.jsonl").read_text().splitlines())
    return [line["message"] for line in lines if line["event"] == kind]
