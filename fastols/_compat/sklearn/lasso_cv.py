"""scikit-learn's `ElasticNetCV` and `LassoCV`."""

import dataclasses
import functools
import itertools
import operator
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import DataConversionWarning

from ..._engine.memory import Array
from ..._engine.penalties.elastic_net import Net, SummarySolver, covariances
from ..._engine.penalties.estimate import from_summary
from ..._engine.penalties.folds import Fold, weightless
from ..._engine.penalties.residuals import centred_on, residuals_on
from ..._engine.penalties.working_set import ByColumns, WorkingSet, prefers_columns
from ..._inputs.table import Data
from .estimator import BaseModel
from .net_learned import NetGoal, NetLearned, counted_rounds, in_parallel, read_net
from .net_path import TALL_FOR_PATHS, enet_path, lasso_path, read_alphas
from .splits import Folds, Sample, routed

_Task = tuple[Fold, tuple[Net, Array]]


class _NetCV(BaseModel):
    """The search that both estimators make."""

    _FITTED = ("coef_", "intercept_", "n_iter_", "dual_gap_")
    _LEARNED = NetLearned

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty with the least cross-validated error, and fit all the rows with it.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, p)
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,) or a scalar, optional
            Each row's weight, in the fits and in the test errors.
        **params
            `groups` for the splitter or, with metadata routing, whatever that asks for.

        Returns
        -------
        self
        """
        ratios = np.ravel(getattr(self, "l1_ratio", 1.0)).tolist() or [[]]
        options = self.positive, self.max_iter, self.tol, self.selection
        nets = [read_net(self.fit_intercept, ratio, *options) for ratio in ratios]
        grids = [read_alphas(self.alphas, self.eps, net) for net in nets]
        intercept, routing = nets[0].intercept, routed(self, sample_weight, params)
        sample = Sample(X, y, sample_weight)
        self._check_target(y)
        folds = Folds(sample, self.cv, routing.splitter.split if routing else params, intercept)

        data = None
        if sample.rows and prefers_columns(sample.rows, TALL_FOR_PATHS):
            data = ByColumns(sample.rows, intercept)
            pulls = WorkingSet(data, nets[0]).slope
        else:
            pulls = covariances(folds.whole, intercept)
        alphas = np.array([grid(pulls) for grid in grids])
        errors = _test_errors(folds, data, nets, alphas)
        best, place = np.unravel_index(errors.mean(axis=2).argmin(), alphas.shape)

        goal = NetGoal(float(alphas[best, place]), nets[best])
        schema = sample.schema._replace(target_shape=())
        if not data:
            learned = NetLearned(folds.whole, schema, goal)
        elif goal.alpha:
            learned = NetLearned.of_columns(data, schema, goal)
        else:
            learned = dataclasses.replace(NetLearned.of(sample, goal), schema=schema)
        self._adopt(learned, X)
        self.alpha_, self.mse_path_ = alphas[best, place], np.squeeze(errors)
        self.alphas_ = alphas if len(nets) > 1 and not np.ndim(self.alphas) else alphas[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = np.float64(ratios[best])
        return self

    def _check_target(self, y: Any) -> None:
        shape = np.shape(y) if hasattr(y, "shape") else np.asarray(y).shape
        if shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Use `y.ravel()`."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        elif shape[1:]:
            raise ValueError(
                f"`y` has {shape[1]} targets. For multi-task outputs, use MultiTask"
                f"{type(self).__name__} from scikit-learn, or fit each target alone."
            )

    def _present(self, learned: Any) -> dict[str, Any]:
        return super()._present(learned) | learned.attributes()


def _test_errors(folds: Folds, data: ByColumns | None, nets: Sequence[Net], alphas: Array) -> Array:
    """Return the mean squared error for each net, alpha and fold."""
    work = functools.partial(_on_columns, data) if data else _on_summaries
    results = []
    for layer, some in itertools.groupby(folds, operator.attrgetter("layer")):
        if not data:
            _ = layer.unions  # which all threads sum together
        results += in_parallel(work, list(itertools.product(some, zip(nets, alphas, strict=True))))
    errors, n_rounds = map(np.array, zip(*results, strict=True))
    counted_rounds(n_rounds, nets[0])
    if not np.isfinite(errors).all():
        raise ValueError("The squared errors are beyond the range of float64. Rescale `y`.")
    return errors.reshape(-1, *alphas.shape).transpose(1, 2, 0)


def _on_summaries(task: _Task) -> tuple[Array, Any]:
    fold, (net, alphas) = task
    train, test = fold.train, fold.test
    path = SummarySolver(train, net).path(alphas)
    if not alphas[-1]:  # where least norm must decide among the solutions, as in the final fit
        path.params[alphas == 0] = from_summary(train, NetGoal(0.0, net).plain).params
    left = residuals_on(test, centred_on(train, path.params[:, None], net.intercept))
    power = 2 * (left.exponent - int(test.exponent[0]))
    with np.errstate(over="ignore"):
        return np.ldexp(left.sse / test.squares.hi[0], power)[:, 0], path.n_rounds


def _on_columns(data: ByColumns, task: _Task) -> tuple[Array, Any]:
    fold, (net, alphas) = task

    def weights(index: Any, side: str) -> Array:
        if not (some := data.weights * np.bincount(index, minlength=len(data.weights))).any():
            raise weightless(fold.number, side)
        return some

    train, test = weights(fold.train_index, "training"), weights(fold.test_index, "test")
    errors, n_rounds = WorkingSet(data, net, weights=train).test_errors(alphas, test)
    if not alphas[-1]:
        params = NetLearned.of(Sample(data.X, data.y, train), NetGoal(0.0, net)).solved().params[0]
        left = data.y[:, 0] - data.X @ params[1:] - params[0]
        errors[alphas == 0] = np.average(left * left, weights=test)
    return errors, n_rounds


class ElasticNetCV(_NetCV, linear_model.ElasticNetCV):
    """`ElasticNet` with a cross-validated penalty, in place of scikit-learn's ``ElasticNetCV``.

    A tall X is read once, into a summary for each fold. X may be sparse.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
        The shares of the penalty that are L1, each from 0 to 1.
    eps : float, default=1e-3
        The smallest alpha over the largest, if `alphas` is a count.
    alphas : int or array-like, default=100
        The penalties to try, or how many. The largest is then the least that leaves no coefficient.
    cv : int, splitter or iterable of (train, test), optional
        By default, five consecutive folds.
    fit_intercept, precompute, max_iter, tol, copy_X, positive, random_state, selection
        As in `ElasticNet`.
    verbose : bool or int, default=0
        Has no effect.
    n_jobs : int, optional
        Has no effect. Folds share the threads of `fastols.set_num_threads`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        Those with the least mean error over the folds. Of equal ones, the first `l1_ratio` and the
        largest alpha.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds)
        The test errors, without any axis of length 1.
    coef_, intercept_, n_iter_, dual_gap_, n_features_in_, feature_names_in_
        Those of `ElasticNet` on all the rows.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [2, 4, 6, 8, 10, 12]
    >>> model = ElasticNetCV(l1_ratio=[0.5, 1], alphas=[0.1, 1], cv=3).fit(X, y)
    >>> print(model.l1_ratio_, model.alpha_)
    1.0 0.1
    """

    __module__ = "fastols"

    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float | None = None,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection


class LassoCV(_NetCV, linear_model.LassoCV):
    """`Lasso` with a cross-validated penalty, in place of ``sklearn.linear_model.LassoCV``.

    A tall X is read once, into a summary for each fold. X may be sparse.

    Parameters
    ----------
    eps, alphas, fit_intercept, precompute, max_iter, tol, copy_X, cv, verbose, n_jobs
        As in `ElasticNetCV`.
    positive, random_state, selection
        As in `ElasticNet`.

    Attributes
    ----------
    alpha_ : float
        The one with the least mean error over the folds. Of equal ones, the largest.
    alphas_ : ndarray of shape (n_alphas,)
    mse_path_ : ndarray of shape (n_alphas, n_folds)
    coef_, intercept_, n_iter_, dual_gap_, n_features_in_, feature_names_in_
        Those of `Lasso` on all the rows.

    Examples
    --------
    >>> X, y = [[1, 0], [2, 1], [3, 1], [4, 0], [5, 1], [6, 0]], [2, 4, 6, 8, 10, 12]
    >>> LassoCV(cv=3).fit(X, y).coef_.round(2)
    array([2., 0.])
    """

    __module__ = "fastols"

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float | None = None,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
