"""What kernels need beyond numba's Python: stack arrays, bit casts and a few LLVM built-ins."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from nnrun.backends.cpu import cpu
from nnrun.backends.cpu.kernels import strided

CPU = cpu.host()
DEFERRED = "deferred."
Decorator = Callable[[Callable[..., Any]], Any]


def _jit(*fastmath: str) -> Decorator:
    decorator: Decorator = numba.njit(
        error_model="numpy", fastmath=set(fastmath) or False, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
    )
    return decorator


# Full fastmath would assume that NaN and infinity never occur. All three are inlined into their callers.
exact = _jit()
fused = _jit("contract")  # A product and a sum may round once.
reordered = _jit("contract", "reassoc")  # A sum may be split over lanes. Keep it away from tiles.


def call_builtin(builder: Any, name: str, result: ir.Type, *args: Any) -> Any:
    """Call one of LLVM's intrinsics. numba also generates code, which is never run and may be for a lesser CPU.
    So it sees an ordinary function, which the compiler's front end gives its true name."""
    kind, name = ir.FunctionType(result, [arg.type for arg in args]), DEFERRED + name
    llvm.add_symbol(name, 1)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic(prefer_literal=True)
def local_array(_: Any, like: Any, rows: Any, columns: Any) -> Any:
    """A matrix on the stack, typed like another array. Under loops of constant length, it becomes registers."""
    array = strided.StridedType(like.dtype, 2)

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        height, width = rows.literal_value, columns.literal_value
        data = cgutils.alloca_once(builder, ir.ArrayType(context.get_data_type(array.dtype), height * width))
        data.align = 64
        word = cgutils.intp_t
        return strided.make(context, builder, array, data, [word(height), word(width)], [word(width), word(1)])

    return array(like, rows, columns), generate


def _bit_cast(source: types.Type, result: types.Type) -> Any:
    def define(_: Any, value: Any) -> Any:
        return result(source), lambda context, builder, call, args: builder.bitcast(
            args[0], context.get_value_type(result)
        )

    return intrinsic(define)


bits_of = _bit_cast(types.float32, types.int32)
float_from_bits = _bit_cast(types.int32, types.float32)


def float_builtin(name: str) -> Any:
    """One of LLVM's float32 functions of one argument."""

    def define(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
            return call_builtin(builder, f"llvm.{name}.f32", ir.FloatType(), *args)

        return types.float32(types.float32), generate

    return intrinsic(define)


@intrinsic
def convert(_: Any, value: Any, like: Any) -> Any:
    """`value` in the type of `like`. numba widens all integer arithmetic to 64 bits; this undoes that."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return context.cast(builder, args[0], value, like)

    return like(value, like), generate


def polynomial(*coefficients: float) -> Any:
    """A float32 polynomial by Horner's rule. The constant comes first."""

    def define(_: Any, x: Any) -> Any:
        def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
            total, *others = (ir.FloatType()(coefficient) for coefficient in reversed(coefficients))
            for coefficient in others:
                total = call_builtin(builder, "llvm.fmuladd.f32", ir.FloatType(), total, args[0], coefficient)
            return total

        return types.float32(types.float32), generate

    return intrinsic(define)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching a vector's element into the second-level cache. The offset may lie outside it."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> None:
        address = builder.gep(strided.locate(context, builder, array, args[0], [])[0], [args[1]])
        read, second_level, data = map(ir.IntType(32), (0, 2, 1))
        call_builtin(
            builder,
            "llvm.prefetch.p0",
            ir.VoidType(),
            builder.bitcast(address, cgutils.voidptr_t),
            read,
            second_level,
            data,
        )

    return types.none(array, types.int64), generate


def by_kind(floats: Any, integers: Any) -> Any:
    """A function that is one or the other, by the type of its first argument."""

    def function(*arguments: Any) -> Any:
        raise NotImplementedError("Only kernels call this.")

    @overload(function, jit_options={"error_model": "numpy", "_nrt": False}, strict=False)
    def choose(*kinds: Any) -> Any:
        return (floats if isinstance(kinds[0], types.Float) else integers).py_func

    return function


def int32_instruction(name: str) -> Any:
    """LLVM cannot narrow numba's 64-bit shifts when the count is not a constant."""

    def define(_: Any, a: Any, b: Any) -> Any:
        return types.int32(types.int32, types.int32), lambda context, builder, call, args: getattr(builder, name)(*args)

    return intrinsic(define)


@intrinsic
def clamp_by_builtins(_: Any, x: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        raised = call_builtin(builder, f"llvm.maximum.f{x.bitwidth}", args[0].type, *args[:2])
        return call_builtin(builder, f"llvm.minimum.f{x.bitwidth}", args[0].type, raised, args[2])

    return x(x, x, x), generate
