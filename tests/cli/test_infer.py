from pathlib import Path

import numpy as np
import pytest

from tests.samples import ATTENTION, SQUARE_WAVE, WAVEFORM, checked_json, saved
from tools.builder import Graph, custom_op, op, placeholder


def subtraction():
    return saved(Graph({"file": op("SUB", placeholder(2, name="a"), placeholder(2, name="b"))}))


def test_the_sample_is_a_square_wave(cli):
    result = cli("infer", WAVEFORM, "-i", SQUARE_WAVE)
    assert "probabilities: float32[1,4]" in result.stdout
    assert "argmax 1" in result.stdout


def test_the_smoke_test_is_seeded_and_says_so(cli):
    first, second = (cli("infer", ATTENTION, "--json") for _ in range(2))
    assert "seeded random data" in first.stderr
    assert checked_json(first.stdout, "infer") == checked_json(second.stdout, "infer")


def test_the_smoke_test_covers_every_signature(cli):
    model = saved(*(Graph(op(name, placeholder(1)), signature=name) for name in ("SQUARE", "TANH")))
    assert [entry["signature"] for entry in checked_json(cli("infer", model, "--json").stdout, "infer")] == [
        "SQUARE",
        "TANH",
    ]


def test_named_inputs_and_archives(cli):
    np.save("a.npy", [5, 7])
    np.savez("both.npz", b=[1, 2], a=[5, 7])
    for arguments in ("-i", "both.npz"), ("-i", "b=both.npz", "-i", "a=a.npy"):
        cli("infer", subtraction(), *arguments, "-o", "out.npz")
        assert np.load("out.npz")["file"].tolist() == [4, 5]
    assert "NAME=a.npy" in cli("infer", subtraction(), "-i", "a.npy", code=2).stderr


def test_json_spells_out_what_it_has_no_number_for(cli):
    np.save("x.npy", [-1, 0, 1, np.inf])
    document = checked_json(cli("infer", saved(op("LOG", placeholder(4))), "-i", "x.npy", "--json").stdout, "infer")
    assert document["outputs"]["output_0"]["values"] == ["NaN", "-Infinity", 0, "Infinity"]


@pytest.mark.parametrize("command", ["infer", "validate"])
@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"", "empty"), (WAVEFORM.read_bytes()[:3000], "cut off"), (b"just text", "not a TFLite")],
    ids=["missing", "empty", "truncated", "foreign"],
)
def test_a_bad_model_file_exits_2(cli, command, content, message):
    if content is not None:
        Path("bad.tflite").write_bytes(content)
    result = cli(command, "bad.tflite", code=2)
    assert "bad.tflite" in result.stderr
    assert message in result.stderr


def test_an_unsupported_operator_exits_1(cli):
    assert "layer 0 (Mystery)" in cli("infer", saved(custom_op("Mystery", placeholder(1))), code=1).stderr


def test_a_wrong_shape_exits_2_and_writes_nothing(cli):
    np.save("x.npy", np.zeros((1, 63, 1)))
    assert "[1,64,1]" in cli("infer", WAVEFORM, "-i", "x.npy", "-o", "y.npy", code=2).stderr
    assert [path.name for path in Path().iterdir()] == ["x.npy"]


def test_a_complex_output_gains_an_axis_for_its_parts(cli):
    np.save("x.npy", [[0, 1, 0, 0]])
    model = saved(op("RFFT2D", placeholder(1, 4), [1, 4], dtype="complex64"))
    values = checked_json(cli("infer", model, "-i", "x.npy", "--json").stdout, "infer")["outputs"]["output_0"]["values"]
    np.testing.assert_allclose(values, [[[1, 0], [0, -1], [-1, 0]]], atol=1e-6)
