"""SCOPE's KPI reports: CSV rows, repeated, and cut into marked chunks."""

import logging
import re
from collections import Counter
from contextlib import suppress

import numpy as np

from sliceloop.core.arrays import Bools, Floats
from sliceloop.kpi.health import attaching
from sliceloop.kpi.schema import SCOPE_SPACERS, SCOPE_WIDTH, Kpi

log = logging.getLogger(__name__)

ACK = b"Indication ACK\n"
STOCK_MARKER = b"mJQCx"
CHUNK_BYTES = 300
MAX_LINE_BYTES = 4096

#: One UE's period: its timestamp, ``num_ues`` and IMSI, and then all 31 KPIs.
Row = tuple[float, float, float, Floats]

_FIRST_MS, _LAST_MS = 1e12, 1e13  # a shorter timestamp has lost its first digits
_MOST_IMSI = 1e15
_REMEMBERED_ROWS = 30_000
_STOCK_DEFAULT_WIDTH = 6
# The connector may leave stray bytes after a chunk. Numbers can be written 1e-05, nan or inf.
_STRAY_BYTES = bytes(set(range(256)) - set(b"0123456789,.+-enaif\n"))
_STRAY_E = re.compile(rb"e(?![-+])")
_EMPTY = re.compile(rb",(?![^,\n])")
_SPACER = np.isin(np.arange(SCOPE_WIDTH), SCOPE_SPACERS)


def chunks(report: bytes, marker: bytes = b"m") -> list[bytes]:
    """Cut a report as SCOPE does: anywhere, with a marker before every piece but the last."""
    pieces = [report[start : start + CHUNK_BYTES] for start in range(0, len(report), CHUNK_BYTES)]
    return [marker + piece for piece in pieces[:-1]] + pieces[-1:]


def is_idle(kpis: Floats) -> Bools:
    """Whether stock SCOPE leaves a row out: no PRB was requested or granted."""
    idle: Bools = (kpis[..., Kpi.SUM_REQUESTED_PRBS] == 0) & (kpis[..., Kpi.SUM_GRANTED_PRBS] == 0)
    return idle


class Lines:
    """Rejoins one byte stream into lines, wherever it was cut."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._rest = b""
        self._overlong = False

    def feed(self, data: bytes) -> list[bytes]:
        text = (self._rest + data).replace(ACK, b"")
        end = text.rfind(b"\n") + 1
        lines = text[:end].replace(STOCK_MARKER, b"").replace(b"m", b"").split(b"\n")[:-1]
        self._rest = text[end:]
        if lines and self._overlong:
            lines, self._overlong = lines[1:], False
        if len(self._rest) > MAX_LINE_BYTES:
            if not self._overlong and first_of(self._counts, "overlong lines"):
                log.warning("dropping a line of over %d bytes, which is no KPI row", MAX_LINE_BYTES)
            self._rest, self._overlong = b"", True
        return lines

    def close(self) -> None:
        """Drop the half line that a broken stream leaves."""
        if b"," in self._rest and first_of(self._counts, "cut lines"):
            log.warning("the stream ended in the middle of a row, which is dropped")
        self._rest, self._overlong = b"", False


class ReportRows:
    """Turns lines into rows, each (IMSI, timestamp) once, in the order of their first arrival.

    Args:
        stock: They are known to come through stock SCOPE's E2 termination.
    """

    def __init__(self, counts: Counter[str], stock: bool = False) -> None:
        self._counts, self._stock, self._idle_seen = counts, stock, False
        self._recent: set[complex] = set()
        self._older: set[complex] = set()

    @property
    def omits_idle(self) -> bool:
        """Whether idle UEs go unreported. The fork can send 31 fields too, but omits no row."""
        return self._stock and not self._idle_seen

    def read(self, lines: list[bytes]) -> list[Row]:
        # Most lines are repeats, which are known by their hash and never parsed.
        recent, older = self._recent, self._older
        fresh = [line for line in lines if (key := hash(line)) not in recent and key not in older]
        table, rows, kept, repeats = _parse(fresh), [], [], len(lines) - len(fresh)
        unknown = attaching(table).tolist()
        for at, (stamp, connected, imsi) in enumerate(table[:, :3].tolist()):
            if (row := complex(stamp, imsi)) in recent or row in older:
                repeats += 1
            elif _FIRST_MS <= stamp < _LAST_MS and 0 < imsi < _MOST_IMSI and imsi.is_integer():
                recent.update((row, hash(fresh[at])))
                self._stock = self._stock or fresh[at].count(b",") != SCOPE_WIDTH - 1
                if unknown[at]:
                    self._counts["rows of attaching UEs"] += 1
                else:
                    rows.append((stamp, connected, imsi, table[at]))
                    kept.append(at)
            else:
                self._reject(fresh[at])
        self._counts["duplicate rows"] += repeats
        if len(recent) >= 2 * _REMEMBERED_ROWS:
            self._older, self._recent = recent, set()
        self._idle_seen = self._idle_seen or bool(is_idle(table)[kept].any())
        return rows

    def _reject(self, line: bytes) -> None:
        if not line.strip() or b"IMSI" in line:  # a log's header
            return
        if first_of(self._counts, "damaged rows"):
            width = line.count(b",") + 1
            hint = "; set the E2 termination's metrics preset to 0" * (
                width == _STOCK_DEFAULT_WIDTH
            )
            log.warning(
                "dropping damaged rows; the first has %d fields, where a row has %d with Unix "
                "milliseconds first and the IMSI third%s",
                *(width, SCOPE_WIDTH, hint),
            )


def first_of(counts: Counter[str], event: str) -> bool:
    """Count an event, and say whether it is the first, which is the one worth a warning."""
    counts[event] += 1
    return counts[event] == 1


def _parse(lines: list[bytes]) -> Floats:
    """The KPIs among the fork's 36 fields, or the 31 of stock SCOPE. A damaged line gives NaN."""
    widths = {line.count(b",") + 1 for line in lines}
    if (spaced := widths == {SCOPE_WIDTH}) or widths == {len(Kpi)}:
        text = _STRAY_E.sub(b"", b"\n".join(lines).translate(None, _STRAY_BYTES))
        if spaced:  # only the fork leaves fields empty
            text = _EMPTY.sub(b",nan", text)
        with suppress(ValueError):
            table = np.loadtxt(text.split(), delimiter=",", comments=None, ndmin=2)
            if not spaced:
                return table
            if np.isnan(table[:, _SPACER]).all():
                return table[:, ~_SPACER]
    if half := len(lines) // 2:  # the damage is in one half or the other
        return np.concatenate([_parse(lines[:half]), _parse(lines[half:])])
    return np.full((len(lines), len(Kpi)), np.nan)
