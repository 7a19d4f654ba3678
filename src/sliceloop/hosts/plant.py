"""A live user plane as a plant for ``run_loop``."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Protocol, Self, TypeVar

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Status
from sliceloop.core.userplane import LEAST_LIMIT, SATURATED, CpuCommand, CpuObservation, CpuSpec
from sliceloop.hosts.host import Host
from sliceloop.hosts.lease import lease
from sliceloop.hosts.meters import GrowingCapture, SessionGauge, TunCounters
from sliceloop.hosts.target import Target, TargetGoneError
from sliceloop.system.signals import Stop

_log = logging.getLogger(__name__)

#: A change below this share of the limit is not worth a write.
_DEADBAND = 0.01
#: Seconds to wait for a write to show before making another.
PATIENCE_S = 10.0

_T = TypeVar("_T")
_POLL_S = 0.25
#: With less of its traffic in the uplink than this, a TUN device's drops show a plane's losses.
_SLIGHT_UPLINK = 0.05


class LimitWriter:
    """Keeps commands from piling up behind a target that lags, clamps or ignores them.

    Every quota write refills the CFS budget, so an unchanged limit is never written again. While a
    write has yet to show, the only other one allowed is a raise that overtakes a cut.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self.limit = self._asked = self._asked_at = math.nan
        self._waiting = False
        self.status: Status = "unconfirmed"
        #: ``written``, ``skipped``, ``held`` behind an earlier write, and ``unapplied``.
        self.counts: Counter[str] = Counter()

    def refresh(self, now: float) -> None:
        """Read the limit back."""
        before = self.limit
        self.limit, self.status = self._target.read()
        if not self._waiting:
            return
        if self._same(self.limit, self._asked):
            self._waiting = False
        elif now - self._asked_at >= PATIENCE_S or self._moved_towards_asked(before):
            self._waiting = False
            self.counts["unapplied"] += 1
            if self.counts["unapplied"] == 1:
                _log.warning(
                    "%s: asked for %.0f millicores but has %.0f; results use the limit read back",
                    self._target.name,
                    self._asked,
                    self.limit,
                )

    def ask(self, millicores: float, now: float) -> None:
        resolution = self._target.resolution
        wanted = math.ceil(round(millicores / resolution, 6)) * resolution
        cutting = self._asked < self.limit
        if self._waiting and not (cutting and wanted > self.limit * (1 + _DEADBAND)):
            self.counts["held"] += 1
        elif not self._waiting and self._same(wanted, self.limit):
            self.counts["skipped"] += 1
        else:
            self._target.write(wanted)
            self.counts["written"] += 1
            self._asked, self._asked_at, self._waiting = wanted, now, True

    def _moved_towards_asked(self, before: float) -> bool:
        """Whether the target took the write but stopped short, as one that clamps does."""
        return before < self.limit < self._asked or before > self.limit > self._asked

    @staticmethod
    def _same(one: float, other: float) -> bool:
        return math.isclose(one, other, rel_tol=_DEADBAND)


class _Meter(Protocol):
    def read(self) -> list[float]:
        """Bytes per second offered, served, and served uplink, since the last reading."""


class _Rates:
    """Turns running totals into rates per second."""

    def __init__(self, totals: Callable[[], Sequence[float]]) -> None:
        self._totals = totals
        self._time, self._before = time.monotonic(), totals()

    def read(self) -> list[float]:
        # A reading that fails leaves no totals, since a mean over the gap would be too low.
        then, before, self._before = self._time, self._before, ()
        self._time, self._before = time.monotonic(), self._totals()
        gains = [new - old for old, new in zip(before, self._before, strict=False)]
        if min(gains, default=-1) < 0:
            raise OSError("a counter was reset")
        return [gain / (self._time - then) for gain in gains]


class HostPlant:
    """Measures a real process each period and, with ``host.control``, sets its CPU limit.

    Use it in a ``with`` block, which owns the target and restores its limit at the end. While any
    signal is lost, the limit is ``spec.high`` whatever the controller asks. If the target ends for
    good, so do the observations, and leaving the block raises ``TargetGoneError``.

    Attributes:
        spec: Once entered, the one to build controllers with. Unless ``high`` was given, it is
            the target's own limit, or else all of its host's cores.

    Args:
        seconds: How long to run, or None to run until ``stop``.
        start: The limit until the first decision, or None for the safe one.
    """

    def __init__(
        self,
        host: Host,
        spec: CpuSpec,
        seconds: float | None = None,
        start: float | None = None,
        stop: Stop | None = None,
    ) -> None:
        self._host, self.spec = host, spec
        self._start = math.inf if start is None else start
        self._seconds = math.inf if seconds is None else seconds
        #: Calling this ends the run, from a signal handler or any thread.
        self.stop = stop or Stop()
        self._lost: set[str] = set()
        self._gone: TargetGoneError | None = None
        self._due = 0

    def __enter__(self) -> Self:
        host = self._host
        with ExitStack() as stack:
            try:
                self._target = target = stack.enter_context(closing(host.open_target()))
                self.name, self._writer = target.name, LimitWriter(target)
                if host.control:
                    stack.enter_context(lease(host, target))
                self._open_signals(target)
                self._began = time.monotonic()
                self._writer.refresh(self._began)
                self.spec = _fit_range(self.spec, target, self._writer.limit)
                self._ask(self._start)
            except OSError as error:
                if error.filename:
                    raise
                raise UserError(f"{error}; check that it is running and rightly named") from error
            self._close = stack.pop_all().close
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._close()
        if self._gone and kind is None:
            raise TargetGoneError(f"{self._gone}, so the run has stopped")

    @property
    def counts(self) -> Counter[str]:
        """What became of commands, as in ``LimitWriter``, and how many periods were ``stale``."""
        return self._writer.counts

    def observe(self) -> CpuObservation | None:
        period = self._host.period_s
        # After a hold-up, skip to the next whole period instead of firing a volley of short ones.
        self._due = max(self._due + 1, round((time.monotonic() - self._began) / period + 1))
        if self._due * period > self._seconds + 1e-9:
            return None
        due = self._began + self._due * period
        while not self.stop.asked and (now := time.monotonic()) < due:
            time.sleep(min(due - now, _POLL_S))
        if self.stop.asked:
            return None
        used, periods, throttled = self._try("usage", self._cpu.read, [math.nan] * 3)
        offered = served = uplink = users = math.nan
        if self._traffic is not None:
            rates = self._try("throughput", self._traffic.read, [math.nan] * 3)
            offered, served, uplink = (8e-6 * rate for rate in rates)
        if self._sessions is not None:
            users = self._try("sessions", self._sessions.read, math.nan)
        self._try("limit", lambda: self._writer.refresh(now), None)
        if self._gone:
            return None
        throttled = min(throttled / periods, 1.0) if periods else 0.0
        # Elastic senders slow down, and uplink packets are lost before any counter sees them.
        hidden = self._host.elastic or not uplink < _SLIGHT_UPLINK * served
        if hidden and throttled >= SATURATED:
            offered = math.nan
        if math.isnan(offered) and self._host.mbps_per_session:
            offered = users * self._host.mbps_per_session
        stale = bool(self._lost - {"write"})
        self.counts["stale"] += stale
        limit, status = self._writer.limit, self._writer.status
        return CpuObservation(
            *(now - self._began, limit, 1000 * used, offered, served, users, throttled),
            stale=stale,
            status="unconfirmed" if "limit" in self._lost else status,
        )

    def apply(self, command: CpuCommand) -> None:
        wanted = self.spec.high if self._lost - {"write"} else command.millicores
        self._try("write", lambda: self._ask(wanted), None)

    def _open_signals(self, target: Target) -> None:
        host = self._host
        self._traffic: _Meter | None = None
        self._sessions = None
        if host.capture is not None:
            self._traffic = GrowingCapture(host.capture)
        if host.tun is not None:
            self._traffic = _Rates(TunCounters(host.tun, host.tun_pid).totals)
        if host.prometheus is not None:
            timeout_s = min(host.period_s / 2, 2)
            self._sessions = SessionGauge(host.prometheus, host.sessions_metric, timeout_s)
            self._sessions.read()
        self._cpu = _Rates(target.counters)

    def _ask(self, millicores: float) -> None:
        if self._host.control:
            wanted = min(self.spec.snap(millicores), 1000 * self._target.cores)
            self._writer.ask(wanted, time.monotonic())

    def _try(self, what: str, action: Callable[[], _T], otherwise: _T) -> _T:
        try:
            result = action()
        except TargetGoneError as error:
            self._gone = self._gone or error
            return otherwise
        except OSError as error:
            if what not in self._lost:
                _log.warning("%s: %s failed: %s", self.name, what, error)
            self._lost.add(what)
            return otherwise
        if what in self._lost:
            _log.info("%s: %s works again", self.name, what)
            self._lost.remove(what)
        return result


def _fit_range(spec: CpuSpec, target: Target, own_limit: float) -> CpuSpec:
    """Take the ends of the range that were not given from the target."""
    given, step = spec.given(), target.resolution
    top = min(own_limit, target.configured, 1000 * target.cores)
    high = given.get("high", top // step * step)
    low = max(given.get("low", min(spec.low, high / 2)), target.least, LEAST_LIMIT)
    if low >= high:
        raise UserError(
            f"{target.name}: its limit may not exceed {high:g} millicores, nor fall below "
            f"{low:g}; raise --high or lower --low"
        )
    return spec.changed(low=low, high=high)
