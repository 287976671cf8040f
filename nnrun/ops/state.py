"""Variables: the state that a session carries from call to call, and the operators that reach it."""

from collections.abc import Container, Mapping, Sequence
from typing import Protocol

import numpy as np

from nnrun.errors import RunError
from nnrun.graph import Array, Graph, Operand, Operation, Shape, Variable, format_shape
from nnrun.ops.base import ANY_TYPE, Operator, Refusal, require, require_type

HANDLE = np.dtype([("variable", object)])


def handle_of(name: str) -> Operand:
    """The constant by which operators name a variable."""
    return Operand(HANDLE, (), data=np.array((name,), HANDLE), name=name)


MISSING = Operand(np.dtype(np.int32), (1,), data=np.ones(1, np.int32))


def flag_name(name: str) -> str:
    """A variable without an initial value has a second one, like MISSING, that is 1 until it is assigned."""
    return f"{name} is unassigned"


def unassigned(name: str) -> Refusal:
    return Refusal(f"the variable {name!r} is read, but nothing has assigned it")


def fresh_value(initial: Operand, like: Operand) -> Array:
    # Only a recurrent layer's state changes shape, and that starts with one value throughout.
    return np.asarray(
        initial.value if initial and initial.shape == like.shape else next(initial.value.flat, 0), like.dtype
    )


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
        initial = self.variables[name].initial if name in self.variables else MISSING
        self._initial[name] = fresh_value(initial, like)
        array = self.arrays[name] = np.empty(like.shape, like.dtype)
        array[...] = self._initial[name]
        return array

    def value(self, name: str) -> Array | None:
        """A variable's present value, or None if it has none."""
        initial = self.variables[name].initial
        if initial:
            return self.arrays.get(name, initial.data)
        return None if self.array(flag_name(name), MISSING).any() else self.arrays[name]

    def assign(self, name: str, value: Operand) -> None:
        self.array(name, value)[...] = value.value
        if not self.variables[name].initial:
            self.array(flag_name(name), MISSING)[...] = 0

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


class Handle(Operator):
    slots = ""
    types = ANY_TYPE

    def __init__(self, name: str) -> None:
        self.name = name

    def check(self, node: Operation) -> None:
        pass

    def shapes(self, node: Operation) -> Sequence[Shape]:
        return [()]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [handle_of(self.name).value]


class VariableAccess(Effect):
    types = ANY_TYPE

    def content(self, node: Operation) -> Operand:
        """The operand that is read or assigned."""
        raise NotImplementedError

    def check(self, node: Operation) -> None:
        require(node.inputs[0].dtype == HANDLE, "its first input is not a variable")
        require_type(self.content(node), self.types, "variable")

    def name(self, node: Operation) -> str:
        return node.inputs[0].value.item()[0]


class ReadVariable(VariableAccess):
    """With a second input, the variable is a recurrent layer's state and follows that input's batch size."""

    slots = "variable sequence?"

    def __init__(self, batch_axis: int = 0, stored_batch: int = 1) -> None:
        self.batch_axis, self.stored_batch = batch_axis, stored_batch

    def content(self, node: Operation) -> Operand:
        return node.output

    def result(self, node: Operation, held: Operand) -> Operand:
        """The output, for a variable that is like `held` at the stored batch size."""
        sequence = node.inputs[1]
        if held.dtype != node.output.dtype:
            raise Refusal(f"it reads the {held.dtype} variable {self.name(node)!r} as {node.output.dtype}")
        if sequence and sequence.rank > self.batch_axis and sequence.shape[self.batch_axis] != self.stored_batch:
            return node.output.with_shape((sequence.shape[self.batch_axis], held.size // self.stored_batch))
        return node.output.with_shape(held.shape)

    def execute(self, node: Operation, runner: Runner) -> Sequence[Operand]:
        name, state = self.name(node), runner.state
        value = state.value(name)
        if value is None:
            raise unassigned(name)
        like = self.result(node, state.variables[name].initial or node.output.holding(value))
        return [like.holding(state.array(name, like).copy())]


class AssignVariable(VariableAccess):
    slots = "variable value"
    output_count = 0
    has_effects = True

    def content(self, node: Operation) -> Operand:
        return node.inputs[1]

    def require_fit(self, node: Operation, held: Operand) -> None:
        value = node.inputs[1]
        if (held.dtype, held.shape) != (value.dtype, value.shape):
            raise Refusal(f"it assigns {value} to the variable {self.name(node)!r}, which is {held}")

    def execute(self, node: Operation, runner: Runner) -> Sequence[Operand]:
        name, value = self.name(node), node.inputs[1]
        if (held := runner.state.value(name)) is not None:
            self.require_fit(node, value.holding(held))
        runner.state.assign(name, value)
        return []
