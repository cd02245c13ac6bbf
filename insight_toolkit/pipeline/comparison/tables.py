"""A table of results, for the terminal and for LaTeX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from insight_toolkit.common.text import escape_control_characters
from insight_toolkit.pipeline.comparison.aggregation import Estimate

type TableCell = str | int | Estimate | None

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After the \\ that ends a row, a bare [ or * would be read as that command's argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True)
class Table:
    """`rows` map headings to cells, where None is a missing value. `notes` are sentences that go below."""

    rows: Sequence[Mapping[str, TableCell]]
    notes: Sequence[str] = ()

    @property
    def headings(self) -> list[str]:
        """The headings of the columns that hold any value."""
        return [key for key in self.rows[0] if any(row[key] not in (None, "") for row in self.rows)]

    def format_rows(self) -> list[list[str]]:
        headings = self.headings
        return [["-" if row[key] is None else str(row[key]) for key in headings] for row in self.rows]

    def format_latex(self) -> str:
        """Return a booktabs `tabular` environment, followed by the notes as comments."""
        headings = self.headings
        alignment = "".join("l" if isinstance(self.rows[0][key], str) else "r" for key in headings)
        rows: list[Sequence[TableCell]] = [headings, *([row[key] for key in headings] for row in self.rows)]
        header, *body = (" & ".join(map(_format_latex_cell, cells)) + r" \\" for cells in rows)
        lines = [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
        ]
        return "\n".join([*lines, r"\end{tabular}", *(f"% {_flatten_text(note)}" for note in self.notes), ""])


def _format_latex_cell(cell: TableCell) -> str:
    if isinstance(cell, str):
        return _flatten_text(cell).translate(_LATEX_ESCAPES)
    return "--" if cell is None else "$" + str(cell).replace(" [", r"\ [") + "$"


def _flatten_text(text: str) -> str:
    return " ".join(escape_control_characters(text).split())
