"""Teaches numba the kernels' language: routines, built-ins and the functions of `expr`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import make_intrinsic_template
from numba.extending import typeof_impl
from numba.np.numpy_support import as_dtype

from nnrun.backends.cpu.compiler import architecture, dots, strided
from nnrun.backends.cpu.compiler.basics import FLOAT, INT, STEP, VOID, WORD, Window, call_deferred, call_external
from nnrun.backends.cpu.compiler.renderer import render
from nnrun.backends.cpu.kernels import language
from nnrun.backends.cpu.kernels.dots import VectorStep
from nnrun.backends.cpu.kernels.language import Builtin, Routine
from nnrun.expr import Function
from nnrun.expr.expression import result_type
from nnrun.expr.formula import call_of

WORDS = types.CPointer(types.int64)
# From the types of a call's arguments: its signature, and a function of numba's context, a builder and their values.
Definition = Callable[..., tuple[Any, Callable[..., Any]]]
_DEFINITIONS: dict[Builtin[...], Definition] = {}

for _hook in architecture.HOOKS:
    llvm.add_symbol(_hook.symbol, 1)  # numba also generates code, which is never run but must link.


@functools.cache
def dispatcher(routine: Routine[..., object]) -> Any:
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(fastmath=set(routine.liberties) or False, **options)(routine.function)


def _intrinsic(handle: object, arity: int, definition: Definition) -> types.Type:
    def define(_: Any, *kinds: types.Type) -> Any:
        signature, generate = definition(*kinds)

        def lower(context: Any, builder: ir.IRBuilder, _: Any, values: Sequence[ir.Value]) -> Any:
            result = generate(context, builder, *values)
            return None if signature.return_type == types.none else result

        return signature, lower

    names = [inspect.Parameter(f"x{n}", inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in range(1 + arity)]
    define.__signature__ = inspect.Signature(names)  # type: ignore[attr-defined]
    return types.Function(make_intrinsic_template(handle, define, str(handle), prefer_literal=True))


@functools.cache
def _type_of(value: Routine[..., object] | Builtin[...] | Function | VectorStep) -> types.Type:
    if isinstance(value, Routine):
        return types.Dispatcher(dispatcher(value))
    if isinstance(value, Builtin):
        return _intrinsic(value, len(inspect.signature(value.function).parameters), _DEFINITIONS[value])
    if isinstance(value, Function):
        return _intrinsic(value, value.arity, functools.partial(_scalar_function, value))
    return _intrinsic(value, 5, functools.partial(dots.vector_step, value))


for _kind in Routine, Builtin, Function, VectorStep:
    typeof_impl.register(_kind)(lambda value, _: _type_of(value))


def _scalar_function(function: Function, first: types.Type, *others: types.Type) -> Any:
    kinds = [types.unliteral(first)] * function.arity
    dtypes = list(map(as_dtype, kinds))

    def generate(context: Any, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        return render(builder, call_of(function, *dtypes), values.__getitem__)[0]

    return numba.from_dtype(result_type(function, *dtypes))(*kinds), generate


def _implements(builtin: Builtin[...]) -> Callable[[Definition], Definition]:
    return lambda definition: _DEFINITIONS.setdefault(builtin, definition)


def _fixed(builtin: Builtin[...], signature: Any, generate: Callable[..., ir.Value]) -> None:
    """One that has a single signature. `generate` takes a builder and the arguments."""
    _DEFINITIONS[builtin] = lambda *_: (signature, lambda context, *arguments: generate(*arguments))


@_implements(language.local_array)
def _local_array(like: Any, rows: Any, columns: Any) -> Any:
    array = strided.StridedType(like.dtype, 2, 1, like.checked)
    height = rows.literal_value
    width = columns.literal_value

    def generate(context: Any, builder: ir.IRBuilder, *_: ir.Value) -> ir.Value:
        data = cgutils.alloca_once(builder, ir.ArrayType(context.get_data_type(array.dtype), height * width))
        data.align = 64
        return strided.make(context, builder, array, Window(data, [WORD(height), WORD(width)], [WORD(width), WORD(1)]))

    return array(like, rows, columns), generate


@_implements(language.convert)
def _convert(value: Any, like: Any) -> Any:
    value, like = map(types.unliteral, (value, like))
    return like(value, like), lambda context, builder, x, _: context.cast(builder, x, value, like)


@_implements(language.prefetch)
def _prefetch(vector: Any, offset: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, value: ir.Value, distance: ir.Value) -> None:
        address = builder.gep(strided.locate(context, builder, vector, value, []).data, [distance])
        read, second_level, data = map(INT, (0, 2, 1))
        call_external(
            builder, "llvm.prefetch.p0", VOID, builder.bitcast(address, cgutils.voidptr_t), read, second_level, data
        )

    return types.none(vector, types.int64), generate


@_implements(language.load_register)
def _load_register(target: Any, source: Any, first: Any) -> Any:
    count = 128 // source.dtype.bitwidth
    kind = ir.VectorType(FLOAT if source.dtype == types.float32 else INT, 4)

    def generate(context: Any, builder: ir.IRBuilder, to: ir.Value, row: ir.Value, start: ir.Value) -> None:
        register = builder.load(strided.span(context, builder, source, row, start, count, kind), align=1)
        builder.store(register, strided.span(context, builder, target, to, WORD(0), count, kind), align=16)

    return types.none(target, source, types.int64), generate


def _call_step(builder: ir.IRBuilder, words: ir.Value, position: ir.Value) -> ir.Value:
    step = builder.gep(words, [position])
    return builder.call(builder.inttoptr(builder.load(step), ir.FunctionType(WORD, [STEP]).as_pointer()), [step])


def _words_at(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, STEP)


def _load_acquire(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load_atomic(_words_at(builder, address), "acquire", align=8)


def _store_release(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    builder.store_atomic(value, _words_at(builder, address), "release", align=8)


def _compare_and_swap(builder: ir.IRBuilder, address: ir.Value, expected: ir.Value, value: ir.Value) -> ir.Value:
    return builder.extract_value(builder.cmpxchg(_words_at(builder, address), expected, value, "acquire"), 1)


_WORD = types.int64
_fixed(language.call_step, _WORD(WORDS, _WORD), _call_step)
_fixed(language.words_at, WORDS(_WORD), _words_at)
_fixed(language.address_of, _WORD(WORDS), lambda builder, words: builder.ptrtoint(words, WORD))
_fixed(language.load_acquire, _WORD(_WORD), _load_acquire)
_fixed(language.store_release, types.none(_WORD, _WORD), _store_release)
_fixed(language.compare_and_swap, types.boolean(_WORD, _WORD, _WORD), _compare_and_swap)
_fixed(language.read_clock, _WORD(), lambda builder: call_deferred(builder, "llvm.readcyclecounter", WORD))
_fixed(language.flush_denormals, _WORD(), architecture.FLUSH_DENORMALS)
_fixed(language.set_float_mode, types.none(_WORD), architecture.SET_FLOAT_MODE)
_fixed(language.pause, types.none(), architecture.PAUSE)
_fixed(language.yield_core, types.none(), architecture.YIELD_CORE)
