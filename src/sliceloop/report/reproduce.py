"""Both papers' tables and figures, set beside the values that they print."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sliceloop.loop.folder import Run
from sliceloop.loop.layout import REPORT
from sliceloop.papers.reproduce import Experiment, rebuild
from sliceloop.papers.reproduce import Reproduction as Reproduction
from sliceloop.report.page import Block, Heading, Table, write_page
from sliceloop.report.tables import figure_table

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


def reproduce(plan: Reproduction, out: Path | str, force: bool = False) -> dict[str, Any]:
    """Write ``report.html`` and the summary, each again after every part."""
    summary: dict[str, Any] = {}
    blocks: list[Block] = [
        "TRACTOR+ is arXiv 2312.07896, by Groen et al., whose data this uses. Printed values are "
        f"the papers' own; all others were computed here, with the {plan.budget} budget.",
        Heading("Departures from the papers"),
        *(_DEPARTURES[part] for part in plan.parts),
    ]
    with Run.create(out, "reproduce", plan.model_dump(mode="json"), plan.inputs(), force) as run:
        for part in dict.fromkeys(plan.parts):
            summary[part], drawn = _shown(part, rebuild(part, plan, run), plan)
            blocks += drawn
            run.write_summary(summary | {"complete": summary.keys() == set(plan.parts)})
            write_page(run.file(REPORT), "TRACTOR+ and RL-Loop, reproduced", blocks)
    return summary


def _shown(
    part: Experiment, found: Any, plan: Reproduction
) -> tuple[dict[str, Any], Sequence[Block]]:
    """A part's summary and its share of the page."""
    from sliceloop.report.classifier_study import study_blocks
    from sliceloop.report.prb_paper import paper_blocks
    from sliceloop.report.rl_loop import rl_loop_blocks

    match part:
        case "twin":
            tables = figure_table("Log", found["pairs"]), figure_table("KPI", found["kpis"])
            heading = Heading("The twin against the testbed's logs")
            return found, [heading, *(Table(*table) for table in tables)]
        case "classifier":
            return found, list(study_blocks(found))
        case "prb":
            title, *rest = paper_blocks(found)
            return found, [title, *([] if plan.chunks.is_dir() else [_OWN_CHUNKS]), *rest]
        case "cpu":
            results = {name: asdict(result) for name, (result, _) in found.results.items()}
            return {"controllers": results}, rl_loop_blocks(found)
