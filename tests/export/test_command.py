"""What `nnrun export` writes, and what it refuses."""

import re
from pathlib import Path

import numpy as np
import pytest

import nnrun
from nnrun import limits
from nnrun.jobs.exporting.c_text import in_comment
from nnrun.passes.drift import drifts_of
from tests.harness import cases, given, quantization, quantized
from tests.lowered import native_graph
from tests.samples import ROOT
from tests.schedule.common import distinct
from tools.builder import Graph, Quantization, build, op, placeholder
from tools.builder.layers import dense
from tools.builder.quantized import quantized_dense, quantized_weights

pytestmark = pytest.mark.long

FLEX = ROOT / "models/flex_gru.tflite"
SMOOTHER = ROOT / "models/smoother.tflite"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_same_input_gives_the_same_bytes_without_any_tool(cli, monkeypatch):
    """The second time, nothing comes from the cache."""
    monkeypatch.setenv("PATH", "")
    printed = cli("export", FLEX, "--cpu", "cortex-m4", "--shape", "sequence=1,4,3", "-o", "first/deep").stdout
    monkeypatch.setenv("NNRUN_CACHE_DIR", "empty")
    made = nnrun.export(FLEX, "cortex-m4", folder="second", shapes={"sequence": (1, 4, 3)})
    assert contents("first/deep") == contents("second")
    assert sorted(contents("second")) == ["flex_gru.h", "libflex_gru.a", "main.c"]
    figures = [int(number.replace(",", "")) for number in re.findall(r" ([\d,]+) (?:bytes|are)", printed)]
    assert figures == [made.flash_bytes, made.weight_bytes, made.context_bytes, made.stack_bytes]
    assert f"#define FLEX_GRU_CONTEXT_BYTES {made.context_bytes}\n" in made.header.read_text()


def test_only_an_unchanged_example_is_replaced(cli):
    cli("export", SMOOTHER, "--name", "one", "-o", ".")
    cli("export", SMOOTHER, "--name", "two", "-o", ".")
    assert "two_run" in Path("main.c").read_text()
    edited = Path("main.c").read_text() + "/* Mine. */"
    Path("main.c").write_text(edited)
    assert "main.c is your own" in cli("export", SMOOTHER, "--name", "three", "-o", ".").stderr
    assert Path("main.c").read_text() == edited
    assert Path("libthree.a").exists()


@pytest.mark.parametrize("file", ["smoother.h", "libsmoother.a"])
def test_a_file_of_the_users_own_is_kept(cli, file):
    cli("export", SMOOTHER, "-o", ".")
    cli("export", SMOOTHER, "-o", ".")
    Path(file).write_text("Mine.")
    before = contents(".")
    assert f"{file} is not from nnrun export" in cli("export", SMOOTHER, "-o", ".", code=2).stderr
    assert contents(".") == before


def test_the_default_name_hides_no_system_header(tmp_path):
    (tmp_path / "features.tflite").write_bytes(build(op("ABS", given(3))))
    assert nnrun.export(tmp_path / "features.tflite", folder=tmp_path).header.name == "model_features.h"


def test_the_example_avoids_outputs_that_are_not_finite(tmp_path):
    text = nnrun.export(build(dense(op("LOG", given(1, 40), shape=(1, 40)), 4)), folder=tmp_path).example.read_text()
    assert "NAN" not in text


def test_a_remark_if_no_input_is_found(cli):
    Path("model.tflite").write_bytes(build(op("GATHER", np.float32([1, 2]), op("SUB", given(2, dtype="int32"), 2))))
    assert "Put a real input" in cli("export", "model.tflite", "-o", "out").stderr


def real(x):
    return op("DEQUANTIZE", x, dtype="float32", shape=x.shape)


def rounded(x):
    return op("QUANTIZE", x, dtype="int8", quantization=quantization())


@cases(
    side_by_side=(lambda: [quantized_dense(quantized(1, 16), 8), op("TANH", given(3))], "NONE LAST_BITS"),
    floats_inside=(lambda: op("L2_NORMALIZATION", quantized(2, 9), quantization=Quantization(1 / 128, 0)), "NONE"),
    rounded_input=(lambda: real(rounded(given(4))), "NONE"),
    int8_input=(lambda: dense(real(quantized(1, 40)), 4), "LAST_BITS"),
    stored_weights=(
        lambda: dense(given(1, 99), 99, store=lambda w: real(quantized_weights(w, "int8", None))),
        "LAST_BITS",
    ),
    hybrid=(lambda: dense(given(1, 9), 9, bias=False, store=lambda w: quantized_weights(w, "int8", None)), "STEPS"),
    rounded_result=(lambda: real(rounded(op("TANH", given(4)))), "STEPS"),
)
def test_the_drift_of_each_output(case):
    outputs, drifts = case
    assert [drift.name for drift in drifts_of(native_graph(outputs()))[:-1]] == drifts.split()


def test_the_header_describes_the_signature_that_is_chosen(tmp_path):
    x = quantized(2, 5, scale=0.25, zero_point=-3)
    first = Graph(op("ABS", given(7)), signature="first")
    second = Graph({"real": op("DEQUANTIZE", x, dtype="float32")}, inputs={"stored": x}, signature="second")
    text = nnrun.export(build(first, second), folder=tmp_path, signature="second").header.read_text()
    assert '/* input0 is "stored": int8[2,5].' in text
    assert "int model_run(void *context, const int8_t *input0, float *output0);" in text
    macros = dict(re.findall(r"#define MODEL_INPUT0_(\w+) (.*)", text))
    assert macros == {"SIZE": "10", "RANK": "2", "SHAPE": "{2, 5}", "SCALE": "(0.25f)", "ZERO_POINT": "(-3)"}


@pytest.mark.parametrize("name", ["*/ int x; /*", "a/*b", "end\\", "??/", "???/\n", "café\u202e", "\0", "**//"])
def test_a_name_cannot_leave_its_comment(name):
    text = in_comment(name)
    assert re.fullmatch(r"[ -~]+", text)
    assert not re.search(r"\*|\?\?", text)
    assert text.encode().decode("unicode_escape") == name


@cases(
    cpu=([SMOOTHER, "--cpu", "m4"], "no CPU 'm4'. The choices are host, x86-64, .*cortex-m55"),
    name=([SMOOTHER, "--name", "my-net"], "not 'my-net'"),
    open_axes=([FLEX], "Give --shape sequence=N,N,3"),
    fixed_axis=([FLEX, "--shape", "sequence=1,4,2"], r"is \[\?,\?,3\], not \[1,4,2\]"),
    rank=([FLEX, "--shape", "sequence=4,3"], r"not \[4,3\]"),
    unknown_input=([FLEX, "--shape", "x=1,4,3"], "no input 'x'. It takes 'sequence'"),
    no_name=([FLEX, "--shape", "1,4,3"], "such as x=1,64,3"),
    negative=([FLEX, "--shape", "sequence=-1,4,3"], "such as x=1,64,3"),
    twice=([FLEX, "--shape", "sequence=1,4,3", "--shape", "sequence=1,5,3"], "given twice"),
    huge=([FLEX, "--shape", "sequence=99999,99999,3"], "the limit is"),
    signature=([SMOOTHER, "--signature", "other"], "no signature 'other'"),
)
def test_a_bad_call_writes_nothing(cli, case):
    arguments, message = case
    assert re.search(message, cli("export", *arguments, "-o", "out", code=2).stderr)
    assert not Path("out").exists()


@cases(
    shape_from_data=(lambda: op("ADD", distinct(given(6)), np.int64(1)), r"layer 1 \(WHERE\), which needs Python"),
    strings=(lambda: op("GATHER", placeholder(3, dtype="string"), [0]), r"layer 0 \(GATHER\).*strings"),
    unseeded=(lambda: op("RANDOM_UNIFORM", [3], dtype="float32"), r"layer 0 \(RANDOM_UNIFORM\).*no seed"),
)
def test_a_layer_that_needs_python_is_named(cli, case):
    outputs, message = case
    Path("model.tflite").write_bytes(build(outputs()))
    assert re.search(message, cli("export", "model.tflite", "-o", "out", code=1).stderr)
    assert not Path("out").exists()


def test_weights_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_LIBRARY_BYTES", 1000)
    with pytest.raises(nnrun.UnsupportedError, match="bytes of weights, and the limit is 1,000"):
        nnrun.export(build(dense(given(1, 32), 32)), folder=tmp_path)
