"""A formula's sums for each group of rows, read in batches with memory for the groups only."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.many.group_summaries import merge_groups, new_summaries, summarise_groups
from .._engine.memory import Array
from .._engine.rows.block import N_MISSING
from .._engine.rows.faults import BadValueError
from .._engine.segments import piled
from .._inputs.formula.dataset import Dataset, no_rows
from .._inputs.formula.design import Design
from .._inputs.formula.values import Values
from .._inputs.key_rule import keys_of, places_among
from .._inputs.keys import crossed, encode_column
from .._inputs.level_index import Levels, encode_levels


class CategoryError(Exception):
    """The formula has a category, and the caller asked for none."""


class Groups(NamedTuple):
    """Some keys, and a row of `summaries` for each."""

    levels: Levels
    summaries: Array


class GroupSums(NamedTuple):
    """None of it is ever changed, since Dask may run a task twice."""

    running: Design  # whose final columns are summed
    piles: list[Groups] | None  # None if the columns changed
    orders: list[Any]  # that the type of each column of keys declares
    n_keyless: int


def sum_groups(
    dataset: Dataset, by: Sequence[str], *, with_categories: bool = True
) -> tuple[Design, Groups, int]:
    """Return the final design, every group's summary in it, and how many rows lack a key.

    If a level first appears after some rows have been summed, all are read a second time.
    """

    def read(running: Design) -> GroupSums:
        add = functools.partial(_add, running, by, with_categories)
        if (sums := dataset.fold(add, _merged)) is None:
            raise no_rows()
        return sums

    if (sums := read(Design(dataset.formula, {}))).piles is None:
        if not dataset.batches.repeatable:  # otherwise the call would have files kept in memory
            dataset.require_repeatable("A fit by group, with a level that the first batch lacks,")
        sums = read(sums.running)
    if sums.piles is None:
        raise ValueError("`data` had other levels when read again. It must stay the same.")
    design = sums.running.final
    return design, _in_order(_joined(sums.piles, design), sums.orders), sums.n_keyless


def _add(
    start: Design, by: Sequence[str], with_categories: bool, sums: GroupSums | None, values: Values
) -> GroupSums:
    known, columns = sums.running if sums else start, values.keys(by)
    running, keys = known.grown(values), crossed(columns)
    if not with_categories and running and "labels" in running.uses.values():
        raise CategoryError
    piles = None
    if running is None:  # no row is complete
        summaries = new_summaries(keys.n_levels, *_shape(known.final))
        summaries[:, N_MISSING] = np.bincount(keys.codes + 1, minlength=keys.n_levels + 1)[1:]
        piles = [Groups(keys.levels, summaries)]
    elif sums is None or _serves(sums, running):
        try:
            rows, intercept = running.final.rows(values), running.formula.intercept
            summaries = summarise_groups(rows, keys.codes, keys.n_levels, intercept)
        except BadValueError as error:
            raise ValueError(values.batch.locate(str(error))) from None
        piles = [Groups(keys.levels, summaries)]
    n_keyless = 0 if keys.complete else int(np.count_nonzero(keys.codes < 0))
    own = GroupSums(
        running or known, piles, [keys_of(np.asarray(c.declared)) for c in columns], n_keyless
    )
    return own if sums is None else _merged(sums, own)


def _merged(first: GroupSums, second: GroupSums) -> GroupSums:
    running, piles = first.running.merged(second.running), None
    if first.piles and second.piles and _serves(first, running) and _serves(second, running):
        unite = functools.partial(_joined, design=running.final)
        piles = piled(first.piles + second.piles, lambda pile: len(pile.summaries), unite)
    orders: list[Any] = [
        a if a == b else [] for a, b in zip(first.orders, second.orders, strict=True)
    ]
    return GroupSums(running, piles, orders, first.n_keyless + second.n_keyless)


def _serves(sums: GroupSums, running: Design) -> bool:
    """Return whether some sums are in the final columns of a design, or have no rows at all."""
    if sums.piles is None or not sums.running.shapes or sums.running is running:
        return sums.piles is not None
    ours, theirs = (
        [list(coding.levels) for block in design.blocks for coding in block.codings.values()]
        for design in (sums.running.final, running.final)
    )
    return ours == theirs


def _joined(piles: list[Groups], design: Design) -> Groups:
    keys = encode_levels(
        [pile.levels for pile in piles if len(pile.summaries)] or [piles[0].levels], "by"
    )
    summaries = [pile.summaries for pile in piles]
    return Groups(keys.levels, merge_groups(summaries, keys.codes, keys.n_levels, *_shape(design)))


def _in_order(groups: Groups, orders: list[Any]) -> Groups:
    """Sort groups as the same rows in memory would be, where categories keep their own order."""
    if not any(orders):
        return groups
    ranks: list[Any] = [
        places_among(keys_of(column), order) if order else encode_column(column, "by").codes
        for column, order in zip(groups.levels, orders, strict=True)
    ]
    order = np.lexsort(ranks[::-1])
    return Groups(tuple(column[order] for column in groups.levels), groups.summaries[order])


def _shape(design: Design) -> tuple[int, int]:
    return 1 + len(design.names), 1 + len(design.names) + len(design.formula.targets)
