"""Constants in other files."""

import os
import pickle

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnrun
from nnrun import mapping
from tools.builder import build, constant, op, placeholder
from tools.builder.writer import pack

VALUES = np.float32([1, 2, 3])
STORED = b"12345" + VALUES.tobytes()
X = np.float32([10, 20, 30])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "outside.bin").write_bytes(STORED)
    inside = tmp_path / "model"
    (inside / "parts").mkdir(parents=True)
    for name in "weights.bin", "parts/weights.bin":
        (inside / name).write_bytes(STORED)
    return inside


def model_in(folder, name="weights.bin", **changes):
    """x * 2 + VALUES, where 2 is in the model itself."""
    model = schema.ModelT.InitFromPackedBuf(build(op("ADD", op("MUL", placeholder(3), 2.0), 0 * VALUES)), 0)
    external = model.subgraphs[0].tensors[3]
    external.buffer = 0
    external.externalBuffer = 7
    model.externalBufferGroups = [schema.ExternalBufferGroupT("unused"), schema.ExternalBufferGroupT(name)]
    entry = {"id": 7, "group": 1, "offset": 5, "length": 12, "packing": "unpacked"} | changes
    model.externalBuffers = [schema.ExternalBufferT(**entry)]
    path = folder / "model.tflite"
    path.write_bytes(pack(model))
    return path


def assert_runs(model):
    assert model.run(X)["output_0"].tolist() == [21, 42, 63]


def reason(source):
    with pytest.raises(nnrun.NnrunError):
        nnrun.load(source)
    return nnrun.validate(source).layers[1].reason


@pytest.mark.parametrize("name", ["weights.bin", "parts/weights.bin", "link"])
def test_files_in_the_folder_are_read(folder, name, monkeypatch):
    (folder / "link").symlink_to("weights.bin")
    assert_runs(nnrun.load(model_in(folder, name)))
    monkeypatch.chdir(folder)
    assert_runs(nnrun.load("model.tflite"))


@pytest.mark.parametrize("largest_read", [0, 1000])
def test_a_model_and_its_pickle_outlive_the_files(folder, largest_read, monkeypatch):
    monkeypatch.setattr(mapping, "LARGEST_READ_FILE", largest_read)
    model = nnrun.load(model_in(folder))
    (folder / "weights.bin").write_bytes(b"")
    assert_runs(model)
    assert_runs(pickle.loads(pickle.dumps(model)))


def test_only_the_models_own_constants_can_be_set(folder):
    interpreter = nnrun.Interpreter(str(model_in(folder)))
    interpreter.allocate_tensors()
    with pytest.raises(nnrun.InputError, match="cannot be set"):
        interpreter.set_tensor(3, X)
    interpreter.set_tensor(1, np.float32(3))
    interpreter.set_tensor(0, X)
    interpreter.invoke()
    assert interpreter.get_tensor(4).tolist() == [31, 62, 93]


def test_bytes_have_no_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert "given as bytes" in reason(model_in(folder).read_bytes())


def test_nothing_outside_the_folder_is_read(folder):
    outside = folder.parent / "outside.bin"
    for name in str(outside), str(folder / "weights.bin"), "../outside.bin", "parts/../weights.bin", "a\0b":
        assert "only from the model's own folder" in reason(model_in(folder, name))
    (folder / "file").symlink_to(outside)
    (folder / "parent").symlink_to(folder.parent)
    for name in "file", "parent/outside.bin":
        assert "a link leads out" in reason(model_in(folder, name))


@pytest.mark.parametrize("name", ["pipe", "parts", ""])
def test_only_plain_files_are_read(folder, name):
    os.mkfifo(folder / "pipe")
    assert "not a plain file" in reason(model_in(folder, name))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"name": "missing"}, "No such file"),
        ({"offset": 6}, "ends at byte 18 of a file of 17"),
        ({"offset": 2**64 - 1}, "ends at byte"),
        ({"length": 0}, "length is 0"),
        ({"id": 8}, "does not list"),
        ({"group": 2}, "names no file"),
        ({"packing": "zip"}, "packing 'zip' is unknown"),
    ],
)
def test_faulty_entries(folder, changes, expected):
    assert expected in reason(model_in(folder, **changes))


def test_too_few_bytes_for_the_tensor(folder):
    with pytest.raises(nnrun.ModelError, match="has 8 bytes"):
        nnrun.load(model_in(folder, length=8))


def test_a_converted_model_has_them_inside(folder):
    assert_runs(nnrun.load(nnrun.convert(model_in(folder), target="litert")))


def test_strings(folder):
    graph = op("EQUAL", placeholder(dtype="string"), constant("yes"), dtype="bool")
    model = schema.ModelT.InitFromPackedBuf(build(graph), 0)
    word = model.subgraphs[0].tensors[1]
    stored = bytes(model.buffers[word.buffer].data)
    (folder / "words.bin").write_bytes(stored)
    word.buffer = 0
    word.externalBuffer = 7
    model.externalBufferGroups = [schema.ExternalBufferGroupT("words.bin")]
    model.externalBuffers = [schema.ExternalBufferT(id=7, length=len(stored))]
    (path := folder / "model.tflite").write_bytes(pack(model))
    assert nnrun.load(path).run(["yes", "no"])["output_0"].tolist() == [True, False]
