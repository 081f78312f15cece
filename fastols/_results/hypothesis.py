"""Linear restrictions on the coefficients, from a matrix or from text such as "a = 2 * b"."""

import ast
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.memory import Array
from .._inputs.table import pandas_index

_BRACKETED = re.compile(r"^\s*\(((?:[^()]|\([^()]*\))*)\)\s*$")
_TRAILING_LEVEL = re.compile(r"\[[^\[\]]*\](?=:|$)")


class WaldTest(NamedTuple):
    """The F test of some restrictions. With several targets, each has its own statistic."""

    fvalue: Any
    pvalue: Any
    df_num: int
    df_denom: float
    note: str = ""  # why `fvalue` is NaN, if it is


WaldTest.__module__ = "fastols"


def restrictions(hypothesis: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """Return R and q, for the hypothesis that ``R @ params == q``.

    It may be R alone, the tuple (R, q), a string of equations, or a list of such strings.
    """
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts):
        with np.errstate(all="ignore"):
            rows = np.array([row for text in texts for row in _equations(text, names)])
        _require_finite(rows)
        return rows[:, :-1], 0.0 - rows[:, -1]
    matrix, values = hypothesis if _is_pair(hypothesis) else (hypothesis, 0.0)
    matrix = in_order_of(names, matrix)
    matrix, values = np.atleast_2d(np.asarray(matrix, float)), np.ravel(np.asarray(values, float))
    if matrix.shape[1:] != (len(names),) or len(values) not in (1, len(matrix)) or not matrix.size:
        raise ValueError(
            f"A hypothesis needs a matrix with a column for each of the {len(names)} params, and "
            f"a value for each of its rows; got shape {matrix.shape} and {len(values)} value(s)."
        )
    _require_finite(matrix, values)
    return matrix, values + np.zeros(len(matrix))


def in_order_of(names: Sequence[str], values: Any, axis: int = -1) -> Any:
    """Put an axis of a pandas object in the order of `names`, if those are its labels."""
    labels: Any = () if pandas_index(values) is None else values.axes[axis]
    if not len(names) == len(labels) == len(set(names) & set(labels)) > 0:
        return values
    return values.take(labels.get_indexer(list(names)), axis % values.ndim)


class Combinations(NamedTuple):
    """Restrictions to test one at a time: ``matrix @ params == values``."""

    matrix: Array
    values: Array
    names: tuple[str, ...]
    is_single: bool  # whether one was written alone, so that results need no axis for them


def combinations(hypothesis: Any, names: Sequence[str]) -> Combinations:
    """Read a hypothesis as `restrictions` does, and name each of its rows."""
    matrix, values = restrictions(hypothesis, names)
    if not matrix.any(axis=1).all():
        raise ValueError("Each restriction must involve a param, but one has none.")
    if isinstance(hypothesis, str):
        is_single = len(matrix) == 1 and not _levels_of(hypothesis, names)
    else:
        given = hypothesis[0] if _is_pair(hypothesis) else hypothesis
        is_single = np.ndim(given) == 1 and not isinstance(next(iter(given)), str)
    spelled = (_spelled(row, value, names) for row, value in zip(matrix, values, strict=True))
    return Combinations(matrix, values, tuple(spelled), is_single)


def _spelled(row: Array, value: float, names: Sequence[str]) -> str:
    """Return a restriction as one would write it, such as "a - 2*b = 1"."""
    text = ""
    for j in np.flatnonzero(row).tolist():
        multiple = "" if abs(row[j]) == 1 else f"{abs(row[j]):.12g}*"
        signs = (" + ", " - ") if text else ("", "-")
        text += signs[int(row[j] < 0)] + multiple + names[j]
    return f"{text} = {value:.12g}" if value else text


def _is_pair(hypothesis: Any) -> bool:
    return isinstance(hypothesis, tuple) and len(hypothesis) == 2 and np.ndim(hypothesis[0]) > 0


def _require_finite(*arrays: Array) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("A hypothesis must hold only finite numbers.")


def with_ones_unused(matrix: Array) -> Array:
    """Return restrictions on the features as restrictions on ``[1, X]``."""
    return np.concatenate([np.zeros((len(matrix), 1)), matrix], axis=1)


def independent_rows(matrix: Array) -> NDArray[np.intp]:
    """Return the most restrictions of which none follows from the others or contradicts them."""
    from scipy.linalg.lapack import dgeqp3

    for axis in (0, 1):
        largest = np.abs(matrix).max(axis=axis, keepdims=True, initial=0.0)
        matrix = matrix / np.where(largest > 0, largest, 1.0)
    if matrix.size == 0:
        return np.empty(0, np.intp)
    triangle, order, *_ = dgeqp3(matrix.T)  # a pivoted QR, which counts from 1
    return np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-13)]) - 1


def without_levels(name: str) -> str:
    """Return the name of the term that a column belongs to, such as "g:x" for "g[T.b]:x"."""
    return _TRAILING_LEVEL.sub("", name)


def _levels_of(text: str, names: Sequence[str]) -> list[int]:
    """Return the columns of the category that `text` names, if it names one."""
    if text in names:
        return []
    return [j for j, name in enumerate(names) if without_levels(name) == text]


def _equations(text: str, names: Sequence[str]) -> list[Array]:
    """Return rows that, times ``[params, 1]``, are zero under the hypothesis."""
    units = np.eye(len(names) + 1)
    if members := _levels_of(text, names):
        return list(units[members])

    # A name can hold any character, so each gives way to an identifier before Python parses it.
    places = {name: f"_param{j}_" for j, name in enumerate(names)}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    plain = re.sub(rf"(?<![\w.])(?:{pattern})(?![\w.])", lambda found: places[found[0]], text)
    known = dict(zip(places.values(), units, strict=False))
    try:
        rows = []
        for equation in (_BRACKETED.sub(r"\1", part) for part in plain.split(",")):
            sides = [
                _linear(ast.parse(side.strip(), mode="eval").body, known, units[-1])
                for side in re.split("==?", equation)
            ]
            rows += [a - b for a, b in itertools.pairwise(sides)] or sides
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        causes = {SyntaxError: "it is not an equation", ValueError: str(error)}
        cause = next(
            (causes[kind] for kind in causes if isinstance(error, kind)),
            "it is too large. Pass a matrix",
        )
        raise ValueError(f"Cannot read the hypothesis {text!r}: {cause}.") from None
    return rows


def _linear(node: ast.expr, known: dict[str, Array], one: Array) -> Array:
    match node:
        case ast.Name(name) if name in known:
            return known[name]
        case ast.Name(name):
            raise ValueError(f"no param is named {name!r}")
        case ast.Constant(int() | float() as number):
            return float(number) * one
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return _linear(operand, known, one) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, operation, right):
            a, b = _linear(left, known, one), _linear(right, known, one)
            match operation:
                case ast.Add():
                    return a + b
                case ast.Sub():
                    return a - b
                case ast.Mult() if not (a[:-1].any() and b[:-1].any()):
                    return a * b[-1] if a[:-1].any() else a[-1] * b
                case ast.Div() if b[-1] and not b[:-1].any():
                    return a / b[-1]
    raise ValueError("each side must be a sum of multiples of params and numbers")
