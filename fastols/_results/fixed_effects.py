"""The effects that a fit absorbed: their values, and what they add to a prediction."""

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.memory import Array
from .._engine.rows.codes import Codes
from .._inputs.key_rule import Time, key_from_state, key_to_state, keys_of
from .._inputs.keys import Keys
from .._inputs.level_index import LevelIndex, encode_levels


class Effects(NamedTuple):
    """A target less its shift is fitted by the features less theirs, and a value a factor."""

    names: tuple[str, ...]
    indexes: tuple[LevelIndex, ...]
    values: tuple[Array, ...]  # for each level and target; NaN if its rows were all left out
    sets: tuple[tuple[int, int, Codes, Codes], ...]  # two factors, and each level's connected set
    shift: Array  # for each of [1, X, y]
    total_squares: Array  # of each target about its mean, in units of 4**exponent
    plain_squares: Array  # the same about zero
    exponent: NDArray[np.int64]
    rank: int  # of the dummies
    n_singletons: int

    @property
    def n_levels(self) -> list[int]:
        return [int(np.count_nonzero(~np.isnan(own[:, 0]))) for own in self.values]

    def of_target(self, j: int) -> "Effects":
        n_terms, pick = len(self.shift) - len(self.exponent), slice(j, j + 1)
        return self._replace(
            values=tuple(own[:, pick] for own in self.values),
            shift=np.append(self.shift[:n_terms], self.shift[n_terms + j]),
            total_squares=self.total_squares[pick],
            plain_squares=self.plain_squares[pick],
            exponent=self.exponent[pick],
        )

    def by_level(self, coef: Array) -> list[tuple[list[Any], Array]]:
        """Return each factor's levels and effects, as `Fit.fixed_effects` has them."""
        values = [own.copy() for own in self.values]
        n_terms = 1 + coef.shape[1]
        values[0] += self.shift[n_terms:] - coef @ self.shift[1:n_terms]
        orders = [encode_levels([index.levels], "absorb").codes.argsort() for index in self.indexes]
        kept = [order[~np.isnan(own[order, 0])] for order, own in zip(orders, values, strict=True)]
        known = {(f, g): (ours, theirs) for f, g, ours, theirs in self.sets}
        for g in range(1, len(values)):
            ours, theirs = known.get((0, g)) or (np.zeros(len(values[f]), int) for f in (0, g))
            sets, firsts = np.unique(theirs[kept[g]], return_index=True)
            levels = values[g][kept[g][firsts]]
            values[g][kept[g]] -= levels[np.searchsorted(sets, theirs[kept[g]])]
            values[0][kept[0]] += levels[np.searchsorted(sets, ours[kept[0]])]
        return [
            (_shown(index, places), own[places])
            for index, own, places in zip(self.indexes, values, kept, strict=True)
        ]

    def of_rows(self, factors: Sequence[Keys], unseen_ok: bool) -> Array:
        """Return the sum of each row's effects. It is NaN where the fit does not determine it."""
        if len(factors) != len(self.names):
            raise ValueError(
                f"`absorb` has {len(factors)} column(s), but the fit absorbed {len(self.names)}: "
                f"{', '.join(self.names)}."
            )
        total, found = np.zeros((len(factors[0].codes), len(self.exponent))), []
        for name, index, values, keys in zip(
            self.names, self.indexes, self.values, factors, strict=True
        ):
            places = index.find(keys.levels)
            if not unseen_ok and places.min(initial=0) < 0:
                (level,) = _shown(LevelIndex(keys.levels), np.array([places.argmin()]))
                raise ValueError(
                    f"`{name}` has the value {str(level)!r}, which the fit never saw, so its "
                    'effect is unknown. Leave out such rows, or pass unseen="nan".'
                )
            total += _with_nan(values[places], places)[keys.codes]
            found.append((places, keys.codes))
        for f, g, *sets in self.sets:
            ours, theirs = (
                np.append(own[found[h][0]], -1)[found[h][1]]
                for h, own in zip((f, g), sets, strict=True)
            )
            total[ours != theirs] = np.nan
        return total

    def to_state(self) -> dict[str, Any]:
        levels = [list(map(_levels_to_state, index.levels)) for index in self.indexes]
        return self._asdict() | {"indexes": levels}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Effects":
        indexes = (LevelIndex(tuple(map(_levels_from_state, own))) for own in state["indexes"])
        return cls(**state)._replace(indexes=tuple(indexes))


def _with_nan(values: Array, places: Codes) -> Array:
    """Return the values of some levels, with NaN for unknown ones, and then a row for gaps."""
    values[places < 0] = np.nan
    return np.vstack([values, np.full(values.shape[1], np.nan)])


def _shown(index: LevelIndex, places: Codes) -> list[Any]:
    """Return some levels as a user would write them."""
    picked = (column[places] for column in index.levels)
    columns = [list(own) if own.dtype.kind in "mM" else keys_of(own) for own in picked]
    columns = [list(map(_as_time, own)) if Time in set(map(type, own)) else own for own in columns]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _as_time(key: Any) -> Any:
    """Return a time as Python's if it has a zone and fits in that, and otherwise as NumPy's."""
    if not isinstance(key, Time):
        return key
    kind: Any = np.timedelta64 if key.is_duration else np.datetime64
    microseconds, rest = divmod(key.nanoseconds, 1000)
    if rest:
        return kind(key.nanoseconds, "ns")
    return datetime.datetime.fromisoformat(key.zoned) if key.zoned else kind(microseconds, "us")


def _levels_to_state(levels: NDArray[Any]) -> Any:
    return list(map(key_to_state, keys_of(levels))) if levels.dtype == object else levels


def _levels_from_state(saved: Any) -> NDArray[Any]:
    if isinstance(saved, list):
        return np.fromiter(map(key_from_state, saved), object, len(saved))
    return np.asarray(saved)
