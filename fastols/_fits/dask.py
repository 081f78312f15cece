"""Sum Dask collections: one summary for each partition, merged in a tree of fixed shape."""

import functools
from typing import Any

from .._core.faults import BadValueError
from .._core.rows import Labels
from .._inputs.partitions import merged_in_tree, over_partitions
from .._inputs.problem import NATIVE
from .._kernels.summary import N_ROWS
from .totals import Totals, add_batch, combine


def summarise(
    X: Any, y: Any, weights: Any, drop: bool, *, with_targets: bool, labels: Labels = NATIVE
) -> Totals:
    """Return the totals of all the rows, computed on the current scheduler."""
    task = functools.partial(_sum_partition, drop=drop, with_targets=with_targets, labels=labels)
    parts = over_partitions(task, {labels.X: X, labels.y: y, labels.weights: weights})
    totals = merged_in_tree(combine, parts)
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
