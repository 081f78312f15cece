"""The board's rows for many targets that share one X, and for stacks of other shapes."""

import functools

import numpy as np
from scipy.special import fdtrc

import fastols
from asv_benchmarks.benchmarks.targets import contrast, targets
from asv_benchmarks.board import many
from asv_benchmarks.board.workloads import Workload


def _timed(job, read=lambda result: result[0]):
    return lambda X, Y: (functools.partial(job, X, Y), read)


def _with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def _our_contrast(X, Y):
    fit = fastols.fit(X, Y)
    return fit.params, fit.wald_test(contrast(X.shape[1])).pvalue


def _contrast_by_hand(X, Y):
    A, c, df = _with_ones(X), contrast(X.shape[1]), len(X) - X.shape[1] - 1
    inverse = np.linalg.inv(A.T @ A)
    params = inverse @ A.T @ Y
    residuals = Y - A @ params
    variance = np.einsum("it,it->t", residuals, residuals) * (c @ inverse @ c / df)
    return params.T, fdtrc(1, df, (c @ params) ** 2 / variance)


def _our_errors(X, Y):
    fit = fastols.fit(X, Y, cov="HC3")
    return fit.params, fit.bse


def _errors_by_hand(X, Y):
    A = _with_ones(X)
    solver = np.linalg.inv(A.T @ A) @ A.T
    params, leverage = solver @ Y, np.einsum("ij,ji->i", A, solver)
    return params.T, np.sqrt((solver / (1 - leverage)) ** 2 @ (Y - A @ params) ** 2)


def _by_cumulative_sums(window, X, Y):
    def moving(products):
        sums = np.cumsum(products, axis=0, out=products)
        sums[window:] -= sums[:-window].copy()
        return sums[window - 1 :]

    A = _with_ones(X)[:, :, None]
    return (np.linalg.inv(moving(A * A.mT)) @ moving(A * Y[:, None, :])).mT


def _last(params):
    return params[-1]


def board():
    shared = functools.partial(targets, 60, 4, 20_000)
    for name, ours, theirs in [
        ("One contrast", _our_contrast, _contrast_by_hand),
        ("HC3 errors", _our_errors, _errors_by_hand),
    ]:
        peers = {"NumPy by hand": _timed(theirs)}
        yield Workload(f"{name}, 60 x 4, 20,000 targets", shared, _timed(ours), peers)
    yield Workload(
        "fit_rolling, 2,000 x 3, 3,000 targets, window 250",
        functools.partial(targets, 2000, 3, 3000),
        _timed(lambda X, Y: fastols.fit_rolling(X, Y, 250).params, _last),
        {"NumPy cumulative sums": _timed(functools.partial(_by_cumulative_sums, 250), _last)},
    )
    yield many.stack(20_000, 200, 10)
    yield many.stack(500_000, 12, 2)
