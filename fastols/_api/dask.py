"""Sum Dask collections: one result for each partition, merged in a tree of fixed shape."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._engine.driver import extended
from .._engine.rows.block import N_ROWS
from .._engine.rows.faults import BadValueError
from .._engine.rows.parts import Labels, Rows
from .._inputs.clusters import read_problem, split_ways
from .._inputs.keys import Keys
from .._inputs.options import NATIVE
from .._inputs.partitions import merged_in_tree, over_partitions
from .._inputs.schema import Schema
from .totals import Totals, combine

_Task = Callable[[Rows, Schema, Sequence[Keys]], Any]


class Partitioned:
    """A problem with a Dask collection among its arguments. It runs on the current scheduler."""

    def __init__(
        self, X: Any, y: Any, weights: Any, cluster: Any, drop: bool, labels: Labels = NATIVE
    ) -> None:
        given = split_ways(cluster)
        ways = {f"cluster[{j}]" if given[1:] else "cluster": way for j, way in enumerate(given)}
        self._arguments = {labels.X: X, labels.y: y, labels.weights: weights, **ways}
        self._drop, self._labels = drop, labels

    def totals(self, *, with_sse: bool) -> Totals:
        totals = self._fold(functools.partial(_sum, with_sse), combine)
        if totals is None or totals.summary.tally[N_ROWS] == 0:
            raise ValueError(
                f"`{self._labels.X}` has no rows to fit: it is empty, or each has a missing value "
                "or zero weight."
            )
        return totals

    def passes(
        self, task: Callable[[Rows, Sequence[Keys]], Any], merge: Callable[[Any, Any], Any]
    ) -> Any:
        """Be the ``robust.Passes`` of these rows."""
        return self._fold(functools.partial(_without_schema, task), merge)

    def _fold(self, task: _Task, merge: Callable[[Any, Any], Any]) -> Any:
        run = functools.partial(_on_partition, task, self._drop, self._labels)
        return merged_in_tree(merge, over_partitions(run, self._arguments))


def _on_partition(
    task: _Task, drop: bool, labels: Labels, X: Any, y: Any, weights: Any, *ways: Any
) -> Any:
    try:
        rows, schema, keys = read_problem(X, y, weights, ways or None, drop, labels)
        return task(rows, schema, keys) if rows.n_rows else None
    except BadValueError as error:
        raise ValueError(f"{error} (Rows are counted from the start of their partition.)") from None


def _sum(with_sse: bool, rows: Rows, schema: Schema, keys: Sequence[Keys]) -> Totals:
    return Totals(extended(None, rows, with_sse=with_sse), schema)


def _without_schema(
    task: Callable[..., Any], rows: Rows, schema: Schema, keys: Sequence[Keys]
) -> Any:
    return task(rows, keys)
