"""A comparison's tables, charts, page and LaTeX, from its summary."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import plotly.graph_objects as go

from sliceloop.core.errors import unknown
from sliceloop.experiment.figures import Key, column, flatten
from sliceloop.loop.folder import Run
from sliceloop.report import cpu, prb_tables
from sliceloop.report.answer import answer
from sliceloop.report.leads import WHISKERS, slice_charts
from sliceloop.report.page import (
    PALETTE,
    Block,
    Chart,
    Heading,
    Section,
    Table,
    as_blocks,
    label,
    render,
    styled,
    write_page,
)
from sliceloop.report.setting import policy_meanings
from sliceloop.report.tables import Rows, comparison_tables, figure_style, late_note, number

_CHARTED_TUPLES = 20
_CHARTED = ("violation_share", "late_share", "downlink_mbps", "uplink_mbps")

_TABLE_TITLES = {
    "policies": "Each policy",
    "slices": "Each slice",
    "differences": "Paired differences from {}",
    "slice-differences": "Each slice's paired differences from {}",
}

_LATEX_ESCAPES = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        **{bracket: f"{{{bracket}}}" for bracket in "[]*"},  # a line break would read them
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "–": "--",
    }
)


def write_exports(folder: Run, summary: Mapping[str, Any]) -> None:
    """Write ``report.html``, and each table as LaTeX."""
    write_comparison(folder.file("report.html"), summary)
    tables = tables_of(summary)
    if "tuples" in summary:
        tables |= {"table-iv": prb_tables.table_iv(summary), "table-v": prb_tables.table_v(summary)}
    for name, table in tables.items():
        folder.file(f"{name}.tex").write_text(latex_table(table), encoding="utf-8")


def write_comparison(path: Path, summary: Mapping[str, Any], chart: int | None = None) -> None:
    title = "CPU controllers compared" if "controllers" in summary else "Policies compared"
    write_page(path, title, comparison_blocks(summary), chart)


def tables_of(summary: Mapping[str, Any]) -> dict[str, Rows]:
    """The main tables, by the names of their files."""
    if "tuples" not in summary:
        return comparison_tables(summary)
    return {"policies": prb_tables.overall(summary), "differences": prb_tables.differences(summary)}


def tables_html(summary: Mapping[str, Any]) -> str:
    tables = [table for table in tables_of(summary).values() if table[1]]
    return "".join(map(render, as_blocks([*answer(summary), *tables])))


def comparison_blocks(summary: Mapping[str, Any]) -> list[Block]:
    if "controllers" in summary:
        return cpu.comparison_blocks(summary)
    tuples = f" on each of {len(summary['tuples'])} user tuples" if "tuples" in summary else ""
    length = f" of {summary['seconds']:g} s" if summary.get("seconds") else ""
    blocks: list[Block] = [
        *as_blocks(answer(summary)),
        f"Simulated: {summary['trials']} paired trials{length} for each policy{tuples}.",
        *policy_meanings(list(summary["policies"])),
    ]
    if not summary.get("complete", True):
        blocks.append("The comparison was stopped early, so it holds fewer trials than that.")
    blocks += slice_charts(summary) or ([] if tuples else [figure_chart(summary)])
    tables = tables_of(summary)
    for name, table in tables.items():
        title = _TABLE_TITLES[name].format(summary["baseline"])
        blocks += [Heading(title), Table(*table)] if table[1] else []
    blocks += late_note(tables.values())
    delays = _first(summary)["delay_ms"]
    if waited := [name for name in delays if number(delays[name]["50"]) != "–"]:
        blocks.append(Heading("Delay"))
        blocks += [Section(n, [_delay_chart(summary, n)], n == waited[0]) for n in waited]
    if tuples:
        blocks += [
            Heading("Each user tuple, over all policies"),
            *[_scores_chart(summary)] * (len(summary["tuples"]) <= _CHARTED_TUPLES),
            Table(*prb_tables.table_iv(summary)),
        ]
        blocks += [Heading("Each user tuple and policy"), Table(*prb_tables.table_v(summary))]
    return blocks


def figure_chart(summary: Mapping[str, Any], name: str | None = None) -> Chart:
    """Each policy's figure. A bar that misses the baseline's line is a difference beyond noise."""
    keys = {column(key): key for one in summary["intervals"].values() for key, _ in flatten(one)}
    if name is not None and name not in keys:
        raise unknown("figure", name, keys)
    key = keys[name] if name else _leading(summary)[0]
    title, _, scale = figure_style(key[1])
    title = f"{key[0]}: {title}" if key[0] else title
    values = {arm: dict(flatten(one)).get(key) for arm, one in summary["policies"].items()}
    gaps = {arm: dict(flatten(one)).get(key, {}) for arm, one in summary["differences"].items()}
    figure = go.Figure().add_scatter(
        x=list(map(label, values)),
        y=[value and value * scale for value in values.values()],
        error_y={"array": [(gaps.get(arm, {}).get("ci95") or 0) * scale for arm in values]},
        mode="markers",
        marker={"size": 9},
    )
    if (level := values[summary["baseline"]]) is not None:
        figure.add_hline(level * scale, line={"dash": "dot", "color": PALETTE[6], "width": 1})
    figure.update_xaxes(title="Policy", type="category")
    figure.update_yaxes(
        title=label(title), tickformat=".2~%" if key[1].endswith("_share") else None
    )
    bars = f"Bars are 95% intervals of the paired difference from {summary['baseline']} (dotted)."
    return Chart(f"{title}. {bars}", styled(figure))


def _first(summary: Mapping[str, Any]) -> Mapping[str, Any]:
    first: Mapping[str, Any] = next(iter(summary["policies"].values()))
    return first


def _leading(summary: Mapping[str, Any]) -> list[Key]:
    """Violations where there are any, and otherwise each slice's late share and rate, or CPU.

    A figure that is 0 under every policy is left out, and so is the uplink if it carries less.
    Those on which the policies agree to within 1% come last.
    """
    arms = [dict(flatten(figures)) for figures in summary["policies"].values()]
    values = {key: [arm.get(key) or 0 for arm in arms] for key in arms[0] if key[1] in _CHARTED}
    most = {key: max(0, *by_arm) for key, by_arm in values.items()}  # This passes over NaN.
    keys = [
        (owner, name)
        for (owner, name), value in most.items()
        if value > (most.get((owner, "downlink_mbps"), 0) if name == "uplink_mbps" else 0)
    ]
    violated = {owner for owner, name in keys if name == "violation_share"}
    leading = [key for key in keys if (key[0] in violated) == (key[1] == "violation_share")]
    leading.sort(key=lambda key: min(values[key]) > 0.99 * most[key])
    return leading or list(most)[:1] or [(None, "mean_millicores"), (None, "beta")]


def _scores_chart(summary: Mapping[str, Any]) -> Chart:
    figure = go.Figure()
    for name in summary["policies"]:
        entries = [entry["policies"][name] for entry in summary["tuples"].values()]
        figure.add_bar(
            name=label(name),
            x=list(summary["tuples"]),
            y=[entry["score"] for entry in entries],
            error_y={"array": [entry["ci95"] for entry in entries], **WHISKERS},
        )
    figure.update_xaxes(title="mMTC, URLLC and eMBB UEs", type="category")
    figure.update_yaxes(title="Score")
    return Chart("Score by user tuple", figure)


def _delay_chart(summary: Mapping[str, Any], slice_name: str) -> Chart:
    figure = go.Figure()
    for index, (name, figures) in enumerate(summary["policies"].items()):
        delays = figures["delay_ms"][slice_name]
        figure.add_scatter(
            name=label(name),
            x=list(delays.values()),
            y=[100 - float(rank) for rank in delays],
            mode="lines",
            line={"color": PALETTE[index % len(PALETTE)]},
        )
    drawn = [ms for trace in figure.data for ms in trace.x if ms is not None and ms > 0]
    least, most = min(drawn, default=1), max(drawn, default=1)
    steps = (1, 2, 5) if most < 100 * least else (1,)
    ticks = [
        ms for power in range(7) for step in steps if least <= (ms := step * 10**power) <= most
    ]
    figure.update_xaxes(title="Delay, ms", type="log", tickvals=ticks if len(ticks) > 1 else None)
    figure.update_yaxes(title="Packets that waited longer, %", type="log", dtick=1)
    return Chart(f"{slice_name} downlink delay, of packets not dropped", figure)


def latex_table(table: Rows) -> str:
    """A ``tabular`` for the booktabs package, whose cells stay plain text."""
    header, rows = table
    lines = [
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\toprule",
        _latex_row(header),
        r"\midrule",
        *map(_latex_row, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cell.translate(_LATEX_ESCAPES) for cell in cells) + r" \\"
