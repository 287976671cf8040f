"""What `nnrun convert` writes, checks and refuses, and what `validate` offers."""

import contextlib
import io
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nnrun
from nnrun import formats
from nnrun.formats.tflite.document import read_document, write_document
from nnrun.jobs import converting
from nnrun.support import stock_runtimes
from nnrun.support.mending import Mended
from tests.convert.common import mended
from tests.convert.test_documents import with_files
from tests.convert.test_flex import flex
from tests.harness import cases, given
from tests.samples import ROOT
from tools.builder import Graph, build, op
from tools.builder.keras import keras_layer, lstm_cell
from tools.builder.layers import lstm_weights, sequence_lstm

pytestmark = pytest.mark.long

FLEX = ROOT / "models/flex_gru.tflite"


@pytest.fixture
def without_runtimes(monkeypatch):
    monkeypatch.setattr(stock_runtimes.Runtime, "is_installed", False)


def test_it_says_what_changed_and_what_was_checked(cli):
    printed = cli("convert", FLEX, "--target", "litert", "-o", "new.tflite").stdout
    assert re.search("1 FlexTensorListSetItem: now .*DYNAMIC_UPDATE_SLICE", printed)
    assert "In nnrun and in LiteRT, it agrees with the original over 6 calls on seeded inputs." in printed
    old, new = map(nnrun.load, (FLEX, "new.tflite"))
    assert (new.inputs, new.outputs, new.signatures) == (old.inputs, old.outputs, old.signatures)
    assert Path("new.tflite").read_bytes() == mended(FLEX.read_bytes(), "litert")


def test_a_model_that_needs_nothing_is_copied(cli, without_runtimes):
    path = ROOT / "models/waveform_lstm.tflite"
    printed = cli("convert", path, "--target", "tflm", "-o", "new.tflite").stdout
    assert "Nothing needed to change.\nIt was not run in TFLite Micro; pip install tflite-micro" in printed
    assert Path("new.tflite").read_bytes() == path.read_bytes()


def test_a_mapped_model_that_needs_nothing_counts_as_unchanged(monkeypatch, without_runtimes):
    monkeypatch.setattr("nnrun.mapping.LARGEST_READ_FILE", 0)
    made = converting.conversion(ROOT / "models" / "attention.tflite", "litert")
    assert not made.changes
    assert not any("In nnrun" in check for check in made.checks)


def test_the_users_inputs_are_checked(cli, without_runtimes):
    np.save("x.npy", np.ones((5, 1, 7, 3), np.float32))
    assert (
        "over 5 calls on your inputs" in cli("convert", FLEX, "--target", "litert", "-i", "x.npy", "-o", "new").stdout
    )


def test_metadata_and_packed_files_are_kept():
    document = read_document(formats.read(FLEX))
    document.metadata = [("mine", b"\1\2"), ("OfflineMemoryAllocation", b"1234"), ("min_runtime_version", b"1.5.0")]
    content = mended(with_files(write_document(document), labels="a\nb\n"), "litert")
    kept = {name: bytes(data).rstrip(b"\0") for name, data in read_document(formats.read(content)).metadata}
    assert kept == {"mine": b"\1\2", "min_runtime_version": b"2.9.0"}
    assert zipfile.ZipFile(io.BytesIO(content)).read("labels") == b"a\nb\n"


def test_signatures():
    content = build(*(Graph({"y": flex(name, given(3))}, signature=name) for name in ("Erf", "Softsign")))
    assert nnrun.load(nnrun.convert(content, "litert")).signatures == ["Erf", "Softsign"]
    made = converting.conversion(content, "tflm", signature="Softsign")
    assert nnrun.load(made.content).signatures == ["Softsign"]
    assert "'Softsign' is kept, and not 'Erf'" in made.changes[0]


def test_a_result_that_is_right_only_on_its_first_call_is_refused(monkeypatch, without_runtimes):
    weights = lstm_weights(3, 4)
    x = given(1, 2, 3)
    stateful = build(sequence_lstm(x, weights))
    monkeypatch.setattr(converting, "mend", lambda *_: Mended(stateful, ["Fused"]))
    with pytest.raises(nnrun.UnsupportedError, match="In nnrun, the converted model's output 'output_0' is off by"):
        nnrun.convert(build(keras_layer(x, lstm_cell(weights), "flex")[0]), "litert")


def test_random_numbers_excuse_only_their_own_output(monkeypatch, without_runtimes):
    noise = op("RANDOM_UNIFORM", [3], dtype="float32")
    x = given(3)
    for name, expectation in ("ABS", contextlib.nullcontext()), ("NEG", pytest.raises(nnrun.UnsupportedError)):
        other = Mended(build([noise, op(name, op("ABS", x))]), ["Other"])
        monkeypatch.setattr(converting, "mend", lambda *_, other=other: other)
        with expectation:
            assert nnrun.convert(build([noise, op("ABS", x)]), "litert") == other.content


def test_what_the_real_runtime_refuses_is_not_written(monkeypatch):
    content = build(flex("Erf", given(3)))
    monkeypatch.setattr(converting, "mend", lambda *_: Mended(content, []))
    with pytest.raises(nnrun.UnsupportedError, match=r"LiteRT cannot run the converted model: .*Flex"):
        nnrun.convert(content, "litert")


@cases(
    over_its_input=(["--target", "litert", "-o", "link"], 2, "is an input, and is never overwritten"),
    open_axes=(["--target", "tflm", "-o", "new"], 2, "Give --shape sequence=N,N,3"),
    unknown_input=(["--target", "litert", "--shape", "x=1,2,3", "-o", "new"], 2, "no input 'x'"),
    target=(["--target", "nnapi:29", "-o", "new"], 2, "'litert', 'tflm'"),
    no_folder=(["--target", "litert", "-o", "nowhere/new"], 2, "Cannot write nowhere/new"),
    open_length=(["--target", "litert", "--unroll", "-o", "new"], 1, r"Cannot mend layer \d+ \(WHILE\)"),
)
def test_a_refusal_writes_nothing(cli, case):
    arguments, code, message = case
    Path("model").write_bytes(FLEX.read_bytes())
    Path("link").symlink_to("model")
    assert re.search(message, cli("convert", "model", *arguments, code=code).stderr)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == dict.fromkeys(
        ["model", "link"], FLEX.read_bytes()
    )


@pytest.mark.parametrize("target", ["litert", "tflm", "nnapi:30"])
def test_validate_offers_a_command_that_works(cli, target, without_runtimes):
    Path("my model.tflite").write_bytes((ROOT / "models/flex_lstm.tflite").read_bytes())
    printed = cli("validate", "my model.tflite", "--target", target, code=1).stdout
    (command,) = re.findall("nnrun (convert .*)", printed)
    cli(*shlex.split(command))
    assert nnrun.validate(shlex.split(command)[-1], [target]).passes
    assert ("nnrun export 'my model.tflite' --cpu cortex-" in printed) == (target != "nnapi:30")


def test_validate_does_not_try_to_mend_a_model_with_a_huge_tensor():
    def offered(size):
        return nnrun.validate(build(op("SIGN", given(size))), ["tflm"]).targets["tflm"].commands

    assert offered(1 << 10)
    assert not offered(1 << 25)


def test_validate_offers_only_what_works():
    x = given(9)
    offered = nnrun.validate(build(op("POW", x, x)), ["tflm", "litert"]).targets
    assert [command.split()[1] for command in offered["tflm"].commands] == ["export"]
    assert offered["litert"].commands == ()
    assert any("nnrun convert" in note for note in nnrun.validate(FLEX).notes)
