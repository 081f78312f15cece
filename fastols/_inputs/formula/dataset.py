"""`Dataset`: a formula joined to its data, which it can read as often as the data allows."""

import ast
import collections
import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np

from ..batches import Batch, InMemory, Wanted, no_column
from ..dates import ISO_DATE
from ..readings import Reading, other_reading
from .columns import Use
from .condition import fold_selected, open_selected
from .design import Design
from .expressions import Column, Node, Transformed, evaluating
from .integers import as_floats
from .levels import Levels
from .parse import UNNAMED_WEIGHTS, Formula
from .syntax import Side, split
from .translate import dotted
from .values import Values, columns_of_key

_T = TypeVar("_T")


class Dataset:
    """Opening one reads the data for any transform that must learn from it.

    Parameters
    ----------
    formula : str or Design
        A design brings its formula, and what that has learned of earlier data.
    data
        Anything that `open_batches` takes.
    namespace : mapping or None
        The caller's variables. None is for a model that is kept, which must be row-wise.
    weights : str or array-like, optional
        A column's name or, for a frame in memory, the weights themselves.
    keys : sequence
        Further columns for each batch to have, each given as `weights` is. A row that lacks one is
        dropped. The attribute `keys` has their names.
    keys_for : {"by", "cluster", "times"}
        The argument that gave them. A cluster's name may cross columns, as in ``a^b``.
    times : str, optional
        A column of numbers or dates for each batch to have. The caller deals with its gaps.
    drop : bool
        Whether rows with a gap are dropped, rather than an error.
    options : mapping
        The fields of `FileOptions`.
    as_patsy : bool
        As in `Formula`.
    keeps_offsets : bool
        Whether a file also gives its `times` as they are written, with their offsets from UTC.
    where : str, optional
        A `Condition`. The other rows are as if the data lacked them.
    is_panel : bool
        Whether the rows belong to several units, as they do with absorbed effects.
    with_parts : bool
        Whether the caller honours absorbed effects and instruments. If not, they are an error.
    """

    def __init__(
        self,
        formula: str | Design,
        data: Any,
        *,
        namespace: Mapping[str, Any] | None,
        weights: Any = None,
        keys: Sequence[Any] = (),
        keys_for: Literal["by", "cluster", "times"] = "by",
        times: str | None = None,
        keeps_offsets: bool = False,
        drop: bool = True,
        options: Mapping[str, Any],
        as_patsy: bool = False,
        where: str | None = None,
        is_panel: bool = False,
        with_parts: bool = False,
    ) -> None:
        apart: dict[str, Any] = {}

        def named(column: Any, otherwise: str) -> str:
            if isinstance(column, str):
                return column
            apart[otherwise] = column
            return otherwise

        self.keys = [
            named(key, "(times)" if keys_for == "times" else f"(cluster {j})")
            for j, key in enumerate(keys, 1)
        ]
        crossings = [key for key in self.keys if keys_for == "cluster" and "^" in key]
        self._weights = None if weights is None else named(weights, UNNAMED_WEIGHTS)
        self._drop = drop
        extras = [name for name in (*keys, weights, times) if isinstance(name, str)]
        if isinstance(formula, Design):
            known, self.formula = formula, _keeping_date_levels(formula)
        else:
            known, self.formula = None, Formula.parse(formula, None, namespace or {})
        if not with_parts:
            self.formula.require_one_part()
        required = [*self.formula.uses, *(name for name in extras if name not in crossings)]
        self.batches, self._where = open_selected(data, required, options, where, namespace or {})
        columns = self.batches.columns
        crossed = {name: columns_of_key(name, columns) for name in crossings}
        extras, self._key_columns = (
            [column for name in names for column in crossed.get(name, [name])]
            for names in (extras, self.keys)
        )
        bare = []
        if known is None:  # only now can a column be told from a variable
            text, trusted = self.formula.text, namespace is not None
            self.formula = Formula.parse(
                text, columns, namespace or {}, extras, trusted=trusted, as_patsy=as_patsy
            )
            _refuse_another_model(self.formula, is_panel)
            bare = [name for name in split(text, ()).names if "." not in name]
        for name in (*self.formula.uses, *extras, *bare):
            if name not in columns:
                raise no_column(name, columns)

        if self.formula.weights != self._weights:
            self.formula = replace(self.formula, weights=self._weights)
        if namespace is None:
            self.formula.require_row_wise()
        if isinstance(self.batches, InMemory):
            for name, column in apart.items():
                # Codes would do for clusters, but would lose the order and the spacing of times.
                is_coded = name in self.keys and keys_for != "times"
                (self.batches.attach_keys if is_coded else self.batches.attach)(name, column)
        else:
            self.formula.require_batchable()
            if apart:
                argument = "weights" if UNNAMED_WEIGHTS in apart else keys_for
                raise ValueError(
                    f"For data that is read in batches, `{argument}` must name a column."
                )
        readings = readings_of(
            self.formula, self.formula.uses, known, self._weights, self._key_columns
        )
        if times is not None:
            readings.setdefault(times, Reading(times, {"numbers"}))
            if keeps_offsets:
                readings[other_reading(times, "text")] = Reading(times, {"text"})
        self._wanted = Wanted(readings, whole=bool(self.formula.unbatchable))
        self._is_kept = namespace is None
        while ready := self._ready_to_learn():
            self._learn(ready)

    def fold(
        self,
        add: Callable[[_T | None, Values], _T],
        merge: Callable[[_T, _T], _T],
        total: _T | None = None,
    ) -> _T | None:
        """Read the data once more, and do what `Batches.fold` does with each batch's values."""
        step = functools.partial(_add_values, add, self._reader())
        return self._fold(step, merge, total)

    def _fold(self, add: Callable[..., _T], merge: Any, total: _T | None = None) -> _T | None:
        total = fold_selected(self.batches, self._wanted, self._where, add, merge, total)
        if total is None and self._where and not self._is_kept:
            raise self._where.unmet()
        return total

    def values(self) -> Values:
        """Return the values of all the rows of a frame in memory."""
        if not isinstance(self.batches, InMemory):
            raise TypeError("`data` must be a frame in memory, or a dict of columns.")
        batch = self.batches.batch
        if self._where and not (batch := self._where.select(batch, self._wanted.columns)).n_rows:
            raise self._where.unmet()
        return self._reader()(batch)

    def require_repeatable(self, purpose: str) -> None:
        if not self.batches.repeatable:
            raise ValueError(
                f"{purpose} must read the data twice, but an iterator gives it only once. Pass a "
                "list of frames, a path, or an object that starts afresh each time it is iterated."
            )
        self.batches.is_reread = True

    def _reader(self) -> Callable[[Batch], Values]:
        return functools.partial(_read, self.formula, self._weights, self._key_columns, self._drop)

    def _ready_to_learn(self) -> list[Transformed]:
        """Return the transforms yet to learn whose inputs depend on no other such."""
        learned = self.formula.learned
        waiting = {node.text: node for node in self.formula.learners if node.text not in learned}

        def is_waiting(node: Node) -> bool:
            return isinstance(node, Transformed) and node.text in waiting

        return [node for node in waiting.values() if not any(map(is_waiting, node.argument.walk()))]

    def _learn(self, nodes: list[Transformed]) -> None:
        self.require_repeatable(f"`{nodes[0].text}`")
        learned = self.formula.learned

        def merge(first: list[Any], second: list[Any]) -> list[Any]:
            return [
                node.transform.merge(*pair)
                for node, *pair in zip(nodes, first, second, strict=True)
            ]

        def add(total: list[Any] | None, batch: Batch) -> list[Any]:
            seen = []
            for node in nodes:
                with evaluating(node.text):
                    x = node.input(batch, learned)
                    seen.append(node.transform.observe(np.ma.getdata(x)[np.isfinite(as_floats(x))]))
            return seen if total is None else merge(total, seen)

        if (observed := self._fold(add, merge)) is None:
            raise no_rows()
        lessons = {}
        for node, seen in zip(nodes, observed, strict=True):
            with evaluating(node.text):
                lessons[node.text] = node.transform.learn(seen)
        self.formula = replace(self.formula, learned=learned | lessons)


def _keeping_date_levels(known: Design) -> Formula:
    """Return a design's formula, in which dates stay levels where they already are."""
    dated = {
        name: replace(known.formula.factors[name], use="labels")
        for name, shape in known.shapes.items()
        if isinstance(shape, Levels) and re.match(ISO_DATE, str(shape.seen[0]))
    }
    return replace(known.formula, factors=known.formula.factors | dated) if dated else known.formula


def _refuse_another_model(formula: Formula, is_panel: bool) -> None:
    """Raise for a new formula that would not be the model that it looks like."""
    parts = split(formula.text, ())
    if is_panel or formula.effects:
        _refuse_bare_lags(parts.left + parts.right + parts.endogenous + parts.instruments)
    if parts.subtracts_target:
        raise ValueError(
            f"The minus before the tilde in {formula.text!r} would only remove a target. Put "
            "arithmetic in `I(...)`."
        )
    sides = [*formula.terms, *((target.name,) for target in formula.targets)]
    counts = collections.Counter(map(frozenset, sides if formula.endogenous else ()))
    for term in formula.endogenous + formula.instruments:
        if counts[frozenset(term)] > 1:
            raise ValueError(
                f"`{formula.name_of(term)}` is in two parts of {formula.text!r}. Write it once: "
                "exogenous terms before the bar, which are their own instruments, then `| "
                "endogenous ~ instruments`."
            )
    if formula.intercept and ("Intercept",) in formula.terms:
        raise ValueError(
            "A column is called Intercept, as the formula's own is. Rename it, leave it out with "
            "`- Intercept`, or use it in place of the formula's with `- 1`."
        )


def _refuse_bare_lags(terms: Side) -> None:
    expressions = (written.syntax() for term in terms for written in term if not written.is_name)
    for node in itertools.chain.from_iterable(map(ast.walk, expressions)):
        if not (isinstance(node, ast.Call) and dotted(node.func) == "lag"):
            continue
        if not {"by", "time"} & {keyword.arg for keyword in node.keywords}:
            raise ValueError(
                f"`{ast.unparse(node)}` takes the row above, which in a panel may be another "
                f"unit's. Name the unit and the time, as in `{ast.unparse(node)[:-1]}, by=firm, "
                "time=year)`."
            )


def readings_of(
    formula: Formula,
    uses: Mapping[str, set[Use]],
    known: Design | None,
    weights: str | None = None,
    keys: Sequence[str] = (),
) -> dict[str, Reading]:
    """Return the columns with these uses, each read as a `known` design first found it."""
    ways = {name: set(own) for name, own in uses.items()}
    if known:
        for name, use in known.uses.items():
            column = known.formula.factors[name].expression
            # Words are left to show their own kind, so that a day of numbers cannot join them.
            if isinstance(column, Column) and not known.has_only_words(name):
                ways[column.name] = ways[column.name] - {"either"} | {use}
    if weights is not None:
        ways.setdefault(weights, set()).add("numbers")
    for key in keys:
        ways.setdefault(key, {"labels"})
    levels = _known_levels(formula, known)
    return {name: Reading(name, own, levels.get(name, ())) for name, own in ways.items()}


def _known_levels(formula: Formula, known: Design | None) -> dict[str, set[str]]:
    """Return, by column, the names of the levels that a formula lists or a design has met."""
    levels: dict[str, set[str]] = {}
    for name, factor in formula.factors.items():
        shape = known.shapes.get(name) if known else None
        keys = factor.levels or (shape.seen if isinstance(shape, Levels) else ())
        if keys and isinstance(factor.expression, Column):
            levels.setdefault(factor.expression.name, set()).update(map(str, keys))
    return levels


def _read(
    formula: Formula, weights: str | None, keys: Sequence[str], drop: bool, batch: Batch
) -> Values:
    values = Values(formula, batch, weights, keys)
    if not drop:
        values.require_complete()
    return values


def _add_values(
    add: Callable[[Any, Values], _T], read: Callable[[Batch], Values], total: Any, batch: Batch
) -> _T:
    return add(total, read(batch))


def no_rows() -> ValueError:
    return ValueError("`data` has no rows.")
