"""Data for tests."""

import contextlib
import importlib.metadata
from unittest import mock

import numpy as np
import pytest
from packaging.version import Version

from fastols._engine import driver, weak_columns


def ordinary(rng, n_rows, n_cols, *target_shape):
    """Return well-conditioned X, off centre, and noisy y."""
    X = rng.standard_normal((n_rows, n_cols)) + rng.uniform(-3, 3, n_cols)
    return X, X @ rng.standard_normal((n_cols, *target_shape)) + 2 + rng.standard_normal(
        (n_rows, *target_shape)
    )


def conditioned(rng, n_rows, n_cols, condition):
    """Return centred X whose singular values span about `condition`."""
    base = rng.standard_normal((n_rows, n_cols))
    left = np.linalg.qr(base - base.mean(axis=0))[0]
    right = np.linalg.qr(rng.standard_normal((n_cols, n_cols)))[0]
    return left * np.geomspace(1, 1 / condition, n_cols) @ right * np.sqrt(n_rows)


def by_lapack(X, y, intercept=True):
    """Return `params` from LAPACK, a fair judge on well-conditioned data too wide for fractions."""
    return np.linalg.lstsq(np.column_stack([np.ones(len(X)), X]) if intercept else X, y)[0].T


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every other cell": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "swapped bytes": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@contextlib.contextmanager
def substituting_always():
    """Make short inputs take the way of long ones, where weak columns get substitutes."""
    with (
        mock.patch.object(driver, "_is_small", return_value=False),
        mock.patch.object(weak_columns, "_LEAST_COST", 0),
    ):
        yield


def since_sklearn_1_9(difference):
    """Skip a comparison with an older scikit-learn, which differs in this way."""
    is_old = Version(importlib.metadata.version("scikit-learn")) < Version("1.9")
    return pytest.mark.skipif(is_old, reason=f"the original {difference}")
