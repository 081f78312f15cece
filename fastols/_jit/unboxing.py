"""How Python's arguments become a kernel's. An array of the wrong type or order is refused.

Arrays are read through the structs that NumPy's C interface publishes, which takes a fraction of
the time of Python's buffer protocol.
"""

import sys
from typing import Annotated, Any, TypeAlias

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.pythonapi import NativeValue, unbox

from .operands import BIT, BYTE, DOUBLE, INTEGER, Value, builder
from .tracing import Floats, RecordType, ValueType, annotated_type, record, traced

_POINTER, _INT32 = cgutils.voidptr_t, ir.IntType(32)

# Offsets in bytes: of an object's type, in PyArrayObject, and in PyArray_Descr.
_HEAD = object.__basicsize__
_TYPE = _HEAD - 8
_DATA, _NDIM, _SHAPE, _STRIDES, _, _DTYPE, _FLAGS = range(_HEAD, _HEAD + 56, 8)
_KIND, _BYTE_ORDER, _ITEM_SIZE = _HEAD + 8, _HEAD + 10, _HEAD + 24
_C_ORDER = 1  # among the flags
_SWAPPED = ord(">" if sys.byteorder == "little" else "<")

# Cached machine code finds the class by this name, wherever it lies in another process.
_NDARRAY = "fastols_ndarray"
llvmlite.binding.add_symbol(_NDARRAY, id(np.ndarray))


@record
class _Matrix:
    data: Floats
    n_cols: int
    row_step: int  # in floats
    column_step: int


# A float64 array in any order, which arrives with its own steps. A 1-D array is one column.
Matrix: TypeAlias = Annotated[Any, annotated_type(_Matrix)]

# A tuple of arrays of any types. A kernel can only hand their addresses to readers of those types.
Arrays: TypeAlias = Annotated[Any, ValueType(_POINTER.as_pointer())]


@traced
def start_of(arrays: Arrays, index: Any) -> Any:
    """Return the address of the first item of one of the arrays."""
    return Value(_field(builder(), arrays[index].llvm, _DATA, INTEGER))


def _field(builder: ir.IRBuilder, struct: ir.Value, offset: Any, kind: ir.Type) -> ir.Value:
    offset = INTEGER(offset) if isinstance(offset, int) else offset
    return builder.load(builder.bitcast(builder.gep(struct, [offset]), kind.as_pointer()))


def _checker(c: Any, kind: str, flags: int) -> ir.Function:
    """Return a function that tells if an object is an array of 8-byte items of a `kind`."""
    prototype = ir.FunctionType(BIT, [_POINTER])
    check = cgutils.get_or_insert_function(c.builder.module, prototype, f"is_array_{kind}{flags}")
    if not check.is_declaration:
        return check
    check.linkage = "internal"
    check.attributes.add("noinline")  # which keeps the wrappers quick to compile
    (obj,), builder = check.args, ir.IRBuilder(check.append_basic_block())

    def require(relation: str, value: ir.Value, wanted: int) -> None:
        with builder.if_then(
            builder.not_(builder.icmp_signed(relation, value, value.type(wanted)))
        ):
            builder.ret(BIT(0))

    is_subtype = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_INT32, [_POINTER, _POINTER]), "PyType_IsSubtype"
    )
    ndarray = c.context.get_python_api(builder).get_c_object(_NDARRAY)
    its_type = _field(builder, obj, _TYPE, _POINTER)
    with builder.if_then(builder.icmp_unsigned("!=", its_type, ndarray), likely=False):
        require("!=", builder.call(is_subtype, [its_type, ndarray]), 0)
    dtype = _field(builder, obj, _DTYPE, _POINTER)
    require("==", _field(builder, dtype, _KIND, BYTE), ord(kind))
    require("==", _field(builder, dtype, _ITEM_SIZE, INTEGER), 8)
    require("!=", _field(builder, dtype, _BYTE_ORDER, BYTE), _SWAPPED)
    require("==", builder.and_(_field(builder, obj, _FLAGS, _INT32), _INT32(flags)), flags)
    builder.ret(BIT(1))
    return check


def _unbox_array(c: Any, obj: ir.Value, kind: str, flags: int, wanted: str, read: Any) -> Any:
    """Return the value and the validity that `read` finds in a sound array, or else raise."""
    builder, before = c.builder, c.builder.block
    with builder.if_then(builder.call(_checker(c, kind, flags), [obj]), likely=True):
        (value, is_valid), inside = read(), builder.block
    native, accepted = builder.phi(value.type), builder.phi(BIT)
    for phi, found in ((native, value), (accepted, is_valid)):
        phi.add_incoming(found, inside)
        phi.add_incoming(found.type(None), before)
    with builder.if_then(builder.not_(accepted), likely=False):
        c.pyapi.err_set_string("PyExc_TypeError", f"A kernel was not given {wanted}.")
    return NativeValue(native, is_error=builder.not_(accepted))


@unbox(ValueType)
def _unbox_pointer(kind: ValueType, obj: ir.Value, c: Any) -> NativeValue:
    if kind.llvm_type.pointee.is_pointer:
        is_wrong = c.builder.icmp_signed("<", c.pyapi.tuple_size(obj), INTEGER(0))  # which raises
        items = c.builder.gep(obj, [INTEGER(tuple.__basicsize__)])
        return NativeValue(c.builder.bitcast(items, kind.llvm_type), is_error=is_wrong)
    demands = {
        DOUBLE: ("f", _C_ORDER, "a float64 array in C order"),
        INTEGER: ("i", _C_ORDER, "an int64 array in C order"),
    }[kind.llvm_type.pointee]
    return _unbox_array(
        c, obj, *demands, lambda: (_field(c.builder, obj, _DATA, kind.llvm_type), BIT(1))
    )


def _unbox_matrix(obj: ir.Value, c: Any) -> NativeValue:
    builder = c.builder

    def read() -> tuple[ir.Value, ir.Value]:
        ndim = builder.sext(_field(builder, obj, _NDIM, _INT32), INTEGER)
        last = builder.shl(builder.sub(ndim, INTEGER(1)), INTEGER(3))
        shape, strides = (_field(builder, obj, at, _POINTER) for at in (_SHAPE, _STRIDES))
        is_column = builder.icmp_signed("==", ndim, INTEGER(1))
        n_cols = builder.select(is_column, INTEGER(1), _field(builder, shape, last, INTEGER))
        steps = [_field(builder, strides, at, INTEGER) for at in (0, last)]
        fields = [_field(builder, obj, _DATA, DOUBLE.as_pointer()), n_cols]
        fields += [builder.ashr(step, INTEGER(3)) for step in steps]
        is_whole = cgutils.is_null(builder, builder.and_(builder.or_(*steps), INTEGER(7)))
        return cgutils.make_anonymous_struct(builder, fields), is_whole

    return _unbox_array(c, obj, "f", 0, "a float64 array with whole steps", read)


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


@unbox(RecordType)
def _unbox_record(kind: RecordType, obj: ir.Value, c: Any) -> NativeValue:
    if kind.cls is _Matrix:
        return _unbox_matrix(obj, c)
    fields, failed = [], cgutils.false_bit
    for name, member in kind.members.items():
        attribute = c.pyapi.object_getattr(obj, _interned(c, name))
        native = c.unbox(member, attribute)
        c.pyapi.decref(attribute)  # the record's own reference keeps an array alive
        fields.append(native.value)
        failed = c.builder.or_(failed, native.is_error)
    return NativeValue(cgutils.make_anonymous_struct(c.builder, fields), is_error=failed)
