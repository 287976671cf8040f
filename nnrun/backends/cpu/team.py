"""The worker threads of one session.

They share a board of cache lines. The first says whether a program is running, and each of the others is
a worker's mailbox. Workers spin in native code while a program runs, and sleep on a lock soon after.
"""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable

import numpy as np

from nnrun.backends.cpu.kernels.threads import MAILBOX_WORDS
from nnrun.graph import Array
from nnrun.schedule.arena import aligned_zeros

CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)  # Calls of this kind release the GIL.


class Team:
    def __init__(self, size: int, serve: int) -> None:
        """`serve` is the address of the workers' kernel."""
        self._serve = CALL(serve)
        self.board = aligned_zeros((size, MAILBOX_WORDS), np.int64)
        self._running = memoryview(self.board[0])
        self._alarms: list[threading.Lock] = []
        self._process = 0

    def _start(self) -> None:
        self._process = os.getpid()
        self._alarms = [threading.Lock() for _ in self.board[1:]]
        dismissed = threading.Event()
        for mailbox, alarm in zip(self.board[1:], self._alarms, strict=True):
            arguments = self._serve, self.board, mailbox, alarm, dismissed
            threading.Thread(None, _work, "nnrun", arguments, daemon=True).start()
        weakref.finalize(self, _dismiss, self._alarms, dismissed).atexit = False

    def around(self, enter: Callable[[ctypes.c_void_p], int]) -> Callable[[ctypes.c_void_p], int]:
        """A program's entry point, with the workers awake while it runs."""

        def enter_together(step: ctypes.c_void_p) -> int:
            if self._process != os.getpid():  # Threads do not survive a fork.
                self._start()
            try:
                self._running[0] = 1
                _wake(self._alarms)
                return enter(step)
            finally:
                self._running[0] = 0

        return enter_together


def _wake(alarms: list[threading.Lock]) -> None:
    for alarm in alarms:
        if alarm.locked():
            alarm.release()


def _dismiss(alarms: list[threading.Lock], dismissed: threading.Event) -> None:
    dismissed.set()
    _wake(alarms)


def _work(
    serve: Callable[[int], int], board: Array, mailbox: Array, alarm: threading.Lock, dismissed: threading.Event
) -> None:
    step = np.array([0, board.ctypes.data, mailbox.ctypes.data], np.int64)
    while alarm.acquire() and not dismissed.is_set():
        serve(step.ctypes.data)
