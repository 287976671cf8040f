"""Times what users wait for besides kernels, beside LiteRT: python -m tools.benchmark.waiting"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import nnrun
from tools.benchmark import page
from tools.benchmark.runners import in_litert, in_nnrun
from tools.benchmark.timing import Call, best_of
from tools.benchmark.twins import BYTES
from tools.builder import Graph, build, placeholder
from tools.builder.layers import dense, lstm_weights, sequence_lstm
from tools.builder.quantized import quantized_dense
from tools.family_examples.text import built_in_table

ROUNDS = 9
ROUND_SECONDS = 0.02
SEQUENCES = 1000
LONGEST = 500
_LITERT = "import sys; from ai_edge_litert.interpreter import Interpreter as I; i = I(sys.argv[1]); "
_LITERT += "i.allocate_tensors(); i.invoke()"


def _best(calls: Sequence[Call], rounds: int = ROUNDS) -> list[float]:
    """Seconds for each. The clock is read only around a round, because some calls take a microsecond."""

    def measure_of(call: Call) -> Callable[[], float]:
        count = max(int(ROUND_SECONDS / min(timeit.repeat(call, number=1, repeat=2))), 1)
        return lambda: timeit.timeit(call, number=count) / count

    return best_of(rounds, list(map(measure_of, calls)))


def _cell(ours: float, theirs: float) -> str:
    amount, unit = (ours * 1e6, "µs") if ours < 1e-3 else (ours * 1e3, "ms")
    return f"{amount:.{1 if amount < 10 else 0}f} {unit}, {theirs / ours:.2f}x"


def _ways_in(content: bytes) -> dict[str, Call]:
    model = nnrun.load(content)
    ((name, stored),) = model.random_inputs().items()
    x = np.zeros(stored.shape, np.float32)
    session = model.session()
    stream = nnrun.Stream(model)
    runner = nnrun.Interpreter(model_content=content).get_signature_runner()
    return {
        "`Interpreter`": in_nnrun(content),
        "Signature runner": lambda: runner(**{name: stored}),
        "`Model.run`": lambda: model.run(x),
        "`Session.run`": lambda: session.run(x),
        "`Stream.run`": lambda: stream.run(x),
        "`Model.run_in_blocks`": lambda: list(model.run_in_blocks({name: x})),
    }


def _first_call(kind: Any, content: bytes) -> Call:
    def call() -> None:
        interpreter = kind(model_content=content)
        interpreter.allocate_tensors()
        interpreter.invoke()

    return call


def _column(content: bytes) -> Iterator[tuple[str, str]]:
    ways = _ways_in(content)
    peers = in_litert(content)
    times = _best([*ways.values(), *peers])
    for name, seconds in zip(ways, times, strict=False):
        yield name, _cell(seconds, min(times[len(ways) :]))
    first_calls = [_first_call(kind, content) for kind in (nnrun.Interpreter, Interpreter)]
    yield "Loading, and a first call", _cell(*_best(first_calls))


def _process(command: Sequence[object], variables: Callable[[], Mapping[str, str]] = dict) -> Call:
    arguments = [sys.executable, "-P", *map(str, command)]
    return lambda: subprocess.run(arguments, env={**os.environ, **variables()}, check=True, capture_output=True)


def _commands(content: bytes, folder: Path) -> Iterator[tuple[str, str]]:
    """`folder` has nnrun installed, with its prebuilt kernels."""
    path = folder / "model.tflite"
    path.write_bytes(content)

    def with_cache(cache: Callable[[], str]) -> Call:
        return _process(["-m", "nnrun", "infer", path], lambda: {"PYTHONPATH": str(folder), "NNRUN_CACHE_DIR": cache()})

    first = with_cache(lambda: tempfile.mkdtemp(dir=folder))
    later = with_cache(lambda: str(folder / "cache"))
    cold, warm, theirs = _best([first, later, _process(["-c", _LITERT, path])], rounds=5)
    yield "`nnrun infer`, empty cache", _cell(cold, theirs)
    yield "`nnrun infer`, again", _cell(warm, theirs)


def _lengths(kind: Any, content: bytes) -> float:
    """Seconds a sequence, in an interpreter that has seen only one."""
    interpreter = kind(model_content=content)
    (given,) = interpreter.get_input_details()
    (wanted,) = interpreter.get_output_details()
    lengths = np.random.default_rng(0).integers(1, LONGEST, SEQUENCES + 1, endpoint=True)
    stamps = []
    for x in [np.ones((1, length, given["shape"][2]), np.float32) for length in lengths]:
        interpreter.resize_tensor_input(given["index"], x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(given["index"], x)
        interpreter.invoke()
        interpreter.get_tensor(wanted["index"])
        stamps.append(time.perf_counter())
    return (stamps[-1] - stamps[0]) / SEQUENCES


def _look_up(count: int) -> str:
    vocabulary = np.array([b"word%d" % number for number in range(1000)])
    wanted = placeholder(count, dtype="string")
    content = build(built_in_table(vocabulary, np.arange(1000), wanted, np.array([-1]), ("string", "int64")))
    words = [np.resize(vocabulary, count)]
    ours, *theirs = _best([in_nnrun(content, inputs=words), *in_litert(content, words)])
    return _cell(ours, min(theirs))


def main() -> None:
    layers = {
        "Dense 8, float": dense(placeholder(1, 16), 8),
        "Dense 8, int8": quantized_dense(placeholder(1, 16, dtype="int8", quantization=BYTES), 8),
        "LSTM 128": sequence_lstm(placeholder(1, 100, 64), lstm_weights(64, 128)),
    }
    models = {name: build(Graph(layer, signature="main")) for name, layer in layers.items()}
    with tempfile.TemporaryDirectory() as folder:
        install = ["-m", "pip", "install", "--no-deps", "--target", folder, page.DOCS.parent]
        _process(install)()
        columns = [dict([*_column(content), *_commands(content, Path(folder))]) for content in models.values()]
    table = page.table(["", *models], ([name, *(column[name] for column in columns)] for name in columns[0]))
    open_length = build(sequence_lstm(placeholder(1, None, 9), lstm_weights(9, 32)))
    times = (min(_lengths(kind, open_length) for _ in range(3)) for kind in (nnrun.Interpreter, Interpreter))
    lengths = f"LSTM 32 on {SEQUENCES:,} sequences of random lengths up to {LONGEST}, for each: {_cell(*times)}."
    words = f"A model that only looks up a word: {_look_up(1)}. For 10,000 words: {_look_up(10_000)}."
    page.publish("waiting", f"{table}\n\n{lengths}\n\n{words}")


if __name__ == "__main__":
    main()
