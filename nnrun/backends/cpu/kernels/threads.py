"""Shares a program's tasks among threads. `team` describes the mailboxes."""

from nnrun.backends.cpu.kernels.control import follow
from nnrun.backends.cpu.kernels.language import (
    Words,
    address_of,
    compare_and_swap,
    exact,
    flush_denormals,
    load_acquire,
    pause,
    set_float_mode,
    store_release,
    words_at,
    yield_core,
)

MAILBOX_WORDS = 16  # Two cache lines, since some CPUs fetch them in pairs.
EMPTY, TAKEN = 0, 1  # Anything else in a mailbox is the address of a task's first step.
SPINS_BEFORE_YIELDING = 256
IDLE_SPINS = 4096  # About a tenth of a millisecond, which bridges the gap between one call and the next.
BOARD, TASK_COUNT, END, FIRST_TASK = 1, 2, 3, 4  # The words of a fork. From END on they are distances.
_WORD_BYTES = 8


@exact
def _mailbox(step: Words, task: int) -> int:
    return step[BOARD] + task * MAILBOX_WORDS * _WORD_BYTES


@exact
def _task_address(step: Words, task: int) -> int:
    return address_of(step) + step[FIRST_TASK + task] * _WORD_BYTES


@exact
def _wait(spins: int) -> None:
    if spins % SPINS_BEFORE_YIELDING == SPINS_BEFORE_YIELDING - 1:
        yield_core()  # The thread that is awaited may need this core.
    else:
        pause()


@exact
def fork(step: Words) -> int:
    """A task that no worker has taken by the time the first is done is taken back. So a worker that is asleep, or
    lost in a fork of the process, only costs time."""
    count = step[TASK_COUNT]
    for task in range(1, count):
        store_release(_mailbox(step, task), _task_address(step, task))
    follow(step, step[FIRST_TASK])
    for task in range(1, count):
        if compare_and_swap(_mailbox(step, task), _task_address(step, task), EMPTY):
            follow(step, step[FIRST_TASK + task])
    for task in range(1, count):
        mailbox = _mailbox(step, task)
        spins = 0
        while load_acquire(mailbox) != EMPTY:
            _wait(spins)
            spins += 1
    return step[END]


@exact
def serve(step: Words) -> int:
    """A worker's loop, which ends soon after the program does. Words: the board's address, and its mailbox's."""
    callers_mode = flush_denormals()
    running = step[1]
    mailbox = step[2]
    spins = idle = 0
    while idle < IDLE_SPINS:
        task = load_acquire(mailbox)
        if task > TAKEN and compare_and_swap(mailbox, task, TAKEN):
            follow(words_at(task), 0)
            store_release(mailbox, EMPTY)
            spins = idle = 0
        else:
            _wait(spins)
            spins += 1
            idle = 0 if load_acquire(running) else idle + 1
    set_float_mode(callers_mode)
    return 0
