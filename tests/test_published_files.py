"""Files as converters of all ages and publishing tools leave them."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnrun
from tests.harness import assert_agrees, cases, given, quantized, random_calls, run_litert
from tools.builder import Tensor, build, op, signal
from tools.builder.images import convolution
from tools.builder.layers import dense
from tools.builder.writer import pack

MODEL = op("MUL", op("TANH", dense(given(2, 4), 3)), 2.0)
WEIGHTS_AT = 4096


def unpacked(model):
    return schema.ModelT.InitFromPackedBuf(build(model))


def assert_runs_like(model, content):
    calls = random_calls(model)
    expected = iter(run_litert(model, calls))
    assert_agrees(content, calls=calls, oracle=lambda *_: next(expected))


def with_buffers_behind(model):
    file = unpacked(model)
    tail = b""
    for buffer in file.buffers[1:]:
        buffer.offset = WEIGHTS_AT + len(tail)
        buffer.size = len(buffer.data)
        tail += buffer.data.tobytes()
        buffer.data = None
    return pack(file).ljust(WEIGHTS_AT, b"\0") + tail


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_only_one_opcode_field(unset):
    file = unpacked(MODEL)
    for code in file.operatorCodes:
        setattr(code, unset, 0)
    assert_runs_like(MODEL, pack(file))


def test_no_options_tables():
    file = unpacked(MODEL)
    for operator in file.subgraphs[0].operators:
        operator.builtinOptions = None
        operator.builtinOptionsType = 0
    assert_runs_like(MODEL, pack(file))


def test_no_shape_fields():
    model = op("ADD", MODEL, given())
    file = unpacked(model)
    for tensor in file.subgraphs[0].tensors:
        tensor.shape = tensor.shape if len(tensor.shape) else None
    assert_runs_like(model, pack(file))


@cases(
    without_bytes=op("CONCATENATION", given(2, 3), Tensor((0, 3), data=b"")),
    as_input=op("CONCATENATION", given(0, 3), given(2, 3)),
    as_output=op("TANH", given(2, 0)),
    as_shape_of_a_scalar=op("RESHAPE", given(1), np.int32([])),
)
def test_empty_tensors(case):
    assert_agrees(case)


def test_appended_zip():
    file = io.BytesIO(build(MODEL))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "low\nmiddle\nhigh\n")
    assert_runs_like(MODEL, file.getvalue())


def test_buffers_stored_by_offset():
    assert_runs_like(MODEL, with_buffers_behind(MODEL))


def test_custom_options_stored_by_offset():
    model = signal.spectrogram(given(20, 1), 8, 4)
    file = unpacked(model)
    (operator,) = file.subgraphs[0].operators
    options = bytes(operator.customOptions)
    operator.customOptions = None
    operator.largeCustomOptionsOffset = WEIGHTS_AT
    operator.largeCustomOptionsSize = len(options)
    content = pack(file).ljust(WEIGHTS_AT, b"\0") + options
    assert_runs_like(model, content)
    with pytest.raises(nnrun.ModelError, match="cut off"):
        nnrun.load(content[:-1])


def test_buffer_that_ends_beyond_the_file():
    with pytest.raises(nnrun.NnrunError, match="cut off"):
        nnrun.load(with_buffers_behind(MODEL)[:-1])


def test_bias_with_the_channel_axis_of_its_weights():
    model = convolution("DEPTHWISE_CONV_2D", quantized(1, 4, 4, 3), 3, (3, 3), weight_type="int8", per_channel=True)
    file = unpacked(model)
    (bias,) = (tensor for tensor in file.subgraphs[0].tensors if tensor.type == schema.TensorType.INT32)
    bias.quantization.quantizedDimension = 3
    assert_runs_like(model, pack(file))
