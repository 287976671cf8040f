"""Rounding, trigonometry, bits, activations, normalisations and spectra."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

from tests.harness import assert_agrees, assert_refused, cases, given, quantization, quantized, run
from tools.builder import Quantization, build, constant, custom_op, op

WIDER = quantization(scale=0.023, zero_point=31)
SLOPES = constant([-128, -3, 0, 50, 127], "int8", quantization=Quantization(0.004, -3))


def whole(dtype, *shape):
    return given(*shape, dtype=dtype, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max)


def spectrum(*shape, lengths):
    return op("RFFT2D", given(*shape), lengths, dtype="complex64")


def test_functions_of_one_float():
    x = given(99)
    names = ["SIN", "COS", "CEIL", "FLOOR", "ROUND", "SIGN", "ELU", "HARD_SWISH"]
    numbers = np.float32([*np.arange(-4, 4, 0.5), *np.linspace(-9, 9, 79), -1e-9, 1e4, -1e6, 2**24 + 2])
    assert_agrees([op(name, x) for name in names], calls=[[numbers]])


@cases(sinh=("FlexSinh", np.sinh), cosh=("FlexCosh", np.cosh))
def test_hyperbolic_functions_overflow_only_when_their_results_do(case):
    name, exact = case
    sizes = np.float32([0, 0.1, 0.3, 5, 40, 88, 89.4, 89.5, 200, np.inf, np.nan])
    x = np.concatenate([sizes, -sizes])
    with np.errstate(over="ignore"):
        expected = exact(x.astype(float)).astype(np.float32)
    assert_agrees(custom_op(name, given(len(x))), calls=[[x]], oracle=lambda _: [expected])


def test_hard_swish_does_not_overflow():
    assert_agrees(op("HARD_SWISH", given(2)), calls=[[np.float32([3e38, -3e38])]], oracle=lambda x: [x.clip(0)])


@cases(
    atan2=op("ATAN2", given(3, 19), given(3, 19)),
    sign=op("SIGN", given(19, dtype="int32")),
    leaky_relu=op("LEAKY_RELU", given(3, 19), alpha=0.3),
    steep_leaky_relu=op("LEAKY_RELU", given(3, 19), alpha=-2.0),
    prelu=op("PRELU", given(2, 3, 4, 5), given(1, 1, 5)),
    add_n=op("ADD_N", given(3, 5), given(3, 5), given(3, 5)),
    xor=op("BITWISE_XOR", whole("int16", 3, 19), whole("int16", 19)),
    shift=op("RIGHT_SHIFT", whole("int32", 99), given(99, dtype="int32", low=-3, high=40)),
    unsigned_shift=op("RIGHT_SHIFT", whole("uint8", 99), given(99, dtype="uint8", low=0, high=12)),
    bitcast=op("BITCAST", given(3, 5), dtype="uint32"),
    fake_quant=op("FAKE_QUANT", given(999), min=-1.1, max=1.7, num_bits=5),
    l2=op("L2_NORMALIZATION", given(2, 3, 19)),
    l2_of_nearly_nothing=op("L2_NORMALIZATION", given(2, 5, low=0, high=1e-7)),
    log_softmax=op("LOG_SOFTMAX", given(2, 3, 19, low=-200, high=200)),
    cumsum=op("CUMSUM", given(2, 5, 3), 1),
    cumsum_exclusive=op("CUMSUM", given(2, 5), -1, exclusive=True),
    cumsum_backwards=op("CUMSUM", given(4, 3, dtype="int64"), 0, exclusive=True, reverse=True),
    cumsum_of_one=op("CUMSUM", given(1, 3), 0, exclusive=True),
    short_time_spectrum=spectrum(3, 1, 400, lengths=[1, 512]),
    padded_spectrum=spectrum(2, 3, 5, lengths=[4, 8]),
    cut_spectrum=spectrum(9, 9, lengths=[8, 4]),
    complex_parts=[
        op(name, spectrum(2, 8, lengths=[2, 8]), dtype="float32") for name in ("REAL", "IMAG", "COMPLEX_ABS")
    ],
    complex_slice=op("STRIDED_SLICE", spectrum(2, 8, lengths=[2, 8]), [0, 1], [2, 5], [1, 2]),
    complex_casts=[
        op("CAST", given(5), dtype="complex64"),
        op("CAST", spectrum(1, 8, lengths=[1, 8]), dtype="float32"),
    ],
    leaky_relu_int8=op("LEAKY_RELU", quantized(999), alpha=0.3, quantization=WIDER),
    leaky_relu_uint8=op("LEAKY_RELU", quantized(999, dtype="uint8"), alpha=0.1, quantization=quantization("uint8")),
    leaky_relu_int16=op("LEAKY_RELU", quantized(999, dtype="int16"), alpha=1.3, quantization=quantization("int16")),
    prelu_int8=op("PRELU", quantized(199, 5), SLOPES, quantization=WIDER),
)
def test_native(case):
    assert_agrees(case)


@cases(
    elu=op("ELU", quantized(999), quantization=WIDER),
    hard_swish=op("HARD_SWISH", quantized(999, scale=0.04), quantization=WIDER),
    l2=op("L2_NORMALIZATION", quantized(9, 19), quantization=Quantization(1 / 128)),
    log_softmax=op("LOG_SOFTMAX", quantized(9, 19), quantization=Quantization(1 / 16, 127)),
)
def test_within_one_step(case):
    assert_agrees(case, steps=1)


@cases(
    bucketize=op("BUCKETIZE", given(19, dtype="int32", low=-3, high=4), boundaries=[-1.0, 0.5, 2.0], dtype="int32"),
    bitcast_narrower=op("BITCAST", whole("int32", 3), dtype="uint8"),
    bitcast_wider=op("BITCAST", whole("int16", 3, 2), dtype="int32"),
)
def test_on_the_reference(case):
    assert_agrees(case, fallback=True)


def test_local_response():
    """LiteRT's reference kernel leaves out the last channel of each window. Its default kernel does not."""
    model = op("LOCAL_RESPONSE_NORMALIZATION", given(1, 2, 3, 7), radius=2, bias=1.0, alpha=0.5, beta=0.75)
    default = litert.Interpreter(model_content=build(model))
    assert_agrees(model, oracle=lambda x: run(default, [[x]])[0])


def test_spectrum_of_any_length():
    """LiteRT takes only powers of two."""
    model = spectrum(3, 5, lengths=[3, 6])
    assert_agrees(model, oracle=lambda x: [np.fft.rfft2(x, (3, 6))], fallback=True)


@pytest.mark.parametrize("name", ["SIN", "CEIL", "SIGN", "ELU", "HARD_SWISH", "LEAKY_RELU"])
def test_nan_propagates(name):
    assert_agrees(op(name, given(1)), calls=[[np.float32([np.nan])]], oracle=lambda x: [x])


@cases(
    sum_of_one=(op("ADD_N", given(3)), "fewer than two inputs"),
    xor_of_floats=(op("BITWISE_XOR", given(3), given(3)), "is float32; nnrun takes int32"),
    real_part_of_floats=(op("REAL", given(3)), "is float32; nnrun takes complex64"),
    bitcast_leaves_bytes=(op("BITCAST", whole("int16", 3), dtype="int32"), "last axis .* is not one int32"),
    fake_quant_without_range=(op("FAKE_QUANT", given(3), num_bits=8), "cannot divide 0.0 to 0.0"),
    l2_of_integers=(op("L2_NORMALIZATION", whole("int32", 3)), "is int32; nnrun takes float32"),
    cumsum_axis=(op("CUMSUM", given(3), 1), "axis 1 does not exist"),
    spectrum_of_a_vector=(spectrum(8, lengths=[1, 8]), "fewer than two axes"),
    spectrum_of_no_length=(spectrum(1, 8, lengths=[1, 0]), r"lengths \[1,0\] are not a height and a width"),
    enormous_spectrum=(spectrum(1, 8, lengths=[2**30, 2**30]), "output has .* elements, and the limit"),
    unsorted_buckets=(op("BUCKETIZE", given(3), boundaries=[1.0, 0.0], dtype="int32"), "boundaries are not in order"),
    negative_radius=(op("LOCAL_RESPONSE_NORMALIZATION", given(1, 2, 3, 7), radius=-1), "radius is negative"),
)
def test_refusals(case):
    assert_refused(*case)
