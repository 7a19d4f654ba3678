"""``sliceloop data``."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.common import print_json
from sliceloop.cli.options import Json, out_option
from sliceloop.core.errors import unknown

app = typer.Typer(no_args_is_help=True)


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(metavar="tractor", help="The dataset.")],
    out: Annotated[Path | None, out_option("DIR", "By default, ~/.cache/sliceloop/NAME.")] = None,
    url: Annotated[
        str | None, typer.Option(help="A Git mirror, which must hold the same commit.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Restore changed files.")] = False,
    json: Json = False,
) -> None:
    """Fetch a dataset at its pinned commit, check every file, and print its folder."""
    from sliceloop.traffic import datasets

    if (dataset := datasets.DATASETS.get(name.lower())) is None:
        raise unknown("dataset", name, datasets.DATASETS)
    fetched = datasets.fetch(replace(dataset, url=url or dataset.url), out, force)
    if json:
        print_json(asdict(fetched))
    else:
        print(fetched.path)
