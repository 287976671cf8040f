"""Which of a stream's inputs have frames and which are state, and how each gets its values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Array, Operand, Shape, applies, format_shape
from nnrun.ops.control import Initialise, nested_operations
from nnrun.ops.quantization import dequantize, quantize
from nnrun.ops.variables import AssignVariable, ReadVariable, VariableAccess
from nnrun.runtime import binding, samples
from nnrun.runtime.model import Model


def framed(model: Model, frames: Mapping[str, Any]) -> dict[str, Array]:
    """As arrays, in the order of the model's inputs."""
    arrays = binding.by_name(list(model.entry.inputs), [dict.fromkeys(model.entry.inputs, 0) | dict(frames)], {})
    if not frames:
        raise InputError("A stream needs frames for at least one input.")
    return {name: array for name, array in arrays.items() if name in frames}


def holds_frames(model: Model, name: str, array: Array) -> bool:
    like = model.entry.inputs[name]
    return samples.holds_samples(_one_at_a_time(array, like).shape, like, model.settings.dim_correction)


def divide_frames(model: Model, arrays: Mapping[str, Array]) -> samples.Samples:
    likes = model.entry.inputs
    arrays = {name: _one_at_a_time(array, likes[name]) for name, array in arrays.items()}
    divided = samples.divide(arrays, likes, model.settings.dim_correction)
    if divided.count % divided.group:
        raise InputError(f"A frame is a batch of {divided.group}, so {divided.count} rows are not whole frames.")
    return divided


def first_state(like: Operand, shape: Shape) -> Array:
    return np.full(shape, b"" if like.is_text else like.zero_point, like.dtype)


def next_state(model: Model, name: str, shape: Shape, source: str, value: Array) -> Array:
    """What an input holds once the output `source` has had that stored value."""
    like = model.entry.inputs[name]
    origin = model.entry.outputs[source]
    if value.size != math.prod(shape):
        raise InputError(
            f"The output {source!r} is {format_shape(value.shape)}, so it cannot feed {name!r}, which is {like}."
        )
    if origin.is_quantized and like.is_quantized and origin.quantization != like.quantization:
        value = quantize(dequantize(value, origin), like)
    return value.reshape(shape).copy()


def keeps_resource_variables(model: Model) -> bool:
    """Whether a call reads and assigns such a variable. Only a model that is made to be streamed does."""
    resources = {name for name, variable in model.network.variables.items() if not variable.is_generator}
    resources -= set(model.network.state_tensors.values())
    if not resources:
        return False
    used: dict[type, set[str]] = {ReadVariable: set(), AssignVariable: set()}
    once = {
        x.layer
        for node in model.engine.graph.operations
        if isinstance(node.operator, Initialise)
        for x in nested_operations(node.operator.graphs)
    }
    analysis = model.engine.analysis
    for node in analysis.specialise(analysis.example.shapes).visited:
        if applies(node, VariableAccess) and node.inputs[0].data is not None and node.layer not in once:
            used[type(node.operator)].add(node.operator.variable(node))
    return bool(resources & used[ReadVariable] & used[AssignVariable])


def _one_at_a_time(frames: Array, like: Operand) -> Array:
    """An open batch axis would take all the frames side by side, and carry no state between them."""
    if frames.ndim == 1 and like.rank > 1 and binding.sequence_axis(like.open_shape) == 0:
        frames = frames.reshape(-1, *like.shape[1:])
    has_open_batch = like.rank > 1 and 0 in like.open_axes
    return frames[:, None] if has_open_batch and frames.ndim == like.rank else frames


def state_shape(like: Operand, known: Mapping[str, Shape], inputs: Mapping[str, Operand]) -> Shape:
    """An open batch axis takes the frame's size."""
    batches = [shape[0] for name, shape in known.items() if 0 in inputs[name].open_axes]
    return (batches[0], *like.shape[1:]) if batches and 0 in like.open_axes else like.shape


def pair(outputs: Mapping[str, Operand], state: Mapping[str, Operand], asked: Mapping[str, str]) -> dict[str, str]:
    """For each state input, the output that feeds it: as asked, or of its name, or the only one of its shape."""
    sources: dict[str, str] = {}
    for output, name in asked.items():
        if output not in outputs:
            raise InputError(f"The model has no output {output!r}. It has {', '.join(map(repr, outputs))}.")
        if name not in state or name in sources:
            raise InputError(
                f"{output!r} cannot feed {name!r}. The inputs that are left as state are {listed(list(state))}."
            )
        if outputs[output].dtype != state[name].dtype:
            raise InputError(
                f"The output {output!r} is {outputs[output]}, so it cannot feed {name!r}, which is {state[name]}."
            )
        sources[name] = output
    free = {key: (x.dtype, x.shape) for key, x in outputs.items() if key not in asked}
    for name, like in state.items():
        if name not in sources and free.get(name) == (like.dtype, like.shape):
            sources[name] = name
            del free[name]
    candidates = {
        name: [key for key, kind in free.items() if kind == (like.dtype, like.shape)]
        for name, like in state.items()
        if name not in sources
    }
    for name, found in candidates.items():
        # Converters scramble the order, and a model runs without complaint with h and c swapped.
        if len(found) != 1 or sum(found == others for others in candidates.values()) > 1:
            raise InputError(
                f"The input {name!r} has no frames, so it is state, but which output feeds it is unclear: "
                f"those of its shape are {listed(found)}. Say which, with --feed OUTPUT={name}, or feed= in Python."
            )
        sources[name] = found[0]
    return sources


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names)) or "none"
