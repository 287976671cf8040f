"""The array type of kernels: a pointer, a shape and strides.

Unlike numba's own arrays it has no reference count and no negative indices, and the innermost
stride is part of its type, so a plain loop over it vectorises.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, make_attribute_wrapper, models, register_model

from nnrun.backends.cpu.compiler.basics import WORD, Window


class StridedType(types.Type):
    """Its sizes have `address_bits`, and so has a loop over one. LLVM would not narrow a counter of 64 bits."""

    def __init__(self, dtype: types.Type, rank: int, inner_stride: int, checked: bool, address_bits: int) -> None:
        self.dtype = dtype
        self.rank = rank
        self.inner_stride = inner_stride
        self.checked = checked
        self.address_bits = address_bits
        self.size_type = types.Integer.from_bitwidth(address_bits)
        super().__init__(f"strided({dtype}, {rank}, {inner_stride}, {checked}, {address_bits})")

    def indexed(self, count: int) -> types.Type:
        if count == self.rank:
            return self.dtype
        return StridedType(self.dtype, self.rank - count, self.inner_stride, self.checked, self.address_bits)


@register_model(StridedType)
class StridedModel(models.StructModel):
    def __init__(self, manager: Any, array: StridedType) -> None:
        extents = types.UniTuple(array.size_type, array.rank)
        members = [("data", types.CPointer(array.dtype)), ("shape", extents), ("strides", extents)]
        super().__init__(manager, array, members)


make_attribute_wrapper(StridedType, "shape", "shape")


def make(context: Any, builder: ir.IRBuilder, array: StridedType, window: Window) -> ir.Value:
    made = cgutils.create_struct_proxy(array)(context, builder)
    made.data = builder.bitcast(window.data, made.data.type)
    made.shape, made.strides = (
        cgutils.pack_array(builder, [builder.trunc(size, ir.IntType(array.address_bits)) for size in sizes])
        for sizes in (window.shape, window.strides)
    )
    return made._getvalue()


def locate(context: Any, builder: ir.IRBuilder, array: StridedType, value: ir.Value, indices: list[ir.Value]) -> Window:
    """`value[indices]`."""
    parts = cgutils.create_struct_proxy(array)(context, builder, value)
    shape, strides = (
        [builder.sext(size, WORD) for size in cgutils.unpack_tuple(builder, sizes)]
        for sizes in (parts.shape, parts.strides)
    )
    return Window(parts.data, shape, strides).at(builder, indices, array.inner_stride, array.checked)


def span(
    context: Any,
    builder: ir.IRBuilder,
    vector: StridedType,
    value: ir.Value,
    first: ir.Value,
    count: int,
    kind: ir.Type,
) -> ir.Value:
    """The address of `count` elements, as one value of another type."""
    locate(context, builder, vector, value, [builder.add(first, first.type(count - 1))])  # For the bounds check.
    return builder.bitcast(locate(context, builder, vector, value, [first]).data, kind.as_pointer())


def _index_type(index: types.Type) -> types.Type:
    return types.UniTuple(types.int64, len(index)) if isinstance(index, types.BaseTuple) else types.int64


def _indices(builder: Any, kind: types.Type, index: Any) -> list[Any]:
    return list(cgutils.unpack_tuple(builder, index)) if isinstance(kind, types.BaseTuple) else [index]


@infer_global(operator.getitem)
class GetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        array, index = args
        if isinstance(array, StridedType):
            count = len(index) if isinstance(index, types.BaseTuple) else 1
            return signature(array.indexed(count), array, _index_type(index))
        return None


@infer_global(operator.setitem)
class SetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        array, index, _value = args
        if isinstance(array, StridedType):
            return signature(types.none, array, _index_type(index), array.dtype)
        return None


@infer_global(len)
class Length(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        return signature(args[0].size_type, *args) if isinstance(args[0], StridedType) else None


@lower_builtin(operator.getitem, StridedType, types.Any)
def _get_item(context: Any, builder: Any, call: Any, args: Any) -> Any:
    array = call.args[0]
    result = call.return_type
    window = locate(context, builder, array, args[0], _indices(builder, call.args[1], args[1]))
    return (
        make(context, builder, result, window) if window.shape else context.unpack_value(builder, result, window.data)
    )


@lower_builtin(operator.setitem, StridedType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, call: Any, args: Any) -> Any:
    array = call.args[0]
    window = locate(context, builder, array, args[0], _indices(builder, call.args[1], args[1]))
    context.pack_value(builder, array.dtype, args[2], window.data)
    return context.get_dummy_value()


@lower_builtin(len, StridedType)
def _length(context: Any, builder: Any, call: Any, args: Any) -> Any:
    return builder.extract_value(cgutils.create_struct_proxy(call.args[0])(context, builder, args[0]).shape, 0)
