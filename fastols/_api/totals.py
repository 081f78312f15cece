"""A running summary with its schema: the state behind `Moments` and `partial_fit`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.driver import extended
from .._engine.moments.algebra import merged, selected
from .._engine.moments.summary import Summary
from .._engine.rows.parts import Labels, Rows
from .._inputs.options import NATIVE
from .._inputs.problem import read
from .._inputs.schema import Schema
from .._inputs.table import check_names


class Totals(NamedTuple):
    """Neither part is ever changed, so totals can be shared."""

    summary: Summary
    schema: Schema

    def of_features(self, per_column: NDArray[np.float64]) -> NDArray[np.float64]:
        return per_column[1 : self.summary.n_terms]

    def of_targets(self, per_column: NDArray[np.float64]) -> Any:
        return per_column[self.summary.n_terms :] if self.schema.target_shape else per_column[-1]


def add_batch(
    totals: Totals | None,
    X: Any,
    y: Any,
    weights: Any,
    drop: bool,
    with_sse: bool,
    labels: Labels = NATIVE,
) -> Totals | None:
    """Return `totals` with a batch added. `with_sse` keeps SSE accurate, as well as the fit."""
    rows, schema = read_batch(totals and totals.schema, X, y, weights, drop, labels)
    return add_rows(totals, rows, schema, with_sse) if rows.n_rows else totals


def read_batch(
    known: Schema | None, X: Any, y: Any, weights: Any, drop: bool, labels: Labels = NATIVE
) -> tuple[Rows, Schema]:
    """Return rows in the `known` columns, and the schema of both, which is `known` if it can be."""
    rows, schema = read(X, y, weights, drop, labels, model=known, spare_ok=False)
    if known is None or known is schema:
        return rows, schema
    schema = known.joined(schema)
    return rows, known if schema == known else schema


def add_rows(totals: Totals | None, rows: Rows, schema: Schema, with_sse: bool = True) -> Totals:
    summary = extended(totals.summary if totals else None, rows, with_sse=with_sse)
    return tuple.__new__(Totals, (summary, schema))  # `Totals()` would take a tenth of a row's time


def combine(first: Totals | None, second: Totals | None) -> Totals | None:
    """Return the totals of the rows of both, with the columns in the order of `first`."""
    if first is None or second is None:
        return first or second
    ours, theirs = first.schema, second.schema
    if (ours.n_cols, ours.n_targets) != (theirs.n_cols, theirs.n_targets):
        raise ValueError(
            f"Cannot merge: `other` has {theirs.n_cols} feature(s) and {theirs.n_targets} "
            f"target(s), but this summary has {ours.n_cols} and {ours.n_targets}. Build both from "
            "the same columns."
        )
    reordered = selected(second.summary, *columns_among(theirs, ours))
    return Totals(merged(first.summary, reordered), ours.joined(theirs))


def columns_among(given: Schema, wanted: Schema) -> tuple[list[int], list[int]]:
    """Return where the `wanted` features and targets are, in the ``[1, X, y]`` that is `given`."""
    features = _order(given.features, wanted.features, 1, wanted.n_cols)
    return features, _order(given.targets, wanted.targets, 1 + wanted.n_cols, wanted.n_targets)


def _order(
    given: tuple[str, ...] | None, wanted: tuple[str, ...] | None, first: int, count: int
) -> list[int]:
    if given is None or wanted is None:
        return list(range(first, first + count))
    check_names("other", given, wanted)
    places = {name: column for column, name in enumerate(given, first)}
    return [places[name] for name in wanted]
