"""The sound models that mutations start from."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
from flatbuffers import flexbuffers

import nnrun
from nnrun.formats.tflite import OPERATORS
from tools import family_examples
from tools.builder import Quantization, Tensor, build, constant, op, placeholder
from tools.builder.graph import Blocks
from tools.builder.layers import LSTM_SLOTS, lstm_weights, random_weights
from tools.builder.loops import Form, keras_layer, lstm_cell
from tools.builder.metadata import pieces, with_metadata, words
from tools.builder.nnapi import FLAG, nnapi_operation, power_loop
from tools.builder.quantized import blockwise_weights
from tools.operator_examples import Sample, example

MODELS = Path(__file__).parents[2] / "models"


def encoded_models() -> Iterator[Tensor]:
    """Of the types and scales that are decoded as a file is read."""
    scales = constant(np.full((2, 2), 0.5), "float16")
    for blocks in Blocks(scales, 4), Blocks(scales, 0, constant([[1, 0]]), (1, 4)):
        weights = blockwise_weights(np.ones((2, 8), np.float32), "int4", blocks)
        yield op("FULLY_CONNECTED", placeholder(3, 8), weights, [1.0, 2.0])
        yield op("EMBEDDING_LOOKUP", placeholder(3, dtype="int32"), weights, dtype="float32")
        yield op("DEQUANTIZE", weights, dtype="float32")
    for dtype in "int2", "uint4", "bfloat16":
        yield op("CONCATENATION", op("CAST", placeholder(3), dtype=dtype), constant([1, 0, 1], dtype))
    spec = flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq", "act_dilation": 0.5})
    weights = constant(np.ones((2, 32)), "int2", quantization=Quantization([0.5, 2], [0, 0]))
    yield op("FULLY_CONNECTED", placeholder(3, 32), weights, None, quant_spec=list(spec))


def tokenised_models() -> Iterator[bytes]:
    ids, mask, segments = (placeholder(1, 4, dtype="int32") for _ in range(3))
    files = {"words": "<PAD> 0\n<UNKNOWN> 1\nword 2\n", "pieces": "[UNK]\n[CLS]\n[SEP]\nword\n"}
    yield with_metadata(build(op("NEG", ids)), [words(" ", "words")], files=files)
    names = [{0: name} for name in ("ids", "mask", "segment_ids")]
    yield with_metadata(build(op("ADD_N", ids, mask, segments)), names, files=files, units=[pieces("pieces")])


@functools.cache
def seeds() -> list[bytes]:
    weights = lstm_weights(3, 4)
    step = Quantization(0.05, -3)
    larger = [path.read_bytes() for path in sorted(MODELS.glob("*.tflite"))]
    larger += [build(keras_layer(placeholder(2, 3, 3), lstm_cell(weights), form)) for form in get_args(Form)]
    operations: list[tuple[str, list[Any], int]] = [
        ("LSTM", [(2, 3), *map(weights.get, LSTM_SLOTS[1:18]), (2, 4), (2, 4), 4, 0.0, 0.0], 4),
        ("CONV_2D", [(1, 4, 4, 2), random_weights(3, 2, 2, 2), random_weights(3), 1, 0, 1, 0, 1, 1, 0, False], 1),
        ("MAX_POOL_2D", [(1, 4, 4, 2), 1, 2, 2, 2, 2, 0], 1),
        ("SOFTMAX", [(2, 3), 1.0, 0], 1),
        (
            "TRANSPOSE_CONV_2D",
            [(1, 2, 2, 2), random_weights(3, 2, 2, 2), random_weights(3), 1, 0, 1, 0, 2, 2, 0, True],
            1,
        ),
        ("RESIZE_BILINEAR", [(1, 3, 3, 2), 1.5, 2.0, False, False, True], 1),
        ("CHANNEL_SHUFFLE", [(2, 6), 3, -1], 1),
        ("IF", [FLAG, *(nnapi_operation(name, [(3,)], [(3,)]) for name in ("ABS", "NEG")), (3,)], 1),
    ]
    larger += tokenised_models()
    larger.append(power_loop((2,), 3).to_bytes())
    larger += [nnapi_operation(name, operands, [()] * outputs).to_bytes() for name, operands, outputs in operations]
    samples = Sample("float32"), Sample("int8", step, "int8"), Sample("float32", None, "int8"), Sample("int32")
    examples = dict.fromkeys(build(example(name, sample)) for name in OPERATORS for sample in samples)
    examples |= dict.fromkeys(build(make()) for make in family_examples.examples().values())
    examples |= dict.fromkeys(map(build, encoded_models()))
    return larger * 16 + [content for content in examples if nnrun.validate(content, commands=False).supported]
