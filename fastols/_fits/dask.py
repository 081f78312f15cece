"""Sum Dask collections: one summary for each partition, merged in a tree of fixed shape."""

import functools
from typing import Any

import dask

from .._core.faults import BadValueError
from .._core.rows import Labels
from .._inputs.partitions import over_partitions
from .._inputs.problem import NATIVE
from .._kernels.summary import N_ROWS
from .totals import Totals, add_batch, combine

_FAN_IN = 16


def summarise(
    X: Any, y: Any, weights: Any, drop: bool, *, with_targets: bool, labels: Labels = NATIVE
) -> Totals:
    """Return the totals of all the rows, computed on the current scheduler."""
    task = functools.partial(_sum_partition, drop=drop, with_targets=with_targets, labels=labels)
    parts = over_partitions(task, {labels.X: X, labels.y: y, labels.weights: weights})
    while len(parts) > 1:
        parts = [
            dask.delayed(_merge)(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)
        ]
    totals = parts[0].compute()
    if totals is None or totals.summary.tally[N_ROWS] == 0:
        raise ValueError(
            f"`{labels.X}` has no rows to fit: it is empty, or each has a missing value or zero "
            "weight."
        )
    return totals


def _sum_partition(
    X: Any, y: Any, weights: Any, *, drop: bool, with_targets: bool, labels: Labels
) -> Totals | None:
    try:
        return add_batch(None, X, y, weights, drop, with_targets, labels)
    except BadValueError as error:
        raise ValueError(f"{error} (Rows are counted from the start of their partition.)") from None


def _merge(*parts: Totals | None) -> Totals | None:
    return functools.reduce(combine, parts)
