"""Writes the kernel of a Map, which needs no numba.

A row is covered by chunks of a few constant lengths, longest first, and LLVM is told to make each a vector. Left to
itself, it takes one register at a time for a long formula, which then waits on its own latency, and leaves short rows
scalar.
"""

import contextlib
from collections.abc import Callable, Sequence

from llvmlite import ir

from nnrun.backends.cpu.abi import ANY_STRIDE, MapKernel, Parameter
from nnrun.backends.cpu.compiler import renderer
from nnrun.backends.cpu.compiler.basics import WORD, Window, counting, stepping
from nnrun.backends.cpu.compiler.entry import Unpacked, define_entry
from nnrun.backends.cpu.target import Target
from nnrun.expr.formula import Statement, inline

_REGISTERS_IN_CHUNK = 4
_SHORT_FORMULA = 2  # Statements. It costs little to compile such a formula again for each length of row.
_SHORTEST_CHUNK = 4  # For a short formula.
_LAST_CHUNK = 8  # For any other.


def _chunk_lengths(code: MapKernel, parameters: Sequence[Parameter], target: Target) -> list[list[int]]:
    """Ways of covering a row. The first whose first chunk fits is taken, or else the last."""
    lines = inline(code.formula).lines
    is_scattered = any(parameter.inner_stride == ANY_STRIDE for parameter in parameters)
    if is_scattered or any(line.dtype.kind == "c" for line in lines):
        return [[]]
    widest = max(line.dtype.itemsize for line in lines)
    in_register = target.lanes * 4 // min(widest, 4)  # Wider elements go by as many as floats do.
    usual = [_REGISTERS_IN_CHUNK * in_register, in_register]
    if _may_overlap(code) and sum(isinstance(line, Statement) for line in lines) <= _SHORT_FORMULA:
        halvings = range((in_register // _SHORTEST_CHUNK).bit_length())
        return [usual, *([in_register >> n] for n in halvings)]
    return [[*usual, _LAST_CHUNK] if in_register > _LAST_CHUNK else usual]


def _may_overlap(code: MapKernel) -> bool:
    """Computing an element twice does no harm, unless the formula reads a target."""
    return set(code.targets).isdisjoint(code.formula.positions)


def _cover_row(
    builder: ir.IRBuilder,
    extent: ir.Value,
    lengths: Sequence[int],
    may_overlap: bool,
    checked: bool,
    body: Callable[[ir.Value], None],
) -> None:
    """With `may_overlap`, the last chunk moves back to end where the row does."""
    done = WORD(0)
    for length in lengths:
        last_start = builder.sub(extent, WORD(length))
        overlaps = may_overlap and length == lengths[-1]
        end = builder.add(last_start, WORD(1))
        if overlaps:
            end = builder.select(builder.icmp_signed(">", end, WORD(0)), extent, end)
        with stepping(builder, done, end, length) as done:
            start = builder.select(builder.icmp_signed("<", done, last_start), done, last_start) if overlaps else done
            with counting(builder, WORD(length), lanes=1 if checked else length) as lane:
                body(builder.add(start, lane, flags=["nsw"]))
    left = builder.sub(extent, done)
    with (
        builder.if_then(builder.icmp_signed(">", left, WORD(0))),
        counting(builder, left, 1 if lengths else None) as rest,
    ):
        body(builder.add(done, rest, flags=["nsw"]))


def _plain_loops(
    builder: ir.IRBuilder, shape: Sequence[ir.Value], target: Target, body: Callable[[Sequence[ir.Value]], None]
) -> None:
    """The formula's code stands once. Helium masks the lanes that a row's end leaves over."""
    *outer, inner = (builder.trunc(extent, ir.IntType(target.address_bits)) for extent in shape)
    with contextlib.ExitStack() as loops:
        row = [loops.enter_context(counting(builder, extent, 1)) for extent in outer]
        body([*row, loops.enter_context(counting(builder, inner, None if target.has("mve") else 1))])


def translate_map(code: MapKernel, parameters: Sequence[Parameter], symbol: str, target: Target) -> list[str]:
    """Modules of LLVM IR, as text. Views are not empty."""

    def build(builder: ir.IRBuilder, unpacked: Unpacked) -> ir.Value:
        windows = {}
        scalars = {}
        for position, (parameter, argument) in enumerate(zip(parameters, unpacked.arguments, strict=True)):
            if isinstance(argument, Window):
                pointer = renderer.memory_type(parameter.dtype).as_pointer()
                windows[position] = argument._replace(data=builder.bitcast(argument.data, pointer))
            else:
                scalars[position] = renderer.load(builder, argument, parameter.dtype)

        def compute(index: Sequence[ir.Value]) -> None:
            def address(position: int) -> ir.Value:
                return windows[position].at(builder, index, parameters[position].inner_stride, target.check_bounds).data

            def read(position: int) -> ir.Value:
                if position in scalars:
                    return scalars[position]
                return renderer.load(builder, address(position), parameters[position].dtype)

            # Everything is read before anything is written, because a target may be a source too.
            for position, result in zip(code.targets, renderer.render(builder, code.formula, read), strict=True):
                renderer.store(builder, result, address(position), parameters[position].dtype)

        shape = windows[code.targets[0]].shape
        if target.compact:
            _plain_loops(builder, shape, target, compute)
            return WORD(unpacked.length)
        *outer, inner = shape

        def cover(lengths: Sequence[int]) -> None:
            with contextlib.ExitStack() as loops:
                row = [loops.enter_context(counting(builder, extent)) for extent in outer]
                overlaps = _may_overlap(code)
                _cover_row(builder, inner, lengths, overlaps, target.check_bounds, lambda i: compute([*row, i]))

        *for_long_rows, last = _chunk_lengths(code, parameters, target)
        for lengths in for_long_rows:
            with builder.if_then(builder.icmp_signed(">=", inner, WORD(lengths[0]))):
                cover(lengths)
                builder.ret(WORD(unpacked.length))
        cover(last)
        return WORD(unpacked.length)

    module = ir.Module()
    define_entry(module, symbol, parameters, build)
    return [str(module)]
