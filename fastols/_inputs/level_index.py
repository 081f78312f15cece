"""Find the levels of one batch of rows among those of all the rows, by the one rule for keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.rows.codes import Codes, encode
from .._engine.threads import cached_property
from .key_rule import keys_of, places_among
from .keys import Keys, concatenated, crossed, encode_column

Levels = tuple[NDArray[Any], ...]  # an array for each column of a key


def encode_levels(parts: Sequence[Levels], name: str) -> Keys:
    """Return the keys of some lists of levels, one after another."""
    columns = zip(*parts, strict=True)
    return crossed([encode_column(concatenated(column), name) for column in columns])


class _Column:
    """Distinct keys of one column, in any order."""

    def __init__(self, levels: NDArray[Any]) -> None:
        self._levels = levels

    @cached_property
    def _order(self) -> Codes:
        return np.argsort(self._levels, kind="stable")

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {key: place for place, key in enumerate(keys_of(self._levels))}

    @cached_property
    def _kinds(self) -> set[type]:
        return set(map(type, self._places))

    def find(self, wanted: NDArray[Any]) -> Codes:
        ours = self._levels
        if len(ours) and wanted.dtype == ours.dtype != object:
            places = self._order[np.searchsorted(ours, wanted, sorter=self._order) % len(ours)]
            return np.where(ours[places] == wanted, places, -1)
        keys = keys_of(wanted)
        found = [self._places.get(key, -1) for key in keys]
        if -1 in found and len(kinds := self._kinds | set(map(type, keys))) > 1 and str in kinds:
            found = places_among(keys, list(self._places))  # text may spell another kind of key
        return np.array(found, np.int64)


class LevelIndex:
    """Distinct levels. A search costs in proportion to what is sought."""

    def __init__(self, levels: Levels) -> None:
        self.levels = levels

    def __len__(self) -> int:
        return len(self.levels[0])

    @cached_property
    def _steps(self) -> list[tuple[_Column, int, _Column]]:
        """For each column: its keys, their count, and the combinations as far as that column."""
        steps: list[tuple[_Column, int, _Column]] = []
        codes = np.zeros(len(self), np.int64)
        for column in self.levels:
            keys = encode_column(column, "levels")
            codes = codes * keys.n_levels + keys.codes
            combinations = codes
            if len(steps) + 1 < len(self.levels):
                codes, combinations = encode(codes)
            steps.append((_Column(keys.levels[0]), keys.n_levels, _Column(combinations)))
        return steps

    def find(self, wanted: Levels) -> Codes:
        """Return the place of each level, or -1."""
        places = np.zeros(len(wanted[0]), np.int64)
        for (column, count, combinations), keys in zip(self._steps, wanted, strict=True):
            own = column.find(keys)
            places = combinations.find(np.where((own < 0) | (places < 0), -1, places * count + own))
        return places
