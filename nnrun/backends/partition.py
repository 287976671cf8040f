"""Divides a graph between a backend and its fallbacks, and lowers each part."""

import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from nnrun.backends.interface import Backend
from nnrun.graph import Graph, Layer, Node, Operand, Operation, applies
from nnrun.graph.symbols import estimate
from nnrun.ops.control import Control, Invoke, Segment, nested_operations
from nnrun.ops.elementwise import Fused
from nnrun.ops.fixed_control import free_operands
from nnrun.ops.lists import SetItem
from nnrun.passes.queries import operands_read
from nnrun.records import frozen
from nnrun.schedule.context import Context
from nnrun.schedule.lowering.control import Partition
from nnrun.schedule.steps import Schedule

Side = TypeVar("Side")
_NOT_WORTH_A_TRIP = "copying its data to the device and back would cost more than it does"


class Fallback(NamedTuple):
    backend: str
    reason: str  # Why the one before it did not take the layer.


def lower_in_partitions(backend: Backend, graph: Graph, context: Context, fallbacks: dict[Layer, Fallback]) -> Schedule:
    """Notes in `fallbacks` the layers that run elsewhere."""
    if backend.fallback:
        graph = _Partitioner(backend, backend.fallback, context, fallbacks).partition(_with_outputs_made(graph))
    return backend.lower(graph, context)


def _with_outputs_made(graph: Graph) -> Graph:
    """Only the fallback can hand on strings, even those that are an input or a constant."""
    if all(x.is_tensor for x in graph.outputs):
        return graph
    made = {operand for node in graph.operations for operand in node.outputs}
    copies = {x: x.fresh() for x in graph.outputs if not x.is_tensor and x not in made}
    layer = Layer(0, 0, "the model")
    nodes = [Operation(Invoke(Graph((x,), (x,), ())), (x,), (copy,), layer) for x, copy in copies.items()]
    return Graph(graph.inputs, tuple(copies.get(x, x) for x in graph.outputs), (*graph.operations, *nodes))


@frozen()
class _Partitioner:
    backend: Backend
    fallback: Backend
    context: Context
    fallbacks: dict[Layer, Fallback]

    def partition(self, graph: Graph) -> Graph:
        """Each run of refused operations becomes one. The graphs inside loops and branches are divided too."""
        reasons = {node: reason for node in graph.operations if (reason := self.backend.refusal(node))}
        nodes = graph.operations
        if reasons and self.backend.handover_cost:
            nodes = in_few_runs(nodes, reasons)
            reasons |= dict.fromkeys(self._not_worth_keeping(nodes, reasons), _NOT_WORTH_A_TRIP)

        def side_of(node: Node) -> Layer | bool:
            """False for what the backend takes. A profile needs a partition for each layer."""
            return node in reasons and (node.layer if self.context.profile else True)

        needed = set(graph.outputs)
        operations: list[Node] = []
        for side, run in reversed(runs_of(nodes, side_of)):
            if side:
                for node in run:
                    self._note(node, reasons[node])
                made = [self._handed_over(run, needed)]
            else:
                made = list(map(self._taken, run))
            needed |= operands_read(made)
            operations += reversed(made)
        return graph.with_operations(reversed(operations))

    def _not_worth_keeping(self, nodes: Sequence[Node], refused: Container[Node]) -> Iterator[Node]:
        """A run between two partitions must outweigh the trip. One at either end need only have a product."""
        runs = runs_of(nodes, refused.__contains__)
        for position, (is_refused, run) in enumerate(runs):
            least = self.backend.handover_cost if 0 < position < len(runs) - 1 else 1
            if not is_refused and sum(estimate(node.operator.multiply_adds(node)) for node in run) < least:
                yield from run

    def _taken(self, node: Node) -> Node:
        return node.with_operator(node.operator.map_graphs(self.partition)) if applies(node, Control) else node

    def _handed_over(self, run: Sequence[Node], needed: Container[Operand]) -> Node:
        outputs = tuple(operand for node in run for operand in node.outputs if operand in needed)
        graph = Graph(tuple(free_operands(run)), outputs, tuple(run))
        schedule = lower_in_partitions(self.fallback, graph, replace(self.context, profile=False), self.fallbacks)
        return Operation(Partition(schedule), graph.inputs, graph.outputs, run[0].layer)

    def _note(self, node: Node, reason: str) -> None:
        if applies(node, Segment):  # Its layers get a plan of their own.
            return
        inside = nested_operations(node.operator.graphs) if applies(node, Control) else ()
        for layer in (layer for inner in inside for layer in _layers(inner)):
            self.fallbacks[layer] = Fallback(self.fallback.name, f"it runs inside {node.layer}")
        for layer in _layers(node):
            if reason != _NOT_WORTH_A_TRIP or layer not in self.fallbacks:  # Another part of the layer may say more.
                self.fallbacks[layer] = Fallback(self.fallback.name, reason)


def runs_of(nodes: Sequence[Node], side_of: Callable[[Node], Side]) -> list[tuple[Side, list[Node]]]:
    """Neighbours that are on one side."""
    return [(side, list(run)) for side, run in itertools.groupby(nodes, side_of)]


def in_few_runs(nodes: Sequence[Node], refused: Container[Node]) -> tuple[Node, ...]:
    """Each operation joins the earliest run of its side that its inputs allow. Odd runs are refused."""
    run_of: dict[Node, int] = {}
    made_in: dict[Operand, int] = {}
    latest = 0
    barrier = 0
    for node in nodes:
        # What changes memory in place keeps its order with everything.
        is_barrier = node.operator.has_effects or applies(node, SetItem)
        earliest = max([latest if is_barrier else barrier, *(made_in.get(operand, 0) for operand in node.inputs)])
        is_on_that_side = (earliest % 2 == 1) == (node in refused)
        run = run_of[node] = earliest if is_on_that_side else earliest + 1
        made_in |= dict.fromkeys(node.outputs, run)
        latest = max(latest, run)
        if is_barrier:
            barrier = run
    return tuple(sorted(nodes, key=run_of.__getitem__))


def _layers(node: Node) -> list[Layer]:
    return [member.layer for member in node.operator.members] if applies(node, Fused) else [node.layer]
