"""Writes the kernel of a Map, which needs no numba."""

import contextlib
from collections.abc import Sequence

from llvmlite import ir

from nnrun.backends.cpu.abi import MapKernel, Parameter
from nnrun.backends.cpu.compiler import renderer
from nnrun.backends.cpu.compiler.basics import WORD, Window, counting
from nnrun.backends.cpu.compiler.entry import Unpacked, define_entry


def translate_map(code: MapKernel, parameters: Sequence[Parameter], symbol: str, checked: bool) -> list[str]:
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
        with contextlib.ExitStack() as loops:
            index = [loops.enter_context(counting(builder, extent)) for extent in windows[code.targets[0]].shape]

            def address(position: int) -> ir.Value:
                return windows[position].at(builder, index, parameters[position].inner_stride, checked).data

            def read(position: int) -> ir.Value:
                if position in scalars:
                    return scalars[position]
                return renderer.load(builder, address(position), parameters[position].dtype)

            # Everything is read before anything is written, because a target may be a source too.
            for target, result in zip(code.targets, renderer.render(builder, code.formula, read), strict=True):
                renderer.store(builder, result, address(target), parameters[target].dtype)
        return WORD(unpacked.length)

    module = ir.Module()
    define_entry(module, symbol, parameters, build)
    return [str(module)]
