"""A kernel's entry point, which unpacks its step."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from llvmlite import ir

from nnrun.backends.cpu.abi import Parameter, Passing
from nnrun.backends.cpu.compiler.basics import STEP, WORD, Window

BODY = "body"


class Unpacked(NamedTuple):
    step: ir.Value
    length: int  # In words.
    arguments: Sequence[Window | ir.Value | None]  # For each parameter. Any but a view is a pointer to its word.


def define_entry(
    module: ir.Module, symbol: str, parameters: Sequence[Parameter], build: Callable[[ir.IRBuilder, Unpacked], ir.Value]
) -> None:
    """`build` writes the kernel's work, and gives the distance to the next step."""
    *starts, length = itertools.accumulate((parameter.words for parameter in parameters), initial=1)
    views = [start for start, parameter in zip(starts, parameters, strict=True) if parameter.passing is Passing.VIEW]

    # Views pass through the body as noalias pointers, so that loops vectorise without overlap tests.
    body = ir.Function(module, ir.FunctionType(WORD, [STEP] * (1 + len(views))), BODY)
    step, *pointers = body.args
    builder = ir.IRBuilder(body.append_basic_block())
    arguments: list[Window | ir.Value | None] = []
    for start, parameter in zip(starts, parameters, strict=True):
        if parameter.passing is Passing.VIEW:
            data = pointers[views.index(start)]
            data.add_attribute("noalias")
            sizes = [builder.load(builder.gep(step, [WORD(start + word)])) for word in range(1, parameter.words)]
            arguments.append(Window(data, sizes[: parameter.rank], sizes[parameter.rank :]))
        else:
            arguments.append(builder.gep(step, [WORD(start)]) if parameter.words else None)
    builder.ret(build(builder, Unpacked(step, length, arguments)))

    entry = ir.Function(module, ir.FunctionType(WORD, [STEP]), symbol)
    (step,) = entry.args
    builder = ir.IRBuilder(entry.append_basic_block())
    addresses = [builder.load(builder.bitcast(builder.gep(step, [WORD(start)]), STEP.as_pointer())) for start in views]
    builder.ret(builder.call(body, [step, *addresses]))
