"""Run TFLite models on compiled, vectorised kernels."""

from nnrun.errors import ClippingWarning, InputError, ModelError, NnrunError, RunError, UnsupportedError
from nnrun.jobs.stream import Stream
from nnrun.runtime.entry import TensorInfo
from nnrun.runtime.interpreter import Interpreter
from nnrun.runtime.model import Model, load
from nnrun.runtime.session import Session
from nnrun.support.report import LayerReport, Report, validate

__version__ = "0.1.0"
__all__ = [
    "ClippingWarning",
    "InputError",
    "Interpreter",
    "LayerReport",
    "Model",
    "ModelError",
    "NnrunError",
    "Report",
    "RunError",
    "Session",
    "Stream",
    "TensorInfo",
    "UnsupportedError",
    "load",
    "validate",
]
