"""A problem's rows together with their keys: clusters, and factors to absorb."""

from typing import Any

from .._engine.rows.parts import Labels, Rows
from .keys import Keys, check_gaps, key_columns, read_keys
from .options import NATIVE
from .problem import read
from .schema import Schema
from .table import pandas_index


def read_problem(
    X: Any, y: Any, weights: Any, cluster: Any, drop: bool, labels: Labels = NATIVE
) -> tuple[Rows, Schema, list[Keys]]:
    """Return the rows, with a gap wherever a cluster key is missing, and each column of keys."""
    rows, schema = read(X, y, weights, drop, labels)
    if cluster is None:
        return rows, schema, []
    given, ways = split_ways(cluster, labels.keys, rows.n_rows) or [cluster], []
    for j, way in enumerate(given):
        ways += _paired(rows, way, labels.keys, f"{labels.keys}[{j}]" if given[1:] else labels.keys)
    return _without_gaps(rows, ways, labels.keys), schema, ways


def read_factors(rows: Rows, absorb: Any) -> tuple[Rows, list[Keys]]:
    """Do the same for the factors to absorb from some rows."""
    factors = _paired(rows, absorb, "absorb", "absorb[0]")
    return _without_gaps(rows, factors, "absorb"), factors


def _paired(rows: Rows, value: Any, name: str, place: str) -> list[Keys]:
    """Read keys. Rows without a pandas index take theirs, which later keys must then share."""
    keys = read_keys(value, name, rows.n_rows, rows.index, rows.labels.indexed)
    if rows.index is None and (index := pandas_index(value)) is not None:
        rows.index, rows.labels = index, rows.labels._replace(indexed=place)
    return keys


def _without_gaps(rows: Rows, columns: list[Keys], name: str) -> Rows:
    for keys in columns:
        check_gaps(keys, name, rows.drop)
        rows = rows if keys.complete else rows.without(keys.codes < 0)
    return rows


def split_ways(cluster: Any, name: str = "cluster", n_rows: int | None = None) -> list[Any]:
    """Return each way of clustering in any form of the argument: a column of keys, or its name."""
    if cluster is None or isinstance(cluster, str):
        return [] if cluster is None else [cluster]
    is_short = isinstance(cluster, list | tuple) and len(cluster) < 4 and len(cluster) != n_rows
    if is_short and (not cluster or any(isinstance(way, str) for way in cluster)):
        ways = list(cluster)
    else:
        ways = [column for _, column in key_columns(cluster, name, n_rows)]
    if len(ways) > 2:
        raise ValueError(f"`{name}` must have one or two columns of keys, but it has more.")
    return ways


def read_ways(cluster: Any, name: str, n_rows: int, index: Any) -> list[Keys]:
    """Return the keys of each way of clustering rows that are at hand."""
    ways = [] if cluster is None else split_ways(cluster, name, n_rows) or [cluster]
    return [keys for way in ways for keys in read_keys(way, name, n_rows, index)]
