"""Operators, the operations that apply them, and graphs of those."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeGuard, TypeVar

from nnrun.graph.axes import Axes
from nnrun.graph.operand import Operand
from nnrun.graph.types import Array
from nnrun.records import frozen


class Location(NamedTuple):
    """Names a layer without holding on to its operands."""

    subgraph: int
    number: int
    name: str

    def __str__(self) -> str:
        return f"layer {self.number} ({self.name})" + (f" of subgraph {self.subgraph}" if self.subgraph else "")


@frozen(slots=True, eq=False)
class Layer:
    """An operator as the file has it: what reports and errors speak of."""

    subgraph: int
    index: int
    name: str
    version: int = 1
    inputs: tuple[Operand, ...] = ()
    outputs: tuple[Operand, ...] = ()

    @property
    def location(self) -> Location:
        return Location(self.subgraph, self.index, self.name)

    def __str__(self) -> str:
        return str(self.location)


@frozen()
class Operator:
    """A computation and its attributes, as a value. The methods take the operation, which holds the operands."""

    # A name that ends in "?" is optional. One that ends in "*" stands for one input or more.
    input_names: ClassVar[str] = "input"
    output_count: ClassVar[int | None] = 1  # None if the operands decide.
    reads_only_shapes: ClassVar[bool] = False
    keeps_order: ClassVar[bool] = False  # Whether it does no more than reshape or convert its first input.
    # Whether it has no integer form of its own, so that quantised inputs become float32 first.
    needs_real_values: ClassVar[bool] = False

    @property
    def gives_real_values(self) -> bool:
        """Whether a quantised output is computed in float32, and then quantised."""
        return self.needs_real_values

    @property
    def has_effects(self) -> bool:
        """Whether it must run even if nothing reads its outputs."""
        return False

    def check(self, node: "Node") -> None:
        """Refuse types and attributes. This runs once, before shapes are known."""

    def results(self, node: "Node") -> tuple[Operand, ...]:
        """Check the inputs' shapes, and make operands for the outputs. Reading a `value` demands a constant."""
        raise NotImplementedError

    def axes(self, node: "Node") -> Axes:
        """For an operation whose shapes are known."""
        return Axes()

    def evaluate(self, node: "Node") -> Sequence[Array]:
        """The NumPy reference. Every input has a value, and `results` has accepted them."""
        raise NotImplementedError

    def multiply_adds(self, node: "Node") -> int:
        """In its products with weights, for an operation whose shapes are known."""
        return 0

    def variant(self, node: "Node") -> str:
        """What sets this use of the operator apart, for the support report."""
        return ""


Applied = TypeVar("Applied", bound=Operator, covariant=True)
Wanted = TypeVar("Wanted", bound=Operator)


@frozen(slots=True, eq=False)
class Operation(Generic[Applied]):
    """An operator applied to operands. One layer may become several operations."""

    operator: Applied
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    layer: Layer

    @property
    def output(self) -> Operand:
        return self.outputs[0]

    @property
    def is_dynamic(self) -> bool:
        return any(operand.dynamic for operand in self.inputs + self.outputs)

    def with_inputs(self, inputs: Iterable[Operand]) -> "Operation[Applied]":
        return Operation(self.operator, tuple(inputs), self.outputs, self.layer)

    def with_outputs(self, outputs: Iterable[Operand]) -> "Operation[Applied]":
        return Operation(self.operator, self.inputs, tuple(outputs), self.layer)

    def with_operator(self, operator: Wanted) -> "Operation[Wanted]":
        return Operation(operator, self.inputs, self.outputs, self.layer)


Node = Operation[Operator]  # An operation of any operator.


def applies(node: Node | None, kind: type[Wanted]) -> TypeGuard[Operation[Wanted]]:
    return node is not None and isinstance(node.operator, kind)


@frozen(slots=True, eq=False)
class Graph:
    """Operations in the order in which they run."""

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    operations: tuple[Node, ...]

    def with_operations(self, operations: Iterable[Node]) -> "Graph":
        return Graph(self.inputs, self.outputs, tuple(operations))

    def readers(self) -> Counter[Operand]:
        """How often each operand is read. Being an output counts too."""
        return Counter([*self.outputs, *(x for node in self.operations for x in node.inputs)])
