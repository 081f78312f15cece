"""scikit-learn's `ElasticNet` and `Lasso`, with `partial_fit`."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from ..._inputs.amounts import check_amount
from ..._inputs.table import Data
from .estimator import LinearModel
from .net_learned import NetGoal, NetLearned, read_net
from .net_path import enet_path
from .splits import Sample


class ElasticNet(LinearModel, linear_model.ElasticNet):
    """Least squares with L1 and L2 penalties, in place of ``sklearn.linear_model.ElasticNet``.

    It minimises half the weighted mean squared error, plus ``alpha * l1_ratio * sum(abs(coef))``,
    plus ``alpha * (1 - l1_ratio) * sum(coef**2) / 2``. The intercept is not penalised. The
    solution meets its optimality conditions to ten digits, or there is a ``ConvergenceWarning``.
    X may be sparse.

    Parameters
    ----------
    alpha : float, default=1.0
        The size of the penalty. At 0 the fit is that of `LinearRegression`.
    l1_ratio : float, default=0.5
        The share of the penalty that is L1, from 0 to 1.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    precompute : bool or array-like, default=False
        Has no effect. The shape of X decides whether its Gram matrix is formed.
    max_iter : int, default=1000
        The most rounds of descent.
    copy_X : bool, default=True
        Has no effect, since X is never changed.
    tol : float, optional
        Lets the fit of a wide or sparse X stop once its optimality conditions hold within this
        share of the L1 penalty. By default, and for any other X, it goes on to the exact solution.
    warm_start : bool, default=False
        Whether `fit` starts from `coef_`. That changes only the time that it takes.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    random_state : optional
        Has no effect, since nothing is random.
    selection : {"cyclic", "random"}, default="cyclic"
        Both aim at one solution, and both give it here.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : int or list of int
        The rounds of descent, for each target.
    dual_gap_ : float or ndarray of shape (n_targets,)
        How far the objective may be above its minimum.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names that are all strings.

    Examples
    --------
    >>> ElasticNet(alpha=0.5).fit([[1, 0], [2, 1], [3, 1], [4, 0]], [2, 4, 6, 8]).coef_
    array([1.5, 0. ])
    """

    __module__ = "fastols"
    _FITTED = ("coef_", "intercept_", "n_iter_", "dual_gap_")
    _LEARNED = NetLearned

    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float | None = None,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Fit the model, forgetting any earlier rows.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n, p)
        y : array-like of shape (n,) or (n, k)
            Each target is fitted alone.
        sample_weight : array-like of shape (n,) or a scalar, optional
            Each row's weight in the mean squared error.
        check_input : bool, default=True
            Has no effect, since the checks cost nothing.

        Returns
        -------
        self
        """
        goal, start = self._goal(), getattr(self, "coef_", None) if self.warm_start else None
        start = None if start is None else np.array(start, float, ndmin=2)
        return self._adopt(NetLearned.of(Sample(X, y, sample_weight), goal, start), X)

    def _goal(self) -> Any:
        options = self.l1_ratio, self.positive, self.max_iter, self.tol, self.selection
        return NetGoal(check_amount("alpha", self.alpha), read_net(self.fit_intercept, *options))

    def _present(self, learned: Any) -> dict[str, Any]:
        return super()._present(learned) | learned.attributes()


class Lasso(ElasticNet, linear_model.Lasso):
    """Least squares with an L1 penalty, in place of ``sklearn.linear_model.Lasso``.

    It minimises half the weighted mean squared error plus ``alpha * sum(abs(coef))``. Where
    dependent columns make several solutions equally good, it gives the one that leans most on the
    earlier columns: of two copies, the first takes the whole coefficient.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty. At 0 the fit is that of `LinearRegression`.
    fit_intercept, precompute, copy_X, max_iter, tol, warm_start, positive, random_state, selection
        As in `ElasticNet`.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, n_iter_, dual_gap_, n_features_in_, feature_names_in_
        As in `ElasticNet`.

    Examples
    --------
    >>> Lasso(alpha=0.5).fit([[1, 0], [2, 1], [3, 1], [4, 0]], [2, 4, 6, 8]).coef_
    array([1.6, 0. ])
    """

    __module__ = "fastols"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float | None = None,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )
