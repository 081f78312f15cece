"""NumPy's `polyfit`."""

import math
import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._engine.driver import regress
from .._engine.rows.parts import Labels, Rows
from .._engine.solve.least_norm import shortest
from .._engine.solve.regression import Regression
from .._engine.solve.spectrum import Root, spectrum_and_sse
from .._inputs.problem import ShapeError, read
from .._inputs.schema import Schema
from .._inputs.table import Data

# Powers between 2**-300 and 2**300 need no scaling.
_SAFE_EXPONENT = 300
_LABELS = Labels(X="x", weights="w", features=(), by_index=False)


def polyfit(
    x: Data,
    y: Data,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Data = None,
    cov: bool | Literal["unscaled"] = False,
) -> Any:
    """Fit a polynomial, in place of ``numpy.polyfit``.

    The powers of `x` are formed in two words, so they add no rounding of their own.

    Parameters
    ----------
    x : array-like of shape (n,)
    y : array-like of shape (n,) or (n, k)
    deg : int
        The degree of the polynomial.
    rcond : float, optional
        Ignore singular values below this share of the largest, with every power scaled to
        unit norm. By default a power is dependent only if rounding hides what it adds.
    full : bool
        Also return the diagnostics.
    w : array-like of shape (n,), optional
        What each residual is multiplied by before it is squared, such as 1 / sigma.
    cov : bool or "unscaled"
        Also return the covariance matrix, times SSE / (n - deg - 1) unless "unscaled".

    Returns
    -------
    coef : ndarray of shape (deg + 1,) or (deg + 1, k)
        The coefficients, from the highest power down.
    residuals, rank, singular_values, rcond
        If `full`: SSE (empty unless there are more points than coefficients, at full rank), and
        the rank and singular values of the scaled powers.
    covariance : ndarray of shape (deg + 1, deg + 1) or (deg + 1, deg + 1, k)
        If `cov` and not `full`. Unscaled, k is 1.

    Warns
    -----
    numpy.exceptions.RankWarning
        If the powers are dependent, unless `full`.

    Examples
    --------
    >>> polyfit([0, 1, 2, 3], [1, 6, 15, 28], 2)
    array([2., 3., 1.])
    """
    order = int(deg) + 1
    if deg < 0:
        raise ValueError(f"`deg` must be 0 or more; got {deg}.")
    x, y, w = (np.asarray(given) if type(given) is list else given for given in (x, y, w))
    # Powers are never far from dependent, and the fast tier would lose digits that NumPy keeps.
    precise = order > 2 or full or rcond is not None
    wants_sse = bool(full or cov)
    rows, schema = _read(x, y, w, order, x_exponent := 0)
    try:
        regression = regress(rows, False, with_sse=wants_sse, precise=precise, literally=True)
    except ValueError:  # which comes again, unless the powers overflowed
        regression = None
    if regression is None or not _needs_no_unit(regression):
        rows, _ = _read(x, y, w, order, x_exponent := _exponent_of_x(rows))
        regression = regress(rows, False, with_sse=wants_sse, precise=precise, literally=True)
    n_rows, y_ndim = rows.n_rows, 1 + len(schema.target_shape)
    if regression.has_dropped:
        coef, rank = _least_norm(regression)
    else:
        coef, rank = regression.params[:, 1:], order
    if full or rcond is not None:
        singular, sse = spectrum_and_sse(regression, normalised=True)
        if rcond is not None and singular[rank - 1] <= rcond * singular[0]:
            coef, rank = _truncated(regression, rcond)
    if rank < order and not full:
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=2)

    coef = (_in_units_of_x(coef, x_exponent) if x_exponent else coef).T[::-1]
    coef = (coef if y_ndim == 2 else coef[:, 0]).copy()
    if full:
        sse = sse if rank == order < n_rows else sse[:0]
        cutoff = n_rows * 2.0**-52 if rcond is None else rcond
        return coef, sse, np.int32(rank), singular[:n_rows], cutoff
    if not cov:
        return coef
    covariance = _covariance(regression, n_rows - order, x_exponent, scaled=cov != "unscaled")
    return coef, covariance if y_ndim == 2 else covariance[:, :, 0]


def _needs_no_unit(regression: Regression) -> bool:
    """Return whether the highest power of x was of a safe size as it stood."""
    exponent = regression.summary.exponent
    return abs(exponent[regression.summary.n_terms - 1] - exponent[0]) < _SAFE_EXPONENT


def _read(x: Data, y: Data, w: Data, order: int, x_exponent: int) -> tuple[Rows, Schema]:
    try:
        return read(x, y, w, False, _LABELS, powers=(order, x_exponent))
    except ShapeError as error:
        raise TypeError(*error.args) from None  # as in NumPy


def _exponent_of_x(rows: Rows) -> int:
    """Return that of a unit in which its powers are safe. A row of weight 0 has no say."""
    x = rows.parts[0].array[0 : rows.n_rows][rows.weights() != 0]
    return math.frexp(max(-float(x.min(initial=0)), float(x.max(initial=0))))[1] - 1


def _norms(regression: Regression) -> NDArray[np.float64]:
    """Return what NumPy divides each term by: its norm, or 1 if that is 0."""
    norms = np.sqrt(regression.squares(centred=False)[: regression.summary.n_terms])
    return np.where(norms > 0, norms, 1.0)


def _least_norm(regression: Regression) -> tuple[NDArray[np.float64], int]:
    """Return the coefficients that are least once the powers have unit norm, and the rank."""
    n_terms = regression.summary.n_terms
    units = (regression.exponent[:n_terms] - regression.exponent[1]).clip(-_SAFE_EXPONENT)
    params = shortest(regression, n_terms, np.ldexp(_norms(regression), units))
    return params[:, 1:], int(regression.kept.sum())


def _truncated(regression: Regression, rcond: float) -> tuple[NDArray[np.float64], int]:
    """Return the coefficients and the rank when `rcond` cuts some singular values."""
    root, norms = Root.of(regression).normalised()
    scaled, rank = root.truncated(rcond)
    with np.errstate(over="ignore"):
        return np.ldexp(scaled / norms, regression.param_exponent[:, 1:]), rank


def _in_units_of_x(coef: NDArray[np.float64], x_exponent: int) -> NDArray[np.float64]:
    x_units = x_exponent * np.arange(coef.shape[1])
    with np.errstate(all="ignore"):
        converted = np.ldexp(coef, -x_units)
        largest = np.abs(coef).max(axis=1, keepdims=True)
        lost = np.abs(np.ldexp(converted, x_units) - coef) > 1e-12 * largest
    if lost.any():
        raise ValueError(
            "A coefficient is beyond the range of float64 (1e-308 to 1e308). Change the units of "
            "`x`."
        )
    return converted


def _covariance(
    regression: Regression, df: int, x_exponent: int, *, scaled: bool
) -> NDArray[np.float64]:
    """Return the covariance, highest power first, with the targets on the last axis."""
    if scaled and df <= 0:
        raise ValueError(
            'Scaling the covariance needs more points than coefficients. Pass cov="unscaled".'
        )
    n_terms = regression.summary.n_terms
    exponent = regression.param_exponent
    if x_exponent:
        exponent = exponent - x_exponent * np.arange(-1, n_terms - 1)
    if not scaled:
        exponent = exponent[:1] - regression.exponent[n_terms]  # the same for every target
    scale = regression.sse / df if scaled else np.ones(len(exponent))
    return regression.covariance(scale, exponent).T[:0:-1, :0:-1].copy()
