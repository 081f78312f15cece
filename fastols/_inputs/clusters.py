"""A problem's rows together with their cluster keys."""

from typing import Any

from .._engine.rows.formats import Role
from .._engine.rows.parts import Labels, Part, Rows
from .keys import Keys, check_gaps, read_keys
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
    ways = [] if cluster is None else read_keys(cluster, "cluster", features.n_rows, features.index)
    check_ways(len(ways), "cluster")
    for keys in ways:
        check_gaps(keys, "cluster", drop)
        if not keys.complete:
            targets.parts.append(Part(keys.codes < 0, 1 + features.width, 1, Role.MASK))
    return join(features, targets, weights, drop, labels), Schema.of(features, targets), ways


def check_ways(count: int, name: str) -> None:
    if count > 2:
        raise ValueError(f"`{name}` must have one or two columns of keys; got {count}.")
