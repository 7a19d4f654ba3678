"""Public datasets, fetched at a pinned commit and checked against it.

A commit's id is a hash over its tree, and so over every file. Git checks what it fetches against
that id, so the id alone vouches for the data, from whichever mirror it came.
"""

import logging
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from sliceloop.core.errors import UserError

_log = logging.getLogger(__name__)

_MARKER = "sliceloop-dataset"
_LFS_POINTER = b"version https://git-lfs"
_SETTINGS = (
    "core.autocrlf=false",
    "core.sparseCheckout=true",
    "core.sparseCheckoutCone=false",
    "core.symlinks=false",
    "core.fileMode=false",
    f"core.hooksPath={os.devnull}",
    "advice.detachedHead=false",
    "http.lowSpeedLimit=100",
    "http.lowSpeedTime=60",
)


@dataclass(frozen=True)
class Dataset:
    """Some top-level ``paths`` of a Git repository at one commit."""

    name: str
    url: str
    commit: str
    paths: tuple[str, ...]
    credit: str


@dataclass(frozen=True)
class Fetched:
    """A checked copy. ``cached`` is true if nothing had to be fetched or restored."""

    path: Path
    commit: str
    files: int
    bytes: int
    cached: bool


DATASETS = {
    "tractor": Dataset(
        "tractor",
        "https://github.com/genesys-neu/TRACTOR.git",
        "f2f052cbf541e25f561fae0a9ae8dbe4a9931702",
        ("raw", "logs", "LICENSE"),
        "TRACTOR, by Groen et al., under the MIT licence",
    )
}


def cache_folder(dataset: Dataset) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "sliceloop" / dataset.name


def fetch(dataset: Dataset, folder: Path | str | None = None, force: bool = False) -> Fetched:
    """Make sure that ``folder``, by default the user's cache, holds the dataset intact.

    Missing files are restored. Files that were changed are restored only with ``force``.
    """
    copy = _Copy(dataset, Path(folder or cache_folder(dataset)).absolute())
    cached = copy.is_checked_out()
    if not cached:
        copy.download()
    if faulty := copy.faulty():
        changed = [name for name in faulty if (copy.folder / name).exists()]
        if changed and not force:
            raise UserError(
                f"{copy.folder / changed[0]}: differs from commit {dataset.commit[:7]}, as do "
                f"{len(changed) - 1} other files; pass force=True to restore them"
            )
        copy.restore(faulty)
        if still := copy.faulty():
            raise UserError(f"{copy.folder / still[0]}: is still wrong; delete {copy.folder}")
    files = [copy.folder / name for name in copy.names()]
    if pointers := [file for file in files if _is_pointer(file)]:
        _log.warning("%d files, such as %s, are only Git LFS pointers", len(pointers), pointers[0])
    size = sum(file.stat().st_size for file in files)
    return Fetched(copy.folder, dataset.commit, len(files), size, cached and not faulty)


def _is_pointer(file: Path) -> bool:
    return file.stat().st_size < 200 and file.read_bytes().startswith(_LFS_POINTER)


class _Copy:
    def __init__(self, dataset: Dataset, folder: Path) -> None:
        if shutil.which("git") is None:
            raise UserError("fetching needs the program git; install it, as with apt install git")
        self.dataset, self.folder = dataset, folder
        self.marker = folder / ".git" / _MARKER
        if folder.exists() and any(folder.iterdir()) and not self.marker.exists():
            raise UserError(f"{folder}: holds other files; choose a new or empty folder")

    def is_checked_out(self) -> bool:
        return self.marker.exists() and self.marker.read_text() == self.dataset.commit

    def download(self) -> None:
        dataset, git = self.dataset, self.folder / ".git"
        (git / "info").mkdir(parents=True, exist_ok=True)
        self.marker.touch()
        self._git("init", "--quiet")
        (git / "info/sparse-checkout").write_text("".join(f"/{p}\n" for p in dataset.paths))
        (git / "info/attributes").write_text("* -text -filter -ident\n")  # bytes as committed
        self._git("config", "--", "remote.origin.url", dataset.url)
        _log.info("fetching %s from %s", dataset.credit, dataset.url)
        self._git("fetch", "--depth=1", "--filter=blob:none", "origin", dataset.commit, loud=True)
        self._git("checkout", "--force", "--detach", dataset.commit, loud=True)
        self.marker.write_text(dataset.commit)

    def restore(self, names: list[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)
        self._git("checkout", self.dataset.commit, "--", *names)

    def names(self) -> list[str]:
        return self._git("ls-files", "-z", "--", *self.dataset.paths).split("\0")[:-1]

    def faulty(self) -> list[str]:
        """The wanted files that are missing, or differ from the commit's."""
        options = "--porcelain", "-z", "--no-renames", "--untracked-files=no"
        listing = self._git("status", *options, "--", *self.dataset.paths)
        return [entry[3:] for entry in listing.split("\0")[:-1]]

    def _git(self, *arguments: str, loud: bool = False) -> str:
        """Run Git in the copy. A ``loud`` command draws its progress on a terminal."""
        environment = os.environ | {
            "GIT_DIR": str(self.folder / ".git"),
            "GIT_WORK_TREE": str(self.folder),
            "GIT_INDEX_FILE": str(self.folder / ".git/index"),
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_TERMINAL_PROMPT": "0",
        }
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        result = subprocess.run(
            ["git", *settings, *arguments],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=None if loud and sys.stderr.isatty() else subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode:
            cause = (result.stderr or "see above").strip().splitlines()[-1]
            raise UserError(
                f"{self.dataset.url}: git {arguments[0]} failed ({cause}); "
                "check the network and run it again, or pass --url with a mirror"
            )
        return result.stdout
