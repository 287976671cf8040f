"""Pieces of LLVM IR that every kind of kernel is built from."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from nnrun.backends.cpu.abi import ANY_STRIDE

BIT, BYTE, HALF, INT, WORD = map(ir.IntType, (1, 8, 16, 32, 64))
FLOAT = ir.FloatType()
DOUBLE = ir.DoubleType()
VOID = ir.VoidType()
STEP = WORD.as_pointer()
DEFERRED = "deferred."


def call_external(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call a function that the module only declares."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), arguments)


def call_deferred(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an intrinsic that only some CPUs have, from a routine. numba also generates code, which is never run and
    may be for another CPU. So it sees an ordinary function, which is given its true name afterwards."""
    llvm.add_symbol(DEFERRED + name, 1)
    return call_external(builder, DEFERRED + name, result, *arguments)


@contextlib.contextmanager
def counting(builder: ir.IRBuilder, count: ir.Value, lanes: int | None = None) -> Iterator[ir.Value]:
    """A loop of one iteration or more around the code that is built meanwhile. Yields its index, as a word.

    It counts in the type of `count`. LLVM chooses how many iterations make a vector, unless `lanes` says.
    """
    before = builder.block
    body = builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(count.type)
    index.add_incoming(count.type(0), before)
    yield builder.sext(index, WORD)
    following = builder.add(index, count.type(1), flags=["nsw"])
    index.add_incoming(following, builder.block)
    after = builder.append_basic_block()
    branch = builder.cbranch(builder.icmp_signed("!=", following, count), body, after)
    if lanes:
        _hint(builder.module, branch, {"vectorize.width": lanes, "interleave.count": 1, "unroll.count": 1})
    builder.position_at_end(after)


@contextlib.contextmanager
def stepping(builder: ir.IRBuilder, start: ir.Value, end: ir.Value, step: int) -> Iterator[ir.Value]:
    """A loop over a range, which may be empty. Yields its index, which afterwards is the first that it did not take."""
    before = builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.phi(WORD)
    index.add_incoming(start, before)
    builder.cbranch(builder.icmp_signed("<", index, end), body, after)
    builder.position_at_end(body)
    yield index
    index.add_incoming(builder.add(index, WORD(step), flags=["nsw"]), builder.block)
    _hint(builder.module, builder.branch(test), {"vectorize.width": 1, "interleave.count": 1, "unroll.count": 1})
    builder.position_at_end(after)


def _hint(module: ir.Module, back_edge: ir.Instruction, hints: Mapping[str, int]) -> None:
    entries = [module.add_metadata([f"llvm.loop.{name}", INT(value)]) for name, value in hints.items()]
    loop = ir.MDValue(module, [], str(len(module.metadata)))
    loop.operands = loop, *entries  # A loop's node begins with itself.
    back_edge.set_metadata("llvm.loop", loop)


class Window(NamedTuple):
    """A view at run time."""

    data: ir.Value
    shape: Sequence[ir.Value]
    strides: Sequence[ir.Value]

    def at(self, builder: ir.IRBuilder, indices: Sequence[ir.Value], inner_stride: int, checked: bool) -> "Window":
        """Indexed on its first axes. With `checked`, an index outside the shape traps."""
        strides = list(self.strides) if inner_stride == ANY_STRIDE else [*self.strides[:-1], WORD(inner_stride)]
        address = self.data
        for index, extent, stride in zip(indices, self.shape, strides, strict=False):
            if checked:
                with builder.if_then(builder.icmp_unsigned(">=", index, extent), likely=False):
                    call_external(builder, "llvm.trap", VOID)
            address = builder.gep(address, [builder.mul(index, stride, flags=["nsw"])], inbounds=True)
        return Window(address, self.shape[len(indices) :], strides[len(indices) :])
