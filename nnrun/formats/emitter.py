"""Collects the operations that one layer becomes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from nnrun.expr import Function, complex_numbers, functions
from nnrun.expr.activations import Activation
from nnrun.graph import ABSENT, Layer, Node, Operand, Operator, Refusal, constant, require, tensor
from nnrun.graph.types import INTEGER
from nnrun.ops.base import TensorOperator, operation
from nnrun.ops.convolution import Convolution
from nnrun.ops.elementwise import Cast, Elementwise, Select
from nnrun.ops.integer_elementwise import IntegerArithmetic, IntegerPrelu, LookUp, OnStoredValues
from nnrun.ops.joins import Join
from nnrun.ops.matrix import BatchMatmul, FullyConnected
from nnrun.ops.normalisation import IntegerSoftmax, Softmax
from nnrun.ops.quantization import Dequantize, Quantize
from nnrun.ops.recurrent import Recurrent
from nnrun.ops.reductions import IntegerSum, Reduce, Reduction, StoredExtreme
from nnrun.ops.shapes import ShapeOf
from nnrun.ops.views import slicing

REAL = tensor(np.float32)
_LARGEST_FACTOR = 2**29  # Between scales, in fixed point.


class Emitter:
    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self.given: Sequence[Operand] = layer.inputs
        self.wanted: Sequence[Operand] = layer.outputs
        self.operations: list[Node] = []

    def inputs(self, *counts: int) -> list[Operand]:
        """The layer's inputs, padded to the largest of the allowed counts."""
        return self._counted(self.given, counts, "inputs but takes")

    def outputs(self, *counts: int) -> list[Operand]:
        return self._counted(self.wanted, counts, "outputs but produces")

    @staticmethod
    def _counted(given: Sequence[Operand], counts: Sequence[int], complaint: str) -> list[Operand]:
        if len(given) not in counts:
            raise Refusal(f"it has {len(given)} {complaint} {' or '.join(map(str, counts))}")
        return [*given, *[ABSENT] * (max(counts) - len(given))]

    def emit(self, operator: Operator, inputs: Sequence[Operand], outputs: Sequence[Operand] | None = None) -> None:
        """Add an operation, by default the one that gives the layer's outputs, in the form that its types call for."""
        outputs = self.wanted if outputs is None else outputs
        if inputs and inputs[-1].is_text:
            operator = _text_form(operator)
        if inputs and outputs and inputs[0].is_quantized and outputs[0].is_quantized:
            if not is_beyond_fixed_point(operator, inputs, outputs[0]):
                operator = _integer_form(operator, inputs, outputs[0])
            elif isinstance(operator, Quantize):
                inputs = list(map(self.real, inputs))
            if isinstance(operator, Join):
                inputs = [self._in_scale_of(x, outputs[0]) for x in inputs]
        if inputs and inputs[0].dtype.kind == "c":
            operator = _complex_form(operator)
        results = outputs
        if _lacks_float16(operator, [*inputs, *outputs]):
            inputs = [self.real(x) if x.dtype == np.float16 else x for x in inputs]
            results = [REAL.with_shape(()) if output.dtype == np.float16 else output for output in outputs]
        on_bits = isinstance(operator, Elementwise) and operator.function.elements == INTEGER
        if (operator.needs_real_values and not on_bits) or _has_offset_weights(operator, inputs):
            inputs = list(map(self.real, inputs))
        if operator.gives_real_values and not on_bits:
            results = [REAL.with_shape(()) if _stands_for_float32(output) else output for output in outputs]
        self.emit_as_is(operator, inputs, results)
        self.narrow(results, outputs)

    def emit_as_is(self, operator: Operator, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
        """Add an operation on the stored values, whatever their scales."""
        self.operations.append(operation(operator, inputs, outputs, self.layer))

    def narrow(self, results: Sequence[Operand], outputs: Sequence[Operand]) -> None:
        """Rounds each float32 result that stands in for its output."""
        for result, output in zip(results, outputs, strict=True):
            if result is not output:
                self.emit(Quantize() if output.is_quantized else Cast(), [result], [output])

    def real(self, x: Operand) -> Operand:
        """A quantised or float16 operand as float32, and any other as it is."""
        if not _stands_for_float32(x):
            return x
        return self.derive(Dequantize() if x.is_quantized else Cast(), x, like=REAL)

    def _in_scale_of(self, x: Operand, like: Operand) -> Operand:
        if x.quantization == like.quantization or x.dtype != like.dtype:
            return x
        return self.derive(Quantize(), x, like=like)

    def derive(self, operator: Operator, *inputs: Operand, like: Operand = ABSENT) -> Operand:
        """Add an operation with one new output, by default of its first input's type."""
        output = (like or inputs[0]).with_shape(())
        self.emit(operator, inputs, [output])
        return output

    def apply(self, function: Function, *arguments: Operand | float, like: Operand = ABSENT) -> Operand:
        """An int becomes an int64 constant, as suits arithmetic on sizes, and any other number a float32."""
        return self.derive(Elementwise(function), *map(_as_operand, arguments), like=like)

    def shape_of(self, x: Operand, dtype: DTypeLike = np.int32) -> Operand:
        """As an operand, since a file need not declare it."""
        return self.derive(ShapeOf(), x, like=tensor(dtype))

    def sliced(self, x: Operand, *index: int | slice) -> Operand:
        """What `x[index]` is in NumPy."""
        operator, bounds = slicing(*index)
        return self.derive(operator, x, *bounds)


def _as_operand(x: Operand | float) -> Operand:
    return x if isinstance(x, Operand) else constant(x, np.int64 if isinstance(x, int) else np.float32)


def _stands_for_float32(x: Operand) -> bool:
    return x.is_quantized or x.dtype == np.float16


def _lacks_float16(operator: Operator, operands: Sequence[Operand]) -> bool:
    """Such an operator computes in float32, and its results are rounded."""
    return (
        isinstance(operator, TensorOperator)
        and "float16" not in operator.elements
        and all(x.is_tensor for x in operands)
    )


def _has_offset_weights(operator: Operator, inputs: Sequence[Operand]) -> bool:
    """Hybrid arithmetic needs symmetric weights, so a layer with any others computes in float32."""
    if not isinstance(operator, FullyConnected | BatchMatmul | Convolution | Recurrent) or not inputs:
        return False
    weights = [x.quantization for x in inputs[1:] if x.quantization]
    return inputs[0].dtype.kind == "f" and any(any(quantization.zero_points) for quantization in weights)


def _text_form(operator: Operator) -> Operator:
    from nnrun.ops.text_choices import SameText, SelectText  # Few models have strings.

    if isinstance(operator, Elementwise) and operator.function in (functions.equal, functions.not_equal):
        return SameText(negated=operator.function is functions.not_equal)
    return SelectText() if isinstance(operator, Select) else operator


def _complex_form(operator: Operator) -> Operator:
    if not isinstance(operator, Elementwise) or operator.function not in complex_numbers.FORMS:
        return operator
    require(operator.activation is Activation.NONE, "complex numbers take no activation")
    return Elementwise(complex_numbers.FORMS[operator.function])


def is_beyond_fixed_point(operator: Operator, inputs: Sequence[Operand], output: Operand) -> bool:
    """Training leaves a vanishing scale on a tensor that was always zero. Its layer computes in float32."""
    if not isinstance(operator, Elementwise | Reduce | Quantize):
        return False
    step = max(x.scale for x in inputs if x.is_quantized)
    if isinstance(operator, Elementwise):
        if operator.function.arity == 1:  # A table holds any scales.
            return False
        step = max(step, (2 * step) ** 2)  # No product or squared difference has a coarser one.
    return step > output.scale * _LARGEST_FACTOR


def _integer_form(operator: Operator, inputs: Sequence[Operand], output: Operand) -> Operator:
    def is_in_output_scale(x: Operand) -> bool:
        return (x.dtype, x.quantization) == (output.dtype, output.quantization) and x.scale > 0 and not x.is_per_channel

    extremes = Reduction.MIN, Reduction.MAX
    if isinstance(operator, Reduce) and operator.reduction in extremes and is_in_output_scale(inputs[0]):
        return StoredExtreme(operator.reduction, operator.keep_dims)
    if isinstance(operator, Elementwise):
        picks = operator.function in (functions.minimum, functions.maximum) and operator.activation is Activation.NONE
        if picks and all(map(is_in_output_scale, inputs)):
            return OnStoredValues(operator.function)
        if operator.function in IntegerArithmetic.FUNCTIONS:
            return IntegerArithmetic(operator.function, operator.activation)
        if operator.function is functions.prelu:
            return IntegerPrelu(operator.function, operator.activation)
        if operator.function.arity == len(inputs) == 1 and "float32" in operator.function.elements:
            return LookUp(operator.function, operator.activation)
    if isinstance(operator, Reduce) and operator.reduction in (Reduction.SUM, Reduction.MEAN):
        return IntegerSum(operator.reduction, operator.keep_dims)
    if type(operator) is Softmax:
        return IntegerSoftmax(operator.beta)
    return operator
