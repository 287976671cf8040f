"""Every error that a user can cause.

Each is also the ValueError or RuntimeError that LiteRT raises in the same situation.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class NnrunError(Exception):
    """Base class of every error that a user can cause."""


class ClippingWarning(UserWarning):
    """Real values lay outside the range of a quantised input, or a text was longer than the model takes."""


class ModelError(NnrunError, ValueError):
    """The model file is missing, damaged or of another format."""


class InputError(NnrunError, ValueError):
    """An argument, an array or a data file does not fit."""


class UnsupportedError(NnrunError, RuntimeError):
    """The model has a layer that nnrun refuses."""


class RunError(NnrunError, RuntimeError):
    """The model cannot run on these inputs, from this state, or on this machine."""


def how_to_install(extra: str) -> str:
    return f"Install nnrun with its extra: pip install '.[{extra}]' in a clone."


def out_of_memory(error: MemoryError) -> RunError:
    return RunError(f"This machine has too little memory for the model. {error}".strip())


def explains_memory(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A model within nnrun's limits may still be too much for the machine."""

    @functools.wraps(function)
    def explaining(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except MemoryError as error:
            raise out_of_memory(error) from None

    return explaining
