"""Turn straight-line Python into Numba intrinsics.

A ``@traced`` function runs once, at compile time, on `Value` stand-ins that emit one LLVM
instruction for each operation. Its loops unroll and its tuples become registers, which is
how one source yields a register tile for any CPU. Numba sees a single call, so it also
compiles far sooner than the same code as a jitted helper. A ``@record`` is a dataclass
whose properties and operators are traced in the same way.

Nothing here sets a fast-math flag: the arithmetic is exactly what the source says.
"""

import dataclasses
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, TypeAlias, TypeVar, dataclass_transform, get_args

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import default_manager, models, register_default
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.pythonapi import NativeValue, unbox
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)

DOUBLE, INTEGER, BIT = ir.DoubleType(), ir.IntType(64), ir.IntType(1)

_BYTE = ir.IntType(8)
_ANY_ARGUMENTS = [(types.VarArg(types.Any),)]

_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., Any])

_builders: list[ir.IRBuilder] = []  # guarded by Numba's compiler lock


def builder() -> ir.IRBuilder:
    """Return the builder of the function being traced."""
    return _builders[-1]


def _binary(
    on_floats: str, on_integers: str, *, reflected: bool = False
) -> Callable[[Any, Any], Any]:
    def method(self: "Value", other: Any) -> Any:
        if dataclasses.is_dataclass(other):
            return NotImplemented
        a, b = unify(other, self) if reflected else unify(self, other)
        return Value(
            getattr(builder(), on_floats if element(a.type) == DOUBLE else on_integers)(a, b)
        )

    return method


def _comparison(relation: str) -> Callable[[Any, Any], Any]:
    def method(self: "Value", other: Any) -> Any:
        a, b = unify(self, other)
        compare = builder().fcmp_ordered if element(a.type) == DOUBLE else builder().icmp_signed
        return Value(compare(relation, a, b))

    return method


class Value:
    """A number, vector, mask or pointer that will exist when the kernel runs."""

    def __init__(self, llvm: ir.Value) -> None:
        self.llvm = llvm

    __radd__ = _add = _binary("fadd", "add")
    _subtract, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", reflected=True)
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", reflected=True)
    __and__, __or__ = _binary("", "and_"), _binary("", "or_")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))

    def __add__(self, other: Any) -> Any:
        if self.llvm.type.is_pointer:
            return Value(builder().gep(self.llvm, unify(other)))
        return self._add(other)

    def __sub__(self, other: Any) -> Any:
        return self + -other if self.llvm.type.is_pointer else self._subtract(other)

    def __neg__(self) -> Any:
        return Value(builder().fneg(self.llvm)) if element(self.llvm.type) == DOUBLE else 0 - self

    def __getitem__(self, index: Any) -> Any:
        """Read an element. A slice is a pointer to its start, so layouts also work on arrays."""
        if isinstance(index, slice):
            return self + (0 if index.start is None else index.start)
        return Value(builder().load((self + index).llvm))

    def __setitem__(self, index: Any, value: Any) -> None:
        converted, _ = unify(value, Value(self.llvm.type.pointee(0)))
        builder().store(converted, (self + index).llvm)

    def __bool__(self) -> bool:
        raise TypeError("Traced code cannot branch on a run-time value; use `where`.")


def element(llvm_type: ir.Type) -> ir.Type:
    """Return the type of one lane."""
    return llvm_type.element if isinstance(llvm_type, ir.VectorType) else llvm_type


def width(llvm_type: ir.Type) -> int:
    """Return the number of lanes, which is 1 for a scalar."""
    return int(llvm_type.count) if isinstance(llvm_type, ir.VectorType) else 1


def lanes_of(lane: ir.Type, count: int) -> ir.Type:
    """Return the type with `count` lanes."""
    return lane if count == 1 else ir.VectorType(lane, count)


def unify(*operands: Any, count: int = 1) -> list[ir.Value]:
    """Bring operands to one type as NumPy would: integers become floats, scalars spread."""
    given = [operand.llvm.type for operand in operands if isinstance(operand, Value)]
    if given and given[0].is_pointer:
        return [operand.llvm for operand in operands]
    lanes = [element(llvm_type) for llvm_type in given]
    floats = DOUBLE in lanes or any(isinstance(operand, float) for operand in operands)
    lane = DOUBLE if floats else lanes[0] if lanes else INTEGER
    count = max([count, *map(width, given)])

    def convert(operand: Any) -> ir.Value:
        value = (
            operand.llvm
            if isinstance(operand, Value)
            else lane(float(operand) if floats else operand)
        )
        if element(value.type) != lane:
            value = builder().sitofp(value, lanes_of(lane, width(value.type)))
        if width(value.type) == count:
            return value
        first = builder().insert_element(ir.VectorType(lane, count)(None), value, INTEGER(0))
        return builder().shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)(None))

    return [convert(operand) for operand in operands]


class _TracedType(types.Type):
    """A Numba type whose operators and attributes come from tracing."""


class _ValueType(_TracedType):
    def __init__(self, llvm_type: ir.Type) -> None:
        self.llvm_type = llvm_type
        super().__init__(f"{llvm_type.pointee}*" if llvm_type.is_pointer else str(llvm_type))


class _RecordType(_TracedType):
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


register_default(_ValueType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm_type)
)
register_default(_RecordType)(
    lambda manager, kind: models.StructModel(manager, kind, list(kind.members.items()))
)

# In a kernel these are bare pointers. Python passes any buffer, such as an array.
Floats: TypeAlias = Annotated[Any, _ValueType(DOUBLE.as_pointer())]
Integers: TypeAlias = Annotated[Any, _ValueType(INTEGER.as_pointer())]

# A double where it is a kernel's argument, and a scalar or a vector inside one.
Number: TypeAlias = Annotated[Any, types.float64]

_SCALARS = {DOUBLE: types.float64, INTEGER: types.int64, BIT: types.boolean}
_BUILTINS = {float: types.float64, int: types.int64, bool: types.boolean, None: types.none}


def annotated_type(annotation: Any) -> types.Type:
    """Return the Numba type that a kernel's annotation stands for."""
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return _RecordType(
            annotation, [annotated_type(field.type) for field in dataclasses.fields(annotation)]
        )
    return _BUILTINS[annotation] if annotation in _BUILTINS else get_args(annotation)[1]


@unbox(_ValueType)
def _unbox_pointer(kind: _ValueType, obj: ir.Value, c: Any) -> NativeValue:
    view = c.pyapi.alloca_buffer()
    failed = cgutils.is_not_null(c.builder, c.pyapi.get_buffer(obj, view))
    with c.builder.if_then(c.builder.not_(failed), likely=True):
        c.pyapi.release_buffer(view)  # the caller's reference keeps the memory alive
    start = c.builder.load(c.builder.bitcast(view, kind.llvm_type.as_pointer()))
    return NativeValue(start, is_error=failed)


def _interned(c: Any, text: str) -> ir.Value:
    """Return `text` as a Python string that is made only once, which keeps lookups quick."""
    module, pyobj = c.builder.module, c.pyapi.pyobj
    slot = cgutils.add_global_variable(module, pyobj, module.get_unique_name(f"interned_{text}"))
    slot.linkage, slot.initializer = "internal", pyobj(None)
    with c.builder.if_then(cgutils.is_null(c.builder, c.builder.load(slot)), likely=False):
        intern = cgutils.get_or_insert_function(
            module, ir.FunctionType(pyobj, [c.pyapi.cstring]), "PyUnicode_InternFromString"
        )
        c.builder.store(c.builder.call(intern, [c.context.insert_const_string(module, text)]), slot)
    return c.builder.load(slot)


@unbox(_RecordType)
def _unbox_record(kind: _RecordType, obj: ir.Value, c: Any) -> NativeValue:
    fields, failed = [], cgutils.false_bit
    for name, member in kind.members.items():
        attribute = c.pyapi.object_getattr(obj, _interned(c, name))
        native = c.unbox(member, attribute)
        c.pyapi.decref(attribute)
        fields.append(native.value)
        failed = c.builder.or_(failed, native.is_error)
    return NativeValue(cgutils.make_anonymous_struct(c.builder, fields), is_error=failed)


def _parts(result: Any) -> list[Any]:
    return (
        list(result)
        if isinstance(result, tuple)
        else [getattr(result, f.name) for f in dataclasses.fields(result)]
    )


def leaves(value: Any) -> list[Value]:
    """Return the fields of a record, at any depth, which is how Numba passes one in a call."""
    return (
        [value]
        if isinstance(value, Value)
        else [leaf for part in _parts(value) for leaf in leaves(part)]
    )


def as_argument(value: ir.Value) -> ir.Value:
    """Return a value as a kernel's C entry point takes it."""
    return builder().zext(value, _BYTE) if value.type == BIT else value


def _wrap(kind: types.Type, value: ir.Value) -> Any:
    """Present a Numba value to traced code."""
    if isinstance(kind, _RecordType | types.BaseTuple):
        parts = [_wrap(member, builder().extract_value(value, i)) for i, member in enumerate(kind)]
        return kind.cls(*parts) if isinstance(kind, _RecordType) else tuple(parts)
    return Value(value)


def _unwrap(result: Any) -> tuple[types.Type, ir.Value]:
    """Return the Numba type and the LLVM value of what traced code returned."""
    if result is None:
        return types.none, cgutils.voidptr_t(None)
    if isinstance(result, bool):
        return types.boolean, BIT(result)
    if isinstance(result, Value | int | float):
        (value,) = unify(result)
        return _SCALARS.get(value.type) or _ValueType(value.type), value
    members, values = zip(*map(_unwrap, _parts(result)), strict=True)
    kind = (
        types.BaseTuple.from_types(members)
        if isinstance(result, tuple)
        else _RecordType(type(result), members)
    )
    pack = cgutils.pack_array if isinstance(kind, types.UniTuple) else cgutils.make_anonymous_struct
    return kind, pack(builder(), values)


@contextmanager
def _emitting(into: ir.IRBuilder) -> Iterator[None]:
    _builders.append(into)
    try:
        yield
    finally:
        _builders.pop()


def _trace(
    into: ir.IRBuilder, function: Callable[..., Any], kinds: Sequence[types.Type], values: Any
) -> Any:
    with _emitting(into):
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
    """Return the Numba type of a call to another kernel's C entry point, found by `symbol`."""

    def passed(kind: types.Type, argument: Any) -> list[ir.Value]:
        if kind == types.float64:
            return unify(argument, 0.0)[:1]
        return [as_argument(leaf.llvm) for leaf in leaves(argument)]

    def call(*arguments: Any) -> Any:
        values = [
            value for pair in zip(signature.args, arguments, strict=True) for value in passed(*pair)
        ]
        returned = default_manager[signature.return_type].get_return_type()
        prototype = ir.FunctionType(returned, [value.type for value in values])
        result = builder().call(
            cgutils.get_or_insert_function(builder().module, prototype, symbol), values
        )
        if signature.return_type == types.none:
            return None
        return Value(builder().trunc(result, BIT) if returned == _BYTE else result)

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
    key = _RecordType

    def generic_resolve(self, kind: _RecordType, name: str) -> types.Type:
        return _result_type(_getters.setdefault(name, operator.attrgetter(name)), (kind,))


_getters: dict[str, Callable[[Any], Any]] = {}


@lower_getattr_generic(_RecordType)
def _lower_attribute(
    context: Any, into: ir.IRBuilder, kind: _RecordType, value: ir.Value, name: str
) -> Any:
    return _trace(into, operator.attrgetter(name), [kind], [value])[1]


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "iadd",
    "isub",
    "imul",
    "iand",
    "and_",
    "or_",
    "lt",
    "le",
    "gt",
    "ge",
    "getitem",
):
    _either = [(_TracedType, types.Any), (types.Any, _TracedType), (_TracedType, _TracedType)]
    _register(getattr(operator, _name), _either, shared=True)
_register(operator.neg, [(_TracedType,)], shared=True)
_register(operator.setitem, [(_TracedType, types.Any, types.Any)], shared=True)
