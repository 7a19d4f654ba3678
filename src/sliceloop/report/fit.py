"""What ``twin fit`` prints."""

from collections.abc import Mapping
from typing import Any

from sliceloop.report.tables import Rows, number


def fit_blocks(summary: Mapping[str, Any]) -> list[str | Rows]:
    cell, check = summary["cell"], summary["held_out"]
    carrier = f"{cell['radio']}, {cell['prbs']} PRBs"
    if cell["radio"] != "lte":
        carrier += f", {cell['tdd']}, {cell['modulation']}"
    ues = [
        [
            ue,
            one["slice"] + " (guessed)" * one["slice_guessed"],
            number(one["logged_mbps"], ".2f"),
            number(one["cqi"], ".1f"),
            number(one["hidden_share"], ".0%") if int(ue) in summary["hidden_ues"] else "no",
        ]
        for ue, one in summary["ues"].items()
    ]
    slices = [
        [
            name,
            _both(one, "mbps", ".2f"),
            number(one["error"], "+.1%"),
            _both(one, "wait_ms", ".1f"),
            _both(one, "uplink_mbps", ".2f"),
        ]
        for name, one in check["slices"].items()
    ]
    return [
        f"Wrote {summary['scenario']}: {summary['seconds']:g} s of {carrier}, "
        f"at {summary['capacity']:.0%} of the usual capacity.",
        (["UE", "Slice", "Down, Mbit/s", "CQI", "Demand hidden"], ues),
        f"The last {check['seconds']:g} s were left out of the fit. There, logs / twin:",
        (["Slice", "Down, Mbit/s", "Error", "Mean wait, ms", "Up, Mbit/s"], slices),
        *summary["notes"],
    ]


def _both(figures: Mapping[str, float], key: str, spec: str) -> str:
    return " / ".join(number(figures[f"{side}_{key}"], spec) for side in ("logged", "twin"))
