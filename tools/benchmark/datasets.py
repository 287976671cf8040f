"""Times `nnrun evaluate` beside a LiteRT script, and a live stream: python -m tools.benchmark.datasets [MODEL]

A MODEL with one input is timed as the live stream, in place of a generated one.
"""

import compileall
import functools
import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import nnrun
from nnrun.graph import Array
from tools.benchmark import page
from tools.benchmark.timing import best_of
from tools.builder import Tensor, build, op, placeholder
from tools.builder.layers import dense, lstm_weights, sequence_lstm

ROUNDS = 5
IMAGES = 10_000
ROWS = 100_000
CLASSES = 10
FRAMES = 300
FRAME_SECONDS = 0.03
NNRUN = sys.executable, "-m", "nnrun"
_SCRIPT = """
import pathlib, sys
import numpy as np
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(sys.argv[1])
model.allocate_tensors()
(x,), (y,) = model.get_input_details(), model.get_output_details()
if sys.argv[2].endswith(".csv"):
    table = np.loadtxt(sys.argv[2], np.float32, delimiter=",", skiprows=1)
    samples = ((row[:-1], row[-1]) for row in table)
else:
    from PIL import Image
    def pixels(path):
        return np.asarray(Image.open(path).convert("RGB" if len(x["shape"]) == 4 else "L"), np.float32) / 255
    samples = ((pixels(path), int(path.parent.name)) for path in sorted(pathlib.Path(sys.argv[2]).glob("*/*")))
right = 0
for sample, label in samples:
    model.reset_all_variables()
    model.set_tensor(x["index"], sample[None])
    model.invoke()
    right += model.get_tensor(y["index"]).argmax() == label
print('{"right": %d}' % right)
"""


def _flat(x: Tensor, size: int) -> Tensor:
    return op("RESHAPE", x, [1, size], shape=(1, size))


def _classifier(x: Tensor) -> bytes:
    return build(op("SOFTMAX", dense(dense(x, 32, fused_activation_function="RELU"), CLASSES, seed=2), beta=1.0))


def _images(folder: Path, shape: tuple[int, ...], suffix: str) -> Path:
    generator = np.random.default_rng(0)
    for number in range(IMAGES):
        path = folder / suffix / str(number % CLASSES) / f"{number:05}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        coarse = generator.integers(0, 256, (4, 4, *shape[2:]), np.uint8)
        Image.fromarray(coarse).resize((shape[1], shape[0]), Image.Resampling.BICUBIC).save(path)
    return folder / suffix


def _table(folder: Path, columns: int) -> Path:
    generator = np.random.default_rng(0)
    values = np.column_stack([generator.normal(size=(ROWS, columns)), generator.integers(0, CLASSES, ROWS)])
    header = ",".join([*(f"x{n}" for n in range(columns)), "label"])
    path = folder / f"{columns}.csv"
    np.savetxt(path, values, ["%.6f"] * columns + ["%d"], ",", header=header, comments="")
    return path


def _cases(folder: Path) -> Iterator[tuple[str, bytes, Path]]:
    steps = sequence_lstm(placeholder(1, 28, 28), lstm_weights(28, 20))
    yield "10,000 grey PNGs of 28x28, LSTM", _classifier(_flat(steps, 560)), _images(folder, (28, 28), "png")
    pixels = _flat(placeholder(1, 32, 32, 3), 3072)
    yield "10,000 colour JPEGs of 32x32, dense", _classifier(pixels), _images(folder, (32, 32, 3), "jpg")
    for columns in 6, 40:
        yield f"100,000 rows of {columns} numbers, dense", _classifier(placeholder(1, columns)), _table(folder, columns)


def _timed(command: Sequence[object], scores: list[int]) -> float:
    """Its number of right answers is appended to `scores`."""
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    seconds = time.perf_counter() - began
    scores.append(json.loads(done.stdout)["right"])
    return seconds


def _evaluations(folder: Path) -> Iterator[list[str]]:
    model = folder / "model.tflite"
    for name, content, data in _cases(folder):
        model.write_bytes(content)
        truth = ["--truth", "label"] * data.is_file()
        commands = (
            [*NNRUN, "evaluate", model, "-i", data, *truth, "--json"],
            [sys.executable, "-c", _SCRIPT, model, data],
        )
        scores: list[int] = []
        ours, theirs = best_of(ROUNDS, [functools.partial(_timed, command, scores) for command in commands])
        assert max(scores) - min(scores) <= 2, "Only a tie may fall otherwise."
        yield [name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}"]


def _as_text(frame: Array) -> bytes:
    text = io.BytesIO()
    np.savetxt(text, frame.reshape(-1, frame.shape[-1]), "%.4f", ",")
    return text.getvalue()


def _answers(model: Path, options: Sequence[str], frames: Sequence[bytes]) -> list[str]:
    """From a frame's last byte going in to its line coming out. The first frame is sent once the process waits."""
    command = [*NNRUN, "infer", str(model), "--stream", "-i", "-", *options]
    waits = []
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        lines = io.BufferedReader(child.stdout)  # type: ignore[type-var]
        time.sleep(3)
        for frame in frames:
            sent = time.perf_counter()
            child.stdin.write(frame)
            assert lines.readline()
            waits.append(time.perf_counter() - sent)
            time.sleep(max(FRAME_SECONDS - waits[-1], 0))
    return [f"{wait * 1e3:.2f} ms" for wait in (waits[0], np.median(waits), max(waits[1:]))]


def _streams(model: Path) -> Iterator[list[str]]:
    loaded = nnrun.load(model)
    frames = [next(iter(loaded.random_inputs(seed).values())) for seed in range(FRAMES)]
    (like,) = loaded.entry.inputs.values()
    forms: dict[str, tuple[list[str], Callable[[Array], bytes]]] = {
        "Raw values, `--top 1`": (["--input-format", "raw", "--top", "1"], np.ndarray.tobytes),
        "Text rows, JSON lines": ([], lambda x: _as_text((x.astype(float) - like.zero_point) * like.scale)),
    }
    for name, (options, encode) in forms.items():
        yield [name, *_answers(model, options, list(map(encode, frames)))]


def main(arguments: Sequence[str]) -> None:
    compileall.compile_dir(Path(nnrun.__file__).parent, quiet=1)  # As installing does.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        header = "Live stream", "First frame", "Median", "Longest of the others"
        for path in arguments:
            print(page.table(header, _streams(Path(path))))
        if not arguments:
            steps = sequence_lstm(placeholder(1, 3, 40), lstm_weights(40, 64))
            (folder / "live.tflite").write_bytes(_classifier(_flat(steps, 192)))
            tables = (
                page.table(("Data set and model", "nnrun", "LiteRT script", "Ratio"), _evaluations(folder)),
                page.table(header, _streams(folder / "live.tflite")),
            )
            page.publish("datasets", "\n\n".join(tables))


if __name__ == "__main__":
    main(sys.argv[1:])
