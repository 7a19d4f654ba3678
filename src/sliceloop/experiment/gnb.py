"""The twin as a base station, paced by the clock."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Protocol, Self

from pydantic import BeforeValidator, Field, model_validator

from sliceloop.core.config import Config
from sliceloop.core.radio import Command, Observation, Watcher
from sliceloop.core.slices import CTRL
from sliceloop.experiment.scenario.build import build_plant, build_ues, first_slice
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.simulate import Simulation
from sliceloop.loop.folder import Run
from sliceloop.loop.recorder import Recorder
from sliceloop.loop.tally import Tally
from sliceloop.loop.verdicts import judged
from sliceloop.system.address import parse_address
from sliceloop.system.signals import Stop, stopping_on_signals
from sliceloop.traffic.replay.feed import Feed
from sliceloop.traffic.replay.flow import Patience
from sliceloop.traffic.replay.wire import resolve, show
from sliceloop.traffic.source import SILENCE, Part, Playlist, Source
from sliceloop.twin.cell import MAX_SECONDS, Twin
from sliceloop.twin.ue import Ue

log = logging.getLogger(__name__)

_POLL_S = 0.02
_TRANSIT_S = 0.01  # for a period's last packets to arrive


class Station(Protocol):
    """A base station's side of one protocol. Its methods are called from one thread."""

    def __enter__(self) -> object: ...

    def __exit__(self, *_: object) -> None: ...

    @property
    def connected(self) -> bool:
        """Whether anyone is listening. The twin's clock starts when someone first is."""

    def obey(self) -> None:
        """Pass the controls that have arrived to the twin."""

    def publish(self, observation: Observation, /) -> None: ...


def _as_scenario(given: Any) -> Any:
    return given.scenario() if isinstance(given, Simulation) else given


class Gnb(Config):
    """A run of ``sliceloop gnb``.

    Attributes:
        simulation: The cell and its traffic, of which a scenario gives its first. UEs start in the
            slice of idle UEs, or with the classifier ``none`` in their own.
        speed: Simulated seconds per second.
        stagger_s: Each UE stays idle this much longer than the one before.
        feed: ``HOST:PORT`` on which to take the UEs and their packets from ``sliceloop replay``,
            in place of the simulation's.
        replays: How many to serve, one after another; 0 for any number.
    """

    simulation: Annotated[Scenario, BeforeValidator(_as_scenario)]
    speed: float = Field(default=1.0, gt=0)
    stagger_s: float = Field(default=0.0, ge=0)
    feed: str | None = None
    replays: int = Field(default=1, ge=0)

    @model_validator(mode="after")
    def _check_feed(self) -> Self:
        if self.feed and (self.speed != 1 or self.stagger_s):
            raise ValueError("a replay sets its own pace; leave out --speed and --stagger-s")
        return self

    def build(self) -> tuple[Twin, list[Path]]:
        """The twin, and the files that it reads. Controllers are the xApp's, and so left out."""
        chosen = {"classifier": "none" if self.simulation.classifier == "none" else "default"}
        scenario = self.simulation.changed(
            controllers=chosen, compare={}, user_plane={"plant": "none"}
        )
        ues, idle = build_ues(scenario), Part(0.0, replace(SILENCE, name="idle", label=CTRL))
        for index in range(1, len(ues)) if self.stagger_s else ():
            late = Part(index * self.stagger_s, ues[index].traffic)
            ues[index] = replace(ues[index], traffic=Playlist([idle, late]))
        return build_plant(scenario, ues).twin, scenario.inputs()


def run_gnb(
    gnb: Gnb,
    make_station: Callable[[Twin], Station],
    out: Path | str | None = None,
    force: bool = False,
    stop: Stop | None = None,
) -> dict[str, Any]:
    """Serve until the traffic ends, ``stop`` or a signal; return what the UEs experienced."""
    twin, files = gnb.build()
    stop, tally, folder = stop or Stop(), Tally(twin.cell), None
    watchers: list[Watcher] = [tally]
    _warm_up(twin)
    deliveries = twin.service()
    with stopping_on_signals(stop), ExitStack() as held:
        for serving in _replays(gnb, twin, stop) if gnb.feed else [_Serving(twin)]:
            twin, station = serving.twin, make_station(serving.twin)
            with station:
                if out and folder is None:
                    config = gnb.model_dump(mode="json")
                    folder = held.enter_context(Run.create(out, "gnb", config, files, force))
                    watchers.append(held.enter_context(Recorder(folder.file("."))))
                if serving.ticks is None:
                    serve(twin, station, gnb.speed, stop, watchers)
                else:
                    _step(twin, station, serving.ticks, stop, watchers)
            deliveries = {name: deliveries[name] + more for name, more in twin.service().items()}
        seconds = tally.periods * twin.cell.period_s
        summary = {"seconds": seconds, **tally.summary(deliveries), "split": twin.split}
        summary = judged(summary, gnb.simulation.tolerance)
        summary |= {"tolerance": gnb.simulation.tolerance} if "met" in summary else {}
        if folder:
            folder.write_summary(summary)
    return summary


def serve(
    twin: Twin, station: Station, speed: float, stop: Stop, watchers: Sequence[Watcher] = ()
) -> None:
    """Pace the twin. A period is simulated as it ends, under the controls received until then."""
    while not (station.connected or stop.asked):
        time.sleep(_POLL_S)
    _step(twin, station, _paced(twin.cell.period_s / speed), stop, watchers)


def _step(
    twin: Twin, station: Station, ticks: Iterable[float], stop: Stop, watchers: Sequence[Watcher]
) -> None:
    for due in ticks:
        while (left := due - time.monotonic()) > 0 and not stop.asked:
            time.sleep(min(left, _POLL_S))
        station.obey()
        if stop.asked or (observation := twin.observe()) is None:
            return
        station.publish(observation)
        for watcher in watchers:
            watcher(observation, Command())


def _paced(step_s: float) -> Iterator[float]:
    due = time.monotonic()
    while True:
        # After a stall, go on from now: a burst of reports would leave no time for controls.
        due = max(due + step_s, time.monotonic() + step_s / 2)
        yield due


class _Serving(NamedTuple):
    """A twin to serve, with the ends of its periods if they are not ours to choose."""

    twin: Twin
    ticks: Iterable[float] | None = None


def _replays(gnb: Gnb, twin: Twin, stop: Stop) -> Iterator[_Serving]:
    """A twin for each replay, which starts from the split that the last one ended with."""
    address = resolve("{}:{}".format(*parse_address(gnb.feed or "")))
    start = first_slice(gnb.simulation)
    for _ in range(gnb.replays) if gnb.replays else count():
        with Feed(address, Patience(wait_s=MAX_SECONDS)) as feed:
            log.info("waiting for sliceloop replay on %s", show(feed.address))
            if not (sources := _accept(feed, stop)):
                return
            epoch_ms = round(time.time() * 1000)
            split = None if twin.cell.sharing else twin.split
            config = twin.config.changed(lookahead_s=0, split=split, epoch_ms=epoch_ms)
            twin = Twin([Ue(source, start) for source in sources], config)
            yield _Serving(twin, _following(feed, twin.cell.period_s))


def _accept(feed: Feed, stop: Stop) -> list[Source]:
    """The next replay's UEs, or none if asked to stop first."""
    sources: list[Source] = []

    def accept() -> None:
        with suppress(OSError, ValueError):  # the socket was closed under it
            sources.extend(feed.accept())

    waiter = threading.Thread(target=accept, daemon=True)
    waiter.start()
    while waiter.is_alive() and not stop.asked:
        waiter.join(_POLL_S)
    return sources


def _following(feed: Feed, period_s: float) -> Iterator[float]:
    for period in count(1):
        if feed.done.is_set():
            return
        yield feed.start + period * period_s + _TRANSIT_S


def _warm_up(twin: Twin) -> None:
    """Compile on a copy, so that the first reports come on time."""
    copy = Twin([replace(twin.ues[0], traffic=SILENCE)], twin.config)
    if observation := copy.observe():
        Tally(twin.cell)(observation)
