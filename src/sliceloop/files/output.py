"""Writing files without losing what was there."""

import json
import math
import secrets
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError

DRAFT = ".draft-"
_RESULTS = (".html", ".npz")  # kept beside the data that they were made from


def check_output(out: Path, inputs: Iterable[str | Path | None], force: bool) -> None:
    """Stop before any work if writing ``out`` would replace an input, or any file unasked.

    Args:
        inputs: What the command reads. A folder stands for the files in it, other than pages and
            models. None, and names that are no file, are passed over.
    """
    if not out.is_file():
        return
    for source in (Path(name) for name in inputs if name and Path(name).exists()):
        inside = out.resolve().is_relative_to(source.resolve()) and out.suffix not in _RESULTS
        if inside or out.samefile(source):
            raise UserError(f"{out}: is a file being read; choose another name")
    if out.stat().st_size and not force:
        raise UserError(f"{out}: already exists; choose another name or pass force=True")


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[Path]:
    """Yield a path to write, which becomes ``path`` in one step if the block succeeds.

    A link stays, and its target is replaced. A device or pipe is written to directly.

    Args:
        mode: The file's permissions. By default it keeps those that it had.
    """
    target = path.resolve()
    draft = target.parent / f"{DRAFT}{secrets.token_hex(4)}-{path.name}"
    with naming(path, draft):
        if path.exists() and not target.is_file():
            yield path
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if mode is None and target.exists():
            mode = stat.S_IMODE(target.stat().st_mode)
        try:
            draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
            yield draft
            if mode is not None:
                draft.chmod(mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def naming(path: Path, draft: Path | None = None) -> Iterator[None]:
    """Give ``path`` to an error that names no file, as a full disk's does, or only its draft."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and str(error.filename) != str(draft):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON: NumPy values become plain ones, and NaN or infinity becomes null."""
    return json.dumps(_plain(value), indent=indent, default=str)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(to_json(value, indent=2) + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner could read at any moment."""
    with replacing(path, mode=0o600) as draft:
        draft.write_text(text, encoding="utf-8")
