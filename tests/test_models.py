"""The sample models do what their README says."""

import numpy as np
import pytest

import nnrun
from models.waveforms import LABELS, draw_examples
from tests.harness import assert_agrees
from tests.samples import ROOT

FOLDER = ROOT / "models"
NAMES = {
    "waveform_lstm.tflite": (["wave"], ["probabilities"]),
    "lstm_cell.tflite": (["frame"], ["output"]),
    "attention.tflite": (["tokens"], ["context", "weights"]),
    "flex_gru.tflite": (["sequence"], ["hidden"]),
    "flex_lstm.tflite": (["sequence"], ["hidden"]),
    "smoother.tflite": (["x", "level", "trend"], ["next_level", "next_trend"]),
    "waveform_hybrid.tflite": (["wave"], ["probabilities"]),
}


def test_trained_model_names_fresh_waves():
    model = nnrun.load(FOLDER / "waveform_lstm.tflite")
    waves, labels = draw_examples(400, np.random.default_rng(1))
    answers = [model.run(wave=wave[None])["probabilities"].argmax() for wave in waves]
    assert np.mean(answers == labels) >= 0.99


def test_sample_input_is_named_square():
    labels = (FOLDER / "waveform_labels.txt").read_text().split()
    assert labels == list(LABELS)
    outputs = nnrun.load(FOLDER / "waveform_lstm.tflite").run(np.load(FOLDER / "square_wave.npy"))
    assert outputs["probabilities"][0, labels.index("square")] > 0.99


def test_trained_model_agrees_with_litert():
    waves, _ = draw_examples(len(LABELS), np.random.default_rng(2))
    assert_agrees((FOLDER / "waveform_lstm.tflite").read_bytes(), calls=[[wave[None]] for wave in waves])


@pytest.mark.parametrize("file", ["lstm_cell.tflite", "attention.tflite"])
def test_untrained_model_agrees_with_litert(file):
    assert_agrees((FOLDER / file).read_bytes())


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.tflite")), ids=lambda path: path.name)
def test_inputs_and_outputs_have_readable_names(path):
    model = nnrun.load(path)
    assert ([spec.name for spec in model.inputs], [spec.name for spec in model.outputs]) == NAMES[path.name]
