"""scikit-learn's `LinearRegression` and `Ridge`, with `partial_fit`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import linear_model

from ..._engine.penalties.estimate import Goal
from ..._inputs.amounts import check_amount, check_flag
from .estimator import LinearModel
from .learned import TOLERANCE, Learned

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


class LinearRegression(LinearModel, linear_model.LinearRegression):
    """Ordinary least squares, in place of ``sklearn.linear_model.LinearRegression``.

    Where columns depend on each other, the coefficients are those of least Euclidean norm. X may
    be sparse.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    copy_X : bool, default=True
        Has no effect, since X is neither copied nor changed.
    tol : float, optional
        Ignore singular values below this share of the largest. By default a column is dependent
        only if rounding hides what it adds. For a sparse X that is too wide for a Gram matrix,
        this is the iterative solver's tolerance, by default 1e-10.
    n_jobs : int, optional
        Has no effect. See `fastols.set_num_threads`.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of X, after centring if there is an intercept. A positive or iterative fit has
        neither this nor `singular_`.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of that X, which are computed on first use.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names that are all strings.

    Examples
    --------
    >>> model = LinearRegression().fit([[1, 0], [2, 1], [3, 0], [4, 2]], [3, 8, 7, 15])
    >>> model.predict([[5, 1]])
    array([14.])
    """

    __module__ = "fastols"
    _FITTED = ("coef_", "intercept_", "rank_")
    _FLAT_TARGETS = ((),)

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @property
    def singular_(self) -> NDArray[np.floating[Any]]:
        learned = self.__dict__.get("_learned")
        values = learned.singular_values() if learned and hasattr(self, "rank_") else None
        if not learned or values is None:
            raise AttributeError("singular_")
        return values.astype(learned.dtype)

    def _goal(self) -> Goal:
        cutoff = None if self.tol is None else check_amount("tol", self.tol)
        intercept = check_flag("fit_intercept", self.fit_intercept)
        return Goal(intercept, (0.0,), check_flag("positive", self.positive), cutoff)

    def _step_limits(self) -> tuple[float, int | None]:
        return self.tol or TOLERANCE, None

    def _present(self, learned: Learned) -> dict[str, Any]:
        fitted = super()._present(learned)
        if (rank := learned.solved().rank) is not None:
            fitted["rank_"] = rank
        return fitted


class Ridge(LinearModel, linear_model.Ridge):
    """Least squares with a penalty, in place of ``sklearn.linear_model.Ridge``.

    It minimises the weighted SSE plus `alpha` times the sum of the squared coefficients. The
    intercept is not penalised. X may be sparse.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The penalty, which may differ between targets.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    copy_X : bool, default=True
        Has no effect, since X is neither copied nor changed.
    max_iter : int, optional
        The most steps for a sparse X that is too wide for a Gram matrix.
    tol : float, optional
        The tolerance for such an X, by default 1e-10. Every other fit is solved directly.
    solver : str, default="auto"
        Any of scikit-learn's names. They all aim at one solution, and all give it here.
    positive : bool, default=False
        Whether to keep every coefficient at zero or above.
    random_state : optional
        Has no effect, since nothing is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : int
        The steps of the iterative solver, or 1 for a direct solve.
    solver_ : {"cholesky", "sparse_cg"}
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names that are all strings.

    Examples
    --------
    >>> Ridge(alpha=5.0).fit([[1], [2], [3], [4]], [2, 4, 6, 8]).coef_
    array([1.])
    """

    __module__ = "fastols"
    _FITTED = ("coef_", "intercept_", "n_iter_", "solver_")

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def _goal(self) -> Goal:
        if self.solver not in _SOLVERS:
            raise ValueError(f"`solver` must be one of {', '.join(_SOLVERS)}; got {self.solver!r}.")
        penalties = tuple(check_amount("alpha", alpha) for alpha in np.ravel(self.alpha).tolist())
        intercept = check_flag("fit_intercept", self.fit_intercept)
        return Goal(intercept, penalties, check_flag("positive", self.positive))

    def _step_limits(self) -> tuple[float, int | None]:
        steps = self.max_iter
        if steps is not None and not (isinstance(steps, int | np.integer) and steps > 0):
            raise ValueError(f"`max_iter` must be None or at least 1; got {steps!r}.")
        return check_amount("tol", self.tol or TOLERANCE), steps

    def _present(self, learned: Learned) -> dict[str, Any]:
        return super()._present(learned) | {
            "n_iter_": learned.n_steps or 1,
            "solver_": "sparse_cg" if learned.n_steps else "cholesky",
        }
