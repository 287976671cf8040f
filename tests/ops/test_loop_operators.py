"""The operators that surround loops: comparisons, logic, integer arithmetic and shapes."""

import itertools

import numpy as np
import pytest

from tests.harness import assert_agrees, assert_refused, cases, given, positive
from tools.builder import multi_op, op

NUMBERS = ["float32", "int32", "int64"]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
for_numbers = pytest.mark.parametrize("dtype", NUMBERS)
for_all_types = pytest.mark.parametrize("dtype", [*NUMBERS, "bool"])


def values(dtype, *shape):
    return given(*shape, dtype=dtype, low=0, high=2) if dtype == "bool" else given(*shape, dtype=dtype, low=-9, high=9)


def flags(*shape):
    return values("bool", *shape)


def assert_agrees_on_all_pairs(operators, left, right, dtype, result=None, **options):
    """The operators share a model, and so a kernel, which saves compiling one for each."""
    pairs = np.array(list(itertools.product(left, right)), dtype).T.copy()
    a, b = (given(pairs.shape[1], dtype=dtype) for _ in range(2))
    assert_agrees([op(operator, a, b, dtype=result) for operator in operators], calls=[list(pairs)], **options)


@cases(
    float32=("float32", [-np.inf, -1.5, -0.0, 0, 1.5, np.inf, np.nan]),
    int32=("int32", [-(2**31), -1, 0, 2**31 - 2, 2**31 - 1]),
    int64=("int64", [-(2**63), -1, 0, 2**32, 2**63 - 2, 2**63 - 1]),
)
def test_comparisons(case):
    dtype, numbers = case
    assert_agrees_on_all_pairs(COMPARISONS, numbers, numbers, dtype, "bool")


def test_logic():
    assert_agrees_on_all_pairs(["LOGICAL_AND", "LOGICAL_OR", "EQUAL", "NOT_EQUAL"], [0, 1], [0, 1], "bool")


@for_numbers
def test_arithmetic(dtype):
    assert_agrees_on_all_pairs(["ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM"], [-7, 0, 40_000], [-3, 0, 50_001], dtype)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_division_of_either_sign(dtype):
    assert_agrees_on_all_pairs(["DIV", "FLOOR_DIV", "FLOOR_MOD"], [-7.5, -6, -1, 0, 1, 6, 7.5], [-3, -1, 1, 2], dtype)


def test_division_of_int64():
    """LiteRT lacks two of these, and a detour through floats would lose the low bits."""

    def oracle(a, b):
        return [np.sign(a) * np.sign(b) * (abs(a) // abs(b)), a // b, a % b]

    numbers = [-(2**62) - 1, -7, 0, 6, 2**62 + 1]
    assert_agrees_on_all_pairs(["DIV", "FLOOR_DIV", "FLOOR_MOD"], numbers, [-3, -1, 2, 2**40], "int64", oracle=oracle)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_the_lowest_integer_divided_by_minus_one_wraps(dtype):
    """The CPU's own division traps on it."""
    operators = ["DIV", "FLOOR_DIV", "FLOOR_MOD"]
    lowest = np.iinfo(dtype).min
    assert_agrees_on_all_pairs(operators, [lowest], [-1, 1], dtype, oracle=lambda a, b: [a, a, 0 * a])


def test_int32_wraps_in_the_middle_of_a_chain():
    model = op("LESS", op("ADD", given(2, dtype="int32"), 1), 0, dtype="bool")
    assert_agrees(model, calls=[[np.int32([2**31 - 1, 5])]], oracle=lambda x: [np.array([True, False])])


def test_float_functions():
    x = given(3, 37, low=-8, high=8)
    assert_agrees([op(name, x) for name in ["ABS", "NEG", "EXP", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"]])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_functions(dtype):
    x = values(dtype, 19)
    model = [op("ABS", x), op("NEG", x), op("SQUARE", x), op("SQUARED_DIFFERENCE", x, np.array(3, dtype))]
    assert_agrees(model, oracle=lambda x: [abs(x), -x, x * x, (x - 3) ** 2])


@for_all_types
def test_casts(dtype):
    x = given(9, dtype=dtype)
    numbers = np.array([-300.7, -2.5, -0.5, 0, 0.5, 1, 2.5, 256, 2**24 + 1]).astype(dtype)
    assert_agrees([op("CAST", x, dtype=target) for target in [*NUMBERS, "bool"]], calls=[[numbers]])


@for_all_types
@cases(
    select=lambda x: op("SELECT_V2", flags(3, 1), x(3, 4), x(4)),
    shape=lambda x: [op("SHAPE", x(2, 0, 3), dtype=kind, out_type=kind) for kind in ("int32", "int64")],
    rank=lambda x: [op("RANK", x(2, 3), dtype="int32"), op("RANK", x(), dtype="int32")],
    fill=lambda x: op("FILL", [2, 3], x()),
    tile=lambda x: op("TILE", x(2, 3), [2, 3]),
    expand_dims=lambda x: [op("EXPAND_DIMS", x(2, 3), axis) for axis in (0, 2, -1, -3)],
    squeeze=lambda x: [op("SQUEEZE", x(1, 2, 1, 3), squeeze_dims=axes) for axes in ([], [0], [-2])],
    slice=lambda x: op("SLICE", x(4, 5), [1, 2], [-1, 2]),
    update_row=lambda x: op("DYNAMIC_UPDATE_SLICE", x(4, 3), x(1, 3), values("int32", 2)),
)
def test_any_type(case, dtype):
    assert_agrees(case(lambda *shape: values(dtype, *shape)))


@for_numbers
@cases(
    zeros_like=lambda x: op("ZEROS_LIKE", x(2, 3)),
    split_sizes=lambda x: multi_op("SPLIT_V", x(2, 7), [2, -1, 1], -1, num_splits=3, outputs=3),
    sum=lambda x: op("SUM", x(2, 3, 4), [0, -1]),
    product=lambda x: op("REDUCE_PROD", x(2, 3), [1], keep_dims=True),
    largest=lambda x: op("REDUCE_MAX", x(3, 4), [0]),
    smallest=lambda x: op("REDUCE_MIN", x(3, 4), [1, 0]),
    mean=lambda x: op("MEAN", x(5, 4), [1]),
)
def test_any_number(case, dtype):
    assert_agrees(case(lambda *shape: values(dtype, *shape)))


@cases(
    negation=op("LOGICAL_NOT", flags(3, 5)),
    any=op("REDUCE_ANY", flags(9, 2), [1]),
    all=op("REDUCE_ALL", flags(2, 9), [0], keep_dims=True),
    sum_of_nothing=op("SUM", given(0, 3), [0]),
    division_with_activation=op("DIV", given(3, 4), positive(4), fused_activation_function="RELU"),
    select=op("SELECT", flags(3, 4), given(3, 4), given(3, 4)),
    select_rows_of_a_square=op("SELECT", flags(4), given(4, 4), given(4, 4)),
    select_whole=op("SELECT", flags(), given(3, 4), given(3, 4)),
    select_columns_of_a_square=op("SELECT_V2", flags(4), given(4, 4), given(4, 4)),
    int64_sizes=op("SLICE", op("TILE", given(2, 3), np.int64([1, 2])), np.int64([0, 1]), np.int64([2, -1])),
    empty_slice=op("SLICE", given(4, 5), [4, 0], [-1, -1]),
    empty_split=multi_op("SPLIT_V", given(3), [0, 3], 0, num_splits=2, outputs=2),
    range_up=op("ADD", given(4, dtype="int32"), op("RANGE", 1, 11, 3)),
    range_down=op("ADD", given(3, dtype="int32"), op("RANGE", 5, -1, -2)),
    range_of_int64=op("RANGE", np.int64(2**40), np.int64(2**40 + 3), np.int64(1)),
    range_of_floats=op("RANGE", 0.0, 1.0, 0.1),
    broadcast_shapes=op("BROADCAST_ARGS", [3, 1], [2, 1, 4]),
)
def test_other_forms(case):
    assert_agrees(case)


@for_all_types
def test_broadcast_to(dtype):
    """The builder writes version 1 of every operator, and LiteRT has none of this one."""
    model = op("BROADCAST_TO", values(dtype, 3, 1), [2, 3, 4])
    assert_agrees(model, oracle=lambda x: [np.broadcast_to(x, (2, 3, 4))])


def test_empty_range():
    assert_agrees(op("RANGE", 3, 3, 1), oracle=lambda: [np.int32([])])


def sizes(*shape):
    return given(*shape, dtype="int32", low=1, high=4)


@cases(
    fill=op("FILL", sizes(2), given()),
    range=op("RANGE", 0, sizes(), 1),
    slice=op("ADD", op("SLICE", given(7, 7), sizes(2), sizes(2)), 1.0),
    tile=op("TILE", given(2, 3), sizes(2)),
    update_block=op("DYNAMIC_UPDATE_SLICE", given(4, 5), given(2, 3), values("int32", 2)),
)
def test_positions_and_sizes_from_data(case):
    assert_agrees(case, fallback=True)


@cases(
    slice_outside=(op("SLICE", given(4), [2], [3]), "slice 2:5 lies outside"),
    squeeze_of_a_long_axis=(op("SQUEEZE", given(1, 2), squeeze_dims=[1]), "squeezes an axis .* that is not 1"),
    split_sizes=(multi_op("SPLIT_V", given(5), [2, 2], 0, num_splits=2, outputs=2), r"does not split into \[2,2\]"),
    no_broadcast=(op("BROADCAST_TO", given(3), [2, 4]), r"\[3\] does not broadcast to \[2,4\]"),
    negative_fill=(op("FILL", [-1], given()), r"impossible shape \[-1\]"),
    negative_multiple=(op("TILE", given(3), [-1]), "multiples is negative"),
    range_that_stands_still=(op("RANGE", 0, 3, 0), "steps of 0 do not lead"),
    range_the_wrong_way=(op("RANGE", 0, 3, -1), "steps of -1 do not lead"),
    large_update=(op("DYNAMIC_UPDATE_SLICE", given(2, 3), given(3, 3), [0, 0]), r"update float32\[3,3\] .* do not fit"),
    logic_on_numbers=(op("LOGICAL_AND", given(3), given(3)), "is float32; nnrun takes bool"),
)
def test_refusals(case):
    assert_refused(*case)
