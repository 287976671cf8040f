"""A layer as rules see it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from nnrun import formats
from nnrun.expr.activations import Activation
from nnrun.formats.roles import Role
from nnrun.formats.tflite.encodings import blocks_of, element_of
from nnrun.formats.tflite.stored import Stored, stored_details
from nnrun.graph import ABSENT, Graph, Layer, Network, Operand, Operator
from nnrun.graph.operation import Wanted
from nnrun.ops.control import Control, nested_operations
from nnrun.ops.convolution import Convolution
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.integer_elementwise import IntegerArithmetic
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.pooling import Pool
from nnrun.ops.recurrent import Recurrent
from nnrun.ops.variables import Handle
from nnrun.support.survey import Survey

_WITH_ACTIVATION = Elementwise, IntegerArithmetic, FullyConnected, Convolution, Pool, Recurrent


class Argument(NamedTuple):
    role: Role
    operand: Operand
    stored: Stored


@dataclass(frozen=True)
class Subject:
    """Operands have their real shapes, but only the file's own constants hold data."""

    name: str
    version: int
    arguments: tuple[Argument, ...]  # All that the file lists, even as absent.
    outputs: tuple[Operand, ...]
    operators: tuple[Operator, ...]  # Those that it became in nnrun.
    subgraph_results: tuple[tuple[Operand, ...], ...]  # Of each subgraph that it calls.
    variable_values: tuple[Operand, ...]  # The inputs that READ_VARIABLE gives.
    refusal: str | None  # nnrun's own.
    stores_output_shapes: bool
    in_first_entry_point: bool
    in_called_subgraph: bool
    repeats_handle: bool  # Whether an earlier VAR_HANDLE of its subgraph names the same variable.
    dim_correction: bool
    api: int = 0  # The Android API level, where that matters.

    @property
    def inputs(self) -> list[Operand]:
        return [argument.operand for argument in self.arguments]

    def listed(self, *roles: Role) -> list[Operand]:
        """Even those that are absent."""
        return [argument.operand for argument in self.arguments if argument.role in roles]

    def first(self, *roles: Role) -> Operand:
        return next(filter(None, self.listed(*roles)), ABSENT)

    @property
    def data(self) -> Operand:
        return self.first(Role.DATA)

    @property
    def weights(self) -> Operand:
        return self.first(Role.WEIGHTS)

    @property
    def bias(self) -> Operand:
        return self.first(Role.BIAS)

    @property
    def output(self) -> Operand:
        return self.outputs[0] if self.outputs else ABSENT

    @property
    def operands(self) -> list[Operand]:
        return [x for x in (*self.inputs, *self.outputs) if x]

    @property
    def activation(self) -> Activation:
        fused = (operator.activation for operator in self.operators if isinstance(operator, _WITH_ACTIVATION))
        return next((activation for activation in fused if activation is not Activation.NONE), Activation.NONE)

    def operator(self, kind: type[Wanted]) -> Wanted | None:
        """None if nnrun has refused the layer."""
        return next((operator for operator in self.operators if isinstance(operator, kind)), None)

    def with_inputs(self, change: Callable[[Operand], Operand]) -> "Subject":
        return replace(self, arguments=tuple(x._replace(operand=change(x.operand)) for x in self.arguments))


def type_name(x: Operand) -> str:
    if blocks_of(x):
        return f"blockwise {element_of(x)}"
    return element_of(x) if x.is_tensor else "opaque"


def _repeated_handles(graph: Graph) -> Iterator[Layer]:
    names = set()
    for node in graph.operations:
        if isinstance(node.operator, Handle):
            if node.operator.name in names:
                yield node.layer
            names.add(node.operator.name)


def subjects(network: Network, survey: Survey, dim_correction: bool) -> dict[Layer, Subject]:
    details = stored_details(network)
    reached = {node.layer.subgraph for node in nested_operations(network.graphs[:1])}
    read = {x for layer in network.layers if layer.name == "READ_VARIABLE" for x in layer.outputs}
    operators: dict[Layer, list[Operator]] = {}
    callees: dict[Layer, list[Graph]] = {}
    for graph in network.graphs:
        for node in graph.operations:
            operators.setdefault(node.layer, []).append(node.operator)
            if isinstance(node.operator, Control):
                callees.setdefault(node.layer, []).extend(node.operator.graphs)
    called = {node.layer.subgraph for graphs in callees.values() for graph in graphs for node in graph.operations[:1]}
    repeated_handles = {layer for graph in network.graphs for layer in _repeated_handles(graph)}

    def shaped(x: Operand) -> Operand:
        resolved = survey.operand(x)
        if resolved.dynamic:
            # Where the file states a fixed shape, the converter knew more than planning does.
            return replace(x, dynamic=bool(x.open_axes))
        return x if resolved.shape == x.shape else replace(x, type=x.type.with_shape(resolved.shape))

    def argument(role: Role, x: Operand) -> Argument:
        return Argument(role, shaped(x), details.get(x, Stored()))

    return {
        layer: Subject(
            layer.name,
            layer.version,
            tuple(map(argument, formats.roles_of(network, layer), layer.inputs)),
            tuple(map(shaped, layer.outputs)),
            tuple(operators.get(layer, ())),
            tuple(tuple(map(shaped, graph.outputs)) for graph in callees.get(layer, ())),
            tuple(x for x in layer.inputs if x in read),
            survey.refusals.get(layer),
            all(shaped(x).shape == x.shape for x in layer.outputs),
            layer.subgraph in reached,
            layer.subgraph in called,
            layer in repeated_handles,
            dim_correction,
        )
        for layer in network.layers
    }
