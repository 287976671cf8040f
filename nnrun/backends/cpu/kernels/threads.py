"""Shares a program's tasks among threads. `native.team` describes the mailboxes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nnrun.backends.cpu.abi import MAILBOX_WORDS, WORD
from nnrun.backends.cpu.kernels.control import FLUSH_DENORMALS, Words, float_mode, follow, set_float_mode
from nnrun.backends.cpu.kernels.language import CPU, call_builtin, exact

EMPTY, TAKEN = 0, 1  # Anything else in a mailbox is the address of a task's first step.
SPINS_BEFORE_YIELDING = 256
IDLE_SPINS = 4096  # About a tenth of a millisecond, which bridges the gap between one call and the next.
_WORD = ir.IntType(64)


def _word_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _WORD.as_pointer())


@intrinsic
def _words(_: Any, address: Any) -> Any:
    return types.CPointer(types.int64)(types.int64), lambda context, builder, call, args: _word_at(builder, args[0])


@intrinsic
def _load(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.load_atomic(_word_at(builder, args[0]), "acquire", WORD)

    return types.int64(types.int64), generate


@intrinsic
def _store(_: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> None:
        builder.store_atomic(args[1], _word_at(builder, args[0]), "release", WORD)

    return types.none(types.int64, types.int64), generate


@intrinsic
def _swap_if(_: Any, address: Any, expected: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(_word_at(builder, args[0]), args[1], args[2], "acquire"), 1)

    return types.boolean(types.int64, types.int64, types.int64), generate


@intrinsic
def _yield(_: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> None:
        name = "SwitchToThread" if "windows" in CPU.triple else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), [])

    return types.none(), generate


@intrinsic
def _pause(_: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> None:
        name, operands = ("aarch64.isb", [ir.IntType(32)(15)]) if CPU.is_arm else ("x86.sse2.pause", [])
        call_builtin(builder, f"llvm.{name}", ir.VoidType(), *operands)

    return types.none(), generate


@intrinsic
def _address(_: Any, words: Any) -> Any:
    return types.int64(words), lambda context, builder, call, args: builder.ptrtoint(args[0], _WORD)


@exact
def _wait(spins: int) -> None:
    if spins % SPINS_BEFORE_YIELDING == SPINS_BEFORE_YIELDING - 1:
        _yield()  # The thread that is awaited may need this core.
    else:
        _pause()


@exact
def fork(step: Words) -> int:
    """Words: the board's address, the number of tasks, and the distances to the end and then to each task.

    A task that no worker has taken by the time the first is done is taken back, so a worker that is
    asleep, or lost in a fork of the process, only costs time.
    """
    board, count = step[1], step[2]
    for task in range(1, count):
        _store(board + task * MAILBOX_WORDS * WORD, _address(step) + step[4 + task] * WORD)
    follow(step, step[4])
    for task in range(1, count):
        if _swap_if(board + task * MAILBOX_WORDS * WORD, _address(step) + step[4 + task] * WORD, EMPTY):
            follow(step, step[4 + task])
    for task in range(1, count):
        spins = 0
        while _load(board + task * MAILBOX_WORDS * WORD) != EMPTY:
            _wait(spins)
            spins += 1
    return step[3]


@exact
def serve(step: Words) -> int:
    """A worker's loop, which ends soon after the program does. Words: the board's address, and its mailbox's."""
    callers_mode = float_mode()
    set_float_mode(callers_mode | FLUSH_DENORMALS)
    running, mailbox, spins, idle = step[1], step[2], 0, 0
    while idle < IDLE_SPINS:
        task = _load(mailbox)
        if task > TAKEN and _swap_if(mailbox, task, TAKEN):
            follow(_words(task), 0)
            _store(mailbox, EMPTY)
            spins = idle = 0
        else:
            _wait(spins)
            spins, idle = spins + 1, 0 if _load(running) else idle + 1
    set_float_mode(callers_mode)
    return 0
