"""``sliceloop classifier``."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sliceloop.cli.common import print_json, print_table, progress
from sliceloop.cli.kpi import Log, LogPeriod
from sliceloop.cli.options import ChartNumber, Force, Json, Out, Seed, out_option
from sliceloop.core.errors import UserError
from sliceloop.core.slices import PAPER_SLICES, Slice, parse_class
from sliceloop.files.output import check_output, replacing

app = typer.Typer(no_args_is_help=True)


class ModelKind(StrEnum):
    DEFAULT = "default"
    CNN = "cnn"
    TRANSFORMER = "transformer"


LabelledInputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="INPUT...", help="Folders of labelled logs or captures, manifests, or run folders."
    ),
]
Data = Annotated[Path, typer.Argument(help="A folder with the TRACTOR data under tractor/.")]
Ues = Annotated[
    list[str] | None,
    typer.Option("--ue", metavar="ID=CLASS", help="A UE's class, where the input has no labels."),
]
Kpis = Annotated[
    str | None,
    typer.Option(
        help="scope, ocudu, kpm, or names joined by commas. By default, all in the input."
    ),
]
MergedPeriod = Annotated[
    int | None,
    typer.Option(min=10, max=10_000, help="Merge rows into reports of this period."),
]
Labels = Annotated[
    Literal["calls", "files"],
    typer.Option(help="calls: in a URLLC log, train only on the rows during a call."),
]
Budget = Annotated[
    Literal["quick", "full", "paper"],
    typer.Option(help="How long to train. paper is 350 epochs for the networks, and wants a GPU."),
]
Slices = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A scenario whose slices say where each class belongs."),
]
Cache = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Keep the networks' results here, so that a rerun resumes."),
]


@app.command()
def train(
    sources: LabelledInputs,
    out: Annotated[Path, out_option("FILE", "The model to write.")],
    model: ModelKind = ModelKind.DEFAULT,
    window: Annotated[int, typer.Option(metavar="T", help="Rows that a network reads.")] = 16,
    ue: Ues = None,
    kpis: Kpis = None,
    period_ms: MergedPeriod = None,
    labels: Labels = "calls",
    budget: Budget = "full",
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Train a classifier. Captures are replayed through the twin first."""
    from sliceloop.experiment.classifier.training import train_classifier

    with progress("Training") as update:
        train_classifier(
            sources,
            out,
            model,
            window=window,
            ues=_classes(ue),
            kpis=kpis,
            period_ms=period_ms,
            labels=labels,
            budget=budget,
            seed=seed,
            force=force,
            progress=update,
        )
    _describe(out, json)


@app.command()
def evaluate(
    sources: LabelledInputs,
    model: Annotated[
        list[ModelKind] | None, typer.Option(help="What to train and test; repeat for more.")
    ] = None,
    window: Annotated[
        list[int] | None,
        typer.Option(metavar="T", help="Repeat for more. By default 4, 8, 16, 32 and 64."),
    ] = None,
    trained: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Score this built-in name, model file or module:Class, with no training.",
        ),
    ] = None,
    split: Annotated[
        Literal["recordings", "paper"],
        typer.Option(help="Hold out whole recordings, or shuffle windows as the paper does."),
    ] = "recordings",
    folds: Annotated[int, typer.Option(min=2, max=100)] = 5,
    out: Annotated[Path | None, out_option("FILE", "An HTML page to write.")] = None,
    ue: Ues = None,
    kpis: Kpis = None,
    period_ms: MergedPeriod = None,
    labels: Labels = "calls",
    budget: Budget = "full",
    cache: Cache = None,
    chart: ChartNumber = None,
    scenario: Slices = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Measure accuracy on recordings that training never saw."""
    from sliceloop.classify.recipes import PAPER_WINDOWS, make_recipes
    from sliceloop.experiment.classifier import evaluation
    from sliceloop.experiment.classifier.corpus import Corpus, read_recordings

    if trained and (model or window or split != "recordings"):
        raise UserError("--trained scores a model as it is; drop --model, --window and --split")
    if out:
        _check_output(out, [*_files_in(sources), *_code(trained or ()), scenario], force)
    slices = _slices(scenario)
    recipes = make_recipes(model or [ModelKind.DEFAULT], window or PAPER_WINDOWS, budget, seed)
    classes = {one: parse_class(name) for one, name in _classes(ue).items()}
    with progress("Evaluating") as update:
        corpus = Corpus.of(read_recordings(sources, classes, seed, update), kpis, period_ms)
        if trained:
            results = evaluation.evaluate_trained(corpus, trained)
        else:
            results = evaluation.evaluate(corpus, recipes, split, folds, labels, cache, update)
    for result in results["models"].values() if scenario else ():
        result["slice_recall"] = evaluation.slice_recall(result, slices)
    if out:
        from sliceloop.report.classifier import evaluation_blocks
        from sliceloop.report.page import write_page

        write_page(out, "Classifier evaluation", evaluation_blocks(results), chart)
    (print_json if json else _print_evaluation)(results)


@app.command()
def predict(
    log: Log,
    out: Annotated[Path | None, out_option("FILE", "The CSV to write, or standard output.")] = None,
    classifier: Annotated[
        str,
        typer.Option(
            "--classifier", "--model", help="default, cnn, transformer, a file or module:Class."
        ),
    ] = "default",
    period_ms: LogPeriod = None,
    scenario: Slices = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Give every row of a log its class, slice and confidence."""
    from sliceloop.classify.predict import predict_log
    from sliceloop.kpi.read import read_log

    if out:
        _check_output(out, [log, *_code([classifier]), scenario], force)
    table = predict_log(read_log(log, period_ms=period_ms), classifier, _slices(scenario))
    if out:
        with replacing(out) as draft:
            table.write_csv(draft)
    counts = dict(table["class"].drop_nulls().value_counts().sort("class").iter_rows())
    if json:
        print_json({"out": out, "rows": len(table), "classes": counts})
    elif out:
        print(f"{out}: {len(table):,} rows;", ", ".join(f"{n:,} {c}" for c, n in counts.items()))
    else:
        print(table.write_csv(), end="")


@app.command()
def info(
    model: Annotated[str, typer.Argument(help="A built-in name or a model file.")] = "default",
    json: Json = False,
) -> None:
    """Show what a model reads and says, and how it was trained."""
    from sliceloop.classify.load import model_file

    _describe(model_file(model), json)


@app.command()
def study(
    data: Data,
    out: Out,
    budget: Budget = "full",
    cache: Cache = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Redraw TRACTOR+'s figures 5 to 7 under both splits, and measure the default beside them."""
    from sliceloop.papers.classifier.study import record_study
    from sliceloop.report.runs import write_own_report

    with progress("Training and testing") as update:
        run = record_study(data, out, budget, cache, force, update)
    write_own_report(out)
    print_json(run.summary) if json else print(out / "report.html")


@app.command()
def rebuild(
    data: Data,
    out: Annotated[Path, out_option("DIR", "Where to write them.")],
    budget: Budget = "full",
    force: Force = False,
    json: Json = False,
) -> None:
    """Train the models that ship in the package again."""
    from sliceloop.papers.classifier import tractor

    with progress("Training") as update:
        files = tractor.rebuild(data, out, budget, force, update)
    print_json({"files": files}) if json else print(*files, sep="\n")


def _check_output(out: Path, inputs: list[Path | None], force: bool) -> None:
    if out.is_dir():
        raise UserError(f"{out}: is a folder; give a file name")
    check_output(out, inputs, force)


def _slices(scenario: Path | None) -> tuple[Slice, ...]:
    if scenario is None:
        return PAPER_SLICES
    from sliceloop.experiment.scenario.schema import Scenario

    return Scenario.read(scenario).shape().slices


def _files_in(sources: list[Path]) -> list[Path]:
    """The sources, and the files elsewhere that their manifests list."""
    from sliceloop.files.labels import listed_files

    return [file for source in sources for file in (source, *listed_files(source))]


def _code(classifiers: Iterable[str]) -> list[Path]:
    from sliceloop.system.plugins import files_of

    return [file for name in classifiers for file in files_of(name)]


def _classes(ues: list[str] | None) -> dict[int, str]:
    classes = {}
    for entry in ues or ():
        ue, _, label = entry.partition("=")
        if not ue.isdecimal() or not label:
            raise UserError(f"--ue {entry}: give a UE's id and class, as in 1010123456002=embb")
        classes[int(ue)] = label
    return classes


def _describe(path: Path, json: bool) -> None:
    from dataclasses import asdict

    from sliceloop.classify.load import open_model

    card = open_model(path).card
    if json:
        print_json({"model": path, "bytes": path.stat().st_size, **asdict(card)})
        return
    print(f"{path}: {path.stat().st_size:,} bytes")
    print(f"reads {', '.join(card.kpis)} every {card.period_ms} ms")
    print(f"says {', '.join(card.classes)}")
    print("training:", ", ".join(f"{key} {value}" for key, value in card.training.items()))


def _print_evaluation(results: dict[str, Any]) -> None:
    from sliceloop.report import classifier as tables

    for name, result in results["models"].items():
        print(name)
        print_table(*tables.recording_table(result))
        print_table(*tables.confusion_table(result))
    print(tables.split_note(results))
    print_table(*tables.score_table(results["models"]))
