"""Flex operators as built-in ones, against the answers that TensorFlow gave."""

import numpy as np
import pytest

import nnrun
from nnrun import formats
from tests.convert.common import assert_converts, in_nnrun, in_runtime, mended, names
from tests.harness import cases, given
from tools import flex_cases
from tools.builder import Tensor, build, custom_op, flex_options, op, placeholder
from tools.family_examples import flex_model

FAMILIES = "audio", "detection", "fourier", "lists", "random_numbers", "twins", "volumes", "with_handles"
RECORDED = [
    (family, name) for family in flex_cases.families() if family in FAMILIES for name in flex_cases.cases_of(family)
]
LACKING = {"AvgPool3D", "BitwiseAnd", "BitwiseOr", "CombinedNonMaxSuppression", "LeftShift", "MaxPool3D"}
LACKING |= {"TensorScatterMax", "TensorScatterMin", "TensorScatterUpdate"}
LACKING_CASES = {"Conv2DBackpropInput padded", "Invert of integers", "mfcc_fractions", "uniform with wide seeds"}
LACKING_CASES |= {"find", "size", "v5", "v5_padded"}
# LiteRT orders equal scores in its own way, and repeats a box that has no area.
OTHERWISE_IN_LITERT = "v3_of_ties", "v3_at_threshold"


def assert_close(found, wanted, where=...):
    assert found.shape == wanted.shape
    if wanted.dtype.kind in "fc":
        np.testing.assert_allclose(found[where], wanted[where], rtol=2e-3 if wanted.dtype == "f2" else 1e-4, atol=2e-5)
    elif wanted.size:
        np.testing.assert_array_equal(found.astype(wanted.dtype), wanted)


@pytest.mark.parametrize(("family", "name"), RECORDED)
def test_as_tensorflow(family, name):
    model, inputs = flex_model(family, name)
    if flex_cases.cases_of(family)[name].operator in LACKING or name in LACKING_CASES:
        with pytest.raises(nnrun.UnsupportedError, match=r"Cannot mend layer \d+ \(Flex"):
            mended(model, "litert")
        return
    content = mended(model, "litert")
    assert not any(layer.startswith("Flex") for layer in names(content))
    ours = in_nnrun(content, [inputs])[0]
    theirs = in_runtime("litert", content, [inputs])[0]
    for found, in_litert, wanted in zip(ours, theirs, flex_cases.answers(family, name), strict=True):
        assert_close(found, wanted)
        if name not in OTHERWISE_IN_LITERT:  # XNNPACK does not keep NaN or infinities.
            assert_close(in_litert, wanted, np.isfinite(wanted) if wanted.dtype.kind == "f" else ...)


def flex(name, *operands, **attributes):
    return custom_op(f"Flex{name}", *operands, outputs=[Tensor()], options=flex_options(name, **attributes))[0]


@cases(
    einsum=lambda x: flex("Einsum", x, x, equation=b"bij,bkj->kbi"),
    roll=lambda x: flex("Roll", x, [1, -2], [0, 1]),
    ones=lambda x: op("ADD", flex("OnesLike", x), x),
    erf=lambda x: flex("Erf", x),
)
def test_open_axes_stay_open(case):
    model = case(placeholder(None, None, 3))
    for shape in (1, 1, 3), (4, 7, 3):
        content = assert_converts(model, "litert", [[np.random.default_rng(0).standard_normal(shape, np.float32)]])
    assert nnrun.load(content).inputs[0].shape == (None, None, 3)


@cases(
    floats=(lambda: flex("AddV2", given(3), given(3)), {"ADD": 1}),
    constant_weights=(lambda: flex("MatMul", given(2, 3), np.ones((3, 4), np.float32)), {"FULLY_CONNECTED": 1}),
    five_axes=(lambda: flex("Transpose", given(1, 2, 1, 2, 3), [4, 3, 2, 1, 0]), {"TRANSPOSE": 4}),
    first_taken=(lambda: flex("BroadcastTo", given(1, 3), [2, 3]), {"BROADCAST_TO": 2}),
    by_option=(lambda: flex("StridedSlice", given(4), [0], [1], [1], new_axis_mask=1), {"STRIDED_SLICE": 6}),
)
def test_the_lowest_version_is_written(case):
    make, versions = case
    assert {x.name: x.version for x in formats.read(assert_converts(make(), "litert")).layers} == versions


def test_an_output_that_is_an_input_keeps_its_name():
    y = flex("Identity", given(3))
    y.name = "y"
    assert [x.name for x in nnrun.load(mended(build(y), "litert")).outputs] == ["y"]
