"""Run TFLite models on compiled, vectorised kernels."""

import importlib
from typing import TYPE_CHECKING

from nnrun.errors import ClippingWarning, InputError, ModelError, NnrunError, RunError, UnsupportedError

if TYPE_CHECKING:
    from nnrun import lite
    from nnrun.graph.network import CustomOp
    from nnrun.jobs.bench import Benchmark, bench
    from nnrun.jobs.comparison import Comparison, compare
    from nnrun.jobs.converting import convert
    from nnrun.jobs.datasets.dataset import DataSet
    from nnrun.jobs.evaluation import Classification, Regression, evaluate
    from nnrun.jobs.exporting import Exported, export
    from nnrun.jobs.inference import Result, infer
    from nnrun.jobs.stream import Stream
    from nnrun.plots import plot
    from nnrun.runtime.entry import TensorInfo
    from nnrun.runtime.interpreter import Interpreter, OpResolverType, load_delegate
    from nnrun.runtime.model import Model, load
    from nnrun.runtime.session import Session
    from nnrun.support.overview import inspect
    from nnrun.support.report import LayerReport, Report
    from nnrun.support.validation import validate

__version__ = "0.2.0"
__all__ = [
    "Benchmark",
    "Classification",
    "ClippingWarning",
    "Comparison",
    "CustomOp",
    "DataSet",
    "Exported",
    "InputError",
    "Interpreter",
    "LayerReport",
    "Model",
    "ModelError",
    "NnrunError",
    "OpResolverType",
    "Regression",
    "Report",
    "Result",
    "RunError",
    "Session",
    "Stream",
    "TensorInfo",
    "UnsupportedError",
    "bench",
    "compare",
    "convert",
    "evaluate",
    "export",
    "infer",
    "inspect",
    "lite",
    "load",
    "load_delegate",
    "plot",
    "validate",
]

# A module is imported when one of its names is first used, so that a program pays only for what it needs.
_MODULES = {
    "Benchmark": "jobs.bench",
    "Classification": "jobs.evaluation",
    "Comparison": "jobs.comparison",
    "CustomOp": "graph.network",
    "DataSet": "jobs.datasets.dataset",
    "Exported": "jobs.exporting",
    "Interpreter": "runtime.interpreter",
    "LayerReport": "support.report",
    "Model": "runtime.model",
    "OpResolverType": "runtime.interpreter",
    "Regression": "jobs.evaluation",
    "Report": "support.report",
    "Result": "jobs.inference",
    "Session": "runtime.session",
    "Stream": "jobs.stream",
    "TensorInfo": "runtime.entry",
    "bench": "jobs.bench",
    "compare": "jobs.comparison",
    "convert": "jobs.converting",
    "evaluate": "jobs.evaluation",
    "export": "jobs.exporting",
    "infer": "jobs.inference",
    "inspect": "support.overview",
    "lite": "lite",
    "load": "runtime.model",
    "load_delegate": "runtime.interpreter",
    "plot": "plots",
    "validate": "support.validation",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'nnrun' has no attribute {name!r}")
        module = importlib.import_module(f"nnrun.{_MODULES[name]}")
        return globals().setdefault(name, getattr(module, name, module))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
