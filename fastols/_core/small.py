"""Run small problems through the one-call kernels."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.small import TABLE_BYTES, Job, fit_fast, fit_precisely, scratch_needed
from .._kernels.solution import Solution
from .._kernels.solve import CANCELLED
from .._kernels.summary import Summary
from .._kernels.target import PANEL_ROWS
from .accumulate import row_cost
from .regression import ALWAYS_PRECISE, Regression
from .rows import Rows
from .segments import SHORTEST

_scratch_needed = functools.lru_cache(maxsize=1024)(scratch_needed)


class SmallPlan:
    """What stays the same between problems with the format of `rows`, whatever their length."""

    def __init__(self, rows: Rows) -> None:
        self._parts, self._n_parts = rows.source.parts.ljust(TABLE_BYTES), rows.source.n_parts
        self._n_terms, self._size = shape = rows.n_terms, rows.size
        self._cut = Solution.floats_needed(*shape)
        self._length = self._cut + Summary.floats_needed(*shape)
        # Longer problems gain more from threads, or from the kernel for one feature.
        self._most_rows = 8 * PANEL_ROWS if rows.is_line else 2 * SHORTEST // row_cost(*shape)

    def regress(
        self,
        X: NDArray[Any],
        y: NDArray[Any],
        weights: NDArray[Any] | None,
        n_rows: int,
        intercept: bool,
    ) -> Regression | None:
        """Return the regression, unless the problem is too long or meets any difficulty."""
        n_terms, size = self._n_terms, self._size
        if not n_terms <= n_rows < self._most_rows:
            return None
        fast = n_rows > ALWAYS_PRECISE
        out = np.zeros(self._length)
        scratch = np.zeros(
            _scratch_needed(n_rows if n_rows < PANEL_ROWS else PANEL_ROWS, n_terms, size, 2 - fast)
        )
        job = Job(
            out,
            scratch,
            self._parts,
            X,
            y,
            b"" if weights is None else weights,
            self._n_parts,
            n_rows,
            n_terms,
            size,
            intercept,
        )
        status = fit_fast(job) if fast else fit_precisely(job)
        if status & ~CANCELLED:
            return None
        return Regression(
            Summary(out[self._cut :], n_terms, size),
            Solution(out, n_terms, size),
            status,
            intercept,
            fast,
        )
