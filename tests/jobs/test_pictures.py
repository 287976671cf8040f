"""What the pictures show, read back from their text and their pixels."""

import importlib.util
import os
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import nnrun
from nnrun.plots.traces import Envelope
from tests.jobs.common import AWKWARD, colour_classifier, identity, picture, pictures, sound, write
from tests.samples import ATTENTION, WAVEFORM, saved
from tools.builder import op, placeholder
from tools.builder.vision import post_process

SHOWN = ["=1+1", "$a_b$", "_<b>&\\x1b[31m"]


def texts(path="p.svg"):
    return ["".join(x.itertext()) for x in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture
def labels(cli):
    return "--labels", write("l.txt", "\n".join(AWKWARD))


def test_the_confusion_matrix(cli, labels):
    pictures({f"set/{AWKWARD[0]}/{n}.png": 1 for n in range(7)} | {f"set/{AWKWARD[2]}/a.png": 2})
    cli("evaluate", colour_classifier("$m$.tflite"), "-i", "set", *labels, "--plot", "p.svg")
    found = texts()
    assert [found.count(text) for text in (*SHOWN, "7", "1", "$m$.tflite")] == [2, 2, 2, 1, 1, 1]


def test_a_thousand_classes_name_the_worst(cli):
    truth = np.arange(1000)
    scores = np.eye(1000, dtype=np.float32)[np.where(truth == 500, 7, truth)]
    nnrun.plot(nnrun.evaluate(nnrun.load(identity(1, 1000)), scores, truth), "p.svg")
    assert "500 → 7" in texts()
    assert len(texts()) < 60


def test_a_regression(cli):
    nnrun.plot(nnrun.evaluate(nnrun.load(identity(1, 1)), np.arange(9000.0)[:, None], np.arange(9000) + 0.5), "p.svg")
    assert {"MAE 0.5 and RMSE 0.5 over 9,000 samples", "of 1,000 values drawn"} < set(texts())


def test_outputs_over_time(cli, labels):
    sound("a.wav", np.arange(30) / 64)
    cli("infer", identity(1, 3), "-i", "a.wav", "--window", 3, *labels, "--plot", "p.svg")
    assert {*SHOWN, "start of the window, in seconds", "3.0"} < set(texts())


def test_no_spike_is_lost_in_a_long_run():
    envelope = Envelope(1)
    steps = np.zeros((100_001, 1))
    steps[[54_321, 99_999], 0] = 5, -7
    for block in np.array_split(steps, 37):
        envelope.add(block)
    low, high = envelope.bounds[..., 0]
    assert len(low) <= 2048
    assert high[54_321 // envelope.stride] == 5
    assert low[99_999 // envelope.stride] == -7
    assert np.count_nonzero([low, high]) == 2


def test_boxes(cli, labels):
    zero = op("MUL", op("MEAN", placeholder(1, 4, 4, 3), [0, 1, 2, 3]), 0.0)
    boxes = op("ADD", np.zeros((1, 2, 4), np.float32), zero)
    scores = op("ADD", np.float32([[[0, 0, 0.9, 0], [0, 0.3, 0, 0]]]), zero)
    model = saved(post_process(boxes, scores, np.float32([[0.2, 0.5, 0.2, 0.8], [0.8, 0.5, 0.1, 0.1]]), 3))
    picture("a.png", (255, 255, 255), (40, 40))
    cli("infer", model, "-i", "a.png", *labels, "--plot", "p.svg")
    assert {"$a_b$ 0.90", "1 of score 0.5 or more"} < set(texts())
    cli("infer", model, "-i", "a.png", "--plot", "p.png")
    rows, columns = np.nonzero((np.asarray(Image.open("p.png").convert("RGB")) == (0xD5, 0x5E, 0)).all(2))
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(4, rel=0.05)


def test_a_mask_lies_over_its_part_of_the_image(cli, labels):
    pixels = np.zeros((16, 16, 3), np.uint8)
    pixels[:8, :, 1] = 1
    Image.fromarray(pixels).save("a.png")
    run = "infer", identity(1, 16, 16, 3), "-i", "a.png", *labels, "--plot"
    cli(*run, "p.svg")
    assert set(SHOWN) & set(texts()) == {"$a_b$"}
    cli(*run, "p.png")
    drawn = np.asarray(Image.open("p.png").convert("RGB"))
    upper, lower = (drawn[len(drawn) * n // 4, 100].tolist() for n in (1, 3))
    assert upper[2] > 80 > upper[0]
    assert lower == [0, 0, 0]


def test_errors_and_times_by_layer(cli):
    cli("compare", WAVEFORM.with_name("waveform_hybrid.tflite"), "--against", WAVEFORM, "--plot", "p.svg")
    assert {"accumulated", "SOFTMAX  3"} < set(texts())
    cli("bench", ATTENTION, "--seconds", 0, "--plot", "p.svg")
    assert "By operator" in texts()


def test_many_layers_name_the_worst(cli):
    def chain(odd):
        x = placeholder(1, 2)
        for n in range(60):
            x = op("MUL", x, 1.5 if n == odd else 1.0)
        return nnrun.load(saved(x), "reference")

    nnrun.plot(nnrun.compare(chain(41), np.ones((1, 2)), chain(None)), "p.svg")
    assert [text for text in texts() if text.startswith("MUL")] == ["MUL  41"]


def test_it_is_refused_before_any_work(cli, monkeypatch):
    picture("a.png", (0, 0, 0))
    run = "infer", colour_classifier(), "-i", "a.png", "-o", "y.npy", "--plot"
    assert ".png or .svg" in cli(*run, "p.pdf", code=2).stderr
    assert "would replace" in cli(*run, "a.png", code=2).stderr
    assert "would replace" in cli("compare", *run[1:4], "--plot", "a.png", code=2).stderr
    assert "would replace" in cli("compare", *run[1:3], ".", "--plot", "a.png", code=2).stderr
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "[plot]" in cli(*run, "p.png", code=2).stderr
    assert sorted(os.listdir()) == ["a.png", "model.tflite"]


def test_residuals_that_are_all_but_equal(cli):
    values = np.float32([[0.1], [0.7], [3]])
    nnrun.plot(nnrun.evaluate(nnrun.load(identity(1, 1)), values, values.astype(float) + 0.3), "p.svg")
    assert "predicted less truth" in texts()
