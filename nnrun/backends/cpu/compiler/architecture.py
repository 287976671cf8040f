"""The few operations that differ between architectures.

Kernels call them by name, so their own IR suits every CPU. The target's definitions are linked in and inlined.
"""

import functools
from collections.abc import Callable

from llvmlite import ir

from nnrun.backends.cpu.compiler.basics import DOUBLE, FLOAT, INT, VOID, WORD, call_external
from nnrun.backends.cpu.target import Target
from nnrun.records import frozen

_FLUSH_TO_ZERO_ON_ARM = 1 << 24  # In FPCR, and in FPSCR.
_FLUSH_TO_ZERO_ON_X86 = 0x8040  # MXCSR's FTZ and DAZ.
_FULL_BARRIER = 15
_INFINITY_BITS = 0x7F800000


@frozen()
class Hook:
    symbol: str
    result: ir.Type
    parameters: tuple[ir.Type, ...]
    define: Callable[..., ir.Value | None]  # From the target, a builder and the arguments.

    def __call__(self, builder: ir.IRBuilder, *arguments: ir.Value) -> ir.Value:
        return call_external(builder, self.symbol, self.result, *arguments)


def _misreads_nan(target: Target, x: ir.Value) -> bool:
    """Against a scalar, and in its own test for NaN, LLVM picks Helium's LT or LE, which hold for NaN."""
    return target.has("mve.fp") and x.type == FLOAT


def _is_number(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """By its bits, with the sign shifted out."""
    return builder.icmp_unsigned("<=", builder.shl(builder.bitcast(x, INT), INT(1)), INT(_INFINITY_BITS << 1))


def _compare(comparison: str, target: Target, builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Of NaN, only "!=" holds."""
    if comparison == "!=":
        return builder.not_(_compare("==", target, builder, a, b))
    holds = builder.fcmp_ordered(comparison, a, b)
    if _misreads_nan(target, a):
        return builder.and_(holds, builder.and_(_is_number(builder, a), _is_number(builder, b)))
    return holds


def _clamp(target: Target, builder: ir.IRBuilder, x: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
    """Each form keeps NaN, and is two instructions on its own architecture but more on the other."""
    if target.is_aarch64:
        raised = call_external(builder, f"llvm.maximum.{x.type.intrinsic_name}", x.type, x, low)
        return call_external(builder, f"llvm.minimum.{x.type.intrinsic_name}", x.type, raised, high)
    if _misreads_nan(target, x):
        raised = call_external(builder, f"llvm.maxnum.{x.type.intrinsic_name}", x.type, x, low)
        clamped = call_external(builder, f"llvm.minnum.{x.type.intrinsic_name}", x.type, raised, high)
        return builder.select(_is_number(builder, x), clamped, x)
    raised = builder.select(builder.fcmp_ordered("<", x, low), low, x)
    return builder.select(builder.fcmp_ordered(">", raised, high), high, raised)


def _extreme(comparison: str, target: Target, builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Either NaN is kept."""
    if target.is_aarch64:
        name = "minimum" if comparison == "<" else "maximum"
        return call_external(builder, f"llvm.{name}.{a.type.intrinsic_name}", a.type, a, b)
    winner = builder.select(_compare(comparison, target, builder, a, b), a, b)
    return builder.select(_compare("!=", target, builder, a, a), a, winner)


def _set_float_mode(target: Target, builder: ir.IRBuilder, mode: ir.Value) -> None:
    if target.is_aarch64:
        call_external(builder, "llvm.aarch64.set.fpcr", VOID, mode)
    elif target.is_cortex_m:
        call_external(builder, "llvm.arm.set.fpscr", VOID, builder.trunc(mode, INT))
    else:
        slot = builder.alloca(INT)
        builder.store(builder.trunc(mode, INT), slot)
        call_external(builder, "llvm.x86.sse.ldmxcsr", VOID, slot)


def _flush_denormals(target: Target, builder: ir.IRBuilder) -> ir.Value:
    if target.is_aarch64:
        mode = call_external(builder, "llvm.aarch64.get.fpcr", WORD)
    elif target.is_cortex_m:
        mode = builder.zext(call_external(builder, "llvm.arm.get.fpscr", INT), WORD)
    else:
        slot = builder.alloca(INT)
        call_external(builder, "llvm.x86.sse.stmxcsr", VOID, slot)
        mode = builder.zext(builder.load(slot), WORD)
    flags = _FLUSH_TO_ZERO_ON_ARM if target.is_aarch64 or target.is_cortex_m else _FLUSH_TO_ZERO_ON_X86
    _set_float_mode(target, builder, builder.or_(mode, WORD(flags)))
    return mode


def _pause(target: Target, builder: ir.IRBuilder) -> None:
    if target.is_aarch64:
        call_external(builder, "llvm.aarch64.isb", VOID, INT(_FULL_BARRIER))
    elif not target.is_cortex_m:
        call_external(builder, "llvm.x86.sse2.pause", VOID)


def _yield_core(target: Target, builder: ir.IRBuilder) -> None:
    call_external(builder, "SwitchToThread" if "windows" in target.triple else "sched_yield", INT)


CLAMP_FLOAT = Hook("nnrun.clamp.f32", FLOAT, (FLOAT,) * 3, _clamp)
CLAMP_DOUBLE = Hook("nnrun.clamp.f64", DOUBLE, (DOUBLE,) * 3, _clamp)
EXTREMES = {
    (comparison, kind): Hook(
        f"nnrun.{name}.{kind.intrinsic_name}", kind, (kind, kind), functools.partial(_extreme, comparison)
    )
    for comparison, name in (("<", "minimum"), (">", "maximum"))
    for kind in (FLOAT, DOUBLE)
}
COMPARISONS = {
    (comparison, kind): Hook(
        f"nnrun.{name}.{kind.intrinsic_name}", ir.IntType(1), (kind, kind), functools.partial(_compare, comparison)
    )
    for comparison, name in (("==", "equal"), ("!=", "not_equal"), ("<", "less"), ("<=", "less_equal"))
    for kind in (FLOAT, DOUBLE)
}
FLUSH_DENORMALS = Hook("nnrun.flush_denormals", WORD, (), _flush_denormals)
SET_FLOAT_MODE = Hook("nnrun.set_float_mode", VOID, (WORD,), _set_float_mode)
PAUSE = Hook("nnrun.pause", VOID, (), _pause)
YIELD_CORE = Hook("nnrun.yield_core", VOID, (), _yield_core)
HOOKS = (
    CLAMP_FLOAT,
    CLAMP_DOUBLE,
    *EXTREMES.values(),
    *COMPARISONS.values(),
    FLUSH_DENORMALS,
    SET_FLOAT_MODE,
    PAUSE,
    YIELD_CORE,
)


@functools.cache
def definitions(target: Target, hooks: tuple[Hook, ...]) -> str:
    module = ir.Module()
    for hook in hooks:
        function = ir.Function(module, ir.FunctionType(hook.result, hook.parameters), hook.symbol)
        builder = ir.IRBuilder(function.append_basic_block())
        result = hook.define(target, builder, *function.args)
        if result is None:
            builder.ret_void()
        else:
            builder.ret(result)
    return str(module)
