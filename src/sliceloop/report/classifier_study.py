"""TRACTOR+'s figures 5 to 7 and its section 3.4, redrawn beside the default classifier."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from sliceloop.classify.windows import ARCHITECTURES
from sliceloop.core.slices import SLICES
from sliceloop.experiment.classifier.scores import mean
from sliceloop.papers.classifier.costs import USUAL_UES, WINDOW
from sliceloop.report.classifier import (
    MODEL_COLOURS,
    MODEL_NAMES,
    best_model,
    confusion_chart,
    recording_table,
    score_table,
    window_chart,
)
from sliceloop.report.page import CLASS_COLOURS, PALETTE, Block, Chart, Heading, Table
from sliceloop.report.tables import number

Study = Mapping[str, Any]
_Line = tuple[str, str, str, str, str | None]  # name, colour, dash, architecture, class

_SPLITS = {"paper": "The paper's split", "recordings": "Days held out"}
_STATED_CNN = (64, 0.95)


def study_blocks(study: Study) -> Iterator[Block]:
    held_out = {
        f"the {MODEL_NAMES[one['kind']]} with T = {one['window']}": one
        for one in study["networks"]
        if one["split"] == "recordings"
    }
    best = best_model({"default": study["default"], **held_out})
    yield f"With days held out and the {study['budget']} training budget, {best}"
    yield Heading("Classifier: the paper's figures 5 to 7")
    days = "; ".join(" + ".join(fold) for fold in study["days"])
    yield (
        "The paper's split shuffles overlapping windows. The other holds out whole capture days "
        f"({days}). The figures show the paper's measure: recall over every window, with ctrl as a "
        f"class wherever it can be tested. Training budget: {study['budget']}."
    )
    if study["budget"] == "quick":
        yield "The quick budget shows the method only. Its models are far from converged."
    yield from _figures(study)
    yield Table(["The paper's text", "Stated", *_SPLITS.values()], _claims(study))
    yield (
        "The authors train for up to 350 epochs of 111,600 windows, far more than the CPU budgets "
        "here. These logs also keep their idle stretches, which no window can assign to a class."
    )
    yield from _default(study)
    yield Heading("Classifier: memory and inference time")
    for key, title in (
        ("microseconds", "CPU time per period, µs"),
        ("memory_bytes", "Memory, bytes"),
    ):
        yield _cost_chart(study["costs"], key, title)


def _results(study: Study, split: str, kind: str) -> list[Mapping[str, Any]]:
    return [one for one in study["networks"] if (one["split"], one["kind"]) == (split, kind)]


def _recalls(study: Study, split: str, kind: str, key: str, label: str | None = None) -> Any:
    """Against T: one class's recall, or the mean of all."""
    recalls = [result[key] for result in _results(study, split, kind)]
    return np.array([mean(one) if label is None else one.get(label, np.nan) for one in recalls])


def _figures(study: Study) -> Iterator[Block]:
    cnn, transformer = MODEL_COLOURS["cnn"], MODEL_COLOURS["transformer"]
    by_class = [(name, colour, "dot", "cnn", name) for name, colour in CLASS_COLOURS.items()]
    fifth = _panels(study, {"all_windows": [("Mean", PALETTE[7], "solid", "cnn", None), *by_class]})
    star = {"symbol": "star", "size": 13, "color": PALETTE[3]}
    fifth.add_scatter(
        x=[str(_STATED_CNN[0])], y=[_STATED_CNN[1]], name="Stated", mode="markers", marker=star
    )
    yield Chart("Figure 5: the CNN against the window length T", fifth)
    sixth = {
        key: [
            (f"CNN{label}", cnn, dash, "cnn", None),
            (f"Transformer{label}", transformer, dash, "transformer", None),
        ]
        for key, label, dash in (("all_windows", "", "dot"), ("itr", " with ITR", "solid"))
    }
    yield Chart("Figure 6: with and without Idle Traffic Removal (ITR)", _panels(study, sixth))
    seventh = [
        (f"{label}, {MODEL_NAMES[kind]}", CLASS_COLOURS[label], dash, kind, label)
        for kind, dash in zip(ARCHITECTURES, ("solid", "dash"), strict=True)
        for label in SLICES
    ]
    caption = "Figure 7: each class after ITR. Days held out stands for the paper's online test"
    yield Chart(caption, _panels(study, {"itr": seventh}))


def _panels(study: Study, lines: Mapping[str, Sequence[_Line]]) -> go.Figure:
    figure = _side_by_side(list(_SPLITS.values()))
    for column, split in enumerate(_SPLITS, 1):
        for key, series in lines.items():
            for name, colour, dash, kind, label in series:
                figure.add_scatter(
                    x=[str(result["window"]) for result in _results(study, split, kind)],
                    y=_recalls(study, split, kind, key, label),
                    name=name,
                    legendgroup=name,
                    showlegend=column == 1,
                    line={"color": colour, "dash": dash},
                    row=1,
                    col=column,
                )
    figure.update_xaxes(title="T, rows", type="category")
    figure.update_yaxes(title="Recall", col=1)
    return figure


def _side_by_side(titles: Sequence[str]) -> go.Figure:
    figure = make_subplots(1, 2, shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.04)
    return figure.update_layout(legend={"yanchor": "top", "y": -0.25}, height=400)


def _claims(study: Study) -> list[list[str]]:
    rows = [
        ["CNN accuracy at T = 64", "about 0.95"],
        ["Transformer with ITR less the CNN, mean over T", "about +0.08"],
        ["Transformer less the CNN, both without ITR", "not stated"],
        ["Gain from ITR at T = 4 (Transformer)", "up to +0.20"],
        ["Gain from ITR at T = 64 (Transformer)", "minimal"],
    ]
    for split in _SPLITS:
        cnn, plain = (_recalls(study, split, kind, "all_windows") for kind in ARCHITECTURES)
        itr = _recalls(study, split, "transformer", "itr")
        gains = ((itr - cnn).mean(), (plain - cnn).mean(), *(itr - plain)[[0, -1]])
        for row, text in zip(rows, [number(cnn[-1]), *(f"{g:+.3f}" for g in gains)], strict=True):
            row.append(text)
    return rows


def _default(study: Study) -> Iterator[Block]:
    default = study["default"]
    held_out = [one for one in study["networks"] if one["split"] == "recordings"]
    yield Heading("Classifier: the default against the paper's networks")
    yield window_chart(
        "Slice accuracy over active rows of Trial 7, days held out",
        [{"kind": "default", **default}, *held_out],
    )
    named = {f"{MODEL_NAMES[one['kind']]}, T = {one['window']}": one for one in held_out}
    smaller = {f"default, {one['kpis']}, {one['period_ms']} ms": one for one in study["kpi_sets"]}
    results = {
        "default": default,
        "default, 14-18 PRB logs": default["sliced_logs"],
        "default, simulated logs": default["twin_logs"],
        **smaller,
        **named,
        "Paper's split, plain": study["paper_split"]["plain"],
        "Paper's split, usual": study["paper_split"]["shipped"],
    }
    yield Table(*score_table(results))
    yield (
        "Smaller KPI sets and slower periods are LTE logs cut down to them. The last two rows are "
        "the default under the paper's split, trained on the logs alone and in its usual way."
    )
    yield confusion_chart(default)
    yield Table(*recording_table(default))
    yield "On the twin (simulated), with held-out traces and every UE starting in a wrong slice:"
    keys = ("open_accuracy", "closed_accuracy", "open_in_call_accuracy", "closed_in_call_accuracy")
    yield Table(
        ["PRBs", "UEs", "Open loop", "Closed", "Open, in-call", "Closed, in-call", "Stuck"],
        [
            [name, one["ues"], *(number(one[key]) for key in keys), one["stuck"]]
            for name, one in default["closed_loop"].items()
        ],
    )
    yield "The networks' training, for one fold, and the CPU time of all folds with testing:"
    yield Table(
        ["Network", "Windows seen", "CPU seconds"],
        [[name, f"{n['windows_seen']:,}", f"{n['cpu_seconds']:.0f}"] for name, n in named.items()],
    )


def _cost_chart(costs: Sequence[Mapping[str, Any]], key: str, title: str) -> Chart:
    figure = _side_by_side(["All KPIs", f"{USUAL_UES} UEs"])
    for model, colour in MODEL_COLOURS.items():
        series = [cost for cost in costs if cost["model"] == model]
        most = max(cost["kpis"] for cost in series)
        for column, (axis, fixed, value) in enumerate(
            (("ues", "kpis", most), ("kpis", "ues", USUAL_UES)), 1
        ):
            points = [cost for cost in series if cost[fixed] == value]
            figure.add_scatter(
                x=[point[axis] for point in points],
                y=[point[key] for point in points],
                name=MODEL_NAMES[model],
                legendgroup=model,
                showlegend=column == 1,
                line_color=colour,
                row=1,
                col=column,
            )
    figure.update_xaxes(title="UEs", type="log", dtick=1, col=1)
    figure.update_xaxes(title="KPIs", col=2)
    figure.update_yaxes(type="log", dtick=1).update_yaxes(title=title, col=1)
    return Chart(f"{title}. The networks have T = {WINDOW} and take all UEs in a batch", figure)
