"""The expression language and its formulas. The operators' tests run each function on both renderers."""

import pickle

import numpy as np
import pytest

from nnrun.expr import Function, Load, Primitive, cast, clamp, evaluate, functions, select
from nnrun.expr.expression import bitcast
from nnrun.expr.formula import Statement, inline, trace_with_sources
from nnrun.schedule.writer import ScheduleWriter
from tests.harness import cases


def load(dtype="float32"):
    return Load(np.array([1, 2, 3], dtype))


def formula(x):
    return trace_with_sources(x)[0]


def statements(traced):
    return [line for line in traced.lines if isinstance(line, Statement)]


def operations(traced):
    return [line.operation for line in statements(traced)]


def mapped(expression, *shape):
    """The step that stores an expression of a new view."""
    writer = ScheduleWriter()
    writer.compute((writer.empty(shape), expression(Load(writer.empty(shape)))))
    return writer.steps[0]


@cases(
    python_number=(lambda: load("int8") + 1, "int8"),
    python_number_on_the_left=(lambda: 0.5 * load(), "float32"),
    numpy_scalar_on_the_left=(lambda: np.int16(2) * load("int16"), "int16"),
    integer_division=(lambda: load("int32") / 2, "int32"),
    comparison=(lambda: load() < 2, "bool"),
    selection=(lambda: select(load("bool"), 0, load("uint8")), "uint8"),
    call=(lambda: functions.greater(load("int64"), 2), "bool"),
    call_on_complex_numbers=(lambda: functions.magnitude(load("complex64")), "float32"),
)
def test_the_declared_type_is_the_computed_one(case):
    make, dtype = case
    assert make().dtype == dtype
    assert evaluate(make()).dtype == dtype


@cases(
    arithmetic=lambda x, y: x + y,
    numpy_scalar=lambda x, _: x * np.int32(2),
    comparison=lambda x, y: x < y,
    selection=lambda x, y: select(x < 0, x, y),
    bound=lambda x, y: clamp(x, 0, y),
    call=functions.add,
)
def test_types_do_not_mix(case):
    with pytest.raises(TypeError, match=r"mixes float32 and int32\. Use `cast`"):
        case(load(), load("int32"))


@cases(
    fraction_of_an_integer=(lambda: load("int32") * 0.5, "mixes int32 and the number 0.5"),
    numbers_alone=(lambda: select(load("bool"), 1, 0), "have no type"),
    number_as_condition=(lambda: select(load(), load(), 0), "float32, not bool"),
    bits_of_another_width=(lambda: bitcast(load(), np.int16), "not those of one int16"),
)
def test_ill_typed_expressions(case):
    make, reason = case
    with pytest.raises(TypeError, match=reason):
        make()


def test_an_expression_is_no_python_condition():
    with pytest.raises(TypeError, match="Use `select`"):
        max(load(), load())


@cases(
    wraps=(lambda x: x * 100, [100, -56, 44]),
    rounds_towards_zero=(lambda x: -x / 2, [0, -1, -1]),
    divides_by_zero=(lambda x: 6 / (x - 2), [-6, 0, 6]),
    keeps_the_order_of_operands=(lambda x: 10 - (1 << x), [8, 6, 2]),
)
def test_integer_arithmetic(case):
    expression, expected = case
    assert evaluate(expression(load("int8"))).tolist() == expected


@cases(
    same_type=("int32", "int32", []),
    direct=("int8", "float64", ["float64"]),
    from_float16=("float16", "int32", ["float32", "int32"]),
    to_float16=("float64", "float16", ["float32", "float16"]),
    from_complex=("complex64", "int32", ["float32", "int32"]),
    to_complex=("int32", "complex64", ["float32", "complex64"]),
)
def test_the_types_that_a_cast_goes_through(case):
    source, target, steps = case
    assert [line.dtype for line in statements(formula(cast(load(source), target)))] == steps


def test_a_subexpression_that_is_used_twice_is_traced_once():
    x = load()
    total = x + 1
    traced, sources = trace_with_sources(total * total - x)
    assert operations(traced) == [Primitive.ADD, Primitive.MULTIPLY, Primitive.SUBTRACT]
    assert len(sources) == 1


def test_a_call_is_one_statement_until_it_is_inlined():
    traced = formula(functions.squared_difference(load(), load()))
    assert operations(traced) == [functions.squared_difference]
    assert operations(inline(traced)) == [Primitive.SUBTRACT, Primitive.MULTIPLY]


def test_only_the_statements_of_a_fused_function_may_round_once():
    inlined = inline(formula(functions.hard_swish(load() - 1) - 1))
    assert [line.fused for line in statements(inlined)] == [False, True, True, True, True, False]


def test_other_scalars_and_views_share_a_formula_and_so_a_kernel():
    first = mapped(lambda x: x * np.float32(2), 3)
    second = mapped(lambda x: x * np.float32(5), 4, 7)
    assert first != second
    assert len({first.formula, second.formula}) == 1


@cases(
    python_numbers=(load() * 2, load() * 5),
    signs_of_zero=(load() * 0.0, load() * -0.0),
    types=(-load(), -load("int32")),
    order_of_operands=(load() - 1, 1 - load()),
    functions=(functions.sin(load()), functions.cos(load())),
)
def test_what_is_compiled_in_tells_formulas_apart(case):
    first, second = map(formula, case)
    assert first != second


def test_a_formula_with_nan_equals_its_like():
    assert formula(load() + float("nan")) == formula(load() + float("nan"))


def test_a_formula_of_any_function_survives_pickling():
    every = [x for x in vars(functions).values() if isinstance(x, Function)]
    formulas = [formula(function(*[load(function.elements[0])] * function.arity)) for function in every]
    formulas += list(map(inline, formulas))
    assert formulas
    assert pickle.loads(pickle.dumps(formulas)) == formulas


def test_a_formula_is_spelt_as_typed_statements():
    x = load()
    lines, results = formula(select(x < 0.5, functions.tanh(x), np.float32(3))).spelt(["x", "limit"])
    assert lines == ["t0: bool = less(x, 0.5)", "t1: float32 = tanh(x)", "t2: float32 = select(t0, t1, limit)"]
    assert results == ["t2"]
