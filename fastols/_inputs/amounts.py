"""Checks of the options of penalised fits and estimators."""

import numbers
import sys
from typing import Any

import numpy as np


def check_flag(name: str, value: Any) -> bool:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        raise ValueError(f"`{name}` must be True or False; got {value!r}.")
    return bool(value)


def check_amount(name: str, value: Any) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (
        is_number and 0 <= (value if type(value) is int else float(value)) <= sys.float_info.max
    ):
        raise ValueError(f"`{name}` must be a finite number, 0 or more; got {value!r}.")
    return float(value) + 0.0  # never -0.0


def read_ridge(ridge: Any, *, is_robust: bool = False) -> float:
    """Return the penalty of the option `ridge`, given whether robust errors were asked for too."""
    if type(ridge) is float and ridge == 0:  # the default, which a small fit cannot spare a check
        return 0.0
    alpha = check_amount("ridge", ridge)
    if alpha and is_robust:
        raise ValueError(
            "A fit with `ridge` has no standard errors, so it takes no `cov`, `cluster` or `lags`. "
            "Leave out either those or `ridge`."
        )
    return alpha
