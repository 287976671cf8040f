"""The integer dot products, in vector IR that is written by hand.

LLVM does not find these instructions from loops: its own int8 products ran at a fifth of LiteRT's speed.
Each takes sums, and vectors of inputs and of weights, and gives the new sums.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from nnrun.backends.cpu.compiler import strided
from nnrun.backends.cpu.compiler.basics import BIT, BYTE, HALF, INT, WORD, call_deferred
from nnrun.backends.cpu.kernels.dots import PANEL, Instruction, VectorStep


def _pmaddwd(builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value) -> ir.Value:
    halves = ir.VectorType(HALF, weights.type.count)
    name = "avx512.pmaddw.d.512" if sums.type.count == 16 else "avx2.pmadd.wd"
    factors = builder.bitcast(inputs, halves), builder.sext(weights, halves)  # The weights may be that wide already.
    return builder.add(sums, call_deferred(builder, f"llvm.x86.{name}", sums.type, *factors))


def _pmaddubsw(builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value) -> ir.Value:
    """It takes unsigned by signed bytes, so the input's signs move to the weights. Then no pair saturates."""
    halves = ir.VectorType(HALF, 16)
    inputs = builder.bitcast(inputs, weights.type)
    magnitudes = call_deferred(builder, "llvm.abs.v32i8", inputs.type, inputs, BIT(0))
    signed = call_deferred(builder, "llvm.x86.avx2.psign.b", weights.type, weights, inputs)
    pairs = call_deferred(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, magnitudes, signed)
    return builder.add(sums, call_deferred(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, halves([1] * 16)))


def _pmaddubsw_of_nibbles(builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value) -> ir.Value:
    halves = ir.VectorType(HALF, 16)
    pairs = call_deferred(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, builder.bitcast(inputs, weights.type), weights)
    return builder.bitcast(builder.add(builder.bitcast(sums, halves), pairs), sums.type)


def _vpdpbusd(builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value) -> ir.Value:
    """Its first factor is unsigned."""
    name = f"llvm.x86.avx512.vpdpbusd.{sums.type.count * INT.width}"
    return call_deferred(builder, name, sums.type, sums, builder.bitcast(inputs, weights.type), weights)


def _sdot(builder: ir.IRBuilder, sums: ir.Value, inputs: ir.Value, weights: ir.Value) -> ir.Value:
    """Only its last factor can be a lane of a register."""
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    return call_deferred(builder, name, sums.type, sums, weights, builder.bitcast(inputs, weights.type))


_INSTRUCTIONS = {
    Instruction.PMADDWD: _pmaddwd,
    Instruction.PMADDUBSW: _pmaddubsw,
    Instruction.PMADDUBSW_OF_NIBBLES: _pmaddubsw_of_nibbles,
    Instruction.VPDPBUSD: _vpdpbusd,
    Instruction.SDOT: _sdot,
}


def _even_and_odd(builder: ir.IRBuilder, four: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Elements 0 and 2 as the halves of one register, and 1 and 3 as those of another."""
    if four.type.element == BYTE:
        word = builder.bitcast(four, INT)
        turned = builder.or_(builder.lshr(word, INT(8)), builder.shl(word, INT(24)))
        even, odd = (call_deferred(builder, "llvm.arm.sxtb16", INT, x) for x in (word, turned))
        return even, odd
    words = builder.bitcast(four, ir.VectorType(INT, 2))
    first, second = (builder.extract_element(words, INT(position)) for position in range(2))
    even = builder.or_(builder.and_(first, INT(0xFFFF)), builder.shl(second, INT(16)))
    odd = builder.or_(builder.lshr(first, INT(16)), builder.and_(second, INT(0xFFFF0000)))
    return even, odd


def _smlad(builder: ir.IRBuilder, total: ir.Value, inputs: ir.Value, weights: ir.Value) -> ir.Value:
    for factors in zip(_even_and_odd(builder, inputs), _even_and_odd(builder, weights), strict=True):
        total = call_deferred(builder, "llvm.arm.smlad", INT, *factors, total)
    return total


def _vmladav(builder: ir.IRBuilder, total: ir.Value, inputs: ir.Value, weights: ir.Value) -> ir.Value:
    kind = inputs.type
    name = f"llvm.arm.mve.vmldava.v{kind.count}{kind.element}"
    is_unsigned = subtracts = exchanges = INT(0)
    return call_deferred(
        builder, name, INT, is_unsigned, subtracts, exchanges, total, inputs, builder.sext(weights, kind)
    )


_INTO_SCALARS = {Instruction.SMLAD: _smlad, Instruction.VMLADAV: _vmladav}


def vector_step(step: VectorStep, sums_type: Any, x_type: Any, _i: Any, panel_type: Any, _k: Any) -> Any:
    signature = types.none(sums_type, x_type, types.int64, panel_type, types.int64)
    write = _column_by_column if step.dot.instruction in _INTO_SCALARS else _across_lanes
    return signature, write(step, sums_type, x_type, panel_type)


def _column_by_column(step: VectorStep, sums_type: Any, x_type: Any, panel_type: Any) -> Callable[..., None]:
    group = step.dot.group
    input_vector, weight_vector = (ir.VectorType(ir.IntType(x.dtype.bitwidth), group) for x in (x_type, panel_type))

    def generate(
        context: Any, builder: ir.IRBuilder, sums: ir.Value, x: ir.Value, i: ir.Value, panel: ir.Value, k: ir.Value
    ) -> None:
        span = functools.partial(strided.span, context, builder)
        first_input = span(x_type, x, builder.mul(i, WORD(group)), group, input_vector)
        inputs = builder.load(first_input, align=input_vector.element.width // 8)
        for column in range(step.columns):
            start = builder.add(builder.mul(k, WORD(group * step.dot.panel)), WORD(column * group))
            weights = builder.load(span(panel_type, panel, start, group, weight_vector), align=4)
            place = span(sums_type, sums, WORD(column), 1, INT)
            builder.store(_INTO_SCALARS[step.dot.instruction](builder, builder.load(place), inputs, weights), place)

    return generate


def _across_lanes(step: VectorStep, sums_type: Any, x_type: Any, panel_type: Any) -> Callable[..., None]:
    """A group of inputs is always 32 bits, which go to every lane."""
    group = step.dot.group
    lanes = step.dot.lanes
    integers = ir.VectorType(INT, lanes)
    weight_vector = ir.VectorType(ir.IntType(panel_type.dtype.bitwidth), lanes * group)

    def generate(
        context: Any, builder: ir.IRBuilder, sums: ir.Value, x: ir.Value, i: ir.Value, panel: ir.Value, k: ir.Value
    ) -> None:
        span = functools.partial(strided.span, context, builder)
        first_input = builder.load(span(x_type, x, builder.mul(i, WORD(group)), group, INT), align=1)
        in_first_lane = builder.insert_element(integers(None), first_input, INT(0))
        inputs = builder.shuffle_vector(in_first_lane, in_first_lane, integers([0] * lanes))
        first_weight = builder.mul(k, WORD(group * PANEL))
        for column in range(0, step.columns, lanes):
            start = builder.add(first_weight, WORD(column * group))
            weights = builder.load(span(panel_type, panel, start, lanes * group, weight_vector), align=1)
            place = span(sums_type, sums, WORD(column), lanes, integers)
            total = _INSTRUCTIONS[step.dot.instruction](builder, builder.load(place, align=4), inputs, weights)
            builder.store(total, place, align=4)

    return generate


_FOUR_SUMS = ir.VectorType(INT, 4)
_SIXTEEN_BYTES = ir.VectorType(BYTE, 16)


def swap_corners(upper_type: Any, lower_type: Any, columns: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, upper: ir.Value, lower: ir.Value, _: ir.Value) -> None:
        for column in range(0, columns.literal_value, 4):
            places = [
                strided.span(context, builder, upper_type, row, WORD(column), 4, _FOUR_SUMS) for row in (upper, lower)
            ]
            rows = [builder.load(place, align=4) for place in places]
            for place, picks in zip(places, ([0, 1, 4, 5], [2, 3, 6, 7]), strict=True):
                builder.store(builder.shuffle_vector(*rows, _FOUR_SUMS(picks)), place, align=4)

    return types.none(upper_type, lower_type, columns), generate


def multiply_two_rows(
    sums_type: Any, _: Any, x_type: Any, _x: Any, _i: Any, panel_type: Any, _k: Any, columns: Any
) -> Any:
    """SMMLA multiplies two rows of eight bytes by two such columns."""

    def generate(context: Any, builder: ir.IRBuilder, *arguments: ir.Value) -> None:
        *squares, first, second, i, panel, k, _ = arguments
        span = functools.partial(strided.span, context, builder)
        eight_bytes = ir.VectorType(BYTE, 8)
        rows = (
            builder.load(span(x_type, x, builder.mul(i, WORD(8)), 8, eight_bytes), align=1) for x in (first, second)
        )
        inputs = builder.shuffle_vector(*rows, ir.VectorType(INT, 16)(list(range(16))))
        for pair in range(columns.literal_value // 2):
            start = builder.add(builder.mul(k, WORD(8 * PANEL)), WORD(16 * pair))
            weights = builder.load(span(panel_type, panel, start, 16, _SIXTEEN_BYTES), align=1)
            place = span(sums_type, squares[pair % 2], WORD(pair // 2 * 4), 4, _FOUR_SUMS)
            name = "llvm.aarch64.neon.smmla.v4i32.v16i8"
            total = call_deferred(builder, name, _FOUR_SUMS, builder.load(place, align=4), inputs, weights)
            builder.store(total, place, align=4)

    return types.none(sums_type, sums_type, x_type, x_type, types.int64, panel_type, types.int64, columns), generate
