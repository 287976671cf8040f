"""nnrun.Interpreter, side by side with LiteRT's."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import nnrun
from tests.harness import cases
from tests.samples import LSTM_CELL, ROOT, WAVEFORM
from tools.builder import Graph, Quantization, build, op, placeholder
from tools.builder.layers import dense
from tools.builder.sparse import sparse_constant

BOTH = pytest.mark.parametrize("kind", [litert.Interpreter, nnrun.Interpreter], ids=["litert", "nnrun"])
OPEN_BATCH = build(op("TANH", dense(placeholder(None, 3), 2)))


def allocated(kind, content=OPEN_BATCH, **options):
    interpreter = kind(model_content=content, **options)
    interpreter.allocate_tensors()
    return interpreter


def call(interpreter, x):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_details_are_litert_s():
    ours, theirs = (allocated(kind, WAVEFORM.read_bytes()) for kind in (nnrun.Interpreter, litert.Interpreter))
    np.testing.assert_equal(ours.get_input_details(), theirs.get_input_details())
    np.testing.assert_equal(ours.get_output_details(), theirs.get_output_details())
    names = [detail["name"] for detail in ours.get_tensor_details()]
    assert names == [detail["name"] for detail in theirs.get_tensor_details()][: len(names)]


@BOTH
def test_state_carries_until_it_is_reset(kind):
    interpreter = allocated(kind, LSTM_CELL.read_bytes())
    x = np.ones((1, 8), np.float32)
    first = call(interpreter, x)
    interpreter.allocate_tensors()
    assert not np.allclose(call(interpreter, x), first)
    interpreter.reset_all_variables()
    np.testing.assert_array_equal(call(interpreter, x), first)


@BOTH
def test_resizing(kind):
    interpreter = allocated(kind)
    interpreter.resize_tensor_input(0, [5, 3], strict=True)
    interpreter.allocate_tensors()
    assert interpreter.get_input_details()[0]["shape_signature"].tolist() == [-1, 3]
    assert interpreter.get_output_details()[0]["shape"].tolist() == [5, 2]
    assert call(interpreter, np.ones((5, 3), np.float32)).shape == (5, 2)


@BOTH
def test_tensor_gives_the_memory_itself(kind):
    interpreter = allocated(kind)
    expected = call(interpreter, np.full((1, 3), 2, np.float32))
    call(interpreter, np.zeros((1, 3), np.float32))
    interpreter.tensor(0)().fill(2)
    interpreter.invoke()
    np.testing.assert_array_equal(interpreter.tensor(interpreter.get_output_details()[0]["index"])(), expected)


def test_every_tensor_can_be_preserved():
    pair = [allocated(kind, experimental_preserve_all_tensors=True) for kind in (nnrun.Interpreter, litert.Interpreter)]
    for interpreter in pair:
        call(interpreter, np.ones((1, 3), np.float32))
    for index in range(5):
        np.testing.assert_allclose(*(interpreter.get_tensor(index) for interpreter in pair), atol=1e-6)


def invoke_after_resize(kind):
    interpreter = allocated(kind)
    interpreter.resize_tensor_input(0, [2, 3])
    interpreter.invoke()


@cases(
    no_model=lambda kind: kind(),
    missing_file=lambda kind: kind(model_path="missing.tflite"),
    foreign_file=lambda kind: kind(model_content=b"certainly not a model"),
    wrong_type=lambda kind: allocated(kind).set_tensor(0, np.ones((1, 3))),
    wrong_shape=lambda kind: allocated(kind).set_tensor(0, np.ones(3, np.float32)),
    no_such_tensor=lambda kind: allocated(kind).get_tensor(99),
    set_before_allocating=lambda kind: kind(model_content=OPEN_BATCH).set_tensor(0, np.ones((1, 3), np.float32)),
    invoke_before_allocating=lambda kind: kind(model_content=OPEN_BATCH).invoke(),
    invoke_after_resize=invoke_after_resize,
    strict_resize=lambda kind: allocated(kind).resize_tensor_input(0, [1, 4], strict=True),
)
def test_errors_are_of_litert_s_types(case):
    with pytest.raises((ValueError, RuntimeError)) as theirs:
        case(litert.Interpreter)
    with pytest.raises(theirs.type) as ours:
        case(nnrun.Interpreter)
    assert isinstance(ours.value, nnrun.NnrunError)


def test_tensors_are_read_by_subgraph():
    interpreter = nnrun.Interpreter(ROOT / "models/flex_gru.tflite")
    interpreter.allocate_tensors()
    sequence = interpreter.get_input_details()[0]
    assert interpreter.get_tensor(sequence["index"], subgraph_index=0).shape == tuple(sequence["shape"])
    with pytest.raises(nnrun.InputError, match="no constant 0"):
        interpreter.get_tensor(0, subgraph_index=1)
    for number in -1, 999:
        with pytest.raises(nnrun.InputError, match=f"no tensor {number}; subgraph 1"):
            interpreter._get_tensor_details(number, 1)


def test_what_is_no_model_or_shape_is_named():
    with pytest.raises(nnrun.InputError, match="not as int"):
        nnrun.Interpreter(3)
    with pytest.raises(nnrun.InputError, match="not a shape"):
        nnrun.Interpreter(ROOT / "models/flex_gru.tflite").resize_tensor_input(0, [None, 4, 3])


@cases(
    left_out_operands=WAVEFORM.read_bytes(),
    scale_on_a_float=build(op("ABS", placeholder(2, quantization=Quantization(0.5, 3)), shape=(2,))),
    shape_from_data=build(op("WHERE", placeholder(3), dtype="int64", shape=(None, 1))),
    sparse=build(op("DENSIFY", sparse_constant(np.eye(4, dtype="f"), "dsd", blocks={1: 2}), shape=(4, 4))),
    signature=build(
        Graph({"z": op("NEG", x := placeholder(1), shape=(1,)), "a": op("ABS", x, shape=(1,))}, signature="s")
    ),
)
def test_what_scripts_read_is_litert_s(case):
    def details(kind):
        interpreter = kind(model_content=case, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
        layers = interpreter._get_ops_details()
        tensors = [interpreter._get_tensor_details(layers[0]["inputs"][0], 0)]
        interpreter.allocate_tensors()
        shapes = [x["shape"] for x in interpreter.get_output_details()]
        return layers, tensors, shapes, repr(interpreter._get_full_signature_list())

    np.testing.assert_equal(details(nnrun.Interpreter), details(litert.Interpreter))


@pytest.mark.parametrize("model", [WAVEFORM, LSTM_CELL])
def test_weights_can_be_set_between_calls(model):
    def results(kind):
        content = bytes(bytearray(model.read_bytes()))  # LiteRT writes into the very bytes that it is given.
        interpreter = allocated(kind, content, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
        x = np.ones(interpreter.get_input_details()[0]["shape"], np.float32)
        first = call(interpreter, x)
        for number in interpreter._get_ops_details()[0]["inputs"][2:4]:
            interpreter.set_tensor(number, -interpreter.get_tensor(number))
        return first, interpreter.get_tensor(number), call(interpreter, x)

    for ours, theirs in zip(results(nnrun.Interpreter), results(litert.Interpreter), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_nnrun_stands_in_for_tensorflow():
    interpreter = allocated(
        nnrun.lite.Interpreter,
        experimental_delegates=[nnrun.lite.experimental.load_delegate("libabsent.so")],
        experimental_op_resolver_type=nnrun.lite.experimental.OpResolverType.BUILTIN_REF,
    )
    assert call(interpreter, np.ones((1, 3), np.float32)).shape == (1, 2)
    assert {x.name: x.value for x in nnrun.OpResolverType} == {x.name: x.value for x in litert.OpResolverType}
