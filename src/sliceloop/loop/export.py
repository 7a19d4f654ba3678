"""A copy of a run folder that names no subscriber, host or path."""

import json
import re
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.core.errors import UserError
from sliceloop.files.output import write_json, write_private
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import Kpi
from sliceloop.kpi.write import append_logs
from sliceloop.loop.folder import FORMAT_VERSION, MANIFEST, PERIODS, SUMMARY, Run

WITHHELD = "withheld"

_FIRST_PSEUDONYM = 999_990_000_000_000  # country code 999 is for private networks
_SMALLEST_IMSI = 10**12
_LOG = re.compile(r"(\d+)_metrics\.csv")
#: Names and splits. An address or a path has a dot, colon or slash, and an IMSI has more digits.
_HARMLESS = re.compile(r"(?!.*\d{5})[\w ,-]*")


def export_run(run: Path, out: Path, key: Path | None = None) -> dict[str, Any]:
    """Copy the KPI logs, periods, manifest and summary, with a random pseudonym for each UE.

    Every other file is left out, since nothing vouches for what it holds.

    Args:
        key: A new file for the table from pseudonym to UE. Without it the table is not kept.
    """
    folder = Run.open(run)
    _check_targets(run, out, key)
    files = sorted(path for path in run.rglob("*") if path.is_file())
    logs = {path: int(match[1]) for path in files if (match := _LOG.fullmatch(path.name))}
    if not logs:
        raise UserError(f"{run}: holds no KPI log; give the folder of a radio run")
    ues = list(set(logs.values()))
    secrets.SystemRandom().shuffle(ues)
    names = _Pseudonyms({ue: _FIRST_PSEUDONYM + n for n, ue in enumerate(ues, 1)})
    periods = [path for path in files if path.name == PERIODS]
    places = {run: out}
    for path in (*logs, *periods):
        places.setdefault(path.parent, out / f"cell{len(places)}")
    try:
        for path in (*logs, *periods):
            places[path.parent].mkdir(parents=True, exist_ok=True)
            (names.copy_log if path in logs else names.copy_periods)(path, places[path.parent])
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)  # it was new or empty
        raise
    names.cells = {old.name: new.name for old, new in places.items() if old != run}
    manifest = {"kind": folder.kind, "config": names.scrub(folder.config), "inputs": {}}
    write_json(out / MANIFEST, {"format": FORMAT_VERSION, **manifest, "version": folder.version})
    if summary := folder.summary:
        write_json(out / SUMMARY, names.scrub(summary))
    if key:
        write_private(
            key, "pseudonym,ue\n" + "".join(f"{name},{ue}\n" for ue, name in names.items())
        )
    copied = {*logs, *periods, run / MANIFEST, run / SUMMARY}
    left_out = [str(path.relative_to(run)) for path in files if path not in copied]
    return {"ues": len(ues), "left_out": left_out}


def _check_targets(run: Path, out: Path, key: Path | None) -> None:
    if out.resolve().is_relative_to(run.resolve()) or (out.exists() and any(out.iterdir())):
        raise UserError(f"{out}: choose a new or empty folder outside the run")
    if key and (key.exists() or key.resolve().is_relative_to(out.resolve())):
        raise UserError(f"{key}: choose a new file outside the export")


class _Pseudonyms(dict[int, int]):
    cells: dict[str, str]

    def __missing__(self, ue: int) -> int:
        self[ue] = _FIRST_PSEUDONYM + len(self) + 1
        return self[ue]

    def copy_log(self, source: Path, folder: Path) -> None:
        """Only the 31 KPIs are written again, so no other column can carry an IMSI."""
        log = read_log(source)
        ues, kpis = np.array([self[ue] for ue in log.ues.tolist()]), log.kpis.copy()
        kpis[:, Kpi.IMSI] = ues
        append_logs(folder, ues, kpis)

    def copy_periods(self, source: Path, folder: Path) -> None:
        with source.open("rb") as lines, (folder / PERIODS).open("w", encoding="utf-8") as file:
            for number, line in enumerate(lines, 1):
                try:
                    period = json.loads(line)
                    period["ues"] = [self[ue] for ue in period["ues"]]
                    period["pending"] = [WITHHELD] * len(period["pending"])
                except (ValueError, KeyError, TypeError):
                    if line.endswith(b"\n"):  # a run that was killed may end in half a line
                        raise UserError(f"{source}: line {number} is damaged; remove it") from None
                else:
                    file.write(json.dumps(period, separators=(",", ":")) + "\n")

    def scrub(self, value: Any, under: str = "") -> Any:
        if isinstance(value, dict):
            return {self._key(key, under): self.scrub(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.scrub(item, under) for item in value]
        if isinstance(value, str):
            private = under in ("pending", "traces", "traffic", "files")
            return value if _HARMLESS.fullmatch(value) and not private else WITHHELD
        return self.get(value) if isinstance(value, int) and value >= _SMALLEST_IMSI else value

    def _key(self, key: str, under: str) -> str:
        if key.isdecimal():
            return str(self[int(key)])
        if under in ("cells", "plant") and key in self.cells:
            return self.cells[key]
        return key if _HARMLESS.fullmatch(key) else WITHHELD
