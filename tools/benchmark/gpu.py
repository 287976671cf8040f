"""Times the OpenCL backend beside its peers, and checks every answer: python -m tools.benchmark.gpu [MODEL...]"""

import functools
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nnrun
from nnrun.backends.cpu.target import Target
from nnrun.backends.opencl.device import open_device
from nnrun.backends.opencl.executable import OpenClExecutable
from nnrun.graph import Array
from tools.benchmark import gpu_peers, page
from tools.builder import build, op, placeholder
from tools.builder.keras import Form, keras_layer, lstm_cell
from tools.builder.layers import lstm_weights, sequence_lstm

ROUNDS = 7
ROUND_SECONDS = 0.03
TOLERANCE = 1e-3  # Of the largest output.
Calls = Mapping[str, Callable[[], object]]


class Sequences(NamedTuple):
    form: str
    units: int
    steps: int
    depth: int
    batch: int | None  # Of the file.
    total: int

    def __str__(self) -> str:
        return f"{self.total:,} x {self.steps} steps, {self.units} units, {self.form}"


SEQUENCES = (
    Sequences("fused", 32, 128, 9, 1, 1),
    Sequences("fused", 32, 128, 9, 16, 16),
    Sequences("fused", 128, 100, 64, 1, 1),
    Sequences("WHILE", 128, 100, 64, 1, 1),
    Sequences("fused", 128, 50, 64, 16, 16),
    Sequences("fused", 128, 100, 64, 1, 1024),
    Sequences("WHILE", 128, 100, 64, 1, 1024),
    Sequences("Flex", 128, 100, 64, None, 1024),
    Sequences("fused", 256, 100, 64, 1, 1),
    Sequences("fused", 512, 100, 64, 1, 1),
    Sequences("fused", 1024, 100, 64, 1, 1),
    Sequences("fused", 512, 100, 64, 1, 1024),
)


def race(calls: Calls) -> dict[str, float]:
    """The runtimes take turns. Each one's median call in its best round counts."""

    def median(call: Callable[[], object]) -> float:
        stamps = [time.perf_counter()]
        while stamps[-1] - stamps[0] < ROUND_SECONDS:
            call()
            stamps.append(time.perf_counter())
        return statistics.median(np.diff(stamps))

    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            if not 1 < best[name] < math.inf:  # A second is long enough to be steady.
                best[name] = min(best[name], median(call))
    return best


def _check(work: object, runtime: str, actual: Array, expected: Array) -> None:
    error = np.abs(actual.ravel() - expected.ravel()).max() / np.abs(expected).max()
    if not error <= TOLERANCE:
        raise SystemExit(f"On {work}, {runtime} is off by {error:.1e} of the largest output.")


def _ours(work: object, content: bytes, inputs: Mapping[str, Array]) -> tuple[nnrun.Model, Calls, dict[str, Array]]:
    on_gpu = nnrun.load(content, backend="opencl")
    on_cpu = nnrun.load(content)
    expected = on_cpu.run(inputs)
    for name, actual in on_gpu.run(inputs).items():
        _check(work, "OpenCL", actual, expected[name])
    return on_gpu, {"opencl": lambda: on_gpu.run(inputs), "cpu": lambda: on_cpu.run(inputs)}, expected


def _in_litert(work: object, model: nnrun.Model, inputs: Mapping[str, Array], expected: Mapping[str, Array]) -> Calls:
    call = gpu_peers.in_litert_on_gpu(bytes(model.network.content), inputs, expected)
    if not call:
        return {}
    _check(work, "LiteRT", np.sort(call()), np.sort(np.concatenate(list(map(np.ravel, expected.values())))))
    return {"litert": call}


def _time_sequences(work: Sequences) -> dict[str, float]:
    weights = lstm_weights(work.depth, work.units)
    x = placeholder(work.batch, work.steps, work.depth)
    if work.form == "fused":
        steps = sequence_lstm(x, weights)
        last = op("STRIDED_SLICE", steps, [0, -1, 0], [0, 0, 0], [1, 1, 1], end_mask=0b101, shrink_axis_mask=0b010)
    else:
        form: Form = "flex" if work.form == "Flex" else "slices"
        last, *_ = keras_layer(x, lstm_cell(weights), form, return_sequences=False)
    content = build(last)
    values = np.random.default_rng(0).standard_normal((work.total, work.steps, work.depth), np.float32)
    inputs = {nnrun.load(content).inputs[0].name: values}
    model, calls, expected = _ours(work, content, inputs)

    batch = work.batch or work.total
    samples = work.total // batch if work.total > batch else 0
    executable = model.session().executor.executable(((batch, work.steps, work.depth),), samples)
    assert isinstance(executable, OpenClExecutable)
    executable.inputs[0][...] = values.reshape(executable.inputs[0].shape)
    executable.run()
    _check(work, "OpenCL in one block", executable.outputs[0], *expected.values())
    calls = {**calls, "kernels": executable.run_without_copies}
    if cudnn := gpu_peers.in_cudnn(weights, values):
        for call in cudnn.plain, cudnn.pinned:
            _check(work, "cuDNN", call(), *expected.values())
        calls |= {"cudnn": cudnn.plain, "pinned": cudnn.pinned, "cudnn kernels": cudnn.kernels}
    return race(calls)


def _time_model(path: Path) -> dict[str, float]:
    inputs = nnrun.load(path).random_inputs()
    model, calls, expected = _ours(path.stem, path.read_bytes(), inputs)
    return race({**calls, **_in_litert(path.stem, model, inputs, expected)})


def _ratio(times: Mapping[str, float], peer: str, ours: str = "opencl") -> str:
    return f"{times[peer] / times[ours]:.2f}x" if peer in times else "refused"


def _microseconds(times: Mapping[str, float]) -> str:
    return f"{times['opencl'] * 1e6:,.0f} µs"


def _sequence_rows() -> Iterator[list[str]]:
    for work in SEQUENCES:
        times = _time_sequences(work)
        print(work, {name: round(seconds * 1e6) for name, seconds in times.items()}, file=sys.stderr)
        ratio = functools.partial(_ratio, times)
        peers = [ratio("cudnn"), ratio("pinned"), ratio("cudnn kernels", "kernels")] if "cudnn" in times else [""] * 3
        yield [str(work), _microseconds(times), *peers, ratio("cpu")]


def _model_rows(paths: list[Path]) -> Iterator[list[str]]:
    for path in paths:
        times = _time_model(path)
        print(path.stem, {name: round(seconds * 1e6) for name, seconds in times.items()}, file=sys.stderr)
        yield [path.stem, _microseconds(times), _ratio(times, "litert"), _ratio(times, "cpu")]


def main() -> None:
    machine = (
        f"GPU: {open_device(None).name}. CPU: {Target.host().cpu}. "
        f"PyTorch {version('torch')}, LiteRT {version('ai-edge-litert')}."
    )
    header = "LSTM", "nnrun", "vs cuDNN", "vs cuDNN, page-locked", "Kernels alone vs cuDNN", "vs one CPU core"
    sequences = page.table(header, list(_sequence_rows()))
    paths = [*map(Path, sys.argv[1:]), page.DOCS.parent / "models" / "waveform_lstm.tflite"]
    models = page.table(("Model", "nnrun", "vs LiteRT's GPU path", "vs one CPU core"), list(_model_rows(paths)))
    page.publish("times", f"{machine}\n\n{sequences}\n\n{models}", "gpu.md")


if __name__ == "__main__":
    main()
