"""A block: the adjacent columns that are the product of some factors."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._engine.rows.formats import CODE, Role
from ..._engine.rows.parts import Part
from ..key_rule import Key, places_among
from .columns import Coded, gaps_in
from .contrasts import Coding, treatment
from .integers import as_floats, is_large

_FEW_ROWS = 1000


@dataclass(frozen=True)
class Block:
    """Its columns run through those of the first factor fastest, unless they are `chosen`."""

    codings: dict[str, Coding]
    chosen: list[int] | None = None  # the columns to keep, in order, of a product of dummies

    @property
    def width(self) -> int:
        if self.chosen is not None:
            return len(self.chosen)
        return math.prod(len(coding.suffixes) for coding in self.codings.values())

    def per_column(self, choices: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
        """Return what each column takes from `choices`, which has a list for each factor."""
        every = list(combinations(choices))
        return every if self.chosen is None else [every[j] for j in self.chosen]

    def pieces(self) -> list[list[str]]:
        """Return the names of each factor's own columns."""
        return [
            [(coding.label or name) + suffix for suffix in coding.suffixes]
            for name, coding in self.codings.items()
        ]

    def names(self) -> Iterator[str]:
        return map(":".join, self.per_column(self.pieces()))

    def baselines(self) -> list[bool]:
        """Return which columns are those of a level that was chosen as a baseline."""
        codings = self.codings.values()
        marks = [[j == coding.baseline for j in range(len(coding.suffixes))] for coding in codings]
        return list(map(any, self.per_column(marks)))

    def parts(self, factors: Mapping[str, Any], column: int) -> list[Part]:
        """Describe the block to the kernels. A level that its coding lacks becomes a gap."""
        pairs = [(factors[name], coding) for name, coding in self.codings.items()]
        if len(pairs) == 1 and not isinstance(pairs[0][0], Coded):
            return parts_of(pairs[0][0], column, self.width)
        if dummies := _as_dummies(pairs):
            return [Part(_joint_codes(dummies, self.chosen), column, self.width, Role.CODES)]
        product = _Product(pairs)
        masked = pairs if product.dtype.kind != "f" else []
        masks = [Part(gaps_in(values), column, 1, Role.MASK) for values, _ in masked]
        return [Part(product, column, self.width), *masks]


def parts_of(numbers: NDArray[Any], column: int, width: int = 1) -> list[Part]:
    if not np.ma.isMaskedArray(numbers):
        return [Part(numbers, column, width)]
    return [Part(np.asarray(numbers), column), Part(gaps_in(numbers), column, 1, Role.MASK)]


def combinations(choices: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    """Yield every way to pick one of each, in the order of a block's columns."""
    return (picks[::-1] for picks in itertools.product(*choices[::-1]))


def places(coded: Coded, levels: Sequence[Key]) -> NDArray[np.intp]:
    """Return the place among `levels` of each code. That is -1 for the last, which is a gap's."""
    return np.array([*places_among(coded.levels, levels), -1], np.intp)


def _as_dummies(pairs: Sequence[tuple[Any, Coding]]) -> list[tuple[Coded, Coding]] | None:
    """Return the factors as dummies, if all can be. A column of zeros and ones is one too."""
    if not any(coding.dummies for _, coding in pairs):
        return None
    found = []
    for values, coding in pairs:
        if not coding.dummies:
            if isinstance(values, Coded) or (codes := _switch_codes(values)) is None:
                return None
            values, coding = Coded(codes, [0, 1]), treatment([0, 1], full=False)
        found.append((values, coding))
    return found


def _switch_codes(values: NDArray[Any]) -> NDArray[np.int8] | None:
    """Return a column as 0, 1 or -1 for a gap, unless it holds anything else."""
    if values.ndim > 1 or np.ma.isMaskedArray(values):
        return None
    for some in (values[:_FEW_ROWS], values):
        ones, gaps = some == 1, some != some
        if not (ones | gaps | (some == 0)).all():
            return None
    return ones.view(np.int8) - gaps


def _joint_codes(pairs: Sequence[tuple[Coded, Any]], chosen: list[int] | None) -> NDArray[Any]:
    """Return for each row which column of a product of dummies is 1, as `Role.CODES` asks."""
    joint, step = None, 1
    width = math.prod(len(coding.suffixes) for _, coding in pairs)
    for coded, coding in pairs:
        columns = np.where(coding.matrix.any(axis=1), step * coding.matrix.argmax(axis=1), width)
        table = np.append(columns, -1)[places(coded, coding.levels)].astype(CODE)
        codes = table.take(coded.codes)
        step *= len(coding.suffixes)
        if joint is not None:
            codes = np.where((joint | codes) < 0, -1, np.minimum(joint + codes, width))
        joint = codes
    if chosen is None:
        return codes
    table = np.array([len(chosen)] * (width + 1) + [-1], CODE)
    table[chosen] = range(len(chosen))
    return table.take(codes)


class _Product:
    """The row by row product of some factors, built a slice at a time."""

    edges = ()

    def __init__(self, pairs: Sequence[tuple[Any, Any]]) -> None:
        self._factors = [
            (values, _code_rows(values, coding) if isinstance(values, Coded) else None)
            for values, coding in pairs
        ]
        # Dummies change no number, so float32 keeps its rounding for the rank rule to allow for,
        # and large integers keep their digits.
        numbers = [values for values, _ in pairs if not isinstance(values, Coded)]
        exact = all(coding.dummies for values, coding in pairs if isinstance(values, Coded))
        is_kept = (
            exact and len(numbers) == 1 and (numbers[0].dtype == np.float32 or is_large(numbers[0]))
        )
        self.dtype = np.dtype(numbers[0].dtype if is_kept else np.float64)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        slices = (
            values[rows] if table is None else table(values.codes[rows])
            for values, table in self._factors
        )
        return functools.reduce(
            _times, (self._cast(some).reshape(len(some), -1) for some in slices)
        )

    def _cast(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.dtype == np.float64:
            return as_floats(values)
        values = values if self.dtype.kind == "f" else np.nan_to_num(np.asarray(values))
        return values.astype(self.dtype, copy=False)


def _code_rows(coded: Coded, coding: Any) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Return a function from codes to their rows of a coding's matrix, or NaN for a gap."""
    place = places(coded, coding.levels)
    matrix = np.vstack([coding.matrix, np.full(len(coding.suffixes), np.nan)])
    return lambda codes: matrix[place[codes]]


def _times(fast: NDArray[Any], slow: NDArray[Any]) -> NDArray[Any]:
    a, b = fast[:, None, :], slow[:, :, None]
    with np.errstate(all="ignore"):
        product = a * b
        if np.isinf(a).any() or np.isinf(b).any():  # times zero, that must not pass for a gap
            product[np.isinf(abs(a) + abs(b))] = np.inf
    return product.reshape(len(fast), -1)
