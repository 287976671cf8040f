"""Run TFLite models on compiled, vectorised kernels."""

from nnrun import lite
from nnrun.errors import ClippingWarning, InputError, ModelError, NnrunError, RunError, UnsupportedError
from nnrun.jobs.stream import Stream
from nnrun.runtime.entry import TensorInfo
from nnrun.runtime.interpreter import Interpreter, OpResolverType, load_delegate
from nnrun.runtime.model import Model, load
from nnrun.runtime.session import Session
from nnrun.support.report import LayerReport, Report
from nnrun.support.validation import validate

__version__ = "0.1.0"
__all__ = [
    "ClippingWarning",
    "InputError",
    "Interpreter",
    "LayerReport",
    "Model",
    "ModelError",
    "NnrunError",
    "OpResolverType",
    "Report",
    "RunError",
    "Session",
    "Stream",
    "TensorInfo",
    "UnsupportedError",
    "lite",
    "load",
    "load_delegate",
    "validate",
]
