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

from nnrun.backends.cpu.compiler import architecture, dots, shuffles, strided
from nnrun.backends.cpu.compiler.basics import FLOAT, HALF, INT, STEP, VOID, WORD, Window, call_deferred, call_external
from nnrun.backends.cpu.compiler.renderer import HOOKS, render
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

for _hook in HOOKS:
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
    if isinstance(like, strided.StridedType):
        array = strided.StridedType(like.dtype, 2, 1, like.checked, like.address_bits)
    else:
        array = strided.StridedType(types.unliteral(like), 2, 1, False, WORD.width)
    height = rows.literal_value
    width = columns.literal_value

    def generate(context: Any, builder: ir.IRBuilder, *_: ir.Value) -> ir.Value:
        with builder.goto_entry_block():  # numba's own way would clear it on every call.
            data = builder.alloca(ir.ArrayType(context.get_data_type(array.dtype), height * width))
        data.align = 64 if array.address_bits == WORD.width else 8  # A microcontroller has no cache lines.
        return strided.make(context, builder, array, Window(data, [WORD(height), WORD(width)], [WORD(width), WORD(1)]))

    return array(like, rows, columns), generate


@_implements(language.part)
def _part(matrix: Any, *_: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, value: ir.Value, *numbers: ir.Value) -> ir.Value:
        corner = numbers[::2]
        shape = numbers[1::2]
        whole = strided.locate(context, builder, matrix, value, [])
        last = [builder.add(start, builder.sub(extent, WORD(1))) for start, extent in zip(corner, shape, strict=True)]
        strided.locate(context, builder, matrix, value, last)  # For the bounds check.
        data = strided.locate(context, builder, matrix, value, list(corner)).data
        return strided.make(context, builder, matrix, Window(data, shape, whole.strides))

    return matrix(matrix, *[types.int64] * 4), generate


@_implements(language.as_one_row)
def _as_one_row(matrix: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        whole = strided.locate(context, builder, matrix, value, [])
        size = builder.mul(*whole.shape)
        return strided.make(context, builder, matrix, Window(whole.data, [WORD(1), size], [size, WORD(1)]))

    return matrix(matrix), generate


@_implements(language.transpose_block)
def _transpose_block(source: Any, target: Any, _row: Any, _column: Any, side: Any) -> Any:
    count = side.literal_value
    kind = ir.VectorType(ir.IntType(source.dtype.bitwidth), count)
    order = [lane // 2 + lane % 2 * count for lane in range(2 * count)]
    zips = [ir.VectorType(INT, count)(half) for half in (order[:count], order[count:])]

    def generate(context: Any, builder: ir.IRBuilder, x: ir.Value, out: ir.Value, *numbers: ir.Value) -> None:
        row, column, _ = numbers

        def line(matrix: Any, value: ir.Value, index: ir.Value, offset: int, first: ir.Value) -> ir.Value:
            window = strided.locate(context, builder, matrix, value, [builder.add(index, WORD(offset))])
            vector = strided.make(context, builder, matrix.indexed(1), window)
            return strided.span(context, builder, matrix.indexed(1), vector, first, count, kind)

        lines = [builder.load(line(source, x, row, i, column), align=1) for i in range(count)]
        for _ in range(count.bit_length() - 1):
            pairs = zip(lines, lines[count // 2 :], strict=False)
            lines = [builder.shuffle_vector(upper, lower, half) for upper, lower in pairs for half in zips]
        for j, transposed in enumerate(lines):
            builder.store(transposed, line(target, out, column, j, row), align=1)

    return types.none(source, target, types.int64, types.int64, side), generate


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
    kind = {types.float32: ir.VectorType(FLOAT, 4), types.int16: ir.VectorType(HALF, 8)}.get(source.dtype)
    kind = kind or ir.VectorType(INT, 4)

    def generate(context: Any, builder: ir.IRBuilder, to: ir.Value, row: ir.Value, start: ir.Value) -> None:
        register = builder.load(strided.span(context, builder, source, row, start, count, kind), align=1)
        builder.store(register, strided.span(context, builder, target, to, WORD(0), count, kind), align=16)

    return types.none(target, source, types.int64), generate


@_implements(language.sum_lanes)
def _sum_lanes(vector: Any, lanes: Any) -> Any:
    count = lanes.literal_value
    kind = ir.VectorType(FLOAT, count)

    def generate(context: Any, builder: ir.IRBuilder, value: ir.Value, _: ir.Value) -> ir.Value:
        terms = builder.load(strided.span(context, builder, vector, value, WORD(0), count, kind), align=4)
        while half := terms.type.count // 2:
            picks = (ir.VectorType(INT, half)(list(range(first, first + half))) for first in (0, half))
            terms = builder.fadd(*(builder.shuffle_vector(terms, terms, pick) for pick in picks))
        return builder.extract_element(terms, INT(0))

    return types.float32(vector, lanes), generate


_implements(language.multiply_two_rows)(dots.multiply_two_rows)
_implements(language.look_up_register)(shuffles.look_up_register)
_implements(language.swap_corners)(dots.swap_corners)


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
