"""Runs a file in real LiteRT or real TFLite Micro. Either may crash, so it gets a process of its own."""

import importlib.util
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnrun.errors import UnsupportedError
from nnrun.formats.tflite import bindings
from nnrun.graph import Array
from nnrun.runtime.model import Model

PATIENCE_SECONDS = 300
LARGEST_ARENA = 256 << 20
Calls = Sequence[Sequence[Array]]  # For each call, the inputs or the outputs.


def with_interpreter(interpreter: Any, calls: Calls) -> Calls:
    """Subgraph 0, in LiteRT's Interpreter or in nnrun's."""
    for tensor, values in zip(interpreter.get_input_details(), calls[0], strict=True):
        if tuple(tensor["shape"]) != values.shape:
            interpreter.resize_tensor_input(tensor["index"], values.shape)
    interpreter.allocate_tensors()
    results = []
    for inputs in calls:
        for tensor, values in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(tensor["index"], values)
        interpreter.invoke()
        outputs = interpreter.get_output_details()  # LiteRT cannot hand over an empty one.
        results.append(
            [interpreter.get_tensor(x["index"]) if x["shape"].all() else np.empty(x["shape"]) for x in outputs]
        )
    return results


def _in_litert(content: bytes, calls: Calls) -> Calls:
    from ai_edge_litert.interpreter import Interpreter

    return with_interpreter(Interpreter(model_content=content, num_threads=1), calls)


def _in_signature(content: bytes, calls: Calls, key: str, inputs: Sequence[str], outputs: Sequence[str]) -> Calls:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=content, num_threads=1).get_signature_runner(key)
    results = (runner(**dict(zip(inputs, arrays, strict=True))) for arrays in calls)
    return [[result[name] for name in outputs] for result in results]


def _in_tflm(content: bytes, calls: Calls) -> Calls:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    size = len(content) + sum(values.nbytes for values in calls[0])
    model = Interpreter.from_bytes(content, arena_size=min(size << 10, LARGEST_ARENA))
    count = bindings.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
    results = []
    for inputs in calls:
        for index, values in enumerate(inputs):
            model.set_input(values, index)
        model.invoke()
        results.append([model.get_output(index).copy() for index in range(count)])
    return results


class Runtime(NamedTuple):
    name: str
    package: str
    module: str
    run: Callable[[bytes, Calls], Calls]  # Subgraph 0, in this process.

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.module.partition(".")[0]) is not None


RUNTIMES = {
    "litert": Runtime("LiteRT", "ai-edge-litert", "ai_edge_litert.interpreter", _in_litert),
    "tflm": Runtime("TFLite Micro", "tflite-micro", "tflite_micro.python.tflite_micro.runtime", _in_tflm),
}


def run_apart(target: str, model: Model, calls: Calls) -> Calls:
    """The model's entry point, with its inputs and outputs in its own order."""
    runtime = RUNTIMES[target]
    content = bytes(model.network.content)
    graph = model.network.graphs[0]
    inputs, outputs = model.entry.inputs, model.entry.outputs
    if model.entry.subgraph or not set(outputs.values()) <= set(graph.outputs):
        return _apart(runtime, _in_signature, content, calls, model.signature, list(inputs), list(outputs))
    order = list(map(list(inputs.values()).index, graph.inputs))
    results = _apart(runtime, runtime.run, content, [[arrays[n] for n in order] for arrays in calls])
    return [[arrays[graph.outputs.index(x)] for x in outputs.values()] for arrays in results]


def _apart(runtime: Runtime, *job: Any) -> Calls:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job")
        path.write_bytes(pickle.dumps(job))
        program = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve(sys.argv[1])"
        command = [sys.executable, "-c", program, str(path), *sys.path]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE_SECONDS)
            result = "it crashes" if done.returncode else pickle.loads(path.read_bytes())
        except subprocess.TimeoutExpired:
            result = f"it has not finished after {PATIENCE_SECONDS} seconds"
    if isinstance(result, str):
        raise UnsupportedError(f"{runtime.name} cannot run the converted model: {result.rstrip('.')}.")
    return result


def serve(name: str) -> None:
    """In the child. The runtimes print to stdout, so the result takes the job's place in its file."""
    function, *arguments = pickle.loads(Path(name).read_bytes())
    try:
        result = function(*arguments)
    except Exception as error:
        result = " ".join(str(error).split())[:300]
    Path(name).write_bytes(pickle.dumps(result))
