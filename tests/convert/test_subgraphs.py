"""Loops and branches that need mending though each of their layers is fine, or though they never run."""

import numpy as np
import pytest

import nnrun
from nnrun import formats
from tests.convert.common import assert_converts, names
from tests.harness import cases, given
from tools import runtimes
from tools.builder import build, custom_op, flex_options, op, placeholder
from tools.builder.keras import keras_layer, simple_cell
from tools.builder.layers import dense, float16_constant
from tools.builder.loops import conditional, extent, for_loop


def test_a_branch_that_is_never_taken_is_left_out():
    x = given(1, 4)
    flag = op("GREATER", extent(x, 0), 2, dtype="bool")
    model = conditional(flag, lambda y: dense(y, 4, store=float16_constant), lambda y: op("TANH", y), x)
    assert names(assert_converts(model, "tflm")) == ["TANH"]


@pytest.mark.parametrize("target", ["litert", "tflm"])
@cases(
    swapped=lambda _, a, b: [b, a],
    to_a_later_slot=lambda _, a, b: [op("ADD", a, b, shape=a.shape), a],
    to_an_earlier_slot=lambda _, a, b: [b, op("ADD", a, b, shape=a.shape)],
)
def test_a_value_that_moves_to_another_slot_is_refused_and_then_copied(case, target):
    model = for_loop(3, case, given(2, 3), given(2, 3))
    (verdict,) = (x.targets[target] for x in nnrun.validate(build(model), [target]).layers if x.op == "WHILE")
    assert verdict.verdict == "no"
    assert "another slot" in verdict.reason
    assert_converts(model, target)


def test_a_loop_that_keeps_one_row_has_no_empty_slices():
    model, *_ = keras_layer(given(2, 4, 3), simple_cell(3, 5), "slices", return_sequences=False)
    assert "SLICE" not in names(assert_converts(model, "tflm"))


@pytest.mark.skipif(not runtimes.RUNTIMES["tflm"].is_installed, reason="TFLite Micro has no wheel for this machine.")
def test_tflite_micro_takes_no_empty_tensor():
    content = build(op("SLICE", placeholder(2, 3), [0, 0], [0, 3], shape=(0, 3)))
    assert runtimes.run("tflm", content, [[np.ones((2, 3), np.float32)]]) == "TFLM failed to allocate tensors"
    assert "empty" in nnrun.validate(content, ["tflm"], commands=False).layers[0].targets["tflm"].reason


def test_a_branch_that_few_sizes_reach_keeps_its_axes_open():
    x = placeholder(None, 3)
    rows = extent(x, 0)
    cube = op("FILL", op("PACK", rows, rows, rows, 3, values_count=4), 1.0)  # Too large at most sizes.
    erf = custom_op("FlexErf", x, options=flex_options("Erf", T="float32"))
    flag = op("GREATER", rows, 32, dtype="bool")
    chosen = conditional(flag, lambda y: op("SLICE", op("TANH", y), [0, 1], [-1, 2]), lambda y: op("NEG", y), *erf)
    content = assert_converts([*chosen, cube], "litert", [[np.linspace(-1, 1, 120, dtype=np.float32).reshape(40, 3)]])
    (tanh,) = (layer for layer in formats.read(content).layers if layer.name == "TANH")
    assert tanh.outputs[0].open_shape in [(), (None, 3)]
