"""A problem's rows together with their cluster keys."""

from typing import Any

from .._engine.rows.formats import Role
from .._engine.rows.parts import Labels, Part, Rows
from .keys import Keys, check_gaps, key_columns, read_keys
from .options import NATIVE
from .problem import join
from .schema import Schema
from .table import Table


def read_problem(
    X: Any, y: Any, weights: Any, cluster: Any, drop: bool, labels: Labels = NATIVE
) -> tuple[Rows, Schema, list[Keys]]:
    """Return the rows, with a gap wherever a cluster key is missing, and each column of keys."""
    features = Table(X, "X", 1)
    targets = Table(y, "y", 1 + features.width)
    ways = read_ways(cluster, "cluster", features.n_rows, features.index)
    for keys in ways:
        check_gaps(keys, "cluster", drop)
        if not keys.complete:
            targets.parts.append(Part(keys.codes < 0, 1 + features.width, 1, Role.MASK))
    return join(features, targets, weights, drop, labels), Schema.of(features, targets), ways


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
