"""Writes the manual's reference pages from the source's docstrings and types.

python scripts/write_reference.py
"""

import ast
import dataclasses
import inspect
import json
import re
import textwrap
import types
import typing
from pathlib import Path

from pydantic import BaseModel

import sliceloop as sl
from sliceloop.core.slices import Snssai
from sliceloop.experiment.scenario import plants, stacks
from sliceloop.experiment.scenario.cells import CellPlan, UePlan
from sliceloop.kpi.log import KpiLog
from sliceloop.kpi.schema import MODEL_INPUTS
from sliceloop.traffic.interference import Interferer
from sliceloop.traffic.play import Phase
from sliceloop.traffic.trace import Trace
from sliceloop.twin.nr.radio import UNREPORTED
from sliceloop.twin.workload import Workload

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "<!-- Written from docstrings by `make reference`. Edit those, and not this page. -->"

#: Each table of a scenario, by its heading.
TABLES = {
    "Top level": sl.Scenario,
    "`[slices.NAME]`": sl.Slice,
    "An SLA": sl.Sla,
    "`[[cells]]`": CellPlan,
    "`[[cells.ues]]`": UePlan,
    "A phase of traffic": Phase,
    "`[controllers]`": sl.Controllers,
    "`[radio]` of the twin": plants.TwinRadio,
    "An interferer": Interferer,
    "`[radio]` of OCUDU": sl.Ocudu,
    "`[radio]` of E2 nodes": sl.E2,
    "`[radio]` of SCOPE": sl.Scope,
    "`[user_plane]` of the twin": plants.TwinPlanes,
    "`[user_plane]` of real hosts": plants.HostPlanes,
    "A host": sl.Host,
    "`[user_plane.limits]`": plants.Limits,
    "`[user_plane]` of video": plants.VideoPlanes,
    "A video workload": Workload,
}
#: Tables that list only what they add to another, and the keys that they share with it.
EXTENDS = {
    sl.E2: (sl.Ocudu, "OCUDU's keys but `urls`"),
    sl.Cell: (CellPlan, "the carrier's keys, from `prbs` to `bler`"),
}
#: The front door by purpose. Any name that is not listed comes last.
SECTIONS = {
    "Run and compare": "run plan compare fit_twin rerun Executor",
    "Describe": "Scenario Slice Sla Controllers Ocudu E2 Scope Host",
    "Read results": "Run Results Plan Fit save_figure",
    "Write a controller": "Observation Cell Kpi Verdict Command CpuObservation KpmBridge",
    "Read logs and captures": "read_log KpiLog LogPlant predict_log read_trace Trace",
    "Train": "make_vec SliceAgents save_agent as_policy export_dataset train_classifier improve "
    "Rounds",
}
#: Types that the front door returns, and that a user never makes.
RETURNED = {"KpiLog": KpiLog, "Trace": Trace}
#: The methods and properties that are meant for users.
MEMBERS = {
    "Scenario": "read changed on",
    "Run": "summary slices periods ues kpis cpu recordings plot report export",
    "Results": "table differences run plot report",
    "Plan": "summary ocudu_yaml",
    "Cell": "names index classes configured rbgs apportion",
    "KpiLog": "table segments",
    "KpmBridge": "decide",
}
WORDS = {bool: "boolean", int: "integer", float: "number", str: "text", Path: "path"}
WORDS |= {Snssai: "text", typing.Any: "controller"}
SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def markdown(text):
    return re.sub(r"``docs/([\w.-]+)``", r"[\1](\1)", text).replace("``", "`")


def prose(thing):
    """A docstring's paragraphs, less its examples and its lists."""
    if not thing.__doc__:
        raise SystemExit(f"give {thing} a docstring")
    parts = inspect.cleandoc(thing.__doc__).split("\n\n")
    return markdown("\n\n".join(part for part in parts if not re.match(r">>>|\w+:\n", part)))


def entries(thing, section):
    """What one list of a docstring says of each name. A class inherits its bases' entries."""
    found = {}
    for one in reversed(getattr(thing, "__mro__", [thing])):
        block = re.search(rf"^{section}:\n((?: .*\n?)+)", inspect.cleandoc(one.__doc__ or ""), re.M)
        listed = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", block[1] if block else "", re.M)
        found |= {name: markdown(" ".join(text.split())) for name, text in listed}
    return found


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    lines = [[cell.replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def link(model, page=""):
    title = next(title for title, one in TABLES.items() if one is model)
    return f"{page}#" + re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def kind(hint):
    """A type in the words of TOML."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return kind(inner[0])
    if origin is typing.Literal:
        return ", ".join(f"`{value}`" for value in inner)
    if origin in (typing.Union, types.UnionType):
        tagged = {one.model_fields["plant"].default: one for one in inner if has_plant(one)}
        if tagged:
            listed = (
                f"[`{name}`]({link(one)})" if one in TABLES.values() else f"`{name}`"
                for name, one in tagged.items()
            )
            return f"table whose `plant` is {', '.join(listed)}"
        return " or ".join(kind(one) for one in inner if one is not types.NoneType)
    if origin in (tuple, dict):
        items = plural(kind(inner[origin is dict]))
        return f"list of {items}" if origin is tuple else f"{items} by name"
    if hint in TABLES.values():
        return f"[table]({link(hint)})"
    return "table" if issubclass(hint, BaseModel) else WORDS[hint]


def has_plant(hint):
    return "plant" in getattr(hint, "model_fields", ())


def plural(words):
    return re.sub(r"integer|number|path|table|list", r"\g<0>s", words, count=1)


def number(value):
    return f"{value:,.6f}".rstrip("0").removesuffix(".")


def values(field):
    limits = {key: getattr(m, key) for m in field.metadata for key in SIGNS if hasattr(m, key)}
    if limits.keys() == {"ge", "le"}:
        return f"{kind(field.annotation)}, {number(limits['ge'])} to {number(limits['le'])}"
    bounds = " and ".join(f"{SIGNS[key]} {number(limit)}" for key, limit in limits.items())
    return f"{kind(field.annotation)} {bounds}".strip()


def default(field):
    """Empty where there is none, or where it depends on other keys and the meaning says how."""
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, (), {}):
        return ""
    try:
        value = str(field.default) if isinstance(field.default, Path) else field.default
        shown = json.dumps(value).strip('"').removesuffix(".0")
        return "" if "[[" in shown else f"`{shown}`"
    except TypeError:  # A table, whose own keys have the defaults.
        return ""


def keys(model, page=""):
    """A configuration's keys. One that its docstring does not explain is an error."""
    base, shared = EXTENDS.get(model, (None, ""))
    rows, meanings = [], entries(model, "Attributes")
    for name, field in model.model_fields.items():
        if name == "plant" or (base and name in base.model_fields):
            continue
        if name not in meanings:
            raise SystemExit(f"explain {name} under Attributes in {model.__name__}'s docstring")
        allowed = values(field).replace("](#", f"]({page}#")
        rows.append([f"`{name}`", allowed, default(field), meanings[name]])
    yield table(["Key", "Values", "Default", "Meaning"], rows)
    if base:
        yield f"It also has [{shared}]({link(base, page)})."


def keys_page():
    yield "# Scenario keys"
    yield (
        "Every key of a [scenario](scenarios.md), in a TOML file or in Python. Where no default is "
        "shown, the key is unset, or its meaning says what the default depends on."
    )
    for title, model in TABLES.items():
        plant = f'`plant = "{model.model_fields["plant"].default}"`. ' if has_plant(model) else ""
        yield from (f"## {title}", plant + prose(model), *keys(model))


def signature(name, function, typed=True):
    """As the source spells it, which keeps the names of type aliases."""
    node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    node.args.args = [one for one in node.args.args if one.arg not in ("self", "cls")]
    for one in [] if typed else ast.walk(node.args):
        one.annotation = None
    arguments = re.sub(r"(: [^=]+)=", r"\1 = ", ast.unparse(node.args))
    arguments = re.sub(  # A default that is a named constant is shown by its value.
        r"(?<== )[A-Z_]+\b", lambda found: repr(function.__globals__[found[0]]), arguments
    )
    result = f" -> {ast.unparse(node.returns)}" * (typed and node.name != "__init__")
    if typed and len(name + arguments + result) > 76:
        arguments = "\n    " + re.sub(r", (?=\*|\w+:)", ",\n    ", arguments) + ",\n"
    return f"{name}({arguments}){result}"


def member(owner, name):
    found = inspect.getattr_static(owner, name)
    function = getattr(found, "__func__", found)
    shown = signature(name, function, typed=False) if inspect.isfunction(function) else name
    return [f"`{shown}`", " ".join(prose(function).split())]


def describe(name, thing):
    yield from (f"### `{name}`", prose(thing))
    function = thing if inspect.isfunction(thing) else vars(thing).get("__init__")
    arguments = entries(thing, "Args")
    if function is thing or (arguments and not dataclasses.is_dataclass(thing)):
        yield f"```py\n{signature(name, function)}\n```"
    yield table(["Argument", "Meaning"], [[f"`{key}`", text] for key, text in arguments.items()])
    yield from (f"Raises `{key}`: {text}" for key, text in entries(thing, "Raises").items())
    rows = []
    if thing is sl.Kpi:
        yield "[KPIs](kpis.md) lists them."
    elif thing in TABLES.values():
        yield f"It takes [these keys]({link(thing, 'keys.md')})."
    elif inspect.isclass(thing) and issubclass(thing, BaseModel):
        yield from keys(thing, "keys.md")
    else:
        rows = [[f"`{key}`", text] for key, text in entries(thing, "Attributes").items()]
    rows += [member(thing, one) for one in MEMBERS.get(name, "").split()]
    yield table(["Member", "Meaning"], rows)


def api_page():
    yield "# Python reference"
    yield (
        "Every name that `import sliceloop` gives, and the logs and traces that its readers "
        "return. [Python](python.md) shows them in use. A `Spec` is "
        "[a controller in any form](python.md#controllers)."
    )
    things = {name: getattr(sl, name) for name in sl.__all__} | RETURNED
    sections = {title: names.split() for title, names in SECTIONS.items()}
    sections["Errors and others"] = sorted(things.keys() - set(" ".join(SECTIONS.values()).split()))
    index = [
        [title, ", ".join(f"[`{name}`](#{anchor(name, sections)})" for name in names)]
        for title, names in sections.items()
    ]
    yield table(["Purpose", "Names"], index)
    for title, names in sections.items():
        yield f"## {title}"
        for name in names:
            yield from describe(name, things[name])


def anchor(name, sections):
    """``run`` and ``Run`` have one slug, so the second gets a number."""
    alike = [one for names in sections.values() for one in names if one.lower() == name.lower()]
    return name.lower() + (f"-{alike.index(name)}" if alike.index(name) else "")


def kpis_page():
    yield "# KPIs"
    yield (
        "The key performance indicators (KPIs) of one UE over one period. In Python each is a "
        "column, as in `observation.kpis[:, Kpi.DL_BUFFER]`, and one that a plant lacks is NaN. "
        "SCOPE and the LTE twin report all of them. A star marks the 17 inputs of TRACTOR+'s "
        "classifier."
    )
    cell = sl.Cell(radio="nr30", prbs=51)
    reported = {
        "NR twin": [kpi.name.lower() for kpi in sl.Kpi if kpi not in UNREPORTED],
        "OCUDU": stacks.sight_of("ocudu", cell).steps,
        "E2": stacks.sight_of("e2", cell).steps,
    }
    rows, meanings = [], entries(sl.Kpi, "Attributes")
    for kpi in sl.Kpi:
        name = kpi.name.lower()
        unit, meaning = re.fullmatch(r"(?:\[(.*?)\] )?(.*)", meanings[kpi.name]).groups("")
        marks = ["yes" if name in names else "" for names in reported.values()]
        rows.append([f"`{name}`" + " ★" * (kpi in MODEL_INPUTS), unit, *marks, meaning])
    yield table(["KPI", "Unit", *reported, "Meaning"], rows)
    yield (
        "OCUDU is its WebSocket, and E2 any node's KPM reports. Both may give further "
        "[counters](api.md#observation), and so may [logs](my-logs.md#counters)."
    )


def pages():
    """Each page's text, by its path."""
    written = {"api.md": api_page(), "keys.md": keys_page(), "kpis.md": kpis_page()}
    return {
        DOCS / name: "\n\n".join([NOTICE, *filter(None, parts)]) + "\n"
        for name, parts in written.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
