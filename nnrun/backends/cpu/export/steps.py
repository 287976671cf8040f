"""A schedule's steps as LLVM IR: loops and branches around calls of kernels."""

import enum
import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from nnrun.backends.cpu.abi import Choice, Kernel, MapKernel, Passing
from nnrun.backends.cpu.compiler.basics import BYTE, INT, STEP, WORD, call_external, counting
from nnrun.backends.cpu.encoding import Arguments, Word, kernel_call, parameter_for
from nnrun.backends.cpu.export.layout import Address, Area, Layout
from nnrun.backends.cpu.kernels import matmul
from nnrun.backends.cpu.kernels.language import Instance
from nnrun.backends.cpu.target import Target
from nnrun.expr.formula import Scalar
from nnrun.schedule.steps import Branch, Call, Check, Map, Repeat, Static, Steps, While
from nnrun.schedule.view import View

POINTER = BYTE.as_pointer()


class Status(enum.IntEnum):
    """What a library's `run` returns."""

    OK = 0
    ERROR_CONTEXT = 1
    ERROR_OVERLAP = 2
    ERROR_BAD_VALUE = 3
    ERROR_ENDLESS_LOOP = 4


class Memory(NamedTuple):
    """The pointers that a function has."""

    builder: ir.IRBuilder
    bases: dict[Area | int, ir.Value]

    def at(self, address: Address) -> ir.Value:
        return self.builder.gep(self.bases[address.base], [WORD(address.offset)])


class Callees:
    """Functions that hand a kernel its words. LLVM folds in the arguments on which a function's callers agree."""

    def __init__(self, module: ir.Module, prefix: str, target: Target) -> None:
        self.symbols: dict[Kernel, str] = {}  # Under which the kernels' entry points are to be linked.
        self.functions: dict[Hashable, ir.Function] = {}
        self._module = module
        self._prefix = prefix
        self._target = target

    def function_for(self, kernel: Kernel, arguments: Sequence[ir.Value], named: Arguments) -> ir.Function:
        """A tile's code is long, and gains little from its sizes. So on a large CPU, layers share it."""
        is_for_sizes = self._target.compact or isinstance(kernel.code, MapKernel)
        key = kernel, tuple((x.shape, x.strides) for _, x in named if is_for_sizes and isinstance(x, View))
        if key not in self.functions:
            kind = ir.FunctionType(WORD, [argument.type for argument in arguments])
            name = f"{self._prefix}_{kernel.code.name.replace('.', '_')}_{len(self.functions)}"
            self.functions[key] = ir.Function(self._module, kind, name)
            self._define(self.functions[key], kernel)
        return self.functions[key]

    def _define(self, function: ir.Function, kernel: Kernel) -> None:
        """It has an argument for each of the step's words. That of a static word points to where it is kept."""
        function.attributes.add("noinline")
        if self._target.is_cortex_m and not _is_float_product(kernel):
            function.attributes.add("optsize")
        builder = ir.IRBuilder(function.append_basic_block())
        words = builder.alloca(ir.ArrayType(WORD, 1 + len(function.args)))
        passings = [parameter.passing for parameter in kernel.parameters for _ in range(parameter.words)]
        statics = []
        for position, argument, passing in zip(itertools.count(1), function.args, passings):
            word = builder.gep(words, [INT(0), INT(position)])
            if argument.type == POINTER:
                argument.add_attribute("noalias")
            if passing is Passing.STATIC:
                kept = builder.bitcast(argument, STEP)
                statics.append((word, kept))
                argument = builder.load(kept)
            builder.store(argument, builder.bitcast(word, argument.type.as_pointer()))
        symbol = self.symbols.setdefault(kernel, f"kernel.{len(self.symbols)}")
        distance = call_external(builder, symbol, WORD, builder.bitcast(words, STEP))
        for word, kept in statics:
            builder.store(builder.load(word), kept)
        builder.ret(distance)


def _is_float_product(kernel: Kernel) -> bool:
    """Only its loop repays unrolling on a Cortex-M. Any other would run out of integer registers."""
    is_product = isinstance(kernel.code, Instance) and kernel.code.template in (matmul.many_rows, matmul.along_depth)
    return is_product and any(x.name == "out" and x.dtype.kind == "f" for x in kernel.parameters)


class StepWriter:
    """Writes into a function that returns a `Status`."""

    def __init__(self, memory: Memory, layout: Layout, callees: Callees) -> None:
        self._memory = memory
        self._builder = memory.builder
        self._layout = layout
        self._callees = callees
        self._iterations: dict[int, ir.Value] = {}  # Of each counted loop around the steps.

    def write(self, steps: Steps) -> None:
        builder = self._builder
        for step in steps:
            match step:
                case Map() | Call():
                    self._call(step)
                case Check():
                    fail_if(builder, builder.icmp_signed("==", self._call(step), WORD(0)), Status.ERROR_BAD_VALUE)
                case Repeat():
                    count = INT(step.count) if step.count < 2**31 else WORD(step.count)
                    with counting(builder, count, lanes=1) as iteration:
                        self._iterations[step.loop] = iteration
                        self.write(step.body)
                case While():
                    self._while(step)
                case Branch():
                    with builder.if_else(self._flag(step.flag)) as sides:
                        for side, block in zip(sides, (step.if_true, step.if_false), strict=True):
                            with side:
                                self.write(block)
                case _:
                    raise AssertionError(f"A library has no {type(step).__name__}.")

    def address(self, view: View) -> ir.Value:
        builder = self._builder
        base, start = self._layout.address_of(view.buffer)
        address = self._memory.at(Address(base, start + view.offset * view.itemsize))
        for loop, stride in view.loop_strides:
            address = builder.gep(address, [builder.mul(self._iterations[loop], WORD(stride * view.itemsize))])
        return address

    def _flag(self, flag: View) -> ir.Value:
        return self._builder.icmp_unsigned("!=", self._builder.load(self.address(flag)), BYTE(0))

    def _call(self, step: Map | Call | Check) -> ir.Value:
        code, named = kernel_call(step)
        assert not isinstance(code, Choice), "Only symbolic sizes leave one."
        arguments: list[ir.Value] = []
        for _, value in named:
            if isinstance(value, View):
                arguments += self.address(value), *map(WORD, (*value.shape, *value.strides))
            elif isinstance(value, Scalar):
                arguments.append(ir.IntType(8 * len(value.bits))(int.from_bytes(value.bits, "little")))
            elif isinstance(value, Word):
                arguments.append(WORD(value.value))
            elif isinstance(value, Static):
                arguments.append(self._memory.at(self._layout.state(np.zeros(1, np.int64))))
        kernel = Kernel(code, tuple(itertools.starmap(parameter_for, named)))
        return self._builder.call(self._callees.function_for(kernel, arguments, named), arguments)

    def _while(self, step: While) -> None:
        builder = self._builder
        before = builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        done = builder.phi(WORD)
        done.add_incoming(WORD(0), before)
        self.write(step.condition)
        builder.cbranch(self._flag(step.flag), body, after)
        builder.position_at_end(body)
        fail_if(builder, builder.icmp_signed("==", done, WORD(step.limit)), Status.ERROR_ENDLESS_LOOP)
        self.write(step.body)
        done.add_incoming(builder.add(done, WORD(1)), builder.block)
        builder.branch(test)
        builder.position_at_end(after)


def fail_if(builder: ir.IRBuilder, condition: ir.Value, status: Status) -> None:
    with builder.if_then(condition, likely=False):
        builder.ret(INT(status.value))
