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

from nnrun.backends.cpu.compiler.basics import Window


class StridedType(types.Type):
    def __init__(self, dtype: types.Type, rank: int, inner_stride: int, checked: bool) -> None:
        self.dtype = dtype
        self.rank = rank
        self.inner_stride = inner_stride
        self.checked = checked
        super().__init__(f"strided({dtype}, {rank}, {inner_stride}, {checked})")

    def indexed(self, count: int) -> types.Type:
        if count == self.rank:
            return self.dtype
        return StridedType(self.dtype, self.rank - count, self.inner_stride, self.checked)


@register_model(StridedType)
class StridedModel(models.StructModel):
    def __init__(self, manager: Any, array: StridedType) -> None:
        extents = types.UniTuple(types.int64, array.rank)
        members = [("data", types.CPointer(array.dtype)), ("shape", extents), ("strides", extents)]
        super().__init__(manager, array, members)


make_attribute_wrapper(StridedType, "shape", "shape")


def make(context: Any, builder: ir.IRBuilder, array: StridedType, window: Window) -> ir.Value:
    made = cgutils.create_struct_proxy(array)(context, builder)
    made.data = builder.bitcast(window.data, made.data.type)
    made.shape = cgutils.pack_array(builder, window.shape)
    made.strides = cgutils.pack_array(builder, window.strides)
    return made._getvalue()


def locate(context: Any, builder: ir.IRBuilder, array: StridedType, value: ir.Value, indices: list[ir.Value]) -> Window:
    """`value[indices]`."""
    parts = cgutils.create_struct_proxy(array)(context, builder, value)
    whole = Window(parts.data, cgutils.unpack_tuple(builder, parts.shape), cgutils.unpack_tuple(builder, parts.strides))
    return whole.at(builder, indices, array.inner_stride, array.checked)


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
        return signature(types.int64, *args) if isinstance(args[0], StridedType) else None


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
    return locate(context, builder, call.args[0], args[0], []).shape[0]
