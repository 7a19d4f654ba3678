"""The run folder: what was run, on which inputs, and what came of it."""

import hashlib
import json
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

from sliceloop import __version__
from sliceloop.core.errors import UserError
from sliceloop.files.output import write_json

FORMAT_VERSION = 1
MANIFEST = "run.json"
SUMMARY = "summary.json"
PERIODS = "periods.jsonl"


@dataclass(frozen=True)
class Run:
    """A folder that holds one run.

    Attributes:
        kind: The command that made it, such as ``simulate`` or ``cpu compare``.
        config: Everything needed to run it again, the seed included.
        directory: The working folder, from which any relative path in ``config`` starts.
        inputs: The SHA-256 of each input file, by path.
    """

    path: Path
    kind: str
    config: Mapping[str, Any]
    inputs: Mapping[str, str]
    version: str
    directory: Path

    @classmethod
    def create(
        cls,
        path: Path | str | None,
        kind: str,
        config: Mapping[str, Any],
        inputs: Iterable[Path] = (),
        force: bool = False,
    ) -> "Run":
        """Start a run in a new or empty folder, and write it inside a ``with`` block.

        Args:
            path: None is a temporary folder, which lasts as long as the ``Run``.
            force: Replace an earlier run.
        """
        if path is None:
            run = cls.create(tempfile.mkdtemp(prefix="sliceloop-"), kind, config, inputs)
            weakref.finalize(run, shutil.rmtree, run.path, ignore_errors=True)
            return run
        path = Path(path)
        files = [file.resolve() for file in inputs]
        if path.exists() and any(path.iterdir()):
            if not (path / MANIFEST).is_file():
                raise UserError(f"{path}: holds other files; choose a new or empty folder")
            if not force:
                raise UserError(f"{path}: holds a run already; choose another or pass --force")
            cls.open(path)
            if any(file.is_relative_to(path.resolve()) for file in files):
                raise UserError(f"{path}: holds this run's own input; choose another folder")
            shutil.rmtree(path.resolve())
        hashes = {str(file): sha256(file) for file in files}
        path.resolve().mkdir(parents=True, exist_ok=True)
        manifest = {"kind": kind, "config": config, "inputs": hashes, "version": __version__}
        write_json(path / MANIFEST, {"format": FORMAT_VERSION, **manifest, "directory": Path.cwd()})
        return cls.open(path)

    @classmethod
    def open(cls, path: Path | str) -> "Run":
        path = Path(path)
        try:
            saved = json.loads((path / MANIFEST).read_text(encoding="utf-8"))
            if saved["format"] > FORMAT_VERSION:
                raise UserError(
                    f"{path}: run format {saved['format']} is too new; upgrade sliceloop"
                )
            kind, config, inputs, version = itemgetter("kind", "config", "inputs", "version")(saved)
            return cls(path, kind, config, inputs, version, Path(saved.get("directory", ".")))
        except (FileNotFoundError, NotADirectoryError, json.JSONDecodeError, KeyError) as error:
            raise UserError(f"{path}: no readable {MANIFEST}; give a run's --out folder") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """End the writing."""

    def file(self, name: str) -> Path:
        """Where to write one of the run's own files or folders of recordings."""
        return self.path / name

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_json(self.path / SUMMARY, summary)

    @property
    def summary(self) -> dict[str, Any]:
        """The summary, which is empty for a run that was killed before it wrote one."""
        file = self.path / SUMMARY
        return json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
