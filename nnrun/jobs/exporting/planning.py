"""Plans a model for a library, and refuses what only Python could run."""

import numbers
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nnrun.backends.cpu.backend import CpuBackend
from nnrun.backends.cpu.compact.backend import CompactBackend
from nnrun.backends.cpu.target import Target
from nnrun.backends.reference import ReferenceBackend
from nnrun.errors import InputError, UnsupportedError
from nnrun.graph import Graph, Operand, Shape, applies, format_shape
from nnrun.ops.control import nested_operations
from nnrun.ops.variables import VariableAccess
from nnrun.passes.dead_code import remove_dead_code
from nnrun.runtime.engine import Engine
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.schedule.steps import Schedule
from nnrun.schedule.view import View


class LibraryPlan(NamedTuple):
    schedule: Schedule
    graph: Graph  # At its fixed shapes.
    inputs: Mapping[str, Operand]
    outputs: Mapping[str, Operand]


def plan_library(model: Model, shapes: Mapping[str, Sequence[int]], target: Target) -> LibraryPlan:
    likes = model.entry.inputs
    backend = (CompactBackend if target.compact else CpuBackend)(target, ReferenceBackend())
    engine = Engine(model.network, model.engine.graph, Settings(), backend)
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


def fixed_shapes(model: Model, shapes: Mapping[str, Sequence[int]]) -> tuple[Shape, ...]:
    likes = model.entry.inputs
    for name in shapes:
        if name not in likes:
            raise InputError(f"The model has no input {name!r}. It takes {', '.join(map(repr, likes)) or 'none'}.")
    return tuple(_shape(model, name, shapes.get(name)) for name in likes)


def _shape(model: Model, name: str, given: Sequence[int] | None) -> Shape:
    like = model.entry.inputs[name]
    declared = like.open_shape
    option = f"--shape {name}={','.join('N' if extent is None else str(extent) for extent in declared)}"
    if given is None:
        if like.open_axes:
            fitting = model.engine.analysis.example.shapes[list(model.entry.inputs).index(name)]
            raise InputError(
                f"The input {name!r} is {format_shape(declared)}, and a library's sizes are fixed. "
                f"Give {option} with a number for each N, as in {format_shape(fitting)}, or `shapes` in Python."
            )
        return like.shape
    if not isinstance(given, Sequence) or not all(isinstance(n, numbers.Integral) and n >= 0 for n in given):
        raise InputError(f"The shape of {name!r} is a list of sizes, not {given!r}.")
    shape = tuple(map(int, given))
    if len(shape) != like.rank or any(fixed not in (None, n) for fixed, n in zip(declared, shape, strict=True)):
        raise InputError(f"The input {name!r} is {format_shape(declared)}, not {format_shape(shape)}. Give {option}.")
    return shape


def _require_seeds(model: Model, graph: Graph) -> None:
    for node in nested_operations([graph]):
        if applies(node, VariableAccess) and model.network.variables[node.operator.variable(node)].is_unseeded:
            raise UnsupportedError(
                f"Cannot export {node.layer}: its random numbers have no seed, and a library has no source for one. "
                "Give the layer a seed."
            )
