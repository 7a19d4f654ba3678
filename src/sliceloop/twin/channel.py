"""Each UE's CQI over time. It depends on the seed and the UE alone, never on a decision."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.kpi.schema import Kpi

#: Gives the CQI at each of an array of seconds.
Channel = Callable[[Floats], Floats]

_TESTBED_CQIS = (6, 9)  # the range of UEs' medians in the real multi-UE logs
_FADING_WAVES = 8
_FADING_SECONDS = (2.0, 60.0)
_FADING_DEVIATION = 1.5


def make_channel(name: str, seed: int, ue: int) -> Channel:
    """``testbed``, ``fading``, ``cqi1`` to ``cqi15``, a file, or a folder of files.

    A file has the columns ``time_s,cqi``, or is a KPI log. It plays from its start. From a folder,
    each UE draws a stretch by the seed.
    """
    rng = np.random.default_rng([seed, ue, 1])
    drawn = float(rng.integers(*_TESTBED_CQIS, endpoint=True))
    if name == "testbed":
        return constant(drawn)
    if name == "fading":
        return _fading(drawn, rng)
    if files := channel_files(name):
        return _recorded(files, rng if Path(name).is_dir() else None)
    return constant(float(name[3:]))


def channel_files(name: str) -> list[Path]:
    """The files that a channel reads. An unknown channel is refused."""
    if re.fullmatch(r"testbed|fading|cqi([1-9]|1[0-5])", name):
        return []
    path = Path(name).absolute()
    if path.is_file():
        return [path]
    if not (name and path.is_dir()):
        raise UserError(
            f"unknown channel {name!r}; use testbed, fading, cqi1 to cqi15, a time_s,cqi file, "
            "a KPI log, or a folder of such files"
        )
    files = [f for f in sorted(path.rglob("[!.]*")) if f.name.lower().endswith((".csv", ".csv.gz"))]
    if not files:
        raise UserError(f"{name}: holds no CSV file; give a folder of time_s,cqi files")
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


def _recorded(files: list[Path], rng: np.random.Generator | None) -> Channel:
    """One recording, over and over. With ``rng``, from a random second of all the recordings."""
    recordings = [_read(path, path.stat().st_mtime_ns) for path in files]
    edges = np.cumsum([0, *(times[-1] for times, _ in recordings)])
    drawn = rng.uniform(0, edges[-1]) if rng else 0.0
    chosen = int(np.searchsorted(edges, drawn, side="right")) - 1
    (times, cqi), skip = recordings[chosen], drawn - edges[chosen]
    return lambda at: cqi[np.searchsorted(times, (at + skip + 1e-9) % times[-1], side="right") - 1]


@lru_cache(maxsize=512)
def _read(path: Path, modified: int) -> tuple[Floats, Floats]:
    """The seconds from which each CQI holds, and last the second at which the recording ends."""
    from sliceloop.files.tables import Column, NoHeaderError, read_table
    from sliceloop.kpi.read import read_log

    try:
        table = read_table(path, [Column("time_s", required=True), Column("cqi", required=True)])
    except NoHeaderError:
        log = read_log(path)
        cqi = np.concatenate([segment.kpis[:, Kpi.DL_CQI] for segment in log.segments()])
        if not (cqi >= 1).any():
            raise UserError(f"{path}: holds no CQI report; give time_s,cqi or a KPI log") from None
        times = np.arange(len(cqi) + 1.0) * log.period_ms / 1000
        return times, replayed(times[:-1], cqi)(times[:-1])
    times, cqi = table.numbers("time_s"), table.numbers("cqi")
    if not len(times):
        raise UserError(f"{path}: has no rows; give a CQI for each time_s")
    if (wrong := (cqi < 0) | (cqi > 15) | (np.diff(times, prepend=-np.inf) < 0)).any():
        line = table.lines[wrong.argmax()]
        raise UserError(f"{path}: line {line} needs a CQI from 0 to 15, and a time_s that rises")
    last_step = times[-1] - times[-2] if len(times) > 1 else 0
    return np.append(times, times[-1] + (last_step or 1)) - times[0], np.maximum(cqi, 1)
