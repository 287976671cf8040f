"""The operators whose translation depends on how their tensors are stored: quantised, in blocks or shuffled."""

from collections.abc import Sequence

import numpy as np
from flatbuffers.number_types import Uint8Flags

from nnrun.expr import functions
from nnrun.formats.emitter import REAL
from nnrun.formats.tflite import decoding, newer
from nnrun.formats.tflite.emitter import TfliteEmitter
from nnrun.formats.tflite.encodings import blocks_of
from nnrun.graph import Operand, Operator, Quantization, constant, require, tensor
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.indexing import Gather
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.quantization import Dequantize, Quantize


def dequantize(source: TfliteEmitter) -> None:
    (x,) = source.inputs(1)
    if blocks := blocks_of(x):
        x = decoding.dequantized(source, x, blocks)
    source.emit(Cast() if x.dtype.kind == "f" else Dequantize(), [x])


def quantize(source: TfliteEmitter) -> Operator:
    is_cast = source.inputs(1)[0].dtype.kind == source.outputs(1)[0].dtype.kind == "f"
    return Cast() if is_cast else Quantize()


def embedding_lookup(source: TfliteEmitter) -> None:
    indices, table = source.inputs(2)
    (output,) = source.outputs(1)
    if blocks := blocks_of(table):
        decoding.look_up(source, indices, table, blocks)
    elif table.quantization and output.dtype.kind == "f":
        _look_up_as_floats(source, indices, table, table.quantization)
    else:
        source.emit(Gather(), [table, indices])


def _look_up_as_floats(source: TfliteEmitter, indices: Operand, table: Operand, encoding: Quantization) -> None:
    """Only the rows that are looked up become floats."""
    require(not encoding.axis or not encoding.per_channel, "its table does not have a scale for each row")

    def for_rows(numbers: Sequence[float]) -> Operand:
        column = constant(np.reshape(numbers, (-1, *[1] * (table.rank - 1))), "float32")
        return source.derive(Gather(), column, indices) if encoding.per_channel else column

    rows = source.derive(Gather(), table, indices, like=tensor(table.dtype))
    if table.dtype == np.uint8 and not any(encoding.zero_points):  # Old converters mean the same bits as int8.
        rows = source.derive(Cast(), rows, like=tensor(np.int8))
    rows = source.derive(Cast(), rows, like=REAL)
    if any(encoding.zero_points):
        rows = source.apply(functions.subtract, rows, for_rows(encoding.zero_points))
    source.emit(Elementwise(functions.multiply), [rows, for_rows(encoding.scales)])


def fully_connected(source: TfliteEmitter) -> None:
    options = source.options("FullyConnected")
    # Like XNNPACK, a hybrid layer quantises its input asymmetrically whatever the file says. That is never coarser.
    operator = FullyConnected(source.activation("FullyConnected"), options.KeepNumDims())
    if options.WeightsFormat():
        from nnrun.formats.tflite import shuffled  # Only TensorFlow 1's converter wrote these.

        shuffled.fully_connected(source, operator, options.WeightsFormat())
    elif spec := options._tab.numbers(newer.FULLY_CONNECTED_QUANT_SPEC, Uint8Flags):
        from nnrun.formats.tflite import named_arithmetic  # Few models have one.

        named_arithmetic.product(source, operator, bytes(spec))
    elif len(source.given) > 1 and (blocks := blocks_of(source.given[1])):
        x, weights, bias = source.inputs(2, 3)
        decoding.product(source, operator, x, weights, blocks, bias)
    else:
        source.emit(operator, source.given)
