"""One step of a tile: sums[j] += x[i*group + g] * panel[(k*PANEL + j)*group + g], for every column j and each g.

This is the only vector IR written by hand. LLVM does not find these instructions from loops: its own
int8 products ran at a fifth of LiteRT's speed. `plain` is the portable form of them all.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nnrun.backends.cpu.cpu import PANEL
from nnrun.backends.cpu.kernels import strided
from nnrun.backends.cpu.kernels.language import CPU, call_builtin, convert, fused
from nnrun.backends.cpu.kernels.strided import Strided

BYTE, HALF, WORD, INDEX = map(ir.IntType, (8, 16, 32, 64))
# Given the builder and vectors of sums, of inputs and of weights' bytes, gives the new sums.
Instruction = Callable[[Any, Any, Any, Any], Any]


def plain(group: int, columns: int) -> Any:
    @fused
    def accumulate(sums: Strided, x: Strided, i: int, panel: Strided, k: int) -> None:
        for g in range(group):
            value = convert(x[i * group + g], sums[0])
            for j in range(columns):
                sums[j] += value * convert(panel[(k * PANEL + j) * group + g], value)

    return accumulate


def _span(context: Any, builder: Any, array: Any, value: Any, first: Any, count: int, kind: ir.Type) -> Any:
    """The address of `count` elements, as one value of another type."""
    for index in builder.add(first, INDEX(count - 1)), first:  # The last element is for the bounds check.
        found = strided.locate(context, builder, array, value, [index])[0]
    return builder.bitcast(found, kind.as_pointer())


@intrinsic
def load_register(_: Any, target: Any, source: Any, first: Any) -> Any:
    """Copy 16 bytes at once. NEON multiplies by any lane of a register, so four steps then share one load."""
    count, kind = (
        128 // source.dtype.bitwidth,
        ir.VectorType(ir.FloatType() if source.dtype == types.float32 else WORD, 4),
    )

    def generate(context: Any, builder: Any, call: Any, args: Any) -> None:
        register = builder.load(_span(context, builder, source, args[1], args[2], count, kind), align=1)
        builder.store(register, _span(context, builder, target, args[0], INDEX(0), count, kind), align=16)

    return types.none(target, source, types.int64), generate


def _vectors(group: int, columns: int, lanes: int, instruction: Instruction) -> Any:
    """A group of inputs is always 32 bits, which go to every lane."""

    def define(_: Any, *operands: Any) -> Any:
        def generate(context: Any, builder: Any, call: Any, args: Any) -> None:
            def address(which: int, first: Any, count: int, kind: ir.Type) -> Any:
                return _span(context, builder, operands[which], args[which], first, count, kind)

            (near, start), words = (builder.mul(args[n], INDEX(group)) for n in (2, 4)), ir.VectorType(WORD, lanes)
            word = builder.insert_element(words(None), builder.load(address(1, near, group, WORD), align=1), WORD(0))
            inputs = builder.shuffle_vector(word, word, words([0] * lanes))
            for column in range(0, columns, lanes):
                first = builder.add(builder.mul(start, INDEX(PANEL)), INDEX(column * group))
                weights = builder.load(address(3, first, lanes * group, ir.VectorType(BYTE, lanes * group)), align=1)
                sums = address(0, INDEX(column), lanes, words)
                builder.store(instruction(builder, builder.load(sums, align=4), inputs, weights), sums, align=4)

        return types.none(*operands[:2], types.int64, operands[3], types.int64), generate

    return intrinsic(lambda context, sums, x, i, panel, k: define(context, sums, x, i, panel, k))


def pmaddwd(group: int, columns: int) -> Any:
    lanes, name = (16, "avx512.pmaddw.d.512") if CPU.has("avx512bw") else (8, "avx2.pmadd.wd")
    halves = ir.VectorType(HALF, 2 * lanes)

    def instruction(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
        operands = builder.bitcast(inputs, halves), builder.sext(weights, halves)
        return builder.add(sums, call_builtin(builder, f"llvm.x86.{name}", sums.type, *operands))

    return _vectors(group, columns, lanes, instruction)


def pmaddubsw(group: int, columns: int) -> Any:
    """It takes unsigned by signed bytes, so the input's signs move to the weights. Then no pair saturates."""
    halves = ir.VectorType(HALF, 16)

    def instruction(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
        inputs = builder.bitcast(inputs, weights.type)
        magnitudes = call_builtin(builder, "llvm.abs.v32i8", inputs.type, inputs, ir.IntType(1)(0))
        signed = call_builtin(builder, "llvm.x86.avx2.psign.b", weights.type, weights, inputs)
        pairs = call_builtin(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, magnitudes, signed)
        return builder.add(sums, call_builtin(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, halves([1] * 16)))

    return _vectors(group, columns, 8, instruction)


def _quads(name: str, inputs_first: bool) -> Instruction:
    def instruction(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
        factors = builder.bitcast(inputs, weights.type), weights
        return call_builtin(builder, name, sums.type, sums, *factors[:: 1 if inputs_first else -1])

    return instruction


def vpdpbusd(group: int, columns: int) -> Any:
    """Its first factor, the input, is unsigned."""
    lanes = 16 if CPU.has("avx512vnni") else 8
    return _vectors(group, columns, lanes, _quads(f"llvm.x86.avx512.vpdpbusd.{lanes * 32}", inputs_first=True))


def sdot(group: int, columns: int) -> Any:
    """Only its last factor can be a lane of a register."""
    return _vectors(group, columns, 4, _quads("llvm.aarch64.neon.sdot.v4i32.v16i8", inputs_first=False))
