"""Run small problems through the one-call kernels."""

import functools
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import direct
from .._kernels import small as kernels
from .._kernels.small import MOVED_PARTS, Job
from .._kernels.solution import Solution
from .._kernels.solve import CANCELLED, FAILED, OUT_OF_RANGE
from .._kernels.source import PART_SIZE
from .._kernels.summary import Summary
from .._kernels.target import PANEL_ROWS
from .accumulate import fast_adder, row_cost
from .evaluate import Model, evaluation_cost, reads_directly
from .regression import ALWAYS_PRECISE, Regression
from .rows import Rows
from .segments import ALONE

AnyArray = NDArray[Any]
# X, y and the weights, for a plan that was made from other rows of their format.
Arrays = tuple[AnyArray, AnyArray, AnyArray]

NOTHING = np.empty(0)
_OWN: Arrays = (NOTHING, NOTHING, NOTHING)
_WIDEST_KEPT = 24  # columns
_PADDING = np.zeros(MOVED_PARTS * PART_SIZE, np.int64)
_scratch_needed = functools.lru_cache(maxsize=1024)(kernels.scratch_needed)


class _Kept(threading.local):
    """Each thread's scratch for narrow problems, in which allocating it would take a tenth."""

    def __init__(self) -> None:
        shape = PANEL_ROWS, _WIDEST_KEPT, _WIDEST_KEPT
        self.scratch = np.empty(max(_scratch_needed(*shape, words) for words in (1, 2)))


_kept = _Kept()


@functools.lru_cache(maxsize=256)
def _lengths(n_terms: int, size: int) -> tuple[int, int]:
    """Return the floats in a solution, and in that and a summary."""
    cut = Solution.floats_needed(n_terms, size)
    return cut, cut + Summary.floats_needed(n_terms, size)


class SmallPlan:
    """How to run `rows` or, if `moved`, other arrays of their format and of any length.

    Its methods return None for a problem that is too long, or that has a bad value.
    """

    def __init__(self, rows: Rows, *, moved: bool) -> None:
        ((source, _, _),) = rows.sources(0, rows.n_rows)
        self._n_terms, self._size = shape = rows.n_terms, rows.size
        head = [source.n_parts, *shape, source.weighted, source.rooted, source.drop, moved]
        self._form = np.concatenate([head, source.parts, _PADDING])
        self._cut, self._length = _lengths(*shape)
        self._most_rows = ALONE // row_cost(*shape)  # longer problems gain more from threads
        self._is_line, self._direct = rows.is_line, moved and reads_directly(rows)

    @classmethod
    def of(cls, rows: Rows) -> "SmallPlan | None":
        """Return the plan for these very rows, if they are few and lie in memory."""
        is_small = rows.n_rows * row_cost(rows.n_terms, rows.size) < ALONE
        return cls(rows, moved=False) if is_small and rows.is_in_memory else None

    def regress(
        self, n_rows: int, intercept: bool, with_sse: bool, precise: bool, arrays: Arrays = _OWN
    ) -> Regression | None:
        """Do as ``tiers.regress`` does, if there is a row for each coefficient."""
        n_terms, size = self._n_terms, self._size
        if not n_terms - 1 + intercept <= n_rows < self._most_rows or not n_rows:
            return None
        if fast := n_rows > ALWAYS_PRECISE and not precise:
            out, job = np.zeros(self._length), self._job(arrays, n_rows, 1)
            adder = fast_adder(self._is_line, n_rows).address
            status = kernels.fit_fast(out, job, adder, intercept)
            if with_sse and status & CANCELLED:
                kernels.refine_sse(out, job)
                status &= ~CANCELLED
        if not fast or status == FAILED:
            out, fast = np.zeros(self._length), False
            status = kernels.fit_precisely(out, self._job(arrays, n_rows, 2), intercept)
        if status & (FAILED | OUT_OF_RANGE):
            return None
        summary = Summary(out[self._cut :], n_terms, size)
        return Regression(summary, Solution(out, n_terms, size), status, intercept, fast)

    def extend(
        self, total: Summary, n_rows: int, with_targets: bool, arrays: Arrays = _OWN
    ) -> Summary | None:
        """Do as ``stream.extended`` does."""
        n_terms, size = self._n_terms, self._size
        if not 0 < n_rows < self._most_rows or total.size != size or total.n_terms != n_terms:
            return None
        if n_rows > ALWAYS_PRECISE:
            data, adder = total.data.copy(), fast_adder(self._is_line, n_rows).address
            if kernels.update_fast(data, self._job(arrays, n_rows, 1), adder, with_targets):
                return Summary(data, n_terms, size)
        if kernels.update_precisely(data := total.data.copy(), self._job(arrays, n_rows, 2)):
            return Summary(data, n_terms, size)
        return None

    def predict(self, model: Model, X: AnyArray) -> NDArray[np.float64] | None:
        """Return the (n, k) predictions, if they are all finite."""
        n_rows, (n_targets, n_terms) = len(X), model.terms.shape
        if n_terms != self._n_terms or not 0 < n_rows * evaluation_cost(n_terms, n_targets) < ALONE:
            return None
        out = np.empty((n_rows, n_targets))
        if self._direct and n_targets == 1:
            finite = direct.predict(out, X, *model, 0, n_rows)
        else:
            job = self._job((X, NOTHING, NOTHING), n_rows, 0)
            finite = kernels.predict_at_once(out, n_targets, job, *model)
        return out if finite else None

    def _job(self, arrays: Arrays, n_rows: int, words: int) -> Job:
        (X, y, weights), scratch = arrays, _kept.scratch
        if self._size > _WIDEST_KEPT:
            panel_rows = min(n_rows, PANEL_ROWS)
            scratch = np.empty(_scratch_needed(panel_rows, self._n_terms, self._size, words))
        return Job(self._form, X, y, weights, n_rows, scratch)
