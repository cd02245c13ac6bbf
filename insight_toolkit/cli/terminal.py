"""Terminal output, in which Rich markup and escape sequences stay literal text, and shared arguments."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from insight_toolkit.common.text import escape_control_characters

if TYPE_CHECKING:
    from insight_toolkit.pipeline.comparison.tables import Table as ResultTable

RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run directory, or a shipped agent such as zoo:pong.")
]


def print_result(text: str = "") -> None:
    """Print `text` to standard output."""
    typer.echo(escape_control_characters(text))


def print_error(text: str) -> None:
    """Print `text` to standard error."""
    typer.echo(escape_control_characters(text), err=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `headings` to standard output. In a pipe, each row stays on one line for grep."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(Text(escape_control_characters(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(escape_control_characters(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def show_result_table(table: "ResultTable") -> None:
    """Print `table` and its notes to standard output."""
    show_table(table.headings, table.format_rows())
    print_result("\n".join(["", *table.notes]))
