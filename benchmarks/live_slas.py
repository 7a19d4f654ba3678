"""The xApps' SLA verdicts beside the twin's own, and what `default` gains by each route.

The twin waits for each period's commands. WebSocket frames and E2 messages are the real ones.

    python benchmarks/live_slas.py --data DIR [--side test] [--trials N] [--only NAME ...]
"""

import argparse
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from sliceloop.core.radio import Capabilities
from sliceloop.experiment.scenario.build import build_plant
from sliceloop.kpi.schema import NAMES
from sliceloop.loop.controller import SliceController
from sliceloop.loop.live.slas import SlaWatch
from sliceloop.ran.e2 import e2ap
from sliceloop.ran.e2.agent import Agent, Profile
from sliceloop.ran.e2.node import Node
from sliceloop.ran.e2.plant import E2Plant
from sliceloop.ran.ocudu.plant import OcuduPlant
from sliceloop.ran.ocudu.station import FIRST_RNTI, OcuduStation
from sliceloop.ran.ratios import Slicing

SCENARIOS = ("tenants", "tenants_tcp", "streams", "factory_doubled", "flood")


def members(twin, first):
    homes = list(enumerate((ue.home for ue in twin.ues), first))
    names = enumerate(twin.cell.names)
    return Slicing(ue_slices={name: [ue for ue, at in homes if at == i] for i, name in names})


@contextmanager
def websocket(twin):
    """Yield a plant, and the functions that publish a period to it and obey its commands."""
    with OcuduStation(twin, "127.0.0.1:0") as gnb:
        url = f"ws://127.0.0.1:{gnb.port}"
        with OcuduPlant(url, twin.cell, members(twin, FIRST_RNTI), measure_period=False) as plant:
            while not gnb.connected:
                plant.wait(0.01)
            yield plant, gnb.publish, gnb.obey


@contextmanager
def e2(twin, via):
    agent = Agent(twin, Profile())

    def deliver(message):
        plant.arrived(e2ap.decode(e2ap.encode(message)))

    def publish(truth):
        for indication in agent.indications(truth, truth.time):
            deliver(indication)

    with E2Plant("gnb", twin.cell, members(twin, 0), via) as plant:
        link = SimpleNamespace(send=lambda data: deliver(agent.answer(e2ap.decode(data))))
        plant.joined(link, Node.from_setup(e2ap.decode(e2ap.encode(agent.setup_request()))), True)
        plant.wait(0)
        plant.settle()
        yield plant, publish, agent.ratios.obey


@contextmanager
def scope(twin):
    """SCOPE's rows have every KPI, and none of RLC's counters."""
    rows = []
    plant = SimpleNamespace(observe=rows.pop, apply=twin.apply, settle=bool, counts=Counter())
    plant.capabilities = Capabilities(frozenset(NAMES), split=True, moves=False)
    yield plant, lambda truth: rows.append(replace(truth, service=None)), bool


ROUTES = {
    "websocket": websocket,
    "e2 slices": lambda twin: e2(twin, "slices"),
    "e2 ues": lambda twin: e2(twin, "ues"),
    "scope": scope,
}


def trial(scenario, route, policy):
    """The twin's service, the watch that judged it from outside, and the plant's counts."""
    if route == "scope":
        cell = {"radio": "lte", "prbs": 100, "ues": scenario.cells[0].ues}
        scenario = scenario.changed(cells=[cell])
    twin = build_plant(scenario).twin
    watch = SlaWatch(twin.cell)
    with ROUTES[route](twin) as (plant, publish, obey):
        controller = SliceController.named(policy, "none", plant.capabilities, twin.cell.period_ms)
        while truth := twin.observe():
            publish(truth)
            watch(seen := plant.observe())
            plant.apply(controller.decide(seen, seen.time))
            plant.settle()
            obey()
    return twin.service(), watch, plant.counts


def main():
    from sla_scenarios import Data, scenarios

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--side", default="test", choices=("tuning", "test"))
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=SCENARIOS)
    parser.add_argument("--routes", nargs="+", default=list(ROUTES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        found = scenarios(Data.of(options.data, options.side, work))
        print("Percent of the seconds with traffic, and then slices whose live verdict is wrong")
        print("scenario, route, policy: twin violated, live violated, unjudged; best effort Mbit/s")
        for name in options.only:
            for route in options.routes:
                for policy in ("configured", "default"):
                    sums = Counter()
                    for seed in range(options.trials):
                        add(sums, *trial(found[name][0].changed(seed=seed), route, policy))
                    shares = (100 * sums[key] / sums["all"] for key in ("twin", "live", "unjudged"))
                    print(
                        f"{name}, {route}, {policy}:",
                        *(f"{share:.1f}" for share in shares),
                        f"; {sums['mbps'] / options.trials:.1f}; of {sums['slices']} verdicts",
                        f"{sums['wrong']} wrong, {sums['open']} open;",
                        f"{sums['effects']} limits in effect, {sums['mismatches']} not",
                        flush=True,
                    )


def add(sums, service, watch, counts):
    sums.update(effects=counts["limits seen in effect"], mismatches=counts["mismatches"])
    for name, truth in service.items():
        if truth.clause_s is None:
            sums["mbps"] += truth.figures()["downlink_mbps"]
            continue
        live, unjudged = (watch.seconds[name][state] for state in ("violated", "unjudged"))
        sums.update(all=truth.traffic_s, twin=truth.violated_s, live=live, unjudged=unjudged)
        met, at_best, at_worst = (
            seconds <= truth.traffic_s / 100
            for seconds in (truth.violated_s, live, live + unjudged)
        )
        sums.update(slices=1, open=at_best != at_worst, wrong=at_best == at_worst != met)


if __name__ == "__main__":
    main()
