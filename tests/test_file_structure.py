"""Files that are odd in their structure, and still whole."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnrun
from nnrun import formats
from nnrun.formats.tflite.document import read_document, write_document
from nnrun.formats.tflite.versions import VERSIONS
from tests.harness import assert_agrees, assert_refused, given
from tools.builder import Graph, build, constant, custom_op, loops, op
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


def to_convert():
    return schema.ModelT.InitFromPackedBuf(build(custom_op("FlexAbs", given(3))))


def with_unused_tensor(**fields):
    model = to_convert()
    model.subgraphs[0].tensors.append(schema.TensorT(shape=[1], **fields))
    return model


def with_unused_operator(number):
    model = to_convert()
    model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=127, builtinCode=number))
    model.subgraphs.append(schema.SubGraphT(operators=[schema.OperatorT(opcodeIndex=1)]))
    return model


@pytest.mark.parametrize(
    ("model", "what"), [(with_unused_tensor(type=99), "tensor"), (with_unused_operator(999), "operator")]
)
def test_an_unused_part_that_is_too_new_runs_but_is_not_converted(model, what):
    assert nnrun.load(pack(model)).run(X)["output_0"].tolist() == [1, 2, 3]
    with pytest.raises(nnrun.ModelError, match=f"The model has a newer kind of {what}"):
        nnrun.convert(pack(model), target="litert")


def test_custom_scales_are_not_rewritten_as_blocks():
    details = schema.CustomQuantizationT(custom=[7, 8])
    scales = schema.QuantizationParametersT(detailsType=schema.QuantizationDetails.CustomQuantization, details=details)
    content = write_document(read_document(formats.read(pack(with_unused_tensor(quantization=scales)))))
    written = schema.ModelT.InitFromPackedBuf(content).subgraphs[0].tensors[-1].quantization
    assert (written.detailsType, written.details.custom.tolist()) == (scales.detailsType, [7, 8])


def test_a_packed_file_whose_name_is_damaged_is_reported():
    file = io.BytesIO(pack(to_convert()))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("caf\u00e9", "")
    with pytest.raises(nnrun.ModelError, match="packed files are damaged"):
        nnrun.convert(file.getvalue().replace("caf\u00e9".encode(), b"caf\xff\xff"), target="litert")
