"""Every error that a user can cause.

Each is also the ValueError or RuntimeError that LiteRT raises in the same situation.
"""


class NnrunError(Exception):
    """Base class of every error that a user can cause."""


class ClippingWarning(UserWarning):
    """Real values lay outside the range of a quantised input."""


class ModelError(NnrunError, ValueError):
    """The model file is missing, damaged or of another format."""


class InputError(NnrunError, ValueError):
    """An argument, an array or a data file does not fit."""


class UnsupportedError(NnrunError, RuntimeError):
    """The model has a layer that nnrun refuses."""


class RunError(NnrunError, RuntimeError):
    """The model cannot run on these inputs, from this state, or on this machine."""
