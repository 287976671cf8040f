"""Layers that a runtime refuses or gets wrong."""

import numpy as np
import pytest

import nnrun
from tests.convert.common import assert_converts, mended, names
from tests.harness import cases, given, positive, quantization, quantized
from tools.builder import Quantization, constant, op
from tools.builder.images import convolution
from tools.builder.layers import dense, lstm_weights, sequence_lstm
from tools.builder.quantized import quantized_weights
from tools.builder.sparse import sparse_constant

WEIGHTS = np.random.default_rng(0).standard_normal((4, 8), np.float32)


def integers(*shape):
    return given(*shape, low=-(2**31), high=2**31, dtype="int32")


def flags(*shape):
    return given(*shape, low=0, high=2, dtype="bool")


def without_bias(y):
    y.producer.inputs[2] = None
    return y


def scales_on_axis_3(y):
    bias = y.producer.inputs[2]
    bias.quantization = Quantization(bias.quantization.scale, 0, 3)
    return y


def int8_depthwise():
    return convolution("DEPTHWISE_CONV_2D", quantized(1, 5, 5, 4), 4, (3, 3), weight_type="int8", per_channel=True)


@cases(
    no_bias=lambda: without_bias(convolution("CONV_2D", given(1, 5, 5, 2), 3, (3, 3))),
    no_integer_bias=lambda: without_bias(int8_depthwise()),
    misplaced_scales=lambda: scales_on_axis_3(int8_depthwise()),
    old_version=lambda: op("BROADCAST_TO", given(1, 3), [2, 3]),
    int64_axes=lambda: op("SUM", given(2, 3), np.int64([1])),
    fused_tanh=lambda: op("ADD", given(3), given(3), fused_activation_function="TANH"),
    distant_axes=lambda: op("REVERSE_V2", given(2, 3, 4), [0, 2]),
    fourier_of_12=lambda: op("RFFT2D", given(3, 1, 10), [1, 12], dtype="complex64"),
)
def test_defects_for_litert(case):
    assert_converts(case(), "litert", steps=1)


@cases(
    gelu=lambda: op("GELU", given(99, low=-6, high=6)),
    gelu_by_tanh=lambda: op("GELU", given(99), approximate=True),
    integer_gelu=lambda: op("GELU", quantized(99), quantization=quantization()),
    uint8=lambda: op("ADD", *(quantized(9, dtype="uint8") for _ in range(2)), quantization=quantization("uint8", 0.04)),
    powers=lambda: [op("POW", given(9), 5.0), *(op("POW", positive(9), n) for n in (-2.0, 0.5, -0.5, 1.3))],
    quantized_power=lambda: op(
        "POW",
        quantized(99),
        constant(np.int8(4), quantization=Quantization(0.5)),
        quantization=quantization(scale=0.05),
    ),
    log_of_negative_values=lambda: op("LOG", quantized(99), quantization=quantization()),
    huge_values=lambda: op("EXP", quantized(99, scale=1, zero_point=0), quantization=quantization()),
    sign=lambda: op("SIGN", given(9)),
    clamp=lambda: op("RELU_N1_TO_1", given(9)),
    tile=lambda: op("TILE", given(2, 3), [12, 2]),
    tile_to_another_scale=lambda: op("TILE", quantized(2, 3), [2, 2], quantization=quantization(scale=0.05)),
    tile_once_to_another_scale=lambda: op(
        "DEQUANTIZE", op("TILE", quantized(3), [1], quantization=quantization(scale=0.05)), dtype="float32"
    ),
    one_hot=lambda: op("ONE_HOT", given(2, 3, low=-1, high=5, dtype="int32"), 4, 2.0, -1.0, axis=1, dtype="float32"),
    select_rows=lambda: op("SELECT", flags(3), given(3, 3), given(3, 3)),
    reduce_any=lambda: op("REDUCE_ANY", flags(5, 2), [1]),
    many_parts=lambda: op("CONCATENATION", *(given(2, n % 2 + 1) for n in range(23)), axis=1),
    bool_transpose=lambda: op("TRANSPOSE", flags(2, 3), [1, 0]),
    int32_gather=lambda: op("GATHER", integers(9, 4), [3, 0, 8]),
    int32_select=lambda: op("SELECT_V2", flags(9), integers(9), integers(9)),
    few_bounds=lambda: op("STRIDED_SLICE", given(5, 3), [3], [0], [-2], end_mask=1),
    ellipsis=lambda: op(
        "STRIDED_SLICE", given(2, 3, 4), [0, 0, 1], [0, 0, 3], [1, 1, 1], ellipsis_mask=1, new_axis_mask=2
    ),
    computed_index=lambda: op(
        "STRIDED_SLICE", given(5, 3), given(1, low=-5, high=5, dtype="int32"), [0], [1], shrink_axis_mask=1
    ),
    float16_weights=lambda: op(
        "FULLY_CONNECTED", given(2, 8), op("DEQUANTIZE", WEIGHTS.astype("f2"), dtype="float32"), None
    ),
    sparse_weights=lambda: op("FULLY_CONNECTED", given(2, 8), op("DENSIFY", sparse_constant(WEIGHTS, "ds")), None),
)
def test_for_tflite_micro(case):
    model = case()
    assert_converts(model, "tflm", steps=int(getattr(model, "quantization", None) is not None))


def test_hybrid_weights_become_floats():
    model = dense(given(2, 8), 4, bias=False, store=lambda w: quantized_weights(w, "int8", 0))
    assert names(assert_converts(model, "tflm", atol=0.02)) == ["FULLY_CONNECTED"]


def test_float16_arithmetic_becomes_float32():
    half = op("ADD", op("CAST", given(9), dtype="float16"), constant(np.float16(1.5)))
    assert names(assert_converts(op("CAST", half, dtype="float32"), "tflm", atol=4e-3)) == ["ADD"]


@cases(cifg={"cifg": True}, everything={"peepholes": True, "layer_norm": True, "projection": 2})
def test_an_lstm_with_optional_parts_carries_its_state(case):
    content = assert_converts(sequence_lstm(given(2, 3, 5), lstm_weights(5, 4, **case), cell_clip=0.8), "tflm")
    assert "ASSIGN_VARIABLE" in names(content)


@cases(
    no_kernel=(lambda: op("TOPK_V2", given(9), 2), r"layer 0 \(TOPK_V2\)"),
    after_a_mend=(
        lambda: op("POW", op("GELU", given(9)), given(9)),
        r"Cannot mend layer 1 \(POW\): the runtime has no kernel",
    ),
    infinite_power=(lambda: op("POW", given(9), np.inf), r"\(POW\): the runtime has no kernel"),
    negative_power_of_integers=(lambda: op("POW", integers(9), -2), r"\(POW\): the runtime has no kernel"),
    stored_values=(lambda: op("GATHER", quantized(9, dtype="uint8"), [1], quantization=Quantization(1, 0)), "GATHER"),
    few_bits=(
        lambda: op("STRIDED_SLICE", given(9, dtype="int8"), [0], [0], [1], new_axis_mask=1, dtype="int4"),
        "STRIDED",
    ),
    shape_from_data=(
        lambda: op("SLICE", given(9), [0], given(1, low=1, high=5, dtype="int32")),
        r"layer 0 \(SLICE\): its size",
    ),
)
def test_what_cannot_be_mended_is_named(case):
    make, message = case
    with pytest.raises(nnrun.UnsupportedError, match=message):
        mended(make(), "tflm")
