"""Each UE's CQI over time. It depends on the seed and the UE alone, never on a decision."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.files.labels import TABLE_SUFFIXES, TEXT_SUFFIXES, data_files

_log = logging.getLogger(__name__)

#: Gives the CQI at each of an array of seconds.
Channel = Callable[[Floats], Floats]

_ROW = ",row_ms="
_TESTBED_CQIS = (6, 9)  # the range of UEs' medians in the real multi-UE logs
_FADING_WAVES = 8
_FADING_SECONDS = (2.0, 60.0)
_FADING_DEVIATION = 1.5


def make_channel(name: str, seed: int, ue: int) -> Channel:
    """``testbed``, ``fading``, ``cqi1`` to ``cqi15``, a file, or a folder of files.

    A file has a time and a ``cqi`` column, or is a KPI log. As ``FILE,row_ms=1`` it is columns of
    CQIs. It plays from its start, and UEs take its UEs or columns in turn. From a folder, each UE
    draws a stretch by the seed.
    """
    rng = np.random.default_rng([seed, ue, 1])
    drawn = float(rng.integers(*_TESTBED_CQIS, endpoint=True))
    if name == "testbed":
        return constant(drawn)
    if name == "fading":
        return _fading(drawn, rng)
    return _recorded(name, ue, rng) if channel_files(name) else constant(float(name[3:]))


def channel_files(name: str) -> list[Path]:
    """The files that a channel reads. An unknown channel is refused."""
    if re.fullmatch(r"testbed|fading|cqi([1-9]|1[0-5])", name):
        return []
    path = _place_and_row(name)[0]
    if path.is_file():
        return [path]
    if not (name and path.is_dir()):
        raise UserError(
            f"unknown channel {name!r}; use testbed, fading, cqi1 to cqi15, a time_s,cqi file, "
            "a KPI log, or a folder of such files"
        )
    if not (files := data_files(path, TABLE_SUFFIXES) or data_files(path, TEXT_SUFFIXES)):
        raise UserError(f"{name}: holds no CSV or text file; give a folder of CQI files")
    return files


def constant(cqi: float) -> Channel:
    return lambda times: np.full(len(times), cqi)


def replayed(times: Floats, cqi: Floats) -> Channel:
    """Follow logged reports, bridging rows in which none arrived."""
    reported = cqi >= 1
    return lambda at: np.interp(at, times[reported], cqi[reported])


def _fading(mean: float, rng: np.random.Generator) -> Channel:
    """Slow shadowing around the mean, as a sum of waves."""
    shortest, longest = np.log(_FADING_SECONDS)
    rates = 2 * np.pi / np.exp(rng.uniform(shortest, longest, _FADING_WAVES))
    phases = rng.uniform(0, 2 * np.pi, _FADING_WAVES)
    height = _FADING_DEVIATION * np.sqrt(2 / _FADING_WAVES)

    def cqi(times: Floats) -> Floats:
        waves = np.sin(np.outer(times, rates) + phases).sum(axis=1)
        return np.asarray(np.rint(mean + height * waves).clip(1, 15))

    return cqi


def _recorded(name: str, ue: int, rng: np.random.Generator) -> Channel:
    """One recording, over and over: the UE's own in a file, or from a random second of a folder."""
    from sliceloop.files.tables import NoHeaderError
    from sliceloop.twin.channel_file import read_channels

    place, row_ms = _place_and_row(name)
    recordings, refused = [], []
    for path in channel_files(name):
        try:
            recordings += read_channels(path, row_ms, path.stat().st_mtime_ns)
        except NoHeaderError as error:
            refused.append(error)
    if not recordings:
        raise refused[0]
    if refused and not ue:
        _log.warning("%s: left out %d files, such as %s", place, len(refused), refused[0])
    chosen, skip = ue % len(recordings), 0.0
    if place.is_dir():
        edges = np.cumsum([0, *(times[-1] for times, _ in recordings)])
        drawn = rng.uniform(0, edges[-1])
        chosen = int(np.searchsorted(edges, drawn, side="right")) - 1
        skip = drawn - edges[chosen]
    times, cqi = recordings[chosen]
    if row_ms:
        return _averaged(times, cqi, skip)
    return lambda at: cqi[np.searchsorted(times, (at + skip + 1e-9) % times[-1], side="right") - 1]


def _averaged(times: Floats, cqi: Floats, skip: float) -> Channel:
    """The mean from each time to the next, since the twin asks once a period and rows are short."""
    sums = np.append(0, np.cumsum(cqi * np.diff(times)))

    def mean(at: Floats) -> Floats:
        step = at[1] - at[0] if len(at) > 1 else times[1]
        turns, within = np.divmod(np.append(at, at[-1] + step) + skip, times[-1])
        areas = np.diff(turns * sums[-1] + np.interp(within, times, sums))
        return np.asarray(areas / step).round(6)

    return mean


def _place_and_row(name: str) -> tuple[Path, float | None]:
    place, given, row = name.partition(_ROW)
    if not given:
        return Path(name).absolute(), None
    if not re.fullmatch(r"\d{1,5}(\.\d{1,4})?", row) or not float(row):
        raise UserError(f"{place}: row_ms is {row!r}; give the milliseconds of a row, as in 0.5")
    return Path(place).absolute(), float(row)
