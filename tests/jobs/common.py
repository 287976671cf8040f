"""Small models whose answers can be told by eye, and files for them."""

import json
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

from tests.samples import checked_json, saved
from tools.builder import Graph, op, placeholder

ANIMALS = ["cat", "dog", "sea lion"]
AWKWARD = ["=1+1", "$a_b$", "_<b>&\x1b[31m"]


def identity(*shape, name="model.tflite", **tensor):
    return saved(Graph({"y": op("NEG", op("NEG", placeholder(*shape, name="x", **tensor)))}), name=name)


def colour_classifier(name="model.tflite", batch=1):
    """Its classes are red, green and blue."""
    return saved(Graph({"y": op("MEAN", placeholder(batch, 4, 4, 3, name="x"), [1, 2])}), name=name)


def running_sum(width=1):
    total = placeholder(1, width, name="total")
    return saved(Graph({"total": op("ADD", placeholder(1, width, name="x"), total, shape=(1, width))}, signature="run"))


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def picture(path, colour, size=(4, 4), **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, tuple(colour)).save(path, **options)


def pictures(predicted):
    """By path, the class that `colour_classifier` is to give."""
    for path, index in predicted.items():
        picture(path, np.eye(3, dtype=int)[index] * 255)


def sound(path, samples, rate=8):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.asarray(samples, float), rate, "PCM_16")


def lines(result):
    return [checked_json(line, "infer-line") for line in result.stdout.splitlines()]


def values(line, name="y"):
    return np.ravel((line if isinstance(line, dict) else json.loads(line))["outputs"][name]["values"]).tolist()


def evaluated(cli, *arguments, **keywords):
    return checked_json(cli("evaluate", *arguments, "--json", **keywords).stdout, "evaluate")
