"""Leave-one-out errors from the Gram matrix of the rows, for no more rows than terms.

With P for the inverse of ``X @ X.T + alpha / weights``, row i's error is ``(P @ y)[i] / P[i, i]``.
Nothing cancels in that, however nearly the fit passes through the rows. An intercept is one more
feature, a constant so large that it feels no penalty. That stands in the summary's means, which
the solve takes in without adding them to the scatter.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled
from ..._jit.twofold import subtract_multiple
from ..memory import Array, require
from ..moments.accumulate import accumulate, sums_sparsely
from ..moments.algebra import penalised
from ..moments.summary import Summary
from ..rows.csr import SparseColumns, sparse_matrix
from ..rows.evaluate import Model, apply
from ..rows.faults import TOO_FAR_APART, no_usable_rows, raise_first_fault
from ..rows.parts import Part, Rows
from ..threads import each
from .folds import is_benign
from .shrinkage import MOST_GAIN, Basis, whitener
from .wide_ridge import as_arrays, central_row, weights_and_targets

_NO_WEIGHT = 2.0**-300  # of the least weight: it stands for zero, which has no reciprocal
_MOST_UNEVEN = 1e6  # weights, beyond which eigenvectors would leave a light row too few digits
_MOST_OFFSET = 4  # standard deviations, up to which X is not copied to be shifted
_FEWEST_SHARING = 7  # alphas, whose factors together cost as much as the eigenvectors
_THREADED_ROWS = range(80, 2000)  # with which threads take a penalty each, for speed and memory
_UNBOUNDED = 2.0**45  # that constant, over the least norm of a row
_RAISE = 1e4  # of a penalty so small that two words cannot tell it from zero


class Errors(NamedTuple):
    """Leave-one-out errors. The first two axes are for the penalty and the target."""

    sums: Array  # of the weighted squares, in units of ``4**power``
    power: int
    each: Array  # y less the prediction, for each row; it has no penalties unless asked for

    @classmethod
    def of(cls, each: Array, weights: Array, power: int | None = None) -> "Errors":
        scaled = each * np.sqrt(weights)
        power = int(np.frexp(np.abs(scaled).max())[1]) if power is None else power
        return cls(np.square(np.ldexp(scaled, -power)).sum(axis=-1), power, each)


@kernel
def uncentre(summary: Summary) -> None:
    """Move the means of a summary that has no targets into its scatter."""
    keep_loops_rolled()
    for j in range(summary.n_terms - 1, 0, -1):
        total = summary.squares[0] * summary.mean[j]
        subtract_multiple(summary.scatter[j] + 1, -total, summary.mean + 1, j - 1)
        summary.squares[j] += total * summary.mean[j]
        summary.mean[j] = 0.0


class RowGram:
    """The products of the rows of a dense or a sparse X, for penalties of `least` or more."""

    def __init__(self, X: Any, weights: Array, intercept: bool, least: float) -> None:
        (n_rows, n_cols), self._weights, self._intercept = X.shape, weights, intercept
        floor = max(weights[weights > 0].min() * _NO_WEIGHT, weights.max() * _NO_WEIGHT**2, 1e-300)
        self._scales, self._shift = 1 / np.maximum(weights, floor), np.zeros(n_cols)
        if not isinstance(X, np.ndarray):
            X, turned = SparseColumns(X, X.dtype), SparseColumns(X.T, X.dtype)
        else:
            if intercept and _has_offsets(X):
                require(X.size, f"A fit of {n_cols:,} columns")
                self._shift = central_row(X, weights)
                with np.errstate(all="ignore"):
                    X = X - self._shift
            turned = X.T
        self._rows = Rows([Part(X, 1, n_cols)], n_rows, n_cols, 0)
        self._turned = Rows([Part(turned, 1, n_rows)], n_cols, n_rows, 0)
        self._summary = self._summed(precise=False)
        self._is_benign = is_benign(self._summary, False, self._penalties(least))
        if not self._is_benign and not sums_sparsely(self._turned, precise=False):
            self._summary = self._summed(precise=True)
        if not np.isfinite(self._summary.squares.hi).all():
            raise ValueError(TOO_FAR_APART)

    def errors(self, y: Array, alphas: Array) -> Array:
        """Return each row's error, for each of some ascending `alphas` and each column of y."""
        y = (y - central_row(y, self._weights) * self._intercept).T
        errors = np.empty((len(alphas), *y.shape))

        def write(B: Array, factors: Array, places: slice) -> None:
            turned = factors[:, None] * np.einsum("ji,ki->kj", B, y)
            products = np.einsum("mkj,ji->mki", turned, B)
            errors[places] = products / np.einsum("mj,ji->mi", factors, B * B)[:, None]

        def write_alone(place: int) -> None:
            B = self._whitener(alphas[place])[0][:, 1:]
            write(B / max(B.max(), -B.min()), np.ones((1, len(B))), slice(place, place + 1))

        n_alone = len(alphas)
        if n_alone >= _FEWEST_SHARING and (basis := self._eigenbasis(alphas)):
            write(*basis)
            n_alone -= len(basis.factors)
        if len(self._weights) in _THREADED_ROWS:
            each(write_alone, range(n_alone))
        else:
            list(map(write_alone, range(n_alone)))
        return errors

    @np.errstate(all="ignore")  # extreme units fail the test
    def fit(self, y: Array, alpha: float) -> tuple[Array | None, Array, float]:
        """Return each target's params, the residuals, and the trace of the hat matrix.

        There are no params unless the rows are so far from dependent that they keep ten digits.
        """
        (B, penalties), shift = self._whitener(alpha), central_row(y, self._weights)
        y, B[:, 0] = y - shift * self._intercept, 0.0
        turned, shares = np.einsum("ji,ik->kj", B[:, 1:], y), B[:, 1:] * np.sqrt(penalties)
        residuals = (np.einsum("kj,ji->ki", turned, shares) * np.sqrt(penalties)).T
        df = max(len(y) - float(np.einsum("ji,ji", shares, shares)), 1.0 * self._intercept)
        size = np.abs(z := np.einsum("kj,ji->ki", turned, B)).max(axis=1)
        is_exact = self._is_benign and ((size > 1e-200) & (size < 1e200) | ~y.any(axis=0)).all()
        return self._params(y, shift, z) if is_exact else None, residuals, df

    def _params(self, y: Array, shift: Array, z: Array) -> Array | None:
        """Return those of the coefficients ``z @ X``, given y less a shift."""
        n_targets = len(z)
        params = np.zeros((n_targets, self._rows.n_terms))
        params[:, 1:] = apply(Model(np.zeros(self._turned.size + n_targets), z), self._turned).T
        if self._intercept:
            fitted = apply(Model(np.zeros(self._rows.size + n_targets), params), self._rows)
            level = np.average(y - fitted, axis=0, weights=self._weights / self._weights.max())
            params[:, 0] = shift + level - np.einsum("kj,j->k", params[:, 1:], self._shift)
        return params if np.isfinite(params).all() else None

    def _summed(self, precise: bool) -> Summary:
        uncentre(summary := accumulate(self._turned, precise=precise))
        return summary

    def _penalties(self, alpha: float) -> Array:
        with np.errstate(over="ignore"):
            return np.clip(alpha * self._scales, 1e-300, 1e300)

    def _whitener(self, alpha: float) -> tuple[Array, Array]:
        """Return a root of P, after a column that is of no use, and each row's penalty in it."""
        total = penalised(self._summary, penalties := self._penalties(alpha))
        if self._intercept:
            units = total.exponent[1:].astype(np.intc)
            total.mean.hi[1:] = np.ldexp(_UNBOUNDED, units.min() - units)
        B, regression = whitener(total, False, 0.0)
        # If a row is dropped, the errors have long since reached their limit for a small penalty.
        return self._whitener(alpha * _RAISE) if regression.has_dropped else (B, penalties)

    @np.errstate(all="ignore")  # extreme units fail the tests
    def _eigenbasis(self, alphas: Array) -> Basis | None:
        """Return one basis for those of the last alphas for which it keeps ten digits."""
        summary, weights = self._summary, self._weights
        if not weights.max() <= _MOST_UNEVEN * weights.min():
            return None
        gram, roots = np.zeros((summary.n_terms,) * 2), np.sqrt(weights)
        gram[np.tri(len(gram), k=-1, dtype=bool)] = summary.scatter.entries.hi
        gram, units = gram[1:, 1:] + gram[1:, 1:].T, roots * 2.0 ** summary.exponent[1:]
        np.fill_diagonal(gram, summary.squares.hi[1:])
        gram *= units
        gram *= units[:, None]
        size, bound = np.sqrt(len(gram)) * gram.diagonal().max(), 2 * gram.trace()
        if not 1e-200 < size < bound * len(gram) < 1e200:
            return None
        if self._intercept:  # project the ones out, and give them the last eigenvalue
            ones = roots / np.sqrt(weights.sum())
            pull = gram @ ones
            pull -= (ones @ pull + bound) / 2 * ones
            gram -= np.column_stack([ones, pull]) @ np.array([pull, ones])
        values, vectors = np.linalg.eigh(gram)
        values, vectors = (side[..., : len(gram) - self._intercept] for side in (values, vectors))
        served = alphas[size + values[-1] + bound / 10 <= MOST_GAIN * (values[0] + alphas)]
        factors = (values[0] + served[:, None]) / (values + served[:, None])
        places = slice(len(alphas) - len(served), None)
        return Basis(vectors.T * (roots / roots.max()), factors, places)


def _has_offsets(X: Array) -> bool:
    """Return whether a few rows show a column that lies far from zero, for its spread."""
    sample = X[:: len(X) // 4 | 1].astype(float)
    with np.errstate(all="ignore"):
        return not np.square(sample).mean() <= _MOST_OFFSET**2 * sample.var(axis=0).mean()


def check_values(rows: Rows, *, of_features: bool = True) -> None:
    """Raise for a bad value or for no weight at all, as summing the rows would."""
    side = weights_and_targets(rows)
    with np.errstate(all="ignore"):
        total = side.sum() + (as_arrays(rows, dense=False)[0].sum() if of_features else 0.0)
    if not np.isfinite(total) or side[:, 0].min() < 0:
        raise_first_fault(rows)
    if not side[:, 0].any():
        raise no_usable_rows(rows)


def row_gram(rows: Rows, intercept: bool, least: float) -> RowGram:
    """Return the `RowGram` of some rows, or raise for a bad value."""
    check_values(rows, of_features=sparse_matrix(rows) is not None)
    try:
        return RowGram(as_arrays(rows, dense=False)[0], rows.weights(), intercept, least)
    except ValueError:
        raise_first_fault(rows)
        raise
