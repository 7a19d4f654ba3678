"""One controller for each live target, and what the target had, kept on disk until it is back."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError, unknown

FORMAT_VERSION = 2


class OwnedError(UserError):
    """A running controller has the target."""


@dataclass(frozen=True)
class Original:
    """What a live target had before any run changed it.

    Attributes:
        kind: ``cpu``, ``scope``, ``ocudu`` or ``e2``, which says who can restore it.
        key: Tells the target from all others, of any kind.
        name: What messages call the target.
        address: How a later process, in any working folder, reaches the target.
        value: What to put back. Like ``address``, it is plain JSON.
    """

    kind: str
    key: str
    name: str
    address: Any
    value: Any


class Claim:
    """Sole control of a target, for a ``with`` block. The kernel ends it if the process dies.

    Attributes:
        original: What is on disk. On entry, that is what an earlier run failed to put back, so
            it takes the place of whatever the target now reports.
    """

    def __init__(self, kind: str, key: str, name: str) -> None:
        self._kind, self._key, self._name = kind, key, name
        self._file = state_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
        self._locks = ExitStack()
        self.original: Original | None = None

    def __enter__(self) -> "Claim":
        _make_private(self._file.parent)
        lock = self._file.with_suffix(".lock")
        with ExitStack() as locks:
            locks.enter_context(_locked(lock, os.O_CREAT, self._name))
            locks.callback(lock.unlink, missing_ok=True)
            self.original = _read(self._file) if self._file.exists() else None
            self._locks = locks.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    def lock(self, path: Path) -> None:
        """Also lock the target's own file or folder, which shuts out other users' controllers."""
        self._locks.enter_context(_locked(path, 0, self._name))

    def keep(self, address: Any, value: Any) -> None:
        """Save the original, or a fuller one. Call this before the command that changes it."""
        original = Original(self._kind, self._key, self._name, address, value)
        text = json.dumps({"format": FORMAT_VERSION, **vars(original)}, indent=2)
        draft = self._file.with_suffix(".draft")
        try:
            with draft.open("w", encoding="utf-8") as file:
                file.write(text + "\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._file)
        except OSError as error:
            raise _unusable(self._file.parent, error.strerror) from error
        self.original = _read(self._file)

    def forget(self) -> None:
        """Delete the original, once it has read back from the target or the target is gone."""
        self._file.unlink(missing_ok=True)
        self.original = None


#: Puts ``claim.original`` back, and returns ``restored``, or ``gone`` if the target no longer
#: exists. It raises ``UserError`` or ``OSError`` if it cannot, and the original is then kept.
Restorer = Callable[[Claim], str]


def state_folder() -> Path:
    """Where originals are kept. It outlasts a reboot, as a pod's limit does."""
    if chosen := os.environ.get("SLICELOOP_STATE"):
        return Path(chosen).absolute()
    user = os.geteuid()
    usual = Path(os.path.expanduser("~/.sliceloop") if user else "/var/lib/sliceloop")  # noqa: PTH111
    for folder in (usual, Path(f"/var/tmp/sliceloop-{user}")):
        if folder.is_absolute() and os.access(
            folder if folder.is_dir() else folder.parent, os.W_OK
        ):
            return folder
    return Path(tempfile.gettempdir(), f"sliceloop-{user}")


def originals() -> list[Original]:
    """Every readable original on disk, those of running controllers included."""
    saved = []
    for file in _files():
        try:
            saved.append(_read(file))
        except (FileNotFoundError, UserError):  # `restore_leftovers` reports a damaged one
            continue
    return saved


def restore_leftovers(restorers: Mapping[str, Restorer]) -> dict[str, str]:
    """Put back what killed runs left of these kinds, and say what became of each target."""
    outcomes = {}
    for file in _files():
        name = str(file)
        try:
            saved = _read(file)
            if saved.kind not in restorers:
                continue
            name = saved.key if saved.name in outcomes else saved.name
            with Claim(saved.kind, saved.key, name) as claim:
                # Its owner may have finished since the file was read.
                outcomes[name] = restorers[saved.kind](claim) if claim.original else "restored"
                claim.forget()
        except OwnedError:
            outcomes[name] = "in use"
        except (OSError, UserError) as error:
            outcomes[name] = f"failed: {error}"
    return outcomes


def forget_leftover(target: str) -> Original:
    """Drop the original of the target with this name or key, and return it."""
    saved = originals()
    named = [one for one in saved if target in (one.name, one.key)]
    if not saved:
        raise UserError(f"no original of {target}, or of any other target, is saved")
    if not named:
        raise unknown("target", target, [one.name for one in saved])
    if len(named) > 1:
        keys = ", ".join(repr(one.key) for one in named)
        raise UserError(f"several targets are called {target}; give one of {keys}")
    with Claim(named[0].kind, named[0].key, named[0].name) as claim:
        claim.forget()
    return named[0]


def _files() -> list[Path]:
    folder = state_folder()
    if folder.exists():
        _make_private(folder)
    return sorted(folder.glob("[!.]*.json"))


def _read(file: Path) -> Original:
    try:
        saved = json.loads(file.read_text(encoding="utf-8"))
        version = saved.pop("format")
        if version == 1:
            address = {"host": saved["host"], "folder": saved["folder"]}
            return Original("cpu", saved["instance"], saved["name"], address, saved["original"])
        if version <= FORMAT_VERSION:
            return Original(**saved)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{file}: damaged; put its target right by hand and delete it") from error
    raise UserError(f"{file}: written by a newer sliceloop; restore it with that one")


def _make_private(folder: Path) -> None:
    """Whoever can write an original chooses what a restore does, so only this user may."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(folder, error.strerror) from error
    owners = {folder.lstat().st_uid, folder.stat().st_uid}
    if owners - {0, os.geteuid()} or folder.stat().st_mode & 0o002:
        raise _unusable(folder, "other users can write to it")
    if not os.access(folder, os.W_OK):
        raise _unusable(folder, "it is read-only")


def _unusable(folder: Path, cause: str | None) -> UserError:
    return UserError(
        f"{folder}: cannot keep a live system's original settings there ({cause}); "
        "set SLICELOOP_STATE to a folder of your own"
    )


@contextmanager
def _locked(path: Path, flags: int, name: str) -> Iterator[None]:
    import fcntl  # Windows has none, and needs none until it controls something

    descriptor = os.open(path, os.O_RDONLY | flags, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last owner may have removed the file between our opening and locking it.
            held = os.path.samestat(path.stat(), os.fstat(descriptor))
        except (BlockingIOError, FileNotFoundError):
            held = False
        if not held:
            raise OwnedError(f"{name}: another sliceloop controls it; stop that one first")
        yield
    finally:
        os.close(descriptor)
