"""Models that between them have every kind of step, and a way to lower them for any CPU."""

import numpy as np

from nnrun import formats
from nnrun.backends.cpu.backend import CpuBackend
from nnrun.backends.cpu.target import Target
from nnrun.backends.interface import Workspace
from nnrun.backends.partition import lower_in_partitions
from nnrun.backends.reference import ReferenceBackend
from nnrun.graph.symbols import Sizes
from nnrun.ops.state import State
from nnrun.runtime.analysis import Analysis
from nnrun.schedule.context import Context
from nnrun.schedule.steps import walk
from tests.harness import given, quantized
from tools.builder import Graph, build, op
from tools.builder.images import convolution
from tools.builder.keras import keras_layer, lstm_cell
from tools.builder.layers import dense, lstm_weights, random_weights
from tools.builder.loops import assign, conditional, for_loop, read
from tools.builder.quantized import quantized_dense


def tanh(x):
    return op("TANH", x, shape=x.shape)


def distinct(x):
    """Of a shape that depends on data."""
    return op("WHERE", op("GREATER", x, 0.0, dtype="bool"), dtype="int64")


def remembering():
    effect = assign("memory", given(3))
    return Graph(tanh(read("memory", 3)), effects=[effect])


MODELS = {
    "dense": lambda: dense(tanh(dense(given(64, 96), 96)), 80),
    "int8": lambda: quantized_dense(quantized(7, 13), 19),
    "convolution": lambda: convolution("CONV_2D", given(1, 9, 9, 4), 8, (3, 3)),
    "counted_loop": lambda: keras_layer(given(2, 5, 4), lstm_cell(lstm_weights(4, 6))),
    "open_loop": lambda: for_loop(given(dtype="int32", low=2, high=5), lambda i, x: [dense(x, 4)], given(2, 4)),
    "branch": lambda: conditional(given(dtype="bool", low=0), tanh, lambda x: dense(x, 4), given(2, 4)),
    "checked_index": lambda: op("GATHER", random_weights(5, 3), given(2, dtype="int32", low=0, high=5)),
    "variable": remembering,
    "host_call": lambda: [distinct(tanh(given(6))), tanh(given(2))],
}


def on(cpu):
    return CpuBackend(Target.named(cpu), ReferenceBackend())


def lowered(model, backend=None, fallbacks=None, **context):
    """The schedule at the stored shapes, from a file that is read afresh."""
    backend = backend or on("haswell")
    network = formats.read(model if isinstance(model, bytes) else build(model))
    analysis = Analysis(network, network.graphs[0])
    graph = backend.optimise(analysis.checked(analysis.stored_shapes), 0)
    fallbacks = {} if fallbacks is None else fallbacks
    return lower_in_partitions(backend, graph, Context(network.variables, **context), fallbacks)


def steps_of(schedule, kind):
    return [step for step in walk(schedule.steps) if isinstance(step, kind)]


def workspace_for(model):
    return Workspace(State(formats.read(build(model)).variables))


def results(program, workspace, calls):
    executable = program.load(workspace, Sizes())
    outputs = []
    for inputs in calls:
        for target, values in zip(executable.inputs, inputs, strict=True):
            target[...] = values
        executable.run()
        outputs.append(list(map(np.copy, executable.outputs)))
    return outputs
