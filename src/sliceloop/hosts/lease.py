"""One owner per target, and its original limit kept on disk until it has been put back."""

import fcntl
import hashlib
import json
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.files.output import write_json
from sliceloop.hosts.host import Host
from sliceloop.hosts.target import Target, TargetGoneError

FORMAT_VERSION = 1
_log = logging.getLogger(__name__)


class OwnedError(UserError):
    """A running controller has the target."""


def state_folder() -> Path:
    """Outlasts a reboot, as a container's or a pod's limit does."""
    if chosen := os.environ.get("SLICELOOP_STATE"):
        return Path(chosen)
    return Path("/var/lib/sliceloop") if os.geteuid() == 0 else Path.home() / ".sliceloop"


@contextmanager
def lease(host: Host, target: Target) -> Iterator[None]:
    """Own ``target`` for the block, and leave it with the limit that it had before any run."""
    record = _record_path(target.instance)
    with _owning(target):
        if record.exists():
            _put_back(target, record)
            _log.warning("%s: restored the limit that a killed run had left changed", target.name)
        _settle_aliases(target)
        saved = {
            "format": FORMAT_VERSION,
            "name": target.name,
            "instance": target.instance,
            "folder": target.folder,
            "host": host.address_of(target),
            "original": target.snapshot(),
        }
        write_json(record, saved)
        try:
            yield
        finally:
            try:
                _put_back(target, record)
            except (OSError, UserError) as error:
                raise UserError(
                    f"{target.name}: its original limit is not back ({error}); "
                    "run `sliceloop cpu restore`"
                ) from error


def restore_all() -> dict[str, str]:
    """Put back the limits that killed runs left, and say what became of each target."""
    outcomes = {}
    for record in sorted(state_folder().glob("[!.]*.json")):
        name = str(record)
        try:
            saved = _read(record)
            name = saved["name"]
            outcomes[name] = _restore(record, saved)
        except OwnedError:
            outcomes[name] = "in use"
        except (OSError, UserError) as error:
            outcomes[name] = f"failed: {error}"
    return outcomes


def _restore(record: Path, saved: Any, with_folder: bool = True) -> str:
    try:
        with closing(Host(**saved["host"]).open_target()) as target:
            if target.instance == saved["instance"]:
                with _owning(target, with_folder):
                    if record.exists():  # its owner may have just finished
                        _put_back(target, record)
                return "restored"
    except TargetGoneError:
        # A pod may only seem gone, because kubectl now points at another cluster.
        if "pod" in saved["host"] and saved["folder"] and Path(saved["folder"]).is_dir():
            raise
    record.unlink(missing_ok=True)
    return "gone"


def _settle_aliases(target: Target) -> None:
    """Undo a killed run that knew the same cgroup by another name, such as its unit's."""
    for record in state_folder().glob("[!.]*.json") if target.folder else ():
        try:
            saved = _read(record)
        except (FileNotFoundError, UserError):  # another target's affair
            continue
        if saved["folder"] == str(target.folder):
            _restore(record, saved, with_folder=False)  # we hold that lock already


def _put_back(target: Target, record: Path) -> None:
    try:
        target.restore(_read(record)["original"])
    except TargetGoneError:
        _log.warning("%s is gone, so it has no limit to restore", target.name)
    record.unlink()


def _read(record: Path) -> Any:
    try:
        saved = json.loads(record.read_text(encoding="utf-8"))
        newer = saved["format"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{record}: damaged; set the limit by hand and delete this") from error
    if newer:
        raise UserError(f"{record}: written by a newer sliceloop; restore it with that one")
    return saved


def _record_path(instance: str) -> Path:
    return state_folder() / f"{hashlib.sha256(instance.encode()).hexdigest()[:16]}.json"


@contextmanager
def _owning(target: Target, with_folder: bool = True) -> Iterator[None]:
    """Locking the cgroup's own folder also shuts out other users, and its other names."""
    lock = _record_path(target.instance).with_suffix(".lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if target.folder and with_folder:
            stack.enter_context(_locked(target.folder, 0, target))
        stack.enter_context(_locked(lock, os.O_CREAT, target))
        stack.callback(lock.unlink)
        yield


@contextmanager
def _locked(path: Path, flags: int, target: Target) -> Iterator[None]:
    """The kernel drops the lock however its holder ends."""
    descriptor = os.open(path, os.O_RDONLY | flags, 0o644)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last owner may have removed the file between our opening and locking it.
            held = os.path.samestat(path.stat(), os.fstat(descriptor))
        except (BlockingIOError, FileNotFoundError):
            held = False
        if not held:
            raise OwnedError(f"{target.name}: another sliceloop controls it; stop that one first")
        yield
    finally:
        os.close(descriptor)
