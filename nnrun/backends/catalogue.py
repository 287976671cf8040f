"""The backends that a user can name."""

from collections.abc import Callable, Mapping
from typing import Literal

from nnrun.backends.cpu.backend import CpuBackend
from nnrun.backends.cpu.target import Target
from nnrun.backends.interface import Backend
from nnrun.backends.reference import ReferenceBackend

BackendName = Literal["native", "reference"]
BACKENDS: Mapping[BackendName, Callable[[], Backend]] = {
    "native": lambda: CpuBackend(Target.host(), fallback=ReferenceBackend()),
    "reference": ReferenceBackend,
}
