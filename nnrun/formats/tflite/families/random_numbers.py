"""Random numbers. Each layer has a variable for its generator's state, so a draw is neither folded nor hoisted."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.expr import functions
from nnrun.formats.emitter import REAL
from nnrun.formats.terms import WIDE, deliver, extent_of, flattened, widened
from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import Operand, Variable, constant, require, tensor
from nnrun.graph.types import FLOAT, INDEX
from nnrun.ops import generators
from nnrun.ops.checks import require_same_type, require_shape, require_type
from nnrun.ops.generators import Generator
from nnrun.ops.joins import Pack
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.shapes import Range
from nnrun.ops.variables import AssignVariable, ReadVariable
from nnrun.ops.views import Bitcast, BroadcastTo, Reshape, Slice, Unpack

_WORDS = tensor(np.uint32)
_RESERVED = 256  # The blocks that TensorFlow sets aside for each number, however few it uses.
_Distribution = Callable[[TfliteEmitter, Sequence[Operand]], Sequence[Operand]]


class _State(NamedTuple):
    key: Operand
    position: Operand
    stream: Operand


class _Size(NamedTuple):
    shape: Operand
    elements: Operand
    blocks: Operand

    @classmethod
    def of(cls, source: TfliteEmitter, shape: Operand, generator: Generator = Generator.PHILOX) -> "_Size":
        # A view of that shape takes no memory, and checks it against the limits.
        shape = source.shape_of(source.derive(BroadcastTo(), constant(0), shape), np.int64)
        elements = source.derive(Reduce(Reduction.PRODUCT, keep_dims=False), shape, constant(0))
        return cls(shape, elements, _groups(source, elements, generator.value))


def _groups(source: TfliteEmitter, count: Operand, size: int) -> Operand:
    return source.apply(functions.floor_divide, source.apply(functions.add, count, size - 1), size)


def _unpacked(source: TfliteEmitter, vector: Operand, count: int) -> list[Operand]:
    parts = [WIDE.fresh() for _ in range(count)]
    source.emit(Unpack(0), [vector], parts)
    return parts


def _words(source: TfliteEmitter, state: _State, size: _Size, generator: Generator = Generator.PHILOX) -> list[Operand]:
    """A vector for each lane of the blocks."""
    numbers = source.derive(Range(), constant(0, np.int64), size.blocks, constant(1, np.int64))
    inputs = state.key, source.apply(functions.add, numbers, state.position), state.stream
    return [
        source.derive(generators.RandomWord(generator, lane), *inputs, like=_WORDS) for lane in range(generator.value)
    ]


def _in_order(source: TfliteEmitter, lanes: Sequence[Operand], size: _Size) -> Operand:
    """The lanes, interleaved and cut to that size."""
    numbers = flattened(source, source.derive(Pack(1), *lanes))
    numbers = source.derive(Slice(), numbers, constant([0]), flattened(source, size.elements))
    return source.derive(Reshape(), numbers, size.shape)


def _seeds(source: TfliteEmitter) -> list[int]:
    if source.is_flex:
        attributes = Attributes.of(source)
        return [attributes.integer("seed", 0), attributes.integer("seed2", 0)]
    options = source.options("Random")
    return np.array([options.Seed(), options.Seed2()]).astype(np.int32).tolist()  # LiteRT keeps the low 32 bits.


def _take(source: TfliteEmitter, blocks: Operand) -> _State:
    """The state of the layer's generator, which then moves on by that many blocks."""
    key, stream = _seeds(source)
    name = f"{source.layer.subgraph}:random numbers of layer {source.layer.index}"
    initial = constant([key, 0, stream], np.int64)
    handle = source.scope.declare(Variable(name, initial, is_generator=True, is_unseeded=not (key or stream)))
    state = _State(*_unpacked(source, source.derive(ReadVariable(), handle, like=WIDE), initial.size))
    later = state._replace(position=source.apply(functions.add, state.position, blocks))
    source.emit(AssignVariable(), [handle, source.derive(Pack(0), *later)], [])
    return state


def _uniform(source: TfliteEmitter, words: Sequence[Operand]) -> Sequence[Operand]:
    return [source.apply(generators.uniform, word, like=REAL) for word in words]


def _normal(source: TfliteEmitter, words: Sequence[Operand]) -> Sequence[Operand]:
    coordinates = generators.first_normal, generators.second_normal
    return [source.apply(each, *pair, like=REAL) for pair in (words[:2], words[2:]) for each in coordinates]


def _draw(distribution: _Distribution, source: TfliteEmitter) -> None:
    require_type(source.outputs(1)[0], FLOAT, "output")
    size = _Size.of(source, source.inputs(1)[0])
    blocks = source.apply(functions.multiply, size.elements, _RESERVED) if source.is_flex else size.blocks
    lanes = distribution(source, _words(source, _take(source, blocks), size))
    deliver(source, _in_order(source, lanes, size))


def _multinomial(source: TfliteEmitter) -> None:
    logits, count = source.inputs(2)
    require_type(count, INDEX, "number of samples")
    rows = extent_of(source, logits, 0)
    count = source.derive(Reshape(), widened(source, count), constant([]))
    size = _Size.of(source, source.derive(Pack(0), rows, count, constant(2, np.int64)))
    fours = source.apply(functions.multiply, rows, _groups(source, count, 4))
    state = _take(source, source.apply(functions.multiply, fours, 4 * 2 * _RESERVED))
    words = _in_order(source, _words(source, state, size), size)
    source.emit(generators.PickClasses(), [source.real(logits), words])


def _bits(source: TfliteEmitter) -> None:
    """StableHLO passes the state in and out. One of two numbers has its key for a stream."""
    (before,) = source.inputs(1)
    after, bits = source.outputs(2)
    kinds = bindings.RngAlgorithm
    algorithm = source.options("StablehloRngBitGenerator").Algorithm()
    is_known = algorithm in (kinds.DEFAULT, kinds.PHILOX, kinds.THREEFRY)
    require(is_known, f"its algorithm, number {algorithm}, is unknown")
    generator = Generator.THREEFRY if algorithm == kinds.THREEFRY else Generator.PHILOX
    require_type(before, ("uint64",), "state")
    require_same_type(before, after)
    require_type(bits, (*INDEX, "uint32", "uint64"), "output")
    if generator is Generator.THREEFRY or after.shape != (3,):
        require_shape(after, (2,), "state")
    key, position, *rest = _unpacked(source, source.derive(Bitcast(), before, like=WIDE), after.size)
    in_words = (*bits.shape, 2) if bits.dtype.itemsize == 8 else bits.shape
    size = _Size.of(source, constant(in_words, np.int64), generator)
    later = source.derive(Pack(0), key, source.apply(functions.add, position, size.blocks), *rest)
    source.emit(Bitcast(), [later], [after])
    lanes = _words(source, _State(key, position, rest[0] if rest else key), size, generator)
    source.emit(Bitcast(), [_in_order(source, lanes, size)], [bits])


OPERATORS: dict[str, Translation] = {
    "FlexMultinomial": _multinomial,
    "FlexRandomStandardNormal": functools.partial(_draw, _normal),
    "FlexRandomUniform": functools.partial(_draw, _uniform),
    "MULTINOMIAL": _multinomial,
    "RANDOM_STANDARD_NORMAL": functools.partial(_draw, _normal),
    "RANDOM_UNIFORM": functools.partial(_draw, _uniform),
    "STABLEHLO_RNG_BIT_GENERATOR": _bits,
}
