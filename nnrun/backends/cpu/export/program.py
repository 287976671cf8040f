"""A library's two functions, `run` and `reset`, as LLVM IR."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from nnrun.backends.cpu.abi import Kernel
from nnrun.backends.cpu.compiler.architecture import FLUSH_DENORMALS, SET_FLOAT_MODE
from nnrun.backends.cpu.compiler.basics import BIT, BYTE, INT, VOID, WORD, call_external, counting
from nnrun.backends.cpu.export.layout import LEAST_ALIGNMENT, Address, Area, Initial, Layout
from nnrun.backends.cpu.export.steps import POINTER, Callees, Memory, Status, StepWriter, fail_if
from nnrun.backends.cpu.target import Target
from nnrun.schedule.steps import Schedule

# The weights would be slow to pass through LLVM as text. It leaves room for them, which begins with these bytes.
PLACEHOLDER = b"Here belong the model's weights."


class LibraryIr(NamedTuple):
    text: str
    kernels: Mapping[str, Kernel]  # By the symbol that the text calls.
    public: Sequence[str]
    callers: Sequence[str]  # The functions that are on the stack while one of the `callees` runs.
    callees: Sequence[str]


def write_program(schedule: Schedule, layout: Layout, name: str, target: Target) -> LibraryIr:
    """It completes the layout."""
    writer = _Writer(layout, name, target)
    callees = Callees(writer.module, name, target)
    steps = writer.steps(schedule, callees)
    run = writer.run(steps, len(schedule.inputs))
    reset = writer.reset()
    text = str(writer.module).replace(str(writer.weights), _room_for_weights(name, layout))
    kernels = {symbol: kernel for kernel, symbol in callees.symbols.items()}
    names = [function.name for function in callees.functions.values()]
    return LibraryIr(text, kernels, (run.name, reset.name), (run.name, steps.name), names)


def _room_for_weights(name: str, layout: Layout) -> str:
    head = f"[{len(PLACEHOLDER)} x i8]"
    rest = f"[{max(layout.weight_bytes - len(PLACEHOLDER), 0)} x i8]"
    content = f'<{{{head}, {rest}}}> <{{{head} c"{PLACEHOLDER.decode()}", {rest} zeroinitializer}}>'
    place = f'section ".rodata.{name}_weights", align {layout.alignment}'
    return f"@{name}_weights = externally_initialized constant {content}, {place}\n"


class _Writer:
    def __init__(self, layout: Layout, name: str, target: Target) -> None:
        self.module = ir.Module()
        self.weights = ir.GlobalVariable(self.module, BYTE, f"{name}_weights")
        self._layout = layout
        self._name = name
        self._size = ir.IntType(target.address_bits)
        self._sizes = [end.size * end.itemsize for end in layout.ends]
        # By this a context is known to have been reset, and by this library.
        self._seal = np.frombuffer(hashlib.sha256(name.encode()).digest()[:4], np.int32)
        self._seal_address = layout.state(self._seal)

    def _function(self, suffix: str, result: ir.Type, arrays: int) -> tuple[ir.Function, Memory]:
        function = ir.Function(self.module, ir.FunctionType(result, [POINTER] * (1 + arrays)), f"{self._name}_{suffix}")
        context, *ends = function.args
        bases: dict[Area | int, ir.Value] = {Area.CONTEXT: context, Area.WEIGHTS: self.weights}
        bases.update(enumerate(ends))
        return function, Memory(ir.IRBuilder(function.append_basic_block()), bases)

    def steps(self, schedule: Schedule, callees: Callees) -> ir.Function:
        function, memory = self._function("steps", INT, len(self._sizes))
        function.attributes.add("noinline")  # Nothing then moves past a change of the floating-point mode.
        writer = StepWriter(memory, self._layout, callees)
        writer.write(schedule.steps)
        for position, end in enumerate(self._layout.ends):
            if end.size and self._layout.address_of(end.buffer) != Address(position):
                self._copy(memory.builder, memory.bases[position], writer.address(end), self._sizes[position])
        memory.builder.ret(INT(Status.OK.value))
        return function

    def run(self, steps: ir.Function, inputs: int) -> ir.Function:
        function, memory = self._function("run", INT, len(self._sizes))
        builder = memory.builder
        starts = builder.alloca(self._size, size=len(function.args))
        self._check_context(memory)
        self._check_overlap(memory, starts, inputs)
        callers_mode = FLUSH_DENORMALS(builder)
        status = builder.call(steps, function.args)
        SET_FLOAT_MODE(builder, callers_mode)
        builder.ret(status)
        return function

    def _check_context(self, memory: Memory) -> None:
        builder = memory.builder
        address = builder.ptrtoint(memory.bases[Area.CONTEXT], self._size)
        zero = self._size(0)
        is_misaligned = builder.icmp_unsigned("!=", builder.and_(address, self._size(LEAST_ALIGNMENT - 1)), zero)
        fail_if(builder, builder.or_(is_misaligned, builder.icmp_unsigned("==", address, zero)), Status.ERROR_CONTEXT)
        seal = builder.load(builder.bitcast(memory.at(self._seal_address), INT.as_pointer()))
        fail_if(builder, builder.icmp_signed("!=", seal, INT(int(self._seal[0]))), Status.ERROR_CONTEXT)

    def _check_overlap(self, memory: Memory, starts: ir.Value, inputs: int) -> None:
        """Each area that is written, against all before it. Only inputs may share memory."""
        builder = memory.builder
        arrays = [(memory.bases[position], size) for position, size in enumerate(self._sizes)]
        read = [(pointer, size) for pointer, size in arrays[:inputs] if size]
        written = [(pointer, size) for pointer, size in arrays[inputs:] if size]
        areas = [*read, *written, (memory.bases[Area.CONTEXT], self._layout.context_bytes)]
        first = max(len(read), 1)
        if first == len(areas):
            return
        for position, (pointer, _) in enumerate(areas):
            builder.store(builder.ptrtoint(pointer, self._size), builder.gep(starts, [WORD(position)]))
        table = self._layout.constant(np.array([size for _, size in areas], f"u{self._size.width // 8}"))
        sizes = builder.bitcast(memory.at(table), self._size.as_pointer())

        def begins_within(one: ir.Value, other: ir.Value) -> ir.Value:
            start = builder.load(builder.gep(starts, [one]))
            others_start = builder.load(builder.gep(starts, [other]))
            others_size = builder.load(builder.gep(sizes, [other]))
            return builder.icmp_unsigned("<", builder.sub(start, others_start), others_size)

        with counting(builder, INT(len(areas) - first), lanes=1) as counted:
            later = builder.add(counted, WORD(first))
            with counting(builder, builder.trunc(later, INT), lanes=1) as earlier:
                overlaps = builder.or_(begins_within(later, earlier), begins_within(earlier, later))
                fail_if(builder, overlaps, Status.ERROR_OVERLAP)

    def reset(self) -> ir.Function:
        function, memory = self._function("reset", VOID, 0)
        builder = memory.builder
        # Steps read a few bytes that none has written, and multiply them by zero. A memory checker would object.
        cleared = Initial(Address(Area.CONTEXT), self._layout.context_bytes, 0)
        for address, size, source in cleared, *(initial for initial in self._layout.initials if initial.source != 0):
            if isinstance(source, Address):
                self._copy(builder, memory.at(address), memory.at(source), size)
            else:
                arguments = memory.at(address), BYTE(source), self._size(size), BIT(0)
                call_external(builder, f"llvm.memset.p0.{self._size}", VOID, *arguments)
        builder.ret_void()
        return function

    def _copy(self, builder: ir.IRBuilder, target: ir.Value, source: ir.Value, size: int) -> None:
        call_external(builder, f"llvm.memcpy.p0.p0.{self._size}", VOID, target, source, self._size(size), BIT(0))
