"""Finds a classifier by name."""

import logging
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from sliceloop.classify.base import Classifier, TrueClasses
from sliceloop.classify.model import Card, Model, Tracker
from sliceloop.classify.windows import ARCHITECTURES, WindowModel
from sliceloop.core.errors import UserError, unknown
from sliceloop.files.models import StoredModel
from sliceloop.kpi.schema import NAMES
from sliceloop.system.plugins import Settings, Spec, resolve

_log = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("models")
_BUILT_IN = {"default": "default-scope-250.npz", "cnn": "cnn.npz", "transformer": "transformer.npz"}

#: The KPIs of each shipped ``default``. The first set that the input has is used.
KPI_SETS = {
    "scope": (
        "tx_brate",
        "rx_brate",
        "tx_pkts",
        "rx_pkts",
        "dl_buffer",
        "ul_buffer",
        "sum_requested_prbs",
    ),
    "ocudu": ("tx_brate", "rx_brate", "tx_pkts", "rx_pkts", "dl_buffer", "ul_buffer"),
    "kpm": ("tx_brate", "rx_brate"),
}
PERIODS_MS = (250, 1000)


def load_classifier(
    name: Spec, kpis: Collection[str] | None = None, period_ms: int = 250
) -> Classifier:
    """A classifier with fresh state, for one cell.

    Args:
        name: ``default``, ``cnn``, ``transformer``, ``none``, a model file, ``module:Class``,
            an object or a function.
        kpis: The names of the KPIs that the plant reports; all of them if None.
        period_ms: The time between reports.
    """

    def built_in(name: str, settings: Settings) -> Classifier:
        if settings:
            raise UserError(f"classifier {name} takes no settings; leave them off")
        return TrueClasses() if name == "none" else Tracker(load_model(name, kpis, period_ms))

    return resolve(name, "classify", built_in)


def load_model(name: str, kpis: Collection[str] | None = None, period_ms: int = 250) -> Model:
    """A built-in or saved model that suits the input. ``default`` is the nearest shipped one."""
    kpis = NAMES if kpis is None else kpis
    if name == "default":
        return _default(_kpi_set(kpis), period_ms)
    model = open_model(model_file(name))
    model.card.check(name, kpis, period_ms)
    return model


def model_file(name: str) -> Path:
    """Where a built-in or saved model is. ``default`` stands for the one that reads SCOPE."""
    path = SHIPPED / _BUILT_IN[name] if name in _BUILT_IN else Path(name)
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"{name}: no such model file; check the path")
    raise unknown("classifier", name, [*_BUILT_IN, "none"])


def open_model(path: Path) -> Model:
    """The model in a file, whatever its input. It is read once, however many cells use it."""
    return _open(path.resolve(), path.stat().st_mtime_ns)


def default_file(kpi_set: str, period_ms: int) -> str:
    return f"default-{kpi_set}-{period_ms}.npz"


def _kpi_set(kpis: Collection[str]) -> str:
    for name, needed in KPI_SETS.items():
        if all(kpi in kpis for kpi in needed):
            return name
    lacking = " and ".join(kpi for kpi in KPI_SETS["kpm"] if kpi not in kpis)
    raise UserError(
        f"classifier default needs {lacking}, which the input lacks; "
        "give both throughputs, or choose another classifier"
    )


@lru_cache(maxsize=32)
def _default(kpi_set: str, period_ms: int) -> Model:
    from sliceloop.classify.stream import StreamModel

    # Reports can be pooled but never split, so a slower model suits better than a faster one.
    trained_ms = next((ms for ms in PERIODS_MS if period_ms <= 1.5 * ms), PERIODS_MS[-1])
    if period_ms > 2 * trained_ms:
        _log.warning(
            "classifier default was trained on reports every %d ms, not %d; for better "
            "accuracy, train one with 'sliceloop classifier train'",
            trained_ms,
            period_ms,
        )
    model = open_model(SHIPPED / default_file(kpi_set, trained_ms))
    return replace(model, report_ms=period_ms) if isinstance(model, StreamModel) else model


@lru_cache(maxsize=32)
def _open(path: Path, modified: int) -> Model:
    stored = StoredModel.load(path, "classifier")
    kind = stored.kind.removeprefix("classifier/")
    try:
        card = Card.restore(stored.meta["card"])
        if kind in ARCHITECTURES:
            return WindowModel.restore(card, kind, stored)
        from sliceloop.classify.stream import StreamModel

        return StreamModel.restore(card, stored)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise UserError(
            f"{path}: not a classifier that this version can run; train it again or upgrade"
        ) from error
