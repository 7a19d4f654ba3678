"""Classifier results as tables and charts."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from sliceloop.core.arrays import Ints
from sliceloop.core.slices import CLASSES, UNKNOWN_NAME
from sliceloop.report.page import PALETTE, Block, Chart, Heading, Table
from sliceloop.report.tables import Rows, number

_SPLITS = {
    "recordings": "Whole recordings held out, in {folds} folds.",
    "paper": "The paper's split: test rows share their history with training rows, so new "
    "recordings will score lower.",
    "none": "Trained models, scored as they are: fair only if they never learnt from this input.",
}

_MOST_COLUMNS = 8

MODEL_COLOURS = {"default": PALETTE[0], "cnn": PALETTE[1], "transformer": PALETTE[2]}
MODEL_NAMES = {"default": "default", "cnn": "CNN", "transformer": "Transformer"}


def split_note(evaluation: Mapping[str, Any]) -> str:
    note = _SPLITS[evaluation["split"]].format(folds=evaluation["folds"])
    if kept := evaluation["never_held_out"]:
        note += f" Never held out, as their class has no other: {', '.join(kept)}."
    if any(result["simulated"] for result in evaluation["models"].values()):
        note += " The KPIs are simulated."
    return note


def best_model(results: Mapping[str, Mapping[str, Any]]) -> str:
    """The most accurate model against the next, and the class that it misses most."""
    scored = [name for name, one in results.items() if number(one["accuracy"]) != "–"]
    if not scored:
        return "No model could be scored."
    first, *others = sorted(scored, key=lambda name: -results[name]["accuracy"])
    best = results[first]
    said = (
        f"{first} has {'the best accuracy,' if others else 'an accuracy of'} {best['accuracy']:.3f}"
    )
    said += "".join(f", against {results[name]['accuracy']:.3f} for {name}" for name in others[:1])
    recall = {name: share for name, share in best["recall"].items() if number(share) != "–"}
    weakest = min(recall, key=recall.__getitem__)
    return f"{said}. Its least recall is {recall[weakest]:.3f}, for {weakest}."


def score_table(results: Mapping[str, Mapping[str, Any]]) -> Rows:
    """Each class's recall has a column, unless there are too many to read."""
    classes = list(dict.fromkeys(name for result in results.values() for name in result["recall"]))
    classes = classes if len(classes) <= _MOST_COLUMNS else []
    slices = list(dict.fromkeys(s for one in results.values() for s in one.get("slice_recall", ())))
    header = ["Model", "Accuracy", "In-call", *classes, *(f"In slice {name}" for name in slices)]
    return [*header, "Unknown", "Moves/min", "Recognise, s", "Release, s"], [
        [
            name,
            number(result["accuracy"]),
            number(result["in_call_accuracy"]),
            *(number(result["recall"].get(label)) for label in classes),
            *(number(result["slice_recall"].get(name)) for name in slices),
            number(result.get("unknown_share")),
            number(result["moves_per_minute"], ".2f"),
            number(result.get("reaction", {}).get("recognise_median_s"), ".2f"),
            number(result.get("reaction", {}).get("release_median_s"), ".2f"),
        ]
        for name, result in results.items()
    ]


def recording_table(result: Mapping[str, Any]) -> Rows:
    return ["Recording", "Class", "Active rows", "Recall", "In-call", "Moves/min"], [
        [
            one["name"],
            one["class"],
            str(one["active_rows"]),
            number(one["recall"]),
            number(one["in_call_recall"]),
            number(one["moves_per_minute"], ".2f"),
        ]
        for one in result["recordings"]
    ]


def confusion_table(result: Mapping[str, Any]) -> Rows:
    true, said, counts = _confusion(result)
    rows = zip(true, counts, strict=True)
    return ["True, predicted", *said], [[name, *map(str, row)] for name, row in rows]


def _confusion(result: Mapping[str, Any]) -> tuple[list[str], list[str], Ints]:
    """The true classes, the predicted ones and their counts, leaving out those with none."""
    counts = np.array(result["confusion"])
    names = np.array([*result.get("classes", CLASSES), UNKNOWN_NAME])  # older studies list none
    true, said = (np.flatnonzero(counts.any(axis=axis)) for axis in (1, 0))
    return names[true].tolist(), names[said].tolist(), counts[true][:, said]


def evaluation_blocks(evaluation: Mapping[str, Any]) -> Iterator[Block]:
    """The page of ``sliceloop classifier evaluate``."""
    models = evaluation["models"]
    yield best_model(models)
    yield split_note(evaluation)
    yield Table(*score_table(models))
    if any("window" in result for result in models.values()):
        yield window_chart("Accuracy against the window length T", list(models.values()))
    for name, result in models.items():
        yield Heading(name)
        yield confusion_chart(result)
        yield Table(*recording_table(result))


def window_chart(caption: str, results: list[Mapping[str, Any]]) -> Chart:
    """Plain and in-call accuracy of each network against T. A model with no window is a level."""
    figure = go.Figure()
    windows = sorted({result["window"] for result in results if "window" in result})
    for kind in dict.fromkeys(result["kind"] for result in results):
        series = sorted((r for r in results if r["kind"] == kind), key=lambda r: r.get("window", 0))
        for key, label, dash in (
            ("in_call_accuracy", ", in-call", "solid"),
            ("accuracy", "", "dot"),
        ):
            points = [
                (t, r[key]) for r in series for t in ([r["window"]] if "window" in r else windows)
            ]
            figure.add_scatter(
                x=[str(window) for window, _ in points],
                y=[value for _, value in points],
                name=escape(MODEL_NAMES[kind] + label),
                mode="lines" if kind == "default" and len(windows) > 1 else "lines+markers",
                line={"color": MODEL_COLOURS[kind], "dash": dash},
            )
    figure.update_layout(xaxis={"title": "T, rows", "type": "category"}, yaxis_title="Accuracy")
    return Chart(caption, figure)


def confusion_chart(result: Mapping[str, Any]) -> Chart:
    true, said, counts = _confusion(result)
    heatmap = go.Heatmap(
        z=counts / counts.sum(axis=1, keepdims=True),
        x=said,
        y=true,
        customdata=counts,
        texttemplate="%{z:.1%}",
        hovertemplate="%{y} as %{x}: %{customdata} rows<extra></extra>",
        colorscale="Blues",
        zmin=0,
        zmax=1,
        showscale=False,
    )
    layout = {"xaxis": {"title": "Predicted"}, "yaxis": {"title": "True", "autorange": "reversed"}}
    caption = "Active rows by true and predicted class" + ". ctrl is right for mMTC" * (
        "mmtc" in true
    )
    return Chart(caption, go.Figure(heatmap, layout | {"height": 190 + 30 * len(true)}))
