"""Run a model in real LiteRT or real TFLite Micro. A fork contains their crashes, quickly enough for thousands."""

import faulthandler
import importlib
import multiprocessing
import os
import signal
from collections.abc import Callable
from typing import TypeVar

from nnrun.support.stock_runtimes import RUNTIMES, Calls, with_interpreter

__all__ = ["PATIENCE_SECONDS", "RUNTIMES", "Calls", "in_child", "run", "with_interpreter"]

PATIENCE_SECONDS = 120
Result = TypeVar("Result")


def run(target: str, content: bytes, calls: Calls) -> Calls | str:
    """The outputs, or why there are none."""
    runtime = RUNTIMES[target]
    importlib.import_module(runtime.module)  # So that no child need do it.
    return in_child(lambda: runtime.run(content, calls))


def in_child(work: Callable[[], Result]) -> Result | str:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            faulthandler.disable()  # pytest gives it a descriptor of its own.
            signal.alarm(PATIENCE_SECONDS)
            sender.send(work())
        except Exception as error:
            sender.send(" ".join(str(error).split())[:200])
        finally:
            os._exit(0)
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return "it crashes or hangs"
    except TypeError:  # NumPy's, on unpickling.
        return "it gives an output of an impossible shape"
    finally:
        receiver.close()
        os.waitpid(child, 0)
