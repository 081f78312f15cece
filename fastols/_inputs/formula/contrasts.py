"""How the levels of a category become columns. The values and the names are patsy's."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..key_rule import Key, key_of, places_among
from ..wording import listed


class Coding(NamedTuple):
    """The columns of one factor. A numeric factor has only their suffixes."""

    suffixes: Sequence[str]
    levels: Sequence[Key] = ()
    matrix: NDArray[np.float64] | None = None  # a row for each level
    dummies: bool = False  # whether no level has more than a single 1
    baseline: int | None = None  # the column of a chosen baseline, if that has one
    label: str = ""  # what comes before each suffix, if not the factor's name


def treatment(levels: Sequence[Key], full: bool, reference: Any = None) -> Coding:
    """Return dummies. Like each contrast, they span the intercept if `full`."""
    kept = list(range(len(levels)))
    if not full:
        del kept[0 if reference is None else _place(reference, levels)]
    suffixes = [f"[{'' if full else 'T.'}{levels[j]}]" for j in kept]
    baseline = _find(reference, levels) if full and reference is not None else None
    return Coding(suffixes, levels, np.eye(len(levels))[:, kept], True, baseline)


def _sum(levels: Sequence[Key], full: bool, omit: Any = None) -> Coding:
    omitted = len(levels) - 1 if omit is None else _place(omit, levels)
    matrix = np.delete(np.eye(len(levels)), omitted, axis=1)
    matrix[omitted] = -1
    suffixes = [f"[S.{level}]" for j, level in enumerate(levels) if j != omitted]
    return _coding(["[mean]", *suffixes], levels, matrix, full)


def _helmert(levels: Sequence[Key], full: bool) -> Coding:
    row, column = np.ogrid[: len(levels), 1 : len(levels)]
    suffixes = [f"[H.{level}]" for level in ("intercept", *levels[1:])]
    return _coding(suffixes, levels, column * (row == column) - 1.0 * (row < column), full)


def _diff(levels: Sequence[Key], full: bool) -> Coding:
    row, column = np.ogrid[: len(levels), 1 : len(levels)]
    suffixes = [f"[D.{level}]" for level in (levels if full else ("", *levels[:-1]))]
    return _coding(suffixes, levels, column / len(levels) - (row < column), full)


def _poly(levels: Sequence[Key], full: bool, scores: Any = None) -> Coding:
    x = np.asarray(range(len(levels)) if scores is None else scores, np.float64)
    if x.shape != (len(levels),):
        raise ValueError(f"it has {len(levels)} levels but {x.size} scores")
    q, r = np.linalg.qr(np.vander(x - x.mean(), increasing=True))
    named = [".Constant", ".Linear", ".Quadratic", ".Cubic"]
    suffixes = [named[j] if j < len(named) else f"^{j}" for j in range(len(levels))]
    return _coding(suffixes, levels, (q * np.sign(r.diagonal()))[:, 1:], full)


def custom(levels: Sequence[Key], full: bool, rows: Any) -> Coding:
    matrix = np.array(rows, np.float64)
    if matrix.ndim != 2 or len(matrix) != len(levels) or not np.isfinite(matrix).all():
        raise ValueError(f"its contrast needs a row of numbers for each of {len(levels)} levels")
    return Coding([f"[custom{j}]" for j in range(matrix.shape[1])], levels, matrix)


def _coding(suffixes: list[str], levels: Sequence[Key], matrix: NDArray[Any], full: bool) -> Coding:
    """Put a column of ones before `matrix` if `full`. The first suffix is that column's."""
    first = int(not full)
    return Coding(suffixes[first:], levels, np.insert(matrix, 0, 1.0, axis=1)[:, first:])


def _find(level: Any, levels: Sequence[Key]) -> int | None:
    """Find a level by its value or, failing that, by its position."""
    if (place := places_among([key_of(level)], levels)[0]) >= 0:
        return place
    return (
        level % len(levels) if type(level) is int and -len(levels) <= level < len(levels) else None
    )


def _place(level: Any, levels: Sequence[Key]) -> int:
    if (place := _find(level, levels)) is None:
        raise ValueError(
            f"{level!r} is not among its levels, which are {listed([*map(str, levels)])}"
        )
    return place


CONTRASTS: dict[str, Callable[..., Coding]] = {
    "Treatment": treatment,
    "Sum": _sum,
    "Helmert": _helmert,
    "Diff": _diff,
    "Poly": _poly,
}
