"""Windows, labels, goldens, compare, bench and inspect."""

from pathlib import Path

import numpy as np
import pytest

from tests.harness import given, quantization, quantized
from tests.samples import ATTENTION, LSTM_CELL, SQUARE_WAVE, WAVEFORM, checked_json, saved
from tools.builder import Graph, constant, op, placeholder
from tools.builder.keras import keras_layer, lstm_cell
from tools.builder.layers import dense, lstm_weights
from tools.builder.quantized import quantized_dense

LABELS = WAVEFORM.with_name("waveform_labels.txt")


@pytest.mark.long
def test_windows_of_a_recording_are_classified(cli):
    phase = np.arange(64) * 2 * np.pi * 3 / 64
    np.savetxt("recording.csv", np.concatenate([np.sin(phase), np.sign(np.sin(phase + 0.1)), [0] * 5]))
    result = cli("infer", WAVEFORM, "-i", "recording.csv", "--window", 64, "--top", 1, "--labels", LABELS)
    assert [line.split("\t")[0] for line in result.stdout.splitlines()] == ["sine", "square"]
    assert "last 5 of 133 rows" in result.stderr
    assert "cut it into windows" in cli("infer", WAVEFORM, "-i", "recording.csv", code=2).stderr


def test_top_in_json_and_labels_of_the_wrong_length(cli):
    document = checked_json(cli("infer", WAVEFORM, "-i", SQUARE_WAVE, "--top", 2, "--json").stdout, "infer")
    assert [entry["label"] for entry in document["top"]["probabilities"][0]] == ["1", "0"]
    Path("labels.txt").write_text("a\nb\n")
    assert "2 labels" in cli("infer", WAVEFORM, "--labels", "labels.txt", code=2).stderr


@pytest.mark.parametrize(
    ("golden", "code", "message"),
    [
        ([[0, 2, np.nan]] * 200, 0, "match"),
        ([[0, 2, np.nan]] * 150 + [[0, 2.5, np.nan]] + [[0, 2.1, np.nan]] * 49, 1, "at [150,1]: got 2, expected 2.5"),
        ([[0, 2, 0]] * 200, 1, "got nan, expected 0"),
        ([[np.nan, 2, np.nan]] * 200, 1, "got 0, expected nan"),
        ([[0, np.inf, np.nan]] * 200, 1, "got 2, expected inf"),
        ([[0, 2, np.nan]] * 201, 1, "[200,3], but its golden is [201,3]"),
    ],
    ids=["equal", "worst", "nan", "expected_nan", "infinity", "shape"],
)
def test_expect(cli, golden, code, message):
    np.save("x.npy", [[0, 4, -1]] * 200)
    np.savez("golden.npz", output_0=golden)
    assert (
        message
        in cli("infer", saved(op("SQRT", placeholder(1, 3))), "-i", "x.npy", "--expect", "golden.npz", code=code).stderr
    )


@pytest.mark.parametrize("suffix", [".npz", ".json"])
def test_what_infer_writes_is_a_golden(cli, suffix):
    cli("infer", ATTENTION, "-o", f"golden{suffix}")
    assert "match" in cli("infer", ATTENTION, "--backend", "reference", "--expect", f"golden{suffix}").stderr


@pytest.mark.parametrize("against", ["reference", "litert"])
def test_compare_is_not_fooled_by_a_tensor_near_zero(cli, against):
    x = dense(given(8, 64), 64)
    model = saved(op("EXP", op("SQUARE", op("MEAN", op("SUB", x, op("MEAN", x, [1], keep_dims=True)), [1]))))
    result = checked_json(cli("compare", model, "--against", against, "--limit", 1e-5, "--json").stdout, "compare")
    assert (len(result["layers"]), result["first_growth"]) == (6, None)
    assert result["kernels"] == {"reference": None, "litert": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}[against]


@pytest.mark.parametrize(
    ("layer", "error"),
    [
        (lambda x, k: op("SOFTMAX", op("ADD", op("MUL", x, [k, -k, 0.0]), [0.0, 0.0, -1e9]), beta=1.0), 1.2),
        (lambda x, k: op("SUB", op("ADD", x, 1e4 + k), 1e4 + 1), 2),
        (lambda x, k: op("MUL", x, max(k, 0.0) * 1e-9), 1),
        (lambda x, k: [op("TANH", x), constant([k])], 2),
        (lambda x, k: op("RFFT2D", op("MUL", x, [0.0, k, -k]), [1, 4], dtype="complex64"), 2),
    ],
    ids=["after_a_mask", "cancellation", "against_zeros", "constant", "complex"],
)
def test_compare_measures_an_output_against_itself(cli, layer, error):
    model, twin = (saved(layer(placeholder(1, 3), k), name=f"{k}.tflite") for k in (1.0, -1.0))
    np.save("x.npy", np.ones((1, 3)))
    printed = cli("compare", model, "--against", twin, "-i", "x.npy", "--limit", 0.1, "--json", code=1).stdout
    assert checked_json(printed, "compare")["output_error"] == pytest.approx(error, abs=0.05)


def test_compare_finds_the_layer_that_was_quantised_badly(cli):
    twin = saved(dense(dense(dense(given(4, 16), 16), 16, seed=2), 16, seed=4), name="float.tflite")
    hidden = quantized_dense(quantized(4, 16, scale=0.05), 16)
    model = saved(
        quantized_dense(quantized_dense(hidden, 16, seed=2, quantization=quantization(scale=0.002)), 16, seed=4)
    )
    np.save("x.npy", np.random.default_rng(0).normal(size=(4, 16)).clip(-3, 3))
    assert (
        "first grows at layer 1"
        in cli("compare", model, "--against", twin, "-i", "x.npy", "--limit", 0.1, code=1).stdout
    )


def test_bench(cli):
    arguments = "bench", WAVEFORM, "--seconds", 0.01, "--profile", "--against", "litert"
    result = checked_json(cli(*arguments, "--json").stdout, "bench")
    assert result["profile"] == sorted(result["profile"], key=lambda layer: -layer["seconds"])
    assert [layer["op"] for layer in sorted(result["profile"], key=lambda layer: layer["index"])] == [
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        "FULLY_CONNECTED",
        "SOFTMAX",
    ]
    assert sum(layer["share"] for layer in result["profile"]) == pytest.approx(1)
    assert result["weight_bytes"] >= 4 * 4 * 24 * 25
    assert "times as fast" in cli(*arguments).stdout


def test_inspect(cli):
    result = checked_json(cli("inspect", LSTM_CELL, "--json").stdout, "inspect")
    assert [state["shape"] for state in result["state"]] == [[1, 12], [1, 16]]
    assert result["operators"] == [{"op": "LSTM", "version": 1, "count": 1}]
    text = cli("inspect", saved(quantized_dense(quantized(None, 4), 2))).stdout
    assert "10 parameters" in text
    assert "int8[?,4], scale 0.017, zero point -9" in text


def test_compare_needs_a_twin_for_every_output(cli):
    hidden = dense(given(1, 4), 8)
    model, twin = saved(op("RESHAPE", hidden, [2, 4])), saved(hidden, name="twin.tflite")
    assert "no output like" in cli("compare", model, "--against", twin, "--limit", 1, code=2).stderr


@pytest.mark.parametrize("token", [20_000, 2**60])
def test_integers_match_exactly_unless_a_tolerance_is_given(cli, token):
    np.save("x.npy", [token])
    np.save("golden.npy", [token + 1])
    gate = "infer", saved(op("RESHAPE", placeholder(1, dtype="int64"), [1])), "-i", "x.npy", "--expect", "golden.npy"
    cli(*gate, code=1)
    cli(*gate, "--atol", 1)


def test_a_golden_covers_every_output_unless_some_are_picked(cli):
    cli("infer", ATTENTION, "-o", "context=part.npz", "-o", "weights=weights.npy", "-o", "all.json")
    assert "weights has no golden" in cli("infer", ATTENTION, "--expect", "part.npz", code=1).stderr
    cli("infer", ATTENTION, "--expect", "context=part.npz")
    cli("infer", ATTENTION, "--expect", "context=all.json", "--expect", "weights=weights.npy")
    cli("infer", ATTENTION, "--expect", "context=all.json", "--expect", "weights=part.npz", code=2)
    assert "two goldens" in cli("infer", ATTENTION, "--expect", "all.json", "--expect", "part.npz", code=2).stderr


def test_a_golden_column_may_start_with_zero(cli):
    np.save("x.npy", [[0], [2]])
    Path("golden.csv").write_text("0\n4\n")
    cli("infer", saved(op("SQUARE", placeholder(1, 1))), "-i", "x.npy", "--expect", "golden.csv")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (op("RESHAPE", placeholder(1, 3), [3], shape=(3,)), ["0", "2"]),
        (op("RESHAPE", placeholder(None, 3), [-1], shape=(None,)), ["0", "2"]),
        (op("RESHAPE", placeholder(1, 3), [1, 3, 1, 1]), ["0", "2"]),
        (op("SUM", placeholder(None, 3), [1], shape=(None,)), ["0", "0"]),
        (op("SUM", placeholder(2, 3), [1], shape=(2,)), ["0", "0"]),
        (op("SUM", placeholder(1, 3), [0, 1]), ["0", "0"]),
    ],
)
def test_top_ranks_within_a_sample(cli, output, expected):
    np.save("x.npy", [[9, 0, 0], [0, 0, 10]])
    arguments = "infer", saved(output), "-i", "x.npy", "--top", 1
    assert [line.split("\t")[0] for line in cli(*arguments).stdout.splitlines()] == expected
    (rows,) = checked_json(cli(*arguments, "--json").stdout, "infer")["top"].values()
    assert [row[0]["label"] for row in rows] == expected


def test_clipping_by_the_model_s_own_quantize_is_reported(cli):
    stored = op("QUANTIZE", op("RESHAPE", placeholder(1, 4), [4]), dtype="int8", quantization=quantization(scale=0.01))
    model = saved(op("DEQUANTIZE", stored, dtype="float32"))
    np.save("x.npy", np.float32([[0, 1, 5, -5], [0, 1, 1.36, 5]]))
    assert "3 of 8 values" in cli("infer", model, "-i", "x.npy").stderr
    assert "clipped" not in cli("infer", model).stderr


def test_compare_passes_over_what_litert_does_not_keep(cli):
    layer = keras_layer(given(2, 5, 4), lstm_cell(lstm_weights(4, 6)), "slices", return_sequences=True)
    result = checked_json(cli("compare", saved(layer), "--against", "litert", "--json").stdout, "compare")
    assert [row["op"] for row in result["layers"]].count("WHILE") == 3  # Of seven: the sequence and the two states.
    assert result["first_growth"] is None


X = placeholder(4, name="x")
MASK = [0.0, 0, 0, -1e9]
DISAGREEING = {
    "beside a mask": (op("ADD", X, MASK), op("SUB", MASK, X), 1),
    "ids off by one": (*(op("CAST", op("ADD", X, [n]), dtype="int32") for n in (30000.0, 30001.0)), 1),
    "NaN throughout": (op("LOG", op("NEG", X)), op("SQRT", op("NEG", X)), 1),
    "an empty output": (
        *(op("WHERE", op(f, X, [0.0], dtype="bool"), dtype="int64") for f in ("LESS", "GREATER")),
        2,
    ),
    "an output too few": (Graph({"y": op("ABS", X)}), Graph({"y": op("ABS", X), "z": op("NEG", X)}), 2),
}


@pytest.mark.parametrize(("model", "twin", "code"), DISAGREEING.values(), ids=DISAGREEING)
def test_compare_cannot_pass_by_accident(cli, model, twin, code):
    np.save("x.npy", [1.0, 2, 3, 4])
    gate = "compare", saved(model), "--against", saved(twin, name="twin.tflite"), "-i", "x.npy", "--limit", 1e-3
    cli(*gate, code=code)


def test_compare_takes_an_output_that_is_empty_in_litert_too(cli):
    np.save("x.npy", [1.0, 2, 3, 4])
    cli("compare", saved(DISAGREEING["an empty output"][0]), "--against", "litert", "-i", "x.npy", "--limit", 0)


def test_goldens_as_numpy_saves_them(cli):
    np.save("x.npy", [1.0, 2, 3, 4])
    gate = "infer", saved(op("RESHAPE", X, [1, 4])), "-i", "x.npy", "--expect"
    np.savetxt("golden.csv", [[1, 2, 3, 4]], delimiter=",", header="a,b,c,d")
    cli(*gate, "golden.csv")
    np.save("golden.npy", [[1, 2, 3, 4 + 1j]])
    cli(*gate, "golden.npy", code=1)


def test_windows_for_an_input_with_channels_first(cli):
    np.savetxt("recording.csv", np.arange(12).reshape(6, 2) + 0.5, delimiter=",")
    cli("infer", saved(op("ABS", placeholder(1, 2, 3))), "-i", "recording.csv", "--window", 3, "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), np.arange(12).reshape(2, 3, 2).swapaxes(1, 2) + 0.5)
