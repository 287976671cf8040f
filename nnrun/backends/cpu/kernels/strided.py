"""The array type of kernels: a pointer, a shape and strides.

Unlike numba's own arrays it has no reference count and no negative indices, and the innermost
stride is part of its type, so a plain loop over it vectorises.
"""

import operator
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, make_attribute_wrapper, models, register_model

from nnrun.backends.cpu.abi import ANY_STRIDE, CHECK_BOUNDS

if TYPE_CHECKING:
    Strided = Any
else:
    Strided = "Strided"  # For annotations; the compiler takes the types from the call.


class StridedType(types.Type):
    def __init__(self, dtype: types.Type, rank: int, inner_stride: int = 1) -> None:
        self.dtype, self.rank, self.inner_stride = dtype, rank, inner_stride
        super().__init__(f"strided({dtype}, {rank}, {inner_stride})")

    def indexed(self, count: int) -> types.Type:
        return self.dtype if count == self.rank else StridedType(self.dtype, self.rank - count, self.inner_stride)


@register_model(StridedType)
class StridedModel(models.StructModel):
    def __init__(self, manager: Any, array: StridedType) -> None:
        extents = types.UniTuple(types.int64, array.rank)
        members = [("data", types.CPointer(array.dtype)), ("shape", extents), ("strides", extents)]
        super().__init__(manager, array, members)


make_attribute_wrapper(StridedType, "shape", "shape")


def make(context: Any, builder: Any, array: StridedType, data: Any, shape: list[Any], strides: list[Any]) -> Any:
    made = cgutils.create_struct_proxy(array)(context, builder)
    made.data = builder.bitcast(data, made.data.type)
    made.shape, made.strides = cgutils.pack_array(builder, shape), cgutils.pack_array(builder, strides)
    return made._getvalue()


def locate(
    context: Any, builder: Any, array: StridedType, value: Any, indices: list[Any]
) -> tuple[Any, list[Any], list[Any]]:
    """The address of `value[indices]`, and the shape and strides of the axes that remain."""
    parts = cgutils.create_struct_proxy(array)(context, builder, value)
    shape, strides = cgutils.unpack_tuple(builder, parts.shape), cgutils.unpack_tuple(builder, parts.strides)
    if array.inner_stride != ANY_STRIDE:
        strides[-1] = ir.Constant(cgutils.intp_t, array.inner_stride)
    address = parts.data
    for index, extent, stride in zip(indices, shape, strides, strict=False):
        if CHECK_BOUNDS:
            with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, extent)):
                builder.call(builder.module.declare_intrinsic("llvm.trap", fnty=ir.FunctionType(ir.VoidType(), [])), [])
        address = builder.gep(address, [builder.mul(index, stride, flags=["nsw"])], inbounds=True)
    return address, shape[len(indices) :], strides[len(indices) :]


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
    array, result = call.args[0], call.return_type
    address, shape, strides = locate(context, builder, array, args[0], _indices(builder, call.args[1], args[1]))
    if shape:
        return make(context, builder, result, address, shape, strides)
    return context.unpack_value(builder, result, address)


@lower_builtin(operator.setitem, StridedType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, call: Any, args: Any) -> Any:
    array = call.args[0]
    address, _, _ = locate(context, builder, array, args[0], _indices(builder, call.args[1], args[1]))
    context.pack_value(builder, array.dtype, args[2], address)
    return context.get_dummy_value()


@lower_builtin(len, StridedType)
def _length(context: Any, builder: Any, call: Any, args: Any) -> Any:
    return locate(context, builder, call.args[0], args[0], [])[1][0]
