"""How commands print their results and show their progress."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

from sliceloop.files.output import to_json
from sliceloop.system.signals import Progress


def print_json(value: Any) -> None:
    print(to_json(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print cells as plain text. Off a terminal, rows are never folded."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=240)).print(table)


def print_blocks(blocks: Iterable[str | tuple[Sequence[str], Sequence[Sequence[object]]]]) -> None:
    """Print sentences, and tables given as a header and rows."""
    for block in blocks:
        print(block) if isinstance(block, str) else print_table(*block)


@contextmanager
def progress(description: str) -> Iterator[Progress]:
    """Yield ``update(done, total)``, which draws a bar on standard error if it is a terminal."""
    console = Console(stderr=True)
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
