"""Variables live outside the arena. Reading copies one, so that a later assignment changes no operand."""

from nnrun.graph import Operation
from nnrun.native.lowering.builder import Builder, lowers
from nnrun.ops.state import AssignVariable, ReadVariable


@lowers(ReadVariable)
def read_variable(builder: Builder, node: Operation) -> None:
    builder.copy(builder.output(node.output), builder.variable(node.operator.name(node), node.output))


@lowers(AssignVariable)
def assign_variable(builder: Builder, node: Operation) -> None:
    value = node.inputs[1]
    builder.copy(builder.variable(node.operator.name(node), value), builder.view(value))
