"""Calls exported libraries from Python: in this process, which needs no C compiler, or from C on a board."""

import ctypes
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from nnrun import formats
from nnrun.backends.cpu.compiler.machine import target_machine
from nnrun.backends.cpu.export.archive import archive_of
from nnrun.backends.cpu.export.library import build_library
from nnrun.backends.cpu.target import Target
from nnrun.graph import Array, Shape
from nnrun.jobs.exporting import c_text
from nnrun.jobs.exporting.header import header_text
from nnrun.runtime.libraries import plan_library
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.schedule.arena import aligned_zeros
from tools.boards import BOARDS

_DIRT = 0xFF  # As floats it is NaN.
_GUARD_BYTES = 64
_PROGRAM = """
#include <stdio.h>
#include <string.h>
#include "net.h"
static net_context context;
%s
static void show(const void *array, size_t size) {
    for (size_t i = 0; i < size; i++) printf("%%02x", ((const unsigned char *)array)[i]);
    puts("");
}
int main(void) {
    memset(&context, 255, sizeof context);
    net_reset(&context);
    %s
    return 0;
}
"""


class Built:
    """The library `net` of a file's first subgraph, with its inputs and outputs in an interpreter's order."""

    def __init__(self, content: bytes, target: Target, shapes: Sequence[Shape] = ()) -> None:
        network = replace(formats.read(content), signatures={})
        model = Model(network, Settings("reference"))
        self.target = target
        self.plan = plan_library(model, dict(zip(model.entry.inputs, shapes, strict=False)), target)
        self.library = build_library(self.plan.schedule, network.variables, "net", target)

    def new_outputs(self) -> list[Array]:
        return [np.zeros(x.shape, x.dtype) for x in self.plan.outputs.values()]


class Loaded:
    """With one context, which starts dirty and has a guard behind it."""

    def __init__(self, built: Built) -> None:
        self._built = built
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(Target.host()))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(bytes(built.library.content)))
        self._engine.finalize_object()
        arrays = len(built.plan.inputs) + len(built.plan.outputs)
        self.run = self._function("net_run", ctypes.c_int, 1 + arrays)
        self.reset = self._function("net_reset", None, 1)
        self.context = aligned_zeros((built.library.footprint.context + _GUARD_BYTES,), np.uint8)
        self.context[:] = _DIRT
        self.reset(self.context.ctypes.data)

    def _function(self, name: str, result: Any, pointers: int) -> Any:
        return ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * pointers)(self._engine.get_function_address(name))

    def status(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> int:
        status = self.run(*(array.ctypes.data for array in (self.context, *inputs, *outputs)))
        assert (self.context[-_GUARD_BYTES:] == _DIRT).all(), "It wrote past its context."
        return status

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        own = [np.array(x, order="C") for x in inputs]
        outputs = self._built.new_outputs()
        status = self.status(own, outputs)
        assert not status, f"It returned {status}."
        assert [x.tobytes() for x in own] == [x.tobytes() for x in inputs], "It wrote to an input."
        return outputs


def run_on_board(built: Built, calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
    """Each call's outputs, with state carried."""
    likes = built.new_outputs()
    arrays = [f"static uint64_t out{n}[{like.nbytes // 8 + 1}];" for n, like in enumerate(likes)]
    statements = []
    for call, inputs in enumerate(calls):
        for n, x in enumerate(inputs):
            words = np.frombuffer(x.tobytes() + bytes(8 - x.nbytes % 8), np.uint64)
            arrays.append(f"static const uint64_t in{call}_{n}[] = {c_text.initialiser(words)};")
        pointers = [f"(const void *)in{call}_{n}" for n in range(len(inputs))]
        pointers += [f"(void *)out{n}" for n in range(len(likes))]
        statements.append(f"if (net_run({', '.join(['&context', *pointers])})) return 1;")
        statements += [f"show(out{n}, {like.nbytes});" for n, like in enumerate(likes)]
    board = BOARDS[built.target.cpu]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "calls.c").write_text(_PROGRAM % ("\n".join(arrays), "\n".join(statements)))
        (folder / "net.h").write_text(header_text("net", built.target, built.plan, built.library))
        (folder / "libnet.a").write_bytes(b"".join(archive_of(built.library.content, built.library.symbols)))
        board.build(folder, "calls.c", "libnet.a")
        lines = iter(board.run(folder).splitlines())
    return [[np.frombuffer(bytes.fromhex(next(lines)), x.dtype).reshape(x.shape) for x in likes] for _ in calls]


def run_exported(content: bytes, cpu: str, calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
    """The CPU "compact" is this one, planned as a microcontroller is."""
    target = replace(Target.host(), compact=True) if cpu == "compact" else Target.named(cpu)
    built = Built(content, target, [x.shape for x in calls[0]])
    return list(map(Loaded(built), calls)) if cpu in ("host", "compact") else run_on_board(built, calls)
