"""The summaries of training and test sets, from one pass over the rows.

Splits cut the rows into *atoms*, whose rows play the same part in every split. Each atom is summed
once, and a set is a merge of atoms. Splits that cut across one another, as the repeats of a
shuffled k-fold do, would make too many atoms, so they go in separate *layers*, with a pass each.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..driver import ALWAYS_PRECISE, regress_summary
from ..memory import Array
from ..moments.accumulate import accumulate, row_cost
from ..moments.algebra import merge_into, merged, penalised
from ..moments.summary import Summary, new_summary
from ..rows.block import N_ROWS
from ..rows.csr import SparseColumns, sparse_matrix
from ..rows.faults import TOO_FAR_APART, raise_first_fault
from ..rows.parts import Part, Rows
from ..segments import fold_segments
from ..threads import cached_property, one_thread

Indices = NDArray[Any]

_MOST_NEW = 4  # atoms that a split may add to a layer: the ends of two stretches of time
_MOST_ATOMS, _LAYER_FLOATS = 256, 1 << 24
_LONG_RUN = 2048  # rows of one atom, which are worth summing where they lie
_GATHERED_CELLS = 1 << 17  # which stay in the second-level cache


class Cut(NamedTuple):
    """The atoms of some splits."""

    codes: Indices  # each row's atom
    counts: Indices  # for each split, how often each atom is in its training set and its test set
    tests: list[Any]  # each split's test rows, in their given order


def consecutive_cut(n_rows: int, n_folds: int) -> Cut:
    """Return the cut of an unshuffled k-fold, whose first folds take the rows left over."""
    lengths = n_rows // n_folds + (np.arange(n_folds) < n_rows % n_folds)
    codes = np.arange(n_folds, dtype=np.min_scalar_type(n_folds)).repeat(lengths)
    edges, own = itertools.pairwise([0, *lengths.cumsum().tolist()]), np.eye(n_folds, dtype=int)
    return Cut(codes, np.stack([1 - own, own], axis=1), [range(*edge) for edge in edges])


def most_atoms(n_cols: int) -> int:
    """Return how many atoms a layer may have, for the memory of their summaries."""
    return min(max(_LAYER_FLOATS // (1 + n_cols) ** 2, 16), _MOST_ATOMS)


def cuts(splits: Iterable[tuple[Indices, Indices]], n_rows: int, most: int) -> Iterator[Cut]:
    """Gather consecutive splits into layers of at `most` so many atoms."""
    cut = uncut = Cut(np.zeros(n_rows, np.uint8), np.zeros((0, 2, 1), int), [])
    for train, test in splits:
        finer = _refined(cut, train, test)
        if cut.tests and finer.counts.shape[2] > min(cut.counts.shape[2] + _MOST_NEW, most):
            yield cut
            finer = _refined(uncut, train, test)
        cut = finer
    if cut.tests:
        yield cut


def _refined(cut: Cut, train: Indices, test: Indices) -> Cut:
    in_train, in_test = (np.bincount(side, minlength=len(cut.codes)) for side in (train, test))
    shape = cut.counts.shape[2], in_train.max() + 1, in_test.max() + 1
    keys = (cut.codes * shape[1] + in_train) * shape[2] + in_test
    if np.prod(shape, dtype=float) <= len(keys):  # which spares a sort
        found = np.flatnonzero(is_found := np.bincount(keys) > 0)
        codes = (is_found.cumsum() - 1).astype(np.min_scalar_type(len(found)))[keys]
    else:
        found, codes = np.unique(keys, return_inverse=True)
    parents, *counts = np.unravel_index(found, shape)
    return Cut(codes, np.concatenate([cut.counts[:, :, parents], [counts]]), [*cut.tests, test])


def rows_at(rows: Rows, index: slice | Indices) -> Rows:
    """Return some rows: a view for a slice, and otherwise a copy. A sparse X stays sparse."""
    if not isinstance(index, slice):
        index = np.asarray(index)

    def picked(part: Part) -> Any:
        if isinstance(array := part.array, SparseColumns):
            return SparseColumns(array.matrix[index], array.matrix.dtype)
        if isinstance(index, slice):
            return array[index]
        if not isinstance(array, np.ndarray):
            return array[int(index.min()) : int(index.max()) + 1][index - index.min()]
        if array.flags.f_contiguous:  # `take` would first copy any other layout whole
            return array.T.take(index, -1).T
        return array.take(index, 0) if array.flags.c_contiguous else array[index]

    count = len(range(rows.n_rows)[index] if isinstance(index, slice) else index)
    parts, shape = [part.holding(picked(part)) for part in rows.parts], rows.size - rows.n_terms
    return Rows(parts, count, rows.n_terms - 1, shape, rows.drop, rows.labels)


def sum_atoms(rows: Rows, codes: Indices, n_atoms: int, precise: bool) -> list[Summary]:
    """Return the summary of each atom, in either tier. Raise if the rows have a bad value."""
    is_sparse = sparse_matrix(rows) is not None
    fewest = rows.n_rows if is_sparse else max(_GATHERED_CELLS // rows.size, 1024, 4 * rows.size)
    window = fewest * n_atoms  # rows that are sorted by atom at once

    def add(pieces: Iterable[tuple[int, slice | Indices]]) -> list[Summary]:
        atoms = [new_summary(rows.n_terms, rows.size) for _ in range(n_atoms)]
        for atom, index in pieces:
            merge_into(atoms[atom], accumulate(rows_at(rows, index), precise=precise))
        return atoms

    def scattered(start: int, stop: int) -> Iterator[tuple[int, Indices]]:
        for top in range(start, stop, window):
            some = codes[top : min(top + window, stop)]
            order, ends = top + np.argsort(some, kind="stable"), np.bincount(some).cumsum()
            for atom, index in enumerate(np.split(order, ends[:-1])):
                for first in range(0, len(index), 2 * fewest):
                    yield atom, index[first : first + 2 * fewest]

    def add_scattered(span: tuple[int, int]) -> list[Summary]:
        with contextlib.nullcontext() if span == (0, rows.n_rows) else one_thread():
            return add(scattered(*span))

    is_edge = codes[1:] != codes[:-1]
    is_long = np.count_nonzero(is_edge) < max(2 * n_atoms, rows.n_rows // _LONG_RUN)
    if is_long and (rows.source or is_sparse):
        runs = itertools.pairwise([0, *(np.flatnonzero(is_edge) + 1).tolist(), rows.n_rows])
        atoms = add((codes[start], slice(start, stop)) for start, stop in runs)
    else:
        cost = row_cost(rows.n_terms, rows.size)
        atoms = fold_segments(lambda: add_scattered, join_atoms, rows.n_rows, cost, window)
    if precise and not all(map(_is_finite, atoms)):
        raise_first_fault(rows)
        raise ValueError(TOO_FAR_APART)
    return atoms


def join_atoms(first: list[Summary], second: list[Summary]) -> list[Summary]:
    return list(map(merged, first, second))


def _is_finite(summary: Summary) -> bool:
    return bool(np.isfinite(summary.squares.hi.sum()))


def is_benign(summary: Summary, intercept: bool, penalty: float | Array) -> bool:
    """Return whether float64 keeps ten digits of a fit and its SSE, under this penalty or more."""
    if not (_is_finite(summary) and summary.tally[N_ROWS]):
        return False
    total = penalised(summary, penalty)
    return regress_summary(total, intercept, with_sse=True, literally=True).factored


class _Unions:
    """Merges of atoms. Those of halves, quarters and so on are kept, to build the others from."""

    def __init__(self, atoms: list[Summary]) -> None:
        self.n_atoms, self._kept = len(atoms), {(i, i + 1): atom for i, atom in enumerate(atoms)}

    def of(self, counts: Indices) -> Summary:
        """Return the summary that holds each atom so many times."""
        masks = ((counts > level).tolist() for level in range(counts.max()))
        nodes = (node for mask in masks for node in self._cover(mask, 0, self.n_atoms))
        return functools.reduce(merged, nodes)

    def node(self, first: int, last: int) -> Summary:
        if (first, last) not in self._kept:
            middle = (first + last) // 2
            self._kept[first, last] = merged(self.node(first, middle), self.node(middle, last))
        return self._kept[first, last]

    def _cover(self, mask: list[bool], first: int, last: int) -> Iterator[Summary]:
        if all(mask[first:last]):
            yield self.node(first, last)
        elif any(mask[first:last]):
            yield from self._cover(mask, first, (first + last) // 2)
            yield from self._cover(mask, (first + last) // 2, last)


class Layer:
    """Splits that share one pass, which is made when a summary is first wanted.

    The fast tier's sums stand if every training set `is_benign`, with the least `penalty`.
    """

    def __init__(
        self,
        cut: Cut,
        sum_atoms: Callable[[Indices, int, bool], list[Summary]],
        intercept: bool,
        penalty: float,
    ) -> None:
        self.cut, self._sum_atoms = cut, sum_atoms
        self._intercept, self._penalty = intercept, penalty

    @property
    def whole(self) -> Summary:
        """The summary of all the rows, whether or not a split has them."""
        return self.unions.node(0, self.unions.n_atoms)

    @cached_property
    def unions(self) -> _Unions:
        codes, counts, _ = self.cut
        if len(codes) > ALWAYS_PRECISE:
            unions = _Unions(self._sum_atoms(codes, counts.shape[2], False))
            sets = [np.ones(counts.shape[2], int), *counts[:, 0]]
            whole = unions.node(0, unions.n_atoms)
            if _is_finite(whole) and not whole.slack.any():  # the sums of a sparse X are exact
                return unions
            if all(is_benign(unions.of(atoms), self._intercept, self._penalty) for atoms in sets):
                return unions
        return _Unions(self._sum_atoms(codes, counts.shape[2], True))


class Fold(NamedTuple):
    """One split. Its summaries are shared, and must not be changed."""

    layer: Layer
    place: int  # in the layer
    number: int  # among all the splits

    @property
    def train(self) -> Summary:
        return self._summary(0, "training")

    @property
    def test(self) -> Summary:
        return self._summary(1, "test")

    @property
    def train_index(self) -> Indices:
        codes, counts, _ = self.layer.cut
        return np.arange(len(codes)).repeat(counts[self.place, 0][codes])

    @property
    def test_index(self) -> Indices:
        index: Any = self.layer.cut.tests[self.place]
        return np.arange(index.start, index.stop) if isinstance(index, range) else index

    def _summary(self, side: int, name: str) -> Summary:
        summary = self.layer.unions.of(self.layer.cut.counts[self.place, side])
        if not summary.tally[N_ROWS]:
            raise weightless(self.number, name)
        return summary


def weightless(number: int, side: str) -> ValueError:
    return ValueError(
        f"`sample_weight` is zero for every {side} row of split {number}. Leave out the rows of "
        "no weight, or choose another `cv`."
    )
