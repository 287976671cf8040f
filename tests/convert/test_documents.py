"""Reading and writing files. LiteRT's own bindings are the oracle."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnrun
from nnrun import formats
from nnrun.formats.tflite.document import read_document, write_document, writing
from nnrun.formats.tflite.document.options import UNION_OF
from nnrun.formats.tflite.document.schema import Text, Vector, fields_of
from tests.convert.common import in_nnrun, in_runtime
from tests.harness import given, random_calls
from tests.samples import ROOT
from tools.builder import Graph, build, op
from tools.builder.layers import dense
from tools.builder.writer import pack
from tools.fuzz.seeds import seeds

PUBLIC_FILES = os.environ.get("NNRUN_PUBLIC_FILES")
FILES = sorted([*ROOT.glob("models/*.tflite"), *(Path(PUBLIC_FILES).rglob("*.tflite") if PUBLIC_FILES else ())])


def rewritten(content):
    return write_document(read_document(formats.read(content)))


def plain(value):
    """An absent vector or table counts as an empty one."""
    if isinstance(value, np.ndarray):
        return value.tobytes() or None
    if isinstance(value, list):
        return list(map(plain, value)) or None
    if hasattr(value, "Pack"):
        return {name: x for name, field in vars(value).items() if (x := plain(field))} or None
    return value


def meaning(content):
    """The whole file, with what each number refers to in its place."""
    model = schema.ModelT.InitFromPackedBuf(content)
    for code in model.operatorCodes:
        code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
        code.deprecatedBuiltinCode = 0
    for graph in model.subgraphs:
        for operator in graph.operators or ():
            operator.opcodeIndex = model.operatorCodes[operator.opcodeIndex]
        for tensor in graph.tensors or ():
            tensor.buffer = model.buffers[tensor.buffer]
            tensor.hasRank = tensor.hasRank or bool(plain(tensor.shape))
            tensor.shapeSignature = (
                None if plain(tensor.shapeSignature) == plain(tensor.shape) else tensor.shapeSignature
            )
    for entry in model.metadata or ():
        entry.buffer = model.buffers[entry.buffer]
    model.buffers = model.operatorCodes = model.metadataBuffer = None
    return plain(model)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_is_the_same_once_read_and_written(path):
    content = rewritten(path)
    assert meaning(content) == meaning(path.read_bytes())
    assert rewritten(content) == content


@pytest.mark.long
def test_each_kind_of_model_is_the_same_once_read_and_written():
    for content in dict.fromkeys(seeds()):
        if content[4:8] == b"TFL3":
            assert meaning(rewritten(content)) == meaning(content)


def random_value(kind, rng):
    if isinstance(kind, Text):
        return "".join(rng.choice(list("aß漢 "), 4))
    numbers = rng.integers(1, 100, rng.integers(1, 5)).astype(kind.dtype)
    return numbers if isinstance(kind, Vector) else numbers[0].item()


@pytest.mark.parametrize("table", sorted(UNION_OF))
def test_any_options_are_written_as_litert_reads_them(table):
    rng = np.random.default_rng(list(table.encode()))
    fields = {name: kind for name, (_, kind) in fields_of(table).items() if "subgraph" not in name}
    options = {name: random_value(kind, rng) for name, kind in fields.items()}
    y = op("CUSTOM", given(1))
    y.producer.options = options
    y.producer.options_table = table
    content = build(y)
    (operator,) = schema.ModelT.InitFromPackedBuf(content).subgraphs[0].operators
    theirs = operator.builtinOptions or operator.builtinOptions2
    assert type(theirs).__name__ == f"{table}T"
    found = {name.lower(): value for name, value in vars(theirs).items()}
    assert len(found) == len(fields_of(table))
    for name, value in options.items():
        stored = found[name.replace("_", "")]
        np.testing.assert_array_equal(stored.decode() if isinstance(stored, bytes) else stored, value)
    assert meaning(rewritten(content)) == meaning(content)


def test_large_constants_follow_the_flatbuffer(monkeypatch):
    model = dense(given(2, 9), 7)
    calls = random_calls(model)
    wanted = in_nnrun(build(model), calls)
    monkeypatch.setattr(writing, "MOST_INSIDE", 100)
    content = build(model)
    buffers = schema.ModelT.InitFromPackedBuf(content).buffers[1:]
    assert [(x.data, x.offset % 16) for x in buffers] == [(None, 0)] * 2
    np.testing.assert_allclose(in_runtime("litert", rewritten(content), calls), wanted, atol=1e-6)


def with_files(content, **files):
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return file.getvalue()


def test_packed_files_are_kept_or_their_damage_is_reported():
    content = with_files(build(op("ABS", given(3))), labels="yes\nno\n" * 9, vocabulary="")
    with zipfile.ZipFile(io.BytesIO(rewritten(content))) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {
            "labels": b"yes\nno\n" * 9,
            "vocabulary": b"",
        }
    start = content.index(b"labels") + len("labels")
    with pytest.raises(nnrun.ModelError, match="packed files are damaged"):
        rewritten(content[:start] + b"\xff" + content[start + 1 :])


def test_a_field_that_is_unknown_is_not_dropped():
    model = schema.ModelT.InitFromPackedBuf(build(op("ABS", given(3))))
    model.subgraphs[0].operators[0].builtinOptions = schema.SoftmaxOptionsT(beta=2)
    with pytest.raises(nnrun.ModelError, match="newer kind of AbsOptions"):
        rewritten(pack(model))


def test_a_signature_whose_key_is_not_utf8_is_kept():
    content = build(Graph(op("ABS", given(3)), signature="caf_")).replace(b"caf_", b"caf\xe9")
    assert nnrun.load(rewritten(content)).signatures == ["caf\ufffd"]
