"""Seeded changes to the structure of a TFLite file, which is held in LiteRT's own bindings."""

import random
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from nnrun.formats.tflite.attributes import Attributes
from nnrun.graph import Refusal
from tools.builder import constant, flex_options
from tools.builder.writer import pack
from tools.fuzz.seeds import custom_codes
from tools.fuzz.values import TEXTS, change_within, damaged, other

Mutation = Callable[[Any, Any, random.Random], None]  # It takes the model and one of its subgraphs.
WEIGHTS_FILE = "weights.bin"
# There was nothing to change, or the new value is one that no file can hold.
INAPPLICABLE = AttributeError, LookupError, OverflowError, Refusal, TypeError, ValueError, struct.error
_ATTRIBUTES: Sequence[Any] = 1, 0.5, b"text", [], [1, 2], [0.5], [b"text"], [[1]]


def mutated(content: bytes, mutations: Sequence[Mutation], rng: random.Random) -> bytes:
    while True:
        model = schema.ModelT.InitFromPackedBuf(content)
        try:
            for _ in range(rng.choices((1, 2, 3), (16, 3, 1))[0]):  # Few files reach a kernel after several.
                rng.choice(mutations)(model, rng.choice(model.subgraphs), rng)
            return pack(model)
        except INAPPLICABLE:
            continue


def with_external_weights(content: bytes) -> tuple[bytes, bytes]:
    """A sound model whose constants are in WEIGHTS_FILE, and that file."""
    model = schema.ModelT.InitFromPackedBuf(content)
    model.externalBufferGroups = [schema.ExternalBufferGroupT(WEIGHTS_FILE)]
    model.externalBuffers = []
    weights = b""
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors or ()):
        if (data := model.buffers[tensor.buffer].data) is not None and len(data):
            tensor.buffer = 0
            tensor.externalBuffer = len(model.externalBuffers) + 1
            model.externalBuffers.append(schema.ExternalBufferT(tensor.externalBuffer, 0, len(weights), len(data), ""))
            weights += bytes(data)
    return pack(model), weights


def with_open_axes(content: bytes, rng: random.Random) -> bytes:
    """Each axis that is chosen opens in all the inputs that have its size there, since they may have to agree."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]
    inputs = [graph.tensors[number] for number in graph.inputs]
    axes = [pair for tensor in inputs for pair in enumerate(tensor.shape)]
    chosen = rng.choices(axes, k=rng.choice((1, 1, 2, 3))) if axes else []
    for tensor in inputs:
        declared = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
        tensor.shapeSignature = [-1 if (axis, size) in chosen else size for axis, size in enumerate(declared)]
    return pack(model)


def _change(table: Any, field: str, rng: random.Random) -> None:
    setattr(table, field, other(getattr(table, field), rng))


def _operands(model: Any, graph: Any, rng: random.Random) -> None:
    owner = rng.choice([*graph.operators * 3, graph])
    field = rng.choice(("inputs", "inputs", "outputs"))
    numbers = list(getattr(owner, field))
    numbers[rng.randrange(len(numbers))] = rng.randrange(-1, len(graph.tensors))
    setattr(owner, field, numbers if rng.random() < 0.7 else other(getattr(owner, field), rng))


def _shape(model: Any, graph: Any, rng: random.Random) -> None:
    tensor = graph.tensors[rng.choice(list(graph.inputs))] if rng.random() < 0.5 else rng.choice(graph.tensors)
    _change(tensor, rng.choice(("shape", "shape", "shape", "shapeSignature")), rng)


def _type(model: Any, graph: Any, rng: random.Random) -> None:
    chosen = rng.choice(graph.tensors)
    replacement = rng.randrange(24)
    alike = [tensor for tensor in graph.tensors if tensor.type == chosen.type]
    for tensor in alike if rng.random() < 0.5 else [chosen]:
        tensor.type = replacement


def _storage(model: Any, graph: Any, rng: random.Random) -> None:
    if rng.random() < 0.8:
        _change(rng.choice(graph.tensors), rng.choice(("buffer", "isVariable")), rng)
    else:  # As in a file of over 2 GB, whose data lies behind the flatbuffer.
        buffer = rng.choice(model.buffers)
        buffer.offset = other(8, rng)
        buffer.size = len(buffer.data)
        buffer.data = None


def _buffer(model: Any, graph: Any, rng: random.Random) -> None:
    buffer = rng.choice([buffer for buffer in model.buffers if buffer.data is not None])
    words = np.frombuffer(bytes(buffer.data) + bytes(-len(buffer.data) % 4), np.int32)
    buffer.data = np.array(other(words, rng), np.int32).view(np.uint8)


def _scale(model: Any, graph: Any, rng: random.Random) -> None:
    table = rng.choice([tensor.quantization for tensor in graph.tensors if tensor.quantization])
    _change(table, rng.choice(("scale", "scale", "zeroPoint", "quantizedDimension")), rng)


def _option(model: Any, graph: Any, rng: random.Random) -> None:
    """Subgraph references are options too, so this makes cycles."""
    tables = [x for node in graph.operators for x in (node.builtinOptions, node.builtinOptions2) if x]
    change_within(rng.choice(tables), rng)


def _operator(model: Any, graph: Any, rng: random.Random) -> None:
    code = rng.choice(model.operatorCodes)
    if rng.random() < 0.2:
        _change(code, "version", rng)
    elif code.customCode:
        code.customCode = rng.choice(custom_codes())
    else:
        code.builtinCode = rng.randrange(210)
        code.deprecatedBuiltinCode = 0


def _order(model: Any, graph: Any, rng: random.Random) -> None:
    node = graph.operators.pop(rng.randrange(len(graph.operators)))
    for _ in range(rng.choice((0, 1, 1, 2))):
        graph.operators.insert(rng.randint(0, len(graph.operators)), node)


def _names(model: Any, graph: Any, rng: random.Random) -> None:
    if model.signatureDefs:
        change_within(model.signatureDefs, rng)
    else:
        _change(rng.choice(graph.tensors), "name", rng)


def _blocks(model: Any, graph: Any, rng: random.Random) -> None:
    tables = [x.quantization.details for x in graph.tensors if x.quantization and x.quantization.details]
    change_within(rng.choice(tables), rng)


def _sparsity(model: Any, graph: Any, rng: random.Random) -> None:
    change_within(rng.choice([tensor.sparsity for tensor in graph.tensors if tensor.sparsity]), rng)


def _encoding(model: Any, graph: Any, rng: random.Random) -> None:
    """To a type that is no wider, so that the data still suffices."""
    names = "INT2", "INT4", "UINT4", "INT8", "UINT8", "FLOAT16", "BFLOAT16"
    tensor = rng.choice([tensor for tensor in graph.tensors if tensor.buffer])
    tensor.type = getattr(schema.TensorType, rng.choice(names))


def _external(model: Any, graph: Any, rng: random.Random) -> None:
    kind = rng.random()
    if kind < 0.7:
        change_within(model.externalBuffers, rng)
    elif kind < 0.85:
        _change(rng.choice(graph.tensors), "externalBuffer", rng)
    else:
        model.externalBufferGroups[0].name = rng.choice((*TEXTS, ".", f"./{WEIGHTS_FILE}", f"{WEIGHTS_FILE}/"))


def _strings(model: Any, graph: Any, rng: random.Random) -> None:
    """A sound constant of odd strings, also in place of an input."""
    number = rng.choice([n for n, tensor in enumerate(graph.tensors) if tensor.type == schema.TensorType.STRING])
    tensor = graph.tensors[number]
    strings = np.array([other(b"word", rng) for _ in range(min(int(np.prod(tensor.shape)), 99))], object)
    tensor.buffer = len(model.buffers)
    model.buffers.append(schema.BufferT(np.frombuffer(constant(strings, "string").data or b"", np.uint8)))
    graph.inputs = [n for n in graph.inputs if n != number]


def _custom_options(model: Any, graph: Any, rng: random.Random) -> None:
    node = rng.choice([node for node in graph.operators if node.customOptions is not None])
    code = model.operatorCodes[node.opcodeIndex].customCode.decode()
    options = bytes(node.customOptions)
    if rng.random() < 0.3:
        options = damaged(options, rng)
    elif code.startswith("Flex"):
        attributes = dict(Attributes.of_node(options).values)
        change_within(attributes, rng, _ATTRIBUTES)
        options = flex_options(code.removeprefix("Flex"), **attributes)
    else:
        attributes = dict(Attributes.of_map(options).values)
        change_within(attributes, rng, [*_ATTRIBUTES, None, {"a": 1}])
        options = flexbuffers.Dumps(attributes)
    node.customOptions = list(options)


GENERAL: list[Mutation] = [
    *[_shape, _buffer, _option] * 3,
    *[_operands, _type, _scale] * 2,
    _storage,
    _operator,
    _order,
    _names,
]
OF_OPTIONS = [*GENERAL, *[_custom_options] * 20]
OF_STRINGS = [*GENERAL, *[_strings, _custom_options] * 8]
OF_ENCODINGS = [*GENERAL, *[_blocks, _sparsity] * 12, *[_encoding] * 4]
OF_EXTERNAL_WEIGHTS = [*GENERAL, *[_external] * 20]
