"""Times converted Flex models against their fixed-shape twins in LiteRT, and finds their arenas in TFLite Micro."""

import bisect
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from nnrun import formats
from nnrun.backends.cpu.target import Target
from nnrun.graph import Shape
from nnrun.support.mending import mend
from tools import runtimes
from tools.benchmark import page
from tools.benchmark.timing import Call, race
from tools.builder import build, placeholder
from tools.builder.keras import Cell, Form, gru_cell, keras_layer, lstm_cell
from tools.builder.layers import lstm_weights, sequence_lstm

DEPTH = 8
LENGTHS = 16, 256, 4096


def _cell(kind: str, units: int) -> Cell:
    return lstm_cell(lstm_weights(DEPTH, units)) if kind == "LSTM" else gru_cell(DEPTH, units)


def _looped(cell: Cell, form: Form, batch: int | None, steps: int | None, whole: bool) -> bytes:
    return build(keras_layer(placeholder(batch, steps, DEPTH, name="x"), cell, form, return_sequences=whole)[0])


def _converted(content: bytes, target: str, shape: Shape | None = None, unroll: bool = False) -> bytes:
    return mend(formats.read(content), target, {"x": shape} if shape else {}, unroll, None).content


def _call(content: bytes, shape: Shape) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=content, num_threads=1)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    runtimes.with_interpreter(interpreter, [[x]])
    number = interpreter.get_input_details()[0]["index"]
    return lambda: (interpreter.set_tensor(number, x), interpreter.invoke())


def _race(contents: Sequence[bytes], shape: Shape) -> list[float]:
    return race([_call(content, shape) for content in contents])


def _against_twins() -> Iterator[list[str]]:
    for kind, units, steps in ("LSTM", 16, 12), ("LSTM", 128, 100), ("GRU", 16, 12), ("GRU", 128, 100):
        cell = _cell(kind, units)
        shape = 1, steps, DEPTH
        flex = _looped(cell, "flex", None, steps, whole=True)
        twins = {"a loop": _looped(cell, "slices", 1, steps, whole=True)}
        if kind == "LSTM":
            twins["fused"] = build(sequence_lstm(placeholder(*shape), lstm_weights(DEPTH, units)))
        ours, fixed, *theirs = _race(
            [_converted(flex, "litert"), _converted(flex, "litert", shape), *twins.values()], shape
        )
        for name, seconds in zip(twins, theirs, strict=True):
            yield [f"{kind} {units}, {steps} steps", name, f"{ours / seconds:.2f}", f"{fixed / seconds:.2f}"]


def _by_length() -> Iterator[list[str]]:
    for kind in "LSTM", "GRU":
        content = _converted(_looped(_cell(kind, 32), "flex", None, None, whole=True), "litert")
        yield [f"{kind} 32, open length", *(f"{_race([content], (1, n, DEPTH))[0] / n * 1e6:.2f}" for n in LENGTHS)]


def _fits(content: bytes, size: int) -> bool:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    return runtimes.in_child(lambda: bool(Interpreter.from_bytes(content, arena_size=size))) is True


def _arenas() -> Iterator[list[str]]:
    for kind, whole in ("LSTM", True), ("LSTM", False), ("GRU", True), ("GRU", False):
        flex = _looped(_cell(kind, 32), "flex", None, None, whole)
        contents = (_converted(flex, "tflm", (1, 50, DEPTH), unroll) for unroll in (False, True))
        sizes = range(1024, 1 << 20, 16)
        least = (sizes[bisect.bisect(sizes, False, key=functools.partial(_fits, content))] for content in contents)
        yield [f"{kind} 32, 50 steps, {'every step' if whole else 'the last step'}", *(f"{n:,}" for n in least)]


def main() -> None:
    header = f"Time over the twin's, on {Target.host().cpu}", "Twin", "Open batch", "With `--shape`"
    by_length = page.table(("Microseconds a step", *(f"{n:,} steps" for n in LENGTHS)), list(_by_length()))
    page.publish("times", f"{page.table(header, list(_against_twins()))}\n\n{by_length}", "convert.md")
    page.publish(
        "arenas", page.table(("Arena, in bytes", "Converted", "With `--unroll`"), list(_arenas())), "convert.md"
    )


if __name__ == "__main__":
    main()
