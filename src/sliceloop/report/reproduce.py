"""Both papers' tables and figures, rebuilt and set beside the values that they print."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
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
from sliceloop.report.page import Block, Heading, Table, write_page
from sliceloop.report.runs import REPORT
from sliceloop.report.tables import figure_table
from sliceloop.traffic.datasets import DATASETS, cache_folder
from sliceloop.traffic.library import TRIAL_SECONDS

_log = logging.getLogger(__name__)

Part = Literal["twin", "classifier", "prb", "cpu"]

_CHUNK_S = 160  # the authors' chunks are this long, of which they log 120 s
_DEPARTURES = {
    "twin": "Traces are replayed through the twin, not on Colosseum. This part shows how far that "
    "can be trusted.",
    "classifier": "The paper shuffles overlapping windows before it splits them, so its test rows "
    "are also training rows. Its split is shown beside one that holds out whole days. Its online "
    "test used further captures; here, held-out days stand for them.",
    "prb": "Trials are simulated. Bytes convert to megabits by 8e-6, as in the authors' scripts; "
    "the printed 8e-9 is an erratum. The reward is the mean over UEs, as in those scripts, where "
    "the text says over slices.",
    "cpu": "RL-Loop's testbed logs are not public, so its user plane is simulated. MicroOpt's own "
    "fit needs github.com/sulaimanalmani/5G-resource-allocation-dataset, which you must supply to "
    "`sliceloop cpu microopt`.",
}
_OWN_CHUNKS = (
    "The chunks were cut here from TRACTOR's whole traces. Unlike the authors', they include the "
    "idle minutes around calls, which raises every policy's score. For the authors' own, put the "
    "raw/ folder of github.com/genesys-neu/oran-resource-opt at tractor_plus/chunks in --data."
)


class Reproduction(Config):
    """What to rebuild.

    Attributes:
        data: A folder that holds ``tractor/``; by default, where ``data fetch`` puts it.
        budget: ``quick`` shows each method in minutes; ``full`` does enough to compare them.
    """

    data: Path = Field(default_factory=lambda: cache_folder(DATASETS["tractor"]).parent)
    parts: tuple[Part, ...] = get_args(Part)
    budget: Budget = "quick"
    seed: int = Field(default=0, ge=0)


@dataclass(frozen=True)
class _Rebuilt:
    summary: dict[str, Any]
    blocks: list[Block]


def reproduce(plan: Reproduction, out: Path, force: bool = False) -> dict[str, Any]:
    """Write ``report.html`` and the summary, each again after every part."""
    inputs = []
    if set(plan.parts) != {"cpu"}:
        if not (plan.data / "tractor/raw").is_dir():
            raise UserError(
                f"{plan.data}: holds no tractor/raw; run `sliceloop data fetch tractor`, or give "
                "the folder above your own copy with --data"
            )
        folders = (plan.data / "tractor", plan.data / "tractor_plus/chunks")
        inputs = [file for folder in folders if folder.is_dir() for file in data_files(folder)]
    folder = Run.create(out, "reproduce", plan.model_dump(mode="json"), inputs, force)
    summary: dict[str, Any] = {}
    blocks: list[Block] = [
        "TRACTOR+ is arXiv 2312.07896, by Groen et al., whose data this uses. Printed values are "
        f"the papers' own; all others were computed here, with the {plan.budget} budget.",
        Heading("Departures from the papers"),
        *(_DEPARTURES[part] for part in plan.parts),
    ]
    for part in dict.fromkeys(plan.parts):
        _log.info("rebuilding: %s", part)
        rebuilt = _PARTS[part](plan, out)
        summary[part] = rebuilt.summary
        blocks += rebuilt.blocks
        folder.write_summary(summary | {"complete": summary.keys() == set(plan.parts)})
        write_page(out / REPORT, "TRACTOR+ and RL-Loop, reproduced", blocks)
    return summary


def _twin(plan: Reproduction, out: Path) -> _Rebuilt:
    from sliceloop.experiment.fidelity import agreement, check_twin

    tractor = plan.data / "tractor"
    found = agreement(check_twin(tractor / "raw", tractor / "logs/SingleUE/Trial7/Raw"))
    tables = Table(*figure_table("Log", found["pairs"])), Table(*figure_table("KPI", found["kpis"]))
    return _Rebuilt(found, [Heading("The twin against the testbed's logs"), *tables])


def _classifier(plan: Reproduction, out: Path) -> _Rebuilt:
    from sliceloop.experiment.classifier.study import run_study
    from sliceloop.report.classifier_study import study_blocks

    study = run_study(plan.data, plan.budget)
    return _Rebuilt(study, list(study_blocks(study)))


def _prb(plan: Reproduction, out: Path) -> _Rebuilt:
    from sliceloop.experiment.prb.paper import reproduce_prb
    from sliceloop.report.prb_paper import paper_blocks

    chunks, notes = plan.data / "tractor_plus/chunks", []
    if not chunks.is_dir():
        chunks, notes = _cut_chunks(plan.data / "tractor/raw", out / "chunks"), [_OWN_CHUNKS]
    with Executor() as executor:
        found = reproduce_prb(
            chunks, out / "rounds", plan.budget == "quick", executor, seed=plan.seed
        )
    heading, *rest = paper_blocks(found)
    return _Rebuilt(found, [heading, *notes, *rest])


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


def _cpu(plan: Reproduction, out: Path) -> _Rebuilt:
    from sliceloop.experiment.cpu.paper import run_paper
    from sliceloop.report.rl_loop import rl_loop_blocks

    run = run_paper(plan.seed)
    found = {name: asdict(result) for name, (result, _) in run.results.items()}
    return _Rebuilt({"controllers": found}, rl_loop_blocks(run))


_PARTS: dict[str, Callable[[Reproduction, Path], _Rebuilt]] = {
    "twin": _twin,
    "classifier": _classifier,
    "prb": _prb,
    "cpu": _cpu,
}
