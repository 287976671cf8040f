"""The operators that name, read and assign variables."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Node, Operand, Operator, Refusal, Resource, require
from nnrun.graph.types import ANY_ELEMENT
from nnrun.ops.checks import require_type
from nnrun.ops.effects import Effect, Runner
from nnrun.records import frozen


def handle_of(name: str) -> Operand:
    """The constant by which operators name a variable."""
    return Operand(Resource(), np.array(name, object), name)


def unassigned(name: str) -> str:
    return f"the variable {name!r} is read, but nothing has assigned it"


@frozen()
class Handle(Operator):
    name: str

    input_names = ""

    def check(self, node: Node) -> None:
        require(isinstance(node.output.type, Resource), "its output is not a variable")

    def results(self, node: Node) -> tuple[Operand, ...]:
        return (node.output.fresh(),)

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [handle_of(self.name).value]


class VariableAccess(Effect):
    def content(self, node: Node) -> Operand:
        """The operand that is read or assigned."""
        raise NotImplementedError

    def check(self, node: Node) -> None:
        require(isinstance(node.inputs[0].type, Resource), "its first input is not a variable")
        require_type(self.content(node), ANY_ELEMENT, "variable")

    def variable(self, node: Node) -> str:
        name = node.inputs[0].value.item()
        require(isinstance(name, str), "its first input is not a variable")
        return name


@frozen()
class ReadVariable(VariableAccess):
    """With a second input, the variable is a recurrent layer's state and follows that input's batch size."""

    batch_axis: int = 0
    stored_batch: int = 1
    lends: bool = False  # Set by a pass: the output is the variable's own memory.

    input_names = "variable sequence?"

    def content(self, node: Node) -> Operand:
        return node.output

    def is_resized(self, node: Node) -> bool:
        """Whether the batch size is not the stored one."""
        sequence = node.inputs[1]
        has_batch = bool(sequence) and sequence.rank > self.batch_axis
        return has_batch and sequence.shape[self.batch_axis] != self.stored_batch

    def result(self, node: Node, held: Operand) -> Operand:
        """The output, for a variable that is like `held` at the stored batch size."""
        sequence = node.inputs[1]
        if held.dtype != node.output.dtype:
            raise Refusal(f"it reads the {held.dtype} variable {self.variable(node)!r} as {node.output.dtype}")
        if self.is_resized(node):
            return node.output.with_shape((sequence.shape[self.batch_axis], held.size // self.stored_batch))
        return node.output.with_shape(held.shape)

    def execute(self, node: Node, runner: Runner) -> Sequence[Operand]:
        name = self.variable(node)
        value = runner.state.value(name)
        if value is None:
            raise Refusal(unassigned(name))
        like = self.result(node, runner.state.variables[name].initial or node.output.holding(value))
        return [like.holding(runner.state.storage(name, like.shape, like.dtype).copy())]


class AssignVariable(VariableAccess):
    input_names = "variable value"
    output_count = 0

    @property
    def has_effects(self) -> bool:
        return True

    def content(self, node: Node) -> Operand:
        return node.inputs[1]

    def require_fit(self, node: Node, held: Operand) -> None:
        value = self.content(node)
        if (held.dtype, held.shape) != (value.dtype, value.shape):
            raise Refusal(f"it assigns {value} to the variable {self.variable(node)!r}, which is {held}")

    def execute(self, node: Node, runner: Runner) -> Sequence[Operand]:
        name = self.variable(node)
        value = self.content(node)
        if (held := runner.state.value(name)) is not None:
            self.require_fit(node, value.holding(held))
        runner.state.assign(name, value.value)
        return []
