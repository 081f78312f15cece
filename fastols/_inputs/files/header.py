"""The header of a text file: the first line that holds the required columns."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..wording import listed
from .options import FileOptions

_SEPARATORS = ",;\t|"


class Header(NamedTuple):
    names: list[str]
    sep: str
    n_lines: int  # of the file, up to the header's last


def find_header(
    path: str, lines: Sequence[str], required: Sequence[str], options: FileOptions
) -> Header:
    """Return the header among a file's first lines, or raise with the likeliest one."""
    # A header of one name fits every separator, and the first then wins.
    separators = options.sep or sorted(_SEPARATORS, key=lambda sep: sep == options.decimal)
    needed = set(required)

    def likelihood(header: Header) -> tuple[int, int]:
        return len(needed.intersection(header.names)), len(header.names)

    candidates = []
    for start in range(len(lines)):
        if readings := list(_readings(lines, start, separators)):
            header = max(readings, key=likelihood)
            if needed.issubset(header.names):
                return header
            candidates.append(header)
    if not candidates:
        raise ValueError(f"{path!r} is empty, but needs a header that names {listed(required)}.")
    names = max(candidates, key=likelihood).names
    raise ValueError(
        f"{path!r} has no column {listed([name for name in required if name not in names])}. Its "
        f"likeliest header has {listed(names)}. If that is misread, pass `sep=` or `encoding=`."
    )


def records(lines: Sequence[str], sep: str) -> Iterator[tuple[list[str], int]]:
    """Yield each row's trimmed cells and the lines used so far, until a row cannot be read."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
    try:
        for cells in reader:
            yield [cell.strip() for cell in cells], reader.line_num
    except csv.Error:
        return


def is_skippable(lines: Sequence[str], sep: str) -> bool:
    """Return whether DuckDB can be trusted to skip exactly these lines.

    It silently loses every row after a stray quote or a change of line ending among them.
    """
    mark = re.escape(sep)
    cell = f'(?:"[^"]*(?<![ {mark}])"|[^"{mark}]*)'
    ending = lines[0].removeprefix(lines[0].rstrip("\r\n"))
    plain = re.compile(f"{cell}(?:{mark}{cell})*(?<!\r){ending}")
    return all(map(plain.fullmatch, lines))


def _readings(lines: Sequence[str], start: int, separators: Sequence[str]) -> Iterator[Header]:
    for sep in separators:
        names, n_lines = next(records(lines[start:], sep), ([], 0))
        if any(names):
            yield Header(names, sep, start + n_lines)
