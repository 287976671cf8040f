"""Python to LLVM IR: numba types a kernel, and an entry point unpacks its step."""

import importlib
import inspect
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types

from nnrun.backends.cpu.abi import Kernel, Parameter
from nnrun.backends.cpu.kernels import strided
from nnrun.backends.cpu.kernels.language import DEFERRED

WORD = ir.IntType(64)
STEP = WORD.as_pointer()


def translate(kernel: Kernel, symbol: str) -> llvm.ModuleRef:
    """An unoptimised module whose only public function is the kernel's entry point."""
    module_name, name = kernel.name.split(".")
    function = getattr(importlib.import_module(f"nnrun.backends.cpu.kernels.{module_name}"), name)
    if kernel.settings:
        function = function(*kernel.settings)
    names = list(inspect.signature(function.py_func).parameters)
    kinds = {parameter.name: _numba_type(parameter) for parameter in kernel.parameters}
    kinds["step"] = types.CPointer(types.int64)  # A control kernel reads and updates its own words.
    signature = tuple(kinds[name] for name in names)
    function.compile(signature)
    compiled = function.overloads[signature]

    module = llvm.parse_assembly(str(_entry_point(kernel, symbol, names, compiled)))
    module.link_in(llvm.parse_assembly(compiled.library.get_llvm_str().replace(f"@{DEFERRED}", "@")))
    for variable in module.global_variables:
        if not variable.is_declaration:
            variable.linkage = "internal"
    for defined in module.functions:
        if not defined.is_declaration and defined.name != symbol:
            defined.linkage = "internal"
            if defined.name != "body":
                defined.add_function_attribute("alwaysinline")
    return module


def _numba_type(parameter: Parameter) -> types.Type:
    if not parameter.dtype:
        return types.none
    element = numba.from_dtype(np.dtype(parameter.dtype))
    return strided.StridedType(element, parameter.rank, parameter.inner_stride) if parameter.rank else element


def _entry_point(kernel: Kernel, symbol: str, names: list[str], compiled: Any) -> ir.Module:
    context = compiled.target_context
    module = context.create_module(symbol)
    starts, length = {}, 1
    for parameter in kernel.parameters:
        starts[parameter.name] = length
        length += parameter.words
    arrays = [parameter for parameter in kernel.parameters if parameter.rank]

    # Arrays pass through `body` as noalias pointers, so that loops vectorise without overlap tests.
    body = ir.Function(module, ir.FunctionType(WORD, [STEP] * (1 + len(arrays))), "body")
    builder = ir.IRBuilder(body.append_basic_block())
    step = body.args[0]

    def read(position: int, kind: ir.Type = WORD) -> Any:
        return builder.load(builder.bitcast(builder.gep(step, [WORD(position)]), kind.as_pointer()))

    values = {"step": step}
    for array, data in zip(arrays, body.args[1:], strict=True):
        data.add_attribute("noalias")
        extents = [read(starts[array.name] + word) for word in range(1, array.words)]
        values[array.name] = strided.make(
            context, builder, _numba_type(array), data, extents[: array.rank], extents[array.rank :]
        )
    for parameter in kernel.parameters:
        if not parameter.dtype:
            values[parameter.name] = context.get_dummy_value()
        elif not parameter.rank:
            values[parameter.name] = read(starts[parameter.name], context.get_value_type(_numba_type(parameter)))

    returned = compiled.signature.return_type
    callee = context.declare_function(module, compiled.fndesc)
    arguments = [values[name] for name in names]
    _, result = context.call_conv.call_function(builder, callee, returned, compiled.signature.args, arguments)
    if returned == types.none:
        builder.ret(WORD(length))
    elif isinstance(returned, types.Boolean):
        builder.ret(builder.select(result, WORD(length), WORD(0)))
    else:
        builder.ret(result)

    entry = ir.Function(module, ir.FunctionType(WORD, [STEP]), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    step = entry.args[0]
    builder.ret(builder.call(body, [step, *(read(starts[array.name], STEP) for array in arrays)]))
    return module
