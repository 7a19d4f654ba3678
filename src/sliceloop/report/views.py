"""Short views: a recording's last period for the dashboard, and a run for a notebook."""

from collections.abc import Sequence

from sliceloop.loop.folder import Run
from sliceloop.loop.recording import CellRecording
from sliceloop.report.answer import page_answer
from sliceloop.report.history import MOST_UES, UNSLICED, slices_of, user_planes
from sliceloop.report.page import Block, Table, as_blocks, render
from sliceloop.report.tables import figure_table, number


def latest_state(recording: CellRecording) -> list[Block]:
    """The last period: how the PRBs are shared, the commands still open, and each UE."""
    blocks: list[Block] = []
    for plane in user_planes(recording, latest=8):
        last = plane.row(-1, named=True)
        limit, usage = (number(last[f"{key}_millicores"], ".0f") for key in ("limit", "usage"))
        title = f"User plane of {last['slice']}".removesuffix(" of ")
        blocks.append(f"{title}: limit {limit} millicores ({last['status']}), use {usage}.")
    if not (periods := list(recording.each_period(latest=64))):
        return blocks
    now, names = periods[-1], recording.slice_names
    state = UNSLICED
    if recording.cell["sliced"]:
        in_force = _allocation(names, now["split"], now.get("shares"))
        in_force = f"{in_force} ({now['status']})" if in_force else "not known"
        state = (
            f"In force: {in_force}. "
            f"Wanted: {_allocation(names, now['asked'], now.get('asked_shares')) or 'no change'}. "
            f"Commands not yet confirmed: {'; '.join(now['pending']) or 'none'}."
        )
    columns = {
        "UE": now["ues"],
        "Class": [
            _name(recording.classes, label, "unknown" if sure else "–")
            for label, sure in zip(now["classes"], now["confidence"], strict=True)
        ],
        "Confidence": [number(sure or None, ".0%") for sure in now["confidence"]],
        "Slice": [_name(names, index) for index in slices_of(recording, now, guess=False)],
        "Mbit/s": [number(mbps, ".2f") for mbps in now["mbps"]],
        "Queue, kB": [number(queue, ".1f", 1e-3) for queue in now["queue_bytes"]],
    }
    if not any(now["confidence"]):
        del columns["Class"], columns["Confidence"]
    if "delay_max_ms" in now:
        columns["Delay, ms"] = [number(delay, "d") for delay in now["delay_max_ms"]]
    rows = list(zip(*columns.values(), strict=True))
    blocks += [f"The first {MOST_UES} of {len(rows)} UEs:"] * (len(rows) > MOST_UES)
    return [state, *blocks, Table(list(columns), rows[:MOST_UES])]


def notebook_html(run: Run) -> str:
    """What a notebook shows of a run: its headline figures, and each slice's."""
    arms = run.arms
    slices = {
        " / ".join(filter(None, (row.get("arm"), row.get("cell"), row["slice"]))): row
        for row in run.slices.iter_rows(named=True)
    }
    tables = [Table(*figure_table("", arms)), Table(*figure_table("Slice", slices))]
    state = "" if run.summary.get("complete", bool(run.summary)) else ", not finished"
    title = f"Run of `{run.kind}` in {run.path}{state}"
    shown = [table for table in tables if len(table.header) > 1]
    return "".join(map(render, [title, *as_blocks(page_answer(run.summary)), *shown]))


def _name(names: Sequence[str], index: int, unknown: str = "–") -> str:
    return names[index] if 0 <= index < len(names) else unknown


def _allocation(
    names: Sequence[str], split: Sequence[int] | None, shares: Sequence[Sequence[float]] | None
) -> str:
    if split:
        return ", ".join(f"{n} {rbgs}" for n, rbgs in zip(names, split, strict=True)) + " RBGs"
    pairs = zip(names, shares or (), strict=False)
    return ", ".join(f"{name} {least:.0%} to {most:.0%}" for name, (least, most) in pairs)
