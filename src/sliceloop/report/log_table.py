"""A log's description in words and rows, for the terminal and for its page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sliceloop.report.tables import Rows


def log_table(facts: Mapping[str, Any]) -> Rows:
    """A row for each UE of each file in ``sliceloop.kpi.describe.describe``."""
    root = Path(facts["path"])
    rows = [
        [
            str(Path(ue["file"]).relative_to(root if ue["file"] != str(root) else root.parent)),
            str(ue["ue"]),
            f"{ue['rows']:,}",
            str(ue["segments"]),
            f"{ue['logged_s'] / 60:.1f}",
            _rate(ue["mean_dl_mbps"]),
            _rate(ue["mean_ul_mbps"]),
        ]
        for ue in facts["by_ue"]
    ]
    return ["File", "UE", "Rows", "Segments", "Minutes", "Down, Mbit/s", "Up, Mbit/s"], rows


def log_notes(facts: Mapping[str, Any]) -> list[str]:
    notes = [
        f"Rows: {facts['rows']:,}. UEs: {facts['ues']}. Gap-free segments: {facts['segments']}. "
        f"Period: {facts['period_ms']} ms."
    ]
    if slices := ", ".join(f"{s['slice']} {_rate(s['mean_dl_mbps'])}" for s in facts["by_slice"]):
        size = f"{facts['prbs']} PRBs" if facts["prbs"] else "size not shown"
        notes.append(f"Cell: {size}. Mbit/s down per UE, by slice: {slices}.")
    for title, key in (("Skipped lines", "skipped"), ("Bad values, now missing", "bad_values")):
        if counts := ", ".join(f"{cause} ({count})" for cause, count in facts[key].items()):
            notes.append(f"{title}: {counts}.")
    if rebuilt := facts["rebuilt_timestamps"]:
        notes.append(f"{rebuilt:,} timestamps were rounded or missing, and were rebuilt.")
    for title, key in (("Not reported", "missing_kpis"), ("Not KPI logs", "ignored_files")):
        if facts[key]:
            notes.append(f"{title}: {', '.join(facts[key])}.")
    return notes


def _rate(mbps: float | None) -> str:
    return "–" if mbps is None else f"{mbps:.3f}"
