"""Each target's rules, and the summary of its verdicts."""

import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

import nnrun
from nnrun.nnapi import ModelBuilder
from nnrun.support.targets.catalogue import TARGETS
from tests.harness import content_of, given, quantized
from tests.samples import ATTENTION, LSTM_CELL, ROOT, WAVEFORM
from tools.builder import Graph, Quantization, build, constant, custom_op, op
from tools.builder.layers import dense, lstm_weights, sequence_lstm, step_lstm
from tools.builder.quantized import hybrid_lstm_weights, integer_lstm_operands, quantized_dense


def on(target, model, **options):
    """The verdict on the last layer."""
    report = nnrun.validate(content_of(model), [target], **options)
    return report.layers[-1].targets[target]


def product(left, right):
    return op("BATCH_MATMUL", given(*left), given(*right), shape=(np.ones(left) @ np.ones(right)).shape)


def lstm(hybrid=False, activation="TANH", **parts):
    weights = lstm_weights(3, 4, **parts)
    return sequence_lstm(given(1, 5, 3), hybrid_lstm_weights(weights) if hybrid else weights, activation=activation)


def int8_lstm():
    x = quantized(1, 5, 3)
    weights, options = integer_lstm_operands(x, 1, lstm_weights(3, 4))
    return sequence_lstm(x, weights, **options)


def edited(output, edit):
    model = schema.ModelT.InitFromPackedBuf(build(output))
    edit(model)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


COLUMNS = ("nnapi:27", "nnapi:29", "nnapi:30", "nnapi:33", "armnn-neon", "armnn-cl", "armnn-ref", "litert", "tflm")
LETTERS = {"yes": "y", "no": "n", "corrected": "c", "unknown": "?"}
LAYERS = {
    "dense": (dense(given(2, 3), 4), "yyyy yyy yy"),
    "dense keeping axes": (dense(given(2, 5, 3), 4, keep_num_dims=True), "nnyy yyy yy"),
    "dense of rank 5": (dense(given(2, 2, 2, 2, 3), 4), "nnnn ??y yy"),
    "dense int8": (quantized_dense(quantized(2, 3), 4), "nyyy yyy yy"),
    "dense per channel": (quantized_dense(quantized(2, 3), 4, per_channel=True), "nnnn ??? yy"),
    "dense hybrid": (quantized_dense(given(2, 3), 4), "nyyy nnn yn"),
    "dense 16x8": (quantized_dense(quantized(2, 3, dtype="int16"), 4), "nnnn nnn yy"),
    "product": (product((2, 3, 4), (2, 4, 5)), "nnny yyy yy"),
    "product that broadcasts": (product((2, 3, 4), (4, 5)), "nnnn nny yy"),
    "product with a leading 1": (product((1, 3, 4), (4, 5)), "nnnc ccy yy"),
    "product of rank 5": (product((1, 2, 2, 3, 4), (1, 2, 2, 4, 5)), "nnnc ccy yy"),
    "step": (step_lstm(given(1, 3), lstm_weights(3, 4)), "nyyy yyy yn"),
    "sequence": (lstm(), "nyyy yyy yy"),
    "sequence with CIFG": (lstm(cifg=True), "nyyy yyy yn"),
    "sequence with a projection": (lstm(projection=2), "nyyy yyy yn"),
    "sequence with relu": (lstm(activation="RELU"), "nyyy yyy yn"),
    "sequence diagonal": (lstm(diagonal=True), "nnnn nnn yn"),
    "sequence hybrid": (lstm(hybrid=True), "nnnn nny yn"),
    "sequence int8": (int8_lstm(), "nnnn yny yy"),
    "custom": (custom_op("Mystery", given(2))[0], "nnnn nnn nn"),
    "ill-formed": (op("ADD", given(2), given(3), shape=(3,)), "???? ??? ??"),
}


@pytest.mark.long
@pytest.mark.parametrize(("output", "expected"), LAYERS.values(), ids=LAYERS)
def test_verdicts(output, expected):
    found = nnrun.validate(build(output), COLUMNS).layers[-1].targets.values()
    assert "".join(LETTERS[x.verdict] for x in found) == expected.replace(" ", "")
    assert all(bool(x.reason) == (x.verdict != "yes") for x in found)


def test_a_refusal_names_the_api_level_that_takes_the_layer():
    found = on("nnapi:27", dense(given(2, 5, 3), 4, keep_num_dims=True))
    assert (found.since, found.reason.endswith("API 30 takes it")) == ("30", True)
    assert on("nnapi:27", lstm(hybrid=True)).since is None


def test_nnapi_can_refuse_what_the_delegate_hands_over():
    found = on("nnapi:33", quantized_dense(quantized(2, 3), 4, per_channel=True))
    assert "hands it over" in found.reason and "per tensor" in found.remedy


def test_dimension_correction_can_be_turned_off():
    layer = op("TANH", given(1, 2, 2, 2, 2), shape=(1, 2, 2, 2, 2))
    assert on("nnapi:29", layer).verdict == "corrected"
    assert on("nnapi:29", layer, dim_correction=False).verdict == "no"


@pytest.mark.parametrize(("version", "verdict", "since"), [(1, "yes", "1.5"), (12, "yes", "2.17"), (99, "no", None)])
def test_litert_names_the_oldest_runtime(version, verdict, since):
    model = edited(dense(given(2, 3), 4), lambda model: setattr(model.operatorCodes[0], "version", version))
    assert (on("litert", model).verdict, on("litert", model).since) == (verdict, since)
    assert on("tflm", model).verdict == ("yes" if since else "unknown")


def test_runtimes_are_ordered_by_number():
    model = build(op("GELU", op("ATAN2", x := given(2), x, shape=(2,)), shape=(2,)))
    report = nnrun.validate(model, "litert")
    assert [layer.targets["litert"].since for layer in report.layers] == ["2.10", "2.9"]
    assert report.targets["litert"].since == "2.10"
    assert nnrun.validate(ATTENTION, "litert").targets["litert"].since == "2.3"


def test_litert_refuses_scales_on_an_axis_that_a_bias_lacks():
    def misplace(model):
        graph = model.subgraphs[0]
        graph.tensors[graph.operators[0].inputs[2]].quantization.quantizedDimension = 3

    model = edited(quantized_dense(quantized(2, 3), 4, per_channel=True), misplace)
    assert (on("litert", model).verdict, on("tflm", model).verdict) == ("no", "yes")


@pytest.mark.parametrize(("name", "target"), [("ADD_N", "litert"), ("ADD_N", "tflm"), ("ATAN2", "litert")])
def test_a_kernel_that_does_not_broadcast(name, target):
    assert on(target, op(name, given(2, 3), given(2, 3), shape=(2, 3))).verdict == "yes"
    assert "does not broadcast" in on(target, op(name, given(2, 3), given(3), shape=(2, 3))).reason


def test_tflm_runs_only_the_first_signature():
    model = build(*(Graph({"y": dense(given(1, 3), 2)}, signature=name) for name in "ab"))
    assert [layer.targets["tflm"].verdict for layer in nnrun.validate(model, ["tflm"]).layers] == ["yes", "no"]


def test_tflm_cannot_resize_a_slice():
    sizes = given(1, dtype="int32")
    assert on("tflm", op("SLICE", given(4), constant([0], "int32"), sizes, shape=(None,))).verdict == "no"


def test_independent_layers_share_a_partition():
    def unary(names, x):
        for name in names.split():
            x = op(name, x, shape=(2, 2))
        return x

    def partitions(*outputs):
        found = nnrun.validate(build(list(outputs)), ["nnapi:33"]).targets["nnapi:33"]
        return found.partitions, found.other_partitions

    assert partitions(unary("TANH GELU TANH GELU TANH", given(2, 2))) == (3, 2)
    assert partitions(*(unary("TANH GELU", given(2, 2)) for _ in range(2))) == (1, 1)


def test_an_nnapi_model_meets_only_nnapis_own_rules():
    model = ModelBuilder()
    x, y = (model.add_operand("TENSOR_FLOAT16", (2,)) for _ in range(2))
    model.add_operation("TANH", [x], [y])
    model.identify_inputs_and_outputs([x], [y])
    model.finish()
    found = nnrun.validate(model.to_bytes(), ["nnapi:28", "nnapi:29", "litert", "armnn-cl"]).layers[0].targets
    assert [x.verdict for x in found.values()] == ["no", "yes", "no", "unknown"]
    assert found["nnapi:28"].since == "29" and "delegate" not in found["nnapi:28"].reason


@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "BATCH_MATMUL", "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "SPLIT"])
def test_a_layer_that_lacks_operands_is_never_taken(name):
    found = nnrun.validate(build(op(name, given(), dtype="float32", quantization=Quantization(1.0))), TARGETS)
    assert {x.verdict for x in found.targets.values()} <= {"no", "unknown"}


def test_an_unknown_target_lists_the_choices():
    with pytest.raises(nnrun.InputError, match=r"'nnapi:26'.*nnapi:27.*armnn-neon.*tflm"):
        nnrun.validate(LSTM_CELL, ["nnapi:26"])


def test_the_rules_load_only_on_demand():
    program = "import sys, nnrun.cli; nnrun.validate(sys.argv[1]); assert 'nnrun.support.targets' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, WAVEFORM], check=True, cwd=ROOT)


def test_what_only_some_users_of_litert_can_run_is_unknown():
    flex = Graph(custom_op("FlexSave", given(2)), signature="save")
    assert on("litert", build(flex)).verdict == "no"
    assert on("litert", build(Graph(dense(given(1, 3), 2), signature="infer"), flex)).verdict == "unknown"
    assert on("litert", custom_op("Convolution2DTransposeBias", given(2))[0]).verdict == "unknown"
    assert on("armnn-ref", op("SCATTER_ND", [[0]], given(1), [2], shape=(2,))).verdict == "unknown"
