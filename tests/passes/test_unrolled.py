"""An unrolled layer's steps are done together."""

import numpy as np

from tests.harness import assert_agrees, cases, given, quantization, quantized
from tests.loops.common import add
from tests.passes.common import count
from tools.builder import Graph, Quantization, constant, op
from tools.builder.loops import assign, call_once, read

RNG = np.random.default_rng(0)
WEIGHTS, RECURRENT = (constant(RNG.uniform(-0.5, 0.5, (9, 9)).astype(np.float32)) for _ in range(2))
BYTES = constant(RNG.integers(-127, 128, (9, 9)).astype(np.int8), quantization=Quantization(0.004, 0))


def product(x, weights=WEIGHTS, bias=None, **options):
    return op("FULLY_CONNECTED", x, weights, bias, **options)


def unrolled(steps, rows=2, step=product):
    x, h = given(steps, rows, 9), given(rows, 9)
    for n in range(steps):
        h = op("TANH", add(step(op("GATHER", x, n)), product(h, RECURRENT)))
    return h


def through_a_variable():
    """Each step's input is read after the step before has assigned it."""
    effects = [call_once(v=np.ones((1, 9), np.float32))]
    for _ in range(5):
        effects.append(assign("v", add(product(read("v", 1, 9)), given(1, 9))))
    return Graph(read("v", 1, 9), effects=effects)


@cases(
    unrolled=(lambda: unrolled(5), 1 + 5),
    with_bias=(lambda: unrolled(4, step=lambda x: product(x, bias=np.arange(9, dtype=np.float32) / 9)), 1 + 4),
    leading_axes=(lambda: [product(given(2, 1, 9), keep_num_dims=True) for _ in range(4)], 1),
    one_that_waits=(lambda: [product(product(given(1, 9))), *(product(given(1, 9)) for _ in range(3))], 2),
    quantized=(lambda: [product(quantized(2, 9), BYTES, quantization=quantization()) for _ in range(4)], 1),
    other_scales=(
        lambda: [product(quantized(2, 9, scale=n / 99), BYTES, quantization=quantization()) for n in range(1, 5)],
        4,
    ),
    hybrid=(lambda: [product(given(2, 9, low=-n), BYTES, asymmetric_quantize_inputs=True) for n in range(4)], 1),
    few_steps=(lambda: unrolled(3), 3 + 3),
    many_rows=(lambda: unrolled(4, rows=17), 4 + 4),
    other_biases=(lambda: [product(given(1, 9), bias=np.full(9, n, np.float32)) for n in range(4)], 4),
    through_a_variable=(through_a_variable, 5),
)
def test_steps_that_wait_for_no_other_are_one_product(case):
    make, expected = case
    assert count(make(), "FullyConnected") == expected
    assert_agrees(make())
