"""The header of a text file: the first line that holds the required columns."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..wording import listed
from .options import FileOptions

_SEPARATORS = ",;\t| "
SAMPLE_ROWS = 100
_MOST_SURPLUS = 2**14  # a spreadsheet's width
_NUMBER = re.compile(r"[-+.,]*\d[-+.,\deE]*|NA")
_SPLIT_NUMBER = re.compile(r"[^.]*\d,(\d+|\d{3}\.\d+)\W*")  # by a decimal or a thousands comma


class Header(NamedTuple):
    names: list[str]  # one for each cell of a row, which is empty if the header gives none
    sep: str
    n_lines: int  # of the file, up to the header's last
    n_surplus: int = 0  # of the last cells, which the header lacks and every row leaves empty


def find_header(
    path: str, lines: Sequence[str], required: Sequence[str], options: FileOptions
) -> Header:
    """Return the header among a file's first lines, or raise with the likeliest one."""
    needed = set(required)

    def likelihood(header: Header) -> tuple[int, int]:
        n_words = 0 if header.sep == " " else len(header.names)  # since names may hold spaces
        return len(needed.intersection(header.names)), n_words

    # A header of one name fits every separator, and the first then wins.
    separators = options.sep or sorted(_SEPARATORS, key=lambda sep: sep == options.decimal)
    candidates: list[Header] = []
    spaced = None
    for start in range(len(lines)):
        if readings := list(_readings(lines, start, separators)):
            header = max(readings, key=likelihood)
            if not needed.issubset(header.names):
                candidates.append(header)
            elif header.sep != " " or options.sep:
                return _fitted_to_rows(header, lines)
            elif not spaced and _heads_a_table(header, lines):  # and is not a title, in words
                spaced = header
    if spaced:
        return _fitted_to_rows(spaced, lines)
    if not candidates:
        raise ValueError(f"{path!r} is empty, but needs a header that names {listed(required)}.")
    names = max(candidates, key=likelihood).names
    lacking = [name for name in required if name not in names]
    advice = "If that is misread, pass `sep=` or `encoding=`."
    if {*map(str.casefold, lacking)} & {*map(str.casefold, names)}:
        advice = "The case of a name matters, so spell it as the header does."
    raise ValueError(
        f"{path!r} has no column {listed(lacking)}. Its likeliest header has {listed(names)}. "
        + advice
    )


def records(lines: Iterable[str], sep: str) -> Iterator[tuple[list[str], int]]:
    """Yield each row's trimmed cells and the lines used so far, until a row cannot be read."""
    if sep == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    try:
        for cells in reader:
            yield [cell.strip() for cell in cells], reader.line_num
    except csv.Error:
        return


def _readings(lines: Sequence[str], start: int, separators: Sequence[str]) -> Iterator[Header]:
    for sep in separators:
        names, n_lines = next(records(lines[start:], sep), ([], 0))
        if any(names):
            yield Header(names, sep, start + n_lines)


def _first_rows(header: Header, lines: Sequence[str]) -> Iterator[list[str]]:
    rows = (cells for cells, _ in records(lines[header.n_lines :], header.sep) if any(cells))
    return itertools.islice(rows, SAMPLE_ROWS)


def _heads_a_table(header: Header, lines: Sequence[str]) -> bool:
    row = next(_first_rows(header, lines), None)
    return row is None or (len(row) > 1 and any(map(_NUMBER.fullmatch, row)))


def _fitted_to_rows(header: Header, lines: Sequence[str]) -> Header:
    """Return the header with as many cells as its rows have, if it is plain which it lacks."""
    names, rows = header.names, list(_first_rows(header, lines))
    widths = set(map(len, rows))
    # Where spaces set the cells apart, an empty cell is not seen here.
    if not widths or (len(widths) > 1 and header.sep != " "):
        return header
    n_more = max(widths) - len(names)
    if n_more <= 0:
        return header if any(names[max(widths) :]) else header._replace(names=names[: max(widths)])
    starts = [line.lstrip() for line in lines[header.n_lines :] if not line.isspace()]
    if n_more < _MOST_SURPLUS and not any(any(row[len(names) :]) for row in rows):
        # R's numbered rows above an empty last column could be read either way.
        if starts[0].startswith('"1"') and n_more == 1:
            return header
        return header._replace(names=names + [""] * n_more, n_surplus=n_more)
    is_indented = header.sep == " " and lines[header.n_lines - 1].startswith(" ")
    if n_more == 1 and (len(widths) == 1 or is_indented or starts[0][0] == '"'):
        is_quoted = starts[0][0] == lines[header.n_lines - 1][0] == '"'
        if _start_with_row_names(rows, header.sep, is_quoted):
            return header._replace(names=["", *names])
    return header


def _start_with_row_names(rows: Sequence[list[str]], sep: str, is_quoted: bool) -> bool:
    """Return whether rows are as R's `write.table` gives them, rather than split once too often."""
    firsts = [row[0] for row in rows]
    if len(set(firsts)) < len(firsts):
        return False
    if is_quoted:
        return True
    neighbours = zip(*(map(sep.join, itertools.pairwise(row)) for row in rows), strict=False)
    if sep == "," and any(all(map(_SPLIT_NUMBER.fullmatch, pairs)) for pairs in neighbours):
        return False
    if all(re.fullmatch("[0-9]{1,18}", first) for first in firsts):
        return firsts == sorted(firsts, key=int) and int(firsts[0]) < 1000  # and so are no years
    # Unquoted text may itself hold the space that seems to end it.
    is_split = sep == " " and not all(_NUMBER.fullmatch("".join(row[1:2])) for row in rows)
    return not is_split and all(first[:1].isalpha() for first in firsts)
