"""Run a model on LiteRT and on both nnrun backends, and require the same results.

A model is a file's bytes, or whatever `tools.builder.build` takes: usually just the output tensors.
"""

import contextlib
import itertools
import os
import re
from dataclasses import dataclass

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import nnrun
from tools.builder import Quantization, Tensor, as_graph, build
from tools.libraries import run_exported

# Relative and absolute, for values of order 1. It allows for another order of summation in float32, no more.
TOLERANCE = 1e-5
# `make test-gpu` puts OpenCL in the place of the CPU's kernels.
KERNELS = os.environ.get("NNRUN_TEST_BACKEND", "native")
BACKENDS = (KERNELS, "reference")
# With CPUs here, every model that is compared is also exported for them. `tools.libraries` has the names.
EXPORTS = os.environ.get("NNRUN_TEST_EXPORTS", "").split()
CALLS = 3


@dataclass(eq=False)
class RandomInput(Tensor):
    """An input that gets new values from [low, high) on every call."""

    low: float = -2
    high: float = 2


def given(*shape, low=-2, high=2, dtype="float32"):
    return RandomInput(shape, dtype, low=low, high=high)


def quantized(*shape, dtype="int8", scale=None, zero_point=None):
    """An input over its type's whole range, which by default stands for about -2 to 2."""
    limits = np.iinfo(dtype)
    return RandomInput(shape, dtype, quantization(dtype, scale, zero_point), low=limits.min, high=limits.max + 1)


def quantization(dtype="int8", scale=None, zero_point=None):
    usual_scale, usual_zero = {"int8": (0.017, -9), "uint8": (0.017, 119), "int16": (7e-5, 0)}[dtype]
    return Quantization(scale or usual_scale, usual_zero if zero_point is None else zero_point)


def positive(*shape):
    return given(*shape, low=0.1, high=4)


def run_time(weights):
    """A `store` for layers. The weights differ on every call, which catches a stale packed copy."""
    bound = float(np.abs(weights).mean()) * 2
    return given(*weights.shape, low=-bound, high=bound)


def cases(**named):
    """Parametrize a test's `case` argument, with the keywords as test names."""
    return pytest.mark.parametrize("case", named.values(), ids=named.keys())


def assert_agrees(model, *, oracle=None, calls=None, fallback=False, steps=0, **interpreter_options):
    """Both backends must match LiteRT over several calls, with state carried from one to the next.

    `oracle` replaces LiteRT with a function from one call's inputs to its list of outputs. `calls` replaces
    the random inputs with a list of input lists. `fallback` permits layers that have no native kernel.
    Integers may differ from the oracle's by `steps`, but never between the backends.
    """
    content = content_of(model)
    calls = calls or random_calls(model)
    expected = [oracle(*inputs) for inputs in calls] if oracle else run_litert(content, calls)

    layers = nnrun.validate(content, commands=False).layers
    assert [(layer.op, layer.reason) for layer in layers if not layer.supported] == []
    if not fallback:
        assert [(layer.op, layer.reason) for layer in layers if layer.backend != "native"] == []

    results = {}
    for backend in BACKENDS:
        interpreter = nnrun.Interpreter(model_content=content, backend=backend, **interpreter_options)
        results[backend] = run(interpreter, calls)
        assert_same_results(results[backend], expected, backend, steps)
    if steps:
        assert_same_results(results[KERNELS], results["reference"], f"{KERNELS} against reference")
    for cpu in EXPORTS:
        with contextlib.suppress(nnrun.UnsupportedError, nnrun.InputError):  # It needs Python, or is resized.
            assert_exported_agrees(content, cpu, calls, results[KERNELS])


def assert_exported_agrees(model, cpu, calls=None, expected=None):
    """A library must match the interpreter, over the calls that have the first one's shapes."""
    content = content_of(model)
    calls = calls or random_calls(model)
    expected = expected or run(nnrun.Interpreter(model_content=content), calls)
    _, alike = next(itertools.groupby(calls, lambda inputs: [x.shape for x in inputs]))
    calls = list(alike)
    assert_same_results(run_exported(content, cpu, calls), expected[: len(calls)], f"exported for {cpu}")


def assert_run_error(model, inputs, reason):
    """Running on these inputs must raise the same error in both backends."""
    for backend in BACKENDS:
        with pytest.raises(nnrun.RunError, match=reason):
            run(nnrun.Interpreter(model_content=content_of(model), backend=backend), [inputs])


def assert_refused(model, reason):
    """The report's first refusal must match the pattern `reason`, and running must raise nnrun's own error."""
    content = content_of(model)
    report = nnrun.validate(content, commands=False)
    assert not report.supported
    reasons = [layer.reason for layer in report.layers if not layer.supported]
    assert reasons and all(reasons)
    assert re.search(reason, reasons[0]), reasons[0]

    names = [name for name, _ in as_graph(model).inputs]
    inputs = dict(zip(names, random_calls(model)[0], strict=True))
    for backend in BACKENDS:
        with pytest.raises(nnrun.NnrunError):
            nnrun.load(content, backend=backend).run(inputs)


def assert_same_results(actual, expected, label, steps=0):
    """Compare two lists, each with a list of outputs for every call."""
    for call, (outputs, wanted_outputs) in enumerate(zip(actual, expected, strict=True)):
        for index, (output, wanted) in enumerate(zip(outputs, wanted_outputs, strict=True)):
            where = f"{label}, call {call}, output {index}"
            wanted = wanted.astype(object) if wanted.dtype.kind == "S" else wanted
            assert (output.shape, output.dtype) == (wanted.shape, wanted.dtype), where
            if wanted.dtype.kind in "fc":
                np.testing.assert_allclose(output, wanted, rtol=TOLERANCE, atol=TOLERANCE, err_msg=where)
            elif steps:
                np.testing.assert_allclose(output.astype(int), wanted.astype(int), rtol=0, atol=steps, err_msg=where)
            else:
                np.testing.assert_array_equal(output, wanted, err_msg=where)


def random_calls(model):
    """Seeded inputs for each call. An open axis has its stored size, 1."""
    if isinstance(model, bytes):
        details = litert.Interpreter(model_content=model).get_input_details()
        inputs = [given(*detail["shape"], dtype=detail["dtype"]) for detail in details]
    else:
        inputs = [tensor for _, tensor in as_graph(model).inputs]
    rng = np.random.default_rng(0)
    return [[_draw(tensor, rng) for tensor in inputs] for _ in range(CALLS)]


def run_litert(model, calls):
    """XNNPACK stays out: it approximates more, and the builtin kernels define the operators."""
    resolver = litert.OpResolverType.BUILTIN_REF
    return run(litert.Interpreter(model_content=content_of(model), experimental_op_resolver_type=resolver), calls)


def run(interpreter, calls):
    """Each call's outputs, from LiteRT's interpreter or nnrun's. Inputs are resized where they differ."""
    interpreter.allocate_tensors()
    results = []
    for inputs in calls:
        bindings = list(zip(interpreter.get_input_details(), inputs, strict=True))
        if any(tuple(detail["shape"]) != values.shape for detail, values in bindings):
            for detail, values in bindings:
                interpreter.resize_tensor_input(detail["index"], values.shape)
            interpreter.allocate_tensors()
        for detail, values in bindings:
            interpreter.set_tensor(detail["index"], values)
        interpreter.invoke()
        results.append([interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()])
    return results


def content_of(model):
    return model if isinstance(model, bytes) else build(model)


def _draw(tensor, rng):
    bounds = tensor if isinstance(tensor, RandomInput) else RandomInput()
    shape = [1 if extent is None else extent for extent in tensor.shape]
    if tensor.dtype in ("string", np.bytes_):
        return rng.choice([b"red", b"green", b"", b"the caf\xc3\xa9 is blue"], shape)
    sample = rng.uniform if np.dtype(tensor.dtype).kind == "f" else rng.integers
    return sample(bounds.low, bounds.high, shape).astype(tensor.dtype)
