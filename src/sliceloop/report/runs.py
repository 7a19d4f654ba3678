"""The page of one run folder, or of several side by side."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError, unknown
from sliceloop.loop.folder import Run
from sliceloop.loop.layout import REPORT
from sliceloop.loop.verdicts import badness
from sliceloop.report.answer import page_answer
from sliceloop.report.history import history
from sliceloop.report.leads import slice_charts
from sliceloop.report.page import Block, Heading, Link, Section, Table, as_blocks, write_page
from sliceloop.report.setting import (
    event_blocks,
    how_it_ran,
    is_live,
    policy_meanings,
    setting_blocks,
)
from sliceloop.report.tables import by_slice, figure_table, headline_rows, late_note

_MOST_DRAWN = 12
_MOST_LISTED = 200
_TITLES = {"prb improve": "Train, test, improve", "classifier study": "Traffic classification"}


def write_report(
    runs: Sequence[Path], page: Path, chart: int | None = None, cells: Sequence[str] = ()
) -> None:
    """The answer first, then the results, and then each run's recordings over time.

    Args:
        page: An HTML file, or a PDF, SVG or PNG file for the page's ``chart``.
        cells: Draw these over time, in place of those that fared worst.
    """
    names = [run.resolve().name for run in runs]
    if len(set(names)) < len(names):
        names = list(map(str, runs))
    folders = dict(zip(names, map(Run.open, runs), strict=True))
    title, first = f"sliceloop: {' and '.join(names)}", folders[names[0]]
    origins = [
        f"{name}: made by `sliceloop {run.kind}`, version {run.version}."
        for name, run in folders.items()
    ]
    if len(runs) == 1 and (own := _own_blocks(first, first.summary)):
        write_page(page, title, [*own, *origins], chart)
        return

    several = len(folders) > 1
    summary = _joined(folders) if several else first.summary
    results = {arm or names[0]: one for arm, one in headline_rows(summary).items()}
    blocks = as_blocks(page_answer(summary))
    blocks += [f"{name}: " * several + how_it_ran(run) for name, run in folders.items()]
    compared = {} if several else first.config.get("compare") or {}
    blocks += policy_meanings([arm for arm, one in compared.items() if one["policy"] == arm])
    blocks += slice_charts(summary) if len(results) > 1 else []
    tables = [figure_table("", results), figure_table("Slice", by_slice(results))]
    if tables := [table for table in tables if table[0][1:] not in ([], ["Rows"])]:
        blocks += [Heading("Results"), *as_blocks([*tables, *late_note(tables)])]
    for name, run in folders.items():
        prefix = f"{name}: " * several
        for heading, found in (
            ("What was run", setting_blocks(run)),
            ("Warnings and errors", event_blocks(run)),
            ("Over time", _recordings(prefix, run, cells)),
        ):
            blocks += [Heading(prefix + heading), *found] if found else []
    write_page(page, title, [*blocks, *origins], chart)


def write_own_report(path: Path) -> None:
    """Write ``report.html`` in the folder of a run whose kind has a page of its own."""
    run = Run(path)
    title = _TITLES.get(run.kind, f"sliceloop {run.kind}")
    write_page(run.path / REPORT, title, _own_blocks(run, run.summary))


def _joined(folders: Mapping[str, Run]) -> dict[str, Any]:
    """Several runs as the arms of one."""
    summaries = {name: run.summary for name, run in folders.items()}
    mixed = len(set(map(is_live, summaries.values()))) > 1
    arms = {
        _join(name, arm) + (" (live)" if is_live(summary) else " (simulated)") * mixed: (
            _scored_apart(result) if mixed and is_live(summary) else result
        )
        for name, summary in summaries.items()
        for arm, result in headline_rows(summary).items()
    }
    tolerances = {summary.get("tolerance") for summary in summaries.values()}
    return {"arms": arms, "tolerance": tolerances.pop() if len(tolerances) == 1 else None}


def _scored_apart(result: Mapping[str, Any]) -> dict[str, Any]:
    """A live run knows no true classes, so its score cannot be ranked against a simulated one."""
    apart = {"live_score" if key == "score" else key: value for key, value in result.items()}
    if "slices" in apart:
        apart["slices"] = {name: _scored_apart(one) for name, one in apart["slices"].items()}
    return apart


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


def _recordings(prefix: str, run: Run, wanted: Sequence[str]) -> list[Block]:
    """A table of the cells, worst first, that leads to their charts."""
    found, arms = run.recordings, list(run.arms)
    figures = {
        (arm, cell): one
        for arm, result in run.arms.items()
        for cell, one in result.get("cells", {}).items()
        if len(result["cells"]) > 1
    }
    worst: dict[str, float] = {}
    for (_, cell), one in figures.items():
        worst[cell] = max(worst.get(cell, 0), badness(one))

    def rank(place: tuple[str, str]) -> tuple[Any, ...]:
        arm, cell = place
        spelled = re.sub(r"\d+", lambda digits: digits[0].zfill(12), cell)
        return -worst.get(cell, 0), spelled, arms.index(arm) if arm in arms else len(arms)

    for cell in set(wanted) - (recorded := {cell for _, cell in found}):
        if not any(recorded):
            raise UserError(f"{run.path}: has no recorded cells to choose from; leave out --cell")
        raise unknown("recorded cell", cell, sorted(recorded))
    drawn = sorted((place for place in found if not wanted or place[1] in wanted), key=rank)
    titles = {place: prefix + _join(*place) for place in drawn[:_MOST_DRAWN]}
    if len(found) == 1 and not figures:
        return history(found[drawn[0]])
    blocks: list[Block] = []
    if listed := sorted(figures, key=rank)[:_MOST_LISTED]:
        header, rows = figure_table("Cell", {_join(*place): figures[place] for place in listed})
        links = (Link(_join(*p), titles[p]) if p in titles else _join(*p) for p in listed)
        blocks += ["The cells that fared worst come first."] * any(worst.values())
        if len(listed) < len(figures):
            blocks.append(f"{len(listed)} of {len(figures)} rows are listed.")
        blocks.append(Table(header, [[a, *row[1:]] for a, row in zip(links, rows, strict=True)]))
    if len(found) < len(figures):
        blocks.append(
            f"Only {len(recorded)} of the {len(worst)} cells were recorded. To draw the others, "
            f"run the scenario with `record = {len(worst)}`."
        )
    if len(titles) < len(found):
        blocks.append(
            f"{len(titles)} of the {len(found)} recordings are drawn, and `sliceloop report --cell "
            "NAME` draws any other."
        )
    for index, (place, title) in enumerate(titles.items()):
        # With one cell, the last arm is usually the one under test.
        shown = index == (0 if figures else len(titles) - 1)
        blocks.append(Section(title, history(found[place]), shown))
    return blocks


def _join(*names: str) -> str:
    return " / ".join(filter(None, names))
