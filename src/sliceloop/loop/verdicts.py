"""Whether SLAs were met, from the violation shares in a result, and what the others got."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sliceloop.core.slices import DIRECTIONS
from sliceloop.twin.delivery import CLAUSES


def judged(result: Mapping[str, Any], tolerance: float) -> dict[str, Any]:
    """The result with ``met`` and ``cause`` for each slice with an SLA, and ``met`` for all.

    ``cause`` is the clause that failed most. ``met`` is None where there was nothing to judge, or
    where it depends on the seconds that a base station's counters left unjudged.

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
    slices = {name: verdicts.get(name, {}) | one for name, one in result["slices"].items()}
    owed = (one for one in slices.values() if one.get("met") is not None or _doubt(one))
    return {"met": all_met([one["met"] for one in owed]), **result, "slices": slices}


def carried_mbps(slices: Iterable[Mapping[str, Any]]) -> float:
    """What these slices carried on both links. A rate that is missing adds nothing."""
    rates = (one.get(f"{link}_mbps") or 0 for one in slices for link in DIRECTIONS)
    return float(sum(rate for rate in rates if rate > 0))


def best_effort_mbps(result: Mapping[str, Any]) -> float:
    """What the slices with no SLA carried."""
    return carried_mbps(one for one in result["slices"].values() if "violation_share" not in one)


def badness(result: Mapping[str, Any]) -> float:
    """What cells are ranked by: violations, or else late calls, or else the latest slice."""
    late = [one.get("late_share") or 0 for one in result.get("slices", {}).values()]
    for share in (result.get("violation_share"), result.get("urllc_late_share")):
        if share is not None and share >= 0:  # NaN where there was no such traffic
            return float(share)
    return float(max((share for share in late if share > 0), default=0))


def all_met(verdicts: Collection[bool | None]) -> bool | None:
    return False if False in verdicts else True if verdicts and None not in verdicts else None


def _doubt(figures: Mapping[str, Any]) -> float:
    share = figures.get("unjudged_share") or 0
    return share if share > 0 else 0


def _verdict(figures: Mapping[str, Any], tolerance: float) -> dict[str, Any]:
    share = figures["violation_share"]
    failed = {c: part for c in CLAUSES if (part := figures.get(f"{c}_violation_share") or 0) > 0}
    known = share is not None and share >= 0 and not share <= tolerance < share + _doubt(figures)
    return {
        "met": bool(share <= tolerance) if known else None,
        "cause": max(failed, key=failed.__getitem__).replace("_", " ") if failed else None,
    }
