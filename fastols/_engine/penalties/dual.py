"""Fits with more columns than rows, from the Gram matrix of the rows."""

import collections
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.places import add_multiple, inner_product
from ..._jit.simd import absolute, clear, keep_loops_rolled, ldexp, maximum, minimum, sqrt
from ..._jit.tracing import Floats, record
from ..._jit.unboxing import Matrix
from ..driver import regress, regress_roughly
from ..memory import Array
from ..rows.parts import EXACT, Part, Rows
from ..solve.elimination import TINY
from ..solve.least_norm import by_class, classify, shortest
from ..solve.spectrum import Root
from ..wide import checked_copy, independent_columns, without_noise

# The squared condition number up to which refinement makes the dual solution accurate.
_MOST_GAIN = 1e9
_MOST_ERROR = 2e-11
_ROUNDS = 3


class Dual:
    """The distinct rows of a problem that has more columns, less the first if it has an intercept.

    Where the fit can pass through every row, the weights play no part in it.
    """

    def __init__(self, rows: Rows, intercept: bool) -> None:
        n_terms, table = rows.n_terms, checked_copy(rows)
        self.rows, self.intercept, self.weights = rows, intercept, table[:, 0].copy()
        table = _merge_repeats(table if self.weights.all() else table[self.weights > 0], n_terms)
        self.largest = float(max(table[:, 1:n_terms].max(), -table[:, 1:n_terms].min()))
        self._origin, self._distinct_weights = table[0] * intercept, table[:, 0].copy()
        if intercept:
            table = np.subtract(table[1:], self._origin, out=table[1:])
        table[:, 0] = 0.0  # a column of zeros keeps the centred dual of a square X regular
        self.X, self._table = table[:, 1:n_terms], table
        self._turned = Rows([Part(table[:, :n_terms].T, 1, len(table))], n_terms, len(table), 0)
        is_rounded = self.largest > 2**53 and rows.eps[1:n_terms].min() == EXACT  # long integers
        rough = regress_roughly(self._turned, _MOST_GAIN) if len(table) else None
        self._rough = rough if rough and not (rough.status & ~TINY or is_rounded) else None

    def interpolate(self) -> Array | None:
        """Return each target's params, unless they could be wrong."""
        table, n_terms, rough = self._table, self.rows.n_terms, self._rough
        params = np.zeros((table.shape[1] - n_terms, n_terms))
        if not len(table):
            params[:, 0] = self._origin[n_terms:]
            return params
        if rough is None:
            return None
        room = np.empty(3 * len(table))
        inverse = _Inverse(rough.whiteners(), rough.summary.exponent, room, len(table))
        rounding = 2 * self.rows.eps[1:n_terms].max() * self.largest
        return params if _refine(params, table, self._origin, n_terms, inverse, rounding) else None

    def sketch(self) -> Array:
        """Return a short row for each row, with the singular values of the weighted, centred X."""
        weights, n_rows = self._distinct_weights, self.rows.n_rows
        sketch = np.zeros((n_rows, n_rows + 1))
        if len(self.X):
            regression = self._rough or regress(self._turned, False, precise=True, literally=True)
            root = Root.of(regression)
            used = sketch[: len(weights), : len(root.features)]
            used[self.intercept :] = np.ldexp(root.features, root.exponent).T
            if self.intercept:
                used -= np.einsum("i,ij->j", weights / weights.sum(), used)
            used *= np.sqrt(weights)[:, None]
        return sketch


@record
class _Inverse:
    """The inverse of the rows' Gram matrix, with room to apply it."""

    whitener: Floats  # as ``Regression.whiteners`` has it, with a first column for the ones
    exponent: Floats
    room: Floats  # three floats for each row
    n_rows: int


@kernel
def _refine(
    params: Floats, table: Matrix, origin: Floats, n_terms: int, inverse: _Inverse, rounding: float
) -> bool:
    """Write params whose coefficients are ``z @ X``, if the rows are far from dependent.

    `params` starts as zeros. Unlike BLAS, this gives the same bits on any number of threads.
    """
    keep_loops_rolled()
    n_rows, n_cols, X, stride = inverse.n_rows, n_terms - 1, table.data + 1, table.row_step
    whitener, variance, inflation = inverse.whitener + 1, 0.0, 0.0
    z, residuals, step = inverse.room, inverse.room + n_rows, inverse.room + 2 * n_rows
    for i in range(n_rows):
        row = whitener + i * (n_rows + 1)
        for k in range(i + 1):
            row[k] = ldexp(row[k], -inverse.exponent[k + 1])
        variance += inner_product(X + i * stride, X + i * stride, n_cols) / (n_rows * n_cols)
        inflation += inner_product(row, row, i + 1)
    if not 0.0 < inflation * n_cols * maximum(rounding * rounding, variance / _MOST_GAIN) < 1.0:
        return False

    for target in range(table.n_cols - n_terms):
        y, coef = X + n_cols + target, params + target * n_terms + 1
        clear(z, n_rows)
        for _ in range(_ROUNDS):
            clear(step, n_rows)
            for i in range(n_rows):
                residuals[i] = y[i * stride] - inner_product(X + i * stride, coef, n_cols)
                row = whitener + i * (n_rows + 1)
                add_multiple(step, inner_product(row, residuals, i + 1), row, i + 1)
            for i in range(n_rows):
                z[i] += step[i]
                add_multiple(coef, step[i], X + i * stride, n_cols)
        y_size = z_size = coef_size = 0.0
        for i in range(n_rows):
            y_size = maximum(absolute(y[i * stride]), y_size)
            z_size = maximum(absolute(z[i]), z_size)
        for j in range(n_cols):
            coef_size = maximum(absolute(coef[j]), coef_size) + 0.0 * coef[j]  # to keep a NaN
        # Refinement cannot see what the rounding of z @ X adds outside the span of the rows.
        error = 2.0**-52 * variance * sqrt(inner_product(z, z, n_rows))
        is_accurate = error <= _MOST_ERROR * maximum(y_size, coef_size * sqrt(variance))
        if not (is_accurate and (y_size == 0.0 or minimum(z_size, coef_size) > 1e-290)):
            return False
        coef[-1] = origin[n_terms + target] - inner_product(coef, origin + 1, n_cols)
    return True


def _merge_repeats(table: Array, n_terms: int) -> Array:
    """Return one row of ``[weights, X, y]`` for each distinct X, with its targets' weighted mean.

    That leaves the fit as it is, and lets `interpolate` take resampled data.
    """
    with np.errstate(all="ignore"):
        if len(set(table[:, 1:n_terms].sum(axis=1).tolist())) == len(table):
            return table
    repeats = collections.defaultdict(list)
    for index, row in enumerate(table):
        repeats[row[1:n_terms].tobytes()].append(index)
    distinct = table[[same[0] for same in repeats.values()]]
    for row, same in zip(distinct, repeats.values(), strict=True):
        weights = table[same, 0]
        row[n_terms:] = np.average(table[same, n_terms:], axis=0, weights=weights / weights.max())
        row[0] = weights.sum()
    return distinct


def with_slack(rows: Rows, penalty: float) -> Rows:
    """Give each row a feature of its own. The fit of least norm is then the ridge fit."""
    rows, n_rows, n_terms = in_double(rows), rows.n_rows, rows.n_terms
    weights = rows.weights()
    slack = math.sqrt(penalty) / np.sqrt(np.where(weights > 0, weights, np.inf))
    features = [part for part in rows.parts if 0 < part.column < n_terms]
    others = [
        replace(part, column=part.column and part.column + n_rows)
        for part in rows.parts
        if part not in features
    ]
    parts = [*features, Part(np.diag(slack), n_terms, n_rows), *others]
    return Rows(parts, n_rows, n_terms - 1 + n_rows, rows.size - n_terms, rows.drop, rows.labels)


def in_double(rows: Rows) -> Rows:
    """Return float32 as float64, or the rank rule would take a penalty for rounding."""
    parts = [
        part.holding(part.values.astype(float)) if part.values.dtype.str[1:] == "f4" else part
        for part in rows.in_memory().parts
    ]
    shape = rows.n_rows, rows.n_terms - 1, rows.size - rows.n_terms
    return Rows(parts, *shape, rows.drop, rows.labels)


def minimum_norm_wide(
    dual: Dual, *, literally: bool = False, n_leading: int = 0
) -> tuple[NDArray[np.float64], int]:
    """Return what `minimum_norm` does, for more columns than rows that may be dependent.

    `literally` takes even the inputs' rounding for information, as a ridge fit does. The last
    `n_leading` features are tried first, whatever their size.
    """
    rows, intercept, weights, n_terms = dual.rows, dual.intercept, dual.weights, dual.rows.n_terms
    sizes = np.frexp(np.abs(dual.X).max(axis=0, initial=1e-320))[1].astype(float)
    classify(sizes, n_terms - 1)
    sizes[len(sizes) - n_leading :] = -1.0
    order = by_class(sizes)
    kept = independent_columns(rows, order, weights, intercept)
    if not literally:
        kept = without_noise(rows, kept, weights, intercept)
    dependent = np.setdiff1d(order, kept).tolist()
    picked = rows.pick(kept, [*dependent, *range(n_terms, rows.size)], weights)
    params = np.empty((rows.size - n_terms, n_terms))
    regression = regress(picked, intercept, precise=True, literally=True)
    if literally:
        regression.solution.bound[:] = 0.0
    params[:, [0, *kept, *dependent]] = shortest(regression, n_terms)
    return params, len(kept)
