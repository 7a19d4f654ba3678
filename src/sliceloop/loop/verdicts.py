"""Whether SLAs were met, from the violation shares in a result."""

from collections.abc import Mapping
from typing import Any

from sliceloop.twin.delivery import CLAUSES


def judged(result: Mapping[str, Any], tolerance: float) -> dict[str, Any]:
    """The result with ``met`` and ``cause`` for each slice with an SLA, and ``met`` for all.

    ``cause`` is the clause that failed most. ``met`` is None where there was nothing to judge.

    >>> video = {"violation_share": 0.2, "uplink_rate_violation_share": 0.2}
    >>> found = judged({"slices": {"video": video, "internet": {}}}, tolerance=0.01)
    >>> found["met"], found["slices"]["video"]["cause"], found["slices"]["internet"]
    (False, 'uplink rate', {})
    """
    verdicts = {
        name: _verdict(figures, tolerance)
        for name, figures in result.get("slices", {}).items()
        if "violation_share" in figures
    }
    if not verdicts:
        return dict(result)
    known = [one["met"] for one in verdicts.values() if one["met"] is not None]
    slices = {name: verdicts.get(name, {}) | one for name, one in result["slices"].items()}
    return {"met": all(known) if known else None, **result, "slices": slices}


def _verdict(figures: Mapping[str, Any], tolerance: float) -> dict[str, Any]:
    share = figures["violation_share"]
    failed = {c: part for c in CLAUSES if (part := figures.get(f"{c}_violation_share") or 0) > 0}
    return {
        "met": bool(share <= tolerance) if share is not None and share >= 0 else None,
        "cause": max(failed, key=failed.__getitem__).replace("_", " ") if failed else None,
    }
