"""Mends for small defects of a file."""

from dataclasses import replace

import numpy as np

from nnrun.formats.roles import Role
from nnrun.formats.tflite.document import Operation, Quantization, Subgraph, Tensor
from nnrun.formats.tflite.versions import VERSIONS
from nnrun.support.mending import formulas
from nnrun.support.mending.draft import Draft, constant, value_of
from nnrun.support.mending.editor import Outputs
from nnrun.support.mending.facts import NEW

_POSITIONS = Role.AXES, Role.INDICES, Role.SIZES


def scales_on_their_axis(draft: Draft, operation: Operation) -> Outputs:
    def change(x: Tensor) -> Tensor:
        is_constant_vector = len(x.shape or ()) == 1 and x.data is not None
        if is_constant_vector and x.quantization and x.quantization.axis:
            return replace(x, quantization=replace(x.quantization, axis=0))
        return x

    return draft.with_changed(operation, change)


def known_version(draft: Draft, operation: Operation) -> Outputs:
    known = VERSIONS.get(operation.name, [operation.version])
    return None if operation.version in (NEW, *known) else draft.again(operation, operation.inputs)


def with_bias(draft: Draft, operation: Operation) -> Outputs:
    if operation.operator not in ("CONV_2D", "DEPTHWISE_CONV_2D") or any(operation.inputs[2:]):
        return None
    x, weights = map(draft.facts.operand, operation.inputs[:2])
    channels = draft.facts.probed(operation.outputs[0])[0].shape[-1]
    if x.is_quantized and weights.quantization:
        scales = Quantization(tuple(x.scale * scale for scale in weights.quantization.scales))
        bias = constant(np.zeros(channels, np.int64 if x.dtype == np.int16 else np.int32), scales)
    else:
        bias = constant(np.zeros(channels, np.float32))
    return draft.again(operation, [*operation.inputs[:2], bias])


def distinct_results(draft: Draft, operation: Operation) -> Outputs:
    """A branch copies each tensor that it returns again."""

    def with_copies(graph: Subgraph) -> Subgraph:
        inner = Draft(draft.facts)
        outputs = [inner.copy(x) if x in graph.outputs[:slot] else x for slot, x in enumerate(graph.outputs)]
        copies = [replace(made, origin=operation.origin) for made in inner.operations]
        return Subgraph(graph.inputs, outputs, graph.operations + copies, graph.name)

    if operation.operator != "IF" or all(len(set(x.outputs)) == len(x.outputs) for x in operation.graphs):
        return None
    branches = {name: with_copies(graph) for name, graph in operation.options.items()}
    return draft.again(operation, operation.inputs, None, **branches)


def true_multiplier(draft: Draft, operation: Operation) -> Outputs:
    if operation.operator != "DEPTHWISE_CONV_2D":
        return None
    x, weights = (draft.facts.probed(each)[0] for each in operation.inputs[:2])
    multiplier = weights.shape[3] // x.shape[3]
    is_true = operation.options.get("depth_multiplier") == multiplier
    return None if is_true else draft.again(operation, operation.inputs, depth_multiplier=multiplier)


def int32_positions(draft: Draft, operation: Operation) -> Outputs:
    def change(x: Tensor) -> Tensor:
        value = value_of(x)
        is_exact = value is None or np.array_equal(value, value.astype(np.int32))
        return draft.cast(x, "int32") if x.dtype in ("int16", "int64") and is_exact else x

    return draft.with_changed(operation, change, _POSITIONS)


def activation_apart(draft: Draft, operation: Operation) -> Outputs:
    activation = draft.facts.subjects[operation].activation
    is_recurrent = operation.operator.endswith(("LSTM", "RNN"))
    if is_recurrent or activation.is_clamp or "fused_activation_function" not in operation.options:
        return None
    if operation.outputs[0].quantization:  # Its scale suits only the values after the activation.
        return None
    (result,) = draft.again(operation, operation.inputs, fused_activation_function="NONE")
    return [formulas.Formulas(draft).tensor(activation(formulas.loaded(result)))]


def axis_by_axis(draft: Draft, operation: Operation) -> Outputs:
    if operation.operator != "REVERSE_V2" or (axes := value_of(operation.inputs[1])) is None or axes.size < 2:
        return None
    x = operation.inputs[0]
    for axis in axes.tolist():
        x = draft.op("REVERSE_V2", x, [axis])
    return [x]
