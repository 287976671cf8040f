"""Renders formulas to OpenCL C on scalars. A bool is a `uchar` of 0 or 1, and a float16 is only stored."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from nnrun.backends.opencl.halves import LARGEST_HALF
from nnrun.backends.opencl.limits import Limits
from nnrun.expr import Function, Primitive, approximations
from nnrun.expr.formula import Formula, Input, Line, Scalar, Statement, inline
from nnrun.graph import DType

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_ON_ALL = {
    Primitive.EQUAL: "{0} == {1}",
    Primitive.NOT_EQUAL: "{0} != {1}",
    Primitive.LESS: "{0} < {1}",
    Primitive.LESS_EQUAL: "{0} <= {1}",
    Primitive.SELECT: "{0} ? {1} : {2}",
    Primitive.CAST: "{0}",
    Primitive.CLAMP: "({0} < {1} ? {1} : {0}) > {2} ? {2} : {0} < {1} ? {1} : {0}",
}
_ON_FLOATS = _ON_ALL | {
    Primitive.ADD: "{0} + {1}",
    Primitive.SUBTRACT: "{0} - {1}",
    Primitive.MULTIPLY: "{0} * {1}",
    Primitive.DIVIDE: "{0} / {1}",
    Primitive.REMAINDER: "fmod({0}, {1})",
    Primitive.NEGATE: "-{0}",
    Primitive.ABSOLUTE: "fabs({0})",
    Primitive.MINIMUM: "({0} < {1}) | ({0} != {0}) ? {0} : {1}",
    Primitive.MAXIMUM: "({0} > {1}) | ({0} != {0}) ? {0} : {1}",
    Primitive.FLOOR: "floor({0})",
    Primitive.CEIL: "ceil({0})",
    Primitive.ROUND_TO_EVEN: "rint({0})",
    Primitive.SQRT: "sqrt({0})",
    Primitive.EXP: "exp({0})",
    Primitive.EXPM1: "expm1({0})",
    Primitive.LOG: "log({0})",
    Primitive.ERFC: "erfc({0})",
    Primitive.SIN: "sin({0})",
    Primitive.COS: "cos({0})",
    Primitive.ATAN2: "atan2({0}, {1})",
    Primitive.POWER: "pow({0}, {1})",
}
# Signed overflow is undefined, so whatever wraps is done in the unsigned type `u`.
_ON_INTEGERS = _ON_ALL | {
    Primitive.ADD: "({u}){0} + ({u}){1}",
    Primitive.SUBTRACT: "({u}){0} - ({u}){1}",
    Primitive.MULTIPLY: "({u}){0} * ({u}){1}",
    Primitive.DIVIDE: "{is_special} ? ({u}){0} * ({u}){1} : ({u})({0} / {1})",
    Primitive.REMAINDER: "{is_special} ? 0 : {0} % {1}",
    Primitive.NEGATE: "-({u}){0}",
    Primitive.ABSOLUTE: "{0} < 0 ? -({u}){0} : ({u}){0}",
    Primitive.MINIMUM: "min({0}, {1})",
    Primitive.MAXIMUM: "max({0}, {1})",
    Primitive.AND: "{0} & {1}",
    Primitive.OR: "{0} | {1}",
    Primitive.XOR: "{0} ^ {1}",
    Primitive.NOT: "~{0}",
    Primitive.SHIFT_LEFT: "({u}){0} << {1}",
    Primitive.SHIFT_RIGHT: "{0} >> {1}",
    Primitive.BIT_LENGTH: "8 * sizeof({0}) - clz({0})",
}


def preamble(limits: Limits) -> str:
    """What comes before a program's kernels. Without doubles, the few that formulas ask for are floats."""
    return f"""\
#pragma OPENCL FP_CONTRACT OFF
{"#pragma OPENCL EXTENSION cl_khr_fp64 : enable" if limits.has_doubles else ""}
typedef {"double" if limits.has_doubles else "float"} wide;
#define MULTIPLY_ADD(a, b, c) {"fma(a, b, c)" if limits.has_fma else "((a) * (b) + (c))"}
#define QUICK_DIVIDE(a, b) {"native_divide(a, b)" if limits.has_accurate_native_division else "((a) / (b))"}
#define QUOTIENT(a, b) ((int)((uint)(a) / (uint)(b)))
#define REMAINDER(a, b) ((int)((uint)(a) % (uint)(b)))
#define SATURATED(x) (isfinite(x) ? clamp(x, -{LARGEST_HALF}f, {LARGEST_HALF}f) : x)
float nearest_half(float x) {{
  ushort bits;
  vstore_half(SATURATED(x), 0, (half*)&bits);
  return vload_half(0, (const half*)&bits);
}}
"""


def type_name(dtype: DType) -> str:
    """Of a value in a register."""
    if dtype.kind == "f":
        return "wide" if dtype.itemsize == 8 else "float"
    signed = _INTEGERS[dtype.itemsize]
    return signed if dtype.kind == "i" else f"u{signed}"


def literal(number: np.generic, limits: Limits) -> str:
    value = number.item()
    if not isinstance(value, float):
        text = str(int(value)) if abs(value) < 2**31 else f"{int(value) % 2**64:#x}UL"
    elif math.isfinite(value):
        text = f"{value!r}" if number.itemsize == 8 and limits.has_doubles else f"{np.float32(value)!s}f"
    elif math.isnan(value):
        text = "NAN"
    else:
        text = "-INFINITY" if value < 0 else "INFINITY"
    return f"(({type_name(number.dtype)}){text})"


def multiply_add(dtype: DType, a: str, b: str, total: str) -> str:
    return f"MULTIPLY_ADD({a}, {b}, {total})" if dtype.kind == "f" else f"{a} * {b} + {total}"


def render(formula: Formula, limits: Limits, read: Callable[[int], str], let: Callable[[DType, str], str]) -> list[str]:
    """The formula's results. `read` gives the input at a position, and `let` names a value."""
    lines, results = inline(formula, _substitute)
    names: list[str] = []
    for line in lines:
        if isinstance(line, Input):
            names.append(read(line.position))
        elif isinstance(line, Scalar):
            names.append(literal(line.value, limits))
        else:
            operands = [names[operand] for operand in line.operands]
            value = _fused(line, lines, names) or _statement(line, lines[line.operands[0]].dtype, operands)
            names.append(let(line.dtype, value))
    return [names[result] for result in results]


def _substitute(primitive: Primitive) -> Function | None:
    """A driver's `tanh` branches, which is slow on a recurrent cell's one long path."""
    return approximations.tanh if primitive is Primitive.TANH else None


def _fused(statement: Statement, lines: Sequence[Line], names: Sequence[str]) -> str | None:
    """A quicker form, where the function allows one."""
    if not statement.fused or statement.dtype != np.float32:
        return None
    if statement.operation is Primitive.DIVIDE:
        return "QUICK_DIVIDE({}, {})".format(*(names[operand] for operand in statement.operands))
    first = lines[statement.operands[0]]
    if statement.operation is Primitive.ADD and isinstance(first, Statement) and first.operation is Primitive.MULTIPLY:
        a, b, total = (names[operand] for operand in (*first.operands, statement.operands[1]))
        return multiply_add(statement.dtype, a, b, total)
    return None


def _statement(statement: Statement, dtype: DType, operands: Sequence[str]) -> str:
    """`dtype` is the first operand's."""
    primitive = statement.operation
    assert isinstance(primitive, Primitive)
    if primitive is Primitive.BITCAST:
        return f"as_{type_name(statement.dtype)}({operands[0]})"
    if statement.dtype.kind == "b" and primitive in (Primitive.CAST, Primitive.NOT):
        return f"{operands[0]} {'!=' if primitive is Primitive.CAST else '=='} 0"
    if dtype.kind == "f":
        return _ON_FLOATS[primitive].format(*operands)
    # Division may trap on 0, and on -1 for the lowest integer. For those divisors the product is the answer.
    divisor = operands[-1]
    is_special = f"({divisor} == 0 || {divisor} == -1)" if dtype.kind == "i" else f"({divisor} == 0)"
    unsigned = "ulong" if dtype.itemsize == 8 else "uint"
    return _ON_INTEGERS[primitive].format(*operands, u=unsigned, is_special=is_special)
