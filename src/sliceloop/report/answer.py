"""What a run or a comparison leads with: which SLAs were met, and which arm did best."""

from collections.abc import Iterable, Mapping
from typing import Any

from sliceloop.loop.verdicts import best_effort_mbps
from sliceloop.report.leads import leads
from sliceloop.report.tables import Rows, headline_rows, number, show

_Results = Mapping[str, Mapping[str, Any]]
_WORDS = {True: "met", False: "NOT met", None: "not judged"}


def answer(summary: Mapping[str, Any]) -> list[str | Rows]:
    """A few sentences, and a table of each slice's verdict. With no SLA, where arms differ."""
    if "control" in summary:
        return _of_cells(summary)
    results = {name: one for name, one in headline_rows(summary).items() if "met" in one}
    if not results:
        return [*leads(summary)]
    if len(results) == 1:
        (result,) = results.values()
        return [_of_one(result) + _excused(summary, results) + _rule(summary), _verdicts(result)]
    said = _of_several(results) + _lead(summary, results) + _excused(summary, results)
    return [said + _rule(summary), _side_by_side(results)]


def page_answer(summary: Mapping[str, Any]) -> list[str | Rows]:
    """The answer or, where nothing was promised or compared, what was served."""
    if found := answer(summary):
        return found
    planes = summary.get("user_planes", {"": summary})
    sized = (f"{name}: " * bool(name) + s for name, one in planes.items() if (s := _sized(one)))
    return [said for said in (_served(summary), *sized) if said]


def _served(result: Mapping[str, Any]) -> str:
    def known(key: str) -> dict[str, float]:
        values = {name: one.get(key) for name, one in result.get("slices", {}).items()}
        return {name: value for name, value in values.items() if value is not None and value >= 0}

    if not (down := known("downlink_mbps")):
        return ""
    whose = "The mean cell" if len(result.get("cells", ())) > 1 else "The cell"
    said = f"No slice has an SLA. {whose} carried {sum(down.values()):.1f} Mbit/s down"
    said += f" and {sum(up.values()):.1f} up." if (up := known("uplink_mbps")) else "."
    if not (late := known("late_share")):
        return said
    worst = max(late, key=late.__getitem__)
    if not late[worst]:
        return f"{said} No downlink packet was late."
    return f"{said} The greatest share of late packets is {late[worst]:.1%}, in {worst}."


def _sized(result: Mapping[str, Any]) -> str:
    keys = ("mean_millicores", "mean_usage", "beta")
    limit, usage, beta = (show(key, result.get(key)) for key in keys)
    if limit == "–":
        return ""
    degraded = f", and β was {beta}" * (beta != "–")
    return f"The mean CPU limit was {limit} millicores for a use of {usage}{degraded}."


def _of_cells(summary: Mapping[str, Any]) -> list[str | Rows]:
    """For a live run, whose cells are judged apart and are no rivals."""
    blocks: list[str | Rows] = []
    for name, cell in summary.get("cells", {"": summary}).items():
        if "met" in cell:
            blocks += [f"{name}: " * bool(name) + _of_one(cell) + _rule(summary), _verdicts(cell)]
    return blocks


def _of_one(result: Mapping[str, Any]) -> str:
    failed, unjudged = (
        [name for name, one in _promised(result).items() if one["met"] is state]
        for state in (False, None)
    )
    if failed:
        plural, verb = ("s", "are") if len(failed) > 1 else ("", "is")
        return f"The SLA{plural} of {_listed(failed)} {verb} NOT met."
    if doubted := [name for name in unjudged if result["slices"][name].get("unjudged_share")]:
        others = " The others are met." * any(one["met"] for one in _promised(result).values())
        return f"The base station's counters cannot settle the SLA of {_listed(doubted)}.{others}"
    if result["met"] is None:
        return "No SLA could be judged."
    return "Every SLA that could be judged is met." if unjudged else "Every SLA is met."


def _of_several(results: _Results) -> str:
    if all(one["met"] is None for one in results.values()):
        return "No SLA could be judged."
    met = [name for name, one in results.items() if one["met"]]
    if not met:
        return f"None of the {len(results)} meets every SLA."
    if len(met) == len(results):
        return f"All {len(results)} meet every SLA."
    return f"Only {_listed(met)} meet{'s' * (len(met) == 1)} every SLA."


def _lead(summary: Mapping[str, Any], results: _Results) -> str:
    """The arm with the fewest violations, against the next."""
    shares = {
        name: one["violation_share"] for name, one in results.items() if one["met"] is not None
    }
    if len(shares) < 2:
        return ""
    first, second = sorted(shares, key=shares.__getitem__)[:2]
    others = [best_effort_mbps(results[name]) for name in (first, second)]
    left = f" Best effort gets {others[0]:.1f} Mbit/s under {first}, and {others[1]:.1f} under"
    left = f"{left} {second}." if any(others) else ""
    if shares[first] == shares[second]:
        said = f" The fewest seconds are violated under {first} and {second}, which tie"
        return f"{said} at {shares[first]:.2%}.{left}"
    said = (
        f" The fewest seconds are violated under {first}: {shares[first]:.2%}, against "
        f"{shares[second]:.2%} under {second}."
    )
    if (noise := summary.get("lead_ci95")) is None or not noise >= 0:
        return f"{said} One trial cannot tell that from noise.{left}"
    side = "beyond" if shares[second] - shares[first] > noise else "within"
    return f"{said} That is {side} the noise of ±{100 * noise:.2f} points.{left}"


def _excused(summary: Mapping[str, Any], results: _Results) -> str:
    """A slice that offers more than its rate is owed no deadline, so "met" can say little."""
    shares: dict[str, float] = {}
    for result in results.values():
        for name, one in _promised(result).items():
            if (share := one.get("excused_share") or 0) > (summary.get("tolerance") or 0):
                shares[name] = max(share, shares.get(name, 0))
    parts = [f"{name} ({share:.0%} of its seconds)" for name, share in shares.items()]
    if not parts:
        return ""
    return f" No deadline was owed while a slice offered more than its mbps: {_listed(parts)}."


def _rule(summary: Mapping[str, Any]) -> str:
    if summary.get("tolerance") is None:
        return ""
    return f" An SLA is met if at most {100 * summary['tolerance']:g}% of its seconds violate it."


def _verdicts(result: Mapping[str, Any]) -> Rows:
    slices, shares = _promised(result), {"violation_share": "Seconds violated"}
    if any("unjudged_share" in one for one in slices.values()):
        shares["unjudged_share"] = "Not judgeable"
    return ["Slice", "SLA", *shares.values(), "Mostly by"], [
        [
            name,
            _WORDS[one["met"]],
            *(number(one[key], ".1%") for key in shares),
            one["cause"] or "–",
        ]
        for name, one in slices.items()
    ]


def _side_by_side(results: _Results) -> Rows:
    def cell(one: Mapping[str, Any] | None) -> str:
        if one is None or one["met"] is None:
            return _WORDS[None]
        return f"{_WORDS[one['met']]} ({one['violation_share']:.1%})"

    arms = [_promised(result) for result in results.values()]
    names = dict.fromkeys(name for arm in arms for name in arm)
    rows = [[name, *(cell(arm.get(name)) for arm in arms)] for name in names]
    if any(others := list(map(best_effort_mbps, results.values()))):
        rows.append(["best effort", *(f"{mbps:.1f} Mbit/s" for mbps in others)])
    return ["SLA (seconds violated)", *results], rows


def _promised(result: Mapping[str, Any]) -> _Results:
    return {name: one for name, one in result["slices"].items() if "met" in one}


def _listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
