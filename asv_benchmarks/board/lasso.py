"""The board's rows for the lasso and the elastic net."""

from functools import partial

import numpy as np
import sklearn.linear_model

import fastols
from asv_benchmarks.benchmarks import lasso
from asv_benchmarks.board import r
from asv_benchmarks.board.workloads import Workload

_AS_GIVEN = "X, y, standardize = FALSE"


def _estimator(kind, options):
    return lambda X, y: (lambda: kind(**options).fit(X, y), lasso.answer)


def _glmnet(alpha):
    """Fit one alpha or, with none, cross-validate on the same folds. glmnet picks its own grid."""
    fit = f"c({alpha}, 1, as.numeric(coef(glmnet({_AS_GIVEN}, lambda = {alpha}))))"
    search = f"m <- cv.glmnet({_AS_GIVEN}, foldid = folds); s <- m$lambda.min"
    call = fit if alpha else f"{search}; c(s, 1, as.numeric(coef(m, s = s)))"

    def prepare(X, y):
        session = r.Session("glmnet", X=X, y=y, folds=1 + 5 * np.arange(len(y)) // len(y))
        return lambda: session(call), lambda answer: answer

    return prepare


def _row(name, shape, make=lasso.dense, **options):
    rivals = {"scikit-learn": _estimator(getattr(sklearn.linear_model, name), options)}
    # glmnet's elastic net has another scale, and only dense arrays are handed to R.
    if name.startswith("Lasso") and make is lasso.dense and r.has("glmnet"):
        rivals["glmnet"] = _glmnet(options.get("alpha"))
    title = f"{name}.fit, {shape[0]:,} x {shape[1]:,}" + (", sparse" if make is lasso.words else "")
    ours = _estimator(getattr(fastols, name), options)
    return Workload(title, partial(make, *shape), ours, rivals)


def board():
    for shape in (400, 10), (200_000, 100), (200, 10_000):
        yield _row("Lasso", shape, alpha=0.1)
        yield _row("LassoCV", shape)
    yield _row("ElasticNetCV", (200_000, 100))
    yield _row("Lasso", (20_000, 20_000), lasso.words, alpha=1e-3)
    yield _row("LassoCV", (1000, 5000), lasso.words)
