"""How closely the twin reproduces a real log of a known trace. Only the time offset is fitted."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal, stats

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import SCHEDULERS, Slice
from sliceloop.files.labels import data_files, stem
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import MODEL_INPUTS, NAMES, Kpi
from sliceloop.kpi.scores import score_rows
from sliceloop.traffic.read import read_trace
from sliceloop.traffic.trace import Trace
from sliceloop.twin.cell import Twin, TwinConfig
from sliceloop.twin.channel import replayed
from sliceloop.twin.ue import Ue

_log = logging.getLogger(__name__)

_EXPERIMENT_GAP_S = 1800  # a longer silence separates experiments appended to one file
_FINE_STEP_S = 0.01
_LONGEST_TRACE_S = 24 * 3600
_LEAST_CORRELATION = 0.5
#: The period of scheduling requests that the logs from Colosseum fit. SCOPE's own is 40 ms.
_COLOSSEUM_MS = 20


@dataclass(frozen=True, eq=False)
class Pair:
    """A log's rows during one trace, and the twin's rows for the same periods.

    Attributes:
        start: The Unix time of the trace's first packet, as fitted.
        periods: Each row's period, counted from the one in which the trace starts.
    """

    name: str
    label: int | None
    start: float
    period_s: float
    periods: Ints
    real: Floats
    twin: Floats

    def per_second(self, kpi: Kpi) -> tuple[Floats, Floats]:
        """The real and the simulated mean of a KPI over each second."""
        seconds = (self.periods * self.period_s).astype(np.int64)
        rows = np.maximum(np.bincount(seconds), 1)
        real, twin = (
            np.bincount(seconds, np.nan_to_num(kpis[:, kpi])) / rows
            for kpis in (self.real, self.twin)
        )
        return real, twin

    def summary(self) -> dict[str, Any]:
        """Byte errors are the twin's total over the log's, less one."""
        found: dict[str, Any] = {"rows": len(self.periods), "start": round(self.start, 2)}
        for link, kpi in (("downlink", Kpi.TX_BRATE), ("uplink", Kpi.RX_BRATE)):
            real, twin = self.per_second(kpi)
            found[f"{link}_error"] = twin.sum() / real.sum() - 1 if real.any() else math.nan
            found[f"{link}_correlation"] = _correlation(real, twin)
        if self.label is not None:
            classes = np.full(len(self.periods), self.label)
            real, twin = (score_rows(k, classes, self.period_s) for k in (self.real, self.twin))
            scored = ~np.isnan(real)
            if scored.any():
                found |= {"real_score": real[scored].mean(), "twin_score": twin[scored].mean()}
        return found


def check_twin(
    traces: Path, logs: Path, prbs: int = 50, request_period_ms: int = _COLOSSEUM_MS
) -> list[Pair]:
    """Compare one trace with its log, or those of two folders that have the same name."""
    if not (traces.is_dir() and logs.is_dir()):
        return [pair_up(read_trace(traces), logs, prbs, request_period_ms)]
    by_name = {stem(path): path for path in data_files(logs)}
    named = [path for path in data_files(traces) if stem(path) in by_name]
    if not named:
        raise UserError(f"{logs}: no log is named like a trace in {traces}; give two files instead")
    return [pair_up(read_trace(p), by_name[stem(p)], prbs, request_period_ms) for p in named]


def pair_up(
    trace: Trace, log_path: Path, prbs: int = 50, request_period_ms: int = _COLOSSEUM_MS
) -> Pair:
    """Find the trace in a lone UE's log, and replay it with that log's slice and CQI."""
    log = read_log(log_path)
    log.require(Kpi.TX_BRATE, Kpi.DL_CQI)
    if len(np.unique(log.ues)) > 1:
        raise UserError(f"{log_path}: holds several UEs; give the log of the one that played it")
    if trace.duration > _LONGEST_TRACE_S:
        raise UserError(f"{trace.name}: spans more than a day; cut it with `sliceloop trace split`")
    cell = Cell(prbs=prbs, period_ms=log.period_ms)
    kpis = log.kpis[np.argsort(log.kpis[:, Kpi.TIMESTAMP], kind="stable")]
    # A replay may have been stopped before its trace ended, while the log went on.
    kpis = kpis[: len(kpis) - int((kpis[::-1, Kpi.TX_BRATE] > 0).argmax())]
    times, mbps = kpis[:, Kpi.TIMESTAMP] / 1000, np.nan_to_num(kpis[:, Kpi.TX_BRATE])
    replay = partial(_replay, trace, log_path, kpis, cell, request_period_ms)
    rough = replay(_find_start(trace, times, mbps, cell.period_s))
    # Matching the trace itself mistakes queueing for a later start; matching the twin does not.
    pair = replay(rough.start + _lag_s(rough))
    if not _correlation(*pair.per_second(Kpi.TX_BRATE)) >= _LEAST_CORRELATION:
        _log.warning("%s: barely follows %s; is it that trace's log?", log_path, trace.name)
    return pair


def _lag_s(pair: Pair) -> float:
    """How much later the log's rate comes than the twin's, to first order."""
    real, twin = np.nan_to_num(pair.real[:, Kpi.TX_BRATE]), pair.twin[:, Kpi.TX_BRATE]
    slope = (np.roll(twin, 1) - np.roll(twin, -1)) / 2
    periods = (real - twin) @ slope / (slope @ slope) if slope.any() else 0.0
    return float(np.clip(periods, -2, 2)) * pair.period_s


def _replay(
    trace: Trace, log_path: Path, kpis: Floats, cell: Cell, request_ms: int, start: float
) -> Pair:
    times, period = kpis[:, Kpi.TIMESTAMP] / 1000, cell.period_s
    during = (times > start) & (times <= start + trace.duration + period)
    real, times = kpis[during], times[during]
    if not (real[:, Kpi.DL_CQI] >= 1).any():
        raise UserError(f"{log_path}: {trace.name} was not found in it; give the log of its replay")

    origin = times[0] - math.ceil((times[0] - start) / period) * period
    periods = np.rint((times - origin) / period).astype(np.int64) - 1
    config, slice_index = _like(real, cell)
    channel = replayed(times - origin - period, real[:, Kpi.DL_CQI])
    ue = Ue(replace(trace, times=trace.times + (start - origin)), slice_index, channel)
    twin = Twin(
        [ue], config.changed(seconds=(periods[-1] + 1) * period, request_period_ms=request_ms)
    )
    simulated = np.concatenate([seen.kpis for seen in iter(twin.observe, None)])[periods]
    label = trace.label if isinstance(trace.label, int) else None  # only these have a score
    return Pair(stem(log_path), label, start, period, periods, real, simulated)


def agreement(pairs: Sequence[Pair]) -> dict[str, Any]:
    """Each pair's errors, their medians, and each KPI's distribution over all rows.

    ``ks`` is the Kolmogorov-Smirnov distance between the values that are not zero.
    """
    each = {pair.name: pair.summary() for pair in pairs}
    real, twin = np.vstack([p.real for p in pairs]), np.vstack([p.twin for p in pairs])
    kpis = {}
    for kpi in MODEL_INPUTS:
        logged = ~np.isnan(real[:, kpi])
        ours, theirs = twin[logged, kpi], real[logged, kpi]
        if logged.any():
            kpis[NAMES[kpi]] = {
                "real_mean": theirs.mean(),
                "twin_mean": ours.mean(),
                "correlation": _correlation(theirs, ours),
                "ks": _distance(theirs, ours),
            }
    medians = {
        f"median_{key}": np.nanmedian([abs(found[key]) for found in each.values()])
        for key in ("downlink_error", "uplink_error")
    }
    gaps = [abs(f["twin_score"] - f["real_score"]) for f in each.values() if "real_score" in f]
    return {
        **medians,
        "worst_score_error": max(gaps, default=math.nan),
        "pairs": each,
        "kpis": kpis,
    }


def _find_start(trace: Trace, times: Floats, mbps: Floats, period: float) -> float:
    """The log time at which the trace's downlink bytes line up best with the logged rate."""
    down, sizes = trace.times[~trace.uplink], trace.sizes[~trace.uplink]
    if not len(down):
        raise UserError(f"{trace.name}: has no downlink packet to line up; give another trace")
    ceiling = mbps.max() * period / 8e-6

    def binned(shift: float, length: int = 0) -> Floats:
        """Square roots, so that a few saturated bursts do not decide the match."""
        bins = np.floor((down + shift) / period).astype(np.int64)
        sums = np.bincount(bins[bins >= 0], sizes[bins >= 0], length)
        return np.asarray(np.sqrt(np.minimum(sums, ceiling)))

    template, found = binned(0), []
    cuts = np.flatnonzero(np.diff(times) > _EXPERIMENT_GAP_S) + 1
    for part, rates in zip(np.split(times, cuts), np.split(np.sqrt(mbps), cuts), strict=True):
        rows = np.rint((part - part[0]) / period).astype(np.int64)
        series = np.bincount(rows, rates).astype(np.float64)
        match = _matches(series, template)
        lag = int(match.argmax()) - len(template) + 1
        shifts = (lag + np.arange(-1.5, 1.5, _FINE_STEP_S / period)) * period
        fits = [_correlation(binned(shift, len(series))[rows], rates) for shift in shifts]
        found.append((match.max(), part[0] - period + shifts[np.nan_to_num(fits).argmax()]))
    return float(max(found)[1])


def _like(real: Floats, cell: Cell) -> tuple[TwinConfig, int]:
    """A twin with the slice that most of the log's rows show, and that slice's index."""
    settings = np.nan_to_num(real[:, [Kpi.SLICE_ID, Kpi.SLICE_PRB, Kpi.SCHEDULING_POLICY]])
    distinct, counts = np.unique(settings.astype(np.int64), axis=0, return_counts=True)
    slice_id, prbs, scheduler = distinct[counts.argmax()].tolist()
    if prbs > cell.prbs:
        raise UserError(f"the log's slice has {prbs} PRBs; give the cell's size with --prbs")
    rbgs = -(-prbs // cell.rbg_size) or cell.rbgs
    rest = cell.rbgs - rbgs
    # Only the last slice holds the short RBG, and only the first meets system information.
    before = rest if prbs % cell.rbg_size else min(2 * slice_id, rest)
    split = tuple(size for size in (before, rbgs, rest - before) if size)
    used = SCHEDULERS[scheduler % len(SCHEDULERS)]
    sliced = cell.changed(slices=[Slice(name=str(i), scheduler=used) for i in range(len(split))])
    return TwinConfig(cell=sliced, split=split), int(before > 0)


def _distance(real: Floats, twin: Floats) -> float:
    if not (real.any() and twin.any()):
        return math.nan
    # Logs keep few digits, and a tie broken by rounding would count as a difference.
    first, second = (np.round(values[values != 0], 4) for values in (real, twin))
    return float(stats.ks_2samp(first, second, method="asymp").statistic)


def _matches(series: Floats, template: Floats) -> Floats:
    """At each lag, the correlation where the two overlap, times the root of that overlap.

    So neither a louder stretch wins, nor a short one that agrees by chance.
    """

    def sums(series_power: int, template_power: int) -> Floats:
        return signal.correlate(series**series_power, template**template_power, method="fft")

    rows, first, second = sums(0, 0), sums(1, 0), sums(0, 1)
    spreads = (sums(2, 0) - first**2 / rows) * (sums(0, 2) - second**2 / rows)
    return (sums(1, 1) - first * second / rows) * np.sqrt(rows / np.maximum(spreads, 1.0))


def _correlation(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else math.nan
