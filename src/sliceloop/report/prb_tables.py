"""Tables of PRB comparisons and training, for the terminal, HTML, CSV and LaTeX."""

from collections.abc import Mapping
from typing import Any

from sliceloop.core.slices import SLICES
from sliceloop.prb.mdp import ACTIONS
from sliceloop.report.tables import Rows, figure_table, number

#: A paired difference's title, format and scale.
_DIFFERENCES = {
    "score": ("Score", ".3f", 1),
    "urllc_late_share": ("URLLC late, points", ".1f", 100),
    "embb_bytes": ("eMBB, MB", ".1f", 1e-6),
    "mmtc_drop_share": ("mMTC dropped, points", ".1f", 100),
}


def overall(summary: Mapping[str, Any]) -> Rows:
    policies = summary["policies"]
    header, rows = figure_table("Policy", policies)
    spreads = ([number(figures["ci95"]), number(figures["cv"])] for figures in policies.values())
    rows = [[*row[:2], *spread, *row[2:]] for row, spread in zip(rows, spreads, strict=True)]
    return [*header[:2], "±", "CV", *header[2:]], rows


def differences(summary: Mapping[str, Any]) -> Rows:
    def cell(key: str, gaps: Mapping[str, float | None]) -> str:
        _, spec, scale = _DIFFERENCES[key]
        return f"{number(gaps['mean'], '+' + spec, scale)} ± {number(gaps['ci95'], spec, scale)}"

    rows = [
        [name, *(cell(key, gaps[key]) for key in _DIFFERENCES)]
        for name, gaps in summary["differences"].items()
    ]
    return [f"Less {summary['baseline']}", *(title for title, *_ in _DIFFERENCES.values())], rows


def table_iv(summary: Mapping[str, Any]) -> Rows:
    """As in TRACTOR+: each tuple's score over all policies, highest first."""
    ranked = sorted(summary["tuples"].items(), key=lambda item: -(item[1]["score"] or 0))
    rows = [[users, *mean_and_cv(figures), str(figures["trials"])] for users, figures in ranked]
    return ["Users", "Mean", "CV", "Trials"], rows


def table_v(summary: Mapping[str, Any]) -> Rows:
    """As in TRACTOR+: each tuple's mean and CV under each policy."""
    header = [f"{name} {title}" for name in summary["policies"] for title in ("mean", "CV")]
    rows = [
        [users, *(cell for one in figures["policies"].values() for cell in mean_and_cv(one))]
        for users, figures in summary["tuples"].items()
    ]
    return ["Users", *header], rows


def coverage(summary: Mapping[str, Any]) -> Rows:
    """What a set of recorded trials holds."""
    covered = summary["coverage"]
    rows = [["Trials", str(summary["trials"])]]
    if "samples" in covered:
        return ["Data", "Count"], [*rows, ["Slice-periods", str(covered["samples"])]]
    rows += [
        ["Transitions", str(covered["transitions"])],
        ["Left out: changes of several RBGs", str(covered["jumps"])],
        ["User tuples", str(len(covered["states_by_tuple"]))],
        ["Their states", "{states} of {possible_states}".format_map(covered)],
        ["State-action pairs", "{state_actions} of {possible_state_actions}".format_map(covered)],
    ]
    for action, (move, count) in enumerate(zip(ACTIONS, covered["actions"], strict=True)):
        words = " to ".join(SLICES[s] for s in move) if move else "keep"
        rows.append([f"Action {action}: {words}", str(count)])
    return ["Data", "Count"], rows


def candidates(summary: Mapping[str, Any]) -> Rows:
    rows = [[name, number(error, ".4f")] for name, error in summary["errors"].items()]
    return ["Candidate", summary["error"]], rows


def mean_and_cv(figures: Mapping[str, Any]) -> list[str]:
    return [number(figures["score"], ".4f"), number(figures["cv"], ".4f")]
