"""Follows a live run's scenario and A1 files, and takes up the SLAs that are edited there."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.slices import Sla
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.loop.folder import differences, sha256
from sliceloop.loop.live.base import PROMISED, LiveConfig, Promises, edited

log = logging.getLogger(__name__)

#: Files are looked at this often, and read once two looks agree, as an editor may write in parts.
POLL_S = 0.5
#: The keys that may change: SLAs, and the simulated traffic that a testbed does not use.
_FREE = re.compile(rf"(tolerance|slices\.\d+\.({'|'.join(PROMISED)})|cells\.\d+\.(ues|users))\b")


class SlaFiles:
    """Call it often. What options or Python changed in a scenario stays until the file's changes.

    Args:
        scenario: As it runs. Its file may lack what was changed since it was read.
    """

    def __init__(self, scenario: Scenario, config: LiveConfig, promises: Promises) -> None:
        self._scenario, self._config, self._promises = scenario, config, promises
        self._cells = [scenario.shape(plan) for plan in scenario.cells]
        self._sources: list[_Source] = []
        if file := scenario._file:
            with suppress(UserError, OSError):  # it has gone since it was read
                self._sources.append(_Source(lambda: _read(file, scenario.radio.plant)))
        if scenario.a1 and not any(source.a1 == scenario.a1 for source in self._sources):
            self._sources.append(_Source(lambda: scenario))
        self._seen = self._read = self._stamps()
        self._due = 0.0

    def __call__(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + POLL_S
        seen, self._seen = self._seen, self._stamps()
        # A refusal may be for a file that is named but not yet written, and so not followed.
        if seen == self._seen and (seen != self._read or self._promises.refusal):
            self._read = seen
            try:
                self._take()
            except Exception as error:  # no edit, however strange, may end control
                if (refusal := f"{error}; the SLAs stay as they were") != self._promises.refusal:
                    log.warning("%s", refusal, extra={"event": "slas refused"})
                self._promises.refusal = refusal

    def _stamps(self) -> dict[Path, tuple[int, ...] | None]:
        files = [self._scenario._file, *(file for source in self._sources for file in source.a1)]
        return {file: _stamp(file) for file in files if file}

    def _take(self) -> None:
        from sliceloop.loop.live.controllers import warm_up

        promises, tolerance = self._promises, self._scenario.tolerance
        edits: dict[str, dict[str, Any]] = {}
        for source in self._sources:
            tolerance = source.add_edits(edits, tolerance)
        for cell in self._cells:
            warm_up(self._config, edited(cell, edits))
        old, new = (edited(self._cells[0], each).slices for each in (promises.edits, edits))
        changed = {
            now.name: {key: getattr(now, key) for key in PROMISED}
            for was, now in zip(old, new, strict=True)
            if was != now
        }
        said = [f"{name} has {_words(values)}" for name, values in changed.items()]
        said += [f"the tolerance is {tolerance:g}"] * (tolerance != promises.tolerance)
        if said:
            slices = {one.name: one.model_dump(include=set(PROMISED)) for one in new}
            inputs = {str(file): sha256(file) for file in self._stamps()}
            record = {"time": time.time(), "tolerance": tolerance, "slices": slices}
            promises.changes.append(record | {"inputs": inputs})
            promises.edits, promises.tolerance = edits, tolerance
        if said or promises.refusal:
            message = f"SLAs changed: {'; '.join(said)}" if said else "the SLA files are in order"
            # As a warning, it is in the record of a run from Python too.
            log.warning("%s", message, extra={"event": "slas changed"})
        promises.refusal = ""


class _Source:
    """A scenario that can be read again, and what it said at the start."""

    def __init__(self, read: Callable[[], Scenario]) -> None:
        self._read, first = read, read()
        self.a1, self._slices, self._record = first.a1, first.shape().slices, first.record_of()

    def add_edits(self, edits: dict[str, dict[str, Any]], tolerance: float) -> float:
        """Add what differs from the start, and return the tolerance."""
        now = self._read()
        self.a1, slices = now.a1, now.shape().slices
        if [one.name for one in slices] != [one.name for one in self._slices]:
            raise UserError(f"{now._file}: other slices need a restart")
        for key, _, _ in differences(self._record, now.record_of()):
            of_twin = now.simulated and key.startswith(("radio.", "user_plane."))
            if not (_FREE.match(key) or (of_twin and self._record["radio"]["plant"] == "twin")):
                named = re.sub(r"(?<=^slices\.)\d+", lambda at: slices[int(at[0])].name, key)
                raise UserError(f"{now._file}: a change of {named} needs a restart")
        for was, one in zip(self._slices, slices, strict=True):
            for key in PROMISED:
                if getattr(one, key) != getattr(was, key):
                    edits.setdefault(one.name, {})[key] = getattr(one, key)
        return tolerance if now.tolerance == self._record["tolerance"] else now.tolerance


def _read(file: Path, plant: str) -> Scenario:
    if not file.stat().st_size:  # an editor empties it first, and nothing is a valid scenario
        raise UserError(f"{file}: is empty")
    return Scenario.read(file, plant)


def _stamp(file: Path) -> tuple[int, ...] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _words(values: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        given = value.given() if isinstance(value, Sla) else {}
        return " ".join(f"{key}={number:g}" for key, number in given.items()) or str(value)

    return ", ".join(f"{key} {shown(value)}" for key, value in values.items() if value) or "no SLA"
