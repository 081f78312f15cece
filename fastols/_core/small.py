"""Run small problems through the one-call kernels."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.small import (
    N_PARTS,
    Job,
    fit_fast,
    fit_precisely,
    predict_at_once,
    scratch_needed,
    update_fast,
    update_precisely,
)
from .._kernels.solution import Solution
from .._kernels.solve import CANCELLED, FAILED
from .._kernels.summary import Summary
from .._kernels.target import PANEL_ROWS
from .accumulate import LONG_LINE, row_cost
from .evaluate import Model, evaluation_cost
from .regression import ALWAYS_PRECISE, Regression
from .rows import Rows
from .segments import ALONE

Array = NDArray[Any]

# Below this cost, the precise tier is quicker than the full path's second look at the fast one.
_RETRIED = 500_000

_scratch_needed = functools.lru_cache(maxsize=1024)(scratch_needed)


class SmallPlan:
    """What stays the same between problems with the format of `rows`, whatever their length.

    Its methods return None for a problem that is too long or meets any difficulty.
    """

    def __init__(self, rows: Rows) -> None:
        ((source, _, _),) = rows.sources(0, rows.n_rows)
        self._n_terms, self._size = shape = rows.n_terms, rows.size
        self._form = (
            source.parts.ljust(8 * N_PARTS)
            + np.array([source.n_parts, *shape, rows.rooted], np.int64).tobytes()
        )
        self._cut = Solution.floats_needed(*shape)
        self._length = self._cut + Summary.floats_needed(*shape)
        # Longer problems gain more from threads, or from the kernel for one feature.
        self._most_rows = LONG_LINE if rows.is_line else ALONE // row_cost(*shape)

    def regress(
        self, X: Array, y: Array, weights: Array | None, intercept: bool, precise: bool = False
    ) -> Regression | None:
        """Return the regression, if it is of full rank."""
        n_rows, n_terms, size = len(X), self._n_terms, self._size
        if not n_terms - 1 + intercept <= n_rows < self._most_rows:
            return None
        fast = n_rows > ALWAYS_PRECISE and not precise
        if fast:
            out = np.zeros(self._length)
            status = fit_fast(out, self._job(X, y, weights, n_rows, 1), intercept)
        if not fast or (status == FAILED and n_rows * row_cost(n_terms, size) < _RETRIED):
            out, fast = np.zeros(self._length), False
            status = fit_precisely(out, self._job(X, y, weights, n_rows, 2), intercept)
        if status & ~CANCELLED:
            return None
        return Regression(
            Summary(out[self._cut :], n_terms, size),
            Solution(out, n_terms, size),
            status,
            intercept,
            fast,
        )

    def extend(
        self, total: Summary, X: Array, y: Array, weights: Array | None, with_targets: bool
    ) -> Summary | None:
        """Return `total` with these rows added, as ``stream.extended`` does."""
        n_rows = len(X)
        if (
            not 0 < n_rows < self._most_rows
            or total.size != self._size
            or total.n_terms != self._n_terms
        ):
            return None
        if n_rows > ALWAYS_PRECISE and update_fast(
            data := total.data.copy(), self._job(X, y, weights, n_rows, 1), with_targets
        ):
            return Summary(data, self._n_terms, self._size)
        if update_precisely(data := total.data.copy(), self._job(X, y, weights, n_rows, 2)):
            return Summary(data, self._n_terms, self._size)
        return None

    def predict(self, model: Model, X: Array) -> NDArray[np.float64] | None:
        """Return the (n, k) predictions, if they are all finite."""
        n_rows, (n_targets, n_terms) = len(X), model.terms.shape
        if (
            n_terms != self._n_terms
            or not 0 < n_rows <= PANEL_ROWS
            or n_rows * evaluation_cost(n_terms, n_targets) >= ALONE
        ):
            return None
        out = np.empty((n_rows, n_targets))
        return (
            out
            if predict_at_once(out, n_targets, self._job(X, X, None, n_rows, 1), *model)
            else None
        )

    def _job(self, X: Array, y: Array, weights: Array | None, n_rows: int, words: int) -> Job:
        length = _scratch_needed(
            n_rows if n_rows < PANEL_ROWS else PANEL_ROWS, self._n_terms, self._size, words
        )
        return Job(self._form, X, y, b"" if weights is None else weights, n_rows, np.zeros(length))
