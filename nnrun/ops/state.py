"""Variables: the state that a session carries from call to call, and the operators that reach it."""

from collections.abc import Container, Mapping, Sequence
from typing import Protocol

import numpy as np

from nnrun.errors import RunError
from nnrun.graph import Array, Graph, Operand, Operation, Variable, format_shape
from nnrun.ops.base import ANY_TYPE, Operator, Refusal, require, require_type

HANDLE = np.dtype([("variable", object)])


def handle_of(name: str) -> Operand:
    """The constant by which operators name a variable."""
    return Operand(HANDLE, (), data=np.array((name,), HANDLE), name=name)


class State:
    """The values of a network's variables. An array keeps its address until its shape changes."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self.variables = variables
        self.arrays: dict[str, Array] = {}
        self.generation = 0  # Counts the changes of address.
        self._initial: dict[str, Array] = {}

    def array(self, name: str, like: Operand) -> Array:
        """A variable's storage, made on first use."""
        array = self.arrays.get(name)
        if array is not None and (array.shape, array.dtype) == (like.shape, like.dtype):
            return array
        if array is not None:
            if np.any(array != self._initial[name]):
                raise RunError(
                    f"The state {name!r} is {format_shape(array.shape)}, but these inputs need "
                    f"{format_shape(like.shape)}. Reset the state before changing the batch size."
                )
            self.generation += 1
        initial = self.variables[name].initial.value
        # Only a recurrent layer's state changes shape, and that starts with one value throughout.
        self._initial[name] = initial if initial.shape == like.shape else initial.ravel()[:1].reshape(())
        array = self.arrays[name] = np.empty(like.shape, like.dtype)
        array[...] = self._initial[name]
        return array

    def reset(self, only: Container[str] | None = None) -> None:
        for name, array in self.arrays.items():
            if only is None or name in only:
                array[...] = self._initial[name]


class Runner(Protocol):
    """What an operator with effects is handed."""

    state: State

    def run(self, graph: Graph, inputs: Sequence[Operand]) -> list[Operand]: ...


class Effect(Operator):
    """An operator that is more than a function of its inputs."""

    def execute(self, node: Operation, runner: Runner) -> Sequence[Operand]:
        raise NotImplementedError


class VariableAccess(Effect):
    types = ANY_TYPE

    def name(self, node: Operation) -> str:
        name: str = node.inputs[0].value.item()[0]
        return name


class ReadVariable(VariableAccess):
    """With a second input, the variable is a recurrent layer's state and follows that input's batch size."""

    slots = "variable sequence?"

    def __init__(self, batch_axis: int = 0, stored_batch: int = 1) -> None:
        self.batch_axis, self.stored_batch = batch_axis, stored_batch

    def check(self, node: Operation) -> None:
        require(node.inputs[0].dtype == HANDLE, "its first input is not a variable")
        require_type(node.output, self.types, "variable")

    def content(self, node: Operation, variables: Mapping[str, Variable]) -> Operand:
        """An operand like the variable's value."""
        initial, sequence = variables[self.name(node)].initial, node.inputs[1]
        if initial.dtype != node.output.dtype:
            raise Refusal(f"it reads the {initial.dtype} variable {self.name(node)!r} as {node.output.dtype}")
        if sequence and sequence.rank > self.batch_axis and sequence.shape[self.batch_axis] != self.stored_batch:
            return node.output.with_shape((sequence.shape[self.batch_axis], initial.size // self.stored_batch))
        return node.output.with_shape(initial.shape)

    def execute(self, node: Operation, runner: Runner) -> Sequence[Operand]:
        like = self.content(node, runner.state.variables)
        return [like.holding(runner.state.array(self.name(node), like).copy())]


class AssignVariable(VariableAccess):
    slots = "variable value"
    output_count = 0

    def check(self, node: Operation) -> None:
        require(node.inputs[0].dtype == HANDLE, "its first input is not a variable")
        require_type(node.inputs[1], self.types, "value")

    def execute(self, node: Operation, runner: Runner) -> Sequence[Operand]:
        value = node.inputs[1]
        runner.state.array(self.name(node), value)[...] = value.value
        return []
