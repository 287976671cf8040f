"""Plans a model for a library, and refuses what only Python could run."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nnrun.backends.cpu.backend import CpuBackend
from nnrun.backends.cpu.compact.backend import CompactBackend
from nnrun.backends.cpu.target import Target
from nnrun.backends.reference import ReferenceBackend
from nnrun.errors import UnsupportedError
from nnrun.graph import Graph, Operand, applies
from nnrun.ops.control import nested_operations
from nnrun.ops.variables import VariableAccess
from nnrun.passes.dead_code import remove_dead_code
from nnrun.runtime.engine import Engine
from nnrun.runtime.fixed_shapes import fixed_shapes
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.schedule.steps import Schedule
from nnrun.schedule.view import View


class LibraryPlan(NamedTuple):
    schedule: Schedule
    graph: Graph  # At its fixed shapes.
    inputs: Mapping[str, Operand]
    outputs: Mapping[str, Operand]


def backend_for(target: Target) -> CpuBackend:
    return (CompactBackend if target.compact else CpuBackend)(target, ReferenceBackend())


def plan_library(model: Model, shapes: Mapping[str, Sequence[int]], target: Target) -> LibraryPlan:
    likes = model.entry.inputs
    engine = Engine(model.network, model.engine.graph, Settings(), backend_for(target))
    specialised = engine.analysis.checked(fixed_shapes(model, shapes))
    plan, fallbacks = engine.lower(specialised)
    if fallbacks:
        layer = min(fallbacks, key=lambda layer: layer.location)
        raise UnsupportedError(f"Cannot export {layer}, which needs Python: {fallbacks[layer].reason}.")
    graph = remove_dead_code(specialised.graph)
    _require_seeds(model, graph)
    ends = zip((*likes, *model.entry.outputs), (*plan.schedule.inputs, *plan.schedule.outputs), strict=True)
    for name, place in ends:
        if not isinstance(place, View):
            raise UnsupportedError(f"Cannot export the model, since {name!r} is not numbers of a fixed shape.")
    inputs = dict(zip(likes, graph.inputs, strict=True))
    return LibraryPlan(plan.schedule, graph, inputs, dict(zip(model.entry.outputs, graph.outputs, strict=True)))


def _require_seeds(model: Model, graph: Graph) -> None:
    for node in nested_operations([graph]):
        if applies(node, VariableAccess) and model.network.variables[node.operator.variable(node)].is_unseeded:
            raise UnsupportedError(
                f"Cannot export {node.layer}: its random numbers have no seed, and a library has no source for one. "
                "Give the layer a seed."
            )
