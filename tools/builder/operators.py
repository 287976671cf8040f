"""Apply an operator to operands.

Arrays, lists and numbers become constants, and None is an absent operand. Options are the schema's fields in
snake_case; an enum is given by name, and a subgraph index as the `Graph` itself.
"""

from collections.abc import Sequence
from typing import Any

from tools.builder.flex import Attribute, flex_options
from tools.builder.graph import Operation, Quantization, Shape, Tensor
from tools.builder.tensors import Operand, as_tensor

# These start with an axis, a condition, a shape or an index, so the second operand has the result's type.
_TYPED_BY_SECOND_OPERAND = {
    "EMBEDDING_LOOKUP",
    "FILL",
    "IF",
    "SCATTER_ND",
    "SELECT",
    "SELECT_V2",
    "SPLIT",
    "TRANSPOSE_CONV",
}


def op(
    operator: str,
    /,
    *operands: Operand,
    shape: Shape | None = None,
    dtype: str | None = None,
    quantization: Quantization | None = None,
    name: str | None = None,
    **options: Any,
) -> Tensor:
    """The result of an operator with one output. Its type defaults to that of the first data operand."""
    (result,) = multi_op(operator, *operands, outputs=1, **options)
    result.shape = shape
    result.quantization = quantization
    result.name = name
    result.dtype = dtype or result.dtype
    return result


def multi_op(operator: str, /, *operands: Operand, outputs: int | Sequence[Tensor], **options: Any) -> list[Tensor]:
    """The results of an operator. `outputs` is their number, or tensors to copy shapes and types from."""
    return operation(operator, *operands, outputs=outputs, **options).outputs


def custom_op(
    code: str, /, *operands: Operand, outputs: int | Sequence[Tensor] = 1, options: bytes = b""
) -> list[Tensor]:
    """The results of a custom operator."""
    return _custom_operation(code, operands, outputs, options).outputs


def flex_op(
    operator: str, /, *operands: Operand, outputs: int | Sequence[Tensor] = 1, **attributes: Attribute
) -> list[Tensor]:
    """The results of TensorFlow's operator of that name. The attributes are as for `flex_options`."""
    return custom_op(f"Flex{operator}", *operands, outputs=outputs, options=flex_options(operator, **attributes))


def flex_effect(operator: str, /, *operands: Operand) -> Operation:
    """A Flex operator without outputs, for a graph's `effects`."""
    return _custom_operation(f"Flex{operator}", operands, 0, b"")


def _custom_operation(
    code: str, operands: Sequence[Operand], outputs: int | Sequence[Tensor], options: bytes
) -> Operation:
    custom = operation("CUSTOM", *operands, outputs=outputs)
    custom.custom_code = code
    custom.custom_options = options
    return custom


def operation(
    operator: str,
    /,
    *operands: Operand,
    outputs: int | Sequence[Tensor] = 0,
    intermediates: Sequence[Tensor] = (),
    version: int = 1,
    **options: Any,
) -> Operation:
    """The operation itself. One without outputs, such as CALL_ONCE, belongs in a graph's `effects`."""
    inputs = [as_tensor(operand) for operand in operands]
    if isinstance(outputs, int):
        data_operands = inputs[1:] if operator in _TYPED_BY_SECOND_OPERAND else inputs
        dtype = next((tensor.dtype for tensor in data_operands if tensor), "float32")
        outputs = [Tensor(dtype=dtype)] * outputs
    made = Operation(operator, inputs, intermediates=intermediates, options=options, version=version)
    made.outputs = [Tensor(like.shape, like.dtype, like.quantization, producer=made) for like in outputs]
    return made
