"""The page of one run folder, or of several side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.loop.folder import Run
from sliceloop.loop.layout import REPORT
from sliceloop.loop.recording import find_recordings
from sliceloop.report.answer import answer
from sliceloop.report.page import Block, Heading, Table, as_blocks, write_page
from sliceloop.report.tables import by_slice, figure_table, headline_rows, late_note
from sliceloop.report.views import history

_MOST_DRAWN = 6
_TITLES = {"prb improve": "Train, test, improve", "classifier study": "Traffic classification"}


def write_report(runs: Sequence[Path], page: Path, introduction: Sequence[Block] = ()) -> None:
    """Results first, then each run's recordings over time."""
    folders = [Run.open(run) for run in runs]
    names = [run.resolve().name for run in runs]
    if len(set(names)) < len(names):
        names = list(map(str, runs))
    summaries = [folder.summary for folder in folders]
    origins = list(map(_origin, names, folders, summaries))
    if len(runs) == 1 and (own := _own_blocks(folders[0], summaries[0])):
        write_page(page, f"sliceloop: {names[0]}", [*own, *origins])
        return

    results: dict[str, Mapping[str, Any]] = {}
    for name, summary in zip(names, summaries, strict=True):
        for part, result in headline_rows(summary).items():
            results[_join(name if len(runs) > 1 or not part else "", part)] = result

    tolerances = {summary.get("tolerance") for summary in summaries}
    shared = {"tolerance": tolerances.pop() if len(tolerances) == 1 else None}
    blocks: list[Block] = [*as_blocks(answer({"arms": results} | shared)), *introduction]
    for title, rows in (("Results", results), ("By slice", by_slice(results))):
        if len((table := figure_table("", rows))[0]) > 1:
            blocks += [Heading(title), Table(*table)]
    blocks += late_note([table])
    for name, folder, summary in zip(names, folders, summaries, strict=True):
        blocks += _recordings(name if len(runs) > 1 else "", folder, summary)
    blocks += [Heading("Origin"), *origins]
    write_page(page, f"sliceloop: {' and '.join(names)}", blocks)


def write_own_report(path: Path) -> None:
    """Write ``report.html`` in the folder of a run whose kind has a page of its own."""
    run = Run(path)
    title = _TITLES.get(run.kind, f"sliceloop {run.kind}")
    write_page(run.path / REPORT, title, _own_blocks(run, run.summary))


def _own_blocks(folder: Run, summary: Mapping[str, Any]) -> list[Block]:
    """Comparisons and training rounds have pages of their own."""
    match folder.kind if summary else None:
        case "compare" | "prb compare":
            from sliceloop.report.comparison import comparison_blocks

            return comparison_blocks(summary)
        case "prb improve":
            from sliceloop.report.prb_rounds import rounds_blocks

            return rounds_blocks(summary)
        case "classifier study":
            from sliceloop.report.classifier_study import study_blocks

            return list(study_blocks(summary))
        case "reproduce":
            raise UserError(
                f"{folder.path}: `sliceloop reproduce` draws its own {REPORT}; open that"
            )
        case "cpu compare" | "cpu testbed":
            from sliceloop.report.cpu import cpu_blocks

            return cpu_blocks(folder)
    return []


def _recordings(run: str, folder: Run, summary: Mapping[str, Any]) -> list[Block]:
    found = find_recordings(folder.path)
    # The same cell under each set of controllers comes before the next cell.
    order = list(headline_rows(summary))
    drawn = sorted(found, key=lambda name: _rank(name, order))[:_MOST_DRAWN]
    blocks: list[Block] = []
    for name in drawn:
        title = _join(run, "" if name == "." else name)
        blocks += [Heading(f"Over time: {title}" if title else "Over time")]
        blocks += history(found[name])
    if len(found) > len(drawn):
        blocks.append(f"{len(drawn)} of {len(found)} recordings are drawn; --dashboard shows any.")
    return blocks


def _rank(name: str, arms: Sequence[str]) -> tuple[str, int]:
    arm, _, cell = name.partition("/")
    return cell, arms.index(arm) if arm in arms else len(arms)


def _origin(name: str, folder: Run, summary: Mapping[str, Any]) -> str:
    ended = summary.get("complete", bool(summary))
    state = "" if ended else " It had not finished."
    return f"{name}: made by `sliceloop {folder.kind}`, version {folder.version}.{state}"


def _join(*names: str) -> str:
    return " / ".join(filter(None, names))
