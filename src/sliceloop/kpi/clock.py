"""Timestamps: their unit, their period, and repairing those that a spreadsheet rounded or lost."""

from itertools import pairwise

import numpy as np

from sliceloop.core.arrays import Bools, Floats

DEFAULT_PERIOD_MS = 250

_ROUND_PERIODS_MS = (10, 20, 25, 40, 50, 100, 125, 200, 250, 400, 500, 1000, 2000, 5000, 10_000)
_LEAST_RATES, _ENOUGH_RATES = 12, 20_000
_PAUSE_MS = 5000
_UNIX_DAY = 25_569


def to_milliseconds(stamps: Floats, steps: Floats) -> Floats:
    """Unix time in any unit, or time from the start in seconds or milliseconds.

    Args:
        steps: The differences between each UE's consecutive stamps.
    """
    known = stamps[np.isfinite(stamps)]
    typical = known[len(known) // 2] if len(known) else 0
    for unit_ms in (1e3, 1.0, 1e-3, 1e-6):
        if 1e12 <= typical * unit_ms < 1e13:
            return stamps if unit_ms == 1 else np.round(stamps * unit_ms)
    step = np.median(rising) if len(rising := steps[steps > 0]) else np.inf
    if 36_000 < typical < 60_000 and step < 1e-3:  # a spreadsheet's days, counted from 1900
        return np.round((stamps - _UNIX_DAY) * 86_400_000)
    return np.round(stamps * 1000) if step <= 5 else stamps


def find_period(steps: Floats) -> int | None:
    """The usual step between one UE's rows in ms, or None if the stamps do not show it."""
    rising = steps[steps > 0]
    if not len(rising) or len(rising) <= np.count_nonzero(steps == 0):
        return None
    median = np.sort(rising)[(len(rising) - 1) // 2]
    # The mean of the usual steps cancels jitter, which the median alone does not.
    period = round(rising[np.abs(rising - median) < median / 4].mean())
    return period if 10 <= period <= 10_000 else None


def period_of_rates(rates: Floats, shown: int | None) -> int | None:
    """The period over which rates in bit/s are whole bytes, as srsRAN's are, if they show one.

    Any multiple of that period fits too, so ``shown``, which the timestamps give, is tried first.
    """
    rates = np.unique(rates[np.isfinite(rates)][:_ENOUGH_RATES])
    if len(rates) < _LEAST_RATES:
        return None
    near = (period for period in _ROUND_PERIODS_MS if abs(period - (shown or 0)) < period / 50)
    for period in filter(None, (*near, shown, *_ROUND_PERIODS_MS)):
        sent = rates * period / 8000
        if np.mean(np.abs(sent - np.rint(sent)) < 1e-3) > 0.9:
            return period
    return None


def keeps_time(steps: Floats, period: int) -> bool:
    """Whether nearly all steps are whole periods, and most are one."""
    periods = steps[np.isfinite(steps)] / period
    whole = np.abs(periods - np.rint(periods)) < 0.1
    return not len(periods) or bool(whole.mean() >= 0.98 and np.median(np.rint(periods)) == 1)


def one_period_apart(stamps: Floats, period: int) -> Floats:
    """New stamps for consecutive reports. Only a long pause or a step back stays as it is."""
    steps = np.diff(stamps)
    breaks = (steps < 0) | (steps > max(_PAUSE_MS, 10 * np.nanmedian(steps)))
    first = stamps[np.isfinite(stamps).argmax()]
    return np.asarray(first + np.append(0, np.cumsum(np.where(breaks, steps, period))))


def repair(stamps: Floats, rntis: Floats, period: int) -> tuple[Floats, Bools]:
    """One UE's timestamps with the damaged ones rebuilt, and which those were.

    Rebuilt rows are one period apart. They still break where the rounded stamps step back or
    skip a value, and where the RNTI changes, because a UE that reconnects misses rows. A row
    whose stamp is missing among sound ones takes the time that its neighbours leave for it; if
    they leave none, it stays NaN.
    """
    missing = ~np.isfinite(stamps)
    repeats = np.diff(stamps) == 0
    if not missing.any() and not repeats.any():
        return stamps, missing
    if missing.all():
        stamps, repeats = np.full_like(stamps, period), np.ones_like(repeats)
        return _rebuild(stamps, rntis, period, -np.inf), missing
    whole = np.rint(stamps / 1000) * 1000 == stamps
    # Among rounded stamps, a value can stand alone at either end or beside a gap.
    coarse = np.zeros_like(missing)
    for start, end in _runs(whole | missing):
        coarse[start:end] = 3 * np.count_nonzero(repeats[start : end - 1]) >= end - start
    repaired = stamps.copy()
    for start, end in _runs(coarse):
        part = stamps[start:end]
        filled = part[np.maximum.accumulate(np.where(np.isnan(part), 0, np.arange(len(part))))]
        filled[np.isnan(filled)] = np.nanmin(part)
        before = repaired[start - 1] if start else -np.inf
        repaired[start:end] = _rebuild(filled, rntis[start:end], period, before)
    for start, end in _runs(missing & ~coarse):
        repaired[start:end] = _between(repaired, start, end, period)
    return repaired, (coarse | missing) & np.isfinite(repaired)


def _runs(flags: Bools) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _rebuild(stamps: Floats, rntis: Floats, period: int, before: float) -> Floats:
    steps = np.diff(stamps)
    values = stamps[np.append(steps != 0, True)]
    resolution = next((10**k for k in range(11, 3, -1) if not (values % 10**k).any()), 1000)
    breaks = (steps < 0) | (steps > resolution) | (np.abs(np.diff(rntis)) > 0)
    times = np.empty_like(stamps)
    for start, end in pairwise([0, *(np.flatnonzero(breaks) + 1), len(stamps)]):
        first = max(stamps[start], before + 2 * period)
        times[start:end] = first + period * np.arange(end - start)
        before = times[end - 1]
    return times


def _between(stamps: Floats, start: int, end: int, period: int) -> Floats:
    offsets = period * np.arange(1.0, end - start + 1)
    if start == 0:
        return np.asarray(stamps[end] - offsets[::-1])
    room = stamps[end] - stamps[start - 1] if end < len(stamps) else np.inf
    fits = abs(room - offsets[-1] - period) < period / 2
    return stamps[start - 1] + offsets if fits else offsets * np.nan
