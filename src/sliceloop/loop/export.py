"""A copy of a run folder that names no subscriber, host, path, cell, slice or controller."""

import csv
import io
import json
import re
import secrets
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sliceloop.core.errors import UserError
from sliceloop.core.slices import CLASSES, SCHEDULERS
from sliceloop.files.output import write_json, write_private
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import Kpi
from sliceloop.kpi.write import append_logs
from sliceloop.loop import layout
from sliceloop.loop.folder import Run
from sliceloop.loop.recording import SCHEMA, CellRecording
from sliceloop.traffic.models import APPLICATIONS

WITHHELD = "withheld"

_TRIALS = "trials.csv"
_FIRST_PSEUDONYM = 999_990_000_000_000  # country code 999 is for private networks
_SMALLEST_IMSI = 10**12
#: The keys whose entries the user names, and what each entry's pseudonym starts with.
_NAMED = {
    **dict.fromkeys(("slices", "ue_slices", "user_planes", "hosts"), "slice"),
    **dict.fromkeys(("arms", "compare", "policies"), "arm"),
    "cells": "cell",
    "classes": "class",
    "scenarios": "scenario",
    "figures": "figure",
}
#: The only text that an export keeps. Any other could be the user's, whatever it looks like.
_BUILT_IN = {
    *CLASSES,
    *SCHEDULERS,
    *APPLICATIONS,
    *_NAMED,
    *("", "unknown", "default", "none", "name", "cell", "seconds", "policy", "score", "trials"),
    *("configured", "priority", "static", "expert", "random", "dqn", "tabular", "best-fixed"),
    *("kept", "refit", "start", "paper", "error", "rollouts", "cnn", "transformer", "sla"),
    *("threshold", "load", "vpa", "autothrottle", "microopt", "oracle", "ppo", "ppo-mean"),
    *("ppo-converged", "drift", "steady", "jump", "few", "all", "Bellman error"),
    *("lte", "nr15", "nr30", "fdd", "qam64", "qam256", "downlink", "uplink", "testbed", "fading"),
    *("constant", "poisson", "tcp", "tone", "square", "chirp", "noise"),
    *("twin", "host", "scope", "ocudu", "e2", "fork", "stock", "auto", "both"),
    *("applied", "acknowledged", "unconfirmed", "time", "stopped"),
}
#: A split or user tuple, a percentile, a fixed channel, or a TDD pattern.
_BUILT_IN_FORM = re.compile(r"\d{1,3}(,\d{1,3})*|\d{1,3}\.\d+|cqi\d{1,2}|D+S?U+")
_FIELD = re.compile(r"(?!.*\d{5})((mmtc|urllc|embb)\.)?[a-z][a-zA-Z0-9_ ]*")


def export_run(
    run: Run | Path | str, out: Path | str, key: Path | str | None = None
) -> dict[str, Any]:
    """Copy the recordings, trials, settings and summary, with pseudonyms for UEs and names.

    Every other file is left out, since nothing vouches for what it holds.

    Args:
        key: A new file for the table of pseudonyms. Without it the table is not kept.

    Returns:
        The number of ``ues``, and the files that were ``left_out``.
    """
    source, out, key = Run(run), Path(out), Path(key) if key else None
    if out.resolve().is_relative_to(source.path.resolve()) or any(out.glob("*")):
        raise UserError(f"{out}: choose a new or empty folder outside the run")
    if key and (key.exists() or key.resolve().is_relative_to(out.resolve())):
        raise UserError(f"{key}: choose a new file outside the export")
    if source.kind in ("reproduce", "classifier study", "cpu testbed"):
        raise UserError(f"{source.path}: a run of `{source.kind}` cannot be exported")
    names = _Pseudonyms(source)
    with Run.create(out, source.kind, names.scrub(source.config), origin=source) as copy:
        try:
            for place, recording in source.recordings.items():
                names.copy(recording, copy, Path(*map(names.text, place)))
            if _TRIALS in source.files:
                names.copy_table(source.path / _TRIALS, copy.file(_TRIALS))
            if summary := source.summary:
                copy.write_summary(names.scrub(summary))
            if key:
                write_private(key, names.table())
        except BaseException:
            shutil.rmtree(out, ignore_errors=True)  # it was new or empty
            raise
    return {"ues": len(names.ues), "left_out": _left_out(source)}


def _left_out(run: Run) -> list[str]:
    """The files in a run's folder that its export lacks."""
    copied = {run.path / name for name in {layout.MANIFEST, layout.SUMMARY, _TRIALS} & {*run.files}}
    for one in run.recordings.values():
        copied |= {one.folder / layout.PERIODS, one.folder / layout.CELL}
        copied |= {*one.kpi_logs.values(), *one.cpu_logs.values()}
    names = (name for name in layout.files_in(run.path) if not name.startswith("."))
    return [name for name in names if run.path / name not in copied]


class _Pseudonyms:
    """One pseudonym for each UE and each name, the same in every file."""

    def __init__(self, run: Run) -> None:
        self._names: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self.ues: dict[int, int] = {}
        recordings = run.recordings
        ues = list({ue for one in recordings.values() for ue in one.kpi_logs})
        secrets.SystemRandom().shuffle(ues)
        for ue in ues:
            self._ue(ue)
        for arm in run.arms:
            self._add("arm", arm)
        for plan in run.config.get("cells", ()):
            if isinstance(plan, dict) and plan.get("copies", 1) > 1:
                self._add_copies(plan["name"], plan["copies"])
        self._collect(run.summary)
        for (arm, cell), recording in recordings.items():
            self._add("arm", arm)
            self._add("cell", cell)
            self._collect(recording.cell)
        self._collect(run.config)

    def text(self, text: str) -> str:
        return text if _is_built_in(text) else self._names.get(text, WITHHELD)

    def scrub(self, value: Any, *above: str) -> Any:
        """A JSON value with nothing of the user's in it. ``above`` are the keys that lead to it."""
        if isinstance(value, dict):
            return {self._key(k, *above): self.scrub(v, k, *above) for k, v in value.items()}
        if isinstance(value, list):
            return [self.scrub(item, *above) for item in value]
        if isinstance(value, str):
            return self.text(value)
        if type(value) is int and above[0] not in ("epoch_ms", "seed"):
            is_ue = "ue_slices" in above or (value >= _SMALLEST_IMSI and "bytes" not in above[0])
            return self._ue(value) if is_ue else value
        return value

    def copy(self, recording: CellRecording, run: Run, place: Path) -> None:
        """Only known columns and keys are written again, so no other can carry an IMSI."""
        folder = run.file(place.as_posix())
        folder.mkdir(exist_ok=True)
        for path in recording.kpi_logs.values():
            log = read_log(path)
            ues, kpis = np.array([self._ue(ue) for ue in log.ues.tolist()]), log.kpis.copy()
            kpis[:, Kpi.IMSI] = ues
            append_logs(folder, ues, kpis)
        for name, path in recording.cpu_logs.items():
            log_name = f"cpu-{self.text(name)}.csv" if name else path.name
            self.copy_table(path, run.file((place / log_name).as_posix()))
        if (recording.folder / layout.CELL).is_file():
            write_json(folder / layout.CELL, self.scrub(recording.cell))
        if (recording.folder / layout.PERIODS).is_file():
            with (folder / layout.PERIODS).open("w", encoding="utf-8") as file:
                for period in recording.each_period():
                    known = {key: value for key, value in period.items() if key in SCHEMA}
                    known["ues"] = list(map(self._ue, period["ues"]))
                    known["pending"] = [WITHHELD] * len(period["pending"])
                    file.write(json.dumps(known, separators=(",", ":")) + "\n")

    def copy_table(self, source: Path, target: Path) -> None:
        whole = source.read_bytes().rpartition(b"\n")[0]
        table = pl.read_csv(whole, infer_schema_length=None).rename(self._key)
        table.with_columns(pl.col(pl.String).map_elements(self.text, pl.String)).write_csv(target)

    def table(self) -> str:
        text = io.StringIO()
        rows = ((new, old) for old, new in (*self.ues.items(), *self._names.items()))
        csv.writer(text, lineterminator="\n").writerows([("pseudonym", "ue"), *rows])
        return text.getvalue()

    def _ue(self, ue: int) -> int:
        return self.ues.setdefault(ue, _FIRST_PSEUDONYM + len(self.ues) + 1)

    def _add(self, stem: str, name: str) -> None:
        if name not in self._names and not _is_built_in(name):
            self._counts[stem] += 1
            self._names[name] = f"{stem}{self._counts[stem]}"

    def _add_copies(self, name: str, copies: int) -> None:
        """Copies of a cell are named after it, as a rerun of the export will name them."""
        self._add("cell", name)
        self._names |= {f"{name}-{n}": f"{self.text(name)}-{n}" for n in range(1, copies + 1)}

    def _collect(self, value: Any, under: str = "") -> None:
        """Find the user's names: the entries of ``_NAMED``, as keys or as a ``name`` in a list."""
        if isinstance(value, dict):
            for key, item in value.items():
                if under in _NAMED:
                    self._add(_NAMED[under], key)
                self._collect(item, "" if under in _NAMED else key)
        elif isinstance(value, list):
            for item in value:
                name = item.get("name") if isinstance(item, dict) else item
                if under in _NAMED and isinstance(name, str):
                    self._add(_NAMED[under], name)
                self._collect(item)

    def _key(self, key: str, *above: str) -> str:
        if key.isdecimal() and (above[:1] == ("ues",) or int(key) >= _SMALLEST_IMSI):
            return str(self._ue(int(key)))
        if key in self._names or _is_built_in(key):
            return self.text(key)
        for end in reversed([match.start() for match in re.finditer("[_.]", key)]):
            if key[:end] in self._names:  # as in robots_late_share
                return self._names[key[:end]] + key[end] + self._key(key[end + 1 :])
        if _FIELD.fullmatch(key):
            return key
        self._add("name", key)
        return self._names[key]


def _is_built_in(text: str) -> bool:
    return text in _BUILT_IN or _BUILT_IN_FORM.fullmatch(text) is not None
