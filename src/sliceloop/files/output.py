"""Writing files without losing what was there."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError


def refuse_overwrite(path: Path, force: bool) -> None:
    """Stop before any work if ``path`` would be replaced unasked."""
    if path.is_file() and path.stat().st_size and not force:
        raise UserError(f"{path}: already exists; choose another name or pass --force")


def files_among(names: Iterable[str | Path | None]) -> list[Path]:
    """The files among names that may also be built-in ones, or have settings after a comma."""
    tried = (Path(part) for name in names if name for part in (name, str(name).split(",")[0]))
    return [path for path in dict.fromkeys(tried) if path.is_file()]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, which becomes ``path`` in one step if the block succeeds."""
    if path.exists() and not path.is_file():
        yield path  # a device or pipe must be written to, never replaced
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
