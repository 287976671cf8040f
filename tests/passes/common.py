"""A model's graph after the passes, in a form that a test can write down."""

import nnrun
from nnrun.ops.control import Control
from nnrun.ops.elementwise import Elementwise, Fused
from nnrun.passes.optimise import optimise
from tools.builder import build


def analyse(model):
    return nnrun.load(build(model), backend="reference").engine.analysis


def specialised(model, *shapes):
    """By default at the shapes in the file."""
    analysis = analyse(model)
    return analysis.specialise(shapes or analysis.stored_shapes)


def optimised(model, samples=0):
    result = specialised(model)
    assert result.refusals == {}  # A refused operation stays as it is, which looks like a pass that held back.
    return optimise(result, samples)


def outline(graph):
    """The operators' names in order. A fused chain is "add tanh", and control flow is (name, *its graphs' outlines)."""
    return [_describe(node.operator) for node in graph.operations]


def count(model, name):
    """Of the optimised operations with that name, fused or not, outside control flow."""
    lines = [line for line in outline(optimised(model)) if isinstance(line, str)]
    return " ".join(lines).split().count(name)


def _describe(operator):
    if isinstance(operator, Fused):
        return " ".join(_describe(member.operator) for member in operator.members)
    if isinstance(operator, Elementwise):
        return operator.function.name
    if isinstance(operator, Control):
        return type(operator).__name__, *map(outline, operator.graphs)
    return type(operator).__name__
