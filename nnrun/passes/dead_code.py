"""Removes what no output needs."""

from nnrun.graph import Graph


def remove_dead_code(graph: Graph) -> Graph:
    needed = set(graph.outputs)
    kept = []
    for node in reversed(graph.operations):
        if node.operator.has_effects or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return graph.with_operations(reversed(kept))
