"""Commands whose work grows with one size, and the files that they need."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from PIL import Image

from tools.builder import Graph, Outputs, build, op, placeholder
from tools.builder.images import convolution
from tools.builder.keras import keras_layer, lstm_cell
from tools.builder.layers import dense, lstm_weights, sequence_lstm

CLASSES = 10


class Job(NamedTuple):
    name: str
    size: int  # A usual one.
    write: Callable[[int], object]  # Its files, into the working folder.
    command: str  # The model is its first argument, and {} is the size.
    streams: bool = False  # Whether its memory should not grow.

    def prepare(self, folder: str, size: int) -> list[str]:
        with contextlib.chdir(folder):
            self.write(size)
        verb, *options = self.command.format(size).split()
        return [verb, "model.tflite", *options]


def _save(*graphs: Graph | Outputs) -> None:
    Path("model.tflite").write_bytes(build(*graphs))


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def _layers(count: int) -> None:
    x = placeholder(4, 16)
    for seed in range(max(count // 4, 1)):
        hidden = op("TANH", dense(x, 16, seed=seed), shape=x.shape)
        x = op("SOFTMAX", op("ADD", x, hidden, shape=x.shape), beta=1.0, shape=x.shape)
    _save(x)


def _elementwise(count: int) -> None:
    x = placeholder(4, 16)
    for index in range(count):
        x = op("ADD", x, [1.0], shape=x.shape) if index % 2 else op("TANH", x, shape=x.shape)
    _save(x)


def _outputs(count: int) -> None:
    _save([dense(placeholder(1, 16), 4, seed=seed) for seed in range(count)])


def _signatures(count: int) -> None:
    _save(*(Graph(dense(placeholder(1, 16), 4, seed=seed), signature=f"s{seed}") for seed in range(count)))


def _weights(megabytes: int) -> None:
    _save(dense(placeholder(1, 1024), 256 * megabytes))


def _flex_layers(count: int) -> None:
    x = placeholder(1, 8, 8)
    for seed in range(count):
        x = keras_layer(x, lstm_cell(lstm_weights(8, 8, seed=seed)), "flex")[0]
    _save(x)


def _sequence(steps: int) -> None:
    _save(keras_layer(placeholder(None, None, 8, name="x"), lstm_cell(lstm_weights(8, 32)), "flex")[0])
    np.save("x.npy", _noise(1, steps, 8))


def _pixels(rows: int) -> None:
    x = placeholder(1, rows, 256, 3)
    _save(convolution("CONV_2D", x, 16, (3, 3)))


def _samples(count: int) -> None:
    _save(dense(placeholder(1, 64), CLASSES))
    np.save("x.npy", _noise(count, 64))


def _table(rows: int) -> None:
    _save(dense(placeholder(1, 8), CLASSES))
    np.savetxt("x.csv", np.column_stack([_noise(rows, 8), np.arange(rows) % CLASSES]), "%.4g", ",")


def _classes(count: int) -> None:
    _save(dense(placeholder(1, 8), count))
    np.save("x.npy", _noise(2000, 8))
    np.save("truth.npy", np.arange(2000) % count)


def _images(count: int) -> None:
    _save(dense(op("RESHAPE", placeholder(1, 16, 16, 1), [1, 256], shape=(1, 256)), CLASSES))
    image = Image.fromarray((_noise(16, 16) * 100 + 128).astype(np.uint8))
    for index in range(count):
        folder = Path("images", str(index % CLASSES))
        folder.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{index}.png")


def _recording(seconds: int) -> None:
    _save(sequence_lstm(placeholder(1, 1, 160), lstm_weights(160, 8)))
    soundfile.write("x.wav", _noise(seconds * 16_000), 16_000)


JOBS = [
    Job("Layers: `validate`", 400, _layers, "validate --target litert --target nnapi:30"),
    Job("Layers: `inspect`", 400, _layers, "inspect"),
    Job("Layers: `infer`", 400, _layers, "infer"),
    Job("Layers: `compare`", 400, _layers, "compare"),
    Job("Layers: `bench --profile`", 400, _layers, "bench --profile --seconds 0"),
    Job("Layers: `convert`", 400, _layers, "convert --target tflm -o new.tflite"),
    Job("Layers: `export`", 100, _layers, "export -o out"),
    Job("Layers: `validate` for OpenCL", 400, _layers, "validate --backend opencl"),
    Job("Element-wise layers: `infer`", 400, _elementwise, "infer"),
    Job("Inputs and outputs: `infer`", 200, _outputs, "infer"),
    Job("Signatures: `infer`", 50, _signatures, "infer"),
    Job("Flex LSTMs: `infer`", 10, _flex_layers, "infer"),
    Job("Flex LSTMs: `convert`", 4, _flex_layers, "convert --target litert -o new.tflite"),
    Job("MiB of weights: `infer`", 32, _weights, "infer"),
    Job("MiB of weights: `export`", 16, _weights, "export -o out"),
    Job("Steps: `infer`", 50_000, _sequence, "infer -i x.npy -o y.npy"),
    Job("Steps: `convert --unroll`", 50, _sequence, "convert --target tflm --unroll --shape x=1,{},8 -o new.tflite"),
    Job("Rows of pixels: `infer`", 1000, _pixels, "infer"),
    Job("Samples: `infer`", 200_000, _samples, "infer -i x.npy -o y.npy", streams=True),
    Job("Samples: `compare`", 2000, _samples, "compare -i x.npy", streams=True),
    Job("Rows: `evaluate`", 100_000, _table, "evaluate -i x.csv --no-header --truth 9"),
    Job("Classes: `evaluate`", 1000, _classes, "evaluate -i x.npy --truth truth.npy"),
    Job("Images: `evaluate`", 5000, _images, "evaluate -i images", streams=True),
    Job("Seconds of sound: `infer --stream`", 300, _recording, "infer -i x.wav --stream --window 160 -o y.npy", True),
]
