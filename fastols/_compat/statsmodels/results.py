"""What `OLS.fit` and `WLS.fit` return."""

import warnings
from typing import Any, Self

import numpy as np

from ..._engine.memory import Array
from ..._inputs.table import Data, Table, check_indexes, pandas_index
from ..._results.hypothesis import in_order_of, independent_rows, restrictions
from ..._results.one_fit import Fit
from ..._results.report import Report
from ..._results.reported import Reported, kind_of_errors
from ..._results.statistics import limits
from .errors import KEY_OPTIONS, read_options, robust_errors
from .estimates import Estimates, by_row
from .hypotheses import JointTest, Prediction, TTest, wald_with
from .influence import Influence
from .observations import Observations
from .ols_table import describe

_SAVED = ("model", "_fit", "cov_type", "cov_kwds", "use_t", "_params")  # the last may need rows


class RegressionResults(Estimates):
    """A fitted `OLS` or `WLS`, with statsmodels' names. It refers to the model's rows.

    If the model was given pandas objects, values for each column or row carry their labels.
    """

    __module__ = "fastols"

    @classmethod
    def _of(
        cls,
        model: Observations,
        fit: Fit,
        cov_type: str,
        cov_kwds: dict[str, Any],
        use_t: bool | None,
    ) -> Self:
        """Return the results of a classical `fit`, with the errors that are asked for."""
        cov_kwds = dict(cov_kwds)
        use_t = cov_kwds.pop("use_t", use_t)
        kind, options = read_options(cov_type, cov_kwds)
        regression = fit._regression
        robust = robust_errors(model, regression, kind, options)
        results = cls()
        results.model, results._fit = model, Fit(regression, fit._schema, robust=robust)
        results.cov_type, results.cov_kwds = kind, options
        results.use_t = kind == "nonrobust" if use_t is None else bool(use_t)
        return results

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any
    ) -> Self:
        """Return the same fit with another kind of standard errors.

        Parameters
        ----------
        cov_type, use_t, **cov_kwds
            As in `WLS.fit`, but `use_t` is by default that of these results.

        Returns
        -------
        RegressionResults
        """
        use_t = self.use_t if use_t is None else use_t
        return self._of(self.model, self._fit, cov_type, cov_kwds, use_t)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in _SAVED}

    def remove_data(self) -> None:
        """Let go of the model's rows, so that a pickle of these results holds none.

        Coefficients, tests and predictions for new rows still work. Whatever needs the rows, such
        as `resid`, then raises. The model that was fitted is unchanged.
        """
        state = self.__getstate__() | {"_params": self._params, "model": self.model._without_rows()}
        state["cov_kwds"] = {key: v for key, v in self.cov_kwds.items() if key not in KEY_OPTIONS}
        self.__dict__ = state

    @property
    def _results(self) -> Self:
        """These results without pandas' labels, which statsmodels' plots index by position."""
        bare = type(self)()
        model = self.model._altered(_row_labels=None, _labelled=self.model._labelled or self.model)
        vars(bare).update(self.__getstate__(), model=model)
        return bare

    def __getattr__(self, name: str) -> Any:
        if name in ("cov_HC0", "cov_HC1", "cov_HC2", "cov_HC3"):
            return np.asarray(self.get_robustcov_results(name.removeprefix("cov_")).cov_params())
        if name in ("HC0_se", "HC1_se", "HC2_se", "HC3_se"):
            return self.get_robustcov_results(name.removesuffix("_se")).bse
        raise AttributeError(f"fastols' RegressionResults does not support {name!r}.")

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Return the confidence interval of each of `params`.

        Parameters
        ----------
        alpha : float
            Intervals cover ``1 - alpha``.

        Returns
        -------
        ndarray or DataFrame of shape (p, 2)
        """
        return self._by_column(limits(self._params, self._errors, alpha, self._df))

    def cov_params(self, r_matrix: Data = None, column: Data = None) -> Any:
        """Return the covariance of `params`.

        Parameters
        ----------
        r_matrix : array-like of shape (q, p), optional
            Return that of ``r_matrix @ params`` instead.
        column : int or sequence of int, optional
            Return that of these columns alone.

        Returns
        -------
        ndarray, DataFrame or float
        """
        if r_matrix is not None and column is not None:
            raise ValueError("Give `r_matrix` or `column`, but not both.")
        if r_matrix is not None:
            matrix = np.atleast_2d(in_order_of(self.model.exog_names, r_matrix))
            return self._covariance_of(matrix, self._covariance)
        matrix = self._covariance_of(None, self._covariance)
        if column is not None:
            return matrix[np.ix_(column, column)] if np.ndim(column) else matrix[column, column]
        return self._by_column(matrix, square=True)

    def t_test(self, r_matrix: Any, use_t: bool | None = None) -> TTest:
        """Test each restriction alone.

        Parameters
        ----------
        r_matrix : str, array-like of shape (q, p), or a tuple of that and q values
            The restrictions, as for `Fit.wald_test`.
        use_t : bool, optional
            Whether to use Student's t rather than the normal. The default is `use_t`.

        Returns
        -------
        TTest
            With `effect`, `sd`, `tvalue`, `pvalue`, `conf_int`, `summary` and `summary_frame`.
        """
        matrix, values = restrictions(r_matrix, self.model.exog_names)
        effect, sd = matrix @ self._params, np.sqrt(self.cov_params(matrix).diagonal())
        with np.errstate(all="ignore"):
            tvalue = (effect - values) / sd
        shape = (1, 1) if len(sd) == 1 else sd.shape
        distribution = "t" if (self.use_t if use_t is None else use_t) else "norm"
        return TTest(
            effect, sd.reshape(shape), tvalue.reshape(shape), self.df_inference, distribution
        )

    def f_test(self, r_matrix: Any, cov_p: Data = None) -> JointTest:
        """Test restrictions together, by F.

        Parameters
        ----------
        r_matrix
            As in `t_test`.
        cov_p : array-like of shape (p, p), optional
            A covariance of `params` to use in place of these results' own.

        Returns
        -------
        JointTest
            As from `wald_test`.
        """
        return self.wald_test(r_matrix, use_f=True, cov_p=cov_p)

    def wald_test(
        self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True, *, cov_p: Data = None
    ) -> JointTest:
        """Test restrictions together.

        Parameters
        ----------
        r_matrix
            As in `t_test`.
        use_f : bool, optional
            Whether to use F rather than chi-square. The default is `use_t`.
        scalar : bool
            Must be True.
        cov_p
            As in `f_test`.

        Returns
        -------
        JointTest
            With `statistic`, `fvalue`, `pvalue`, `df_num` and `df_denom`.
        """
        if not scalar:
            raise ValueError("scalar=False is not supported. The statistic is always a scalar.")
        matrix, values = restrictions(r_matrix, self.model.exog_names)
        contrasts = self._contrasts(matrix)
        rows = independent_rows(contrasts)
        if len(rows) < len(matrix):
            message = f"Only {len(rows)} of the {len(matrix)} restrictions are independent."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        gaps = (matrix @ self._params - values)[rows]
        for axis in (0, -1):
            cov_p = in_order_of(self.model.exog_names, cov_p, axis)
        if cov_p is None or np.array_equal(cov_p, self.cov_params(), equal_nan=True):
            fvalue, note = self._wald(contrasts[rows], gaps)
        else:
            fvalue, note = wald_with(cov_p, matrix[rows], gaps)
        if note:
            warnings.warn(f"F is NaN, because {note}.", RuntimeWarning, stacklevel=2)
        if self.use_t if use_f is None else use_f:
            return JointTest(fvalue, float(len(rows)), self.df_inference, "F")
        return JointTest(fvalue, float(len(rows)), float(len(rows)), "chi2")

    def compare_f_test(self, restricted: Any) -> tuple[float, float, float]:
        """Test a nested fit against this one, by F.

        Parameters
        ----------
        restricted : RegressionResults
            A fit of the same rows on fewer terms. Both need classical errors.

        Returns
        -------
        fvalue, pvalue, df : float
        """
        if {self.cov_type, restricted.cov_type} != {"nonrobust"}:
            raise ValueError("Comparing sums of squares needs classical errors. Use `f_test`.")
        if restricted.nobs != self.nobs:
            raise ValueError(
                f"The fits have {self.nobs:,.0f} and {restricted.nobs:,.0f} rows, but must have "
                "the same ones. Leave out of both any row that either lacks."
            )
        df = restricted.df_resid - self.df_resid
        test = JointTest((restricted.ssr - self.ssr) / df / self.mse_resid, df, self.df_resid, "F")
        return test.fvalue, test.pvalue, df

    def compare_lr_test(self, restricted: Any) -> tuple[float, float, float]:
        """Test a nested fit against this one, by the ratio of their likelihoods.

        Parameters
        ----------
        restricted : RegressionResults
            As in `compare_f_test`.

        Returns
        -------
        statistic, pvalue, df : float
        """
        df = self.compare_f_test(restricted)[2]
        test = JointTest(2 * (self.llf - restricted.llf) / df, df, df, "chi2")
        return test.statistic, test.pvalue, df

    def predict(self, exog: Data = None, transform: bool = True) -> Any:
        """Return the predicted mean of each row.

        Parameters
        ----------
        exog : array-like or frame, optional
            The default is the model's own rows.
        transform : bool
            For a formula, whether `exog` holds the data's columns rather than the terms.

        Returns
        -------
        ndarray or Series of shape (m,)
        """
        if exog is None:
            return np.array(self.fittedvalues)
        predictions = self._fit.predict(self._new_rows(exog, transform))
        labels = self._labels_of(exog, len(predictions))
        if labels is None and transform and self.model._design:
            labels = range(len(predictions))
        return by_row(predictions, labels)

    def get_prediction(
        self,
        exog: Data = None,
        transform: bool = True,
        weights: Data = None,
        row_labels: Any = None,
    ) -> Prediction:
        """Return predictions with their errors and intervals.

        Parameters
        ----------
        exog, transform
            As in `predict`.
        weights : array-like of shape (m,), optional
            Those rows' own weights, which narrow the intervals of new observations.
        row_labels : sequence, optional
            The index of `summary_frame`.

        Returns
        -------
        Prediction
            With `predicted_mean`, `se_mean`, `se_obs`, `conf_int` and `summary_frame`.
        """
        if exog is None:
            rows, labels = self.model._X, self.model._row_labels
            weights = self.model.weights if weights is None else weights
        else:
            rows = self._new_rows(exog, transform)
            labels = self._labels_of(exog, rows.shape[0])
        index = labels if exog is None else pandas_index(exog)
        check_indexes({"exog": index, "weights": pandas_index(weights)})
        with np.errstate(divide="ignore"):
            noise = self.scale / np.asarray(1.0 if weights is None else weights)
        errors = self._fit._mean_errors(rows, self._covariance)
        labels = labels if row_labels is None else row_labels
        return Prediction(self._fit.predict(rows), errors, noise, self._df, labels)

    def get_influence(self) -> Influence:
        """Return how much each row sways the fit.

        Returns
        -------
        Influence
            With the measures of statsmodels' `OLSInfluence`, in closed form.
        """
        return Influence(self._results)

    def outlier_test(self, *arguments: Any, **options: Any) -> Any:
        """Test each row's studentised residual, allowing for their number. This needs statsmodels.

        Parameters
        ----------
        *arguments, **options
            `method`, `alpha`, `labels`, `order` and `cutoff`, as in statsmodels.

        Returns
        -------
        ndarray or DataFrame of shape (n, 3)
        """
        from statsmodels.stats.outliers_influence import outlier_test

        return outlier_test(self, *arguments, **options)

    def to_list(self) -> list[Reported]:
        """Return these results as a column of a table, for `compare` and maketables' `ETable`.

        Returns
        -------
        list
        """
        model, kind = self.model, kind_of_errors(self.cov_type, self._fit.lags)
        terms = model.exog_names, self._params, self._errors
        return [Reported(self, 0, model.endog_names, *terms, self._df, kind)]

    @property
    def n_clusters(self) -> tuple[int, ...]:
        return self._fit.n_clusters

    def summary(
        self,
        yname: str | None = None,
        xname: Any = None,
        title: str | None = None,
        alpha: float = 0.05,
        slim: bool = False,
    ) -> Report:
        """Return the regression table.

        Parameters
        ----------
        yname, title : str, optional
        xname : sequence of str, optional
            These replace the names of the target, the table and the terms.
        alpha : float
            Intervals cover ``1 - alpha``.
        slim : bool
            Whether to leave out the diagnostics of the residuals.

        Returns
        -------
        Report
            A string, which a notebook shows as HTML.
        """
        distribution = "t" if self.use_t else "norm"
        terms = TTest(self._params, self._errors, self._tvalues, self.df_inference, distribution)
        grid = terms.grid(self.model.exog_names if xname is None else xname, alpha)
        return describe(self, grid, yname or self.model.endog_names, title, slim)

    def _new_rows(self, exog: Data, transform: bool) -> Array | Table:
        is_plain = type(exog) is np.ndarray and exog.shape[1:] == (self.model._n_cols,)
        if is_plain and self.model._design is None and self._projector is None:
            return exog
        table = self.model._new_rows(exog, transform)
        return table if self._projector is None else table.matrix() @ self._projector

    @staticmethod
    def _labels_of(exog: Data, n_rows: int) -> Any:
        index = pandas_index(exog)
        if index is None or len(index) == n_rows:
            return index
        return [exog.name]  # one row as a series
