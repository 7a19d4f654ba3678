"""Both papers' tables and figures, set beside the values that they print."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go

from sliceloop.experiment.cpu.paper import PRINTED, PRINTED_BAND, PRINTED_PEAK, PaperRun
from sliceloop.experiment.prb.compare import tuple_name
from sliceloop.loop.folder import Run
from sliceloop.loop.layout import REPORT
from sliceloop.papers.prb import FIGURE_8, TABLE_IV, TABLE_V
from sliceloop.papers.reproduce import Experiment, rebuild
from sliceloop.papers.reproduce import Reproduction as Reproduction
from sliceloop.report.classifier_study import study_blocks
from sliceloop.report.fidelity import fidelity_answer
from sliceloop.report.page import PALETTE, Block, Chart, Heading, Table, write_page
from sliceloop.report.prb_rounds import rounds_answer, rounds_blocks
from sliceloop.report.prb_tables import mean_and_cv
from sliceloop.report.tables import figure_table, number

_DEPARTURES = {
    "twin": "Traces are replayed through the twin, not on Colosseum. The first tables show how "
    "far that can be trusted.",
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

_AVERAGE_STEPS = 50
_SHADE = {"fillcolor": PALETTE[2], "opacity": 0.12, "line_width": 0}
_DOTS = {"mode": "markers", "marker": {"size": 4, "opacity": 0.5}}


def reproduce(plan: Reproduction, out: Path | str, force: bool = False) -> dict[str, Any]:
    """Write ``report.html`` and the summary, each again after every part."""
    summary: dict[str, Any] = {}
    answers: list[Block] = []
    blocks: list[Block] = [
        "TRACTOR+ is arXiv 2312.07896, by Groen et al., whose data this uses. Printed values are "
        f"the papers' own; all others were computed here, with the {plan.budget} budget.",
        Heading("Departures from the papers"),
        *(_DEPARTURES[part] for part in plan.parts),
    ]
    with Run.create(out, "reproduce", plan.model_dump(mode="json"), plan.inputs(), force) as run:
        for part in dict.fromkeys(plan.parts):
            summary[part], said, drawn = _shown(part, rebuild(part, plan, run), plan)
            answers.append(said)
            blocks += drawn
            run.write_summary(summary | {"complete": summary.keys() == set(plan.parts)})
            write_page(run.file(REPORT), "TRACTOR+ and RL-Loop, reproduced", [*answers, *blocks])
    return summary


def _shown(
    part: Experiment, found: Any, plan: Reproduction
) -> tuple[dict[str, Any], Block, Sequence[Block]]:
    """A part's summary, its answer and its share of the page."""
    match part:
        case "twin":
            tables = figure_table("Log", found["pairs"]), figure_table("KPI", found["kpis"])
            heading = Heading("The twin against the testbed's logs")
            return found, fidelity_answer(found), [heading, *(Table(*table) for table in tables)]
        case "classifier":
            best, *blocks = study_blocks(found)
            return found, best, blocks
        case "prb":
            title, *rest = paper_blocks(found)
            _, expert, last = FIGURE_8
            said = (
                f"{rounds_answer(found['rounds'])} The paper has {last:.3f} against {expert:.3f}."
            )
            return found, said, [title, *([] if plan.chunks.is_dir() else [_OWN_CHUNKS]), *rest]
        case "cpu":
            results = {name: asdict(result) for name, (result, _) in found.results.items()}
            ours, static = results["RL-Loop"], results["static"]
            said = (
                f"RL-Loop's mean CPU limit is {ours['mean_millicores']:.0f} millicores, where the "
                f"paper has {PRINTED['RL-Loop'][0]:.0f}. Under the 95% rule its β is "
                f"{ours['beta']:.2f}, and a static {static['mean_millicores']:.0f} has "
                f"{static['beta']:.2f}."
            )
            return {"controllers": results}, said, rl_loop_blocks(found)


def paper_blocks(results: Mapping[str, Any]) -> list[Block]:
    """Figure 8 and Tables IV and V of TRACTOR+, from what ``reproduce_prb`` returns."""
    return [
        Heading("TRACTOR+ Figure 8: train, test, improve"),
        _figure_8(results["rounds"]["rounds"]),
        *rounds_blocks(results["rounds"]),
        Heading("TRACTOR+ Table IV: each tuple's score over all policies"),
        "The twin's policies are the random one, the expert and the last round's. The paper "
        "pools every policy that it tried.",
        _table_iv(results["comparison"]["tuples"]),
        Heading("TRACTOR+ Table V: the expert and epoch 4"),
        "Each cell holds the mean and, in brackets, the CV. The last four tuples are uncommon; on "
        "one that its rounds never met, our policy holds the expert's split.",
        _table_v(results["comparison"]),
    ]


def _figure_8(rounds: list[Mapping[str, Any]]) -> Table:
    first, last = rounds[0], rounds[-1]
    ours = {
        "Random": first["policies"]["random"],
        "Expert": last["policies"]["expert"],
        "Epoch 4": last["policies"][last["selected"]],
    }
    rows = [
        [name, number(printed), f"{number(figures['score'])} ± {number(figures['ci95'])}"]
        for (name, figures), printed in zip(ours.items(), FIGURE_8, strict=True)
    ]
    return Table(["Policy", "Paper", "Twin"], rows)


def _table_iv(tuples: Mapping[str, Any]) -> Table:
    rows = []
    for users, (mean, cv, trials) in TABLE_IV.items():
        figures = tuples[tuple_name(users)]
        ours = mean_and_cv(figures)
        pairs = (f"{mean:.4f}", ours[0], f"{cv:.4f}", ours[1], trials, figures["trials"])
        rows.append([tuple_name(users), *pairs])
    titles = [
        f"{what}, {whose}" for what in ("Mean", "CV", "Trials") for whose in ("paper", "twin")
    ]
    return Table(["Users", *titles], rows)


def _table_v(comparison: Mapping[str, Any]) -> Table:
    _, *names = comparison["policies"]
    rows = []
    for users, printed in TABLE_V.items():
        figures, cells = comparison["tuples"][tuple_name(users)]["policies"], []
        for name, (mean, cv) in zip(names, printed, strict=True):
            cells += [f"{mean:.4f} ({cv:.4f})", "{} ({})".format(*mean_and_cv(figures[name]))]
        rows.append([tuple_name(users), *cells])
    titles = [f"{what}, {whose}" for what in ("Expert", "Epoch 4") for whose in ("paper", "twin")]
    return Table(["Users", *titles], rows)


def rl_loop_blocks(run: PaperRun) -> list[Block]:
    """RL-Loop's Figures 3 and 4 and Table I, from what ``run_paper`` returns."""
    policy = "goes on learning" if run.learned else "is frozen, as learning needs the train extra"
    return [
        Heading("RL-Loop"),
        f"Simulated: 900 s at five arrivals a second. The pre-trained policy {policy}. The paper "
        "gives no CPU cost, so it is set to put the load estimate at the paper's mean allocation, "
        "0.33. Where the reward peaks is therefore an input, and not a finding.",
        _reward_against_allocation(run),
        _reward_over_time(run),
        "Table I. RL-Loop runs as printed, with no headroom. The rows from MicroOpt to default "
        "are tuned to β = 0.10 under the 95% rule, on other seeds.",
        _table_i(run),
        "The printed MicroOpt figure comes from another paper's simulation, so the printed 55% "
        "saving compares different systems. The 1 Mbps rule is also lenient: compare its β with "
        "the stalls at a fixed 500 millicores.",
    ]


def _reward_against_allocation(run: PaperRun) -> Chart:
    figure = go.Figure(go.Scatter(x=run.allocations, y=run.rewards, **_DOTS))
    figure.add_vrect(*PRINTED_PEAK, **_SHADE)
    figure.update_layout(xaxis_title="allocation, millicores", yaxis_title="reward")
    best = np.array(run.allocations)[np.argsort(run.rewards)[-len(run.rewards) // 10 :]]
    return Chart(
        f"Figure 3. Reward against allocation. The best tenth of steps lie at {best.min():.0f} to "
        f"{best.max():.0f} millicores; the printed peak is shaded.",
        figure,
    )


def _reward_over_time(run: PaperRun) -> Chart:
    average = np.convolve(run.rewards, np.ones(_AVERAGE_STEPS) / _AVERAGE_STEPS, "valid")
    figure = go.Figure(go.Scatter(y=run.rewards, name="reward", **_DOTS))
    figure.add_scatter(y=average, x0=_AVERAGE_STEPS - 1, name=f"mean of {_AVERAGE_STEPS} steps")
    figure.add_hrect(*PRINTED_BAND, **_SHADE)
    figure.update_layout(xaxis_title="step", yaxis_title="reward")
    return Chart(
        f"Figure 4. Reward over the run. Its moving average stays from {average.min():.2f} to "
        f"{average.max():.2f}; the printed band is shaded.",
        figure,
    )


def _table_i(run: PaperRun) -> Table:
    header = [
        "approach",
        "printed millicores",
        "printed β",
        "our millicores",
        "β, 1 Mbps",
        "β, 95%",
        "stalls",
    ]
    rows = [
        [
            name,
            *(f"{value:.2f}" for value in PRINTED.get(name, ())),
            *(() if name in PRINTED else ("–", "–")),
            f"{result.mean_millicores:.0f}",
            f"{lenient:.3f}",
            f"{result.beta:.3f}",
            f"{result.stall_share:.1%}",
        ]
        for name, (result, lenient) in run.results.items()
    ]
    return Table(header, rows)
