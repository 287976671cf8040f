"""What a graph does twice is done once."""

import numpy as np

from tests.harness import assert_agrees, cases, given, quantization, quantized
from tests.loops.common import add
from tests.passes.common import count
from tools.builder import op
from tools.builder.loops import for_loop

X = given(2, 3)
Y = given(2, 3)
SQUARE = given(2, 2)
STORED = quantized(2, 3)


def joined(*parts):
    return op("CONCATENATION", *parts, axis=0)


def rescaled(scale):
    return op("DEQUANTIZE", op("ADD", STORED, STORED, quantization=quantization(scale=scale)), dtype="float32")


@cases(
    chain=(joined(*(op("TANH", add(X, 2.0)) for _ in range(3))), "tanh", 1),
    through_views=(joined(*(op("TANH", op("TRANSPOSE", X, [1, 0])) for _ in range(2))), "tanh", 1),
    other_operand=(joined(op("TANH", X), op("TANH", Y)), "tanh", 2),
    other_constant=(joined(add(X, 2.0), add(X, 3.0)), "add", 2),
    other_shape_of_constant=(joined(*(add(SQUARE, np.float32(c)) for c in ([[1, 2]], [[1], [2]]))), "add", 2),
    other_order=(joined(op("SUB", X, Y), op("SUB", Y, X)), "subtract", 2),
    other_activation=(joined(add(X, Y), op("ADD", X, Y, fused_activation_function="RELU")), "add", 2),
    other_scale=(joined(rescaled(0.04), rescaled(0.1)), "Dequantize", 2),
    both_outputs=([op("TANH", X), op("TANH", X)], "tanh", 2),
    read_by_a_loop=([op("TANH", X), *for_loop(3, lambda i, x: [add(x, x)], op("TANH", X))], "tanh", 2),
)
def test_only_the_same_work_is_shared(case):
    model, name, expected = case
    assert count(model, name) == expected
    assert_agrees(model)
