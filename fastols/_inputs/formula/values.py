"""The values of a formula's factors on one batch."""

import copy
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._engine.threads import cached_property
from ..batches import Batch
from ..key_rule import Key
from ..keys import Keys, crossed, encode_column
from ..options import NATIVE
from .columns import Coded, gaps_in, nulls_in, read_numbers
from .integers import as_floats
from .parse import Formula

_FEW_ROWS = 1000


def read_targets(formula: Formula, batch: Batch) -> dict[str, NDArray[Any]]:
    targets = {}
    for target in formula.targets:
        values: Any = target.evaluate(batch, formula.learned)
        if values.ndim == 2 and values.shape[1] != 1:
            raise ValueError(
                f"A target must be one column, but `{target.name}` has {values.shape[1]}."
            )
        targets[target.name] = values.reshape(-1)
    return targets


def columns_of_key(name: str, columns: Container[str]) -> list[str]:
    """Return the columns that a name such as ``state^year`` crosses, unless one is so named."""
    return [name] if name in columns else [part.strip() for part in name.split("^")]


def read_keys_in(batch: Batch, name: str) -> Keys:
    return encode_column(batch.column(name), name)._replace(names=(name,))


def _read_weights(batch: Batch, name: str) -> NDArray[Any]:
    weights = read_numbers(batch.column(name), name)
    return as_floats(weights) if np.ma.isMaskedArray(weights) else weights


def _taken(factor: NDArray[Any] | Coded, rows: Any) -> NDArray[Any] | Coded:
    return factor._replace(codes=factor.codes[rows]) if isinstance(factor, Coded) else factor[rows]


class Values:
    """The factors, targets and weights of some rows.

    A gap in one of `keys` or in an absorbed effect counts as well.
    """

    def __init__(
        self,
        formula: Formula,
        batch: Batch,
        weights: str | None = None,
        keys: Sequence[str] = (),
    ) -> None:
        self.formula, self.batch = formula, batch
        self.factors: dict[str, NDArray[Any] | Coded] = {
            name: factor.evaluate(batch, formula.learned)
            for name, factor in formula.factors.items()
        }
        self.targets = read_targets(formula, batch)
        self.weights = None if weights is None else _read_weights(batch, weights)
        self._weights_name = weights
        self._keys: dict[str, Keys] = {}
        self.effects()
        self.key_gaps = {
            name: gaps
            for name in dict.fromkeys([*keys, *self._keys])
            if (gaps := self._gaps_of_key(name)) is not None
        }

    def _gaps_of_key(self, name: str) -> NDArray[np.bool_] | None:
        if keys := self._keys.get(name):
            return None if keys.complete else keys.codes < 0
        gaps = nulls_in(self.batch.column(name), name)
        return gaps if gaps.any() else None

    def _gaps(self, rows: slice) -> Iterator[tuple[Any, NDArray[np.bool_]]]:
        inputs: dict[Any, Any] = {**self.targets, **self.factors, self._weights_name: self.weights}
        for name, values in inputs.items():
            if values is not None:
                yield name, gaps_in(_taken(values, rows))
        yield from ((key, gaps[rows]) for key, gaps in self.key_gaps.items())

    def _complete(self, rows: slice) -> NDArray[np.bool_]:
        lacking = np.zeros(len(range(self.batch.n_rows)[rows]), bool)
        for _, gaps in self._gaps(rows):
            lacking |= gaps
        return np.logical_not(lacking, out=lacking)

    @cached_property
    def kept(self) -> NDArray[np.bool_]:
        """Which rows have every value."""
        return self._complete(slice(None))

    def has_complete_row(self) -> bool:
        """Look in the first few rows first, which mostly spares a pass over the others."""
        is_long = self.batch.n_rows > _FEW_ROWS
        return bool((is_long and self._complete(slice(_FEW_ROWS)).any()) or self.kept.any())

    def keys(self, names: Sequence[str]) -> list[Keys]:
        """Return the keys in some columns, in every row, kept or not. Each is encoded once."""
        for name in names:
            if name not in self._keys:
                columns = columns_of_key(name, self.batch.columns)
                self._keys[name] = (
                    crossed(self.keys(columns)) if columns[1:] else read_keys_in(self.batch, name)
                )
        return [self._keys[name] for name in names]

    def effects(self) -> list[list[Keys]]:
        """Return the keys in the columns of each absorbed factor."""
        return [self.keys(effect.columns) for effect in self.formula.effects]

    def take(self, rows: NDArray[np.int64], keys: Sequence[str]) -> "Values":
        """Return a copy of some rows, whose batch has only the columns of `keys`."""
        some = copy.copy(self)
        columns = {key: self.batch.column(key)[rows] for key in keys}
        some.batch = Batch(columns, len(rows), is_from_file=self.batch.is_from_file)
        some.factors = {name: _taken(factor, rows) for name, factor in self.factors.items()}
        some.targets = {name: target[rows] for name, target in self.targets.items()}
        some._keys = {}
        some.key_gaps = {key: gaps[rows] for key, gaps in self.key_gaps.items() if key in keys}
        some.weights = None if self.weights is None else self.weights[rows]
        some.kept = self.kept[rows]
        return some

    def require_complete(self) -> None:
        if not self.kept.all():
            row = int(self.kept.argmin())
            name = next(name for name, gaps in self._gaps(slice(row, row + 1)) if gaps[0])
            message = f"`{name}` has a missing value at row {row}. {NATIVE.gap_remedy}"
            raise ValueError(self.batch.locate(message))

    def occurring(self, name: str) -> tuple[Key, ...]:
        """Return the levels of a category among the kept rows, from the commonest."""
        coded: Any = self.factors[name]
        kept = coded.codes if self.kept.all() else coded.codes[self.kept]
        counts = np.bincount(kept.astype(np.intp, copy=False))
        codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return tuple(coded.levels[code] for code in codes.tolist())
