"""Links a program with its kernels into one object file. This runs in the compiler's processes."""

import os
import re
import tempfile
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import llvmlite.binding as llvm

from nnrun.backends.cpu.abi import Compiled, Kernel
from nnrun.backends.cpu.compiler import architecture, codegen
from nnrun.backends.cpu.compiler.machine import target_machine
from nnrun.backends.cpu.compiler.renderer import HOOKS
from nnrun.backends.cpu.export.program import LibraryIr
from nnrun.backends.cpu.target import Target

_ENTRY = "kernel"
# LLVM's frames leave out x86-64's red zone and return addresses, and what aligning a frame skips.
_UNCOUNTED_STACK_BYTES = 256

_FOR_CORTEX_M = (
    "-unroll-threshold=100",  # Even in code that is built for size, a tile's row is unrolled. A window's taps are not.
    "-unroll-partial-threshold=400",  # Eight steps of a float product.
    "-lsr-preferred-addressing-mode=postindexed",
)


class ObjectFile(NamedTuple):
    content: bytes
    code_bytes: int  # With the small constants that LLVM makes.
    stack_bytes: int


def translate(kernel: Kernel, _symbol: str, target: Target) -> Compiled:
    """Its LLVM IR, in a form that the cache can hold."""
    return Compiled(zlib.compress("\0".join(codegen.translated(kernel, _ENTRY, target)).encode(), 1), [])


def _modules_of(translation: Compiled) -> list[str]:
    return zlib.decompress(translation.code).decode().split("\0")


def make_object(program: LibraryIr, translations: Mapping[Kernel, Compiled], target: Target) -> ObjectFile:
    """Kernels without a translation are translated here."""
    for option in _FOR_CORTEX_M if target.is_cortex_m else ():
        llvm.set_option("", option)
    machine = target_machine(target, for_library=True)
    module = codegen.linked([program.text, architecture.definitions(target, HOOKS)], machine)
    for symbol, kernel in program.kernels.items():
        translation = translations.get(kernel)
        texts = _modules_of(translation) if translation else codegen.translated(kernel, _ENTRY, target)
        part = codegen.linked(texts, machine)
        codegen.keep_only(part, [_ENTRY])
        part.get_function(_ENTRY).name = symbol
        module.link_in(part)
    codegen.keep_only(module, program.public, apart={*program.callers, *program.callees})
    for function in module.functions:
        function.add_function_attribute("nounwind")  # Or linking would bring in an unwinder.
    codegen.optimise(module, machine, target.check_bounds)
    content, frames = _emitted(module, machine)
    deepest = max((frames.get(name, 0) for name in program.callees), default=0)
    stack_bytes = sum(frames.get(name, 0) for name in program.callers) + deepest
    stack_bytes += 0 if target.is_cortex_m else _UNCOUNTED_STACK_BYTES
    return ObjectFile(content, _code_bytes(content), stack_bytes)


def _code_bytes(object_file: bytes) -> int:
    sizes = {section.name() or b"": section.size() for section in llvm.ObjectFileRef.from_data(object_file).sections()}
    kept = b".text", b".rodata", b".ARM.exidx"
    return sum(size for name, size in sizes.items() if name.startswith(kept) and not name.endswith(b"_weights"))


def _emitted(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> tuple[bytes, dict[str, int]]:
    """The object file, and each function's frame. LLVM tells those only in remarks on standard error."""
    llvm.set_option("", "-pass-remarks-analysis=prologepilog")
    with tempfile.TemporaryFile("w+") as remarks:
        standard_error = os.dup(2)
        os.dup2(remarks.fileno(), 2)
        content = machine.emit_object(module)
        os.dup2(standard_error, 2)
        remarks.seek(0)
        frames = re.findall(r"(\d+) stack bytes in function '(.*)'", remarks.read())
    return content, {name: int(size) for size, name in frames}
