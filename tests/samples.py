"""The sample models, and small helpers that many tests share."""

import json
from pathlib import Path

import jsonschema

from tools.builder import build

ROOT = Path(__file__).parent.parent
WAVEFORM = ROOT / "models" / "waveform_lstm.tflite"
SQUARE_WAVE = ROOT / "models" / "square_wave.npy"
ATTENTION = ROOT / "models" / "attention.tflite"
LSTM_CELL = ROOT / "models" / "lstm_cell.tflite"


def saved(*graphs, name="model.tflite"):
    """Write a model into the working folder."""
    Path(name).write_bytes(build(*graphs))
    return name


def checked_json(text, schema):
    document = json.loads(text)
    jsonschema.validate(document, json.loads((ROOT / "schemas" / f"{schema}.schema.json").read_text()))
    return document
