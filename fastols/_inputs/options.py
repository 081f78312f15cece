"""Options that several functions take, each checked in one place."""

from typing import Any

import numpy as np

from .._engine.rows.parts import Labels

NATIVE = Labels(gap_remedy='Pass missing="drop" to leave such rows out.')


def drops_rows(missing: str) -> bool:
    if missing not in ("raise", "drop"):
        raise ValueError(f'`missing` must be "raise" or "drop"; got {missing!r}.')
    return missing == "drop"


def allows_unseen(unseen: str) -> bool:
    if unseen not in ("raise", "nan"):
        raise ValueError(f'`unseen` must be "raise" or "nan"; got {unseen!r}.')
    return unseen == "nan"


def counts_repeats(weight_kind: str) -> bool:
    if weight_kind not in ("precision", "frequency"):
        raise ValueError(f'`weight_kind` must be "precision" or "frequency"; got {weight_kind!r}.')
    return weight_kind == "frequency"


def plain_number(value: Any) -> Any:
    """Return one of NumPy's integers as Python's, which neither wraps nor turns into a float."""
    return int(value) if isinstance(value, np.integer) and value.dtype.kind != "m" else value


def whole_number(value: Any, name: str, least: int = 0) -> int:
    if type(number := plain_number(value)) is not int or number < least:
        raise ValueError(f"`{name}` must be a whole number, {least} or more; got {value!r}.")
    return number
