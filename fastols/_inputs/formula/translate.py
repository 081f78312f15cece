"""Turn the Python syntax of a factor into an expression tree, without running any of it."""

import ast
import builtins
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas

from ..batches import no_column
from .columns import Use
from .expressions import Call, Column, Constant, Node, Transformed
from .functions import CONSTANTS, GLOBALS, OPERATORS, ROW_WISE, accepts, among, equal, unequal
from .interpreted import Python, with_hooks
from .transforms import TRANSFORMS

_LONGEST_CONSTANT = 10_000
_SEQUENCES = (list, tuple, range, np.ndarray, pandas.Index, pandas.api.extensions.ExtensionArray)


class _UnknownError(Exception):
    """An expression is not made of listed functions, columns and constants alone."""


def dotted(node: ast.AST) -> str:
    """Return the text of a name such as ``np.log``, or "" for anything else."""
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _plain(value: Any) -> Any:
    """Return a number, a string or a short sequence of them as a JSON value."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    is_sequence = isinstance(value, _SEQUENCES) and getattr(value, "shape", None) != ()
    if is_sequence and len(value) <= _LONGEST_CONSTANT:
        return [_plain(item) for item in value]
    raise _UnknownError


class Translator:
    """Resolves a name as a column, then as one of ours, and last as the caller's.

    Parameters
    ----------
    columns : collection of str, or None
        With None, any name that is not a constant is taken for a column, and `Python` nodes
        are left empty.
    namespace : mapping
        The caller's variables. The plain values that are used end up in `constants`.
    trusted : bool
        Whether the caller wrote the formula. If not, no `Python` node will ever run.
    """

    def __init__(
        self, columns: Collection[str] | None, namespace: Mapping[str, Any], trusted: bool
    ) -> None:
        self._columns, self._namespace, self._trusted = columns, namespace, trusted
        self.constants: dict[str, Any] = {}

    def column(self, name: str, use: Use) -> Column:
        if self._columns is not None and name not in self._columns:
            raise no_column(name, self._columns)
        return Column(name, use)

    def expression(self, node: ast.expr, use: Use) -> Node:
        """Return the tree of an expression that depends on some column."""
        if isinstance(node, ast.Name):
            return self.column(node.id, use)
        if isinstance(node, ast.Starred):
            raise ValueError(f"`{ast.unparse(node)}` must be one column. Leave out the star.")
        constants = dict(self.constants)
        try:
            tree = self._known(node, use)
        except _UnknownError:
            self.constants = constants  # a variable with a value for each row must not be saved
            tree = self._python(node)
        if self._columns is not None and not any(isinstance(part, Column) for part in tree.walk()):
            raise ValueError(
                f"`{ast.unparse(node)}` uses no column of the data. Add its values as a column."
            )
        return tree

    def option(self, node: ast.expr) -> Any:
        """Return the value of an argument that must be a constant."""
        try:
            return self._constant(node)
        except _UnknownError:
            raise ValueError(
                f"`{ast.unparse(node)}` must be a number, a string or a list of them, written out "
                "or held in a variable."
            ) from None

    def options(self, call: ast.Call, skip: int = 0) -> tuple[list[Any], dict[str, Any]]:
        keywords = {str(keyword.arg): self.option(keyword.value) for keyword in call.keywords}
        return [self.option(argument) for argument in call.args[skip:]], keywords

    def _column_name(self, node: ast.AST) -> str | None:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                return name
        name = dotted(node)
        if self._columns is not None:
            return name if name and name in self._columns else None
        if not name or name in CONSTANTS:
            return None
        value = self._namespace.get(name)
        return None if np.isscalar(value) or isinstance(value, list | tuple) else name

    def _constant(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return _plain(value)
            case ast.UnaryOp(ast.USub(), operand):
                if isinstance(number := self._constant(operand), int | float):
                    return -number
            case ast.List(items) | ast.Tuple(items):
                return [self._constant(item) for item in items]
            case ast.Name(name) if name in self._namespace:
                self.constants[name] = _plain(self._namespace[name])
                return self.constants[name]
        if dotted(node) in CONSTANTS:
            return CONSTANTS[dotted(node)]
        raise _UnknownError

    def _known(self, node: ast.expr, use: Use = "numbers") -> Node:
        if (name := self._column_name(node)) is not None:
            return self.column(name, use)
        match node:
            case ast.Call(ast.Name("I"), [inner], []):
                return self._known(inner, use)
            case ast.Call(ast.Name(name)) if name in TRANSFORMS:
                return self._transformed(node, name)
            case ast.Call(callee, operands, []) if dotted(callee) in ROW_WISE:
                function = ROW_WISE[dotted(callee)]
                if not accepts(function, len(operands)):
                    raise ValueError(f"`{ast.unparse(node)}` has the wrong number of arguments.")
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                function, operands = OPERATORS[type(operator)], [left, right]
            case ast.Compare(left, [comparison], [right]) if type(comparison) in OPERATORS:
                function, operands = OPERATORS[type(comparison)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                function, operands = OPERATORS[type(sign)], [operand]
            case _:
                value = self._constant(node)
                if isinstance(value, list) or (isinstance(value, str) and use == "numbers"):
                    raise _UnknownError
                return Constant(value)
        if function is among:
            if not isinstance(values := self._constant(operands[1]), list) or not values:
                raise _UnknownError
            return _comparison(Call(among, (self._known(operands[0], "either"), Constant(values))))
        if function in (equal, unequal):
            sides = tuple(self._known(side, "either") for side in operands)
            return _comparison(Call(function, sides))
        return Call(function, tuple(map(self._known, operands)))

    def _transformed(self, call: ast.Call, name: str) -> Transformed:
        text = ast.unparse(call)
        arguments, keywords = self.options(call, skip=1)
        if not call.args:
            raise ValueError(f"`{text}` needs a column as its first argument.")
        try:
            transform = TRANSFORMS[name](*arguments, **keywords)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Cannot use `{text}`: {error}.") from None
        return Transformed(text, transform, self.expression(call.args[0], "numbers"))

    def _python(self, node: ast.expr) -> Python:
        inputs: dict[str, Node] = {}
        if self._columns is None:
            return Python("", inputs, None)
        body = self._hoisted(ast.parse(ast.unparse(node), mode="eval").body, inputs)
        if not self._trusted:
            return Python("", inputs, None)
        variables = [part for part in ast.walk(body) if isinstance(part, ast.Name)]
        local = {part.id for part in variables if isinstance(part.ctx, ast.Store)}
        local |= {part.arg for part in ast.walk(body) if isinstance(part, ast.arg)}
        outer = {part.id for part in variables} - local - {*inputs, *GLOBALS}
        unknown = sorted(outer - {*self._namespace, *vars(builtins)})
        if unknown:
            raise ValueError(
                f"`{ast.unparse(node)}` uses {unknown[0]!r}, which is not a column of the data, a "
                "known function or a variable of the caller."
            )
        names = {name: self._namespace[name] for name in outer if name in self._namespace}
        return Python(with_hooks(body, inputs), inputs, names)

    def _hoisted(self, node: Any, inputs: dict[str, Node]) -> Any:
        """Move the columns and transforms in some syntax to `inputs`, leaving variables."""
        if isinstance(node, list):
            return [self._hoisted(item, inputs) for item in node]
        if not isinstance(node, ast.AST):
            return node
        callee = dotted(node.func) if isinstance(node, ast.Call) else ""
        if isinstance(node, ast.expr) and (self._column_name(node) or callee in TRANSFORMS):
            variable = node.id if isinstance(node, ast.Name) else f"_input{len(inputs)}"
            inputs[variable] = self._known(node, "either")
            return ast.Name(variable, ast.Load())
        for field, child in ast.iter_fields(node):
            if not (field == "func" and callee.isidentifier()):
                setattr(node, field, self._hoisted(child, inputs))
        return node


def _comparison(call: Call) -> Call:
    """Have a column that is compared with text read as labels, so that "007" stays text."""
    constants = [side.value for side in call.arguments if isinstance(side, Constant)]
    if np.asarray(constants).dtype.kind == "U":
        for side in call.arguments:
            if isinstance(side, Column):
                side.use = "labels"
    return call
