"""The backends that a user can name."""

import importlib
import typing
from typing import Literal

from nnrun.backends.cpu.backend import CpuBackend
from nnrun.backends.cpu.target import Target
from nnrun.backends.interface import Backend
from nnrun.backends.reference import ReferenceBackend
from nnrun.errors import RunError, how_to_install

BackendName = Literal["native", "opencl", "reference"]
Precision = Literal["float32", "float16"]
DeviceChoice = int | str | None
BACKENDS: tuple[BackendName, ...] = typing.get_args(BackendName)
PRECISIONS: tuple[Precision, ...] = typing.get_args(Precision)


def open_backend(name: BackendName, device: DeviceChoice = None, precision: Precision = "float32") -> Backend:
    """On this machine."""
    if name == "reference":
        return ReferenceBackend()
    native = CpuBackend(Target.host(), fallback=ReferenceBackend())
    if name == "native":
        return native
    try:
        importlib.import_module("pyopencl")
    except ImportError as error:
        raise RunError(f"The OpenCL backend needs PyOpenCL ({error}). {how_to_install('gpu')}") from None
    from nnrun.backends.opencl.backend import OpenClBackend

    return OpenClBackend.on(device, in_halves=precision == "float16", fallback=native)
