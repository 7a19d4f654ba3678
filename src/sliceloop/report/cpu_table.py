"""CPU results as tables of text, for the terminal and for pages."""

from collections.abc import Mapping
from typing import Any

from sliceloop.report.tables import number

_Table = tuple[list[str], list[list[str]]]


def comparison_table(controllers: Mapping[str, Mapping[str, Any]]) -> _Table:
    first = next(iter(controllers))
    header = ["controller", "limit, mc", "usage, mc", "β", "β by trial", "stalls", "unserved"]
    rows = [
        [
            name,
            _interval(row["mean_millicores"], row["ci95"], ".0f"),
            number(row["mean_usage"], ".0f"),
            number(row["beta"], ".3f"),
            f"{row['beta_min']:.3f}–{row['beta_max']:.3f}",
            number(row["stall_share"], ".2%"),
            number(row["shortfall_share"], ".2%"),
            number(row.get("throttled_share"), ".0%"),
            "" if name == first else _interval(row["saving"], row["saving_ci95"], ".1%"),
            row["setting"],
        ]
        for name, row in controllers.items()
    ]
    return [*header, "throttled", f"{first} saves", "tuned to"], rows


def run_table(summary: Mapping[str, Any]) -> _Table:
    counts = ", ".join(f"{count} {name}" for name, count in summary["counts"].items() if count)
    return ["figure", "value"], [
        ["periods", str(summary["periods"])],
        ["mean limit read back, mc", number(summary["mean_millicores"], ".0f")],
        ["mean usage, mc", number(summary["mean_usage"], ".0f")],
        ["β", number(summary["beta"], ".3f")],
        ["CFS periods throttled", number(summary.get("throttled_share"), ".1%")],
        ["demand unserved", number(summary["shortfall_share"], ".2%")],
        ["controller's own usage, mc", number(summary["controller_millicores"], ".1f")],
        ["commands", counts or "none sent"],
    ]


def _interval(mean: float | None, half_width: float | None, style: str) -> str:
    return f"{number(mean, style)} ± {number(half_width, style)}".removesuffix(" ± –")
