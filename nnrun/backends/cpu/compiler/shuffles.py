"""A table of 256 bytes, looked up by shuffles. LLVM would take a byte at a time."""

from typing import Any

from llvmlite import ir
from numba import types

from nnrun.backends.cpu.compiler import strided
from nnrun.backends.cpu.compiler.basics import BYTE, HALF, INT, WORD, call_deferred

_SIXTEEN = ir.VectorType(BYTE, 16)


def _on_neon(builder: ir.IRBuilder, parts: list[ir.Value], x: ir.Value) -> ir.Value:
    """An instruction takes 64 entries, and leaves a lane alone whose index lies beyond those."""
    found = call_deferred(builder, "llvm.aarch64.neon.tbl4.v16i8", _SIXTEEN, *parts[:4], x)
    for first in 4, 8, 12:
        indices = builder.xor(x, _SIXTEEN([16 * first] * 16))
        found = call_deferred(
            builder, "llvm.aarch64.neon.tbx4.v16i8", _SIXTEEN, found, *parts[first : first + 4], indices
        )
    return found


def _on_avx2(builder: ir.IRBuilder, parts: list[ir.Value], x: ir.Value) -> ir.Value:
    """An instruction takes 16 entries, and gives zero for an index whose top bit is set. Bits 4 to 6 then choose."""
    kind = x.type
    words = ir.VectorType(HALF, 16)
    twice = ir.VectorType(INT, 32)([*range(16)] * 2)
    indices = x, builder.xor(x, kind([128] * 32))
    found = [
        call_deferred(
            builder, "llvm.x86.avx2.pshuf.b", kind, builder.shuffle_vector(part, part, twice), indices[n // 8]
        )
        for n, part in enumerate(parts)
    ]
    found = list(map(builder.or_, found[:8], found[8:]))
    for shift in 3, 2, 1:
        choice = builder.bitcast(builder.shl(builder.bitcast(x, words), words([shift] * 16)), kind)
        pairs = zip(found[::2], found[1::2], strict=True)
        found = [call_deferred(builder, "llvm.x86.avx2.pblendvb", kind, *pair, choice) for pair in pairs]
    return found[0]


def look_up_register(table_type: Any, x_type: Any, out_type: Any, _first: Any, count: Any) -> Any:
    lanes = count.literal_value
    kind = ir.VectorType(BYTE, lanes)

    def generate(context: Any, builder: ir.IRBuilder, *arguments: ir.Value) -> None:
        table, x, out, first, _ = arguments
        places = (strided.span(context, builder, table_type, table, WORD(n), 16, _SIXTEEN) for n in range(0, 256, 16))
        parts = [builder.load(place, align=1) for place in places]
        indices = builder.load(strided.span(context, builder, x_type, x, first, lanes, kind), align=1)
        found = (_on_neon if lanes == 16 else _on_avx2)(builder, parts, indices)
        builder.store(found, strided.span(context, builder, out_type, out, first, lanes, kind), align=1)

    return types.none(table_type, x_type, out_type, types.int64, count), generate
