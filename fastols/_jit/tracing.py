"""Turn straight-line Python into Numba intrinsics.

A ``@traced`` function runs once, at compile time, on `Value` stand-ins that emit one LLVM
instruction for each operation. Its loops unroll and its tuples become registers, which is
how one source yields a register tile for any CPU. Numba sees a single call, so it also
compiles far sooner than the same code as a jitted helper. A ``@record`` is a dataclass
whose properties and operators are traced in the same way.
"""

import dataclasses
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar, dataclass_transform, get_args

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import default_manager, models, register_default
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)

from .operands import BIT, DOUBLE, INTEGER, Value, builder, emitting, unify

_ANY_ARGUMENTS = [(types.VarArg(types.Any),)]

_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., Any])


class _TracedType(types.Type):
    """A Numba type whose operators and attributes come from tracing."""


class ValueType(_TracedType):
    def __init__(self, llvm_type: ir.Type) -> None:
        self.llvm_type = llvm_type
        super().__init__(f"{llvm_type.pointee}*" if llvm_type.is_pointer else str(llvm_type))


class RecordType(_TracedType):
    def __init__(self, cls: type, members: Sequence[types.Type]) -> None:
        self.cls = cls
        self.members = dict(
            zip((field.name for field in dataclasses.fields(cls)), members, strict=True)
        )
        super().__init__(f"{cls.__name__}({', '.join(map(str, members))})")

    @property
    def key(self) -> Any:
        return self.cls, self.name

    def __iter__(self) -> Iterator[types.Type]:
        return iter(self.members.values())


register_default(ValueType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm_type)
)
register_default(RecordType)(
    lambda manager, kind: models.StructModel(manager, kind, list(kind.members.items()))
)

# In a kernel these are bare pointers. Python must pass an array of that type, in C order.
Floats: TypeAlias = Annotated[Any, ValueType(DOUBLE.as_pointer())]
Integers: TypeAlias = Annotated[Any, ValueType(INTEGER.as_pointer())]

# A double where it is a kernel's argument, and a scalar or a vector inside one.
Number: TypeAlias = Annotated[Any, types.float64]

_SCALARS = {DOUBLE: types.float64, INTEGER: types.int64, BIT: types.boolean}
_BUILTINS = {float: types.float64, int: types.int64, bool: types.boolean, None: types.none}


def annotated_type(annotation: Any) -> types.Type:
    """Return the Numba type that a kernel's annotation stands for."""
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        fields = inspect.get_annotations(annotation, eval_str=True).values()
        return RecordType(annotation, list(map(annotated_type, fields)))
    return _BUILTINS[annotation] if annotation in _BUILTINS else get_args(annotation)[1]


def _parts(result: Any) -> list[Any]:
    if isinstance(result, tuple):
        return list(result)
    return [getattr(result, field.name) for field in dataclasses.fields(result)]


def _wrap(kind: types.Type, value: ir.Value) -> Any:
    """Present a Numba value to traced code."""
    if isinstance(kind, RecordType | types.BaseTuple):
        parts = [_wrap(member, builder().extract_value(value, i)) for i, member in enumerate(kind)]
        return kind.cls(*parts) if isinstance(kind, RecordType) else tuple(parts)
    return Value(value)


def _unwrap(result: Any) -> tuple[types.Type, ir.Value]:
    """Return the Numba type and the LLVM value of what traced code returned."""
    if result is None:
        return types.none, cgutils.voidptr_t(None)
    if isinstance(result, bool):
        return types.boolean, BIT(result)
    if isinstance(result, Value | int | float):
        (value,) = unify(result)
        return _SCALARS.get(value.type) or ValueType(value.type), value
    members, values = zip(*map(_unwrap, _parts(result)), strict=True)
    is_tuple = isinstance(result, tuple)
    kind = types.BaseTuple.from_types(members) if is_tuple else RecordType(type(result), members)
    pack = cgutils.pack_array if isinstance(kind, types.UniTuple) else cgutils.make_anonymous_struct
    return kind, pack(builder(), values)


def as_llvm(argument: Any) -> ir.Value:
    """Return a traced number or record as one LLVM value."""
    return _unwrap(argument)[1]


def record_at(cls: type[_T], address: Value) -> _T:
    """Read a record from memory, in traced code."""
    kind = annotated_type(cls)
    pointer = builder().inttoptr(address.llvm, default_manager[kind].get_value_type().as_pointer())
    return _wrap(kind, builder().load(pointer))


def _trace(
    into: ir.IRBuilder, function: Callable[..., Any], kinds: Sequence[types.Type], values: Any
) -> Any:
    with emitting(into):
        return _unwrap(function(*map(_wrap, kinds, values)))


_result_types: dict[tuple[Any, ...], types.Type] = {}


def _result_type(function: Callable[..., Any], kinds: tuple[types.Type, ...]) -> types.Type:
    """Find what `function` returns by tracing it into a module that is thrown away."""
    if (function, kinds) not in _result_types:
        inputs = [default_manager[kind].get_value_type() for kind in kinds]
        scratch = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), inputs), "scratch")
        into = ir.IRBuilder(scratch.append_basic_block())
        _result_types[function, kinds], _ = _trace(into, function, kinds, scratch.args)
    return _result_types[function, kinds]


def _register(
    function: Callable[..., Any], patterns: Sequence[tuple[Any, ...]], *, shared: bool
) -> types.Type:
    """Teach Numba to call `function`. A `shared` one is traced only for our own types."""

    class Template(AbstractTemplate):
        def generic(self, kinds: tuple[types.Type, ...], keywords: dict[str, Any]) -> Any:
            kinds = tuple(map(types.unliteral, kinds))
            if shared and not any(isinstance(kind, _TracedType) for kind in kinds):
                return None
            return _result_type(function, kinds)(*kinds)

    def lower(context: Any, into: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return _trace(into, function, signature.args, values)[1]

    Template.key = function
    function_type = types.Function(Template)
    infer_global(function, function_type)
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)
    return function_type


def linked(symbol: str, signature: Any) -> types.Type:
    """Return the Numba type of a call to another kernel's C entry point, found by `symbol`.

    That takes each record whole. Some platforms would pass the loose fields in other places.
    """
    *wanted, returned = (
        default_manager[kind].get_value_type() for kind in (*signature.args, signature.return_type)
    )

    def call(*arguments: Any) -> Any:
        values = [
            unify(argument, 0.0)[0] if kind == DOUBLE else as_llvm(argument)
            for kind, argument in zip(wanted, arguments, strict=True)
        ]
        prototype = ir.FunctionType(returned, wanted)
        callee = cgutils.get_or_insert_function(builder().module, prototype, symbol)
        result = builder().call(callee, values)  # which checks their types
        return None if signature.return_type == types.none else Value(result)

    return _register(call, _ANY_ARGUMENTS, shared=False)


def traced(function: _F) -> _F:
    """Make a straight-line function callable from kernels, as well as from traced code."""
    _register(function, _ANY_ARGUMENTS, shared=False)
    return function


@dataclass_transform()
def record(cls: type[_T]) -> type[_T]:
    """Make a dataclass that kernels can build, read, pass on and receive from Python."""
    return traced(dataclasses.dataclass(slots=True, eq=False)(cls))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> types.Type:
        return _result_type(_getters.setdefault(name, operator.attrgetter(name)), (kind,))


_getters: dict[str, Callable[[Any], Any]] = {}


@lower_getattr_generic(RecordType)
def _lower_attribute(
    context: Any, into: ir.IRBuilder, kind: RecordType, value: ir.Value, name: str
) -> Any:
    return _trace(into, operator.attrgetter(name), [kind], [value])[1]


_ARITHMETIC = ("add", "sub", "mul", "truediv", "iadd", "isub", "imul")
for _name in (*_ARITHMETIC, "iand", "and_", "or_", "lt", "le", "gt", "ge", "getitem"):
    _either = [(_TracedType, types.Any), (types.Any, _TracedType), (_TracedType, _TracedType)]
    _register(getattr(operator, _name), _either, shared=True)
_register(operator.neg, [(_TracedType,)], shared=True)
_register(operator.setitem, [(_TracedType, types.Any, types.Any)], shared=True)
