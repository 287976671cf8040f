"""How far a graph's outputs may differ from one CPU to another."""

import enum
import math
from collections.abc import Container

import numpy as np

from nnrun.graph import Array, Graph, Node, Operand, applies
from nnrun.ops.control import Control
from nnrun.ops.matrix import EncodedFullyConnected
from nnrun.ops.quantization import Dequantize, Quantize
from nnrun.ops.variables import VariableAccess
from nnrun.ops.views import Rearrange
from nnrun.passes.fusion import unfused


class Drift(enum.IntEnum):
    NONE = 0
    LAST_BITS = 1  # Float arithmetic was done in another order.
    STEPS = 2  # Its result was then rounded to 8 or 16 bits, and may have landed on the next step.
    ANY = 3  # It comes from random numbers without a seed.


_SHARES = {Drift.NONE: 0.0, Drift.LAST_BITS: 1e-3, Drift.STEPS: 3e-2}  # Of an output's largest magnitude.
_LEAST_TOLERANCE = 1e-6  # For floats that nearly cancel.


def tolerance(values: Array, drift: Drift) -> float:
    """How far another computation of an output may be from these values."""
    largest = np.abs(values[np.isfinite(values)].astype(complex)).max(initial=0)
    allowed = float(largest) * _SHARES[drift]
    if values.dtype.kind in "fc":
        return max(allowed, _LEAST_TOLERANCE)
    return max(math.ceil(allowed), 1) if drift else 0


def drifts_of(graph: Graph, start: Drift = Drift.NONE, unseeded: Container[str] = ()) -> list[Drift]:
    """Of the outputs, and lastly of the variables. `start` is that of the inputs and of the variables."""
    drifts: dict[Operand, Drift] = {}
    stored = start
    for node in unfused(graph).operations:
        drift = max((drifts.get(x, start) for x in node.inputs if x.data is None), default=Drift.NONE)
        if applies(node, Control):
            drift = max(drift, stored) if node.operator.has_effects else drift
            for inner in node.operator.graphs * 2:  # An iteration may round what the one before it computed.
                drift = max(drifts_of(inner, drift, unseeded))
        elif applies(node, VariableAccess):
            is_random = node.inputs[0].data is not None and node.operator.variable(node) in unseeded
            drift = Drift.ANY if is_random else max(drift, stored)
        else:
            drift = _after(node, drift)
        if node.operator.has_effects:
            stored = max(stored, drift)
        drifts |= dict.fromkeys(node.outputs, drift)
    return [*(drifts.get(x, start) for x in graph.outputs), stored]


def _after(node: Node, drift: Drift) -> Drift:
    """An integer layer is exact even if it has floats inside."""
    is_float_layer = any(map(_is_float, (*node.layer.inputs, *node.layer.outputs)))
    is_exact = isinstance(node.operator, Dequantize | Quantize | Rearrange)
    if is_float_layer and not is_exact and any(map(_is_float, node.outputs)):
        drift = max(drift, Drift.STEPS if _is_hybrid(node) else Drift.LAST_BITS)
    rounds = any(x.is_quantized or x.dtype == np.float16 for x in node.outputs)
    return max(drift, Drift.STEPS) if drift and rounds else drift


def _is_hybrid(node: Node) -> bool:
    return bool(node.inputs[3]) if applies(node, EncodedFullyConnected) else any(x.is_quantized for x in node.inputs)


def _is_float(x: Operand) -> bool:
    return x.is_tensor and x.dtype.kind in "fc"
