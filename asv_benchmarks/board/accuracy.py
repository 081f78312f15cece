"""Correct digits on the NIST sets, beside the peers."""

import importlib
import os
import sys
import warnings

import numpy as np
import scipy.linalg

import fastols
from asv_benchmarks.board import docs, machine, peers

# The tests' reader and judge serve here too.
sys.path.insert(0, str(docs.DOCS.parent / "tests"))
exact, nist = importlib.import_module("exact"), importlib.import_module("nist")


def _by_qr(X, y, intercept):
    q, r = np.linalg.qr(_design(X, intercept))
    return scipy.linalg.solve_triangular(r, q.T @ y)


def _by_normal_equations(X, y, intercept):
    A = _design(X, intercept)
    return np.linalg.solve(A.T @ A, A.T @ y)


def _by_estimator(kind):
    def solve(X, y, intercept):
        return peers.estimated(kind(fit_intercept=intercept).fit(X, y))[not intercept :]

    return solve


def _design(X, intercept):
    return peers.with_ones(X) if intercept else X


_SOLVERS = {
    "fastols": lambda X, y, intercept: fastols.fit(X, y, intercept=intercept).params,
    "LAPACK QR": _by_qr,
    "statsmodels": lambda X, y, intercept: (
        peers.statsmodels.api.OLS(y, _design(X, intercept)).fit().params
    ),
    "scikit-learn": _by_estimator(peers.sklearn.linear_model.LinearRegression),
    **({"oneDAL": _by_estimator(peers.onedal.LinearRegression)} if peers.onedal else {}),
    "NumPy normal equations": _by_normal_equations,
}


def run(write):
    if nist.VARIABLE not in os.environ:
        raise SystemExit(f"Set {nist.VARIABLE}, as docs/architecture.md describes.")
    lines = [docs.table_head(["NIST set", *_SOLVERS, "fastols' standard errors"])]
    for name in nist.DEGREES:
        problem = nist.load(name)
        arguments = problem.X, problem.y, problem.intercept
        with warnings.catch_warnings(action="ignore"):
            found = [
                exact.digits(solve(*arguments), problem.exact["coef"])
                for solve in _SOLVERS.values()
            ]
        errors = exact.digits(
            fastols.fit(problem.X, problem.y, intercept=problem.intercept).bse, problem.exact["se"]
        )
        last = "no residual" if name in nist.PERFECT else f"{min(errors, 16):.1f}"
        lines.append(docs.table_line([name, *(f"{min(count, 16):.1f}" for count in found), last]))
    text = "\n".join([*lines, "", f"Measured on {machine.hardware()}, with {machine.software()}."])
    print(text)
    if write:
        docs.replace_section("accuracy.md", "digits", text)
