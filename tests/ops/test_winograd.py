"""Convolutions by Winograd's filtering, and those that read their windows in place."""

import numpy as np
import pytest

from nnrun import workers
from nnrun.backends.cpu.lowering import winograd
from nnrun.backends.cpu.lowering.winograd import _BY_FOUR, _BY_TWO, Transform
from nnrun.backends.cpu.target import Target
from tests.harness import assert_agrees, cases, given, quantization, quantized, random_calls, run_time
from tests.lowered import (
    assert_matches_reference,
    assert_threads_change_nothing,
    calls_of,
    force_winograd,
    is_shared,
    native_graph,
    steps_of,
)
from tools.builder import Quantization, constant, op
from tools.builder.images import convolution

AVX2 = Target("x86_64-unknown-linux-gnu", "haswell", ("+avx", "+avx2"))
VNNI = Target("x86_64-unknown-linux-gnu", "alderlake", ("+avx", "+avx2", "+avxvnni"))
INT8 = {"weight_type": "int8", "per_channel": True}


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)


def conv(x, channels=32, size=(3, 3), **options):
    return convolution("CONV_2D", x, channels, size, **options)


def padded(x):
    batch, height, width, depth = x.shape
    return op("PAD", x, [[0, 0], [2, 0], [1, 3], [0, 0]], shape=(batch, height + 2, width + 4, depth))


@cases(
    large=(AVX2, lambda: conv(given(1, 32, 32, 64), 64), (_BY_FOUR, _BY_FOUR)),
    small=(AVX2, lambda: conv(given(1, 6, 6, 64), 64), (_BY_TWO, _BY_TWO)),
    along_a_line=(AVX2, lambda: conv(given(1, 1, 256, 64), 64, (1, 3)), (Transform(), _BY_FOUR)),
    int8=(AVX2, lambda: conv(quantized(1, 32, 32, 64), 64, **INT8), (_BY_TWO, _BY_TWO)),
    int8_with_dot_products=(VNNI, lambda: conv(quantized(1, 32, 32, 64), 64, **INT8), None),
    sums_beyond_int32=(AVX2, lambda: conv(quantized(1, 32, 32, 920), 64, **INT8), None),
    int16=(AVX2, lambda: conv(quantized(1, 32, 32, 64, dtype="int16"), 64, **INT8), None),
    hybrid=(AVX2, lambda: conv(given(1, 32, 32, 64), 64, **INT8), None),
    few_channels=(AVX2, lambda: conv(given(1, 32, 32, 1), 16), None),
    strided=(AVX2, lambda: conv(given(1, 32, 32, 64), 64, strides=(1, 2)), None),
    dilated=(AVX2, lambda: conv(given(1, 32, 32, 64), 64, dilation=(2, 1)), None),
    groups=(AVX2, lambda: conv(given(1, 32, 32, 128), 128, groups=2), None),
    run_time_weights=(AVX2, lambda: conv(given(1, 32, 32, 64), 64, store=run_time), None),
)
def test_the_choice_of_a_tile(case):
    target, make, tile = case
    (node,) = native_graph(make()).operations
    assert winograd.best_tile(target, node) == tile


@pytest.mark.parametrize("transform", [_BY_TWO, _BY_FOUR], ids=["by_two", "by_four"])
@cases(
    ragged_batch=lambda: conv(given(2, 13, 15, 19), fused_activation_function="RELU6"),
    valid=lambda: conv(given(1, 16, 13, 19), padding="VALID"),
    explicit=lambda: conv(padded(given(1, 12, 11, 19)), padding="VALID"),
    one_pixel=lambda: conv(given(1, 1, 1, 19)),
    across=lambda: conv(given(1, 5, 13, 19), size=(1, 3)),
    down=lambda: conv(given(1, 13, 5, 19), size=(3, 1)),
    deep=lambda: conv(given(1, 12, 12, 512)),
)
def test_floats(case, transform, monkeypatch):
    used = force_winograd(monkeypatch, transform)
    steps_of(model := case())
    assert used
    assert_agrees(model)


@cases(
    many_bands=lambda: conv(given(1, 61, 45, 32)),
    few_tiles=lambda: conv(given(1, 11, 11, 128), 128),
)
def test_threads(case, monkeypatch):
    used = force_winograd(monkeypatch, _BY_FOUR)
    model = case()
    assert is_shared(model)
    assert used
    assert_matches_reference(model)
    assert_threads_change_nothing(model)


@pytest.mark.parametrize("size", [(3, 3), (1, 3), (3, 1)])
def test_weights_with_a_zero_point(size, monkeypatch):
    used = force_winograd(monkeypatch, _BY_TWO)
    steps_of(model := conv(quantized(2, 7, 9, 19, dtype="uint8"), size=size, weight_type="uint8"))
    assert used
    assert_matches_reference(model)


@pytest.mark.parametrize(("dtype", "zero", "weight_zero"), [("int8", 127, 0), ("uint8", 0, 255), ("uint8", 255, 0)])
def test_extreme_integers(dtype, zero, weight_zero, monkeypatch):
    """At the greatest depth that is allowed."""
    used = force_winograd(monkeypatch, _BY_TWO)
    rng = np.random.default_rng(0)
    ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    weights = rng.choice(ends, (32, 3, 3, 917))
    weights[:2] = ends[:, None, None, None]
    x = quantized(1, 5, 7, 917, dtype=dtype, scale=1, zero_point=zero)
    filters = constant(weights, quantization=Quantization(1, weight_zero))
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "quantization": quantization(dtype, scale=5e6)}
    model = op("CONV_2D", x, filters, constant(np.zeros(32), "int32", quantization=Quantization(1)), **options)
    steps_of(model)
    assert used
    images = *(np.full(x.shape, end) for end in ends), rng.choice(ends, x.shape)
    assert_matches_reference(model, [[image] for image in images])


@cases(
    odd_runs=lambda: conv(quantized(2, 7, 6, 3), strides=(2, 1), padding="VALID", **INT8),
    weight_zero_point=lambda: conv(quantized(1, 7, 6, 3, dtype="uint8"), strides=(1, 2), weight_type="uint8"),
    odd_groups=lambda: conv(quantized(1, 7, 6, 6), 64, (2, 2), groups=2, padding="VALID", **INT8),
    dilated=lambda: conv(quantized(1, 9, 8, 5), dilation=(2, 3), padding="VALID", **INT8),
    hybrid_batch=lambda: conv(given(3, 7, 6, 3), strides=(2, 1), **INT8),
    run_time_weights=lambda: conv(given(1, 7, 6, 5), store=run_time),
)
def test_windows_that_are_read_in_place(case):
    model = case()
    assert any(call["taps"] for call in calls_of(model, "many_rows"))
    assert_matches_reference(model)


def test_an_open_batch_and_an_open_width():
    x = quantized(1, 1, 1, 3)
    model = conv(x, **INT8)
    calls = []
    for shape in (2, 9, 4, 3), (1, 9, 1, 3), (3, 9, 7, 3):
        x.shape = shape
        calls += random_calls(model)[:1]
    x.shape = None, 9, None, 3
    assert_matches_reference(model, calls)
