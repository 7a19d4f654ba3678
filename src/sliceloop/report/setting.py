"""What was run: for how long, on what, under which controllers, and what happened on the way."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from sliceloop.core.slices import Sla
from sliceloop.loop.folder import Run
from sliceloop.loop.live.events import EVENTS
from sliceloop.loop.live.guard import CAUSES
from sliceloop.loop.live.status import STATUS
from sliceloop.report.page import Block, Table
from sliceloop.report.status import mode_of
from sliceloop.system.plugins import short_name

_CONTROLLERS = {"policy": "PRB policy", "classifier": "Classifier", "cpu": "CPU controller"}
_MEANINGS = {
    "none": "no slicing",
    "configured": "the configured shares, left alone",
    "priority": "strict priority among slices",
    "static": "the best constant configuration found",
    "default": "sliceloop's controller",
    "expert": "TRACTOR+'s fixed split",
    "dqn": "TRACTOR+'s learned policy",
}
_MOST_EVENTS = 30


def is_live(summary: Mapping[str, Any]) -> bool:
    return "control" in summary


def how_it_ran(run: Run) -> str:
    summary: Mapping[str, Any] = run.summary
    if is_live(summary):
        mode = "controlling it" if summary["control"] else "only observing, so nothing was sent"
        chosen = (
            f"{title}: {short_name(summary[k])}."
            for k, title in _CONTROLLERS.items()
            if summary.get(k)
        )
        target = [f"Target: {summary['target']}."] if "target" in summary else []
        failures = (f"Failed: {failure}." for failure in summary.get("failures", ()))
        said = [f"Live on a testbed, {mode}.", *target, *chosen, _decided(summary), *failures]
        return " ".join(said)
    if not summary:
        unfinished = "The run has not ended, or was killed, so it has no results."
        with suppress(FileNotFoundError):  # Only a live run has this file.
            mode = mode_of(json.loads((run.path / STATUS).read_bytes()))
            return f"Live on a testbed. {mode}. {unfinished}"
        return unfinished
    seconds = f"{summary['seconds']:g} s" if summary.get("seconds") else "a run"
    same = ", in which every arm met the same traffic and channels" * ("arms" in summary)
    return f"Simulated: {seconds}{same}." + " It was stopped early." * (
        summary.get("complete") is False
    )


def _decided(summary: Mapping[str, Any]) -> str:
    periods = sum(loop.get("periods", 0) for loop in _loops(summary))
    causes = [f"{n} for {cause}" for cause, n in _counts(summary).items() if cause in CAUSES]
    return f"Periods: {periods:,}. Fallbacks: {', '.join(causes) or 'none'}."


def _loops(summary: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [*summary.get("cells", {"": summary}).values(), *summary.get("user_planes", {}).values()]


def _counts(summary: Mapping[str, Any]) -> Counter[str]:
    return sum((Counter(loop.get("counts", {})) for loop in _loops(summary)), Counter())


def setting_blocks(run: Run) -> list[Block]:
    """The arms and the SLAs, where the run's record is a scenario."""
    config, blocks = run.config, list[Block]()
    arms = config.get("compare") or {}
    if not arms and config.get("controllers") and not is_live(run.summary):
        arms = {run.path.resolve().name: config["controllers"]}
    slices = config["slices"] if isinstance(config.get("slices"), list) else []
    if slices and config["radio"]["plant"] == "twin":
        cells = Counter[str]()
        for cell in config["cells"]:
            ues = sum(cell["users"]) + sum(one["count"] for one in cell["ues"])
            cells[f"{cell['radio']}, {cell['prbs']} PRBs, {ues} UEs"] += cell["copies"]
        kinds = "; ".join(
            f"{count} cell{'s' * (count > 1)} of {kind}" for kind, count in cells.items()
        )
        blocks.append(f"Radio: {kinds}. Seed: {config['seed']}.")
    if arms and slices:
        used = {
            "policy": config["radio"]["plant"] != "none",
            "classifier": any(one["classes"] for one in slices),
            "cpu": config["user_plane"]["plant"] != "none",
        }
        keys = [key for key in _CONTROLLERS if used[key]]
        rows = [[arm, *(_explained(key, one[key]) for key in keys)] for arm, one in arms.items()]
        blocks.append(Table(["Arm", *(_CONTROLLERS[key] for key in keys)], rows))
    if any(one["downlink"] or one["uplink"] for one in slices):
        rows = [[one["name"], _promise(one["downlink"]), _promise(one["uplink"])] for one in slices]
        blocks.append(Table(["Slice", "Downlink SLA", "Uplink SLA"], rows))
    if is_live(run.summary) and (counts := _counts(run.summary)):
        blocks.append(f"Counted: {', '.join(f'{what} ({n})' for what, n in counts.items())}.")
    return blocks


def policy_meanings(names: list[str]) -> list[str]:
    known = [f"{name} is {_MEANINGS[name]}" for name in names if name in _MEANINGS]
    return [f"Of the policies, {'; '.join(known)}."] if known else []


def event_blocks(run: Run) -> list[Block]:
    """A live run's warnings and errors, each once with how often it came."""
    counts, first = Counter[tuple[str, str]](), dict[tuple[str, str], float]()
    with suppress(FileNotFoundError), (run.path / EVENTS).open("rb") as lines:
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):  # a kill can cut a line short
                event = json.loads(line)
                if event["level"] != "info":
                    first.setdefault(key := (event["level"], event["message"]), event["time"])
                    counts[key] += 1
    shown = sorted(
        sorted(first, key=lambda key: key[0] == "warning")[:_MOST_EVENTS], key=first.__getitem__
    )
    rows = [
        [
            f"{datetime.fromtimestamp(first[key], UTC):%Y-%m-%d %H:%M:%S}",
            ": ".join(key) + f" ({counts[key]} times)" * (counts[key] > 1),
        ]
        for key in shown
    ]
    more = [f"{len(first) - len(rows)} more are in {EVENTS}."] * (len(first) > len(rows))
    return [Table(["First at, UTC", "Event"], rows), *more] if rows else []


def _explained(key: str, name: Any) -> str:
    meaning = _MEANINGS.get(name) if key == "policy" else None
    return f"{name}: {meaning}" if meaning else short_name(str(name))


def _promise(stored: Mapping[str, Any] | None) -> str:
    if stored is None:
        return "–"
    sla = Sla(**stored)
    clauses = (
        sla.mbps and f"{sla.mbps:g} Mbit/s",
        sla.delay_ms and f"{100 * sla.reliability:g}% of packets within {sla.delay_ms:g} ms",
    )
    return ", ".join(clause for clause in clauses if clause)
