"""Variables live outside the arena. Reading copies one, so that a later assignment changes no operand."""

import numpy as np

from nnrun.graph import Dispatch, Operation
from nnrun.ops.conditions import Condition
from nnrun.ops.variables import AssignVariable, ReadVariable, unassigned
from nnrun.schedule.builder import Builder

RULES = Dispatch[Builder, None]()


@RULES.handles(ReadVariable)
def _read(builder: Builder, node: Operation[ReadVariable]) -> None:
    name = node.operator.variable(node)
    if not builder.context.variables[name].initial:
        builder.check(node.layer, Condition(1, complaint=unassigned(name)), builder.assigned_flag(name))
    builder.copy(builder.output(node.output), builder.variable(name, node.output))


@RULES.handles(AssignVariable)
def _assign(builder: Builder, node: Operation[AssignVariable]) -> None:
    name = node.operator.variable(node)
    value = node.operator.content(node)
    builder.copy(builder.variable(name, value), builder.view(value))
    if not builder.context.variables[name].initial:
        builder.copy(builder.assigned_flag(name), np.int32(1))
