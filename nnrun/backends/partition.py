"""Divides a graph between a backend and its fallbacks, and lowers each part."""

import itertools
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from nnrun.backends.interface import Backend
from nnrun.graph import Graph, Layer, Node, Operand, Operation, applies
from nnrun.ops.control import Control, nested_operations
from nnrun.ops.elementwise import Fused
from nnrun.ops.fixed_control import free_operands
from nnrun.records import frozen
from nnrun.schedule.context import Context
from nnrun.schedule.lowering.control import Partition
from nnrun.schedule.steps import Schedule


class Fallback(NamedTuple):
    backend: str
    reason: str  # Why the one before it did not take the layer.


def lower_in_partitions(backend: Backend, graph: Graph, context: Context, fallbacks: dict[Layer, Fallback]) -> Schedule:
    """Notes in `fallbacks` the layers that run elsewhere."""
    if backend.fallback:
        graph = _Partitioner(backend, backend.fallback, context, fallbacks).partition(graph)
    return backend.lower(graph, context)


@frozen()
class _Partitioner:
    backend: Backend
    fallback: Backend
    context: Context
    fallbacks: dict[Layer, Fallback]

    def partition(self, graph: Graph) -> Graph:
        """Each run of refused operations becomes one. The graphs inside loops and branches are divided too."""
        runs = [(key, list(run)) for key, run in itertools.groupby(graph.operations, self._side)]
        needed = set(graph.outputs)
        operations: list[Node] = []
        for side, run in reversed(runs):
            nodes = [self._handed_over(run, needed)] if side else list(map(self._taken, run))
            needed.update(operand for node in nodes for operand in node.inputs)
            operations += reversed(nodes)
        return graph.with_operations(reversed(operations))

    def _side(self, node: Node) -> Layer | bool:
        """False for what the backend takes. A profile needs a partition for each layer."""
        if self.backend.refusal(node) is None:
            return False
        return node.layer if self.context.profile else True

    def _taken(self, node: Node) -> Node:
        return node.with_operator(node.operator.map_graphs(self.partition)) if applies(node, Control) else node

    def _handed_over(self, run: Sequence[Node], needed: Container[Operand]) -> Node:
        for node in run:
            self._note(node)
        outputs = tuple(operand for node in run for operand in node.outputs if operand in needed)
        graph = Graph(tuple(free_operands(run)), outputs, tuple(run))
        schedule = lower_in_partitions(self.fallback, graph, replace(self.context, profile=False), self.fallbacks)
        return Operation(Partition(schedule), graph.inputs, graph.outputs, run[0].layer)

    def _note(self, node: Node) -> None:
        inside = nested_operations(node.operator.graphs) if applies(node, Control) else ()
        for layer in (layer for inner in inside for layer in _layers(inner)):
            self.fallbacks[layer] = Fallback(self.fallback.name, f"it runs inside {node.layer}")
        for layer in _layers(node):
            self.fallbacks[layer] = Fallback(self.fallback.name, self.backend.refusal(node) or "")


def _layers(node: Node) -> list[Layer]:
    return [member.layer for member in node.operator.members] if applies(node, Fused) else [node.layer]
