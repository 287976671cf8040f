"""Flex operators with built-in twins, beyond the answers that TensorFlow gave in test_every_family."""

import math

import numpy as np
import pytest

import nnrun
from tests.harness import BACKENDS, assert_agrees, assert_refused, assert_run_error, given, positive, run
from tools import flex_cases
from tools.builder import Tensor, build, constant, flex_op
from tools.family_examples.twins import stored_and_read

CASES = flex_cases.cases_of("twins")
PLAIN = {"strides": [1, 1, 1, 1], "padding": b"VALID"}
CHANNELS_FIRST = [0, 3, 1, 2]


def on_arrays(name, operands, answers, **attributes):
    """A model whose arrays come at run time, and those arrays."""
    tensors = [Tensor(x.shape, x.dtype.name) if isinstance(x, np.ndarray) else x for x in operands]
    outputs = [Tensor(x.shape, x.dtype.name) for x in answers]
    return flex_op(name, *tensors, outputs=outputs, **attributes), [x for x in operands if isinstance(x, np.ndarray)]


def results(model, inputs, backend="reference"):
    return run(nnrun.Interpreter(model_content=build(model), backend=backend), [inputs])[0]


def is_float(x):
    return isinstance(x, float) or (isinstance(x, np.ndarray) and x.dtype.kind == "f")


def rounded(x, dtype):
    """A number stays a constant."""
    values = np.asarray(x, np.float16).astype(dtype)
    return values if isinstance(x, np.ndarray) else constant(values)


ONLY_FLOAT32 = "Bitcast", "Bucketize", "FakeQuantWithMinMaxVars"  # TensorFlow has no other forms of these cases.
WITH_FLOATS = [name for name, x in CASES.items() if any(map(is_float, x.flat_inputs)) and name not in ONLY_FLOAT32]


@pytest.mark.parametrize("name", WITH_FLOATS)
def test_float16_is_computed_in_float32_and_rounded_once(name):
    case = CASES[name]

    def converted(values, dtype):
        with np.errstate(over="ignore"):
            return [rounded(x, dtype) if is_float(x) else x for x in values]

    def computed(dtype):
        operands, answers = (converted(x, dtype) for x in (case.flat_inputs, flex_cases.answers("twins", name)))
        return results(*on_arrays(case.operator, operands, answers, **case.attributes))

    for actual, expected in zip(computed(np.float16), converted(computed(np.float32), np.float16), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


LAID_OUT = "Conv2D", "Depth", "SpaceToDepth", "AvgPool", "MaxPool", "BiasAddV1"


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(LAID_OUT)])
def test_channels_first(name):
    def moved(x):
        if isinstance(x, list):
            return np.reshape(x, (4, -1))[CHANNELS_FIRST].ravel().tolist()
        return x.transpose(CHANNELS_FIRST).copy() if np.ndim(x) == 4 else x

    case = CASES[name]
    has_weights = "Conv" in name
    operands = [x if has_weights and slot == 1 else moved(x) for slot, x in enumerate(case.inputs)]
    answers = list(map(moved, flex_cases.answers("twins", name)))
    attributes = {key: moved(value) for key, value in case.attributes.items()}
    model, inputs = on_arrays(case.operator, operands, answers, **attributes, data_format=b"NCHW")
    assert_agrees(model, oracle=lambda *_: answers, calls=[inputs])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["Erf", "Expm1", "Log1p", "Sinh", "Asinh", "Atanh"])
def test_small_results_keep_their_digits(name, backend):
    x = np.geomspace(1e-12, 0.99, 200, dtype=np.float32) * np.float32([[1], [-1]])
    (actual,) = results(flex_op(name, given(*x.shape)), [x], backend)
    np.testing.assert_allclose(actual, np.vectorize(getattr(math, name.lower()))(x.astype(float)), rtol=1e-5)


@pytest.mark.parametrize(
    ("layout", "shape"), [(b"NHWC", (2, 5, 3, 4)), (b"NCHW", (2, 4, 5, 3)), (b"NCDHW", (2, 4, 2, 5, 3))]
)
def test_batch_normalisation(layout, shape):
    def normalised(x, scale, offset, mean, variance):
        x = np.moveaxis(x, layout.index(b"C"), -1)
        y = (x - mean) / np.sqrt(variance + 0.25) * scale + offset
        return [np.moveaxis(y, -1, layout.index(b"C")), mean, variance]

    operands = given(*shape), given(4), given(4), given(4), positive(4)
    outputs = flex_op("FusedBatchNormV3", *operands, outputs=6, is_training=False, epsilon=0.25, data_format=layout)
    assert_agrees(outputs[:3], oracle=normalised)


def test_open_axes():
    x = given(None, None, 4)
    (scores,) = flex_op("Einsum", x, x, equation=b"bic,bjc->bij")
    model = flex_op("Roll", flex_op("MatrixBandPart", scores, -1, 0)[0], 1, 1)
    calls = [[flex_cases.noise(*shape, 4)] for shape in [(1, 1), (2, 3), (3, 5), (2, 7)]]
    assert_agrees(model, oracle=lambda x: [np.roll(np.tril(x @ x.mT), 1, 1)], calls=calls)


def test_variables():
    assert_agrees(stored_and_read(given(2, 3)), oracle=lambda x: [x])


def test_squeezing_chosen_axes():
    assert_agrees(flex_op("Squeeze", given(1, 3, 1), squeeze_dims=[-1]), oracle=lambda x: [x[..., 0]])


def test_an_integer_remainder_checks_its_divisor():
    model = flex_op("Mod", given(1, dtype="int32"), given(1, dtype="int32"))
    assert_run_error(model, [np.int32([1]), np.int32([0])], "divided by zero")


def convolution(**attributes):
    return flex_op("Conv2D", given(1, 4, 4, 2), given(2, 2, 2, 3), **PLAIN | attributes)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (convolution(strides=[2, 1, 1, 1]), "across the batch"),
        (convolution(strides=[1, 1]), "four axes"),
        (convolution(strides=[1, 0, 1, 1]), "not all positive"),
        (convolution(dilations=[1, 2**62, 1, 1]), "too large"),
        (convolution(padding=b"FULL"), "its padding is 'FULL'"),
        (convolution(padding=b"EXPLICIT", explicit_paddings=[0, 0, -1, 0, 0, 0, 0, 0]), "negative"),
        (convolution(data_format=b"NCHW_VECT_C"), "data format"),
        (
            flex_op(
                "Conv2DBackpropInput",
                [1, 3, 3, 1],
                given(2, 2, 1, 1),
                given(1, 1, 1, 1),
                **PLAIN,
                dilations=[1, 2, 2, 1],
            ),
            "dilated",
        ),
        (flex_op("MaxPool", given(1, 2, 2, 4), ksize=[1, 1, 1, 2], **PLAIN), "across the batch or the channels"),
        (flex_op("FusedBatchNormV3", given(1, 2, 2, 3), *[given(3)] * 4, outputs=6), "training=False"),
        (flex_op("ConcatV2", given(2), given(2), given(dtype="int32")), "axis is not a constant"),
        (flex_op("Cast", given(2), Truncate=True), "truncates"),
        (flex_op("Einsum", given(2, 2), equation=b"ii->i"), "diagonal"),
        (flex_op("Einsum", given(2, 2), equation=b"ij->k"), "no operand has"),
        (flex_op("Einsum", given(2, 2), equation=b"ij"), "one or two operands"),
        (flex_op("Einsum", given(2, 2), equation=b"ijk->kji"), "rank 2, but must have 3"),
        (flex_op("Einsum", given(2, 2), given(2), equation=b"...i,i->"), "ellipsis"),
        (flex_op("Einsum", given(2, 3), given(3, 2), equation=b"ij,ij->"), "do not fit its equation"),
        (flex_op("MatrixSetDiagV3", given(3, 3), given(2), 1), "another diagonal"),
        (flex_op("MatrixDiagV3", given(3), 0, -1, -1, 1.0), "size or padding"),
        (flex_op("Roll", given(2, 3), [1, 2], [0]), "a shift for each axis"),
        (flex_op("TensorScatterUpdate", given(2, 3), [[2]], given(1, 3)), "index 2 is out of range"),
    ],
)
def test_refusals(model, reason):
    assert_refused(model, reason)
