"""The folds of scikit-learn's `cv`, for rows that are at hand or in Dask."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import sklearn
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import process_routing

from ..._engine.driver import extended
from ..._engine.moments.algebra import merged
from ..._engine.moments.summary import Summary
from ..._engine.penalties.folds import (
    Cut,
    Fold,
    Indices,
    Layer,
    consecutive_cut,
    cuts,
    join_atoms,
    most_atoms,
    sum_atoms,
)
from ..._engine.rows.block import N_ROWS
from ..._engine.rows.faults import no_usable_rows
from ..._engine.rows.parts import Rows
from ..._engine.threads import cached_property
from ..._inputs.arrays import is_dask
from ..._inputs.problem import read
from ..._inputs.schema import Schema
from .learned import LABELS, as_matrix

_count = operator.attrgetter("n_rows")


class Sample:
    """The arguments of a `fit`, to be read more than once. `rows` is None if they are in Dask."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self.X, self.y, self.weights = as_matrix(X), y, weights
        self.rows: Rows | None = None
        self._schema: Schema | None = None
        if not is_dask(X, y, weights):
            self.rows, self._schema = read(self.X, y, weights, False, LABELS)
            if not self.rows.n_rows:
                raise no_usable_rows(self.rows)

    @property
    def schema(self) -> Schema:
        """With Dask, this takes a pass unless there has been one."""
        if self._schema is None:
            self.fold(_count, operator.add)
        assert self._schema
        return self._schema

    @cached_property
    def shape(self) -> tuple[int, int]:
        if self.rows:
            return self.rows.n_rows, self.rows.n_terms - 1
        shape: Any = getattr(self.X, "shape", (None,))
        if type(shape[0]) is int:
            return shape
        return self.fold(_count, operator.add), self.schema.n_cols

    def summary(self) -> Summary:
        """Return a summary of all the rows, from which every fit keeps ten digits."""
        return _with_weight(self.fold(functools.partial(extended, None, with_sse=False), merged))

    def fold(self, task: Callable[..., Any], join: Callable[[Any, Any], Any], *columns: Any) -> Any:
        """Join what `task` makes of the rows of each partition, with its part of any `columns`."""
        if self.rows:
            return task(self.rows, *columns)
        from ..._inputs.partitions import folded

        arguments = {LABELS.X: self.X, LABELS.y: self.y, LABELS.weights: self.weights}
        arguments |= {f"cv[{j}]": column for j, column in enumerate(columns)}
        run, merge = functools.partial(_on_partition, task), functools.partial(_joined, join)
        if (found := folded(run, merge, arguments)) is None:
            raise ValueError("`X` has no rows to fit: every partition is empty.")
        result, self._schema = found
        return result


def _on_partition(task: Callable[..., Any], X: Any, y: Any, weights: Any, *columns: Any) -> Any:
    rows, schema = read(X, y, weights, False, LABELS)
    return (task(rows, *columns), schema) if rows.n_rows else None


def _joined(join: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    return join(first[0], second[0]), first[1].joined(second[1])


def _with_weight(summary: Summary) -> Summary:
    if not summary.tally[N_ROWS]:
        raise ValueError("`sample_weight` is zero for every row, so there is nothing to fit.")
    return summary


def routed(estimator: Any, weights: Any, params: Mapping[str, Any]) -> Any:
    """Return what metadata routing makes of the arguments of `fit`, or None if it is off.

    Without it, `groups` alone is accepted, for the splitter.
    """
    if sklearn.get_config()["enable_metadata_routing"]:
        given = {} if weights is None else {"sample_weight": weights}
        return process_routing(estimator, "fit", **given, **params)
    if extra := sorted(params.keys() - {"groups"}):
        raise ValueError(
            f"Passing extra keyword arguments to {type(estimator).__name__}.fit is only supported "
            f"if enable_metadata_routing=True; got {extra}. Set that with `sklearn.set_config`."
        )
    return None


class Folds:
    """The splits of a sample, which can be gone through once. No row is read until it must be.

    `penalty` is the least ridge penalty that any fit will bear, which may spare the precise tier.
    """

    def __init__(
        self,
        sample: Sample,
        cv: Any,
        split_params: Mapping[str, Any],
        intercept: bool,
        penalty: float = 0.0,
    ) -> None:
        def sum_all(codes: Indices, n_atoms: int, precise: bool) -> list[Summary]:
            task = functools.partial(sum_atoms, n_atoms=n_atoms, precise=precise)
            return sample.fold(task, join_atoms, codes)

        found = _cuts(sample, check_cv(cv), split_params)
        self._layers = (Layer(cut, sum_all, intercept, penalty) for cut in found)
        if (first := next(self._layers, None)) is None:
            raise ValueError("`cv` gave no splits. An iterator of them serves only one `fit`.")
        self._first = first

    @property
    def whole(self) -> Summary:
        """The summary of all the rows."""
        return _with_weight(self._first.whole)

    def __iter__(self) -> Iterator[Fold]:
        numbers = itertools.count()
        for layer in itertools.chain([self._first], self._layers):
            yield from (Fold(layer, place, next(numbers)) for place in range(len(layer.cut.tests)))


def _cuts(sample: Sample, splitter: Any, params: Mapping[str, Any]) -> Iterator[Cut]:
    n_rows, most = sample.shape[0], most_atoms(sample.shape[1])
    # KFold itself must see any `groups`, to warn that it ignores them.
    is_plain = type(splitter) is KFold and all(value is None for value in params.values())
    if is_plain and not splitter.shuffle and splitter.n_splits <= min(n_rows, most):
        return iter([consecutive_cut(n_rows, splitter.n_splits)])
    X = sample.X if sample.rows else np.empty((n_rows, 0))  # a splitter counts its rows
    splits = splitter.split(X, at_hand(sample.y), **{k: at_hand(v) for k, v in params.items()})
    positions = np.arange(n_rows)
    checked = (
        (_checked(positions, train, number, "training"), _checked(positions, test, number, "test"))
        for number, (train, test) in enumerate(splits)
    )
    return cuts(checked, n_rows, most)


def at_hand(value: Any) -> Any:
    return value.compute() if is_dask(value) else value


def _checked(positions: Indices, index: Any, number: int, side: str) -> Indices:
    """Return the positions that an index picks, which may be a mask or count from the end."""
    index = index if isinstance(index, slice) else np.asarray(index)
    try:
        picked = positions[index] if isinstance(index, slice) or index.size else positions[:0]
    except IndexError as error:
        raise ValueError(
            f"The {side} set of split {number} is no index of {len(positions):,} rows: {error}."
        ) from None
    if picked.ndim != 1 or not picked.size:
        raise ValueError(
            f"The {side} set of split {number} must be a list of one row or more, but its shape "
            f"is {picked.shape}. Choose another `cv`."
        )
    return picked
