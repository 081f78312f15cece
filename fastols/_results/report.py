"""Tables of text, laid out for a terminal and for a notebook."""

import html
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self


class Section(NamedTuple):
    """The report on one regression. Each table is a list of rows of cells."""

    title: str
    overall: Sequence[Sequence[str]]  # label, value, label, value
    terms: Sequence[Sequence[str]]  # a heading, then a name and its numbers
    notes: Sequence[str]


class Report(str):
    """Text that a prompt shows as it would be printed, and a notebook as tables."""

    _html: str

    @classmethod
    def of(cls, sections: Sequence[Section]) -> Self:
        report = cls("\n\n".join("\n".join(_as_text(section)) for section in sections))
        report._html = "\n".join(line for section in sections for line in _as_html(section))
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def name_some(names: Sequence[str], most: int = 20) -> str:
    """Return a list of names that stays readable however long it is."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(one_line, names[:most])) + rest


def one_line(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _as_text(section: Section) -> list[str]:
    head = _aligned(section.overall, "<><>")
    body = _aligned(section.terms, "<".ljust(len(section.terms[0]), ">"))
    rule = "-" * max(map(len, head + body))
    return [section.title, rule, *head, rule, *body, rule, *section.notes]


def _aligned(table: Sequence[Sequence[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "   ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in table
    ]


def _as_html(section: Section) -> Iterator[str]:
    # These classes keep notebooks from reading a name that holds dollar signs as mathematics.
    yield '<div class="tex2jax_ignore mathjax_ignore">'
    yield f"<table><caption>{html.escape(section.title)}</caption>"
    yield from (_html_row(row, labels=(0, 2)) for row in section.overall)
    yield "</table><table>"
    heading, *terms = section.terms
    yield f"<thead>{_html_row(heading, labels=())}</thead>".replace("td", "th")
    yield from (_html_row(row, labels=(0,)) for row in terms)
    yield "</table>"
    yield from (f"<p>{html.escape(note)}</p>" for note in section.notes)
    yield "</div>"


def _html_row(cells: Sequence[str], labels: Sequence[int]) -> str:
    tags = (("th", "left") if j in labels else ("td", "right") for j in range(len(cells)))
    written = (
        f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
        for cell, (tag, side) in zip(cells, tags, strict=True)
    )
    return f"<tr>{''.join(written)}</tr>"
