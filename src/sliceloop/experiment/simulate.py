"""One run of the radio loop on the twin."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import model_validator

from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Watcher
from sliceloop.core.slices import CLASSES, MMTC, UserTuple, parse_class
from sliceloop.files.output import files_among
from sliceloop.loop.controller import SliceController
from sliceloop.loop.folder import Run
from sliceloop.loop.recorder import Recorder
from sliceloop.loop.runner import run_loop
from sliceloop.loop.tally import Tally
from sliceloop.traffic.library import TRIAL_SECONDS, draw_users, open_library
from sliceloop.traffic.models import APPLICATIONS, Application
from sliceloop.traffic.read import read_trace
from sliceloop.traffic.source import Source
from sliceloop.twin.cell import MAX_UES, Twin, TwinConfig
from sliceloop.twin.downlink import LOG_COLUMNS
from sliceloop.twin.ue import Ue

PACKETS = "packets.parquet"


class Simulation(Config):
    """A run of ``sliceloop simulate``.

    Attributes:
        ues: ``CLASS=FILE`` for each UE. A built-in application's name may stand for the file.
        users: UEs per slice whose traffic is drawn from ``traces``, or from the built-in models.
        policy: ``none`` is a single slice with every PRB under water-filling.
        classifier: ``none`` places UEs by true class. Under any other they start in mMTC.
    """

    ues: tuple[str, ...] = ()
    users: UserTuple | None = None
    traces: Path | None = None
    policy: str = "default"
    classifier: str = "default"
    twin: TwinConfig = TwinConfig(seconds=TRIAL_SECONDS)

    @model_validator(mode="after")
    def _check_traffic(self) -> Self:
        count = len(self.ues) + sum(self.users or ())
        if not count:
            raise ValueError("no UE to simulate; give --ue CLASS=FILE or --users M,U,E")
        if count > MAX_UES:
            raise ValueError(f"a cell takes at most {MAX_UES} UEs, not {count}")
        if self.traces and not self.users:
            raise ValueError("--traces is where --users draws from; give --users M,U,E too")
        return self

    def build(self) -> tuple[Twin, list[Path]]:
        """The twin, and the files that the run may read."""
        config, traffic = self.twin, []
        names = [config.channel, *(interferer.samples for interferer in config.interferers)]
        for index, entry in enumerate(self.ues):
            label, _, name = entry.partition("=")
            if not name:
                raise UserError(f"--ue {entry}: give the class too, as in embb={entry}")
            traffic.append(open_traffic(name, parse_class(label), config.seed * MAX_UES + index))
            names.append(name)
        if self.users:
            library = open_library(self.traces)
            traffic += draw_users(library, self.users, config.seconds, config.seed)
            names += library.files
        if self.policy == "none":
            cell = config.cell.changed(sliced=False)
            config = config.changed(cell=cell, split=None)
        start = None if self.classifier == "none" else MMTC
        return Twin([Ue(source, start) for source in traffic], config), files_among(
            [*names, self.policy, self.classifier]
        )


def open_traffic(name: str, label: int | None, seed: int) -> Source:
    """A trace file or capture, or a built-in application, as ``label`` if that is given."""
    if name in APPLICATIONS and not Path(name).is_file():
        return Application(name, seed, label)
    trace = read_trace(name)
    return trace if label is None else replace(trace, label=label)


def simulate(
    simulation: Simulation,
    out: Path | None = None,
    force: bool = False,
    watchers: Sequence[Watcher] = (),
) -> dict[str, Any]:
    """Run the loop and return its summary. With ``out``, record it in that run folder."""
    twin, files = simulation.build()
    controller = SliceController.named(
        simulation.policy,
        simulation.classifier,
        twin.capabilities,
        twin.cell.period_ms,
        twin.config.seed,
    )
    tally = Tally(twin.cell)
    if out is None:
        run_loop(twin, controller, tally, *watchers)
        return _summary(simulation, twin, tally)
    folder = Run.create(out, "simulate", simulation.model_dump(mode="json"), files, force)
    try:
        with Recorder(out) as recorder:
            run_loop(twin, controller, tally, recorder, *watchers)
    finally:
        summary = _summary(simulation, twin, tally)
        folder.write_summary(summary)
    if twin.config.record_packets:
        packets = pl.from_numpy(twin.take_packets(), list(LOG_COLUMNS), orient="row")
        imsi = pl.Series("ue", twin.imsis).gather(packets["ue"])
        delay = pl.col("delay_ms").replace(-1, None)
        packets.with_columns(imsi, delay).write_parquet(out / PACKETS)
    return summary


def _summary(simulation: Simulation, twin: Twin, tally: Tally) -> dict[str, Any]:
    ues = {
        imsi: {"class": CLASSES[ue.traffic.label or 0], "traffic": ue.traffic.name}
        for imsi, ue in zip(twin.imsis, twin.ues, strict=True)
    }
    return {
        "policy": simulation.policy,
        "classifier": simulation.classifier,
        "seconds": twin.now_ms / 1000,
        "complete": twin.now_ms / 1000 >= twin.config.seconds,
        **tally.summary(twin.service()),
        "ues": ues,
    }
