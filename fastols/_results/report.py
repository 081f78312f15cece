"""Tables of text, laid out for a terminal and for a notebook."""

import html
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

# These classes keep notebooks from reading a name that holds dollar signs as mathematics.
NO_MATHEMATICS = '<div class="tex2jax_ignore mathjax_ignore">'


class Grid(NamedTuple):
    """Rows of cells: a heading and then a name with its numbers, or else two labelled values."""

    rows: Sequence[Sequence[str]]
    headed: bool = False

    def is_label(self, column: int) -> bool:
        return column == 0 or (column == 2 and not self.headed)


class Section(NamedTuple):
    """The report on one regression."""

    title: str
    grids: Sequence[Grid]
    notes: Sequence[str]


class Report(str):
    """Text that a prompt shows as it would be printed, and a notebook as tables."""

    _sections: Sequence[Section]

    @classmethod
    def of(cls, sections: Sequence[Section]) -> Self:
        report = cls("\n\n".join("\n".join(_as_text(section)) for section in sections))
        report._sections = sections
        return report

    @property
    def tables(self) -> list["Report"]:
        """A report of each table alone."""
        grids = (grid for part in self._sections for grid in part.grids)
        return [Report.of([Section("", [grid], [])]) for grid in grids]

    @property
    def data(self) -> list[list[str]]:
        """The cells of the tables, row by row."""
        return [list(row) for part in self._sections for grid in part.grids for row in grid.rows]

    def as_text(self) -> str:
        return str(self)

    def as_html(self) -> str:
        return "\n".join(line for section in self._sections for line in _as_html(section))

    __repr__, _repr_html_ = as_text, as_html


def _as_text(section: Section) -> list[str]:
    tables = [list(_aligned(grid)) for grid in section.grids]
    rule = "-" * max(len(line) for table in tables for line in table)
    body = [line for table in tables for line in (rule, *table)]
    return [*filter(None, [section.title]), *body, rule, *section.notes]


def _aligned(grid: Grid) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*grid.rows, strict=True)]
    for row in grid.rows:
        yield "   ".join(
            cell.ljust(widths[j]) if grid.is_label(j) else cell.rjust(widths[j])
            for j, cell in enumerate(row)
        )


def _as_html(section: Section) -> Iterator[str]:
    yield NO_MATHEMATICS
    if section.title:
        yield f"<p><strong>{html.escape(section.title)}</strong></p>"
    for grid in section.grids:
        yield "<table>"
        for i, row in enumerate(grid.rows):
            cells = (
                _html_cell(cell, grid.is_label(j), grid.headed and i == 0)
                for j, cell in enumerate(row)
            )
            yield f"<tr>{''.join(cells)}</tr>"
        yield "</table>"
    yield from (f"<p>{html.escape(note)}</p>" for note in section.notes)
    yield "</div>"


def _html_cell(text: str, is_label: bool, is_heading: bool) -> str:
    tag = "th" if is_label or is_heading else "td"
    side = "left" if is_label else "right"
    return f'<{tag} style="text-align: {side}; padding: 0.2em 0.6em">{html.escape(text)}</{tag}>'
