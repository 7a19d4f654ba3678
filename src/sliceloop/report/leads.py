"""Where arms differ most: a sentence and a chart for each of a few figures."""

import math
from collections.abc import Mapping
from typing import Any

import plotly.graph_objects as go

from sliceloop.experiment.figures import Key, flatten
from sliceloop.report.page import PALETTE, Chart, label
from sliceloop.report.tables import figure_style, headline_rows, show

_Results = Mapping[str, Mapping[str, Any]]

#: Of the cell as a whole and of each slice, with 1 where more is better.
_OF_CELL = {"urllc_late_share": -1, "embb_bytes": 1, "mean_millicores": -1, "score": 1}
_OF_SLICE = {"late_share": -1, "downlink_mbps": 1, "uplink_mbps": 1}
_MOST_SAID = 4
_LEAST_MBPS = 0.01

WHISKERS = {"thickness": 1, "width": 2, "color": "#888"}  # grey shows on a dark page too


def leads(summary: Mapping[str, Any]) -> list[str]:
    """For arms with no SLA to judge them by, the best at each figure against the next."""
    values = _values(headline_rows(summary))
    keys: list[Key] = [(None, name) for name in _OF_CELL if (None, name) in values] or sorted(
        (key for key in values if key[0] and key[1] in _OF_SLICE),
        key=lambda key: _spread(values[key], key[1]),
        reverse=True,
    )
    said = [_lead(summary, key, values[key]) for key in keys if len(set(values[key].values())) > 1]
    if not said:
        return ["The arms give the same results."] if any(len(values[k]) > 1 for k in keys) else []
    noise = [] if "differences" in summary else ["One trial cannot tell these gaps from noise."]
    return [*said[:_MOST_SAID], *noise]


def slice_charts(summary: Mapping[str, Any]) -> list[Chart]:
    """Arms side by side in each slice, for those of the main figures that are not all 0."""
    results, charts = headline_rows(summary), []
    values = _values(results)
    judged = any(name == "violation_share" for _, name in values)
    first = "violation_share" if judged else "late_share"
    for name in (first, "downlink_mbps", "uplink_mbps", "mean_millicores"):
        keys = [key for key in values if key[0] and key[1] == name]
        if name == "mean_millicores" and (None, name) in values:
            keys = [(None, name)]  # arms place UEs differently, so only the total compares
        if name == "uplink_mbps":  # a download's acknowledgements say nothing new
            down = (values.get((key[0], "downlink_mbps"), {"": 0}) for key in keys)
            pairs = zip(list(keys), down, strict=True)
            keys = [
                key
                for key, other in pairs
                if max(values[key].values()) > max(_LEAST_MBPS, *other.values())
            ]
        compared = any(len(values[key]) > 1 for key in keys)
        if compared and any(value > 0 for key in keys for value in values[key].values()):
            charts.append(_bars(summary, list(results), {key: values[key] for key in keys}))
    return charts


def _bars(summary: Mapping[str, Any], arms: list[str], values: Mapping[Key, Any]) -> Chart:
    name, figure = next(iter(values))[1], go.Figure()
    title, _, scale = figure_style(name)
    zero = "0%" if name.endswith("_share") else "0"  # a missing bar would look like no result
    for index, arm in enumerate(arms):
        heights = [scale * by_arm.get(arm, math.nan) for by_arm in values.values()]
        noise = [scale * (_noise(summary, arm, key) or 0) for key in values]
        figure.add_bar(
            name=label(arm),
            x=[label(owner or "all together") for owner, _ in values],
            y=heights,
            text=[zero * (height == 0) for height in heights],
            textposition="outside",
            constraintext="none",
            textfont={"color": PALETTE[index % len(PALETTE)], "size": 11},
            error_y={"array": noise, **WHISKERS} if any(noise) else None,
            marker_color=PALETTE[index % len(PALETTE)],
        )
    figure.update_xaxes(title="Slice", type="category")
    figure.update_yaxes(title=title, tickformat=".2~%" if name.endswith("_share") else None)
    figure.update_yaxes(rangemode="nonnegative")
    caption = title + ", by slice" * any(owner for owner, _ in values)
    if name == "violation_share" and (tolerance := summary.get("tolerance")):
        line = {"dash": "dash", "color": PALETTE[6], "width": 1}
        figure.add_hline(tolerance, line=line, layer="below")
        caption += ". An SLA is met up to the dashed line"
    if "differences" in summary:
        caption += f". Whiskers are 95% intervals of the difference from {summary['baseline']}"
    figure.update_layout(bargap=0.2 if len(values) > 1 else 0.6)
    return Chart(caption, figure.update_layout(height=300, showlegend=len(arms) > 1))


def _lead(summary: Mapping[str, Any], key: Key, values: Mapping[str, float]) -> str:
    owner, name = key
    sign = (_OF_CELL | _OF_SLICE)[name]
    first, second, *_ = ranked = sorted(values, key=lambda arm: -sign * values[arm])
    title = figure_style(name)[0] + (f" of {owner}" if owner else "")
    best, shown = "most" if sign > 0 else "least", show(name, values[first])
    if len(tied := [arm for arm in ranked if show(name, values[arm]) == shown]) > 1:
        return f"{title}: {best} under {', '.join(tied[:-1])} and {tied[-1]}, which tie at {shown}."
    said = f"{title}: {best} under {first}, "
    said += f"at {shown} against {show(name, values[second])} under {second}"
    noises = [_noise(summary, arm, key) for arm in (first, second)]
    if None in noises:
        return f"{said}."
    # Each is paired with the baseline, so their sum bounds the interval between the two.
    if abs(values[first] - values[second]) > sum(filter(None, noises)):
        return f"{said}, which is beyond the noise."
    return f"{said}, which {'is' if 0 in noises else 'may be'} within the noise."


def _noise(summary: Mapping[str, Any], arm: str, key: Key) -> float | None:
    """Half the interval of an arm's paired difference from the baseline."""
    if arm == summary.get("baseline"):
        return 0
    half = dict(flatten(summary.get("differences", {}).get(arm, {}))).get(key, {}).get("ci95")
    return half if half is not None and half >= 0 else None


def _values(results: _Results) -> dict[Key, dict[str, float]]:
    """Each figure under each arm that has it."""
    values: dict[Key, dict[str, float]] = {}
    for arm, result in results.items():
        for key, value in flatten(result):
            if isinstance(value, int | float) and math.isfinite(value):
                values.setdefault(key, {})[arm] = value
    return values


def _spread(values: Mapping[str, float], name: str) -> float:
    """Shares count in points, and rates against the greatest or 1 Mbit/s."""
    most, least = max(values.values()), min(values.values())
    return (most - least) / (1 if name.endswith("_share") else max(most, 1))
