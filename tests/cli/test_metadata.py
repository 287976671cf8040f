"""What a model's file declares is used."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nnrun.formats.tflite.packed import LARGEST_UNPACKED
from tests.data.builders import wav
from tests.harness import quantized
from tests.samples import checked_json
from tools.builder import Graph, Quantization, build, op, placeholder
from tools.builder.metadata import CALIBRATION, LABELS, audio, image, scores, with_metadata

PIXELS = np.arange(12, dtype=np.uint8).reshape(2, 2, 3) * 23
MEAN, DEVIATION = [124, 116, 104], [58, 57, 60]


def declaring(graph, *arguments, **keywords):
    Path("model.tflite").write_bytes(with_metadata(build(graph), *arguments, **keywords))
    return "model.tflite"


def unchanged(x):
    return Graph({"y": op("RESHAPE", x, [-1], quantization=x.quantization)})


def values(result):
    return np.array(checked_json(result.stdout, "infer")["outputs"]["y"]["values"])


@pytest.fixture(autouse=True)
def photo(cli):
    Image.fromarray(PIXELS).save("a.png")


@pytest.mark.parametrize(
    ("x", "order", "step"),
    [
        (placeholder(1, 2, 2, 3), (0, 1, 2), 0),
        (placeholder(1, 3, 2, 2), (2, 0, 1), 0),
        (placeholder(1, 12), (0, 1, 2), 0),
        (quantized(1, 2, 2, 3, scale=0.03), (0, 1, 2), 0.03),
    ],
)
def test_mean_and_deviation_by_channel(cli, x, order, step):
    result = cli("infer", declaring(unchanged(x), [image(MEAN, DEVIATION)]), "-i", "a.png", "--json")
    expected = ((PIXELS - np.array(MEAN)) / DEVIATION).transpose(order).ravel()
    np.testing.assert_allclose(values(result), expected, atol=step / 2 + 1e-6)
    assert result.stderr == ""


def test_an_assumed_range_is_named_and_the_option_wins(cli):
    assert "0 to 1" in cli("infer", declaring(unchanged(placeholder(1, 2, 2, 3))), "-i", "a.png").stderr
    model = declaring(unchanged(placeholder(1, 2, 2, 3)), [image(MEAN, DEVIATION)])
    np.testing.assert_allclose(
        values(cli("infer", model, "-i", "a.png", "--pixel-range", 0, 255, "--json")), PIXELS.ravel()
    )


@pytest.mark.parametrize(("scale", "mean", "deviation"), [(1, 127.5, 127.5), (1 / 128, 0, 1)])
def test_a_normalisation_that_the_quantisation_contradicts(cli, scale, mean, deviation):
    model = declaring(unchanged(quantized(1, 2, 2, 3, dtype="uint8", scale=scale)), [image([mean], [deviation])])
    result = cli("infer", model, "-i", "a.png", "--json", "--raw")
    assert values(result).tolist() == PIXELS.ravel().tolist() and "do not suit" in result.stderr


@pytest.mark.parametrize("declared", [[image([1, 2], [1])], [image([1], [0])], [image([1], [1])] * 2])
def test_unusable_metadata_stops_only_what_needs_it(cli, declared):
    model = declaring(unchanged(placeholder(1, 2, 2, 3)), declared)
    assert "metadata" in cli("infer", model, "-i", "a.png", code=2).stderr
    cli("infer", model, "-i", "a.png", "--pixel-range", 0, 1)
    cli("infer", model)
    cli("inspect", model)


def test_sample_rate_and_channels(cli):
    Path("a.wav").write_bytes(wav(np.tile([0.5, 0], (4800, 1)), rate=48000))
    model = declaring(unchanged(placeholder(1, None)), [audio(16000, 1)])
    found = values(cli("infer", model, "-i", "a.wav", "--json"))
    assert (len(found), found[800]) == (1600, pytest.approx(0.25, abs=1e-3))
    assert len(values(cli("infer", model, "-i", "a.wav", "--sample-rate", 8000, "--json"))) == 800
    assert "sample rate: 16000" in cli("inspect", model).stdout


def test_labels_follow_their_output_and_locale(cli):
    x = placeholder(1, 2)
    outputs = [scores(("b.txt", LABELS, "en"), ("c.txt", LABELS, "fr")), scores(("a.txt", LABELS, "")), scores()]
    files = {"a.txt": "low\nhigh", "b.txt": "cat\ndog", "c.txt": "chat\nchien"}
    model = declaring([op(name, x) for name in ("ABS", "NEG", "EXP")], outputs=outputs, files=files, name="Pets")
    for options, expected in ((), ["dog", "low", "1"]), (("--locale", "fr"), ["chien", "low", "1"]):
        lines = cli("infer", model, "-i", "-", "--top", 1, *options, stdin="[[1, 2]]").stdout.splitlines()
        assert [line.split("\t")[1] for line in lines] == expected
    assert "It has en, fr" in cli("infer", model, "--locale", "de", code=2).stderr
    assert {"  name: Pets", "           labels: c.txt (fr)"} < set(cli("inspect", model).stdout.splitlines())
    assert checked_json(cli("inspect", model, "--json").stdout, "inspect")["metadata"] == {"name": "Pets"}


@pytest.mark.parametrize(("transformation", "g"), [(0, 0.25), (1, np.log(0.25)), (2, np.log(0.25 / 0.75))])
def test_calibration_changes_the_ranking_but_not_the_output(cli, transformation, g):
    output = scores(("c.csv", CALIBRATION, ""), transformation=transformation, default_score=0.125)
    model = declaring(unchanged(placeholder(1, 4)), outputs=[output], files={"c.csv": "\n1,1,1,0.6\n0.9,2,3\n\n"})
    result = cli("infer", model, "-i", "-", "--top", 4, "--json", stdin="[[0.75, 0.5, 0.25, 1]]")
    ((best, *others),) = checked_json(result.stdout, "infer")["top"]["y"]
    assert best == {"label": "2", "score": pytest.approx(0.9 / (1 + np.exp(-2 * g - 3)))}
    assert [other["score"] for other in others] == [0.125] * 3
    assert values(result).tolist() == [0.75, 0.5, 0.25, 1]
    checked_json(cli("inspect", model, "--json").stdout, "inspect")


def test_an_image_spans_the_range_to_which_the_model_quantises_it(cli):
    stored = op("QUANTIZE", placeholder(1, 2, 2, 3), dtype="uint8", quantization=Quantization(1, 0))
    result = cli("infer", declaring(unchanged(stored)), "-i", "a.png", "--json")
    assert (values(result).tolist(), result.stderr) == (PIXELS.ravel().tolist(), "")


@pytest.mark.parametrize(("dtype", "scale", "zero_point"), [("uint8", 1 / 128, 128), ("int16", 1 / 2048, 0)])
def test_minus_one_to_one_suits_a_tight_or_a_roomy_input(cli, dtype, scale, zero_point):
    Image.fromarray(np.uint8([[0, 255]] * 2)).save("a.png")
    x = quantized(1, 2, 2, 1, dtype=dtype, scale=scale, zero_point=zero_point)
    result = cli("infer", declaring(unchanged(x), [image([127.5], [127.5])]), "-i", "a.png", "--json")
    np.testing.assert_allclose(values(result), [-1, 1] * 2, atol=scale)
    assert result.stderr == ""


def test_a_table_goes_in_as_it_is(cli):
    Path("a.csv").write_text("12,28\n")
    result = cli("infer", declaring(unchanged(placeholder(1, 2)), [image([10], [2])]), "-i", "a.csv", "--json")
    assert values(result).tolist() == [12, 28] and "already normalised" in result.stderr


def test_options_get_round_damaged_metadata(cli):
    model = declaring(unchanged(placeholder(1, 2)), [audio(16000, 1)] * 2)
    Path("a.wav").write_bytes(wav([0.25, 0.5], rate=8000))
    Path("labels.txt").write_text("low\nhigh")
    cli("infer", model, "-i", "a.wav", code=2)
    assert cli("infer", model, "-i", "a.wav", "--sample-rate", 8000, "--labels", "labels.txt").stdout == "high\t0.5\n"


def test_labels_of_an_unknown_role_serve_the_only_output(cli):
    model = declaring(unchanged(placeholder(1, 2)), outputs=[scores(("l.txt", 0, ""))], files={"l.txt": "cat\ndog"})
    assert cli("infer", model, "-i", "-", "--top", 1, stdin="[[1, 2]]").stdout == "dog\t2\n"


def test_labels_past_the_limit_are_named(cli):
    files = {"l.txt": "a\n" * LARGEST_UNPACKED}
    model = declaring(unchanged(placeholder(1, 2)), outputs=[scores(("l.txt", LABELS, ""))], files=files)
    assert "past the limit of 8 MiB" in cli("infer", model, "--top", 1).stderr


def test_compare_prepares_an_image_for_each_model(cli):
    x = placeholder(1, 2, 2, 3)
    Path(declaring(unchanged(x), [image([127.5], [127.5])])).rename("twin.tflite")
    gate = "compare", "model.tflite", "--against", "twin.tflite", "-i", "a.png", "--limit", 1e-6
    declaring(unchanged(x), [image([0], [255])])
    cli(*gate, code=1)
    declaring(unchanged(op("SUB", op("DIV", x, [127.5]), [1.0])), [image([0], [1])])
    cli(*gate)
