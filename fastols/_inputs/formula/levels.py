"""The levels of a category: what they are called, and the order they come in."""

import datetime
import decimal
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

_WHOLE = re.compile(r"(-?[1-9][0-9]*|0)\.0+")
NUMERAL = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_TRUTHS = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}


class Levels(NamedTuple):
    """What is known of one category."""

    seen: tuple[str, ...] = ()  # in the order met; sums leave out the first
    order: tuple[str, ...] = ()  # that its dtype declares, if that is not the natural one

    def joined(self, other: "Levels") -> "Levels":
        """Return the levels of both, with ours in their places."""
        covered = set(self.order) < set(other.order)
        return Levels(
            tuple(dict.fromkeys(self.seen + other.seen)),
            other.order if covered else tuple(dict.fromkeys(self.order + other.order)),
        )

    def in_order(self) -> list[str]:
        """Return the levels seen, in the order of a design's columns."""
        place = {level: j for j, level in enumerate(self.order)}
        return sorted(in_natural_order(self.seen), key=lambda level: place.get(level, len(place)))


def level_of(value: Any) -> str:
    """Return a value's name as a level, which is the same in a frame and in a text file.

    So 1, 1.0, "1" and "1.0" are one level, but "01" is another.
    """
    if isinstance(value, float | decimal.Decimal) and math.isfinite(value):
        return str(int(value) if value == int(value) else float(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    text = unicodedata.normalize("NFC", str(value))
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else _TRUTHS.get(text, text)


def is_numeral(level: str) -> bool:
    return re.fullmatch(NUMERAL, level.strip()) is not None


def in_natural_order(levels: Iterable[str]) -> list[str]:
    """Sort levels as numbers if they all are, and otherwise as text."""
    as_text = sorted(levels)
    try:
        return as_text if any(map(math.isnan, map(float, as_text))) else sorted(as_text, key=float)
    except ValueError:
        return as_text
