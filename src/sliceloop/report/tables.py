"""Tables of results that the terminal and HTML reports share."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sliceloop.core.slices import LATE_MS

#: A figure's title, format and scale, by its key in a summary.
_FIGURES = {
    "score": ("Score", ".3f", 1),
    "live_score": ("Live score, by slice", ".3f", 1),
    "violation_share": ("SLA violations", ".1%", 1),
    "placed_share": ("In its slice", ".1%", 1),
    "downlink_mbps": ("Down, Mbit/s", ".2f", 1),
    "uplink_mbps": ("Up, Mbit/s", ".2f", 1),
    "late_share": ("Late", ".1%", 1),
    "p50_ms": ("Delay p50, ms", ".1f", 1),
    "p99_ms": ("Delay p99, ms", ".1f", 1),
    "delivered_bytes": ("Down, MB", ".1f", 1e-6),
    "drop_share": ("Dropped", ".1%", 1),
    "uplink_late_share": ("Up late", ".1%", 1),
    "uplink_p99_ms": ("Up p99, ms", ".1f", 1),
    "uplink_drop_share": ("Up dropped", ".1%", 1),
    "urllc_late_share": ("URLLC late", ".1%", 1),
    "urllc_p99_ms": ("URLLC p99, ms", ".0f", 1),
    "embb_bytes": ("eMBB, MB", ".1f", 1e-6),
    "mmtc_drop_share": ("mMTC dropped", ".1%", 1),
    "mean_millicores": ("CPU limit, millicores", ".0f", 1),
    "mean_usage": ("CPU used, millicores", ".0f", 1),
    "beta": ("β", ".3f", 1),
    "transfer_p50_ms": ("Transfer p50, ms", ".0f", 1),
    "unfinished_share": ("Unfinished", ".1%", 1),
    "video_mbps": ("Video, Mbit/s", ".2f", 1),
    "stall_share": ("Stalled", ".2%", 1),
    "throttled_share": ("Throttled", ".0%", 1),
    "rows": ("Rows", "d", 1),
    "downlink_error": ("Downlink bytes", "+.1%", 1),
    "downlink_correlation": ("Downlink r", ".3f", 1),
    "uplink_error": ("Uplink bytes", "+.1%", 1),
    "uplink_correlation": ("Uplink r", ".3f", 1),
    "real_score": ("Real score", ".3f", 1),
    "twin_score": ("Twin score", ".3f", 1),
    "real_mean": ("Real mean", ".4g", 1),
    "twin_mean": ("Twin mean", ".4g", 1),
    "correlation": ("r per period", ".2f", 1),
    "ks": ("KS distance", ".3f", 1),
}

#: The differences that a table shows for each slice. The summary has them all.
_COMPARED = (
    *("violation_share", "downlink_mbps", "uplink_mbps"),
    *("late_share", "p99_ms", "uplink_late_share", "beta"),
)
#: These have columns only where there is uplink traffic, or there are viewers.
_OPTIONAL = (("uplink_late_share", "uplink_p99_ms", "uplink_drop_share"), ("stall_share",))

Rows = tuple[list[str], list[list[str]]]


def figure_table(
    corner: str,
    results: Mapping[str, Mapping[str, Any]],
    own: Sequence[str] = (),
    cell: Callable[[str, Any], str] | None = None,
) -> Rows:
    """A row for each result, and a column for each known or ``own`` figure that any of them has."""
    cell = cell or show
    keys = [key for key in (*_FIGURES, *own) if any(key in row for row in results.values())]
    for group in _OPTIONAL:
        if all(cell(key, row.get(key)) == "–" for key in group for row in results.values()):
            keys = [key for key in keys if key not in group]
    rows = [[name, *(cell(key, row.get(key)) for key in keys)] for name, row in results.items()]
    return [corner, *(figure_style(key)[0] for key in keys)], rows


def show(key: str, value: float | None) -> str:
    _, spec, scale = figure_style(key)
    return number(value, spec, scale)


def figure_style(key: str) -> tuple[str, str, float]:
    """A figure's title, format and scale. A user's own is called by its key."""
    return _FIGURES.get(key, (key, ".4g", 1))


def show_difference(key: str, gap: Mapping[str, float | None] | None) -> str:
    if gap is None or number(gap["mean"]) == "–":
        return "–"
    _, spec, scale = figure_style(key)
    return f"{number(gap['mean'], '+' + spec, scale)} ± {number(gap['ci95'], spec, scale)}"


def number(value: float | None, spec: str = ".3f", scale: float = 1) -> str:
    """A figure as a table shows it, or a dash if there is none."""
    if value is None or not math.isfinite(value):
        return "–"
    return format(value * scale, re.sub(r"^\+?(?=\.)", r"\g<0>z", spec))  # z prints -0 as 0


def late_note(tables: Iterable[Rows]) -> list[str]:
    """What late means, if any of the tables has a column for it."""
    if not any(title.lower().endswith("late") for header, _ in tables for title in header):
        return []
    return [
        f"Late: dropped, or later than the slice's delay_ms ({LATE_MS:g} unless its SLA sets it)."
    ]


def result_tables(summary: Mapping[str, Any]) -> list[Rows]:
    """The figures of each whole result, if it has any, and then those of its slices."""
    results = headline_rows(summary)
    tables = figure_table("", results), figure_table("Slice", by_slice(results))
    return [table for table in tables if len(table[0]) > 1]


def comparison_tables(summary: Mapping[str, Any]) -> dict[str, Rows]:
    """Each policy's figures and its paired differences, for the cell and then by slice."""
    own, policies, gaps = summary["figures"], summary["policies"], summary["differences"]
    less = f"Less {summary['baseline']}"
    brief = {
        row: {key: gap for key, gap in found.items() if key in (*_COMPARED, *own)}
        for row, found in by_slice(gaps, named=True).items()
    }
    tables = {
        "policies": figure_table("Policy", policies, own),
        "slices": figure_table("Slice", by_slice(policies), own),
        "differences": figure_table(less, gaps, own, show_difference),
        "slice-differences": figure_table(less, brief, own, show_difference),
    }
    return {name: table for name, table in tables.items() if len(table[0]) > 1}


def by_slice(
    results: Mapping[str, Mapping[str, Any]], named: bool = False
) -> dict[str, Mapping[str, Any]]:
    """Each slice's figures under each result, which is named if there are several."""
    names = dict.fromkeys(name for row in results.values() for name in row.get("slices", ()))
    return {
        f"{name} / {arm}" if named or len(results) > 1 else name: row["slices"][name]
        for name in names
        for arm, row in results.items()
        if name in row.get("slices", ())
    }


def headline_rows(summary: Mapping[str, Any]) -> Mapping[str, Mapping[str, Any]]:
    """What a run compared, by name; or its one result, under the empty name."""
    for key in ("arms", "policies", "controllers"):
        if key in summary:
            compared: Mapping[str, Mapping[str, Any]] = summary[key]
            return compared
    return {"": summary} if summary.keys() & {"slices", *_FIGURES} else summary.get("cells", {})
