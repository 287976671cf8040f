"""Runs a file in real LiteRT or real TFLite Micro. Either may crash, so it gets a process of its own."""

import contextlib
import importlib.util
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnrun.errors import UnsupportedError
from nnrun.formats.tflite import bindings
from nnrun.graph import Array
from nnrun.runtime.model import Model
from nnrun.support.children import Child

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
        results.append([tensor_in(interpreter, x) for x in interpreter.get_output_details()])
    return results


def tensor_in(interpreter: Any, details: Mapping[str, Any]) -> Array:
    """LiteRT cannot hand over an empty one."""
    shape = details["shape"]
    return interpreter.get_tensor(details["index"]) if shape.all() else np.empty(shape, details["dtype"])


def _in_litert(content: bytes, calls: Calls) -> Calls:
    from ai_edge_litert.interpreter import Interpreter

    return with_interpreter(Interpreter(model_content=content, num_threads=1), calls)


def _in_signature(content: bytes, calls: Calls, key: str, inputs: Sequence[str], outputs: Sequence[str]) -> Calls:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=content, num_threads=1).get_signature_runner(key)
    results = (runner(**dict(zip(inputs, arrays, strict=True))) for arrays in calls)
    return [[result[name] for name in outputs] for result in results]


def arena_for(content: bytes, input_bytes: int) -> int:
    return min((len(content) + input_bytes) << 10, LARGEST_ARENA)


def _in_tflm(content: bytes, calls: Calls) -> Calls:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    model = Interpreter.from_bytes(content, arena_size=arena_for(content, sum(values.nbytes for values in calls[0])))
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
    inputs = model.entry.inputs
    outputs = model.entry.outputs
    if model.entry.subgraph or not set(outputs.values()) <= set(graph.outputs):
        return _apart(runtime, _in_signature, content, calls, model.signature, list(inputs), list(outputs))
    order = list(map(list(inputs.values()).index, graph.inputs))
    results = _apart(runtime, runtime.run, content, [[arrays[n] for n in order] for arrays in calls])
    return [[arrays[graph.outputs.index(x)] for x in outputs.values()] for arrays in results]


def _apart(runtime: Runtime, function: Callable[..., Calls], *arguments: Any) -> Calls:
    with Child(f"{runtime.name} cannot run the converted model") as child:
        return child.call(function, *arguments)


def arena_in_tflm(content: bytes) -> int | None:
    """The bytes that the real one takes, if it is installed and loads the file."""
    if not RUNTIMES["tflm"].is_installed:
        return None
    with contextlib.suppress(UnsupportedError), Child("") as child:
        return child.call(_arena_in_tflm, content)
    return None


def _arena_in_tflm(content: bytes) -> int:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    model = Interpreter.from_bytes(content, arena_size=LARGEST_ARENA)
    model.invoke()  # Resource variables are made by the first call.
    with tempfile.TemporaryFile() as log:  # It tells no other way.
        os.dup2(log.fileno(), 2)
        model.print_allocations()
        log.seek(0)
        return int(re.findall(rb"Arena allocation total (\d+) bytes", log.read())[0])
