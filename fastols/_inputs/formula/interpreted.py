"""The one kind of expression that is handed to Python, and what it keeps of the fitted rows."""

import ast
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from ..batches import Batch
from ..table import pandas_index
from .columns import as_series
from .expressions import MISTAKES, Node
from .functions import GLOBALS
from .integers import with_gaps
from .transforms import Learned

_KEEP, _COMPARED = "_fastols_keep", "_fastols_compared"
_COMPARING = {"eq", "ne", "lt", "le", "gt", "ge", "between", "isin"}  # methods of a series
_MINDS_GAPS = re.compile(r"\b(isna|isnan|isnull|notna|notnull|isfinite)\b")
_TRIED_ROWS = (3, 1000)


@dataclass
class Python(Node):
    """It sees whole columns as pandas series, gaps included. The first are the fitted ones.

    A single value that it takes from those, such as a mean, is kept for later rows. If it depends
    on the other rows in any other way than a lag does, it refuses all but the fitted ones. A row in
    which it compares a gap is a gap.
    """

    code: str
    inputs: dict[str, Node]
    names: dict[str, Any] | None  # the caller's; None if the formula was loaded
    _scalars: dict[int, Any] = field(default_factory=dict)
    _is_fitted: bool = False
    _only_rows: int | None = None  # a hash of the fitted rows, if no others will do

    @property
    def batchable(self) -> bool:
        return False

    @property
    def children(self) -> tuple[Node, ...]:
        return tuple(self.inputs.values())

    def result(self, batch: Batch, learned: Mapping[str, Learned], narrow: bool = False) -> Any:
        if self.names is None:
            raise ValueError(
                "it is not made of known functions alone, and a model that was saved or pickled "
                "never runs other code. Fit the model again, with that term as a column of the data"
            )
        inputs = {
            name: _for_python(node.result(batch, learned)) for name, node in self.inputs.items()
        }
        values = self._run(inputs, batch.n_rows)
        if not self._is_fitted:
            self._is_fitted = True
            if self._depends_on_other_rows(inputs, values):
                self._only_rows = _hashed([values, *inputs.values()])
        elif self._only_rows is not None and self._only_rows != _hashed([values, *inputs.values()]):
            raise ValueError(
                "its value in a row depends on the other rows, so it would mean something else in "
                "rows that were not fitted. Fit the model with that term as a column of the data"
            )
        return np.asarray(values, np.float64) if np.ndim(values) == 2 else as_series(values)

    def _run(self, inputs: dict[str, Any], n_rows: int) -> Any:
        gaps = np.zeros(n_rows, bool)

        def compared(side: Any) -> Any:
            if getattr(side, "shape", None) == (n_rows,):
                gaps[np.asarray(pandas.isna(side))] = True
            return side

        hooks = {_KEEP: self._keep, _COMPARED: compared}
        values = eval(self.code, {**(self.names or {}), **GLOBALS, **inputs, **hooks})
        if np.shape(values)[:1] != (n_rows,) or np.ndim(values) > 2:
            raise ValueError(
                f"it must have a value for each of {n_rows} rows, but its shape is "
                f"{np.shape(values)}"
            )
        given = (index for index in map(pandas_index, inputs.values()) if index is not None)
        if (index := pandas_index(values)) is not None and not index.equals(next(given, index)):
            raise ValueError(
                "its pandas index differs from the data's, so its rows may belong elsewhere. Keep "
                "the data's order, or add `.to_numpy()` to pair rows by position"
            )
        return _without(values, gaps) if gaps.any() else values

    def _keep(self, place: int, value: Any) -> Any:
        if not self._is_fitted and pandas.api.types.is_scalar(value):
            self._scalars[place] = value
        return self._scalars.get(place, value)

    def _depends_on_other_rows(self, inputs: dict[str, Any], values: Any) -> bool:
        """Try some runs of rows alone. Each value must then be the same, or missing."""
        n_rows = len(values)
        for size in _TRIED_ROWS:
            rows = slice(n_rows // 3, min(n_rows // 3 + size, n_rows - n_rows // 3))
            some = {name: _sliced(column, rows) for name, column in inputs.items()}
            try:
                alone = self._run(some, rows.stop - rows.start)
            except MISTAKES:  # which shows nothing: it may need more rows, or the caller's
                continue
            if not _agree(alone, _sliced(values, rows)):
                return True
        return False


def with_hooks(body: ast.expr, inputs: Mapping[str, Node]) -> str:
    """Return code that shows `Python` what it compares, and each step that may give one value."""
    places, minds_gaps = itertools.count(), _MINDS_GAPS.search(ast.unparse(body))

    def hooked(node: Any, marks_gaps: bool) -> Any:
        if isinstance(node, list):
            return [hooked(item, marks_gaps) for item in node]
        if (
            not isinstance(node, ast.AST)
            or isinstance(node, ast.Lambda)
            or hasattr(node, "generators")
        ):
            return node  # a step that runs many times has no one value
        for name, child in ast.iter_fields(node):
            setattr(node, name, hooked(child, marks_gaps and name != "slice"))
        if marks_gaps and isinstance(node, ast.Compare):
            node.left, *node.comparators = (
                _call(_COMPARED, side) for side in (node.left, *node.comparators)
            )
        elif marks_gaps and isinstance(node, ast.Attribute) and node.attr in _COMPARING:
            node.value = _call(_COMPARED, node.value)
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        if isinstance(node, ast.Call | ast.Subscript) and any(name in inputs for name in names):
            return _call(_KEEP, ast.Constant(next(places)), node)
        return node

    return ast.unparse(hooked(body, not minds_gaps))


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments), [])


def _without(values: Any, gaps: NDArray[np.bool_]) -> Any:
    if np.ndim(values) == 2:
        return with_gaps(np.asarray(values, np.float64), gaps)
    series = pandas.Series(values)
    return (series.convert_dtypes() if series.dtype.kind in "biu" else series).mask(gaps)


def _for_python(values: Any) -> Any:
    return values if isinstance(values, np.ndarray) else values.to_pandas()


def _sliced(values: Any, rows: slice) -> Any:
    return getattr(values, "iloc", values)[rows]


def _agree(alone: Any, together: Any) -> bool:
    alone, together = np.asarray(alone), np.asarray(together)
    if alone.shape != together.shape:
        return False
    present = ~pandas.isna(alone)
    alone, together = alone[present], together[present]
    if pandas.isna(together).any():
        return False
    if alone.dtype.kind != "f" or together.dtype.kind != "f":
        return bool((alone == together).all())
    size = np.abs(together[np.isfinite(together)]).max(initial=0)
    return np.allclose(alone, together, 0, size * np.sqrt(np.finfo(alone.dtype).eps))


def _hashed(columns: list[Any]) -> int:
    """Return a hash of some rows that their order does not change."""
    table = pandas.concat([pandas.DataFrame(np.asarray(column)) for column in columns], axis=1)
    return int(pandas.util.hash_pandas_object(table, index=False).to_numpy().sum())
