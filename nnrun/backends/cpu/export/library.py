"""From a schedule to a library's object file."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from nnrun import limits
from nnrun.backends.cpu.abi import Compiled, Kernel, MapKernel
from nnrun.backends.cpu.export.layout import LEAST_ALIGNMENT, Layout
from nnrun.backends.cpu.export.objects import make_object, translate
from nnrun.backends.cpu.export.program import PLACEHOLDER, write_program
from nnrun.backends.cpu.loading import cache
from nnrun.backends.cpu.loading.processes import COMPILERS, Worker
from nnrun.backends.cpu.target import Target
from nnrun.errors import UnsupportedError
from nnrun.graph import Variable
from nnrun.graph.symbols import Sizes
from nnrun.schedule.arena import ALIGNMENT
from nnrun.schedule.bounds import assert_views_inside
from nnrun.schedule.steps import Schedule


class Footprint(NamedTuple):
    """In bytes. It leaves out the caller's inputs and outputs, and what is called in the C library."""

    code: int
    weights: int
    context: int
    stack: int

    @property
    def flash(self) -> int:
        return self.code + self.weights


class Library(NamedTuple):
    content: bytearray  # An object file.
    symbols: tuple[str, ...]
    footprint: Footprint
    alignment: int  # Of the context.


def build_library(schedule: Schedule, variables: Mapping[str, Variable], name: str, target: Target) -> Library:
    if target.check_bounds:
        assert_views_inside(schedule.steps, Sizes(), {})
    layout = Layout(schedule, variables, LEAST_ALIGNMENT if target.compact else ALIGNMENT)
    program = write_program(schedule, layout, name, target)
    _require_addressable(layout, target)
    with contextlib.closing(Worker()) as worker:  # One of its own, since this changes LLVM's global settings.
        translations = _translations(program.kernels.values(), target)
        made = worker.call("the library", make_object, program, translations, target)
    footprint = Footprint(made.code_bytes, layout.weight_bytes, layout.context_bytes, made.stack_bytes)
    return Library(_with_weights(made.content, layout), tuple(program.public), footprint, layout.alignment)


def _with_weights(object_file: bytes, layout: Layout) -> bytearray:
    content = bytearray(object_file)
    start = content.index(PLACEHOLDER)
    content[start : start + len(PLACEHOLDER)] = bytes(len(PLACEHOLDER))
    for offset, weights in layout.weights.items():
        content[start + offset : start + offset + weights.size] = weights.data
    return content


def _require_addressable(layout: Layout, target: Target) -> None:
    most = limits.MOST_LIBRARY_BYTES
    needs = {"weights": layout.weight_bytes}
    if target.is_cortex_m:
        needs["memory"] = layout.context_bytes + sum(end.size * end.itemsize for end in layout.ends)
    for what, size in needs.items():
        if size > most:
            raise UnsupportedError(f"The library would need {size:,} bytes of {what}, and the limit is {most:,}.")


def _translations(kernels: Iterable[Kernel], target: Target) -> dict[Kernel, Compiled]:
    """numba's part is slow, and CPUs with addresses of one size can share it."""
    common = replace(Target.named("cortex-m4" if target.is_cortex_m else "x86-64"), check_bounds=target.check_bounds)
    routines = {f"ir_{cache.symbol_of(x, common)}": x for x in kernels if not isinstance(x.code, MapKernel)}
    found = {symbol: translation for symbol in routines if (translation := cache.fetch(symbol))}
    if missing := {symbol: kernel for symbol, kernel in routines.items() if symbol not in found}:
        for symbol, translation in COMPILERS.compile(missing, common, translate):
            cache.store(symbol, translation)
            found[symbol] = translation
    return {kernel: found[symbol] for symbol, kernel in routines.items()}
