"""Weights that kernels read in as few bits as the file has them."""

import errno
import tempfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnrun
from nnrun import mapping
from nnrun.runtime.settings import Settings
from nnrun.schedule.steps import Call, walk
from tests.harness import assert_agrees, assert_same_results, cases, given, quantization, quantized, random_calls, run
from tests.lowered import assert_matches_reference, calls_of, results
from tools.builder import Graph, Quantization, build, constant, op
from tools.builder.graph import Blocks
from tools.builder.layers import dense, float16_constant, random_weights
from tools.builder.loops import for_loop
from tools.builder.quantized import blockwise_weights, quantized_weights
from tools.builder.writer import pack

RANGES = {"int2": (-2, 1), "int4": (-8, 7)}
WEIGHTS = random_weights(139, 128)


def extreme_steps(dtype, units=35, depth=256):
    low, high = RANGES[dtype]
    steps = np.random.default_rng(0).integers(low, high + 1, (units, depth))
    steps[:2] = [[low], [high]]
    return steps


def extreme_calls(model, low, high):
    """One row, and then more than a tile has."""
    ((x,), *_) = random_calls(model)
    rows = np.random.default_rng(0).uniform(low, high, (9, x.shape[1])).astype(x.dtype)
    rows[:2] = [[high], [low]]
    return [[rows[:1]], [rows]]


@pytest.mark.parametrize("dtype", RANGES)
@cases(
    int8=(lambda: quantized(None, 256), quantization(scale=0.5), (-128, 127)),
    hybrid=(lambda: given(None, 256), None, (-2, 2)),
)
def test_few_bits_with_a_scale_for_each_channel(case, dtype):
    make, out, ends = case
    weights = constant(extreme_steps(dtype), dtype, quantization=Quantization(np.linspace(0.01, 0.02, 35).tolist()))
    model = op("FULLY_CONNECTED", make(), weights, None, quantization=out, asymmetric_quantize_inputs=True)
    assert calls_of(model, "nibbles")
    assert_matches_reference(model, extreme_calls(model, *ends))


@pytest.mark.parametrize(("dtype", "block", "scale_type"), [("int4", 32, "float16"), ("int2", 128, "float32")])
def test_few_bits_in_blocks(dtype, block, scale_type):
    steps = extreme_steps(dtype)
    scales = np.random.default_rng(0).uniform(-0.02, 0.02, (35, 256 // block)).astype(scale_type)
    weights = blockwise_weights(steps, dtype, Blocks(constant(scales), block))
    model = op("FULLY_CONNECTED", given(None, 256), weights, bias := random_weights(35))
    assert calls_of(model, "nibbles")
    assert_matches_reference(model, extreme_calls(model, -2, 2))
    # Rows that 8 bits hold exactly lose nothing.
    x = np.random.default_rng(0).integers(-100, 156, (9, 256))
    x[:, :2] = -100, 155
    real = steps * np.repeat(scales, block, 1).astype(float)
    assert_agrees(model, calls=[[np.float32(x / 64)]], oracle=lambda x: [np.float32(x @ real.T + bias)])


def decoded(axis=None):
    return op("DEQUANTIZE", quantized_weights(WEIGHTS, axis=axis), dtype="float32", shape=WEIGHTS.shape)


def product(x, weights, **options):
    return op("FULLY_CONNECTED", x, weights, random_weights(139), **options)


def item_sizes(model):
    return {call["panels"].itemsize for call in calls_of(model, "matmul")}


@cases(
    float16=(lambda: float16_constant(WEIGHTS), 2),
    int8=(decoded, 1),
    int8_by_unit=(lambda: decoded(0), 1),
    int8_by_depth=(lambda: decoded(1), 4),
)
def test_decoding_in_the_product(case):
    make, item_size = case
    model = product(given(9, 128), make(), fused_activation_function="RELU")
    assert item_sizes(model) == {item_size}
    assert_agrees(model)


def test_every_finite_half():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 16)
    halves = halves[np.isfinite(halves).all(1)]
    model = op("FULLY_CONNECTED", given(16, 16), float16_constant(halves), None)
    assert item_sizes(model) == {2}
    np.testing.assert_array_equal(results(model, [[np.eye(16, dtype=np.float32)]])[0][0], halves.T)


def test_weights_that_something_else_reads_are_decoded_once():
    weights = float16_constant(WEIGHTS)
    model = [product(given(9, 128), weights), op("ADD", weights, given(128))]
    assert item_sizes(model) == {4}
    assert_agrees(model)


def test_decoding_inside_a_loop():
    model = for_loop(3, lambda _, x: [dense(x, 128, store=float16_constant)], given(9, 128))
    assert item_sizes(model) == {2}
    assert_agrees(model)


def test_decoded_weights_can_be_preserved():
    model = product(given(9, 128), float16_constant(WEIGHTS))
    assert_agrees(model, experimental_preserve_all_tensors=True)
    interpreter = nnrun.Interpreter(model_content=build(model), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    interpreter.invoke()
    details = [x for x in interpreter.get_tensor_details() if tuple(x["shape"]) == WEIGHTS.shape]
    assert {np.dtype(x["dtype"]).name for x in details} == {"float16", "float32"}
    for detail in details:
        np.testing.assert_array_equal(interpreter.get_tensor(detail["index"]), WEIGHTS.astype(np.float16))


@cases(
    float16=lambda: float16_constant(WEIGHTS),
    int4=lambda: quantized_weights(WEIGHTS, "int4", 0),
    blocks=lambda: blockwise_weights(
        extreme_steps("int4", 139, 128), "int4", Blocks(constant(np.ones((139, 4)), "float16"), 32)
    ),
)
def test_signatures_with_one_buffer_share_the_packed_weights(case):
    graphs = [Graph(product(given(rows, 128), case()), signature=f"rows_{rows}") for rows in (1, 9)]
    file = schema.ModelT.InitFromPackedBuf(build(*graphs))
    first = {}
    for tensor in (tensor for graph in file.subgraphs for tensor in graph.tensors):
        if (data := file.buffers[tensor.buffer].data) is not None:
            tensor.buffer = first.setdefault(bytes(data), tensor.buffer)
    network = nnrun.load(pack(file), signature="rows_1").network
    packed = []
    for graph in graphs:
        engine = nnrun.Model(network, Settings(), graph.signature, False).engine
        steps = walk(engine.plan(engine.analysis.stored_shapes).schedule.steps)
        calls = [dict(step.arguments) for step in steps if isinstance(step, Call)]
        packed.append([call["panels"].array for call in calls if "panels" in call])
    assert np.shares_memory(packed[0][0], packed[1][0])


@pytest.fixture(scope="module")
def large_model():
    """Its widened weights go into a file of their own. Two buffers show that they do not overlap there."""
    rng = np.random.default_rng(0)
    x = given(1, 2048)
    scale = Quantization(0.004)
    layers = [constant(rng.integers(-8, 8, (units, 2048), np.int8), "int4", quantization=scale) for units in (4099, 35)]
    content = build([op("FULLY_CONNECTED", x, weights, None) for weights in layers])
    assert len(content) > mapping.LARGEST_READ_FILE
    return content


@pytest.mark.parametrize("has_room", [True, False])
def test_a_large_file_of_four_bit_weights(large_model, has_room, tmp_path, monkeypatch):
    refused = []
    create = tempfile.TemporaryFile

    def refuse(size):
        refused.append(size)
        raise OSError(errno.EFBIG, "File too large")

    def limited():
        file = create()
        file.truncate = refuse
        return file

    if not has_room:
        monkeypatch.setattr(tempfile, "TemporaryFile", limited)
    (path := tmp_path / "large.tflite").write_bytes(large_model)
    calls = [[np.random.default_rng(0).uniform(-2, 2, (1, 2048)).astype(np.float32)]]
    expected = run(nnrun.Interpreter(model_content=large_model, backend="reference"), calls)
    assert_same_results(run(nnrun.Interpreter(model_path=str(path)), calls), expected, "mapped")
    assert bool(refused) != has_room
