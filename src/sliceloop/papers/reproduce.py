"""The experiments behind both papers' tables and figures."""

import logging
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field

from sliceloop.classify.recipes import Budget
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CTRL
from sliceloop.experiment.executor import Executor
from sliceloop.files.labels import data_files, labelled_files
from sliceloop.loop.folder import Run
from sliceloop.traffic.datasets import DATASETS, cache_folder
from sliceloop.traffic.library import TRIAL_SECONDS

_log = logging.getLogger(__name__)

Experiment = Literal["twin", "classifier", "prb", "cpu"]

_CHUNK_S = 160  # the authors' chunks are this long, of which they log 120 s


class Reproduction(Config):
    """What to rebuild.

    Attributes:
        data: A folder that holds ``tractor/``; by default, where ``data fetch`` puts it.
        budget: ``quick`` shows each method in minutes; ``full`` does enough to compare them.
    """

    data: Path = Field(default_factory=lambda: cache_folder(DATASETS["tractor"]).parent)
    parts: tuple[Experiment, ...] = get_args(Experiment)
    budget: Budget = "quick"
    seed: int = Field(default=0, ge=0)

    @property
    def chunks(self) -> Path:
        """Where the authors' own trace chunks would be."""
        return self.data / "tractor_plus/chunks"

    def inputs(self) -> list[Path]:
        if set(self.parts) == {"cpu"}:
            return []
        if not (self.data / "tractor/raw").is_dir():
            raise UserError(
                f"{self.data}: holds no tractor/raw; run `sliceloop data fetch tractor`, or give "
                "the folder above your own copy with --data"
            )
        folders = (self.data / "tractor", self.chunks)
        return [file for folder in folders if folder.is_dir() for file in data_files(folder)]


def rebuild(part: Experiment, plan: Reproduction, run: Run) -> Any:
    """Run one part's experiment, and return its results."""
    from sliceloop.experiment.cpu.paper import run_paper
    from sliceloop.experiment.fidelity import agreement, check_twin
    from sliceloop.papers.classifier.study import run_study
    from sliceloop.papers.prb import reproduce_prb

    _log.info("rebuilding: %s", part)
    traces = plan.data / "tractor/raw"
    match part:
        case "twin":
            return agreement(check_twin(traces, plan.data / "tractor/logs/SingleUE/Trial7/Raw"))
        case "classifier":
            return run_study(plan.data, plan.budget)
        case "prb":
            chunks = (
                plan.chunks if plan.chunks.is_dir() else _cut_chunks(traces, run.path / "chunks")
            )
            with Executor() as pool:
                quick = plan.budget == "quick"
                return reproduce_prb(chunks, run.path / "rounds", quick, pool, seed=plan.seed)
        case "cpu":
            return run_paper(plan.seed)


def _cut_chunks(traces: Path, folder: Path) -> Path:
    from sliceloop.traffic.read import read_trace
    from sliceloop.traffic.write import chunk_files, write_traces

    for entry in labelled_files(traces):
        if entry.label != CTRL:
            trace = read_trace(entry.path)
            chunks = chunk_files(trace, folder, _CHUNK_S)
            if len(chunks) > 1 and trace.duration % _CHUNK_S < TRIAL_SECONDS:
                chunks.popitem()  # too short for a trial
            write_traces(chunks)
    return folder
