"""Quotes in delimited text: where whole rows end, and what must be tidied for Arrow to parse them.

Arrow never objects to a quote, so two stray ones would swallow the rows between them.
"""

import re

import numpy as np

_QUOTED = rb'"(?:[^"]++|"")*+"'


def whole_rows(data: bytes, sep: str, is_last: bool) -> tuple[bytes, bytes]:
    """Split text after its last whole row, or before the first row with a broken quote.

    Any spaces around the quoted cells of the whole rows are taken out.
    """
    # A last CR may be half of a CRLF.
    end = len(data) if is_last else line_start(data, len(data) - data.endswith(b"\r"))
    if sound_end := _end_of_regular_rows(data, end, sep) if b'"' in data else end:
        return data[:sound_end], data[sound_end:]
    mark = re.escape(sep).encode()
    padding = b"" if sep == " " else b" *+"
    cell = rb'(?:%s%s%s|(?!%s")[^%s\r\n]*+)' % (padding, _QUOTED, padding, padding, mark)
    sound = re.compile(rb"(?:%s(?:%s%s)*+(?:[\r\n]|\Z))*+" % (cell, mark, cell)).match(data, 0, end)
    assert sound  # of no rows, at the least
    padded = rb"(?<![^%s\r\n])%s(%s)%s" % (mark, padding, _QUOTED, padding)
    return re.sub(padded, rb"\1", sound[0]), data[sound.end() :]


def without_spare_spaces(rows: bytes, sep: str) -> bytes:
    """Empty the lines of spaces and, if spaces set the cells apart, leave one between cells."""
    quoted = rb"(?<![^%s\r\n])(%s)" % (re.escape(sep).encode(), _QUOTED)
    if sep == " ":
        spare = rb"(?<![^ \r\n]) ++| ++(?![^\r\n])"
    else:
        spare = rb"(?<![^\r\n])[%s]++(?![^\r\n])" % " \t".replace(sep, "").encode()
    if b'"' not in rows:
        return re.sub(spare, b"", rows)
    return re.sub(quoted + b"|" + spare, rb"\1", rows)


def line_start(data: bytes, position: int) -> int:
    start = data.rfind(b"\n", 0, position) + 1
    return max(start, data.rfind(b"\r", start, position) + 1)


def _end_of_regular_rows(data: bytes, end: int, sep: str) -> int:
    """Return where whole rows end, or 0 unless each quote opens a cell, closes one or is doubled.

    This is the usual case, and far quicker than the regular expression.
    """
    text = np.frombuffer(data, np.uint8, end)
    quotes = np.flatnonzero(text == ord('"'))
    while len(quotes) % 2:
        end = line_start(data, quotes[-1])
        quotes = quotes[: quotes.searchsorted(end)]
    is_edge = np.zeros(256, bool)
    is_edge[list(b'"\r\n' + sep.encode())] = True
    before, after = (text.take(at, mode="clip") for at in (quotes[::2] - 1, quotes[1::2] + 1))
    return end if is_edge[before].all() and is_edge[after].all() else 0
