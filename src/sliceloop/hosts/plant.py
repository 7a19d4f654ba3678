"""A live user plane as a plant for ``run_loop``."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Protocol, Self, TypeVar

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import (
    CHECK_MS,
    LEAST_LIMIT,
    SATURATED,
    CpuCommand,
    CpuObservation,
    CpuSpec,
    fast_limit,
)
from sliceloop.hosts.gauge import Gauge
from sliceloop.hosts.host import Host
from sliceloop.hosts.lease import lease
from sliceloop.hosts.meters import GrowingCapture, SessionGauge, TunCounters
from sliceloop.hosts.target import Target, TargetGoneError
from sliceloop.hosts.writer import Descent, LimitWriter, same
from sliceloop.system.signals import Stop

_log = logging.getLogger(__name__)

_T = TypeVar("_T")
#: With less of its traffic in the uplink than this, a TUN device's drops show a plane's losses.
_SLIGHT_UPLINK = 0.05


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

    Whatever the controller, the limit falls only as ``Descent`` allows. Between periods, the fast
    path follows any usage above it, if the last command allows that. A limit that someone else sets
    stays for good.

    Attributes:
        spec: Once entered, the one to build controllers with. Unless ``high`` was given, it is
            the target's own limit, or else all of its host's cores.

    Args:
        seconds: How long to run, or None to run until ``stop``.
        start: The limit until the first decision, or None to watch at the safe one.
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
        self._asked = math.inf if start is None else start
        self._seconds = math.inf if seconds is None else seconds
        #: Calling this ends the run, from a signal handler or any thread.
        self.stop = stop or Stop()
        self._lost: set[str] = set()
        self._gone: TargetGoneError | None = None
        self._gauge: Gauge | None = None
        self._give_up: Callable[[], None] | None = None
        self._due, self._fast, self._has_fast_path = 0, False, False

    def __enter__(self) -> Self:
        host = self._host
        with ExitStack() as stack:
            try:
                self._target = target = stack.enter_context(closing(host.open_target()))
                self.name, self._writer = target.name, LimitWriter(target, self._is_own)
                if host.control:
                    self._give_up = stack.enter_context(lease(host, target))
                self._open_signals(target)
                stack.callback(self._close_gauge)
                self._open_gauge()
                self._began = time.monotonic()
                self._writer.refresh(self._began)
                self.spec = _fit_range(self.spec, target, self._writer.limit)
                watch = host.watch if math.isinf(self._asked) else 0
                self._descent = Descent(self.spec.snap(self._asked), watch, host.cut)
                self._ask(self._wanted())
                self._writer.take_mean()
            except OSError as error:
                if error.filename:
                    raise
                raise UserError(f"{error}; check that it is running and rightly named") from error
            self._close = stack.pop_all().close
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with suppress(OSError, UserError):  # Restoring says what is wrong.
            self._refresh()
        self._close()
        if self._gone and kind is None:
            raise TargetGoneError(f"{self._gone}, so the run has stopped")

    @property
    def counts(self) -> Counter[str]:
        """What became of commands, and ``fast raises``, ``restarts`` and ``stale`` periods."""
        return self._writer.counts

    @property
    def state(self) -> str:
        """One of ``PLANE_STATES``."""
        if not self._give_up:
            return "yielded" if self._host.control else "observing"
        if self._lost:
            return "lost"
        return "watching" if self._descent.watching else "controlling"

    def observe(self) -> CpuObservation | None:
        period = self._host.period_s
        # After a hold-up, skip to the next whole period instead of firing a volley of short ones.
        self._due = max(self._due + 1, round((time.monotonic() - self._began) / period + 1))
        if self._due * period > self._seconds + 1e-9:
            return None
        now = self._wait(self._began + self._due * period)
        if self.stop.asked:
            return None
        was_running = "usage" not in self._lost
        used, periods, throttled = self._try("usage", self._cpu.read, [math.nan] * 3)
        if "usage" in self._lost:  # What comes back may be another process, with other needs.
            self._descent = Descent(self.spec.high, self._host.watch + 1, self._host.cut)
            self.counts["restarts"] += was_running
        offered = served = uplink = users = math.nan
        if self._traffic is not None:
            rates = self._try("throughput", self._traffic.read, [math.nan] * 3)
            offered, served, uplink = (8e-6 * rate for rate in rates)
        if self._sessions is not None:
            users = self._try("sessions", self._sessions.read, math.nan)
        self._try("limit", self._refresh, None)
        if self._gone:
            return None
        peak = math.nan
        if self._gauge:
            peak, self._gauge.peak = self._gauge.peak, 0.0
        self._open_gauge()
        throttled = min(throttled / periods, 1.0) if periods else 0.0
        # Elastic senders slow down, and uplink packets are lost before any counter sees them.
        hidden = self._host.elastic or not uplink < _SLIGHT_UPLINK * served
        if hidden and throttled >= SATURATED:
            offered = math.nan
        if math.isnan(offered) and self._host.mbps_per_session:
            offered = users * self._host.mbps_per_session
        stale = bool(self._lost - {"write"})
        self.counts["stale"] += stale
        limit = self._writer.take_mean()
        observation = CpuObservation(
            *(now - self._began, limit, 1000 * used, offered, served, users, throttled),
            stale=stale,
            status="unconfirmed" if "limit" in self._lost else self._writer.status,
            peak=peak,
            lag_s=self._writer.lag_s,
        )
        self._has_fast_path = observation.has_fast_path
        return observation

    def apply(self, command: CpuCommand) -> None:
        safe = self._lost - {"write"} or not command.millicores < self.spec.high
        self._asked = self._descent.allow(self.spec.high if safe else command.millicores)
        self._fast = command.fast and self._has_fast_path
        self._try("write", lambda: self._ask(self._wanted()), None)

    def _wanted(self) -> float:
        """The limit to have now, as the target would take it."""
        wanted = self._asked
        if self._fast and self._gauge:
            wanted = fast_limit(self._writer.limit, wanted, self._gauge.need)
        return self._writer.rounded(min(self.spec.snap(wanted), 1000 * self._target.cores))

    def _wait(self, due: float) -> float:
        """Run the fast path until ``due``, and return the time."""
        writer, now, own = self._writer, time.monotonic(), self._writer.limit
        while now < due and not self.stop.asked:
            # A very short last step would make its rate mere noise.
            time.sleep(CHECK_MS / 1000 if due - now > 1.5 * CHECK_MS / 1000 else due - now)
            now = time.monotonic()
            if not (gauge := self._gauge):
                continue
            try:
                gauge.read(now, writer.limit)
            except OSError:  # The cgroup has gone, which the period's own readings will explain.
                continue
            if writer.waiting and (was := own) != (own := gauge.own_limit()) and was > 0:
                self._try("limit", self._refresh, None)  # This times the write.
            # Most checks end here. Each line costs much more than usual, in a cache gone cold.
            limit = writer.limit
            if not self._fast or fast_limit(limit, self._asked, gauge.need) == limit:
                continue
            if not (same(wanted := self._wanted(), limit) or writer.waiting or self._lost):
                written = self._try("write", partial(self._ask, wanted), False)
                self.counts["fast raises"] += written and wanted > limit
        return now

    def _refresh(self) -> None:
        self._writer.refresh(time.monotonic())
        if self._writer.yielded and self._give_up:
            self._give_up()
            self._give_up, limit = None, self._writer.limit
            message = "%s: someone else set its limit to %g; that stays, and this run only observes"
            _log.warning(message, self.name, limit, extra={"event": "yielded"})
            self._target.adopt(limit)

    def _is_own(self, limit: float) -> bool:
        if "usage" in self._lost:  # A restart can reset the limit, which is no one's choice.
            return False
        own = not self._gauge or same(self._gauge.own_limit(), limit)
        return own and self._target.was_given(limit)

    def _open_gauge(self) -> None:
        """A restart can make the cgroup anew."""
        if self._gauge and math.isnan(self._gauge.own_limit()):
            self._close_gauge()
        if not self._gauge and self._target.folder:
            with suppress(OSError, UserError):
                self._gauge = Gauge(self._target.folder)

    def _close_gauge(self) -> None:
        if self._gauge:
            self._gauge.close()
        self._gauge = None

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

    def _ask(self, wanted: float) -> bool:
        """Return whether it was written."""
        if not self._give_up:
            return False
        if not same(wanted, self._writer.limit):
            self._refresh()  # A write must not hide a change that was made a moment ago.
        if written := self._writer.ask(wanted, time.monotonic()):
            self._refresh()
        return written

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
