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
from .columns import Coded
from .contrasts import Coding


@dataclass(frozen=True)
class Block:
    """Its columns run through those of the first factor fastest."""

    codings: dict[str, Coding]

    @property
    def width(self) -> int:
        return math.prod(len(coding.suffixes) for coding in self.codings.values())

    def names(self) -> Iterator[str]:
        codings = self.codings.items()
        pieces = [[name + suffix for suffix in coding.suffixes] for name, coding in codings]
        return map(":".join, combinations(pieces))

    def part(self, factors: Mapping[str, Any], column: int) -> Part:
        """Describe the block to the kernels. A level that its coding lacks becomes a gap."""
        pairs = [(factors[name], coding) for name, coding in self.codings.items()]
        if all(coding.dummies for _, coding in pairs):
            return Part(_joint_codes(pairs), column, self.width, Role.CODES)
        if len(pairs) == 1 and not isinstance(pairs[0][0], Coded):
            return Part(pairs[0][0], column, self.width)
        return Part(_Product(pairs), column, self.width)


def combinations(choices: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    """Yield every way to pick one of each, in the order of a block's columns."""
    return (picks[::-1] for picks in itertools.product(*choices[::-1]))


def places(coded: Coded, levels: Sequence[Key]) -> NDArray[np.intp]:
    """Return the place among `levels` of each code. That is -1 for the last, which is a gap's."""
    return np.array([*places_among(coded.levels, levels), -1], np.intp)


def _joint_codes(pairs: Sequence[tuple[Coded, Any]]) -> NDArray[Any]:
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
    return codes


class _Product:
    """The row by row product of some factors, built a slice at a time."""

    edges = ()

    def __init__(self, pairs: Sequence[tuple[Any, Any]]) -> None:
        self._factors = [
            (values, _code_rows(values, coding) if isinstance(values, Coded) else None)
            for values, coding in pairs
        ]
        # The rank rule allows for the rounding of float32, so an exact product keeps that type.
        numbers = [values.dtype for values, _ in pairs if not isinstance(values, Coded)]
        exact = all(coding.dummies for values, coding in pairs if isinstance(values, Coded))
        self._dtype = np.float32 if exact and numbers == [np.float32] else np.float64

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        slices = (
            values[rows] if table is None else table(values.codes[rows])
            for values, table in self._factors
        )
        columns = (some.reshape(len(some), -1).astype(self._dtype, copy=False) for some in slices)
        return functools.reduce(_times, columns)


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
