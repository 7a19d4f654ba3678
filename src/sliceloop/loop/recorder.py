"""Records a radio run: each UE's KPI log, and a line of JSON for each period."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic_core import to_json

from sliceloop.core.arrays import Array
from sliceloop.core.radio import Command, Observation, Service
from sliceloop.core.slices import UNKNOWN
from sliceloop.files.output import naming, write_json
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.kpi.scores import score_rows, scored_classes
from sliceloop.kpi.write import append_logs
from sliceloop.loop.layout import CELL, PERIODS
from sliceloop.loop.recording import SERVICE

_FLUSH_S = 0.7  # with 250 ms periods, a hard kill loses less than a second
_MOST_ROWS = 50_000


class Recorder:
    """A watcher that appends to a folder in batches. Leaving its ``with`` block writes the rest.

    A batch that cannot be written is dropped and the ``OSError`` raised, so memory never grows.
    """

    def __init__(self, folder: Path, kpi_logs: bool = True) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._kpi_logs = folder, kpi_logs
        self._batch: list[tuple[Observation, Command]] = []
        self._more: list[dict[str, object]] = []
        self._rows, self._flushed = 0, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def __call__(self, observation: Observation, command: Command, **more: object) -> None:
        """``more`` are further keys of the period's line."""
        self._batch.append((observation, command))
        self._more.append(more)
        self._rows += len(observation.ues)
        if self._rows >= _MOST_ROWS or time.monotonic() - self._flushed >= _FLUSH_S:
            self.flush()

    def flush(self) -> None:
        batch, more, self._batch, self._more = self._batch, self._more, [], []
        self._rows, self._flushed = 0, time.monotonic()
        if not batch:
            return
        ues = np.concatenate([obs.ues for obs, _ in batch])
        kpis = np.concatenate([obs.kpis.reshape(-1, len(NAMES)) for obs, _ in batch])
        if not (self._folder / CELL).exists():
            write_json(self._folder / CELL, batch[0][0].cell.model_dump(mode="json"))
        with naming(self._folder):
            if self._kpi_logs and len(ues):
                append_logs(self._folder, ues, kpis)
            with (self._folder / PERIODS).open("ab") as file:
                file.write(b"".join(_periods(batch, more, ues, kpis)))


def _periods(
    batch: list[tuple[Observation, Command]], more: list[dict[str, object]], ues: Array, kpis: Array
) -> Iterator[bytes]:
    """A line per period, with a list for each per-UE value. ``docs/formats.md`` has the keys."""
    counts = [len(obs.ues) for obs, _ in batch]

    def gather(
        pick: Callable[[Observation, Command], Array | None], absent: float, *width: int
    ) -> Array:
        picked = zip((pick(*pair) for pair in batch), counts, strict=True)
        return np.concatenate([np.full((n, *width), absent) if a is None else a for a, n in picked])

    scored = gather(lambda obs, _: scored_classes(obs), UNKNOWN)
    per_ue = {
        "ues": ues,
        "slices": gather(lambda obs, _: obs.slices, UNKNOWN),
        "classes": gather(lambda _, sent: sent.classes, UNKNOWN),
        "confidence": gather(lambda _, sent: sent.confidence, np.nan).astype(float).round(2),
        "labels": gather(lambda obs, _: obs.labels, UNKNOWN),
        "scores": score_rows(kpis, scored, batch[0][0].cell.period_s).round(3),
        "mbps": kpis[:, Kpi.TX_BRATE].round(3),
        "uplink_mbps": kpis[:, Kpi.RX_BRATE].round(3),
        "queue_bytes": kpis[:, Kpi.DL_BUFFER],
    }
    if any(obs.homes is not None for obs, _ in batch):
        per_ue["homes"] = gather(lambda obs, _: obs.homes, UNKNOWN)
    service = gather(lambda obs, _: obs.service, np.nan, len(Service))
    for key in SERVICE:
        values = service[:, Service[key.upper()]].round()
        if (known := np.isfinite(values)).any():
            per_ue[key] = whole = np.where(known, values, 0).astype(np.int64).astype(object)
            whole[~known] = None
    lists, end = {key: values.tolist() for key, values in per_ue.items()}, 0
    shared = any(obs.shares or sent.shares for obs, sent in batch)
    for (obs, sent), count, further in zip(batch, counts, more, strict=True):
        start, end = end, end + count
        line: dict[str, Any] = {
            "time": float(obs.time),
            "split": obs.split,
            "status": obs.status,
            "asked": sent.split,
            "pending": obs.pending,
            **({"shares": obs.shares, "asked_shares": sent.shares} if shared else {}),
            **{key: values[start:end] for key, values in lists.items()},
            **further,
        }
        yield to_json(line, inf_nan_mode="null", fallback=np.generic.item) + b"\n"
