"""NumPy's `lstsq`."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from .._engine.driver import regress
from .._engine.penalties.estimate import Goal, from_regression, from_rows, prefers_rows
from .._engine.rows.faults import BadValueError
from .._engine.rows.parts import Labels
from .._engine.solve.spectrum import spectrum_and_sse
from .._inputs.problem import read
from .._inputs.table import Data

AnyArray = NDArray[Any]

_LABELS = Labels(X="a", y="b")
_DEFAULT = Goal(intercept=False)
_SINGLE = "fF"  # the codes of float32 and complex64


def lstsq(
    a: Data, b: Data, rcond: float | None = None
) -> tuple[AnyArray, AnyArray, np.int32, AnyArray]:
    """Solve ``a @ x = b`` by least squares, in place of ``numpy.linalg.lstsq``.

    Parameters
    ----------
    a : array-like of shape (m, n)
    b : array-like of shape (m,) or (m, k)
    rcond : float, optional
        Ignore singular values below this share of the largest. By default, or if it is negative,
        a column is dependent only if rounding hides what it adds, whatever its units.

    Returns
    -------
    x : ndarray of shape (n,) or (n, k)
        The solution of least norm.
    residuals : ndarray of shape (1,), (k,) or (0,)
        SSE, unless the rank is below n or m is no more than n.
    rank : int
    s : ndarray of shape (min(m, n),)
        The singular values of `a`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the shapes disagree, or a value is not finite.

    Examples
    --------
    >>> lstsq([[0, 1], [1, 1], [2, 1], [3, 1]], [1, 3, 5, 7])[0]
    array([2., 1.])
    """
    goal = _DEFAULT if rcond is None or rcond < 0 else Goal(intercept=False, cutoff=float(rcond))
    a, b = np.asanyarray(a), np.asanyarray(b)
    shape, is_vector = a.shape, b.ndim == 1
    if len(shape) != 2 or not (is_vector or b.ndim == 2) or shape[0] != len(b):
        raise LinAlgError(
            f"Incompatible dimensions: `a` must be (m, n) and `b` (m,) or (m, k), but their shapes "
            f"are {a.shape} and {b.shape}."
        )
    try:
        x, sse, rank, singular = _solve(a, b, goal)
    except BadValueError as error:
        raise LinAlgError(str(error)) from None
    if not rank == shape[1] < shape[0]:
        sse = sse[:0]
    x = x[0] if is_vector else x.T
    if a.dtype.char in _SINGLE and b.dtype.char in _SINGLE:
        x = x.astype(np.result_type(a, b))
        sse, singular = sse.astype(np.float32), singular.astype(np.float32)
    return x, sse, np.int32(rank), singular


def _solve(a: AnyArray, b: AnyArray, goal: Goal) -> tuple[AnyArray, AnyArray, int, AnyArray]:
    """Return the solution with a row for each target, SSE, the rank and the singular values."""
    if a.size == 0 or b.size == 0:
        n_targets = 1 if b.ndim == 1 else b.shape[1]
        x = np.zeros((n_targets, a.shape[1]))
        squares = np.abs(b.reshape(len(b), n_targets)) ** 2.0
        rank, singular = _solve(a, a[:, 0], goal)[2:] if a.size else (0, np.empty(0))
        return x, squares.sum(axis=0), rank, singular
    if a.dtype.kind == "c" or b.dtype.kind == "c":
        # The real problem of twice the size has each singular value twice.
        real_a = np.block([[a.real, -a.imag], [a.imag, a.real]])
        x, sse, rank, singular = _solve(real_a, np.concatenate([b.real, b.imag]), goal)
        return x[:, : a.shape[1]] + 1j * x[:, a.shape[1] :], sse, rank // 2, singular[::2]

    rows = read(a, b, None, False, _LABELS)[0]
    if prefers_rows(rows, goal):
        estimate, sketch = from_rows(rows, goal)
        return estimate.params[:, 1:], np.empty(0), estimate.rank or 0, np.linalg.svdvals(sketch)
    regression = regress(rows, False, with_sse=True)
    singular, sse = spectrum_and_sse(regression)
    if goal is _DEFAULT and not regression.status and singular[-1] > 1e-10 * singular[0]:
        return regression.params[:, 1:], sse, len(singular), singular
    estimate = from_regression(regression, goal)
    return estimate.params[:, 1:], sse, estimate.rank or 0, singular[: len(a)]
