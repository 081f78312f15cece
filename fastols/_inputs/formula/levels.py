"""The levels of a category, and the order they come in."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..key_rule import Key, key_from_state, key_to_state, united

NUMERAL = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class Levels(NamedTuple):
    """What is known of one category."""

    seen: tuple[Key, ...] = ()  # in the order met; sums leave out the first
    order: tuple[Key, ...] = ()  # that its dtype declares, if that is not the natural one
    is_text: bool = False  # whether any came as text, rather than as a declared category

    def joined(self, other: "Levels") -> "Levels":
        """Return the levels of both, with ours in their places."""
        keys = iter(united([*self.seen, *other.seen, *self.order, *other.order]))
        seen, new, ours, theirs = (
            [next(keys) for _ in part] for part in (self.seen, other.seen, self.order, other.order)
        )
        order = theirs if set(ours) < set(theirs) else ours + theirs
        return Levels(
            tuple(dict.fromkeys(seen + new)),
            tuple(dict.fromkeys(order)),
            self.is_text or other.is_text,
        )

    def in_order(self) -> list[Key]:
        """Return the levels seen, in the order of a design's columns."""
        place = {level: j for j, level in enumerate(self.order)}
        return sorted(in_natural_order(self.seen), key=lambda level: place.get(level, len(place)))


Shape = Levels | int  # of a category, or the number of a numeric factor's columns


def final_levels(given: Sequence[Key] | None, levels: Levels) -> Sequence[Key]:
    if not given:
        return levels.in_order()
    return united([*given, *levels.seen, *levels.order])[: len(given)]


def shape_to_state(shape: Shape) -> Any:
    if isinstance(shape, int):
        return shape
    seen, order = (list(map(key_to_state, keys)) for keys in shape[:2])
    return {"seen": seen, "order": order, "text": shape.is_text}


def shape_from_state(saved: Any) -> Shape:
    if type(saved) is int:
        return saved
    seen, order = (tuple(map(key_from_state, saved[field])) for field in ("seen", "order"))
    return Levels(seen, order, bool(saved["text"]))


def is_sound(shape: Shape) -> bool:
    if isinstance(shape, int):
        return 0 < shape < 1 << 20
    return 0 < len(set(united(shape.seen))) == len(shape.seen)


def is_numeral(level: Key) -> bool:
    return re.fullmatch(NUMERAL, str(level).strip()) is not None


def in_natural_order(levels: Iterable[Any]) -> list[Any]:
    """Sort levels as numbers if they all are or spell one, and otherwise by name."""
    by_name = sorted(levels, key=str)
    try:
        if not any(isinstance(level, str) for level in by_name):
            return sorted(by_name)
        numbers = [float(str(level)) for level in by_name]
        return by_name if any(map(math.isnan, numbers)) else sorted(by_name, key=float)
    except (TypeError, ValueError):
        return by_name
