"""The operations that a layer needs because some of its tensors are `Encoded`."""

from collections.abc import Sequence

import numpy as np

from nnrun.expr import functions
from nnrun.formats.emitter import REAL, Emitter
from nnrun.formats.tflite.encodings import HELD_AS, PACKINGS, Blocks, blocks_of, element_of
from nnrun.graph import Layer, Operand, constant, require, tensor
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.encodings import DequantizeBy, nearest_bfloat16
from nnrun.ops.indexing import Gather
from nnrun.ops.matrix import EncodedFullyConnected, FullyConnected
from nnrun.ops.quantization import Dequantize
from nnrun.ops.views import Bitcast, Reshape

# The input that may be in blocks.
_BLOCKWISE_SLOTS = {"DEQUANTIZE": 0, "EMBEDDING_LOOKUP": 1, "FULLY_CONNECTED": 1}


def check_blocks(layer: Layer) -> None:
    """Refuses a layer that would take a tensor in blocks for plain integers."""
    for slot, x in enumerate((*layer.inputs, *layer.outputs)):
        if blocks_of(x):
            is_taken = slot == _BLOCKWISE_SLOTS.get(layer.name) or layer.name == "STABLEHLO_COMPOSITE"
            require(is_taken, f"its tensor {x.name!r} has blockwise scales, which nnrun does not take there")


def narrow_outputs(emitter: Emitter) -> None:
    """Brings each result to a value that its type in the file has."""
    for output in emitter.layer.outputs:
        element = element_of(output)
        if element not in HELD_AS:
            continue
        wide = Operand(output.type, name=output.name)
        for index, node in enumerate(emitter.operations):
            inputs, outputs = ([wide if x is output else x for x in side] for side in (node.inputs, node.outputs))
            emitter.operations[index] = node.with_inputs(inputs).with_outputs(outputs)
        bounds = [constant(bound, output.dtype) for bound in PACKINGS[element].range] if element in PACKINGS else []
        narrowing = Elementwise(functions.clip if bounds else nearest_bfloat16)
        emitter.emit_as_is(narrowing, [wide, *bounds], [output])


def bitcast(emitter: Emitter) -> None:
    """A bfloat16 is the upper half of the float32 that holds it, and a bool is a byte."""
    (x,) = emitter.inputs(1)
    (output,) = emitter.outputs(1)
    for element in map(element_of, (x, output)):
        require(element not in PACKINGS, f"its {element} elements are not whole bytes")
    if element_of(x) == "bfloat16":
        whole = emitter.derive(Bitcast(), x, like=tensor("int32"))
        upper = emitter.apply(functions.right_shift, whole, constant(16))
        x = emitter.derive(Cast(), upper, like=tensor("int16"))
    elif element_of(x) == "bool":
        x = emitter.derive(Cast(), x, like=tensor("uint8"))
    if element_of(output) == "bfloat16":
        upper = emitter.derive(Cast(), emitter.derive(Bitcast(), x, like=tensor("int16")), like=tensor("int32"))
        emitter.emit(Bitcast(), [emitter.apply(functions.multiply, upper, constant(1 << 16))])
    elif element_of(output) == "bool":
        emitter.emit(Cast(), [emitter.derive(Bitcast(), x, like=tensor("uint8"))])
    else:
        emitter.emit(Bitcast(), [x])


def _reshaped(emitter: Emitter, x: Operand, *shape: int) -> Operand:
    return emitter.derive(Reshape(), x, constant(shape))


def _parted(shape: Sequence[int], block: Sequence[int] = ()) -> list[int]:
    """Each axis becomes two, the blocks and the places in one, so that the scales broadcast."""
    return [extent for n, size in zip(shape, block or [1] * len(shape), strict=True) for extent in (n // size, size)]


def dequantized(emitter: Emitter, stored: Operand, blocks: Blocks) -> Operand:
    """Of a constant, this is folded once for all plans."""
    parted = _reshaped(emitter, stored, *_parted(stored.shape, blocks.shape))
    parameters = (_reshaped(emitter, given, *_parted(given.shape)) for given in (blocks.scales, blocks.zero_points))
    return _reshaped(emitter, emitter.derive(DequantizeBy(), parted, *parameters, like=REAL), *stored.shape)


def _is_usual(weights: Operand, blocks: Blocks) -> bool:
    """Whether they are what converters write: a constant of few signed bits, in blocks along its rows."""
    if element_of(weights) not in ("int2", "int4") or weights.data is None or weights.rank != 2 or not weights.size:
        return False
    height, depth = blocks.shape
    has_scales_for_each_row = height == 1 and blocks.scales.shape[0] == weights.shape[0]
    is_along_rows = has_scales_for_each_row and depth % EncodedFullyConnected.BLOCK == 0
    return is_along_rows and blocks.scales.dtype.itemsize <= 4 and not blocks.zero_points.value.any()


def product(
    emitter: Emitter, operator: FullyConnected, x: Operand, weights: Operand, blocks: Blocks, bias: Operand
) -> None:
    """With weights in blocks. Unless it is of the usual kind, it is computed in float32, whatever its ends' types."""
    if _is_usual(weights, blocks) and all(end.dtype == np.float32 for end in (x, bias, *emitter.wanted)):
        emitter.emit(EncodedFullyConnected(operator.activation, operator.keep_dims), [x, weights, bias, blocks.scales])
        return
    if bias.quantization:
        bias = emitter.derive(Dequantize(), bias, like=REAL)
    sums = emitter.derive(operator, emitter.real(x), dequantized(emitter, weights, blocks), bias)
    emitter.emit(Elementwise(functions.identity), [sums])


def look_up(emitter: Emitter, indices: Operand, table: Operand, blocks: Blocks) -> None:
    """Only the rows that are looked up become floats."""
    rows = emitter.derive(Gather(), table, indices)
    height, *block = blocks.shape
    bands = indices
    if height > 1:
        bands = emitter.apply(functions.floor_divide, indices, constant(height, indices.dtype))

    def for_rows(given: Operand) -> Operand:
        picked = emitter.derive(Gather(), given, bands) if given.shape[0] > 1 else given
        return _reshaped(emitter, picked, -1, *_parted(given.shape[1:]))

    parted = _reshaped(emitter, rows, -1, *_parted(table.shape[1:], block))
    real = emitter.derive(DequantizeBy(), parted, for_rows(blocks.scales), for_rows(blocks.zero_points), like=REAL)
    shape = emitter.shape_of(rows)
    emitter.emit(Elementwise(functions.identity), [emitter.derive(Reshape(), real, shape)])
