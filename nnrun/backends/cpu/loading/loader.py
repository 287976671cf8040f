"""Loads kernels into this process, with llvmlite alone."""

import functools
import os
import sys
import threading
from collections.abc import Sequence

import llvmlite.binding as llvm

from nnrun.backends.cpu.abi import Compiled, Kernel
from nnrun.backends.cpu.compiler.machine import target_machine
from nnrun.backends.cpu.loading import cache
from nnrun.backends.cpu.target import Target
from nnrun.errors import RunError

_addresses: dict[Kernel, int] = {}
_locks: dict[int, threading.Lock] = {}  # By process: a fork may inherit a lock that is held.


def addresses_of(kernels: Sequence[Kernel], target: Target) -> list[int]:
    if target != Target.host():
        raise RunError(f"Kernels for the CPU {target.cpu} cannot run in this process.")
    try:
        return [_addresses[kernel] for kernel in kernels]
    except KeyError:
        with _locks.setdefault(os.getpid(), threading.Lock()):
            _provide([kernel for kernel in dict.fromkeys(kernels) if kernel not in _addresses], target)
    return [_addresses[kernel] for kernel in kernels]


def _provide(kernels: Sequence[Kernel], target: Target) -> None:
    engine = _engine(target)  # Before any time goes into compiling.
    missing = {}
    for kernel in kernels:
        symbol = cache.symbol_of(kernel, target)
        if compiled := cache.fetch(symbol):
            _addresses[kernel] = _link(engine, symbol, compiled)
        else:
            missing[symbol] = kernel
    if missing:
        from nnrun.backends.cpu.loading.processes import COMPILERS  # A warm start needs no processes.

        _show_progress(0, len(missing))
        for done, (symbol, compiled) in enumerate(COMPILERS.compile(missing, target), 1):
            _show_progress(done, len(missing))
            cache.store(symbol, compiled)
            _addresses[missing[symbol]] = _link(engine, symbol, compiled)


def _show_progress(done: int, total: int) -> None:
    if sys.stderr and sys.stderr.isatty():
        line = f"Compiling kernels for this CPU, once: {done} of {total}"
        print("\r" + (line if done < total else " " * len(line) + "\r"), end="", file=sys.stderr, flush=True)


@functools.cache
def _engine(target: Target) -> llvm.ExecutionEngine:
    try:
        llvm.check_jit_execution()
    except OSError:
        raise RunError(
            "This system forbids executable memory, as SELinux and systemd's MemoryDenyWriteExecute can, so compiled "
            "kernels cannot run. Allow it, or choose the reference backend."
        ) from None
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(target))


def _link(engine: llvm.ExecutionEngine, symbol: str, compiled: Compiled) -> int:
    for name in compiled.outside_symbols:
        if not llvm.address_of_symbol(name):  # LLVM would load it silently and crash on the call.
            raise RunError(f"The kernel {symbol} needs the symbol {name}, which this process lacks.")
    engine.add_object_file(llvm.ObjectFileRef.from_data(compiled.code))
    engine.finalize_object()
    address: int = engine.get_function_address(symbol)
    return address
