"""Walks a graph as it was read, and adds its operations to one of fixed shapes."""

from collections.abc import Sequence

from nnrun import limits
from nnrun.errors import UnsupportedError
from nnrun.graph import Graph, Layer, Node, Operand, Refusal
from nnrun.ops.effects import Effect
from nnrun.ops.quantization import require_channels
from nnrun.passes import absorption, composites, sequences
from nnrun.passes.rewriter import FoldedWeights, Rewriter, Rewrites

REWRITES = Rewrites(sequences.REWRITES.handlers, absorption.REWRITES.handlers, composites.REWRITES.handlers)


class Inliner(Rewriter):
    """A refusal is noted, and the walk goes on with unknown shapes. So one refusal neither hides nor causes others."""

    def __init__(self, weights: FoldedWeights, hoists_work: bool) -> None:
        super().__init__(weights, REWRITES, hoists_work)
        self.refusals: dict[Layer, str] = {}
        self.resolved: dict[Operand, Operand] = {}  # What each of the file's operands last became.
        self.visited: list[Node] = []
        self.depth = 0

    def add_effect(self, node: Node) -> Sequence[Operand]:
        raise NotImplementedError

    def specialise(self, graph: Graph, inputs: Sequence[Operand]) -> Graph:
        """As a graph of its own."""
        around = self.operations
        self.operations = []
        self.depth += 1
        outputs = self.inline(graph, inputs)
        specialised = Graph(tuple(inputs), outputs, tuple(self.operations))
        self.depth -= 1
        self.operations = around
        return specialised

    def inline(self, graph: Graph, inputs: Sequence[Operand]) -> tuple[Operand, ...]:
        """Into the graph that is being built."""
        known = dict(zip(graph.inputs, inputs, strict=True))
        for source in graph.operations:
            node = source.with_inputs([known.get(operand, operand) for operand in source.inputs])
            self.visited.append(node)
            if len(self.visited) > limits.MOST_OPERATIONS:
                raise UnsupportedError(
                    f"The model unfolds into more than {limits.MOST_OPERATIONS:,} operations, which is the limit."
                )
            try:
                outputs = self.add_effect(node) if isinstance(node.operator, Effect) else self.add(node)
                for declared, found in zip(source.outputs, outputs, strict=True):
                    if declared.rank and not found.dynamic:  # A reader's own steps declare no shape.
                        require_channels(declared, found.shape)
            except Refusal as refusal:
                self.refusals.setdefault(node.layer, str(refusal))
                outputs = self.leave_dynamic(node)
            known.update(zip(source.outputs, outputs, strict=True))
        self.resolved.update(known)
        return tuple([known.get(operand, operand) for operand in graph.outputs])
