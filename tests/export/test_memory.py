"""What a microcontroller's plan holds. Nothing here is compiled."""

import numpy as np
import pytest

import nnrun
from nnrun.backends.cpu.compact.interpolation import interpolation_of
from nnrun.backends.cpu.export.layout import Layout
from nnrun.backends.cpu.export.packing import packed
from nnrun.backends.cpu.export.program import write_program
from nnrun.backends.cpu.kernels.compact import FRACTION_BITS
from nnrun.backends.cpu.target import Target
from nnrun.expr.tables import logistic_curve
from nnrun.runtime.libraries import plan_library
from nnrun.schedule.liveness import Lifetime
from tests.export.common import integer_lstm, inverted_residual, last_step, shaped
from tests.harness import assert_exported_agrees, cases, given, quantization, quantized
from tools.builder import build, op
from tools.builder.images import convolution
from tools.builder.keras import gru_cell, keras_layer
from tools.builder.layers import dense, float16_constant, lstm_weights, sequence_lstm
from tools.builder.loops import for_loop

EVERY_INT16 = np.arange(2**16, dtype=np.uint16).view(np.int16)


def layout_of(outputs):
    model = nnrun.load(build(outputs), backend="reference")
    target = Target.named("cortex-m4")
    schedule = plan_library(model, {}, target).schedule
    layout = Layout(schedule, model.network.variables, 8)
    write_program(schedule, layout, "net", target)
    return layout


@cases(
    lstm=lambda steps: last_step(sequence_lstm(given(1, steps, 8), lstm_weights(8, 16))),
    integer_lstm=lambda steps: last_step(integer_lstm(quantized(1, steps, 8), 16)),
    flex_gru=lambda steps: keras_layer(given(1, steps, 8), gru_cell(8, 16), "flex", return_sequences=False)[0],
    dense=lambda rows: dense(dense(given(rows, 8), 64), 4),
    convolution=lambda lines: convolution("CONV_2D", quantized(1, lines, 8, 4), 8, (3, 3), weight_type="int8"),
)
def test_memory_does_not_grow_with_the_length(case):
    assert layout_of(case(64)).context_bytes == layout_of(case(640)).context_bytes < 2048


def test_residual_blocks_hold_two_images():
    x = shaped(convolution("CONV_2D", given(1, 32, 32, 3), 16, (3, 3)), 1, 32, 32, 16)
    y = op("MEAN", inverted_residual(inverted_residual(x)), [1, 2])
    assert layout_of(y).context_bytes < 2.2 * 32 * 32 * 16 * 4


@cases(
    halves=(dense(given(1, 64), 64, bias=False, store=float16_constant), 64 * 64 * 2),
    one_column=(dense(given(1, 512), 1, bias=False), 512 * 4),
    integer_lstm=(integer_lstm(quantized(1, 4, 16), 16), 2 * 64 * 16 + 2 * 64 * 4),
    table=(op("TANH", quantized(8, dtype="int16"), quantization=quantization("int16", 2**-15)), 2**17 // 8),
)
def test_weights_stay_small(case):
    outputs, most = case
    assert layout_of(outputs).weight_bytes <= most + 64


def test_a_formula_overwrites_only_what_nothing_else_needs():
    def fresh():
        return dense(given(4, 4), 4)

    kept, viewed, mirrored, outer, output = (fresh() for _ in range(5))
    view = op("SLICE", viewed, [1, 0], [2, 4])
    sequence = sequence_lstm(given(1, 3, 4), lstm_weights(4, 4))
    outputs = [
        op("BATCH_MATMUL", op("TANH", kept), kept),
        op("BATCH_MATMUL", view, op("TANH", viewed)),
        op("ADD", mirrored, op("TRANSPOSE", mirrored, [1, 0])),
        *for_loop(3, lambda i, x, y: [op("BATCH_MATMUL", x, op("MUL", x, y), shape=(4, 4)), y], given(4, 4), outer)[:1],
        op("TANH", output),
        output,
        last_step(sequence),
        op("SLICE", sequence, [0, 1, 0], [1, 1, 4]),
    ]
    assert_exported_agrees(outputs, "compact")


@cases(
    smooth=(np.tanh(EVERY_INT16 / 4096) * 32767).round().astype(np.int16),
    rough=logistic_curve(3).table,
    line=(EVERY_INT16 // 256).astype(np.int8),
    jump=np.where(EVERY_INT16 > 77, 32767, -32768).astype(np.int16),
    level=np.full(2**16, 5, np.uint8),
    noise=np.random.default_rng(0).permutation(EVERY_INT16),
)
def test_an_interpolated_table_gives_every_entry_back(case):
    segments, corrections, shift, low, high = interpolation_of(case)
    entries = EVERY_INT16.astype(int).clip(low, high) - low
    within = entries % (1 << shift)
    base, slope, bits, first = segments[entries >> shift].T.astype(int)
    stream = np.unpackbits(corrections.view(np.uint8), bitorder="little").astype(int)
    corrected = sum(stream[first + within * bits + n] * (n < bits) << n for n in range(16))
    np.testing.assert_array_equal((((base + slope * within) >> FRACTION_BITS) + corrected).astype(case.dtype), case)


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_are_alive_together_lie_apart(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(enumerate(rng.integers(0, 50, 30).tolist()))
    lifetimes = {number: Lifetime(*sorted(rng.integers(0, 20, 2).tolist())) for number in sizes}
    arena = packed(sizes, lifetimes)
    taken = np.zeros((20, arena.size), int)
    for number, (first, last, _) in lifetimes.items():
        assert arena.offsets[number] + sizes[number] <= arena.size
        taken[first : last + 1, arena.offsets[number] :][:, : sizes[number]] += 1
    assert taken.max() == 1
