"""Figure 8 and Tables IV and V of TRACTOR+, beside what it prints."""

from collections.abc import Mapping
from typing import Any

from sliceloop.experiment.prb.compare import tuple_name
from sliceloop.papers.prb import FIGURE_8, TABLE_IV, TABLE_V
from sliceloop.report.page import Block, Heading, Table
from sliceloop.report.prb_rounds import rounds_blocks
from sliceloop.report.prb_tables import mean_and_cv
from sliceloop.report.tables import number


def paper_blocks(results: Mapping[str, Any]) -> list[Block]:
    """From what ``reproduce_prb`` returns."""
    return [
        Heading("TRACTOR+ Figure 8: train, test, improve"),
        _scores(results["rounds"]["rounds"]),
        *rounds_blocks(results["rounds"]),
        Heading("TRACTOR+ Table IV: each tuple's score over all policies"),
        "The twin's policies are the random one, the expert and the last round's. The paper "
        "pools every policy that it tried.",
        _table_iv(results["comparison"]["tuples"]),
        Heading("TRACTOR+ Table V: the expert and epoch 4"),
        "Each cell holds the mean and, in brackets, the CV. The last four tuples are uncommon; on "
        "one that its rounds never met, our policy holds the expert's split.",
        _table_v(results["comparison"]),
    ]


def _scores(rounds: list[Mapping[str, Any]]) -> Table:
    first, last = rounds[0], rounds[-1]
    ours = {
        "Random": first["policies"]["random"],
        "Expert": last["policies"]["expert"],
        "Epoch 4": last["policies"][last["selected"]],
    }
    rows = [
        [name, number(printed), f"{number(found['score'])} ± {number(found['ci95'])}"]
        for (name, found), printed in zip(ours.items(), FIGURE_8, strict=True)
    ]
    return Table(["Policy", "Paper", "Twin"], rows)


def _table_iv(tuples: Mapping[str, Any]) -> Table:
    rows = []
    for users, (mean, cv, trials) in TABLE_IV.items():
        found = tuples[tuple_name(users)]
        ours = mean_and_cv(found)
        pairs = (f"{mean:.4f}", ours[0], f"{cv:.4f}", ours[1], trials, found["trials"])
        rows.append([tuple_name(users), *pairs])
    titles = [
        f"{what}, {whose}" for what in ("Mean", "CV", "Trials") for whose in ("paper", "twin")
    ]
    return Table(["Users", *titles], rows)


def _table_v(comparison: Mapping[str, Any]) -> Table:
    _, *names = comparison["policies"]
    rows = []
    for users, printed in TABLE_V.items():
        found, cells = comparison["tuples"][tuple_name(users)]["policies"], []
        for name, (mean, cv) in zip(names, printed, strict=True):
            cells += [f"{mean:.4f} ({cv:.4f})", "{} ({})".format(*mean_and_cv(found[name]))]
        rows.append([tuple_name(users), *cells])
    titles = [f"{what}, {whose}" for what in ("Expert", "Epoch 4") for whose in ("paper", "twin")]
    return Table(["Users", *titles], rows)
