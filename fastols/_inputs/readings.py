"""What a source is asked for: its columns, and the ways in which a file must read each."""

from collections.abc import Collection, Mapping, Set
from typing import NamedTuple


class Reading(NamedTuple):
    """One way to read a column. A frame's columns have their types already, and ignore it."""

    name: str
    uses: Set[str] = frozenset({"either"})  # a formula's, or "text" for cells as they are written
    levels: Collection[str] = ()  # that it is known to have, and which are therefore no gaps

    @property
    def is_numeric(self) -> bool:
        return "numbers" in self.uses

    @property
    def is_label(self) -> bool:
        return self.uses == {"labels"}

    @property
    def is_verbatim(self) -> bool:
        return self.uses == {"text"}


def sources(readings: Mapping[str, Reading]) -> list[str]:
    """Return the columns that some readings are of."""
    return list(dict.fromkeys(reading.name for reading in readings.values()))


def other_reading(title: str, use: str) -> str:
    """Return the title under which a file gives a column once more, for one use."""
    return f"{title} (as {use})"
