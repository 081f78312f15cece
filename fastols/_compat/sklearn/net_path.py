"""The alphas of a lasso or an elastic net, and its coefficients along them."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.utils import check_scalar

from ..._engine.memory import Array
from ..._engine.penalties.elastic_net import Net, SummarySolver, alpha_grid, covariances
from ..._engine.penalties.working_set import ByColumns, WorkingSet, prefers_columns
from ..._inputs.amounts import check_amount
from ..._inputs.arrays import is_sparse
from ..._inputs.table import Data
from .net_learned import counted_rounds, read_net
from .splits import Sample

# A path reads columns unless X stores so many values for each cell of its Gram matrix.
TALL_FOR_PATHS = 1

_WITHOUT_EFFECT = {"precompute", "Xy", "copy_X", "verbose", "check_input", "random_state"}


def read_alphas(alphas: Any, eps: Any, net: Net) -> Callable[[Array], Array]:
    """Check the options. Return what gives the alphas, from the features' covariances with y."""
    if not (isinstance(eps, numbers.Real) and 0 < float(eps) < math.inf):
        raise ValueError(f"`eps` must be a finite number above 0; got {eps!r}.")
    if isinstance(alphas, numbers.Integral) and int(alphas) > 0:
        if not net.l1_ratio:
            raise ValueError(
                "Automatic alpha grid generation is not supported for l1_ratio=0. Please supply a "
                "grid by providing your estimator with the appropriate `alphas=` argument."
            )
        return lambda pulls: alpha_grid(pulls, net, float(eps), int(alphas))
    if np.ndim(alphas) != 1 or not len(alphas):
        raise ValueError(
            f"`alphas` must be a count of 1 or more, or a list of penalties; got {alphas!r}."
        )
    for place, alpha in enumerate(alphas):
        check_scalar(alpha, f"alphas[{place}]", numbers.Real, min_val=0.0)
        check_amount(f"alphas[{place}]", alpha)
    return lambda _: -np.sort(-np.array(alphas, float))


def enet_path(
    X: Data,
    y: Data,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = 100,
    coef_init: Any = None,
    return_n_iter: bool = False,
    positive: bool = False,
    max_iter: int = 1000,
    tol: float | None = None,
    selection: str = "cyclic",
    **params: Any,
) -> tuple[Any, ...]:
    """Return the coefficients for each alpha, as ``sklearn.linear_model.enet_path`` does.

    There is no intercept, so centre X and y first. A 2-D `y` asks for the multi-task lasso, which
    is another model. That goes to scikit-learn, as does any option that is not named here.

    Parameters
    ----------
    X : array-like, frame or sparse matrix of shape (n, p)
    y : array-like of shape (n,)
    l1_ratio, eps, alphas, positive, max_iter, tol, selection
        As in `ElasticNetCV`, with one `l1_ratio`.
    coef_init : array-like of shape (p,), optional
        Where the solver starts.
    return_n_iter : bool, default=False
        Whether to return the rounds of descent too.
    **params
        `precompute`, `Xy`, `copy_X`, `verbose`, `check_input` and `random_state` have no effect.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        From the largest down.
    coefs : ndarray of shape (p, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int
        Only if `return_n_iter`.

    Examples
    --------
    >>> import fastols
    >>> fastols.ElasticNet.path([[-1], [0], [1]], [-3, 0, 3], l1_ratio=1, alphas=[1, 2])[1]
    array([[0. , 1.5]])
    """
    if is_sparse(y) or np.ndim(y) != 1 or params.keys() - _WITHOUT_EFFECT or alphas is None:
        params |= {"l1_ratio": l1_ratio, "eps": eps, "coef_init": coef_init, "positive": positive}
        params |= {"max_iter": max_iter, "selection": selection, "return_n_iter": return_n_iter}
        params |= {} if tol is None else {"tol": tol}
        params |= {} if "n_alphas" in params else {"alphas": alphas}
        return linear_model.enet_path(X, y, **params)
    net, sample = read_net(False, l1_ratio, positive, max_iter, tol, selection), Sample(X, y, None)
    grid = read_alphas(alphas, eps, net)
    start = None if coef_init is None else np.asarray(coef_init, float)
    if start is not None and start.shape != sample.shape[1:]:
        raise ValueError(f"`coef_init` must have shape {sample.shape[1:]}; got {start.shape}.")
    solver: WorkingSet | SummarySolver
    if sample.rows and prefers_columns(sample.rows, TALL_FOR_PATHS):
        data = ByColumns(sample.rows, False)
        alphas, solver = grid(WorkingSet(data, net).slope), WorkingSet(data, net, 0, start)
    else:
        summary = sample.summary()
        alphas, solver = grid(covariances(summary, False)), SummarySolver(summary, net, 0, start)
    path = solver.path(alphas)
    coefs = path.params[:, 1:].T.astype(np.float32 if sample.schema.is_single else float)
    n_rounds = counted_rounds(path.n_rounds, net).tolist()
    return (alphas, coefs, path.gaps, n_rounds)[: 4 if return_n_iter else 3]


def lasso_path(X: Data, y: Data, **params: Any) -> tuple[Any, ...]:
    """Do as `ElasticNet.path` does, with an `l1_ratio` of 1.

    Parameters
    ----------
    X, y, **params
        As in `ElasticNet.path`.

    Returns
    -------
    alphas, coefs, dual_gaps
        As in `ElasticNet.path`.
    """
    return enet_path(X, y, l1_ratio=1.0, **params)
