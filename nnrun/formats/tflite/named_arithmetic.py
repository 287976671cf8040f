"""FULLY_CONNECTED with a `quant_spec`, which names an arithmetic other than the usual hybrid one.

The weights have two bits. Each block of the input is rounded to four bits, by a scale that is a power of two.
"""

import numpy as np

from nnrun.expr import functions
from nnrun.formats.emitter import REAL
from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter
from nnrun.formats.tflite.encodings import blocks_of, element_of
from nnrun.graph import Operand, Operator, constant, require
from nnrun.ops.checks import require_type
from nnrun.ops.encodings import DequantizeBy
from nnrun.ops.few_bits import RoundToFourBits
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.views import Reshape

_BLOCK = 32
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
# For each name, the stored weight that would stand for zero. The centred levels are -1.5, -0.5, 0.5 and 1.5.
_ZERO_POINTS = {"int2_fp32_int4_e8m0_drq": 0.0, "cint2_fp32_int4_e8m0_drq": -0.5}


def product(source: TfliteEmitter, operator: Operator, spec: bytes) -> None:
    """It is computed in float32, on the values that the few bits stand for."""
    attributes = Attributes.of_map(spec)
    name = attributes.text("spec")
    require(name in _ZERO_POINTS, f"its quant_spec names the arithmetic {name!r}, which nnrun does not have")
    dilation = attributes.real("act_dilation")
    require(0 <= dilation <= _LARGEST_FLOAT, f"its act_dilation is {dilation:g}, but must be finite and not negative")
    x, weights, bias = source.inputs(2, 3)
    require(x and weights, "it lacks one of its inputs")
    require_type(x, ("float32",))
    real_weights = _weights(source, weights, _ZERO_POINTS[name])
    source.emit(operator, [_rounded(source, x, dilation), real_weights, bias])


def _weights(source: TfliteEmitter, stored: Operand, zero_point: float) -> Operand:
    require(element_of(stored) == "int2" and stored.rank == 2, "its quant_spec needs a matrix of int2 weights")
    require(stored.shape[1] % _BLOCK == 0, f"its quant_spec needs rows of a multiple of {_BLOCK} weights")
    given = stored.quantization
    require(
        given and not blocks_of(stored) and not any(given.zero_points) and not (given.per_channel and given.axis),
        "its quant_spec needs weights with a scale for each unit, and no zero points",
    )
    assert given
    scales = constant(np.array(given.scales)[:, None], np.float32)
    return source.derive(DequantizeBy(), stored, scales, constant(zero_point, np.float32), like=REAL)


def _rounded(source: TfliteEmitter, x: Operand, dilation: float) -> Operand:
    blocks = source.derive(Reshape(), x, constant([-1, _BLOCK]))
    sizes = source.apply(functions.absolute, blocks)
    largest = source.derive(Reduce(Reduction.MAX, True), sizes, constant([1]))
    rounded = source.derive(RoundToFourBits(dilation), blocks, largest)
    return source.derive(Reshape(), rounded, source.shape_of(x))
