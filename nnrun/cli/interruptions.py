"""How signals end a command."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from nnrun.cli.terminal import SIGNALLED, discard

Item = TypeVar("Item")
_REQUESTS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_ECHO_SECONDS = 1  # A supervisor may pass on a signal that the terminal has just sent too.


@contextlib.contextmanager
def _handling(numbers: list[int], handler: Callable[[int, Any], object]) -> Iterator[None]:
    """Those that nothing else handles or ignores."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.getsignal(number) for number in numbers if is_main}
    earlier = {number: x for number, x in earlier.items() if x in (signal.SIG_DFL, signal.default_int_handler)}
    for number in earlier:
        signal.signal(number, handler)
    try:
        yield
    finally:
        for number, usual in earlier.items():
            signal.signal(number, usual)


def orderly_termination() -> contextlib.AbstractContextManager[None]:
    """Inside, a request to end unwinds the stack as Ctrl-C does, so that clean-up runs."""
    return _handling(_REQUESTS, lambda received, _: sys.exit(SIGNALLED + received))


class _Ended(BaseException):
    pass


class Interruptions(contextlib.ExitStack):
    """A live stream has no other end than a signal. It takes effect between frames, so that the state is whole."""

    def __init__(self) -> None:
        super().__init__()
        self.received = 0
        self._first_time = 0.0
        self._is_live = False
        self._is_waiting = False

    def _receive(self, number: int, _: object) -> None:
        if not self.received:
            self.received = number
            self._first_time = time.monotonic()
            if self._is_waiting:
                raise _Ended
        elif time.monotonic() - self._first_time > _ECHO_SECONDS:  # The user will not wait.
            sys.exit(SIGNALLED + number)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        if not self._is_live:
            self._is_live = True
            self.enter_context(_handling([signal.SIGINT, *_REQUESTS], self._receive))
        try:
            self._is_waiting = True
            if self.received:
                raise _Ended
            yield
        finally:
            self._is_waiting = False

    def until_received(self, items: Iterator[Item]) -> Iterator[Item]:
        with contextlib.suppress(_Ended):
            yield from items

    @contextlib.contextmanager
    def sparing_a_closed_pipe(self) -> Iterator[None]:
        """Ctrl-C ends the next command of a pipeline too, and that must not cost the state."""
        try:
            yield
        except BrokenPipeError:
            if not self.received:
                raise
            discard(sys.stdout)

    def exit_if_received(self) -> None:
        if self.received:
            sys.exit(SIGNALLED + self.received)
