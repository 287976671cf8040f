"""Picks the `Linear` for a layer's types and sizes."""

from collections.abc import Sequence

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.integer_linear import HybridLinear, IntegerLinear
from nnrun.backends.cpu.lowering.linear import FloatLinear, Linear, UnpackedLinear
from nnrun.graph import Operand
from nnrun.ops.products import Arithmetic


def linear_for(
    builder: CpuBuilder, x: Operand, weights: Operand, bias: Operand, rows: int, asymmetric: bool = True, runs: int = 0
) -> Linear:
    """`rows` is how many the layer has in all. A convolution's are made of `runs`."""
    match Arithmetic.of(x, weights):
        case Arithmetic.INTEGER:
            return IntegerLinear(builder, [weights], [bias], rows, x.dtype, x.zero_point, runs)
        case Arithmetic.HYBRID:
            return HybridLinear(builder, [weights], [bias], rows, asymmetric, runs)
    if UnpackedLinear.suits(builder, weights, rows, max(runs, 1)):
        return UnpackedLinear(builder, weights, bias, max(runs, 1))
    return FloatLinear(builder, [weights], [bias], rows, max(runs, 1))


def real_linear(
    builder: CpuBuilder, weights: Sequence[Operand], biases: Sequence[Operand], rows: int, asymmetric: bool
) -> FloatLinear | HybridLinear:
    """For a recurrent layer."""
    if Arithmetic.on_floats(weights[0]) is Arithmetic.FLOAT:
        return FloatLinear(builder, weights, biases, rows)
    return HybridLinear(builder, weights, biases, rows, asymmetric)
