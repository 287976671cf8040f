"""The kernels that steer a program. Those that take `step` read their own words through it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nnrun.backends.cpu.kernels.language import CPU, call_builtin, exact
from nnrun.backends.cpu.kernels.strided import Strided

Words = Any
_WORD, _VOID = ir.IntType(64), ir.VoidType()
FLUSH_DENORMALS = 1 << 24 if CPU.is_arm else 0x8040  # FPCR.FZ, or MXCSR's FTZ and DAZ.


@intrinsic
def float_mode(_: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        if CPU.is_arm:
            return call_builtin(builder, "llvm.aarch64.get.fpcr", _WORD)
        slot = cgutils.alloca_once(builder, ir.IntType(32))
        call_builtin(builder, "llvm.x86.sse.stmxcsr", _VOID, slot)
        return builder.zext(builder.load(slot), _WORD)

    return types.int64(), generate


@intrinsic
def set_float_mode(_: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> None:
        if CPU.is_arm:
            call_builtin(builder, "llvm.aarch64.set.fpcr", _VOID, args[0])
        else:
            slot = cgutils.alloca_once_value(builder, builder.trunc(args[0], ir.IntType(32)))
            call_builtin(builder, "llvm.x86.sse.ldmxcsr", _VOID, slot)

    return types.none(types.int64), generate


@intrinsic
def _call_step(_: Any, words: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        step = builder.gep(args[0], [args[1]])
        kernel = builder.inttoptr(builder.load(step), ir.FunctionType(_WORD, [step.type]).as_pointer())
        return builder.call(kernel, [step])

    return types.int64(words, types.int64), generate


@exact
def follow(words: Words, position: int) -> int:
    """Run steps until one stops or has no kernel. Returns that step's position."""
    while words[position]:
        distance = _call_step(words, position)
        if not distance:
            break
        position += distance
    return position


@exact
def run(step: Words) -> int:
    """The first step of every program, which Python calls. Words: where to begin."""
    # Decaying state turns denormal, and on many CPUs that is a hundred times slower.
    callers_mode = float_mode()
    set_float_mode(callers_mode | FLUSH_DENORMALS)
    position: int = follow(step, step[1])
    set_float_mode(callers_mode)
    return position


@exact
def advance(step: Words) -> int:
    """The end of a counted loop: moves the addresses in its body on by a trip, or after the last, back.

    Words: trips done, trips, distance to the body, pause mask, number of further words, and then
    pairs of an address's distance and its step.
    """
    done, trips, end = step[1] + 1, step[2], 6 + step[5]
    finished = done == trips
    factor = 1 - trips if finished else 1
    for pair in range(6, end, 2):
        step[step[pair]] += factor * step[pair + 1]
    step[1] = 0 if finished else done
    if finished:
        return int(end)
    return int(step[3]) if done & step[4] else 0


@exact
def jump(step: Words) -> int:
    """Words: the distance."""
    return step[1]


@exact
def choose(if_false: int, if_true: int, flag: Strided) -> int:
    return if_true if flag[0] else if_false


@exact
def count_trip(values: Strided, pause_mask: int, limit: int) -> bool:
    """Hands over to Python now and then, and past the limit."""
    values[0] += 1
    return values[0] & pause_mask != 0 and values[0] <= limit


@intrinsic
def _now(_: Any) -> Any:
    return types.int64(), lambda context, builder, call, args: call_builtin(builder, "llvm.readcyclecounter", _WORD)


@exact
def charge(ticks: Strided, slot: int) -> None:
    now = _now()
    ticks[slot] += now - ticks[0]
    ticks[0] = now
