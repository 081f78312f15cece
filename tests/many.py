"""Judging one of many fits against exact arithmetic, and against a single fit."""

import types
import warnings

import numpy as np
from exact import assert_keeps_promise, exact_fit
from numpy.testing import assert_allclose

from fastols import fit

KINDS = [
    "ordinary",
    "prices",
    "timestamps",
    "nanoseconds",
    "collinear",
    "tight",
    "units",
    "float32",
]
STATISTICS = """params bse tvalues pvalues rsquared rsquared_adj ssr centered_tss fvalue f_pvalue
    llf bic nobs n_missing rank"""


def hard(rng, kind, n_rows, n_cols=2):
    X, noise = rng.standard_normal((n_rows, n_cols)), rng.standard_normal(n_rows)
    y = X.sum(axis=1) + noise * (1e-9 if kind == "tight" else 1)
    if kind == "prices":
        X, y = 5000 + (X + noise[:, None] * 9).cumsum(axis=0).round(2), 9000 + y.cumsum().round(2)
    elif kind == "timestamps":
        X[:, 0], y = 1.7e12 + np.arange(n_rows), y + 3 * np.arange(n_rows)
    elif kind == "nanoseconds":
        X = np.rint(X * 1e6).astype(np.int64) + 1_700_000_000 * 10**9
    elif kind == "collinear":
        X[:, -1] = X[:, 0] + 1e-7 * X[:, -1]
    elif kind == "units":
        X, y = X * np.geomspace(1e-170, 1e-90, n_cols), y * 1e-200
    return X.astype(np.float32) if kind == "float32" else X, y


def assert_exact(fits, index, X, y, weights=None):
    names = ("params", "bse", "digits", "df_resid", "sigma")
    one = types.SimpleNamespace(
        names=fits.names, dropped=(), **{name: getattr(fits, name)[index] for name in names}
    )
    assert_keeps_promise(one, exact_fit(X, y, weights, fits.has_intercept))


def assert_like_fit(fits, index, X, y, **options):
    with warnings.catch_warnings(action="ignore"):
        single = fit(X, y, intercept=fits.has_intercept, missing="drop", **options)
    for name in STATISTICS.split():
        assert_allclose(
            getattr(fits, name)[index], getattr(single, name), rtol=1e-8, atol=1e-11, err_msg=name
        )
    assert_allclose(fits.conf_int()[index], single.conf_int(), rtol=1e-8)
