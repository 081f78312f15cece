"""Errors for the lines of a text file that are not rows of its table."""

import io
import re
from collections.abc import Iterator

from .header import Header, records

_LONGEST_SHOWN = 100


class Lines:
    """Some whole rows of a file, which has `n_before` lines before them."""

    def __init__(self, path: str, header: Header, rows: bytes, n_before: int) -> None:
        self._path, self._header, self._n_before = path, header, n_before
        self._lines = list(io.StringIO(rows.decode(errors="replace"), newline=""))

    def second_table(self) -> ValueError | None:
        """Return an error if the header comes again, or another one follows a gap and a title."""
        names = {name for name in self._header.names if name}
        title, is_after_gap = None, False
        for index, cells in self._rows():
            filled = [cell for cell in cells if cell]
            are_words = not any(re.match(r"\W*\d", cell) for cell in filled)
            is_titled = title is not None and is_after_gap and are_words and len(filled) > 1
            if is_titled or names.issubset(filled):
                return ValueError(
                    f"{self._named(index if title is None else title)} starts a second table, "
                    f"whose header is on line {self._number(index)}. Save each table as a file "
                    "of its own. To fit both, name the files with a glob."
                )
            if not filled:
                is_after_gap = True
            elif len(filled) == 1 or (self._header.sep == " " and are_words):
                title = index if title is None else title
            else:
                title, is_after_gap = None, False
        return None

    def wrong_width(self) -> ValueError | None:
        """Return an error for the first row whose cells are not those of the header."""
        names, sep, n_lines, n_surplus = self._header
        n_named = len(names) - n_surplus
        for index, cells in self._rows():
            line = self._lines[index].rstrip("\r\n")
            is_blank = len(cells) < 2 and not line.strip()
            has_gaps = sep == " " and len(cells) < len(names) == line.count(sep) + 1
            if not (is_blank or has_gaps) and (len(cells) != len(names) or any(cells[n_named:])):
                others = f", and other rows {n_surplus} more, left empty" if n_surplus else ""
                could_be_named = self._n_before + index == n_lines and len(cells) == n_named + 1
                return ValueError(
                    f"{self._named(index)} has {len(cells)} cell(s) separated by {sep!r}, but the "
                    f"header has {n_named}{others}. Mend or remove the line, or pass the right "
                    "`sep=`."
                    + " If rows start with a name, add a column for it to the header."
                    * could_be_named
                )
        return None

    def broken_quote(self) -> ValueError:
        return ValueError(
            f"{self._named(0)} has a quote that does not close at the end of a cell, or is too "
            "long. Mend or remove the line."
        )

    def total_row(self) -> ValueError:
        index = max((index for index, cells in self._rows() if any(cells)), default=0)
        return ValueError(f"{self._named(index)} sums up the rows above it. Remove the line.")

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield where each row starts among the lines, and its cells."""
        start = 0
        for cells, end in records(self._lines, self._header.sep):
            yield start, cells
            start = end

    def _number(self, index: int) -> int:
        return self._n_before + index + 1

    def _named(self, index: int) -> str:
        shown = self._lines[index].strip()[:_LONGEST_SHOWN]
        return f"Line {self._number(index)} of {self._path!r}, {shown!r},"
