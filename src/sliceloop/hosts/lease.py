"""Control of one target's CPU limit, whose original stays on disk until it has been put back."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.hosts.host import Host
from sliceloop.hosts.target import Target, TargetGoneError
from sliceloop.system.originals import Claim, originals, restore_leftovers

_KIND = "cpu"
_log = logging.getLogger(__name__)


@contextmanager
def lease(host: Host, target: Target) -> Iterator[Callable[[], None]]:
    """Own ``target`` for the block, and leave it with the limit that it had before any run.

    Calling what this yields gives that limit up, so that the one in force stays.
    """
    with Claim(_KIND, target.instance, target.name) as claim:
        if target.folder:
            claim.lock(target.folder)
        try:
            if claim.original:
                _put_back(target, claim)
                _log.warning("%s: restored the limit that a killed run had left", target.name)
            _restore_aliases(target)
        except OSError as error:
            raise UserError(f"{target.name}: a killed run's limit is stuck ({error})") from error
        folder = str(target.folder) if target.folder else None
        claim.keep({"host": host.address_of(target), "folder": folder}, target.snapshot())
        try:
            yield claim.forget
        finally:
            try:
                _put_back(target, claim)
            except (OSError, UserError) as error:
                raise UserError(
                    f"{target.name}: its original limit is not back ({error}); "
                    "run `sliceloop cpu restore`"
                ) from error


def restore_all() -> dict[str, str]:
    """Put back the limits that killed runs left, and say what became of each target."""
    return restore_leftovers({_KIND: restore})


def restore(claim: Claim, lock_folder: bool = True) -> str:
    """Put back one killed run's limit, and return ``restored`` or ``gone``."""
    assert claim.original
    host, folder = claim.original.address["host"], claim.original.address["folder"]
    try:
        with closing(Host(**host).open_target()) as target:
            if target.instance == claim.original.key:
                if target.folder and lock_folder:
                    claim.lock(target.folder)
                target.restore(claim.original.value)
                return "restored"
    except TargetGoneError:
        # A pod may only seem gone, because kubectl now points at another cluster.
        if "pod" in host and folder and Path(folder).is_dir():
            raise
    return "gone"


def _restore_aliases(target: Target) -> None:
    """Undo a killed run that knew the same cgroup by another name, such as its unit's."""
    for saved in originals():
        if saved.kind == _KIND and saved.address["folder"] == str(target.folder):
            with Claim(_KIND, saved.key, saved.name) as claim:
                restore(claim, lock_folder=False)  # The caller holds that lock already.
                claim.forget()


def _put_back(target: Target, claim: Claim) -> None:
    if not claim.original:
        return
    try:
        target.restore(claim.original.value)
    except TargetGoneError:
        _log.warning("%s is gone, so it has no limit to restore", target.name)
    claim.forget()
