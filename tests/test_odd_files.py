"""Files that no converter writes, but that must give the right result or a clear error."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnrun
from tests.convert.common import assert_converts, in_nnrun, mended
from tests.harness import BACKENDS, cases, quantized
from tools.builder import Graph, Quantization, Tensor, build, constant, custom_op, flex_options, op, placeholder
from tools.builder.metadata import with_metadata
from tools.builder.writer import pack

BY_ROW = Quantization([0.5, 0.25], [0, 0], axis=0)
STRIDES = {"stride_h": 1, "stride_w": 1}


@pytest.mark.parametrize("runner", [lambda model: model, nnrun.Stream], ids=["samples", "frames"])
def test_many_lone_strings(runner):
    model = nnrun.load(build(op("EQUAL", placeholder(dtype="string"), constant("yes"), dtype="bool")))
    assert runner(model).run(["yes", "no", "yes"])["output_0"].tolist() == [True, False, True]


@pytest.mark.parametrize("runner", [lambda model: model, nnrun.Stream], ids=["samples", "frames"])
@cases(
    input=lambda: op("DEQUANTIZE", placeholder(2, 3, dtype="int8", quantization=BY_ROW), dtype="float32"),
    output=lambda: op("QUANTIZE", placeholder(2, 3), shape=(2, 3), dtype="int8", quantization=BY_ROW),
)
def test_each_row_of_each_call_has_its_own_scale(case, runner):
    found = runner(nnrun.load(build(case()))).run(np.full((6, 3), 0.8))["output_0"]
    assert found.tolist() == [[1] * 3, [0.75] * 3] * 3


def _rows_reshaped(shape):
    x = placeholder(2, 4, dtype="int8", quantization=BY_ROW)
    return op("RESHAPE", x, constant(shape, "int32"), shape=(2, 4), quantization=BY_ROW)


@cases(
    quantised=lambda: op("QUANTIZE", placeholder(2, 2, 2), shape=(2, 4), dtype="int8", quantization=BY_ROW),
    other_rank=lambda: _rows_reshaped([2, 2, 2]),
    other_rows=lambda: _rows_reshaped([4, 2]),
)
def test_an_output_whose_scales_were_declared_for_another_shape_is_refused(case):
    with pytest.raises(nnrun.UnsupportedError, match="does not have a scale for each channel"):
        nnrun.load(build(case())).warm()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_tiny_output_scale_saturates_all_but_zero(backend):
    x = placeholder(3, 1, dtype="int8", quantization=Quantization(1.0))
    weights = constant([[1]], "int8", quantization=Quantization(1.0))
    y = op("FULLY_CONNECTED", x, weights, None, quantization=Quantization(1e-44, 5))
    found = nnrun.load(build(y), backend, raw=True).run(np.int8([[-1], [0], [1]]))["output_0"]
    assert found.ravel().tolist() == [-128, 5, 127]


@pytest.mark.parametrize("has_buffers", [True, False])
def test_metadata_in_a_buffer_that_the_file_lacks(has_buffers, tmp_path, cli):
    model = schema.ModelT.InitFromPackedBuf(with_metadata(build(op("NEG", placeholder(2)))))
    model.buffers = model.buffers[:1] if has_buffers else None
    (path := tmp_path / "model.tflite").write_bytes(pack(model))
    assert nnrun.load(path).run([1, 2])["output_0"].tolist() == [-1, -2]
    assert "metadata is cut off or damaged" in cli("inspect", path).output


@pytest.mark.parametrize("channels", [0, 3])
def test_converting_to_a_shape_that_does_not_run_names_the_layer(channels):
    y = op("DEPTHWISE_CONV_2D", placeholder(1, 4, 4, None), np.ones((1, 1, 1, 2), "f"), np.ones(2, "f"), **STRIDES)
    with pytest.raises(nnrun.RunError, match=r"cannot run on inputs of shape .* do not fit its input"):
        nnrun.convert(build(y), "tflm", {"input_0": (1, 4, 4, channels)})


def test_a_signature_that_gives_a_replaced_constant():
    y = op("SUM", placeholder(2, 3), np.int64([1]))
    model = schema.ModelT.InitFromPackedBuf(build(Graph({"y": y}, signature="main")))
    model.signatureDefs[0].outputs[0].tensorIndex = model.subgraphs[0].operators[0].inputs[1]
    converted = nnrun.load(mended(pack(model), "litert"), "reference")
    assert converted.run(np.ones((2, 3)))["y"].tolist() == [1]


def test_stored_bytes_of_a_computed_tensor_are_dropped_in_converting():
    model = schema.ModelT.InitFromPackedBuf(build(op("ADD", op("NEG", placeholder(None)), 1.0)))
    tensors = model.subgraphs[0].tensors
    tensors[model.subgraphs[0].outputs[0]].buffer = max(tensor.buffer for tensor in tensors)
    content = mended(pack(model), "tflm", {"input_0": (3,)})
    np.testing.assert_array_equal(in_nnrun(content, [[np.float32([1, 2, 3])]]), [[[0, -1, -2]]])


@pytest.mark.parametrize("activation", ["TANH", "SIGN_BIT"])
def test_an_activation_of_a_quantised_layer_is_applied_to_real_values(activation):
    y = op("DIV", quantized(9), quantized(9), quantization=Quantization(1 / 64), fused_activation_function=activation)
    assert_converts(y, "litert", steps=1)


def test_a_flex_attribute_that_no_option_can_hold_is_named():
    options = flex_options("StridedSlice", begin_mask=2**31)
    (y,) = custom_op("FlexStridedSlice", placeholder(3), [1], [2], [1], outputs=[Tensor()], options=options)
    with pytest.raises(nnrun.UnsupportedError, match="cannot hold 2147483648 as the begin_mask"):
        mended(y, "litert")


def test_a_flex_attribute_whose_name_is_a_number_is_damaged():
    options = flex_options("StridedSlice", k=1).replace(b"\x0a\x01k", b"\x08\x81\x01")
    (y,) = custom_op("FlexStridedSlice", placeholder(3), [1], [2], [1], outputs=[Tensor()], options=options)
    assert nnrun.validate(build(y)).layers[0].reason == "its attributes are damaged"


def as_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


# The arrays of the state file below, by their members.
FED, ROWS, SKIP = "arr_0.npy", "arr_1.npy", "arr_2.npy"


@cases(
    no_array=(FED, b"text", "not a whole"),
    cut_header=(FED, as_npy(np.zeros(2)).replace(b"), }", b"    "), "not a whole"),
    fed_shape=(FED, as_npy(np.zeros((1, 3), np.float32)), "no place for"),
    dates=(ROWS, as_npy(np.zeros((1, 2), "M8[s]")), "not a whole"),
    text_rows=(ROWS, as_npy(np.zeros((1, 2), "S2")), "no place for"),
    scalar_rows=(ROWS, as_npy(1.0), "not a whole"),
    many_skips=(SKIP, as_npy([1, 2]), "not a whole"),
    negative_skip=(SKIP, as_npy(-1), "not a whole"),
)
def test_a_damaged_state_file_is_refused_and_the_stream_goes_on(case, tmp_path):
    member, content, complaint = case
    total = op("ADD", placeholder(1, 2, name="total"), op("SUM", placeholder(2, 2, name="x"), [0]), shape=(1, 2))
    stream = nnrun.Stream(nnrun.load(build(Graph({"next": total}))), window=2)
    stream.run(x=np.ones((3, 2)))
    stream.save(tmp_path / "sound.npz")
    with zipfile.ZipFile(tmp_path / "sound.npz") as old, zipfile.ZipFile(tmp_path / "damaged.npz", "w") as new:
        for name in old.namelist():
            new.writestr(name, content if name == member else old.read(name))
    with pytest.raises(nnrun.InputError, match=complaint):
        stream.load(tmp_path / "damaged.npz")
    assert stream.run(x=np.ones((1, 2)))["next"].tolist() == [[4, 4]]


def test_a_view_of_an_empty_constant_is_refused_for_tflm():
    view = op("TILE", np.zeros((0, 8), np.float32), [1, 2])
    with pytest.raises(nnrun.UnsupportedError, match="Cannot mend"):
        mended(view, "tflm")
