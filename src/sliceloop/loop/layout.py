"""Which files in a run folder are the run's own, so that replacing it touches no other."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.slices import SLICES
from sliceloop.files.output import DRAFT

MANIFEST = "run.json"
SUMMARY = "summary.json"
REPORT = "report.html"
PERIODS = "periods.jsonl"
CELL = "cell.json"
#: Each name that an unfinished run has asked for, as a line of JSON.
CLAIMS = ".claims"
LOCK = ".lock"
#: Holds the earlier run until the one that replaces it has ended.
REPLACED = ".replaced"

KPI_LOG = re.compile(r"(\d+)_metrics\.csv")
_RECORDING = re.compile(rf"{KPI_LOG.pattern}|(periods|events)\.jsonl|cell\.json")
_ROUNDS = (
    r"policy\.npz|round-\d+/"
    r"(selection\.json|(dqn|tabular|kept|refit)\.npz|trials/[^/]+-\d{5}\.npz)"
)
_TABLES = (
    r"(trials|policies|tuples|delays)\.csv|(policies|slices|(slice-)?differences|table-(iv|v))\.tex"
)
#: What each kind of run may write besides recordings, its manifest, its summary and its page.
_BY_KIND = {
    "simulate": r"packets\.parquet",
    "compare": _TABLES,
    "prb compare": _TABLES,
    "prb improve": _ROUNDS,
    "cpu run": r"cpu\.csv|policy\.npz",
    "cpu testbed": r"calibration\.csv|run\d+-\d+-[-\w]+\.csv",
    "reproduce": rf"chunks/[^/]+\.csv|rounds/(run\.json|summary\.json|\.lock|\.claims|{_ROUNDS})",
}
_UNRECORDED = {"compare", "prb compare", "prb improve", "cpu compare", "cpu testbed", "reproduce"}
_OUR_PAGE = b'<link rel="icon" href="data:,"><title>'


def files_in(folder: Path) -> list[str]:
    """Every file and link below ``folder``, by its path from there. No link is followed."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def is_recording(name: str) -> bool:
    return _RECORDING.fullmatch(name) is not None


def is_result(path: Path) -> bool:
    """False for what a run writes even if it fails at once, such as a log's header."""
    if path.match("cpu*.csv"):
        with path.open("rb") as log:
            return bool(log.readline() and log.readline())
    if path.name == SUMMARY:
        return bool(json.loads(path.read_bytes()).get("complete"))
    return path.name not in (MANIFEST, CELL, "events.jsonl")


def own_files(folder: Path, manifest: Mapping[str, Any], summary: Mapping[str, Any]) -> list[str]:
    """The files that the run wrote, and that are still there.

    A run lists them when it ends. One that was killed, or is of format 1, has no list, and is
    known by the names that it claimed and by those that its kind writes.
    """
    kind, listed, claims = manifest["kind"], manifest.get("files"), _read_claims(folder)
    named, old = {MANIFEST, CLAIMS, *claims, *(listed or ())}, manifest["format"] == 1
    places = {".", *claims, *(_format_1_places(folder, manifest, summary) if old else ())}
    every_ue = summary.get("ues") if old and kind == "simulate" else None

    def is_own(name: str) -> bool:
        path = PurePosixPath(name)
        path = path.with_name(re.sub(rf"^{re.escape(DRAFT)}([0-9a-f]{{8}}-)?(?=.)", "", path.name))
        if name == REPORT:  # `sliceloop report` may add it at any time
            return _is_our_page(folder / name)
        if str(path) in named or listed is not None:
            return str(path) in named
        if old and path.name == CELL:
            return False
        if old and (log := KPI_LOG.fullmatch(path.name)):
            recorded = (folder / path.parent / PERIODS).exists()
            if not recorded or (every_ue and log[1] not in every_ue):
                return False
        if _may_write(kind, str(path)):
            return True
        if any((folder / above / MANIFEST).exists() for above in path.parents[:-1]):
            return False  # another run
        if kind in _UNRECORDED or str(path.parent) not in places:
            return False
        if plane := re.fullmatch(r"cpu-(.+)\.csv", path.name):
            return plane[1] in (SLICES if old else _slice_names(folder / path))
        return is_recording(path.name)

    return [name for name in files_in(folder) if not (folder / name).is_symlink() and is_own(name)]


def check_clear(folder: Path, kind: str, own: Iterable[str]) -> None:
    """Stop if a run of this kind might write over a file that is not among ``own``."""
    for name in sorted(set(files_in(folder)).difference(own)):
        if _may_write(kind, name):
            raise in_the_way(folder / name)


def in_the_way(path: Path) -> UserError:
    return UserError(f"{path}: is no file of this run's, and is in its way; move it")


def locked(folder: Path) -> ExitStack:
    """Take the folder's lock, which the system frees when the process ends, even by a kill."""
    import filelock

    held = ExitStack()
    try:
        held.enter_context(filelock.FileLock(folder.absolute() / LOCK, 0, thread_local=False))
    except filelock.Timeout:
        raise UserError(f"{folder}: is in use by a run; wait for it, or choose another") from None
    return held


def set_aside(folder: Path, names: list[str]) -> None:
    """Move an earlier run's files out of sight, from where ``put_back`` can fetch them."""
    shutil.rmtree(folder / REPLACED, ignore_errors=True)
    for number, name in enumerate(names):
        (folder / REPLACED).mkdir(exist_ok=True)
        # These two say whose the rest are, so they stay in case of a kill half-way.
        move = shutil.copy if name in (MANIFEST, CLAIMS) else shutil.move
        move(folder / name, folder / REPLACED / str(number))
    remove(folder, set(names) - {MANIFEST})


def put_back(folder: Path, names: list[str], was_new: bool) -> None:
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / REPLACED / str(number)).replace(folder / name)
    if names:
        (folder / REPLACED).rmdir()
    elif was_new and set(files_in(folder)) <= {LOCK}:
        shutil.rmtree(folder)


def remove(folder: Path, names: Iterable[str]) -> None:
    """Remove files, and the folders that this leaves empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()


def _may_write(kind: str, name: str) -> bool:
    if name in (SUMMARY, REPORT) or (kind not in _UNRECORDED and is_recording(name)):
        return True
    return kind in _BY_KIND and re.fullmatch(_BY_KIND[kind], name) is not None


def _read_claims(folder: Path) -> list[str]:
    file = folder / CLAIMS
    lines = file.read_text(encoding="utf-8").split("\n")[:-1] if file.is_file() else []
    return list(map(json.loads, lines))


def _is_our_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _OUR_PAGE in file.read(300)


def _slice_names(log: Path) -> Iterable[str]:
    from sliceloop.loop.recording import CellRecording

    return CellRecording(log.parent).slice_names


def _format_1_places(
    folder: Path, manifest: Mapping[str, Any], summary: Mapping[str, Any]
) -> Iterator[str]:
    """The folders of its recordings: a scenario's arms and cells, or a live run's cells."""
    if "directory" not in manifest:  # an export
        yield from (path.name for path in folder.glob("cell[0-9]*"))
    config, cells = manifest["config"], list(summary.get("cells", ()))
    for plan in config.get("plant", config).get("cells", ()):
        if isinstance(plan, dict) and "copies" in plan:
            cells += [plan["name"], *(f"{plan['name']}-{n + 1}" for n in range(plan["copies"]))]
    for arm in ("", *config.get("compare", ())):
        yield from (str(PurePosixPath(arm, cell)) for cell in ("", *cells))
