"""The files in a folder, and the class of each."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.core.slices import Label, class_from_prefix, parse_class

_log = logging.getLogger(__name__)

MANIFEST = "manifest.csv"
#: Lists the user's own classes, so that the names in its folder and below can start with them.
OWN_CLASSES = "classes.txt"
TABLE_SUFFIXES = (".csv", ".tsv")
TEXT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".log", ".txt", ".out", "")
DATA_SUFFIXES = (*TABLE_SUFFIXES, ".pcap", ".pcapng", ".cap")


@dataclass(frozen=True)
class Labelled:
    """A trace or log of one class.

    Attributes:
        group: Files that belong on one side of a split, such as one recording day's.
    """

    path: Path
    label: Label
    group: str | None = None


def stem(path: Path) -> str:
    """A file's name without its suffix and any ``.gz``."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def suffix(path: Path) -> str:
    """A file's suffix in lower case, looking past any ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def data_files(folder: Path, suffixes: Collection[str] = DATA_SUFFIXES) -> list[Path]:
    """The files at any depth under ``folder``, sorted, less hidden files and manifests.

    A file that is there both gzipped and plain counts once.
    """
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder; check the path")
    files = {
        path
        for path in folder.rglob("*")
        if suffix(path) in suffixes
        and path.name.lower() not in (MANIFEST, OWN_CLASSES)
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and path.is_file()
    }
    return sorted(p for p in files if p.suffix != ".gz" or p.with_suffix("") not in files)


def label_of(path: Path, root: Path | None = None, own: Collection[str] = ()) -> Label | None:
    """The class that a file's name starts with, or else the nearest folder's, up to ``root``.

    Args:
        own: The user's classes, beside those that these folders list.
    """
    path = path.absolute()
    depth = len(path.relative_to(root.absolute()).parts) if root else 1
    own = [*own, *(name for folder in path.parents[: depth + 1] for name in _own_classes(folder))]
    labels = (class_from_prefix(place.name, own) for place in (path, *path.parents[:depth]))
    return next((found for found in labels if found is not None), None)


def shows(path: Path, label: Label) -> bool:
    """Whether a file's name, or its folder's, starts with this class."""
    return label_of(path, own=[label] if isinstance(label, str) else []) == label


def declare_class(path: Path, label: Label | None) -> None:
    """List a class of the user's own beside a file whose name shows it."""
    if isinstance(label, str) and label_of(path) != label and shows(path, label):
        with (path.parent / OWN_CLASSES).open("a+", encoding="utf-8") as file:
            file.seek(0)
            file.write(f"{label}\n" if file.read()[-1:] in "\n" else f"\n{label}\n")


def _own_classes(folder: Path) -> list[str]:
    if not (file := folder / OWN_CLASSES).is_file():
        return []
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
        labels = [parse_class(line) for line in lines if line.strip()]
    except UnicodeError:
        raise UserError(f"{file}: is not UTF-8; save it as UTF-8") from None
    except UserError as error:
        raise UserError(f"{file}: {error}, one on each line") from None
    return [label for label in labels if isinstance(label, str)]


def _named(path: Path) -> Label | None:
    return class_from_prefix(path.name, _own_classes(path.parent))


def labelled_files(folder: Path | str, suffixes: Collection[str] = DATA_SUFFIXES) -> list[Labelled]:
    """Every file under ``folder`` whose class is known.

    A ``manifest.csv`` in the folder, with columns ``file``, ``class`` and optionally ``group``,
    lists the files. Without one, the class starts the name of the file or of a folder above it.
    ``folder`` may also be a manifest under any name, or one labelled file.
    """
    folder = Path(folder)
    if manifest := _manifest(folder):
        return _read_manifest(manifest)
    if folder.is_file() and (label := _named(folder)) is not None:
        return [Labelled(folder, label)]
    files = data_files(folder, suffixes)
    labels = {path: label_of(path, folder) for path in files}
    found = [Labelled(path, label) for path, label in labels.items() if label is not None]
    if not found:
        raise UserError(
            f"{folder}: no file's class is known; start file or folder names with mmtc, urllc, "
            f"embb, ctrl or a class that you list in {OWN_CLASSES}, or add a {MANIFEST} with the "
            "columns file and class"
        )
    if others := [path.name for path, label in labels.items() if label is None]:
        _log.warning(
            "%s: left out %d files of unknown class, such as %s; list your own classes in %s",
            *(folder, len(others), others[0], OWN_CLASSES),
        )
    return found


def listed_files(source: Path) -> list[Path]:
    """The manifest that ``source`` is or holds, and the files in it. Empty if there is none."""
    if manifest := _manifest(source):
        with suppress(UserError):  # it is a log, or its fault is reported when it is used
            return [manifest, *(entry.path for entry in _read_manifest(manifest))]
    return []


def _manifest(source: Path) -> Path | None:
    if source.is_dir():
        return next((path for path in source.iterdir() if path.name.lower() == MANIFEST), None)
    unlabelled = _named(source) is None or MANIFEST in source.name.lower()
    return source if source.is_file() and unlabelled else None


def _read_manifest(path: Path) -> list[Labelled]:
    from sliceloop.files.tables import Column, read_table

    columns = (
        Column("file", ("path", "filename", "trace", "log", "name"), "text", required=True),
        Column("class", ("label", "slice", "type"), "text", required=True),
        Column("group", ("day", "recording day", "date"), "text"),
    )
    table = read_table(path, columns, short_rows=True)
    if table.damaged:
        raise UserError(f"{path}: line {table.damaged[0]} has too many cells; quote any commas")
    found: dict[Path, Labelled] = {}
    groups: dict[str, str] = {}
    for line, row in zip(table.lines, table.frame.iter_rows(named=True), strict=True):
        if group := " ".join((row.get("group") or "").split()):  # Monday and monday are one day
            row["group"] = groups.setdefault(group.casefold(), group)
        try:
            entry = _entry(path.parent, row)
            if found.setdefault(entry.path, entry) != entry:
                raise UserError(f"{row['file']} is listed twice, differently; keep one line")
        except UserError as error:
            raise UserError(f"{path}: line {line}: {error}") from None
    if not found:
        raise UserError(f"{path}: lists no file; add a line for each")
    return list(found.values())


def _entry(folder: Path, row: dict[str, str | None]) -> Labelled:
    name = (row["file"] or "").replace("\\", "/")
    path = next((p for p in (folder / name, folder / f"{name}.gz") if p.is_file()), None)
    if path is None:
        raise UserError(f"there is no file {name!r}; give paths from the manifest's folder")
    return Labelled(path, parse_class(row["class"] or ""), row.get("group"))
