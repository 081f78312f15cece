"""`Condition`: the text of `where`, which selects rows. It is never run as Python."""

import ast
import functools
import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
import pandas
from numpy.typing import NDArray

from ..batches import Batch, Batches, Wanted, no_column, open_batches
from ..dates import ANY_DATE
from ..key_rule import time_in
from ..readings import Reading
from .columns import gaps_in, in_days, is_iso, kinds_in, nulls_in, read_as
from .expressions import Call, Column, Constant, Node, evaluating
from .functions import COMPARISONS
from .integers import as_floats
from .tokens import Written, shortened, tokens_of
from .translate import Translator

_T = TypeVar("_T")

# Each row's truth as 0 or 1, or a half if a gap leaves it open. So "and" is the least of some, and
# "or" the greatest.
_Test = Callable[[Batch], NDArray[np.float64]]
_OPEN = 0.5

# As words, they bind less tightly than a comparison, which is how Stata and pandas read them.
_WORDS = {"&": "and", "|": "or", "~": "not", "!": "not"}
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_OWN = "(where) "  # a file reads these columns apart, so that they change no term's type
_NUMBERS, _DATES = "numbers", "dates or durations"  # as `kinds_in` names them
_MISMATCHES = {
    _NUMBERS: "it compares numbers with a date",
    _DATES: "it compares dates with something else. Write a date as '2024-10-31', in quotes",
}


class _Days(float):
    """A date in a condition, counted as a column of dates is."""


class Condition:
    """`columns` and `namespace` are as for `Translator`."""

    def __init__(
        self, text: str, columns: Collection[str] | None, namespace: Mapping[str, Any]
    ) -> None:
        if not isinstance(text, str):
            raise TypeError(
                f'`where` must be a string such as "year >= 2000"; got {type(text).__name__}.'
            )
        self.text = shortened(" ".join(text.split()))
        self._translator = Translator(columns, namespace, trusted=False)
        self._is_resolved = columns is not None  # until then, a variable may hide a column
        self.uses: dict[str, set[str]] = {}
        self._unfit: set[tuple[str, str]] = set()  # a column, and a kind that it must not be
        tokens = tokens_of(text)
        if "=" in tokens:
            raise ValueError(f"The condition {self.text!r} has `=`. To compare, write `==`.")
        words = " ".join(_WORDS.get(token, token) for token in tokens)
        self._test = self._parsed(Written(words, False).syntax())
        del self._translator  # whose variables must not be sent to Dask's workers

    @property
    def readings(self) -> dict[str, Reading]:
        return {_OWN + name: Reading(name, uses) for name, uses in self.uses.items()}

    def select(self, batch: Batch, wanted: Sequence[str]) -> Batch:
        """Return the rows for which it is true, with the `wanted` columns at least."""
        own = batch
        if batch.is_from_file:
            wanted = [title for title in batch.columns if not title.startswith(_OWN)]
            titles = batch.columns.keys() - wanted
            own = batch._replace(columns={t.removeprefix(_OWN): batch.columns[t] for t in titles})
        with evaluating(self.text):
            for name, kind in self._unfit:
                is_unfit = kind in kinds_in(own, [name], {}, {}).values()
                if is_unfit and own.column(name).dtype != nw.Duration:
                    raise ValueError(_MISMATCHES[kind])
            rows = np.flatnonzero(self._test(own) == 1)
        if len(rows) == batch.n_rows:
            return batch._replace(columns={title: batch.column(title) for title in wanted})
        columns = {title: batch.column(title)[rows] for title in wanted}
        return batch._replace(columns=columns, n_rows=len(rows), is_selection=True)

    def unmet(self) -> ValueError:
        return ValueError(f"No row of the data meets the condition {self.text!r}.")

    def _parsed(self, node: ast.expr) -> _Test:
        match node:
            case ast.BoolOp(operator, parts):
                join = np.minimum if isinstance(operator, ast.And) else np.maximum
                tests = list(map(self._parsed, parts))
                return lambda batch: functools.reduce(join, (test(batch) for test in tests))
            case ast.UnaryOp(ast.Not(), part):
                test = self._parsed(part)
                return lambda batch: 1 - test(batch)
            case ast.Compare(first, [_, _, *_] as comparisons, others):
                pairs = zip(itertools.pairwise([first, *others]), comparisons, strict=True)
                links: list[ast.expr] = [ast.Compare(a, [way], [b]) for (a, b), way in pairs]
                return self._parsed(ast.BoolOp(ast.And(), links))
            case ast.Compare(left, [ast.NotIn()], right):
                return self._parsed(ast.UnaryOp(ast.Not(), ast.Compare(left, [ast.In()], right)))
            case ast.Compare(left, [ast.In()], [right]):
                node = ast.Call(ast.Attribute(ast.Name("np"), "isin"), [left, right], [])
            case ast.Compare(left, [comparison], [right]) if isinstance(comparison, _ORDERS):
                node = ast.Compare(_in_days(left), [comparison], [_in_days(right)])
            case ast.Call(ast.Name("missing"), [part], []):
                return functools.partial(_is_missing, self._expression(part, "either"))
        return functools.partial(_truth, self._expression(node, "numbers"))

    def _expression(self, node: ast.expr, use: Any) -> Node:
        tree = self._translator.expression(node, use)
        for part in tree.walk():
            if self._is_resolved and not isinstance(part, Call | Column | Constant):
                raise ValueError(
                    f"Cannot select rows by `{ast.unparse(node)}`. A condition may have columns, "
                    "constants, the known row-wise functions, comparisons, `in [...]`, "
                    "`missing(x)`, `and`, `or` and `not`."
                )
            if isinstance(part, Column):
                self.uses.setdefault(part.name, set()).add(part.use)
            elif isinstance(part, Call) and part.function in COMPARISONS:
                for side, other in itertools.permutations(part.arguments):
                    if isinstance(side, Column):
                        self._match_dates(side.name, other)
        return tree

    def _match_dates(self, name: str, other: Node) -> None:
        """Have ISO text match any spelling of its instant, and note what the column cannot hold."""

        def key(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(key, value))
            if isinstance(value, _Days):
                self._unfit.add((name, _NUMBERS))
            elif is_iso(value):
                return time_in(value) or value
            elif not isinstance(value, str) or re.fullmatch(ANY_DATE, value):
                self._unfit.add((name, _DATES))
            return value

        if isinstance(other, Constant):
            other.value = key(other.value)
        elif not any(isinstance(part, Column) for part in other.walk()):
            self._unfit.add((name, _DATES))  # without quotes, 2024-10-31 is arithmetic


def _in_days(node: ast.expr) -> ast.expr:
    if not is_iso(text := getattr(node, "value", None)):
        return node
    return ast.Constant(_Days(in_days(pandas.Timestamp(text).to_datetime64())))


def open_selected(
    data: Any,
    required: Sequence[str],
    options: Mapping[str, Any],
    where: str | None,
    namespace: Mapping[str, Any],
) -> tuple[Batches, Condition | None]:
    """Do what `open_batches` does, and resolve any condition against the data."""
    tested = () if where is None else Condition(where, None, namespace).uses
    batches = open_batches(data, list(dict.fromkeys([*required, *tested])), options)
    if lacking := [name for name in tested if name not in batches.columns]:
        raise no_column(lacking[0], batches.columns)
    return batches, None if where is None else Condition(where, batches.columns, namespace)


def fold_selected(
    batches: Batches,
    wanted: Wanted,
    where: Condition | None,
    add: Callable[[_T | None, Batch], _T],
    merge: Callable[[_T, _T], _T],
    total: _T | None = None,
) -> _T | None:
    """Do what `Batches.fold` does, with the rows that meet any condition."""
    if where is None:
        return batches.fold(wanted, add, merge, total)
    both = wanted._replace(readings={**wanted.readings, **where.readings})
    step = functools.partial(_add_selected, add, where, wanted.columns)
    return batches.fold(both, step, merge, total)


def _add_selected(
    add: Callable[..., Any], where: Condition, wanted: Sequence[str], total: Any, batch: Batch
) -> Any:
    batch = where.select(batch, wanted)
    return add(total, batch) if batch.n_rows else total


def _truth(tree: Node, batch: Batch) -> NDArray[np.float64]:
    result: Any = tree.result(batch, {})
    result = result if isinstance(result, np.ndarray) else read_as(result, "it", "numbers")
    values = as_floats(result)
    if (abs(values * (values - 1)) > 0).any():
        raise ValueError("it must be true or false in each row. Compare it, as in `x != 0`")
    return np.nan_to_num(values, nan=_OPEN)


def _is_missing(tree: Node, batch: Batch) -> NDArray[np.float64]:
    values = tree.result(batch, {})
    gaps = gaps_in(values) if isinstance(values, np.ndarray) else nulls_in(values, "it")
    return gaps.astype(np.float64)
