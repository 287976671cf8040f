"""A process of its own for a runtime that may crash or hang."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from nnrun.errors import UnsupportedError

PATIENCE_SECONDS = 300


class Child(contextlib.AbstractContextManager["Child"]):
    """`failure` starts the message if a call does not return."""

    def __init__(self, failure: str) -> None:
        self._failure = failure
        program = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve()"
        pipe = subprocess.PIPE
        command = [sys.executable, "-c", program, *sys.path]
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        process = self._process
        assert process.stdin and process.stdout
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
            result, problem = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            problem = (
                "it crashes" if process.wait() != -9 else f"it is killed, or takes over {PATIENCE_SECONDS} seconds"
            )
        finally:
            watchdog.cancel()
        if problem is not None:
            raise UnsupportedError(f"{self._failure}: {problem.rstrip('.')}.")
        return result


def serve() -> None:
    """In the child. The runtimes print to stdout, so the replies go by a copy of it."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    reply: tuple[Any, str | None]
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        try:
            reply = function(*arguments), None
        except Exception as error:
            reply = None, " ".join(str(error).split())[:300]
        pickle.dump(reply, replies)
        replies.flush()
