"""Short spellings that let a loop fit on one line."""

import functools

import numpy as np
import pytest

import nnrun
from tests.harness import BACKENDS, random_calls, run
from tools.builder import build, op

add, mul, gather = (functools.partial(op, name) for name in ("ADD", "MUL", "GATHER"))
less = functools.partial(op, "LESS", dtype="bool")
on_both_backends = pytest.mark.parametrize("backend", BACKENDS)


def as_float(x):
    return op("CAST", x, dtype="float32")


def noise(*shape):
    return np.random.default_rng(shape).uniform(-2, 2, shape).astype(np.float32)


def run_once(model, backend, *inputs):
    """The outputs for these inputs, or for random ones."""
    interpreter = nnrun.Interpreter(model_content=build(model), backend=backend)
    return run(interpreter, [inputs or random_calls(model)[0]])[0]


def fallbacks(model):
    return [layer for layer in nnrun.validate(build(model)).layers if layer.backend == "reference"]
