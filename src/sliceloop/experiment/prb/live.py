"""Trials on a SCOPE base station: assign a user tuple, start its traffic, record, go on."""

import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from sliceloop.core.cell import Cell
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command, Observation, Watcher
from sliceloop.core.slices import SLICES
from sliceloop.experiment.prb.trials import Trial
from sliceloop.loop.controller import SliceController
from sliceloop.loop.live.base import LiveConfig
from sliceloop.loop.live.cell import CellLoop
from sliceloop.loop.live.controllers import radio_guard, warm_up
from sliceloop.loop.live.guard import Guard
from sliceloop.ran.scope.plant import ScopeConfig, ScopePlant
from sliceloop.system.signals import Stop
from sliceloop.traffic.library import TRIAL_SECONDS
from sliceloop.twin.ue import FIRST_IMSI

log = logging.getLogger(__name__)

#: TRACTOR+ plays 160 s of traffic for each 120 s that it records.
SPARE_S = 40.0

_POLL_S = 0.1
_GRACE_S = 5.0


class LiveTrials(Config):
    """How trials are run on a real cell.

    Attributes:
        traffic: A command that starts one trial's traffic. It is split as a shell would, but no
            shell runs it. ``{users}`` becomes ``M,U,E``; ``{mmtc}``, ``{urllc}`` and ``{embb}``
            that class's IMSIs, joined by commas; ``{seed}`` the trial's seed; and ``{seconds}``
            how long the traffic must last.
        imsis: The UEs to assign, mMTC first.
        settle_s: From all UEs being ready to the start of the record.
        patience_s: How long UEs may take to get ready, and KPIs may pause.
    """

    scope: ScopeConfig
    traffic: str
    imsis: tuple[int, ...] = tuple(range(FIRST_IMSI, FIRST_IMSI + 10))
    classifier: str = "none"
    seconds: float = Field(default=TRIAL_SECONDS, gt=0)
    settle_s: float = Field(default=2.0, ge=0)
    patience_s: float = Field(default=60.0, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.scope.check_controllable()
        words = shlex.split(self.traffic)
        if not words or not shutil.which(words[0]):
            raise ValueError(f"the traffic command {self.traffic!r} names no program")
        if len(set(self.imsis)) < len(self.imsis):
            raise ValueError("an IMSI is listed twice")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a TOML file with these keys, and ``[scope]`` for the cell."""
        try:
            return cls(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (UserError, tomllib.TOMLDecodeError, UnicodeError) as error:
            raise UserError(f"{path}: {error}") from None

    def assign(self, trial: Trial) -> dict[int, int]:
        """The class of each UE that takes part."""
        labels = [label for label, count in enumerate(trial.users) for _ in range(count)]
        if len(labels) > len(self.imsis):
            raise UserError(f"the tuple {trial.users} needs {len(labels)} UEs; list more IMSIs")
        return dict(zip(self.imsis, labels, strict=False))

    def traffic_command(self, trial: Trial) -> list[str]:
        assigned = self.assign(trial).items()
        values = {
            "users": ",".join(map(str, trial.users)),
            "seed": str(trial.seed),
            "seconds": f"{self.seconds + self.settle_s + SPARE_S:g}",
        }
        for index, name in enumerate(SLICES):
            values[name] = ",".join(f"{ue:015d}" for ue, label in assigned if label == index)
        return [
            re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), word)
            for word in shlex.split(self.traffic)
        ]


class ScopeTestbed:
    """A ``Testbed`` that controls a real cell. One ``with`` block must span all of its trials,
    since the connector dials only once; leaving it restores the cell.
    """

    parallel: ClassVar[bool] = False

    def __init__(self, config: LiveTrials) -> None:
        self.config, self.cell = config, config.scope.cell
        self.most_users = len(config.imsis)
        self.plant = ScopePlant(config.scope, control=True)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                # Being told to end must restore the cell, as Ctrl-C does.
                for number in (signal.SIGTERM, signal.SIGHUP):
                    if signal.getsignal(number) == signal.SIG_DFL:
                        signal.signal(number, signal.default_int_handler)
                        stack.callback(signal.signal, number, signal.SIG_DFL)
            stack.enter_context(self.plant)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def run(self, trial: Trial, *watchers: Watcher) -> None:
        config = self.config
        live = LiveConfig(policy=trial.policy, classifier=config.classifier, control=True)
        with radio_guard(live) as guard:
            warm_up(live, self.cell)
            guard.check(Stop())
            self.plant.skip_backlog()
            with _running(config.traffic_command(trial)) as check_traffic:
                cell = _TrialCell(self.plant, config, config.assign(trial), check_traffic)
                cell.get_ready()
                _TrialLoop(cell, live, guard, trial).run(watchers)
        if guard.failure:
            raise UserError(guard.failure)


class _TrialLoop(CellLoop):
    """A cell's guarded loop, with the trial's exploration around the policy."""

    def __init__(self, cell: "_TrialCell", config: LiveConfig, guard: Guard, trial: Trial) -> None:
        super().__init__(cell, cell.name, config, guard)
        self._trial = replace(trial, policy=guard.specs["policy"])

    def _make_controller(self, cell: Cell) -> SliceController:
        return replace(super()._make_controller(cell), policy=self._trial.load_policy())


class _TrialCell:
    """The plant as one trial sees it: only the assigned UEs, labelled, for the trial's length."""

    def __init__(
        self,
        plant: ScopePlant,
        config: LiveTrials,
        labels: dict[int, int],
        check_traffic: Callable[[], None],
    ) -> None:
        self._plant, self._config, self._labels = plant, config, labels
        self._check_traffic = check_traffic
        self._periods_left = round(config.seconds / plant.cell.period_s)
        self.name, self.cell, self.capabilities = plant.name, plant.cell, plant.capabilities
        self._time, self._heard_at = 0.0, time.monotonic()
        self._next: Observation | None = None

    def get_ready(self) -> None:
        """Start as the twin does: from the cell's first split, with known classes in place."""
        config, split = self._config, self._plant.cell.start_split
        end, ready_at = time.monotonic() + config.patience_s, None
        while True:
            while (obs := self._poll(_POLL_S)) is None:
                pass
            slices = dict(zip(obs.ues.tolist(), obs.slices.tolist(), strict=True))
            placed = self._labels if config.classifier == "none" else slices
            moves = {ue: placed[ue] for ue in slices if slices[ue] != placed[ue]}
            self.apply(Command(split, moves))
            waiting = [f"UE {ue} does not report" for ue in self._labels if ue not in slices]
            waiting += [f"UE {ue} is not in its slice" for ue in moves]
            waiting += ["the first split is not in force"] * (obs.split != split)
            if moves or obs.split != split:  # earlier rows may have been the last trial's
                ready_at = None
            elif ready_at is None and not waiting:
                ready_at = obs.time + config.settle_s
            if ready_at is not None and obs.time >= ready_at:
                return
            if ready_at is None and time.monotonic() > end:
                raise UserError(f"the trial could not start: {'; '.join(waiting)}")

    def wait(self, seconds: float, /) -> bool:
        self._next = self._poll(seconds) if self._periods_left else None
        return self._next is not None or not self._periods_left

    def observe(self) -> Observation | None:
        self._periods_left -= self._next is not None
        return self._next

    def apply(self, command: Command, /) -> None:
        self._plant.apply(command)

    def _poll(self, seconds: float) -> Observation | None:
        self._check_traffic()
        obs = self._plant.observe() if self._plant.wait(seconds) else None
        if obs is not None and obs.time > self._time:
            self._time, rows = obs.time, np.isin(obs.ues, list(self._labels))
            if rows.any():
                self._heard_at = time.monotonic()
                ues, kpis, slices = obs.ues[rows], obs.kpis[rows], obs.slices[rows]
                labels = np.array([self._labels[ue] for ue in ues.tolist()])
                return replace(obs, ues=ues, kpis=kpis, slices=slices, labels=labels)
        if time.monotonic() > self._heard_at + self._config.patience_s:
            raise UserError(
                f"{self._plant.route.address}: no KPI of the trial's UEs for "
                f"{self._config.patience_s:g} s; check the base station and the list of IMSIs"
            )
        return None


@contextmanager
def _running(command: list[str]) -> Iterator[Callable[[], None]]:
    """Run a command for the length of the block. Yields a check that it has not failed."""
    log.info("traffic: %s", shlex.join(command))
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, start_new_session=True
    )

    def check() -> None:
        if process.poll():
            raise UserError(f"{command[0]} failed with status {process.returncode} during a trial")

    try:
        yield check
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_S)
