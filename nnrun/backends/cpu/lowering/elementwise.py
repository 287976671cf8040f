"""A chain of element-wise operations becomes one formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.backends.cpu.formula import Term, Value, clamp, compute, multiply
from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.backends.cpu.lowering.integers import Terms
from nnrun.backends.cpu.view import View
from nnrun.graph import Array, Operand, Operation
from nnrun.ops.elementwise import (
    CLAMPS,
    Cast,
    Elementwise,
    Select,
    check_divisors,
    check_exponents,
    clamp_range,
    truncation_range,
)
from nnrun.ops.integer_elementwise import IntegerArithmetic
from nnrun.ops.quantization import Dequantize, Quantize, limits, parameters
from nnrun.passes.tidy import Chain


def activate(activation: str, x: Value) -> Value:
    if activation == "none":
        return x
    return clamp(x, *clamp_range(activation, x.dtype)) if activation in CLAMPS else Term(activation, x)


def finish_activation(builder: Builder, activation: str, out: View) -> None:
    """Apply, in place, an activation that is more than the clamp which a layer's kernel does itself."""
    if activation not in CLAMPS:
        compute(builder, (out, activate(activation, out)))


@lowers(Chain)
def chain(builder: Builder, node: Operation) -> None:
    _compute(builder, node, node.operator.members)


@lowers(Elementwise)
def integer_division_or_power(builder: Builder, node: Operation) -> None:
    right = builder.reshape(builder.view(node.inputs[1]), (-1,))
    if node.operator.divides_integers(node):
        builder.guard("indexing.none_zero", node.layer, check_divisors, values=right)
    else:
        builder.guard("indexing.at_least", node.layer, check_exponents, values=right, least=0)
    _compute(builder, node, [node])


def _compute(builder: Builder, node: Operation, members: Sequence[Operation]) -> None:
    values: dict[Operand, Value] = {operand: _leaf(builder, operand) for operand in node.inputs}
    for member in members:
        values[member.output] = _term(builder, member, [values[operand] for operand in member.inputs])
    stores = [(builder.output(operand), values[operand]) for operand in node.outputs]
    compute(
        builder, *[(view.as_type(np.uint16) if view.dtype == np.float16 else view, value) for view, value in stores]
    )


def _leaf(builder: Builder, operand: Operand) -> Value:
    # numba has no float16, so such values travel as their bits.
    dtype = np.uint16 if operand.dtype == np.float16 else operand.dtype
    if operand.data is not None and operand.size == 1:
        scalar: np.generic = operand.data.ravel().view(dtype)[0]
        return scalar
    view = builder.view(operand).as_type(dtype)
    # One scattered operand would make the whole formula scalar, so it is gathered first.
    inner = next((stride for extent, stride in zip(view.shape[::-1], view.strides[::-1], strict=True) if extent > 1), 1)
    return view if inner in (0, 1) else builder.clone(view)


def _term(builder: Builder, node: Operation, arguments: list[Value]) -> Value:
    operator = node.operator
    if isinstance(operator, Cast):
        return _cast(arguments[0], node.inputs[0], node.output)
    if isinstance(operator, Dequantize):
        scales, zero_points = map(_array, parameters(node.inputs[0]))
        return Term("same", Terms.wide(arguments[0]) - zero_points, dtype=np.float32) * scales
    if isinstance(operator, Quantize) and arguments[0].dtype.kind == "f":
        return _quantized(arguments[0], node.output)
    if isinstance(operator, Quantize | IntegerArithmetic):
        return Term(
            "same", operator.on_integers(node, Terms(builder, node.output.shape), *arguments), dtype=node.output.dtype
        )
    if isinstance(operator, Select):
        return Term("select", *arguments, dtype=arguments[1].dtype)
    if operator.function == "power" and isinstance(arguments[1], np.generic) and arguments[1] in (2, 3):
        square = multiply(arguments[0], arguments[0])
        return square if arguments[1] == 2 else multiply(square, arguments[0])
    if operator.function == "bitwise_shift":
        arguments = [arguments[0], clamp(arguments[1], 0, 8 * node.output.dtype.itemsize - 1)]
    return activate(operator.activation, Term(operator.function, *arguments, dtype=node.output.dtype))


def _array(constant: Array) -> Value:
    return View.of(constant) if constant.ndim else constant.ravel()[0]


def _quantized(x: Value, like: Operand) -> Term:
    scales, zero_points = parameters(like)
    # The largest float below 2**31 stands in for the upper limit of int32.
    low, high = (
        np.asarray(min(limit, 2**31 - 128) - zero_points.astype(float), np.float32) for limit in limits(like.dtype)
    )
    steps = Term("round_away", Term("divide", x, _array(scales)), _array(low), _array(high), dtype=np.int32)
    return Term("add", steps, _array(zero_points), dtype=like.dtype)


def _cast(x: Value, source: Operand, result: Operand) -> Value:
    if source.dtype == np.float16:
        x = Term("widen_half", x, dtype=np.float32)
    if source.dtype.kind == "c" != result.dtype.kind:
        x = Term("real_part", x, dtype=np.float32)
    elif result.dtype.kind == "c" != source.dtype.kind:
        x = Term("same", x, dtype=np.float32)
    if result.dtype == np.float16:
        return Term("narrow_to_half", Term("same", x, dtype=np.float32), dtype=np.uint16)
    if x.dtype.kind == "f" and result.dtype.kind in "iu":
        return _truncated(x, result.dtype)
    return Term("same", x, dtype=result.dtype)


def _truncated(x: Value, dtype: np.dtype[Any]) -> Term:
    low, beyond = map(x.dtype.type, truncation_range(dtype))
    inside = Term("same", clamp(x, low, np.nextafter(beyond, low)), dtype=dtype)
    return Term("select", Term("less", x, beyond, dtype=bool), inside, dtype.type(np.iinfo(dtype).max), dtype=dtype)
