"""TFLite Micro's Signal operators, bit for bit."""

import numpy as np
import pytest
from tflite_micro.python.tflite_micro.runtime import Interpreter as MicroInterpreter

import nnrun
from tests.harness import BACKENDS, assert_agrees, assert_refused, assert_same_results, cases, given, run
from tools.builder import build, signal


def samples(*shape, peak=2**15):
    return given(*shape, low=-peak, high=peak, dtype="int16")


def levels(count):
    return given(count, low=0, high=2**32, dtype="uint32")


def sounds(*shape, count=9):
    rng = np.random.default_rng(0)
    return [[rng.integers(-(2**15), 2**15, shape, np.int16)] for _ in range(count)]


def of_every_size(count, dtype="uint32", seed=0):
    """As many in each octave."""
    rng = np.random.default_rng(seed)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.max, size=count, dtype=dtype) >> rng.integers(limits.bits, size=count, dtype=dtype)
    values[:5] = 0, 1, 2, 3, limits.max
    return values


def micro(model):
    interpreter = MicroInterpreter.from_bytes(build(model), arena_size=1 << 20)

    def call(*inputs):
        for index, values in enumerate(inputs):
            interpreter.set_input(values, index)
        interpreter.invoke()
        return [interpreter.get_output(index).copy().reshape(out.shape) for index, out in enumerate(model)]

    return call


def assert_as_micro(model, calls=None, **options):
    assert_agrees(model, oracle=micro(model), calls=calls, **options)


@cases(
    window=signal.window(samples(2, 3, 7), np.array([0, 9, 4096, -4096, 32767, -32768, 1], np.int16), 12),
    window_at_run_time=signal.window(samples(7, peak=300), samples(7, peak=300), 0),
    energy=signal.energy(samples(22), 0, 11),
    filter_bank=signal.filter_bank(levels(30), [1, 2, 2, 8, 18], [4, 0, 8, 12, 12], 36),
    float_rfft=signal.rfft(given(2, 3, 13), 16),
    float_irfft=signal.irfft(given(3, 18), 16),
)
def test_without_state(case):
    assert_as_micro(case)


# Between them, their halves have the radices 2, 3, 4 and 5, each as a first stage and as a later one.
@pytest.mark.parametrize("length", [4, 8, 1024, 18, 100])
def test_16_bit_transforms(length):
    assert_as_micro(signal.rfft(samples(2, length - 1), length))
    assert_as_micro(signal.irfft(samples(2, length + 2), length))


def test_32_bit_transforms():
    assert_as_micro(signal.rfft(given(2, 60, low=-(2**30), high=2**30, dtype="int32"), 64))
    assert_as_micro(signal.irfft(given(2, 66, low=-(2**30), high=2**30, dtype="int32"), 64))


def test_energy_is_zero_outside_its_range():
    x = np.array([1, 2, 3, 4, -32768, -32768, 7, 8], np.int16)
    expected = np.array([0, 25, 2**31, 0], np.uint32)
    assert_agrees(signal.energy(samples(8), 1, 3), oracle=lambda _: [expected], calls=[[x]])


def test_auto_scale():
    peaks = 0, 1, -1, 255, 256, -256, 16383, 16384, -32767
    assert_as_micro(signal.auto_scale(samples(3)), [[np.array([0, peak, peak // 3], np.int16)] for peak in peaks])


def test_auto_scale_leaves_the_lowest_sample():
    """TFLite Micro loses this peak, and overflows."""
    x = np.array([-32768, 5, 1], np.int16)
    assert_agrees(signal.auto_scale(samples(3)), oracle=lambda _: [x, np.int32(0)], calls=[[x]])


def test_square_root():
    roots = of_every_size(300).astype(np.uint64)
    ties = [roots * roots - np.uint64(1), roots * roots, roots * roots + roots, roots * roots + roots + np.uint64(1)]
    x = np.concatenate([of_every_size(300, "uint64"), *ties, np.array([2**32 - 1, 2**32], np.uint64)])
    model = signal.square_root(given(x.size, dtype="uint64"), given(dtype="int32"))
    assert_as_micro(model, [[x, np.array(bits, np.int32)] for bits in (0, 5)])


@pytest.mark.parametrize(("bits", "scale"), [(0, 1400), (3, 64), (0, 30000)])
def test_logarithm(bits, scale):
    assert_as_micro(signal.logarithm(levels(20000), bits, scale), [[of_every_size(20000)]])


@pytest.mark.parametrize("shift", [0, 6, 20])
def test_pcan(shift):
    assert_as_micro(
        signal.pcan(levels(3000), levels(3000), shift), [[of_every_size(3000), of_every_size(3000, seed=1)]]
    )


@pytest.mark.parametrize("changes", [{}, {"clamping": True}, {"smoothing_bits": 0, "spectral_subtraction_bits": 15}])
def test_spectral_subtraction(changes):
    calls = [[of_every_size(41, seed=seed)] for seed in range(6)]
    assert_as_micro(signal.spectral_subtraction(levels(41), **changes), calls)


@pytest.mark.parametrize("length", [0, 3, 5, 17])
def test_delay(length):
    assert_as_micro(signal.delay(samples(2, 3, 5), length), sounds(2, 3, 5))


@pytest.mark.parametrize("step", [1, 3, 4, 8])
def test_overlap_add(step):
    assert_as_micro(signal.overlap_add(samples(2, 3, 8), step), sounds(2, 3, 8))


def test_overlap_add_of_floats():
    assert_as_micro(signal.overlap_add(given(1, 8), 3))


def assert_as_micro_where_valid(model, calls):
    """TFLite Micro leaves an output that is not valid unwritten."""
    oracle = micro(model)
    expected = [oracle(*inputs) for inputs in calls]
    assert any(valid for _, valid in expected)
    for backend in BACKENDS:
        actual = run(nnrun.Interpreter(model_content=build(model), backend=backend), calls)
        assert_same_results(*([[x * valid, valid] for x, valid in side] for side in (actual, expected)), backend)


@pytest.mark.parametrize("prefill", [False, True])
@pytest.mark.parametrize(("size", "step"), [(6, 6), (7, 3), (9, 3), (20, 2)])
def test_framer(size, step, prefill):
    assert_as_micro_where_valid(signal.framer(samples(2, 6), size, step, prefill), sounds(2, 6))


@pytest.mark.parametrize(("left", "right", "step"), [(0, 0, 1), (2, 0, 1), (1, 3, 2), (1, 1, 3)])
def test_stacker(left, right, step):
    assert_as_micro_where_valid(signal.stacker(samples(5), left, right, step), sounds(5))


@pytest.mark.parametrize("backend", BACKENDS)
def test_reset_forgets_earlier_calls(backend):
    (delayed,) = signal.delay(samples(6), 4)
    model = [*signal.framer(delayed, 9, 3, prefill=False), *signal.stacker(delayed, 1, 1, 2)]
    interpreter = nnrun.Interpreter(model_content=build(model), backend=backend)
    first = run(interpreter, sounds(6, count=3))
    assert not np.array_equal(run(interpreter, sounds(6, count=3))[0][0], first[0][0])
    interpreter.reset_all_variables()
    assert_same_results(run(interpreter, sounds(6, count=3)), first, backend)


def test_a_saved_stream_resumes(tmp_path):
    model = nnrun.load(build(signal.delay(samples(1, 6), 8)))
    frames = np.arange(24, dtype=np.int16).reshape(4, 6)
    stream = nnrun.Stream(model)
    stream.run(frames[:2])
    stream.save(tmp_path / "state.npz")
    resumed = nnrun.Stream(model)
    resumed.load(tmp_path / "state.npz")
    (rest,) = resumed.run(frames[2:]).values()
    assert rest.ravel().tolist() == list(range(4, 16))


@cases(
    window_of_floats=(signal.window(given(4), samples(4), 1), "its input is float32"),
    window_shift=(signal.window(samples(4), samples(4), 32), "shift is 32, but must be from 0 to 31"),
    odd_length=(signal.rfft(samples(4), 7), "7 is odd"),
    large_prime=(signal.rfft(samples(4), 56), "prime factor above 5"),
    long_input=(signal.rfft(samples(9), 8), "longer than its length"),
    few_bins=(signal.irfft(samples(8), 8), "two parts of 5 bins"),
    energy_past_the_end=(signal.energy(samples(8), 1, 5), "end at 5, but its input has 4"),
    few_weights=(signal.filter_bank(levels(9), [0, 2], [2, 3], 4), "outside its weights"),
    short_spectrum=(signal.filter_bank(levels(4), [0, 2], [2, 3], 5), "index 4 .* out of range"),
    other_channels=(signal.spectral_subtraction(levels(4), num_channels=5), r"must be \[5\]"),
    vast_delay=(signal.delay(samples(4), 2**30), "its state has 1,073,741,824 elements"),
    part_of_a_step=(signal.framer(samples(7), 4, 2, prefill=True), "whole number of steps"),
    stacker_skips=(signal.stacker(samples(4), 1, 0, 3), "stacker_step is 3"),
    gaps_between_frames=(signal.overlap_add(samples(2, 4), 5), "frame_step is 5"),
    deep_overlap=(signal.overlap_add(samples(1, 2000), 1), "2,000 of its frames overlap"),
)
def test_refusals(case):
    assert_refused(*case)
