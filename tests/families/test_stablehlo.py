"""StableHLO's operators, and the built-ins for its windows."""

import numpy as np
import pytest

from tests.families.common import assert_as_litert
from tests.harness import assert_agrees, assert_refused, cases, given, quantized
from tools.builder import Graph, Tensor, constant, op
from tools.builder.stablehlo import body, builtin_reduce_window, case, gather, pad, reduce_window, scatter

TYPES = (
    "float32",
    "float16",
    "float64",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "bool",
)
ARITHMETIC = [f"STABLEHLO_{name}" for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")]


def of_type(dtype, *shape):
    low, high = {"b": (0, 2), "f": (-2, 2), "i": (-120, 120), "u": (0, 250)}[np.dtype(dtype).kind]
    return given(*shape, low=low, high=high, dtype=dtype)


def indices(*shape, dtype="int32"):
    return given(*shape, low=-2, high=7, dtype=dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_elementwise(dtype):
    pair = of_type(dtype, 3, 11), of_type(dtype, 3, 11)
    assert_as_litert([op(name, *pair) for name in ARITHMETIC + ["STABLEHLO_AND"] * ("float" not in dtype)])


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
def test_shift_left(dtype):
    width = np.iinfo(dtype).bits
    model = op("STABLEHLO_SHIFT_LEFT", of_type(dtype, 40), given(40, low=0, high=width, dtype=dtype))
    assert_as_litert(model)
    calls = [[np.ones(40, dtype), np.resize([-1, width, width + 1, -128], 40).astype(dtype)]]
    assert_agrees(model, calls=calls, oracle=lambda x, _: [0 * x])


@cases(
    edges=pad(given(2, 3), given(), [1, 0], [2, 3], [0, 0]),
    interior=pad(given(2, 3, 4), 7.0, [0, 1, 0], [0, 0, 2], [1, 0, 3]),
    cropped=pad(given(5, 4), 7.0, [-1, -3], [2, -2], [0, 2]),
    nothing=pad(given(2, 3), 7.0, [0, 0], [0, 0], [0, 0]),
    only_padding_is_left=pad(given(2), 7.0, [-3], [4], [0]),
    bools=pad(of_type("bool", 3), constant(True), [1], [1], [1]),
    halves=pad(of_type("float16", 3), constant(1.5, "float16"), [1], [1], [1]),
    quantised=pad(quantized(3, 2), quantized(), [1, 0], [0, 1], [1, 1]),
    dilate=op("DILATE", given(2, 3, 4), [3, 1, 2], given()),
    dilate_one_element=op("DILATE", of_type("int64", 1, 3), [4, 2], constant(9, "int64")),
)
def test_padding(case):
    assert_as_litert(case)


def test_dilations_may_come_at_run_time():
    assert_as_litert(op("DILATE", given(2, 3), given(2, low=1, high=4, dtype="int32"), 5.0), fallback=True)


@cases(
    pool=reduce_window(given(1, 2, 5, 6, 7), -9.0, "MAXIMUM", [1, 1, 2, 2, 2], window_strides=[1, 1, 2, 2, 2]),
    start_is_also_padding=reduce_window(given(4, 5), given(), "ADD", [2, 3], padding=[1, 0, 2, 1]),
    dilated=reduce_window(given(5, 6), 1.0, "MUL", [2, 2], base_dilations=[2, 3], window_dilations=[3, 2]),
    cropped=reduce_window(given(6, 7), 0.5, "STABLEHLO_MINIMUM", [2, 1], padding=[-1, 1, 2, -3]),
    running_sum=reduce_window(given(2, 77), 0.0, "STABLEHLO_ADD", [1, 77], padding=[0, 0, 76, 0]),
    logic=reduce_window(of_type("bool", 9), constant(False), "LOGICAL_OR", [2]),
    doubles=reduce_window(of_type("float64", 9), constant(1, "float64"), "STABLEHLO_ADD", [2]),
    wraps=reduce_window(of_type("int8", 9), constant(1, "int8"), "STABLEHLO_ADD", [3]),
)
def test_reduce_window(case):
    assert_as_litert(case)


@pytest.mark.parametrize("taps", [8, 9, 16, 19, 39])
def test_long_windows(taps):
    x = of_type("int32", 125)
    assert_as_litert([builtin_reduce_window(x, 3, "ADD", [taps], [stride], [gap]) for stride, gap in [(1, 1), (4, 3)]])


def test_each_window_function():
    x = given(5, 4, low=-1, high=3, dtype="int32")
    names = "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL"
    outputs = [builtin_reduce_window(x, 2, name, [2, 1], [1, 2], [1, 1]) for name in names]
    assert_as_litert([*outputs, builtin_reduce_window(x, 0, "ANY", [2, 1], [1, 2], [1, 1])])


def test_a_window_that_is_too_long_gives_nothing():
    outputs = [reduce_window(given(2, 5), 0.0, "ADD", [1, taps]) for taps in (6, 19)]
    assert_agrees(outputs, oracle=lambda *inputs: [x[:, :0] for x in inputs])


def test_quantised_windows_work_on_real_values():
    x = quantized(8, scale=0.5, zero_point=3)
    model = reduce_window(x, constant(3, "int8", quantization=x.quantization), "ADD", [2], quantization=x.quantization)
    calls = [[np.int8([3, 4, 5, 100, 100, -7, -128, -128])]]
    assert_agrees(model, calls=calls, oracle=lambda _: [np.int8([4, 6, 102, 127, 90, -128, -128])])


def test_an_open_axis_takes_any_length():
    model = reduce_window(given(None, 2), 0.0, "ADD", [3, 1], base_dilations=[2, 1], window_strides=[2, 1])
    assert_as_litert(model, calls=[[np.arange(2 * n, dtype=np.float32).reshape(n, 2)] for n in (2, 7, 12)])


@cases(
    rows=gather(given(5, 3), indices(4, 2, 1), [2], [0], [0], 2, [1, 3]),
    elements=gather(given(5, 4), indices(6, 2), [], [0, 1], [1, 0], 1, [1, 1]),
    windows_between=gather(given(5, 6, 4), indices(3, 2, 2), [0, 2], [1], [2, 1], 1, [3, 1, 2]),
    columns=gather(of_type("int8", 3, 5), indices(4, 1, dtype="int64"), [0], [1], [1], 1, [3, 1]),
    one_slice=gather(of_type("float16", 5, 6), indices(2), [0, 1], [], [0, 1], 0, [2, 3]),
    constant_indices=gather(given(5, 3), constant([[9], [1]]), [1, 2], [], [0], 1, [2, 2]),
)
def test_gather(case):
    assert_as_litert(case)


@pytest.mark.parametrize("operator", [None, *ARITHMETIC])
def test_scatter_combines(operator):
    assert_as_litert(scatter([given(5, 3), indices(9, 1), given(9, 3)], operator, [1], [0], [0], 1))


@cases(
    elements=scatter([given(5, 4), indices(3, 4, 2), given(3, 4)], None, [], [0, 1], [1, 0], 2),
    windows_stick_out=scatter(
        [given(5, 6, 4), indices(3, 2, 2), given(3, 3, 2, 2)], ARITHMETIC[0], [0, 2], [1], [2, 1], 1
    ),
    columns=scatter([given(3, 5), indices(4, 1, dtype="int64"), given(2, 4)], ARITHMETIC[0], [0], [1], [1], 1),
    doubles=scatter([of_type("float64", 5), indices(9, 1), of_type("float64", 9)], ARITHMETIC[0], [], [0], [0], 1),
    wide=scatter([of_type("uint64", 5), indices(9, 1), of_type("uint64", 9)], ARITHMETIC[2], [], [0], [0], 1),
)
def test_scatter(case):
    assert_as_litert(case)


def test_starts_of_one_number_need_no_axis():
    """LiteRT crashes on these."""
    model = gather(given(3, 5), indices(9), [0], [1], [1], 1, [3, 1])
    assert_agrees(model, oracle=lambda x, starts: [x.take(starts, 1, mode="clip")])


@pytest.mark.parametrize("count", [1, 2, 5])
def test_case(count):
    model = case(Tensor((), "int32"), given(3), ["NEG", "ABS", "SQUARE", "FLOOR", "CEIL"][:count])
    calls = [[np.array(index, np.int32), np.float32([-1.5, 0.25, 2.5])] for index in range(-1, 7)]
    assert_as_litert(model, calls=calls)


def two_steps():
    a, b = Tensor(()), Tensor(())
    return Graph(op("NEG", op("ADD", a, b)))


@cases(
    float_and=(op("STABLEHLO_AND", given(2), given(2)), "its input is float32"),
    mixed=(op("STABLEHLO_ADD", given(2), indices(2)), "mixes float32 and int32"),
    no_dilation=(op("DILATE", given(2), [0], 0.0), "one of its dilations is 0"),
    huge_dilation=(op("DILATE", given(9, 9), [2**20, 2**20], 0.0), "the limit is"),
    few_paddings=(pad(given(2, 3), 0.0, [1], [1], [0]), "1 interior paddings for 2 axes"),
    long_body=(reduce_window(given(4), 0.0, two_steps(), [2]), "its body is not a single"),
    clamped_body=(reduce_window(given(4), 0.0, body("ADD", fused_activation_function="RELU"), [2]), "clamped"),
    no_stride=(reduce_window(given(4), 0.0, "ADD", [2], window_strides=[0]), "one of its strides is 0"),
    no_function=(builtin_reduce_window(given(4), 0.0, 0, [2], [1], [1]), "number 0, is not known"),
    wide_window=(gather(given(5, 3), indices(2, 1), [1], [0], [0], 1, [1, 4]), "a window of 4 does not fit axis 1"),
    long_start=(gather(given(5, 3), indices(2, 2), [1], [0], [0], 1, [1, 3]), "do not have 1 on axis 1"),
    axis_twice=(gather(given(5, 3), indices(2, 2), [1], [0], [0, 0], 1, [1, 3]), "indexed axes .* not different"),
    few_updates=(scatter([given(5), indices(3), given(2)], None, [], [0], [0], 1), "shape of its updates"),
    no_branches=(case(indices(), given(3), []), "it has 0 branches"),
)
def test_refusals(case):
    assert_refused(*case)
