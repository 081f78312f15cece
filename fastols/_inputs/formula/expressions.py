"""The expression behind a factor, as a tree, and its value on a batch.

Only a `Python` node hands anything to the interpreter. The others apply listed functions.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas
from numpy.typing import NDArray

from ..batches import Batch
from ..table import pandas_index
from .columns import as_series, gaps_in, kind_of, read_labels, read_numbers
from .functions import GLOBALS, Function
from .transforms import Learned

Use = Literal["numbers", "labels", "either"]

# What an expression raises if it does not suit the data.
_MISTAKES = (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError)


@dataclass
class Scope:
    """What one expression is evaluated on, and the gaps that it met in its inputs."""

    batch: Batch
    learned: Mapping[str, Learned]
    gaps: list[NDArray[np.bool_]] = field(default_factory=list)


class Node:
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

    def result(self, batch: Batch, learned: Mapping[str, Learned]) -> Any:
        """Return a series, or a float array with NaN where an input has a gap."""
        scope = Scope(batch, learned)
        values = self.operand(scope)
        gaps = np.any(scope.gaps, axis=0)
        if values.dtype == bool:
            return as_series(pandas.arrays.BooleanArray(values, gaps))
        return np.where(gaps, np.nan, values.T).T if gaps.any() else values


@dataclass
class Constant(Node):
    value: Any

    def operand(self, scope: Scope) -> Any:
        return self.value


@dataclass
class Column(Node):
    name: str
    use: Use

    def operand(self, scope: Scope) -> Any:
        series = scope.batch.column(self.name)
        kind = kind_of(series, self.name) if self.use == "either" else self.use
        if kind == "labels":
            coded = read_labels(series, self.name)
            scope.gaps.append(gaps_in(coded))
            return coded
        values = read_numbers(series, self.name).astype(np.float64, copy=False)
        scope.gaps.append(gaps_in(values))
        return values

    def result(self, batch: Batch, learned: Mapping[str, Learned]) -> Any:
        return batch.column(self.name)


@dataclass
class Call(Node):
    function: Function
    arguments: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    def operand(self, scope: Scope) -> Any:
        return self.function(*(_widened(argument.operand(scope)) for argument in self.arguments))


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

    def input(self, batch: Batch, learned: Mapping[str, Learned]) -> NDArray[np.float64]:
        x = self.argument.result(batch, learned)
        x = x if isinstance(x, np.ndarray) else read_numbers(x, self.text)
        if x.ndim != 1:
            raise ValueError(f"it takes one column, but was given {x.shape[1]}")
        return x.astype(np.float64, copy=False)

    def operand(self, scope: Scope) -> Any:
        x = self.input(scope.batch, scope.learned)
        scope.gaps.append(gaps_in(x))
        return self.transform.apply(x, scope.learned[self.text] if self.transform.learns else {})


@dataclass
class Python(Node):
    """Any other expression. It sees whole columns as pandas series, gaps included."""

    code: str
    inputs: dict[str, Node]
    names: dict[str, Any] | None  # the caller's; None if the formula was loaded

    @property
    def batchable(self) -> bool:
        return False

    @property
    def children(self) -> tuple[Node, ...]:
        return tuple(self.inputs.values())

    def result(self, batch: Batch, learned: Mapping[str, Learned]) -> Any:
        if self.names is None:
            raise ValueError(
                "it is not made of known functions alone, and a model that was saved or pickled "
                "never runs other code. Fit the model again, with that term as a column of the data"
            )
        inputs = {
            name: _for_python(node.result(batch, learned)) for name, node in self.inputs.items()
        }
        values = eval(self.code, {**self.names, **GLOBALS, **inputs})
        if np.shape(values)[:1] != (batch.n_rows,) or np.ndim(values) > 2:
            raise ValueError(
                f"it must have a value for each of {batch.n_rows} rows, but its shape is "
                f"{np.shape(values)}"
            )
        labelled = [index for index in map(pandas_index, inputs.values()) if index is not None]
        if (
            labelled
            and (index := pandas_index(values)) is not None
            and not index.equals(labelled[0])
        ):
            raise ValueError(
                "its pandas index differs from the data's, so its rows may belong elsewhere. Keep "
                "the data's order, or add `.to_numpy()` to pair rows by position"
            )
        return np.asarray(values, np.float64) if np.ndim(values) == 2 else as_series(values)


def _widened(value: Any) -> Any:
    """Return booleans and integers as float64. NumPy would add booleans with `or`, or overflow."""
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(np.float64) if value.dtype.kind in "bi" else value
    return float(value) if isinstance(value, int) else value


def _for_python(values: Any) -> Any:
    return values if isinstance(values, np.ndarray) else values.to_pandas()


@contextlib.contextmanager
def evaluating(text: str) -> Iterator[None]:
    """Name the expression in any error. Its NaNs and infinities are dealt with later."""
    try:
        with np.errstate(all="ignore"):
            yield
    except _MISTAKES as error:
        raise ValueError(f"Cannot evaluate `{text}`: {str(error).rstrip('.')}.") from error
