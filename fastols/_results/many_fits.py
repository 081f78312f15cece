"""`Fits`: the coefficients and statistics of many regressions, a row for each."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._engine.many.outcomes import Options
from .._engine.many.predictions import predict
from .._engine.memory import Array
from .._inputs.arrays import is_dask
from .._inputs.problem import read
from .._inputs.table import Data, Table, check_indexes
from .frame import build_frame
from .hypothesis import combinations, with_ones_unused
from .layouts import Grid, Layout, is_stacked, layout_from_state, refuse, rows_last
from .many_estimates import ManyEstimates
from .state import State, migrated, read_schema, to_state
from .t_tests import TTest

_SUFFIXES = {"params": "", "bse": "_se", "tvalues": "_t", "pvalues": "_p"}


class Fits(ManyEstimates):
    """Many fitted linear models. It is immutable and picklable, and it holds no rows.

    It has the names of `Fit`, with a leading axis that has an entry for each fit. If
    `fit_groups` or `fit_rolling` had k targets, the next axis has one for each of those. Its
    errors are the classical ones.

    Examples
    --------
    >>> import fastols
    >>> lines = fastols.fit_groups([1, 2, 3, 1, 2, 5], [2, 4, 6, 9, 8, 1], list("aaabbc"))
    >>> lines.keys, lines.status
    (array(['a', 'b', 'c'], dtype=object), array(['ok', 'ok', 'too few rows'], dtype=object))
    >>> lines.params
    array([[ 0.,  2.],
           [10., -1.],
           [nan, nan]])
    """

    __module__ = "fastols"

    def __getstate__(self) -> State:
        saved = {"options": self._options._asdict(), "layout": self._layout.to_state()}
        return to_state(None, self._schema, table=self._table, **saved)

    def __setstate__(self, state: State) -> None:
        state = dict(migrated(state))
        layout = layout_from_state(state["layout"])
        Fits.__init__(self, state["table"], Options(**state["options"]), read_schema(state), layout)

    def __len__(self) -> int:
        return self._cells.shape[-1] if self._layout.columns is None else len(self._layout.columns)

    def __repr__(self) -> str:
        return f"<{len(self):,} fits on {self._schema.n_cols} feature(s)>"

    @property
    def keys(self) -> Any:
        """What each fit is for: a group's key, or a row's or a series' label or number.

        With several columns of keys, it is a record array.
        """
        columns = self._layout.index(len(self))
        if len(columns) == 1:
            return next(iter(columns.values()))
        arrays = {name: np.asarray(keys) for name, keys in columns.items()}
        return np.rec.fromarrays(arrays.values(), [(name, a.dtype) for name, a in arrays.items()])

    def predict(self, X: Data, groups: Data = None, *, lag: int = 0) -> Array:
        """Return the prediction for each row from its own fit, or NaN if it has none.

        Parameters
        ----------
        X : array-like or frame
            After `fit_groups` and `fit_rolling`, a row for each that was fitted, unless `groups`
            is given. After `fit_batch`, either shape (m, n, p), which gives (m, n), or rows for
            every fit to predict, which gives (n, m). With `axis`, the result is shaped as `y` was.
            The fits of a formula take a frame, in which those `by` columns find their keys.
        groups : array-like, optional
            After `fit_groups`, the keys of new rows.
        lag : int
            After `fit_rolling`, use the fit from so many rows earlier in the same group or, with
            `times`, so many distinct times earlier. With 1, no row has a part in its prediction.
            After a `step` it counts fits, from the first that ends with the row or later.

        Returns
        -------
        ndarray of shape (n,), or (n, k) for several targets
        """
        return self._evaluate(X, ..., groups, lag)

    def residuals(self, X: Data, y: Data = None, groups: Data = None, *, lag: int = 0) -> Array:
        """Return `y` less the predictions for `X`, unweighted, or NaN for a row that has none.

        Parameters
        ----------
        X, groups, lag
            As for `predict`.
        y : array-like or frame
            Shaped as the predictions are. The fits of a formula find it in `X`.

        Returns
        -------
        ndarray
            Shaped as the predictions are.

        Examples
        --------
        >>> import fastols
        >>> x, y = [0, 1, 2, 0, 1], [0, 3, 0, 5, 6]
        >>> fastols.fit_groups(x, y, list("aaabb")).residuals(x, y)
        array([-1.,  2., -1.,  0.,  0.])
        """
        return self._evaluate(X, X if y is None and self._schema.design else y, groups, lag)

    def t_test(self, hypothesis: Any) -> TTest:
        """Test linear combinations of `params`, each alone, in every fit.

        Parameters
        ----------
        hypothesis : str, list of str, array-like or tuple
            As for `Fit.t_test`, such as ``"a = 1"`` or ``"a = b"``. One with several params needs
            `full_cov=True` after `fit_batch`, and after `fit_rolling` without a `step`.

        Returns
        -------
        TTest
            With the leading axes of `params`. It is NaN where it involves a dropped feature.

        Examples
        --------
        >>> import fastols
        >>> x, y = [1, 2, 3, 4] * 2, [3, 5, 8, 9, 1, 2, 2, 4]
        >>> fastols.fit_groups({"x": x}, y, list("aaaabbbb")).t_test("x = 2").pvalue.round(3)
        array([0.742, 0.053])
        """
        if self.ridge:
            raise ValueError("Fits with `ridge` have no standard errors, and so no tests.")
        tested = combinations(hypothesis, self.names)
        contrasts = tested.matrix if self.has_intercept else with_ones_unused(tested.matrix)
        with np.errstate(all="ignore"):
            estimate = np.einsum("...j,cj->...c", self._coefficients, contrasts)
            errors = np.stack([self._errors(contrast) for contrast in contrasts], axis=-1)
        is_void = self.dropped @ (contrasts[:, 1:] != 0).T
        estimate[is_void] = errors[is_void] = np.nan
        return TTest._of(tested, estimate, errors, self.df_inference, self._index())

    def to_frame(
        self,
        statistics: Sequence[str] = ("params", "bse", "rsquared", "nobs", "status"),
        *,
        backend: str = "pandas",
    ) -> Any:
        """Return a frame with a row for each fit, or for each fit and target.

        Parameters
        ----------
        statistics : sequence of str
            Names of attributes. "params", "bse", "tvalues" and "pvalues" give a column for each
            term, named for it with no suffix, "_se", "_t" and "_p".
        backend : {"pandas", "polars", "pyarrow"}
            pandas has `keys` as its index, and the others as their first columns.

        Returns
        -------
        DataFrame or Table
        """
        columns: list[tuple[str, Any]] = []
        for name in [statistics] if isinstance(statistics, str) else statistics:
            values: Any = getattr(self, name, None)
            if name in _SUFFIXES:
                by_term = np.reshape(values, (-1, len(self.names))).T
                titles = [term + _SUFFIXES[name] for term in self.names]
                columns += zip(titles, by_term, strict=True)
            elif np.shape(values) == self.nobs.shape:
                columns.append((name, np.ravel(values)))
            else:
                raise ValueError(
                    f"`statistics` takes {', '.join(_SUFFIXES)}, and attributes with one value "
                    f"for each fit; got {name!r}."
                )
        return build_frame(self._index(), columns, backend)

    def _index(self) -> dict[str, Any]:
        """Return columns of keys, with an entry for each fit and target."""
        index = self._layout.index(len(self))
        if self._cells.ndim == 3:
            targets = np.array(self.target_names, object)
            index = {name: np.asarray(keys).repeat(len(targets)) for name, keys in index.items()}
            index["target"] = np.tile(targets, len(self))
        return index

    def _evaluate(self, X: Data, y: Data, groups: Data, lag: int) -> Array:
        """Return the predictions or, unless `y` is ``...``, the residuals."""
        if is_dask(X, y):
            raise TypeError(
                "Many fits predict rows in memory. Call `.compute()` on Dask input, or map "
                "`predict` over its partitions."
            )
        if type(self._layout) in (Layout, Grid):
            refuse(groups is not None, "groups", "fit_groups")
            refuse(lag != 0, "lag", "fit_rolling")
            return self._over_stack(X, y) if is_stacked(X) else self._over_series(X, y)
        rows = read(X, y, model=self._schema)[0]
        if groups is None and (by := getattr(self._layout, "by", ())):
            from .._inputs.batches import as_batch, is_frame

            if not is_frame(X):
                raise TypeError(f"`X` is no frame with the columns {list(by)}, so pass `groups`.")
            column = as_batch(X).column
            groups = {name: column(name).to_native() for name in by}
        fits = self._layout.fits_of(rows, groups, lag)
        *target_shape, n_fits = self._cells.shape[1:]
        results = self._options.results(self._cells)
        values = predict(results, rows, fits, math.prod(target_shape), n_fits)
        return values.reshape(rows.n_rows, *target_shape)

    def _over_stack(self, X: Data, y: Data) -> Array:
        shape, axis = self._layout.grid(len(self), True)
        X = rows_last(X, "X", shape, axis, None, 1)
        n_rows = X.shape[-2]
        y = y if y is ... else rows_last(y, "y", shape, axis, n_rows).reshape(-1)
        rows = read(X.reshape(-1, X.shape[-1]), y, model=self._schema)[0]
        fits = np.arange(len(self)).repeat(n_rows)
        values = predict(self._options.results(self._cells), rows, fits, 1, 1)
        return np.moveaxis(values.reshape(*shape, n_rows), -1, axis)

    def _over_series(self, X: Data, y: Data) -> Array:
        (shape, axis), observed = self._layout.grid(len(self)), None
        rows = read(X, model=self._schema)[0]
        if hasattr(y, "columns") or isinstance(y, dict):
            names = self._layout.labels.get("series")
            table = Table(y, "y", 1, None if names is None else tuple(map(str, names)))
            check_indexes({"X": rows.index, "y": table.index})
            y = table.matrix()
        if y is not ...:
            y = np.moveaxis(rows_last(y, "y", shape, axis, rows.n_rows), -1, 0)
            observed = np.ma.filled(y.astype(float, order="C"), np.nan).reshape(-1, len(self))
        fits = np.zeros(rows.n_rows, np.int64)
        values = predict(self._options.results(self._cells), rows, fits, len(self), 1, observed)
        return np.moveaxis(values.reshape(rows.n_rows, *shape), 0, axis)
