"""Renders formulas to LLVM IR on scalars, for LLVM to vectorise.

A bool is one bit in a register and a byte in memory. A float16 is its bits. Only `REMAINDER`, `POWER` and
`ATAN2` on floats call libm.
"""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir

from nnrun.backends.cpu.compiler import architecture
from nnrun.backends.cpu.compiler.architecture import CLAMP_DOUBLE, CLAMP_FLOAT, Hook
from nnrun.backends.cpu.compiler.basics import BIT, BYTE, DOUBLE, FLOAT, HALF, call_external
from nnrun.backends.cpu.target import Target
from nnrun.expr import Primitive, approximations
from nnrun.expr.formula import Formula, Input, Scalar, Statement, call_of, inline
from nnrun.graph import DType

_COMPLEX = ir.LiteralStructType([FLOAT, FLOAT])
_FLOATS = {4: FLOAT, 8: DOUBLE}
_COMPARISONS = {Primitive.EQUAL: "==", Primitive.NOT_EQUAL: "!=", Primitive.LESS: "<", Primitive.LESS_EQUAL: "<="}
_FLOAT_INSTRUCTIONS = {
    Primitive.ADD: ir.IRBuilder.fadd,
    Primitive.SUBTRACT: ir.IRBuilder.fsub,
    Primitive.MULTIPLY: ir.IRBuilder.fmul,
    Primitive.DIVIDE: ir.IRBuilder.fdiv,
    Primitive.REMAINDER: ir.IRBuilder.frem,
    Primitive.NEGATE: ir.IRBuilder.fneg,
}
_FLOAT_INTRINSICS = {
    Primitive.ABSOLUTE: "fabs",
    Primitive.FLOOR: "floor",
    Primitive.CEIL: "ceil",
    Primitive.ROUND_TO_EVEN: "rint",
    Primitive.SQRT: "sqrt",
    Primitive.ATAN2: "atan2",
    Primitive.POWER: "pow",
}
_INTEGER_INSTRUCTIONS = {
    Primitive.ADD: ir.IRBuilder.add,
    Primitive.SUBTRACT: ir.IRBuilder.sub,
    Primitive.MULTIPLY: ir.IRBuilder.mul,
    Primitive.NEGATE: ir.IRBuilder.neg,
    Primitive.AND: ir.IRBuilder.and_,
    Primitive.OR: ir.IRBuilder.or_,
    Primitive.XOR: ir.IRBuilder.xor,
    Primitive.NOT: ir.IRBuilder.not_,
    Primitive.SHIFT_LEFT: ir.IRBuilder.shl,
}


def register_type(dtype: DType) -> ir.Type:
    if dtype.kind == "b":
        return BIT
    if dtype.kind == "c":
        return _COMPLEX
    return _FLOATS[dtype.itemsize] if _is_float(dtype) else ir.IntType(8 * dtype.itemsize)


def memory_type(dtype: DType) -> ir.Type:
    return BYTE if dtype.kind == "b" else register_type(dtype)


def load(builder: ir.IRBuilder, address: ir.Value, dtype: DType) -> ir.Value:
    value = builder.load(builder.bitcast(address, memory_type(dtype).as_pointer()))
    return builder.icmp_unsigned("!=", value, BYTE(0)) if dtype.kind == "b" else value


def store(builder: ir.IRBuilder, value: ir.Value, address: ir.Value, dtype: DType) -> None:
    builder.store(builder.zext(value, BYTE) if dtype.kind == "b" else value, address)


def render(builder: ir.IRBuilder, formula: Formula, read: Callable[[int], ir.Value]) -> list[ir.Value]:
    """The formula's results. `read` gives the input at a position."""
    lines, results = inline(formula, approximations.substitute)
    values: list[ir.Value] = []
    for line in lines:
        if isinstance(line, Input):
            values.append(read(line.position))
        elif isinstance(line, Scalar):
            values.append(register_type(line.dtype)(line.value.item()))
        else:
            operands = [values[operand] for operand in line.operands]
            values.append(_statement(builder, line, lines[line.operands[0]].dtype, operands))
    return [values[result] for result in results]


def _converting_halves(target: Target, builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """To float32 or from it. Without instructions for that, LLVM would call a library."""
    widens = x.type == HALF
    if target.is_aarch64 or target.is_cortex_m or target.has("f16c"):
        half = ir.HalfType()
        if widens:
            return builder.fpext(builder.bitcast(x, half), FLOAT)
        return builder.bitcast(builder.fptrunc(x, half), HALF)
    function = approximations.widen_half if widens else approximations.narrow_to_half
    return render(builder, call_of(function, np.dtype(np.float16 if widens else np.float32)), lambda _: x)[0]


_WIDEN_HALF = Hook("nnrun.widen_half", FLOAT, (HALF,), _converting_halves)
_NARROW_TO_HALF = Hook("nnrun.narrow_to_half", HALF, (FLOAT,), _converting_halves)
HOOKS = *architecture.HOOKS, _WIDEN_HALF, _NARROW_TO_HALF


def _is_float(dtype: DType) -> bool:
    return dtype.kind == "f" and dtype.itemsize in _FLOATS


def _intrinsic(builder: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    kind = operands[0].type
    return call_external(builder, f"llvm.{name}.{kind.intrinsic_name}", kind, *operands)


def _statement(builder: ir.IRBuilder, statement: Statement, dtype: DType, operands: Sequence[ir.Value]) -> ir.Value:
    """`dtype` is the first operand's."""
    primitive = statement.operation
    assert isinstance(primitive, Primitive)
    match primitive:
        case Primitive.SELECT:
            return builder.select(*operands)
        case Primitive.CAST:
            return _cast(builder, operands[0], dtype, statement.dtype)
        case Primitive.BITCAST:
            return builder.bitcast(operands[0], register_type(statement.dtype))
        case Primitive.REAL:
            return builder.extract_value(operands[0], 0)
        case Primitive.IMAGINARY:
            return builder.extract_value(operands[0], 1)
        case Primitive.COMPLEX:
            return builder.insert_value(builder.insert_value(_COMPLEX([0, 0]), operands[0], 0), operands[1], 1)
    if _is_float(dtype):
        return _on_floats(builder, primitive, operands, statement.fused)
    return _on_integers(builder, primitive, operands, dtype.kind == "i")


def _on_floats(builder: ir.IRBuilder, primitive: Primitive, operands: Sequence[ir.Value], fused: bool) -> ir.Value:
    if primitive in _FLOAT_INSTRUCTIONS:
        flags = ["contract"] if fused else []
        if fused and primitive is Primitive.DIVIDE and isinstance(operands[1], ir.Constant):
            flags.append("arcp")
        return _FLOAT_INSTRUCTIONS[primitive](builder, *operands, flags=flags)
    if primitive in _FLOAT_INTRINSICS:
        return _intrinsic(builder, _FLOAT_INTRINSICS[primitive], *operands)
    if primitive in _COMPARISONS:
        return architecture.COMPARISONS[_COMPARISONS[primitive], operands[0].type](builder, *operands)
    if primitive is Primitive.CLAMP:
        return (CLAMP_FLOAT if operands[0].type == FLOAT else CLAMP_DOUBLE)(builder, *operands)
    comparison = {Primitive.MINIMUM: "<", Primitive.MAXIMUM: ">"}[primitive]
    return architecture.EXTREMES[comparison, operands[0].type](builder, *operands)


def _on_integers(builder: ir.IRBuilder, primitive: Primitive, operands: Sequence[ir.Value], signed: bool) -> ir.Value:
    if primitive in _INTEGER_INSTRUCTIONS:
        return _INTEGER_INSTRUCTIONS[primitive](builder, *operands)
    if primitive in _COMPARISONS:
        return (builder.icmp_signed if signed else builder.icmp_unsigned)(_COMPARISONS[primitive], *operands)
    x = operands[0]
    sign = "s" if signed else "u"
    match primitive:
        case Primitive.MINIMUM:
            return _intrinsic(builder, f"{sign}min", *operands)
        case Primitive.MAXIMUM:
            return _intrinsic(builder, f"{sign}max", *operands)
        case Primitive.CLAMP:
            return _intrinsic(builder, f"{sign}min", _intrinsic(builder, f"{sign}max", x, operands[1]), operands[2])
        case Primitive.ABSOLUTE:
            return _intrinsic(builder, "abs", x, BIT(0)) if signed else x
        case Primitive.SHIFT_RIGHT:
            return (builder.ashr if signed else builder.lshr)(*operands)
        case Primitive.BIT_LENGTH:
            return builder.sub(x.type(x.type.width), _intrinsic(builder, "ctlz", x, BIT(0)))
    quotient, remainder = _divide(builder, x, operands[1], signed)
    return {Primitive.DIVIDE: quotient, Primitive.REMAINDER: remainder}[primitive]


def _divide(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, signed: bool) -> tuple[ir.Value, ir.Value]:
    """The instruction traps on 0, and on -1 for the lowest integer. For those divisors the product is the answer."""
    is_special = builder.icmp_signed("==", b, b.type(0))
    if signed:
        is_special = builder.or_(is_special, builder.icmp_signed("==", b, b.type(-1)))
    divisor = builder.select(is_special, b.type(1), b)
    quotient = (builder.sdiv if signed else builder.udiv)(a, divisor)
    remainder = (builder.srem if signed else builder.urem)(a, divisor)
    return builder.select(is_special, builder.mul(a, b), quotient), remainder


def _cast(builder: ir.IRBuilder, x: ir.Value, source: DType, target: DType) -> ir.Value:
    kind = register_type(target)
    if np.float16 in (source, target):
        return (_WIDEN_HALF if source == np.float16 else _NARROW_TO_HALF)(builder, x)
    if target.kind == "c":
        return builder.insert_value(_COMPLEX([0, 0]), x, 0)
    if target.kind == "b":
        return (builder.fcmp_unordered if source.kind == "f" else builder.icmp_unsigned)("!=", x, x.type(0))
    if source.kind == "f":
        if target.kind == "f":
            return (builder.fpext if target.itemsize > source.itemsize else builder.fptrunc)(x, kind)
        return (builder.fptosi if target.kind == "i" else builder.fptoui)(x, kind)
    if target.kind == "f":
        return (builder.sitofp if source.kind == "i" else builder.uitofp)(x, kind)
    if kind.width < x.type.width:
        return builder.trunc(x, kind)
    return (builder.sext if source.kind == "i" else builder.zext)(x, kind)
