"""A run and its folder: what was run, on which inputs, and what came of it."""

import hashlib
import json
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, cast

from sliceloop import __version__
from sliceloop.core.errors import UserError
from sliceloop.files.output import check_output, naming, to_json, write_json
from sliceloop.loop import layout
from sliceloop.loop.layout import CLAIMS, LOCK, MANIFEST, REPLACED, REPORT, SUMMARY

if TYPE_CHECKING:
    import plotly.graph_objects as go
    import polars as pl

    from sliceloop.loop.recording import CellRecording

FORMAT_VERSION = 2

Figures = dict[str, Any]


class Summary(TypedDict, total=False):
    """What ``--json`` prints. Each kind of run has some of these keys, and may add its own.

    A figure that could not be measured is None.
    """

    complete: bool
    seconds: float
    periods: int
    violation_share: float | None
    score: float | None
    mean_millicores: float | None
    slices: dict[str, Figures]
    cells: dict[str, Figures]
    ues: dict[str, Figures]
    arms: dict[str, Figures]
    policies: dict[str, Figures]
    controllers: dict[str, Figures]
    differences: dict[str, Figures]
    rounds: list[Figures]
    runs: list[Figures]
    beta_target: float


class Run:
    """A run's results, and the folder that holds them. ``Run(path)`` opens one.

    The tables have the columns ``arm`` and ``cell`` where the run has several. They are read from
    the folder each time, so they also follow a run that is still going.

    Attributes:
        kind: The command that made it, such as ``simulate`` or ``cpu compare``.
        config: Everything needed to run it again, the seed included.
        inputs: The SHA-256 of each input file, by path.
        directory: The working folder, from which any relative path in ``config`` starts.
        format: The version of the folder's layout, and of ``config``.
        withdrawn: Whether it gave the folder back to the run that it was to replace.
    """

    def __init__(self, path: "Path | str | Run") -> None:
        self.path = Path(path).absolute()
        self._held, self._claimed = ExitStack(), set[str]()
        self._undo: Callable[[], None] | None = None
        self.withdrawn = False
        try:
            saved = self._manifest = json.loads((self.path / MANIFEST).read_bytes())
            self.format = int(saved["format"])
            if self.format <= FORMAT_VERSION:
                self.kind, self.version = str(saved["kind"]), str(saved["version"])
                self.config: dict[str, Any] = dict(saved["config"])
                self.inputs: dict[str, str] = dict(saved["inputs"])
                self.directory = Path(saved.get("directory", "."))
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{Path(path)}: has no {MANIFEST} of sliceloop's; give a run's --out folder"
            ) from error
        if self.format > FORMAT_VERSION:
            raise UserError(f"{self.path}: run format {self.format} is too new; upgrade sliceloop")

    @classmethod
    def open(cls, path: "Path | str | Run") -> Self:
        return cls(path)

    @classmethod
    def create(
        cls,
        path: Path | str | None,
        kind: str,
        config: Mapping[str, Any],
        inputs: Iterable[Path | str] = (),
        force: bool = False,
        origin: "Run | None" = None,
    ) -> Self:
        """Start a run in a new or empty folder, and write it inside a ``with`` block.

        The folder is locked until the block ends. If the block fails before anything was
        recorded, the folder is put back as it was.

        Args:
            path: None is a temporary folder, which lasts as long as the ``Run``.
            inputs: Every file that the run reads.
            force: Replace the files of an earlier run. No other file is touched.
            origin: The run that this one is a copy of.
        """
        manifest = _manifest(kind, config, inputs)
        if origin:
            manifest |= {"format": origin.format, "version": origin.version, "directory": "."}
        folder = Path(tempfile.mkdtemp(prefix="sliceloop-") if path is None else path)
        holds = {file.name for file in folder.iterdir()} - {LOCK} if folder.exists() else None
        if holds and MANIFEST not in holds:
            raise UserError(f"{folder}: holds other files; choose a new or empty folder")
        folder.resolve().mkdir(parents=True, exist_ok=True)
        with layout.locked(folder) as held:
            earlier = cls(folder).files if (folder / MANIFEST).exists() else []
            if earlier and not force:
                raise UserError(f"{folder}: holds a run already; choose another or pass force=True")
            for name in earlier:
                if str(folder.resolve() / name) in manifest["inputs"]:
                    raise UserError(f"{folder}: holds this run's own input, {name}; choose another")
            layout.check_clear(folder, kind, earlier)
            layout.set_aside(folder, earlier)
            write_json(folder / MANIFEST, manifest)
            run = cls(folder)
            run._held = held.pop_all()
        run._undo = partial(layout.put_back, run.path, earlier, holds is None)
        if path is None:
            weakref.finalize(run, shutil.rmtree, run.path, ignore_errors=True)
        return run

    @classmethod
    def resume(
        cls,
        path: Path | str | None,
        kind: str,
        config: Mapping[str, Any],
        inputs: Iterable[Path | str] = (),
        force: bool = False,
        *,
        growing: Collection[str] = (),
        migrate: Callable[["Run"], Mapping[str, Any]] = lambda run: run.config,
    ) -> Self:
        """Go on with the run in ``path`` if it has these settings and inputs, or else ``create``.

        Args:
            growing: The keys, at any depth, whose values may have been raised.
            migrate: Gives the earlier run's ``config`` in today's form.
        """
        if path is None or force or not Path(path, MANIFEST).is_file():
            return cls.create(path, kind, config, inputs, force)
        manifest = _manifest(kind, config, inputs)
        with layout.locked(Path(path)) as held:
            earlier = cls(path)
            fix = "repeat its options to resume it, choose another folder, or pass force=True"
            if earlier.kind != kind:
                raise UserError(f"{path}: holds a run of `{earlier.kind}`; {fix}")
            before, now = (json.loads(to_json(one)) for one in (migrate(earlier), config))
            for key, was, wanted in differences(before, now):
                raised = all(isinstance(n, int | float) for n in (was, wanted)) and wanted > was
                if not (raised and key.rpartition(".")[2] in growing):
                    name = key.partition(".")[2] or key
                    raise UserError(f"{path}: holds a run whose {name} is {was}; {fix}")
            if changed := earlier._changed(manifest["inputs"]):
                raise UserError(
                    f"{path}: its input files have changed since ({changed[0]}); restore them or "
                    "pass force=True"
                )
            kept = earlier.files
            layout.check_clear(earlier.path, kind, kept)
            earlier._claim(kept)
            write_json(earlier.path / MANIFEST, manifest)
            run = cls(path)
            run._held, run._claimed = held.pop_all(), set(kept)
        return run

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._held, suppress(OSError):  # on a full disk, the claims still say what is ours
            files = [name for name in self.files if name != CLAIMS]
            # After Ctrl-C an empty run stays, unless an earlier one would be lost for it.
            failed = error and (issubclass(error, Exception) or (self.path / REPLACED).exists())
            empty = failed and not any(layout.is_result(self.path / f) for f in files)
            if self._undo and (empty or self.withdrawn):
                layout.remove(self.path, [*files, CLAIMS])
                self._undo()
                return
            shutil.rmtree(self.path / REPLACED, ignore_errors=True)
            self._manifest["files"] = files
            write_json(self.path / MANIFEST, self._manifest)
            (self.path / CLAIMS).unlink(missing_ok=True)
            self._claimed.clear()

    def withdraw(self) -> bool:
        """For a run with nothing to record: keep the earlier run, and say whether there is one."""
        self.withdrawn = (self.path / REPLACED).exists()
        return self.withdrawn

    def file(self, name: str) -> Path:
        """Where to write one of the run's own files, or a folder for one recording.

        A name that something else in the folder already has is refused.
        """
        path, name = self.path / name, Path(name).as_posix()
        if name == "." or name in self._claimed:
            return path
        above = [self.path / parent for parent in Path(name).parents[:-1]]
        taken = [path] if path.is_file() or path.is_symlink() else []
        taken += [file for file in path.glob("*") if layout.is_recording(file.name)]
        taken += [run for folder in (path, *above) if (run := folder / MANIFEST).exists()]
        if taken and (others := set(taken) - {self.path / own for own in self.files}):
            raise layout.in_the_way(min(others))
        path.parent.mkdir(parents=True, exist_ok=True)
        if name != REPORT and not path.is_file():
            self._claim([name])
        return path

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_json(self.file(SUMMARY), summary)

    @property
    def files(self) -> list[str]:
        """The files that the run wrote, by their path in its folder."""
        summary: Mapping[str, Any] = {}
        with suppress(UserError):
            summary = self.summary
        return layout.own_files(self.path, self._manifest, summary)

    @property
    def summary(self) -> Summary:
        """Its figures, as ``--json`` prints them. A run that was killed may have none."""
        file = self.path / SUMMARY
        try:
            return cast(Summary, dict(json.loads(file.read_bytes())) if file.exists() else {})
        except (ValueError, TypeError) as error:
            raise UserError(f"{file}: is damaged; restore it, or run again") from error

    @property
    def arms(self) -> dict[str, Figures]:
        """The figures of each thing that was compared. A lone result has the empty name."""
        summary = self.summary
        compared = summary.get("arms") or summary.get("policies") or summary.get("controllers")
        return compared or {"": dict(summary)}

    @property
    def recordings(self) -> "dict[tuple[str, str], CellRecording]":
        """By arm and cell. Either name is empty where the run has only one."""
        from sliceloop.loop.recording import find_recordings

        arms, found = {*self.arms, *(self.config.get("compare") or ())}, {}
        for name, recording in find_recordings(self.path).items():
            parts = Path(name).parts
            if len(parts) < 2:
                parts = (name, "") if name in arms else ("", "".join(parts))
            found[parts[0], parts[1]] = recording
        return found

    @property
    def slices(self) -> "pl.DataFrame":
        """A row for each slice, with its figures from the summary."""
        import polars as pl

        rows = []
        for arm, figures in self.arms.items():
            cells = {"": figures} if "slices" in figures else figures.get("cells", {})
            for cell, one in cells.items():
                place = {key: name for key, name in (("arm", arm), ("cell", cell)) if name}
                rows += [{**place, "slice": k, **row} for k, row in one.get("slices", {}).items()]
        return pl.DataFrame(rows, infer_schema_length=None)

    @property
    def periods(self) -> "pl.DataFrame":
        """A row for each period: the split or shares, and a list for each value of the UEs."""
        return self._table(lambda recording: recording.periods)

    @property
    def ues(self) -> "pl.DataFrame":
        """A row for each UE in each period: its slice, class, rate, queue and delay."""
        return self._table(lambda recording: recording.ues)

    @property
    def kpis(self) -> "pl.DataFrame":
        """A row for each report of each UE, with the KPIs that controllers saw."""
        return self._table(lambda recording: recording.kpis)

    @property
    def cpu(self) -> "pl.DataFrame":
        """A row for each second of each user plane."""
        return self._table(lambda recording: recording.cpu())

    def report(self, path: Path | str | None = None, chart: int | None = None) -> Path:
        """Write its HTML page, by default as ``report.html`` in its folder.

        A ``path`` that ends in .pdf, .svg or .png gets the page's ``chart``, or its first.
        """
        from sliceloop.report.runs import write_report

        page = self.file(REPORT) if path is None else Path(path)
        check_output(page, (self.path / name for name in self.files if name != REPORT), force=True)
        write_report([self.path], page, chart)
        return page

    def plot(self, arm: str | None = None, cell: str | None = None) -> "go.Figure":
        """One recording over time, by default the first."""
        from sliceloop.report.history import overview

        found = self.recordings
        for (its_arm, its_cell), recording in found.items():
            if arm in (None, its_arm) and cell in (None, its_cell):
                return overview(recording)
        raise UserError(f"{self.path}: has no such recording; its arms and cells are {list(found)}")

    def export(self, out: Path | str, key: Path | str | None = None) -> "Run":
        """A copy for sharing, with pseudonyms. ``key`` is a new file for the table of them."""
        from sliceloop.loop.export import export_run

        export_run(self, out, key)
        return Run(out)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Run of `{self.kind}` in {self.path}>"

    def _repr_html_(self) -> str:
        from sliceloop.report.views import notebook_html

        return notebook_html(self)

    def _table(self, read: "Callable[[CellRecording], pl.DataFrame]") -> "pl.DataFrame":
        import polars as pl

        from sliceloop.loop.recording import stacked

        tables = []
        for (arm, cell), recording in self.recordings.items():
            place = (pl.lit(v).alias(key) for key, v in (("arm", arm), ("cell", cell)) if v)
            if (table := read(recording)).width:
                tables.append(table.select(*place, pl.all()))
        return stacked(tables)

    def _claim(self, names: Collection[str]) -> None:
        """Note names before their files are written, so that they are known after a kill."""
        with naming(self.path / CLAIMS), (self.path / CLAIMS).open("a", encoding="utf-8") as file:
            file.write("".join(f"{json.dumps(name)}\n" for name in names))
        self._claimed.update(names)

    def _changed(self, inputs: Mapping[str, str]) -> list[str]:
        """The inputs that differ from its own. A file may have moved, and format 1 missed some."""
        before, now = set(self.inputs.values()), set(inputs.values())
        edited = [
            name for name, hashed in inputs.items() if self.inputs.get(name, hashed) != hashed
        ]
        gone = [name for name, hashed in self.inputs.items() if hashed not in now]
        added = [name for name, hashed in inputs.items() if hashed not in before]
        return edited + gone + (added if self.format > 1 else [])


def differences(first: Any, second: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each dotted key at which two JSON values differ, with both values."""
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    if isinstance(first, dict) and isinstance(second, dict):
        for name in first | second:
            yield from differences(first.get(name), second.get(name), f"{key}.{name}".lstrip("."))
    elif first != second:
        yield key, first, second


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _manifest(kind: str, config: Mapping[str, Any], inputs: Iterable[Path | str]) -> dict[str, Any]:
    hashes = {str(file): sha256(file) for file in dict.fromkeys(Path(f).resolve() for f in inputs)}
    made = {"version": __version__, "directory": Path.cwd(), "files": None}
    return {"format": FORMAT_VERSION, "kind": kind, "config": config, "inputs": hashes, **made}
