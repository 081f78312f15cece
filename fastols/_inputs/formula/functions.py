"""The functions whose value in a row depends on that row alone, and that do nothing else."""

import ast
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..key_rule import key_of, places_among
from .columns import Coded, as_series, read_labels
from .lags import lag

Function = Callable[..., Any]


def _as_labels(value: Any) -> Coded:
    if isinstance(value, Coded):
        return value
    if np.ndim(value):
        return read_labels(as_series(value), "it")
    return Coded(np.zeros((), np.intp), [key_of(value)])


def equal(a: Any, b: Any) -> Any:
    """Compare numbers by value, and anything else as keys."""
    if not (isinstance(a, Coded | str) or isinstance(b, Coded | str)):
        return np.equal(a, b)
    a, b = sorted(map(_as_labels, (a, b)), key=lambda side: -side.codes.ndim)
    return np.array([*places_among(a.levels, b.levels), -1])[a.codes] == b.codes


def unequal(a: Any, b: Any) -> Any:
    return ~equal(a, b)


def among(x: Any, values: list[Any]) -> Any:
    """Return where x is `equal` to any of the values, in one pass however many they are."""
    if isinstance(x, np.ndarray) and all(isinstance(value, int | float) for value in values):
        return np.isin(x, np.array(values, x.dtype if x.dtype.kind == "f" else None))
    x, keys = _as_labels(x), list(dict.fromkeys(map(key_of, values)))
    return np.array([*places_among(x.levels, keys), -1])[x.codes] >= 0


def where(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b)


def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    return np.clip(a, a_min, a_max)


def _round(a: Any, decimals: float = 0) -> Any:
    return np.round(a, int(decimals))


def _logical(function: np.ufunc) -> Function:
    def apply(*operands: Any) -> Any:
        if any(np.any(np.abs(operand * (operand - 1.0)) > 0) for operand in operands):
            raise ValueError("&, |, ^ and ~ need operands that are true or false")
        return function(*operands)

    return apply


OPERATORS: dict[type[ast.AST], Function] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: _logical(np.logical_and),
    ast.BitOr: _logical(np.logical_or),
    ast.BitXor: _logical(np.logical_xor),
    ast.Invert: _logical(np.logical_not),
    ast.Eq: equal,
    ast.NotEq: unequal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}

_MODULES = ("np", "numpy")
_UFUNCS = """
    abs absolute sign sqrt cbrt square power exp exp2 expm1 log log2 log10 log1p floor ceil trunc
    rint mod minimum maximum hypot sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh
    arccosh arctanh deg2rad rad2deg radians degrees logical_and logical_or logical_not
"""
_NUMPY: dict[str, Function] = {name: getattr(np, name) for name in _UFUNCS.split()}
_NUMPY |= {"where": where, "clip": _clip, "round": _round, "isin": among}

ROW_WISE: dict[str, Function] = {
    **{name: _NUMPY[name] for name in ("abs", "sqrt", "exp", "exp2", "log", "log2", "log10")},
    **{f"{module}.{name}": _NUMPY[name] for module in _MODULES for name in _NUMPY},
}

COMPARISONS = {equal, unequal, among, np.less, np.less_equal, np.greater, np.greater_equal}
TESTS = {
    *COMPARISONS,
    *(OPERATORS[operator] for operator in (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert)),
    *(np.logical_and, np.logical_or, np.logical_not),
}
# Those that jump, so that the last bit of an operand can matter.
STEPS = {
    *COMPARISONS,
    np.floor_divide,
    np.mod,
    np.floor,
    np.ceil,
    np.trunc,
    np.rint,
    np.sign,
    _round,
}
# Those that are exact on integers.
WHOLE = {
    *(*COMPARISONS, np.add, np.subtract, np.multiply, np.floor_divide, np.mod, np.negative),
    *(np.positive, np.abs, np.minimum, np.maximum, where, _clip),
}

CONSTANTS = {
    f"{module}.{name}": getattr(np, name)
    for module in _MODULES
    for name in ("pi", "e", "nan", "inf")
}


def _identity(x: Any) -> Any:
    return x


# What an expression that is left to Python can always see.
GLOBALS = {
    "np": np,
    "I": _identity,
    "lag": lag,
    **{name: f for name, f in ROW_WISE.items() if "." not in name},
}


def accepts(function: Function, n_arguments: int) -> bool:
    """Return whether a function takes so many inputs. A ufunc would write into one more."""
    if isinstance(function, np.ufunc):
        return n_arguments == function.nin
    try:
        inspect.signature(function).bind(*range(n_arguments))
    except TypeError:
        return False
    return True
