"""Variables live outside the arena. Reading copies one, so that a later assignment changes no operand."""

import numpy as np

from nnrun.backends.cpu.lowering.builder import Builder, lowers
from nnrun.graph import Array, Operation
from nnrun.ops.state import MISSING, AssignVariable, ReadVariable, flag_name, unassigned


@lowers(ReadVariable)
def read_variable(builder: Builder, node: Operation) -> None:
    name = node.operator.name(node)

    def complain(_: Array) -> None:
        raise unassigned(name)

    if not builder.context.variables[name].initial:
        builder.guard("indexing.in_range", node.layer, complain, builder.variable(flag_name(name), MISSING), extent=1)
    builder.copy(builder.output(node.output), builder.variable(name, node.output))


@lowers(AssignVariable)
def assign_variable(builder: Builder, node: Operation) -> None:
    name, value = node.operator.name(node), node.inputs[1]
    builder.copy(builder.variable(name, value), builder.view(value))
    if not builder.context.variables[name].initial:
        builder.copy(builder.variable(flag_name(name), MISSING), np.int32(0))
