"""A summary with its solution."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, ldexp, maximum, sqrt
from ..._jit.tracing import Floats
from ..moments.algebra import copied
from ..moments.summary import MAX_GAIN, Summary
from ..rows.block import N_MISSING, N_ROWS
from ..rows.evaluate import Model
from ..rows.faults import BEYOND_RANGE
from .digits import correct_digits
from .elimination import DROPPED, OUT_OF_RANGE, solve_precisely
from .solution import Solution


@kernel
def centred_model(shift: Floats, terms: Floats, solution: Solution, summary: Summary) -> None:
    """Write a solution as `evaluate` takes it, with the rounded means for shifts."""
    keep_loops_rolled()
    n_terms = summary.n_terms
    for j in range(summary.size):
        shift[j] = ldexp(summary.mean.hi[j], summary.exponent[j] - summary.exponent[0])
    for j in range(n_terms, summary.size):
        row, start = solution.rows[j].hi, (j - n_terms) * n_terms
        level = summary.mean.lo[j] - solution.mean_residual[j]
        for k in range(1, n_terms):
            level += row[k] * summary.mean.lo[k]
            terms[start + k] = solution.params[start + k]
        terms[start] = ldexp(level, summary.exponent[j] - summary.exponent[0])


@kernel
def write_whiteners(plain: Floats, centred: Floats, solution: Solution, summary: Summary) -> None:
    """Write a row for each kept term, of a lower triangular root of the inverse Gram matrix.

    The first multiplies ``[1, X]``, and the second ``[1, X - shift]``. Both start as zeros.
    """
    keep_loops_rolled()
    start = 0
    for j in range(summary.n_terms):
        if solution.pivot.hi[j] > 0.0:
            row, unit = solution.rows[j].hi, 1.0 / sqrt(solution.pivot.hi[j])
            level = solution.mean_residual[j] - summary.mean.lo[j] if j else 1.0
            for k in range(j):
                plain[start + k] = centred[start + k] = row[k] * unit
                level -= row[k] * summary.mean.lo[k]
            plain[start + j] = centred[start + j] = unit
            centred[start] = level * unit
            start += summary.n_terms


@dataclass(slots=True, eq=False)
class Regression:
    """A summary with its solution. Columns are numbered as in ``[1, X, y]``.

    Unless it says otherwise, what it returns is in the summary's power-of-two units.
    """

    summary: Summary
    solution: Solution
    status: int
    intercept: bool
    factored: bool  # in float64, rather than in two words
    original: Summary | None = None  # if `summary` bears a ridge penalty, or has lost its noise
    known_digits: NDArray[np.float64] | None = None  # if the summary alone cannot show them
    _n_kept: int | None = field(default=None, init=False)
    alpha = 0.0  # the penalty of a `RidgeRegression`

    @classmethod
    def in_two_words(cls, summary: Summary, intercept: bool) -> "Regression":
        return cls(summary, *solve_precisely(summary, intercept), intercept, False)

    def with_rounding(self, eps: Any) -> "Regression":
        """Solve again, with the rank rule allowing for another relative error in each column."""
        summary = copied(self.summary)
        summary.eps[:] = eps
        return Regression.in_two_words(summary, self.intercept)

    def check_range(self) -> None:
        """Raise if a coefficient cannot be represented."""
        if self.status & OUT_OF_RANGE:
            raise ValueError(BEYOND_RANGE)

    @property
    def params(self) -> NDArray[np.float64]:
        """For each target, the intercept and the coefficients, in the data's own units."""
        self.check_range()
        return self.solution.params.reshape(-1, self.summary.n_terms)

    @property
    def is_out_of_range(self) -> bool:
        return bool(self.status & OUT_OF_RANGE)

    @property
    def has_dropped(self) -> bool:
        return bool(self.status & DROPPED)

    @property
    def n_rows(self) -> int:
        return int(self.summary.tally[N_ROWS])

    @property
    def n_missing(self) -> int:
        return int(self.summary.tally[N_MISSING])

    @property
    def sse(self) -> NDArray[np.float64]:
        return self.solution.rounded_pivot[self.summary.n_terms :]

    @property
    def explained(self) -> NDArray[np.float64]:
        return np.maximum(self.solution.explained[self.summary.n_terms :], 0.0)

    @property
    def variance(self) -> NDArray[np.float64]:
        """The diagonal of the inverse Gram matrix of the terms."""
        return self.solution.variance[: self.summary.n_terms]

    def squares(self, *, centred: bool) -> NDArray[np.float64]:
        """Return the sum of squares of every column."""
        squares, mean = self.summary.squares.hi, self.summary.mean.hi
        return np.maximum(squares, 0.0) + (0.0 if centred else squares[0] * mean * mean)

    def total_squares(self, *, centred: bool) -> NDArray[np.float64]:
        """Return the sum of squares of each target."""
        return self.squares(centred=centred)[self.summary.n_terms :]

    @property
    def exponent(self) -> NDArray[np.int64]:
        return self.summary.exponent.astype(np.int64)

    @property
    def param_exponent(self) -> NDArray[np.int64]:
        """For each target, the exponent of the unit of each term's coefficient."""
        exponent, n_terms = self.exponent, self.summary.n_terms
        return exponent[n_terms:, None] - exponent[:n_terms]

    @property
    def kept(self) -> NDArray[np.bool_]:
        """Which terms are in the model."""
        return self.solution.rounded_pivot[: self.summary.n_terms] > 0

    @property
    def rank(self) -> int:
        if not self.status & DROPPED:
            return self.summary.n_terms - (not self.intercept)
        if self._n_kept is None:
            self._n_kept = int(np.count_nonzero(self.kept))
        return self._n_kept

    @property
    def df_effective(self) -> float:
        """The trace of the hat matrix."""
        return self.rank

    def digits(self, most_gain: float = MAX_GAIN) -> NDArray[np.float64]:
        """Return, for each target, a cautious count of the digits in its worst coefficient."""
        if self.known_digits is not None:
            return self.known_digits
        bound = functools.partial(correct_digits, self.solution, self.summary)
        targets = range(self.summary.n_terms, self.summary.size)
        return np.array([bound(j, self.factored, most_gain) for j in targets])

    def whiteners(self) -> NDArray[np.float64]:
        """Return R, with a row for each kept term, such that R'R is the inverse Gram matrix.

        It is stacked on the same rows for ``[1, X - shift]``, with the shifts of `model`.
        """
        both = np.zeros((2, self.rank, self.summary.n_terms))
        write_whiteners(both, both[1], self.solution, self.summary)
        return both

    def covariance(
        self, scale: NDArray[np.float64], exponent: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        """Return the inverse Gram matrix times each `scale`, with NaN for terms not in the model.

        Row t of `exponent` gives the units in which the terms of matrix t are wanted.
        """
        whitener = self.whiteners()[0]
        inverse = whitener.T @ whitener
        inverse[0] = inverse[:, 0] = inverse[0] if self.intercept else np.nan
        if self.has_dropped:
            inverse[~self.kept] = inverse[:, ~self.kept] = np.nan
        with np.errstate(all="ignore"):
            return np.ldexp(
                scale[:, None, None] * inverse, exponent[:, :, None] + exponent[:, None, :]
            )

    def model(self) -> Model:
        """Return the fit in the centred form, which is the accurate one to evaluate."""
        self.check_range()
        n_terms, size = self.summary.n_terms, self.summary.size
        model = Model(np.empty(size), np.empty((size - n_terms, n_terms)))
        centred_model(*model, self.solution, self.summary)
        return model

    def line_statistics(self) -> NDArray[np.float64]:
        """Return slope, intercept, r, t, the errors of both and df, for one x and one y."""
        self.check_range()
        statistics = np.empty(7)
        describe_line(statistics, self.solution, self.summary)
        return statistics


@kernel
def describe_line(out: Floats, solution: Solution, summary: Summary) -> None:
    """Write slope, intercept, r, t, the errors of the slope and the intercept, and df.

    The summary is of one x and one y. If y is constant, all that divides by SST is NaN.
    """
    intercept, slope = solution.params[0], solution.params[1]
    sse, explained = solution.pivot.hi[2], maximum(solution.explained[2], 0.0)
    sign, df = -1.0 if slope < 0.0 else 1.0, summary.tally[N_ROWS] - 2.0
    scale = sse / df if sse + explained > 0.0 else math.nan
    out[0], out[1], out[6] = slope, intercept, df
    out[2], out[3] = sign * sqrt(explained / (explained + sse)), sign * sqrt(explained / scale)
    for term in range(2):
        error = sqrt(scale * solution.variance[term])
        out[5 - term] = ldexp(error, summary.exponent[2] - summary.exponent[term])
