"""Variables live outside the arena. Reading copies one, unless a pass has shown that no assignment can tell."""

import numpy as np

from nnrun.graph import Dispatch, Operation
from nnrun.graph.symbols import alike
from nnrun.ops.conditions import Condition
from nnrun.ops.variables import AssignVariable, ReadVariable, unassigned
from nnrun.schedule.builder import Builder

RULES = Dispatch[Builder, None]()


@RULES.handles(ReadVariable)
def _read(builder: Builder, node: Operation[ReadVariable]) -> None:
    name = node.operator.variable(node)
    if not builder.context.variables[name].initial:
        builder.check(node.layer, Condition(1, complaint=unassigned(name)), builder.assigned_flag(name))
    variable = builder.variable(name, node.output)
    builder.views[node.output] = variable if node.operator.lends else builder.clone(variable)


@RULES.handles(AssignVariable)
def _assign(builder: Builder, node: Operation[AssignVariable]) -> None:
    name = node.operator.variable(node)
    value = node.operator.content(node)
    variable = builder.variable(name, value)
    if not alike(variable, builder.view(value)):  # It is, after an update in place.
        builder.copy(variable, builder.view(value))
    if not builder.context.variables[name].initial:
        builder.copy(builder.assigned_flag(name), np.int32(1))
