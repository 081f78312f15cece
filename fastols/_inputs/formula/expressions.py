"""The expression behind a factor, as a tree of listed functions, and its value on a batch."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from ..batches import Batch
from .columns import Coded, Use, as_series, gaps_in, kind_of, read_as
from .functions import STEPS, TESTS, WHOLE, Function, among, where
from .integers import as_floats, exactly, is_large, with_gaps
from .transforms import Learned

# What an expression raises if it does not suit the data.
MISTAKES = (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError)


@dataclass
class Scope:
    """What one expression is evaluated on, and the gaps that it met in its inputs.

    Arithmetic is in float64. Where rounding picks a side of a step or a level, the scope is
    `narrow`: float32 stays float32, as in NumPy, so that its 0.2 is not above 0.2.
    """

    batch: Batch
    learned: Mapping[str, Learned]
    narrow: bool
    gaps: list[NDArray[np.bool_]] = field(default_factory=list)


class Node:
    in_float64 = False  # whether it widens float32 and rounds large integers, as in `Formula`

    @property
    def batchable(self) -> bool:
        """Whether this step can do without whole columns."""
        return True

    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def operand(self, scope: Scope) -> Any:
        """Return the value as an input to a listed function."""
        raise NotImplementedError

    def gives_floats(self, batch: Batch) -> bool:
        """Return whether NumPy would give floats, where all numbers here are floats."""
        return True

    def result(self, batch: Batch, learned: Mapping[str, Learned], narrow: bool = False) -> Any:
        """Return a series, or an array of numbers `with_gaps` where an input has one."""
        scope = Scope(batch, learned, narrow)
        values = self.operand(scope)
        gaps = np.any(scope.gaps, axis=0)
        if values.dtype == bool:
            return as_series(pandas.arrays.BooleanArray(values, gaps))
        return with_gaps(np.ma.getdata(values), gaps)


@dataclass
class Constant(Node):
    value: Any

    def operand(self, scope: Scope) -> Any:
        return self.value

    def gives_floats(self, batch: Batch) -> bool:
        return isinstance(self.value, float)


@dataclass
class Column(Node):
    name: str
    use: Use

    def operand(self, scope: Scope) -> Any:
        series = scope.batch.column(self.name, "labels" if self.use == "labels" else "numbers")
        is_boolean = self.use == "either" and kind_of(series) == "booleans"
        values = read_as(series, self.name, "numbers" if is_boolean else self.use)
        scope.gaps.append(gaps_in(values))
        if isinstance(values, Coded):
            return values
        is_kept = (scope.narrow and values.dtype == np.float32) or is_large(values)
        return values if is_kept and not self.in_float64 else as_floats(values)

    def gives_floats(self, batch: Batch) -> bool:
        return batch.column(self.name).dtype.is_float()

    def result(self, batch: Batch, learned: Mapping[str, Learned], narrow: bool = False) -> Any:
        return batch.column(self.name, self.use)


@dataclass
class Call(Node):
    function: Function
    arguments: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    def operand(self, scope: Scope) -> Any:
        function = self.function
        inner = replace(scope, narrow=True) if function in STEPS else scope
        operands = [argument.operand(inner) for argument in self.arguments]
        if function is among or any(isinstance(operand, Coded | str) for operand in operands):
            return function(*(np.asarray(x) if np.ma.isMaskedArray(x) else x for x in operands))
        values: Any = None
        if function in WHOLE and any(map(is_large, operands)):
            values = exactly(function, operands)
            scope.gaps += [gaps_in(x) for x in (*operands, values) if np.ndim(x) == 1]
        if values is None:
            values = function(*map(_widened, operands))
        if np.ndim(values) == 0:
            return values.item()  # which NumPy compares in the type of the other side
        return as_floats(values) if values.dtype == np.float32 and not scope.narrow else values

    def gives_floats(self, batch: Batch) -> bool:
        operands = self.arguments[self.function is where :]
        keeps_whole = self.function in {*WHOLE, *STEPS, np.power, np.square}
        return self.function not in TESTS and (
            not keeps_whole or any(operand.gives_floats(batch) for operand in operands)
        )


@dataclass
class Transformed(Node):
    text: str
    transform: Any  # from `TRANSFORMS`
    argument: Node

    @property
    def batchable(self) -> bool:
        return self.transform.in_batches or not self.transform.learns

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.argument,)

    def input(self, batch: Batch, learned: Mapping[str, Learned]) -> NDArray[Any]:
        x: Any = self.argument.result(batch, learned)
        x = x if isinstance(x, np.ndarray) else read_as(x, self.text, "numbers")
        if x.ndim != 1:
            raise ValueError(f"it takes one column, but was given {x.shape[1]}")
        return x if is_large(x) and not self.in_float64 else as_floats(x)

    def operand(self, scope: Scope) -> Any:
        x = self.input(scope.batch, scope.learned)
        scope.gaps.append(gaps_in(x))
        return self.transform.apply(x, scope.learned.get(self.text, {}))


@dataclass
class DesignColumn(Node):
    """One column of a design, such as a dummy or a product, as an expression."""

    design: Any  # a `Design`
    name: str

    def result(self, batch: Batch, learned: Mapping[str, Learned], narrow: bool = False) -> Any:
        column, values = 1 + self.design.names.index(self.name), np.empty(batch.n_rows)
        for start, rows in self.design.new_rows(batch).batches():
            values[start : start + len(rows)] = rows[:, column]
        return values


def _widened(value: Any) -> Any:
    """Return booleans and integers as float64. NumPy would add booleans with `or`, or overflow."""
    if isinstance(value, np.ndarray):
        return as_floats(value) if value.dtype.kind in "biu" else value
    return float(value) if isinstance(value, int) else value


@contextlib.contextmanager
def evaluating(text: str) -> Iterator[None]:
    """Name the expression in any error. Its NaNs and infinities are dealt with later."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MISTAKES as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise ValueError(f"Cannot evaluate `{text}`: {reason}.") from error
