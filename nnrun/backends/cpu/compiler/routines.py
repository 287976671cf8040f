"""Python to LLVM IR: numba types a routine, and an entry point calls it."""

import inspect
from collections.abc import Sequence

import numba
from llvmlite import ir
from numba import types

from nnrun.backends.cpu.abi import Parameter, Passing
from nnrun.backends.cpu.compiler import strided
from nnrun.backends.cpu.compiler.basics import DEFERRED, WORD, Window
from nnrun.backends.cpu.compiler.builtins import WORDS, dispatcher
from nnrun.backends.cpu.compiler.entry import Unpacked, define_entry
from nnrun.backends.cpu.kernels.language import Routine
from nnrun.backends.cpu.target import Target


def translate_routine(
    routine: Routine[..., object], parameters: Sequence[Parameter], symbol: str, target: Target
) -> list[str]:
    """Modules of LLVM IR, as text. A routine that is given no parameters gets its own step."""
    kinds = {parameter.name: _numba_type(parameter, target) for parameter in parameters}
    names = list(inspect.signature(routine.function).parameters)
    signature = tuple(kinds[name] for name in names) if parameters else (WORDS,)
    function = dispatcher(routine)
    function.compile(signature)
    compiled = function.overloads[signature]
    context = compiled.target_context
    module = context.create_module(symbol)

    def value(builder: ir.IRBuilder, parameter: Parameter, argument: Window | ir.Value | None) -> ir.Value:
        kind = kinds[parameter.name]
        if isinstance(argument, Window):
            return strided.make(context, builder, kind, argument)
        if parameter.passing is Passing.SCALAR:
            return builder.load(builder.bitcast(argument, context.get_value_type(kind).as_pointer()))
        return context.get_dummy_value() if argument is None else argument

    def build(builder: ir.IRBuilder, unpacked: Unpacked) -> ir.Value:
        pairs = zip(parameters, unpacked.arguments, strict=True)
        values = {parameter.name: value(builder, parameter, argument) for parameter, argument in pairs}
        arguments = [values[name] for name in names] if parameters else [unpacked.step]
        returned = compiled.signature.return_type
        callee = context.declare_function(module, compiled.fndesc)
        _, result = context.call_conv.call_function(builder, callee, returned, compiled.signature.args, arguments)
        if returned == types.none:
            return WORD(unpacked.length)
        return builder.select(result, WORD(unpacked.length), WORD(0)) if isinstance(returned, types.Boolean) else result

    define_entry(module, symbol, parameters, build)
    return [str(module), compiled.library.get_llvm_str().replace(f"@{DEFERRED}", "@")]


def _numba_type(parameter: Parameter, target: Target) -> types.Type:
    element = numba.from_dtype(parameter.dtype)
    if parameter.passing is Passing.VIEW:
        return strided.StridedType(
            element, parameter.rank, parameter.inner_stride, target.check_bounds, target.address_bits
        )
    return {Passing.ABSENT: types.none, Passing.SCALAR: element, Passing.STATIC: WORDS}[parameter.passing]
