"""Spectrograms, cepstra, and what the recorded answers leave out of Fourier transforms and complex numbers."""

import numpy as np
import pytest

from tests.harness import assert_agrees, assert_refused, assert_run_error, cases, given, positive, run_litert
from tools.builder import Tensor, flex_op, op, signal


def spectrum(*shape):
    return op("RFFT2D", given(*shape), [1, 2 * shape[-1]], dtype="complex64")


def flex(name, *operands, dtype="complex64"):
    return flex_op(name, *operands, outputs=[Tensor(dtype=dtype)])


def complex_noise(*shape):
    return np.random.default_rng(shape).uniform(-2, 2, (*shape, 2)).astype(np.float32).view(np.complex64)[..., 0]


@cases(
    overlapping=signal.spectrogram(given(300, 3), 50, 7),
    magnitudes=signal.spectrogram(given(300, 1), 64, 100, squared=False),
    shortest_window=signal.spectrogram(given(9, 2), 2, 1),
    cepstrum=signal.mfcc(positive(2, 3, 129), 16000, 20, 13, lowest=125, highest=7500),
    up_to_the_last_bin=signal.mfcc(positive(1, 3, 33), 8000, 6, 6, lowest=0),
    empty_channels=signal.mfcc(positive(1, 2, 9), 8000, 12, 4),
)
def test_as_litert(case):
    assert_agrees(case)


def test_a_sample_rate_at_run_time():
    rate = given(1, low=8000, high=48000, dtype="int32")
    assert_agrees(signal.mfcc(positive(1, 3, 257), rate), fallback=True)


def test_a_pure_tone_of_any_length():
    """Its quiet bins show any rounding before the transform."""
    (powers,) = signal.spectrogram(given(None, 1), 256, 100)
    calls = [[np.sin(np.arange(length, dtype=np.float32) / 4)[:, None]] for length in (256, 700, 901)]
    assert_agrees(signal.mfcc(powers, 8000), calls=calls)


def test_too_few_samples_give_no_frames():
    assert_agrees(signal.spectrogram(given(5, 2), 8, 2), oracle=lambda _: [np.empty((2, 0, 5), np.float32)])


def test_frequencies_beyond_the_spectrum_count_as_silent():
    """LiteRT gives zeros."""
    x = np.random.default_rng(0).uniform(0.1, 4, (1, 2, 33)).astype(np.float32)
    (expected,) = run_litert(signal.mfcc(positive(1, 2, 65), 8000), [[np.pad(x, [(0, 0), (0, 0), (0, 32)])]])
    assert_agrees(signal.mfcc(positive(1, 2, 33), 4000), oracle=lambda _: expected, calls=[[x]])


def test_a_sample_rate_of_zero_is_an_error():
    model = signal.mfcc(positive(1, 1, 9), given(dtype="int32"))
    assert_run_error(model, [np.ones((1, 1, 9), np.float32), np.array(0, np.int32)], "sample rate 0")


def test_complex_products():
    assert_agrees(op("MUL", spectrum(3, 1, 4), spectrum(1, 4)))


@pytest.mark.parametrize(
    ("name", "function"),
    [("ADD", np.add), ("SUB", np.subtract), ("DIV", np.divide), ("NEG", np.negative), ("EXP", np.exp)],
)
def test_complex_arithmetic_that_litert_lacks(name, function):
    arrays = [complex_noise(3, 5), complex_noise(5)][: function.nin]
    model = op(name, *(given(*x.shape, dtype="complex64") for x in arrays))
    assert_agrees(model, oracle=lambda *inputs: [function(*inputs)], calls=[arrays])


def test_transforms_of_powers_of_two_run_on_kernels():
    """The inverse pads a short spectrum, as the forward one does a short signal."""
    x = complex_noise(2, 3, 4)
    model = flex("IRFFT2D", given(*x.shape, dtype="complex64"), [4, 16], dtype="float32")
    assert_agrees(model, oracle=lambda _: [np.fft.irfft2(x, (4, 16)).astype(np.float32)], calls=[[x]])
    model = flex("RFFT", given(None, 100), [128])
    calls = [[complex_noise(rows, 100).real / 4] for rows in (1, 5)]
    assert_agrees(model, oracle=lambda x: [np.fft.rfft(x, 128).astype(np.complex64)], calls=calls)


@cases(
    window_of_one=(signal.spectrogram(given(9, 1), 1, 1), "window_size is 1"),
    vast_window=(signal.spectrogram(given(9, 1), 2**30, 1), "window_size is 1073741824"),
    no_stride=(signal.spectrogram(given(9, 1), 4, 0), "stride is 0"),
    many_coefficients=(signal.mfcc(positive(1, 1, 9), 8000, 4, 5), "dct_coefficient_count is 5"),
    reversed_range=(signal.mfcc(positive(1, 1, 9), 8000, lowest=50, highest=40), "not a range"),
    negative_rate=(signal.mfcc(positive(1, 1, 9), -1), "sample rate -1"),
    one_bin=(signal.mfcc(positive(1, 1, 1), 8000), "fewer than two bins"),
    fft_of_reals=(flex("FFT", given(4)), "its input is float32"),
    no_length=(flex("RFFT", given(4), [0]), "length 0 is not positive"),
    one_length_of_two=(flex("RFFT2D", given(4, 4), [4]), "a length for each axis"),
    one_axis_of_two=(flex("RFFT2D", given(4), [4, 4]), "axis -2 does not exist"),
    activation=(op("MUL", spectrum(1, 4), spectrum(1, 4), fused_activation_function="RELU"), "no activation"),
)
def test_refusals(case):
    assert_refused(*case)
