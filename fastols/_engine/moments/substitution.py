"""Sum nearly dependent columns in the fast tier, with their residuals standing in for them.

A rough summary gives each such column's regression on the others. The reader takes that away from
the column in two words, at O(p) a row, and the sums of what is left are well conditioned. Their
summary is then turned, in two words again, into that of the columns themselves.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import absolute, exponent, keep_loops_rolled, ldexp, maximum, minimum, sqrt
from ..._jit.tracing import Floats, Integers, traced
from ..._jit.twofold import Twofold, add_product, scaled
from ..memory import Array
from ..rows.formats import Role
from ..rows.parts import Part, Rows
from .algebra import copied
from .summary import Summary, means, reach

# Shares of a column's sum of squares: below the first it is replaced, and below the second
# float64 sums say too little of its residual to regress others on it.
_WEAK, _LOST = 1e-2, 1e-12
_FREE, _PIVOT, _SPENT = 0.0, 1.0, 2.0


class Substitution(NamedTuple):
    """Each of `columns` less ``weights @ [1, X]``, where a row weighs no later one of them."""

    columns: list[int]
    weights: Array  # in the data's own units

    @classmethod
    def found_in(cls, rough: Summary) -> "Substitution":
        """Pick the weak features, and the targets too if they are few.

        A target's residual is small and at right angles to the features, so that the rounding of
        its sums moves the coefficients less.
        """
        n_terms, n_targets = rough.n_terms, rough.size - rough.n_terms
        width = rough.size if n_targets <= max(n_terms // 4, 1) else n_terms
        weights, order = np.zeros((width, n_terms)), np.empty(width, np.int64)
        count = _regress_weak_columns(weights, order, np.zeros((n_terms, width)), width, rough)
        columns = order[:count]
        power, mean = rough.exponent.astype(np.int64), means(rough)
        weights = np.ldexp(weights[columns], power[columns, None] - power[:n_terms])
        weights[:, 0] = mean[columns] - np.einsum("jk,k->j", weights, mean[:n_terms])
        return cls(columns.tolist(), weights)

    def applied_to(self, rows: Rows) -> Rows:
        """Return the rows with residuals in place of the columns. Nothing is copied."""
        steps: list[Any] = []
        for column, row in zip(self.columns[::-1], self.weights[::-1], strict=True):
            terms = np.flatnonzero(row[1:]) + 1
            steps += [column, len(terms), row[0]], np.column_stack([terms, row[terms]]).ravel()
        program = np.concatenate([*steps, [0.0]])
        for_each_row = np.broadcast_to(program, (rows.n_rows, len(program)))
        return rows.with_part(Part(for_each_row, 1, rows.size - 1, Role.RESIDUALS))

    def undone(self, substituted: Summary) -> Summary:
        """Return the summary of the columns themselves."""
        summary = copied(substituted)
        for column, row in zip(self.columns, self.weights, strict=True):
            add_terms(summary, column, row)
        return summary

    def slack(self, substituted: Summary) -> Array:
        """Return each column's shifted sum of squares, in its own units, or its substitute's.

        A substitute was rounded before its shift, so its mean counts too. The ones come first.
        """
        squares, weight = substituted.slack.copy(), substituted.squares.hi[0]
        squares[0] = weight
        squares[self.columns] += weight * substituted.mean.hi[self.columns] ** 2
        return np.ldexp(squares, 2 * substituted.exponent.astype(np.int64))

    def with_targets(self, params: Array) -> "Substitution":
        """Return this with other weights for the targets, which are its last columns."""
        return Substitution(self.columns, np.vstack([self.weights[: -len(params)], params]))


@traced
def _cross(summary: Summary, i: Any, j: Any) -> Any:
    """Return where the centred product of two different columns is kept."""
    return summary.scatter[maximum(i, j)] + minimum(i, j)


@kernel
def _regress_weak_columns(
    weights: Floats, order: Integers, matrix: Floats, width: int, rough: Summary
) -> int:
    """List and count the columns to replace, and write their weights in the summary's units.

    This is Gauss-Jordan elimination with the strongest feature that is left as each pivot. The
    first entry of each row of `matrix`, which starts as zeros, is that feature's state.
    """
    keep_loops_rolled()
    n_terms, count = rough.n_terms, 0
    for i in range(1, n_terms):
        for j in range(1, width):
            matrix[i * width + j] = rough.squares.hi[i] if i == j else _cross(rough, i, j).hi[0]
    for turn in range(1, width):
        column, share = turn, -1.0
        for j in range(1, n_terms if turn < n_terms else 0):
            left = maximum(matrix[j * width + j] / reach(rough, j), 0.0)
            if matrix[j * width] == _FREE and left > share:
                column, share = j, left
        if share < _WEAK:
            order[count], count = column, count + 1
            # Parts far smaller than the residual are not worth their arithmetic.
            least = 1e-14 + 0.1 * sqrt(maximum(share - 1e-14, 0.0) / n_terms)
            for k in range(1, n_terms):
                weight = matrix[k * width + column] if matrix[k * width] == _PIVOT else 0.0
                if absolute(weight) * sqrt(reach(rough, k)) > least * sqrt(reach(rough, column)):
                    weights[column * n_terms + k] = weight
        if column >= n_terms:
            continue
        lead = matrix + column * width
        lead[0] = _PIVOT if share > _LOST else _SPENT
        if share > _LOST:
            _pivot(matrix, n_terms, width, column)
    return count


@subroutine
def _pivot(matrix: Floats, height: int, width: int, column: int) -> None:
    lead = matrix + column * width
    reciprocal = 1.0 / lead[column]
    for j in range(1, width):
        lead[j] *= reciprocal
    for i in range(1, height):
        row = matrix + i * width
        multiple = row[column]
        for j in range(1, width if i != column else 0):
            row[j] -= multiple * lead[j]


@kernel
def add_terms(summary: Summary, column: int, weights: Floats) -> None:
    """Add ``weights @ [1, X]`` to a column, whose own weight must be zero."""
    keep_loops_rolled()
    n_terms, power = summary.n_terms, summary.exponent
    new = power[column]
    for k in range(n_terms):
        if weights[k] != 0.0:
            new = maximum(new, power[k] + exponent(weights[k]))
    others = summary.size if column < n_terms else n_terms
    unit, power[column] = ldexp(1.0, power[column] - new), new
    for j in range(1, others):
        if j != column:
            _cross(summary, column, j)[0] = scaled(_cross(summary, column, j)[0], unit)
    square = scaled(scaled(summary.squares[column], unit), unit)
    mean = scaled(summary.mean[column], unit) + ldexp(weights[0], power[0] - new)
    for k in range(1, n_terms):
        if weights[k] == 0.0:
            continue
        weight, before = (
            Twofold(ldexp(weights[k], power[k] - new), 0.0),
            _cross(summary, column, k)[0],
        )
        for j in range(1, others):
            if j != column:
                added = summary.squares[k] if j == k else _cross(summary, k, j)[0]
                entry = _cross(summary, column, j)
                entry[0] = add_product(entry[0], weight, added)
        square = add_product(square, weight, before + _cross(summary, column, k)[0])
        mean = add_product(mean, weight, summary.mean[k])
    summary.squares[column], summary.mean[column] = square, mean
    summary.slack[column] = maximum(square.hi, 0.0)
