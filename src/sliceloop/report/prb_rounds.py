"""Train-test-improve rounds, drawn as Figure 8 of TRACTOR+."""

from collections.abc import Mapping
from typing import Any

import plotly.graph_objects as go

from sliceloop.report.page import PALETTE, Block, Chart, Table
from sliceloop.report.tables import Rows, figure_table, number

_SELECTED, _OTHER, _EXPERT = PALETTE[0], "#9ca3af", PALETTE[1]
_EXPERT_ROW = -1.9


def rounds_answer(summary: Mapping[str, Any]) -> str:
    last = summary["rounds"][-1]
    chosen, expert = (last["policies"][name] for name in (last["selected"], "expert"))
    gap, noise = chosen["difference"], chosen["difference_ci95"]
    verdict = ""
    if gap is not None and noise is not None and noise >= 0:
        side = "beyond" if abs(gap) > noise else "within"
        verdict = f" That is {'higher' if gap > 0 else 'lower'}, {side} the noise of ±{noise:.3f}."
    return (
        f"Round {last['round']} selected {last['selected']}, which scores "
        f"{number(chosen['score'])} against the expert's {number(expert['score'])}.{verdict}"
    )


def rounds_blocks(summary: Mapping[str, Any]) -> list[Block]:
    return [
        rounds_answer(summary),
        f"{summary['trials']} {'simulated ' if summary['simulated'] else ''}trials. Each round's "
        "policies meet the same traffic, which is new in every round.",
        Chart(
            f"Vertices: score on the common tuples. Edges: {summary['error']}. Blue: selected.",
            _graph(summary["rounds"]),
        ),
        Table(*rounds_table(summary)),
    ]


def rounds_table(summary: Mapping[str, Any]) -> Rows:
    results, extras = {}, []
    for step in summary["rounds"]:
        for name, figures in step["policies"].items():
            mark = " (selected)" if name == step["selected"] else ""
            results[f"{step['round']}: {name}{mark}"] = figures
            gain = f"{number(figures['difference'], '+.3f')} ± {number(figures['difference_ci95'])}"
            extras.append(
                ["" if name == "expert" else gain, number(step["errors"].get(name), ".4f")]
            )
    header, rows = figure_table("Round", results)
    rows = [[*row[:2], *extra, *row[2:]] for row, extra in zip(rows, extras, strict=True)]
    return [*header[:2], "Less expert", summary["error"], *header[2:]], rows


def _graph(rounds: list[Mapping[str, Any]]) -> go.Figure:
    figure, parent = go.Figure(), None
    for step in rounds:
        names = list(step["errors"] or [step["selected"]])
        places = {name: (step["round"], len(names) - 1 - 2 * i) for i, name in enumerate(names)}
        for name, place in places.items():
            colour = _SELECTED if name == step["selected"] else _OTHER
            if parent:
                _edge(figure, parent, place, number(step["errors"][name], ".4f"), colour)
            _vertex(figure, place, name, step["policies"].get(name), colour)
        _vertex(figure, (step["round"], _EXPERT_ROW), "expert", step["policies"]["expert"], _EXPERT)
        parent = places[step["selected"]]
    figure.update_xaxes(title="Round", dtick=1, range=[0.6, len(rounds) + 0.4], showgrid=False)
    figure.update_yaxes(visible=False, range=[_EXPERT_ROW - 0.6, 1.6])
    return figure.update_layout(showlegend=False, height=400, hovermode=False)


def _edge(
    figure: go.Figure, start: tuple[int, int], end: tuple[int, int], label: str, colour: str
) -> None:
    (x0, y0), (x1, y1) = start, end
    figure.add_scatter(x=[x0, x1], y=[y0, y1], mode="lines", line={"color": colour})
    y = (y0 + y1) / 2 + 0.45 * (y0 == y1)  # on a phone, two vertices leave no room between them
    figure.add_annotation(x=(x0 + x1) / 2, y=y, text=label, showarrow=False, bgcolor="white")


def _vertex(
    figure: go.Figure,
    place: tuple[float, float],
    name: str,
    figures: Mapping[str, float] | None,
    colour: str,
) -> None:
    figure.add_annotation(
        x=place[0],
        y=place[1],
        text=f"{name}<br><b>{number(figures['score']) if figures else 'not tested'}</b>",
        showarrow=False,
        bgcolor="white",
        bordercolor=colour,
        borderwidth=2,
        borderpad=8,
    )
