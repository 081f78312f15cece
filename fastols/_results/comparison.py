"""`Comparison`: a table of models, as text, HTML, Markdown, LaTeX or a frame."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .frame import build_frame
from .report import NO_MATHEMATICS

# After \\, a bracket or a star would start an argument. The default font lacks <, >, | and ".
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", '"': r'\texttt{"}', "`": "{}`", "²": "$^2$"}
)
_MARKDOWN = str.maketrans({character: f"\\{character}" for character in "\\`*_[]|$~^@"})


class Cell(NamedTuple):
    text: str = ""
    stars: str = ""
    is_number: bool = False


Row = Sequence[Cell]  # a label, and then a cell for each model


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` returns. It prints as text, and a notebook shows it as HTML."""

    __module__ = "fastols"

    _blocks: Sequence[Sequence[Row]]  # with rules between them, of which the first is the heading
    _note: str

    def to_text(self) -> str:
        """Return the table for a terminal.

        Returns
        -------
        str
        """
        rows = [[row[0].text, *map(_lined_up, row[1:])] for row in self._rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for label, *cells in rows
        )
        rule = "-" * (sum(widths) + 2 * len(widths) - 2)
        body = (line for block in self._blocks for line in (rule, *(next(lines) for _ in block)))
        return "\n".join([*body, rule, self._note]).rstrip()

    def to_html(self) -> str:
        """Return the table as a fragment of HTML.

        Returns
        -------
        str
        """
        lines = [NO_MATHEMATICS, '<table style="border-collapse: collapse">']
        for place, block in enumerate(self._blocks):
            group = "tbody" if place else "thead"
            lines.append(f'<{group} style="border-top: 1px solid; border-bottom: 1px solid">')
            for row in block:
                cells = (_html_cell(cell, j == 0, place == 0) for j, cell in enumerate(row))
                lines.append(f"<tr>{''.join(cells)}</tr>")
            lines.append(f"</{group}>")
        note = [f"<p>{html.escape(self._note)}</p>"] if self._note else []
        return "\n".join([*lines, "</table>", *note, "</div>"])

    def to_markdown(self) -> str:
        """Return the table in the Markdown of GitHub and pandoc.

        Returns
        -------
        str
        """
        rows = [[_markdown(cell.text + cell.stars) for cell in row] for row in self._rows]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        sides = [":".ljust(widths[0], "-"), *(f":{'-' * (width - 2)}:" for width in widths[1:])]
        rows.insert(1, sides)
        table = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
        return f"{table}\n\n{_markdown(self._note)}".rstrip()

    def to_latex(self) -> str:
        """Return a `tabular` environment, which needs the package booktabs.

        Returns
        -------
        str
        """
        width = len(self._rows[0])
        lines = [rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}"]
        for place, block in enumerate(self._blocks):
            lines.append(r"\midrule" if place else r"\toprule")
            lines += (" & ".join(map(_latex, row)) + r" \\" for row in block)
        lines.append(r"\bottomrule")
        for sentence in filter(None, re.split(r"(?<=\.) ", self._note)):
            lines.append(
                rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {_latex(Cell(sentence))}}} \\"
            )
        return "\n".join([*lines, r"\end{tabular}"])

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """Return the cells as text, with a column for each model.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}
            pandas has the rows' labels as its index, and the others as their first column.

        Returns
        -------
        DataFrame or Table
        """
        cells = np.array([[cell.text + cell.stars for cell in row] for row in self._rows], object)
        columns = zip(cells[0, 1:], cells[1:, 1:].T, strict=True)
        return build_frame({"term": cells[1:, 0]}, columns, backend)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    @property
    def _rows(self) -> list[Row]:
        return [row for block in self._blocks for row in block]


def _lined_up(cell: Cell) -> str:
    """Leave room for stars, into which a closing bracket hangs."""
    return cell.text + cell.stars.ljust(3 - (cell.is_number and cell.text[-1] in ")]"))


def _html_cell(cell: Cell, is_label: bool, is_heading: bool) -> str:
    tag, side = "th" if is_label or is_heading else "td", "left" if is_label else "center"
    text = html.escape(cell.text) + (cell.stars and f"<sup>{cell.stars}</sup>")
    return f'<{tag} style="text-align: {side}; padding: 0.15em 0.8em">{text}</{tag}>'


def _markdown(text: str) -> str:
    return html.escape(text, quote=False).translate(_MARKDOWN)


def _latex(cell: Cell) -> str:
    text = cell.text.translate(_LATEX)
    text = text.replace("-", "$-$") if cell.is_number else re.sub("-(?=-)", "-{}", text)
    return text + (cell.stars and f"$^{{{cell.stars}}}$")
