"""KPI rows for base stations that report only some of the KPIs, and no UE's slice."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.slices import UNKNOWN
from sliceloop.kpi.ranges import blank_impossible
from sliceloop.kpi.schema import NAMES, Kpi

log = logging.getLogger(__name__)

#: What every row holds. These stacks report no IMSI, so that column has the UE's id.
IDENTITY = frozenset(NAMES[kpi] for kpi in (Kpi.TIMESTAMP, Kpi.NUM_UES, Kpi.IMSI))

_ABSENT_SECONDS = 10.0
_MOST_LISTED = 8
_GUESSED = "commands sent with a UE's slice unknown"


class Rows:
    """Makes each period's rows, and says where the UEs are not those that the user described.

    Args:
        homes: The slice of each UE that the user named.
    """

    def __init__(self, station: str, homes: Mapping[int, int], counts: Counter[str]) -> None:
        self._station, self._homes, self._counts = station, homes, counts
        self._absent, self._warned = set(homes), False
        self._first_time: float | None = None
        self._latest: dict[int, int] = {}

    def make(
        self,
        ues: Sequence[int],
        unix_time: float,
        fill: Callable[[Floats], None],
        revealed: Mapping[int, int] = {},
    ) -> tuple[Ints, Floats, Ints]:
        """The ids, KPIs and slices. A slice that the user gave wins over one that is revealed."""
        self._latest = {ue: self._homes.get(ue, revealed.get(ue, UNKNOWN)) for ue in ues}
        slices = np.array([self._latest[ue] for ue in ues], np.int64)
        kpis = np.full((len(ues), len(Kpi)), np.nan)
        kpis[:, Kpi.TIMESTAMP], kpis[:, Kpi.NUM_UES] = round(unix_time * 1000), len(ues)
        kpis[:, Kpi.IMSI] = ues
        kpis[:, Kpi.SLICE_ID] = np.where(slices == UNKNOWN, np.nan, slices)
        fill(kpis)
        drop_impossible(kpis, self._station, self._counts)
        self._absent.difference_update(ues)
        if ues and self._first_time is None:
            self._first_time = unix_time
        if self._first_time is not None and unix_time >= self._first_time + _ABSENT_SECONDS:
            self._warn_of_absent()
        return np.array(ues, np.int64), kpis, slices

    def unnamed(self, ues: Sequence[int]) -> list[int]:
        """Those whose slice the user has not given."""
        return [ue for ue in ues if ue not in self._homes]

    def note_ratio_command(self) -> None:
        """Ratios protect a UE only in the slice that it is really in, which may not be known."""
        if unknown := [ue for ue, index in self._latest.items() if index == UNKNOWN]:
            if not self._counts[_GUESSED]:
                log.warning(
                    "%s: the slice of UE %s is unknown, so the ratios may protect nobody; "
                    "give --ue-slice NAME=ID, or --f1ap and a log written with f1ap_level: debug "
                    "and metrics.enable_log",
                    self._station,
                    _listed(unknown),
                    extra={"event": "unknown slices"},
                )
            self._counts[_GUESSED] += 1

    def close(self) -> None:
        if self._absent:
            self._counts["given UE ids that never appeared"] = len(self._absent)
            self._warn_of_absent()

    def _warn_of_absent(self) -> None:
        if self._absent and not self._warned:
            self._warned = True
            log.warning(
                "%s: UE %s was given a slice but has not appeared; the UEs now are %s",
                self._station,
                _listed(sorted(self._absent)),
                _listed(list(self._latest)) or "none",
                extra={"event": "absent UEs"},
            )


def drop_impossible(kpis: Floats, station: str, counts: Counter[str]) -> None:
    """Make impossible values missing, count them, and warn of each KPI's first."""
    for name, count in blank_impossible(kpis).items():
        if not counts[f"impossible {name}"]:
            log.warning("%s reports impossible values of %s; they count as missing", station, name)
        counts[f"impossible {name}"] += count


def _listed(ues: Sequence[int]) -> str:
    shown = ", ".join(f"{ue} ({ue:#x})" for ue in ues[:_MOST_LISTED])
    return shown + (f" and {len(ues) - _MOST_LISTED} more" if len(ues) > _MOST_LISTED else "")
