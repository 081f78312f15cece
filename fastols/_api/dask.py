"""Sum Dask collections: one result for each partition, merged in a tree of fixed shape."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._engine.driver import extended
from .._engine.rows.block import N_ROWS
from .._engine.rows.parts import Labels, Rows
from .._inputs.clusters import read_factors, read_problem, split_ways
from .._inputs.keys import Keys, key_columns
from .._inputs.options import NATIVE
from .._inputs.partitions import folded
from .._inputs.schema import Schema
from .absorbing import Census, census_of, joined_census
from .totals import Totals, combine

_Task = Callable[[Rows, Schema, Sequence[Keys]], Any]


class Partitioned:
    """A problem with a Dask collection among its arguments. It runs on the current scheduler."""

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any,
        cluster: Any,
        drop: bool,
        labels: Labels = NATIVE,
        absorb: Any = None,
    ) -> None:
        given = split_ways(cluster, labels.keys)
        ways = {f"cluster[{j}]" if given[1:] else labels.keys: way for j, way in enumerate(given)}
        columns = [] if absorb is None else key_columns(absorb, "absorb", None)
        factors = {f"absorb[{j}]": column for j, (_, column) in enumerate(columns)}
        self._arguments = {labels.X: X, labels.y: y, labels.weights: weights, **ways, **factors}
        self._drop, self._labels, self.n_ways = drop, labels, len(ways)
        self.key_labels = [*map(_label, given), *(own or _label(column) for own, column in columns)]

    def totals(self, *, with_sse: bool) -> Totals:
        totals = self._fold(functools.partial(_sum, with_sse), combine)
        if totals is None or totals.summary.tally[N_ROWS] == 0:
            raise self._no_rows()
        return totals

    def census(self) -> tuple[Schema, Census]:
        """Return the columns, and the levels of the keys."""
        if (found := self._fold(_count, _both_counted)) is None:
            raise self._no_rows()
        return found

    def _no_rows(self) -> ValueError:
        return ValueError(
            f"`{self._labels.X}` has no rows to fit: it is empty, or each has a missing value or "
            "zero weight."
        )

    def passes(
        self, task: Callable[[Rows, Sequence[Keys]], Any], merge: Callable[[Any, Any], Any]
    ) -> Any:
        """Be the ``robust.Passes`` of these rows."""
        return self._fold(functools.partial(_without_schema, task), merge)

    def _fold(self, task: _Task, merge: Callable[[Any, Any], Any]) -> Any:
        run = functools.partial(_on_partition, task, self._drop, self._labels, self.n_ways)
        return folded(run, merge, self._arguments)


def _on_partition(
    task: _Task,
    drop: bool,
    labels: Labels,
    n_ways: int,
    X: Any,
    y: Any,
    weights: Any,
    *columns: Any,
) -> Any:
    rows, schema, keys = read_problem(X, y, weights, columns[:n_ways] or None, drop, labels)
    for column in columns[n_ways:]:
        rows, factors = read_factors(rows, column)
        keys += factors
    return task(rows, schema, keys) if rows.n_rows else None


def _sum(with_sse: bool, rows: Rows, schema: Schema, keys: Sequence[Keys]) -> Totals:
    return Totals(extended(None, rows, with_sse=with_sse), schema)


def _count(rows: Rows, schema: Schema, keys: Sequence[Keys]) -> tuple[Schema, Census]:
    return schema, census_of(keys)


def _both_counted(first: tuple[Schema, Census], second: tuple[Schema, Census]) -> Any:
    return first[0].joined(second[0]), joined_census(first[1], second[1])


def _label(column: Any) -> Any:
    """Return the name of a series. That of a Dask array is no user's."""
    return column.name if hasattr(column, "index") and hasattr(column, "name") else None


def _without_schema(
    task: Callable[..., Any], rows: Rows, schema: Schema, keys: Sequence[Keys]
) -> Any:
    return task(rows, keys)
