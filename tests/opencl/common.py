import numpy as np
import pytest

import nnrun
from nnrun.backends.catalogue import open_backend
from nnrun.backends.opencl.backend import OpenClBackend
from nnrun.backends.opencl.limits import Limits
from tests.harness import KERNELS, assert_same_results, random_calls, run
from tests.schedule.common import lowered
from tools.builder import build

PHONE = Limits(has_hardware_barriers=True)
CARD = Limits(
    group_size=256,
    compute_units=132,
    local_bytes=48 << 10,
    argument_bytes=4096,
    memory_bytes=16 << 30,
    group_registers=1 << 16,
    has_hardware_barriers=True,
    has_doubles=True,
    has_fma=True,
    divides_exactly=True,
    has_accurate_native_division=True,
)
# Each kernel takes a driver a quarter of a second to build.
thorough = pytest.mark.skipif(KERNELS != "opencl", reason="`make test-gpu` runs it.")


def schedule_for(model, limits=CARD, in_halves=False, fallbacks=None):
    """This needs no driver."""
    return lowered(model, OpenClBackend(None, limits, in_halves, open_backend("native")), fallbacks)


def placement(model):
    return [(layer.op, layer.backend) for layer in nnrun.validate(build(model), backend="opencl").layers]


def assert_as_reference(model, calls=None, whole=True):
    """`whole` requires every layer to run on the device."""
    calls = calls or random_calls(model)
    if whole:
        assert {backend for _, backend in placement(model)} == {"opencl"}
    interpreters = (nnrun.Interpreter(model_content=build(model), backend=name) for name in ("opencl", "reference"))
    assert_same_results(*(run(interpreter, calls) for interpreter in interpreters), "opencl")


def only(outputs):
    (array,) = outputs.values()
    return array


def noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)
