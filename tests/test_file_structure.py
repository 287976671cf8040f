"""Files that are odd in their structure, and still whole."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnrun
from nnrun.formats.tflite.versions import VERSIONS
from tests.harness import assert_agrees, assert_refused, given
from tools.builder import Graph, build, constant, loops, op
from tools.builder.writer import pack

X = np.float32([1, -2, 3])


def two_layers():
    return schema.ModelT.InitFromPackedBuf(build(Graph({"y": op("NEG", op("ABS", given(3)))}, signature="main")), 0)


def test_buffer_0_is_never_read():
    model = two_layers()
    model.buffers[0].data = [7]
    assert_agrees(pack(model))


def test_a_signature_may_name_a_tensor_that_is_no_longer_an_output():
    model = two_layers()
    model.subgraphs[0].outputs = model.subgraphs[0].operators[0].outputs
    assert_agrees(pack(model))
    assert nnrun.load(pack(model)).run(X)["y"].tolist() == [-1, -2, -3]
    assert nnrun.Interpreter(model_content=pack(model)).get_signature_runner()(input_0=X)["y"].tolist() == [-1, -2, -3]


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_signature_that_no_longer_fits_is_left_out(side):
    model = two_layers()
    getattr(model.signatureDefs[0], side)[0].tensorIndex = 99
    loaded = nnrun.load(pack(model))
    assert (loaded.signatures, loaded.run(X)["y"].tolist()) == ([], [-1, -2, -3])


def test_an_empty_constant_as_an_output():
    nothing = constant(np.zeros((0,), np.float32))
    (chosen,) = loops.conditional(given(dtype="bool"), lambda x: op("NEG", x), lambda _: nothing, given(3))
    calls = [[np.array(flag), X] for flag in (True, False)]
    assert_agrees(chosen, calls=calls, oracle=lambda flag, x: [-x if flag else x[:0]], fallback=True)


def test_an_operator_version_that_is_too_new_is_refused_by_name():
    newest = max(VERSIONS["ADD"])
    assert_agrees(op("ADD", given(3), 1.0, version=newest))
    reason = f"version {newest + 1} of the operator, and the newest that nnrun knows is {newest}"
    assert_refused(op("ADD", given(3), 1.0, version=newest + 1), reason)
